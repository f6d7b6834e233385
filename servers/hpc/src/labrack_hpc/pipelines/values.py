"""One value against its part of a schema: its type, and whether a shell may be given it."""

import math
import re
from collections.abc import Iterator
from typing import Any

from labrack_shared import InvalidInput

Json = dict[str, Any]

PATH_FORMATS = ("file-path", "directory-path", "path", "file-path-pattern")
# Nextflow pastes values into shell scripts as they are. With no space, slash or leading dash, a
# value is one word that is neither an option nor a path.
SHELL_SAFE_WORD = re.compile(r"(?!.*\.\.)(?![-@])[\w.,:+@%=-]{1,500}")
NUMBER = re.compile(r"(?=.{1,40}$)[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def _alternatives(spec: Json) -> Iterator[Json]:
    """nf-core writes an optional column as `anyOf` a path and nothing."""
    yield spec
    for choice in (*spec.get("anyOf", []), *spec.get("oneOf", [])):
        yield from _alternatives(choice)


def types_of(spec: Json) -> set[str]:
    declared = (option.get("type", []) for option in _alternatives(spec))
    return {name for types in declared for name in ([types] if isinstance(types, str) else types)}


def path_format(spec: Json) -> str | None:
    formats = (option.get("format") for option in _alternatives(spec))
    return next((name for name in formats if name in PATH_FORMATS), None)


def coerce(value: Any, spec: Json) -> Any:
    """A sheet's cells are all text, and clients often send a number as text, or the reverse."""
    types = types_of(spec)
    if type(value) is int and types == {"string"}:
        return str(value)
    if isinstance(value, str) and "string" not in types:
        if "boolean" in types and value.lower() in ("true", "false"):
            return value.lower() == "true"
        if types & {"integer", "number"} and NUMBER.fullmatch(value):
            value = int(value) if value.lstrip("+-").isdigit() else float(value)
    if isinstance(value, float) and types == {"integer"} and value.is_integer():
        return int(value)
    return value


def require_shell_safe(value: Any, spec: Json) -> None:
    """Refuse a value that a shell could take for more than text."""
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return
    if not isinstance(value, str):
        raise InvalidInput("it must be a word, a finite number, true or false.")
    offered = [v for one in _alternatives(spec) for v in (one.get("default"), *one.get("enum", []))]
    if not (SHELL_SAFE_WORD.fullmatch(value) or NUMBER.fullmatch(value) or value in offered):
        raise InvalidInput(
            f"{value[:80]!r} is not one plain word.",
            "Use letters, digits and _ . : + @ % = - with no space, slash or leading dash.",
        )
