"""Finding each part's settings: the research server's are `labrack_research.settings`.

All parts read one file, so to tell a misspelt key from another part's, a process looks at the
settings of every part that is installed. Those modules therefore import only `labrack_shared`.
"""

from collections import ChainMap
from collections.abc import Iterator
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import get_args

from pydantic.fields import FieldInfo

from labrack_shared.settings.common import Section, Settings

PARTS = ("gateway", "research", "hpc", "sandbox")


def settings_of(part: str) -> type[Settings]:
    """`ResearchSettings` for `research`, or the common ones for a part that is not installed."""
    if find_spec(f"labrack_{part}") is None:
        return Settings
    own: type[Settings] = resolve_name(f"labrack_{part}.settings:{part.title()}Settings")
    return own


def installed_settings() -> list[type[Settings]]:
    return [kind for kind in map(settings_of, PARTS) if kind is not Settings]


def describe_settings(*kinds: type[Settings]) -> Iterator[tuple[str, FieldInfo]]:
    """Each setting by its dotted name, as deep as a variable can name it. By default, all."""
    fields = ChainMap(*(kind.model_fields for kind in reversed(kinds or installed_settings())))
    for name, field in fields.items():
        if section := _section_of(field):
            yield from ((f"{name}.{key}", inner) for key, inner in section.model_fields.items())
        else:
            yield name, field


def _section_of(field: FieldInfo) -> type[Section] | None:
    options = get_args(field.annotation)
    for kind in options if type(None) in options else (field.annotation,):
        if isinstance(kind, type) and issubclass(kind, Section):
            return kind
    return None
