"""One value against its part of a schema: its type, and whether a shell may be given it."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from labrack_hpc.settings import ValueRule
from labrack_shared import InvalidInput

Json = dict[str, Any]

PATH_FORMATS = {
    "file": "file-path",
    "folder": "directory-path",
    "path": "path",
    "glob": "file-path-pattern",
}
KIND, ALLOWED = "labrack:kind", "labrack:allowed"
"""The keys under which a spec holds the administrator's rule."""
MAX_TEXT = 500
# Nextflow pastes values into shell scripts as they are. With no space, slash or leading dash, a
# value is one word that is neither an option nor a path.
SHELL_SAFE_WORD = re.compile(rf"(?!.*\.\.)(?![-@])[\w.,:+@%=-]{{1,{MAX_TEXT}}}")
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
    return next((name for name in formats if name in PATH_FORMATS.values()), None)


def with_rule(spec: Json, rule: ValueRule | None) -> Json:
    """The spec with the administrator's word on its kind and values in the place of its own."""
    if rule is None:
        return spec
    kind = rule.kind or ("sheet" if rule.is_table else "text")
    replaced = ("format", "anyOf", "oneOf", *(() if rule.is_table else ("schema",)))
    ruled = {key: value for key, value in spec.items() if key not in replaced} | {KIND: kind}
    if "items" in spec:
        ruled["items"] = with_rule(spec["items"], rule)
    if "type" not in spec and (types := types_of(spec)):
        ruled["type"] = sorted(types)
    if kind != "text":
        ruled["format"] = PATH_FORMATS["file" if rule.is_table else kind]
    return ruled | ({ALLOWED: rule.allowed} if rule.allowed else {})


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
    is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    if not (is_number or isinstance(value, str)):
        raise InvalidInput("it must be a word, a finite number, true or false.")
    if ALLOWED in spec:
        _require_allowed(json.dumps(value) if is_number else value, spec[ALLOWED])
    elif not (
        is_number
        or SHELL_SAFE_WORD.fullmatch(value)
        or NUMBER.fullmatch(value)
        or is_offered(value, spec)
    ):
        raise InvalidInput(
            f"{value[:80]!r} is not one plain word.",
            "Use letters, digits and _ . : + @ % = - with no space, slash or leading dash, or ask "
            "the administrator to allow the value.",
        )


def is_offered(value: str, spec: Json) -> bool:
    """Whether the pipeline's own schema gives this value."""
    return any(value in (one.get("default"), *one.get("enum", [])) for one in _alternatives(spec))


def _require_allowed(text: str, allowed: Json) -> None:
    values, pattern = allowed.get("values", []), allowed.get("pattern")
    if not (text in values or (pattern and len(text) <= MAX_TEXT and re.fullmatch(pattern, text))):
        choices = [*map(repr, values[:20]), *([f"what matches {pattern}"] if pattern else [])]
        raise InvalidInput(
            f"{text[:80]!r} is not a value that the administrator allows.",
            f"Give {' or '.join(choices)}.",
        )
