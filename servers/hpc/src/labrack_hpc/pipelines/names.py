"""Names and patterns in the form in which a pipeline's shell scripts can be given them."""

import fnmatch
import re

from labrack_shared import InvalidInput, LimitExceeded
from labrack_shared.paths import MAX_NAME_BYTES

MAX_ALTERNATIVES = 100
WILDCARD = re.compile(r"[*?{]")
BRACES = re.compile(r"\{([^{}]*)\}")
SAFE_NAME = re.compile(r"[\w.+][\w.+-]*")
"""One part of a path that `safe_name` leaves as it is."""


def safe_name(path: str, keep: str = "") -> str:
    """Percent-encode a path so that a shell reads it as one word. `unquote` reverses it."""
    safe = re.sub(
        rf"[^\w./+{re.escape(keep)}-]|(?<![^/])-",
        lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()),
        path,
    )
    if any(len(part.encode()) > MAX_NAME_BYTES for part in safe.split("/")):
        raise InvalidInput(f"The name of {path!r} is too long.", "Rename it.")
    return safe


def matches(path: str, patterns: list[str]) -> bool:
    """Whether any pattern fits. As in Nextflow, only `**` crosses folders."""
    same_depth = (p for p in patterns if "**" in p or p.count("/") == path.count("/"))
    return any(fnmatch.fnmatchcase(path, pattern.replace("[", "[[]")) for pattern in same_depth)


def expand_braces(pattern: str) -> list[str]:
    patterns = [""]
    for index, piece in enumerate(BRACES.split(pattern)):
        choices = piece.split(",") if index % 2 else [piece]
        patterns = [start + choice for start in patterns for choice in choices]
        if len(patterns) > MAX_ALTERNATIVES:
            raise LimitExceeded(f"A pattern has at most {MAX_ALTERNATIVES} alternatives.")
    return patterns
