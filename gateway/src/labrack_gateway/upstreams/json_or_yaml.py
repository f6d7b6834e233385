"""Reads registrations and OpenAPI documents, which may be JSON or YAML."""

import json
from contextlib import suppress
from typing import Any

from pydantic_core import to_jsonable_python

from labrack_shared.errors import InvalidInput


def read_json_or_yaml(content: bytes | str, what: str) -> Any:
    """YAML is read as 1.2, as OpenAPI asks: `NO` and `on` are text, and `1e-5` is a number."""
    with suppress(ValueError, RecursionError):
        return json.loads(content)
    from ruamel.yaml import YAML  # Imported late: an idle gateway does not need it.
    from ruamel.yaml.error import YAMLError

    try:
        return to_jsonable_python(YAML(typ="safe", pure=True).load(content))
    except (YAMLError, ValueError, RecursionError) as error:
        # Not the error's own text, which quotes the content.
        mark = getattr(error, "problem_mark", None)
        where = f", at line {mark.line + 1}" if mark else ""
        raise InvalidInput(f"{what} is neither JSON nor YAML{where}.") from None
