"""What a user may ask for: a name and versions, and never an address, a file or an option."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from labrack_shared import InvalidInput, shorten

Source = Literal["pypi", "conda"]
SOURCES: tuple[Source, Source] = ("pypi", "conda")

VERSION = r"[0-9][0-9a-z.*_+!]{0,40}"
OPERATOR = r"(?:[=!<>~]=|[=<>])"
SPEC = re.compile(
    r"(?P<name>[a-z0-9_][a-z0-9._-]{0,99})(?P<extras>\[[a-z0-9._,-]{1,99}\])?"
    rf"(?P<versions>{OPERATOR}{VERSION}(?:,{OPERATOR}{VERSION}){{0,4}})?"
)
FILE_NAME = re.compile(r"\.(whl|zip|tar|t?gz|bz2|xz|conda)$")
EXAMPLE = 'Write them as "pypi:scanpy", "pypi:scanpy==1.11.5" or "conda:r-drc>=3".'


class Spec(NamedTuple):
    source: Source
    name: str
    text: str
    """As the source's resolver takes it."""


def parse(item: str) -> Spec:
    source, _, rest = (part.strip() for part in item.lower().partition(":"))
    rest = re.sub(r"(?<=[\w\]])(?:\s+|@)(?=\d)", "=", rest)
    found = SPEC.fullmatch(re.sub(r"\s*([=!<>~,]+)\s*", r"\1", rest))
    shown = repr(shorten(item, 100))
    if source not in SOURCES:
        raise InvalidInput(f"{shown} starts with neither pypi: nor conda:.", EXAMPLE)
    if FILE_NAME.search(rest):
        found = None
    if found and source == "conda" and not found["extras"]:
        return Spec("conda", found["name"], found[0])
    if found and source == "pypi":
        try:
            requirement = Requirement(re.sub(r"(?<![=!<>~])=(?!=)", "==", found[0]))
        except InvalidRequirement:
            pass
        else:
            return Spec("pypi", canonicalize_name(requirement.name), str(requirement))
    raise InvalidInput(
        f"{shown} is not a name with an optional version. Packages come only from the indexes "
        "and channels that the administrator has set.",
        EXAMPLE,
    )


def changed(
    before: dict[str, str], source: Source, added: Iterable[Spec], removed: Iterable[Spec]
) -> dict[str, str]:
    """What is asked for from one source."""
    after = dict(before)
    for spec in (spec for spec in removed if spec.source == source):
        if after.pop(spec.name, None) is None:
            asked = ", ".join(before) or "nothing"
            raise InvalidInput(
                f"{source}:{spec.name} cannot be removed, as it was not installed by name.",
                f"From {source}, this session has asked for: {asked}.",
            )
    new: dict[str, str] = {}
    for spec in (spec for spec in added if spec.source == source):
        if new.setdefault(spec.name, spec.text) != spec.text:
            raise InvalidInput(f"{source}:{spec.name} is asked for twice, in different ways.")
    # The new ones first: the resolver gives those their latest versions before it turns to others.
    return new | {name: text for name, text in after.items() if name not in new}
