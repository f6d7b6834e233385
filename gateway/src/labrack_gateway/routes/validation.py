"""What is wrong with a body or a form, in words."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from labrack_gateway.upstreams.registration import TYPES
from labrack_shared.errors import InvalidInput

T = TypeVar("T")
MAX_PROBLEMS = 10


def validate_form(model: TypeAdapter[T], fields: dict[str, Any]) -> T:
    """What was typed into a form, as the model that the route behind it takes."""
    try:
        return model.validate_python(fields)
    except ValidationError as error:
        problems = [{**each, "loc": ("form", *each["loc"])} for each in error.errors()]
        raise invalid(problems) from None


def invalid(problems: Sequence[Mapping[str, Any]]) -> InvalidInput:
    return InvalidInput(" ".join(map(_describe, problems[:MAX_PROBLEMS])))


def _describe(problem: Mapping[str, Any]) -> str:
    """Without the value, which may be a secret that was put in the wrong place."""
    if problem["type"] == "json_invalid":
        return f"The body is not valid JSON: {problem['ctx']['error']}."
    place, *keys = problem["loc"]
    if keys[1:] and keys[0] in TYPES:
        del keys[0]  # The kind of registration, which is no key of it.
    name = ".".join(map(str, keys or [place]))[:100]
    if problem["type"] == "extra_forbidden":
        return f"Unknown key {name}."
    return f"{name}: {problem['msg'].removeprefix('Value error, ').rstrip('.')}."
