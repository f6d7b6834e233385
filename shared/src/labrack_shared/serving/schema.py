"""A tool's arguments: a flat schema going out, and forgiving but strict checking coming in."""

import inspect
import json
from collections.abc import Callable, Container
from contextlib import suppress
from itertools import islice
from typing import Any, get_type_hints

from fastmcp.utilities.docstring_parsing import parse_docstring
from fastmcp.utilities.json_schema import dereference_refs
from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from labrack_shared.errors import InvalidInput
from labrack_shared.identity import SESSION_ARGUMENT
from labrack_shared.protocol.json_limits import holds_json

SESSION_SCHEMA = {"type": "string", "description": "Default: current."}
CONTAINERS = {"array": list, "object": dict}
MAX_PROBLEMS = 5


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        """Stop at a list's first wrong item. Describing 100,000 would hold the event loop."""
        unseen = [schema := handler(source)]
        while unseen:
            part = unseen.pop()
            if isinstance(part, dict):
                if part.get("type") in ("list", "dict"):
                    part["fail_fast"] = True
                unseen += (inner for key, inner in part.items() if key != "default")
            elif isinstance(part, list | tuple):
                unseen += part
        return schema


class Signature:
    def __init__(self, function: Callable[..., Any], injectable: Container[type]) -> None:
        hints = get_type_hints(function, include_extras=True)
        documented = parse_docstring(function)
        self.description = _unwrap(documented.description or "")
        self.injected: dict[str, type] = {}
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            if isinstance(hints[name], type) and hints[name] in injectable:
                self.injected[name] = hints[name]
            else:
                required = parameter.default is parameter.empty
                fields[name] = (hints[name], ... if required else parameter.default)
        self._model = create_model(function.__name__, __base__=Arguments, **fields)
        schema = self._model.model_json_schema()
        # Resolving loads requests, which would cost an idle server 6 MB.
        self.schema = flatten(dereference_refs(schema) if "$defs" in schema else schema)
        for name, text in documented.parameters.items():
            self.schema["properties"][name]["description"] = _unwrap(text)
        self.schema["properties"][SESSION_ARGUMENT] = SESSION_SCHEMA

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        properties, required = self.schema["properties"], self.schema.get("required", ())
        unknown = islice((name for name in arguments if name not in properties), MAX_PROBLEMS)
        given = {
            name: _decode(arguments[name], schema)
            for name, schema in properties.items()
            if name in arguments and (arguments[name] not in ("", None) or name in required)
        } | dict.fromkeys(unknown)
        try:
            return dict(vars(self._model.model_validate(given)))
        except ValidationError as error:
            problems = " ".join(map(_describe, error.errors()[:MAX_PROBLEMS]))
            raise InvalidInput(problems, f"The arguments are: {', '.join(properties)}.") from None


def flatten(schema: dict[str, Any]) -> dict[str, Any]:
    """A schema without the null unions that clients reject, or the titles that cost tokens."""
    flat = {key: value for key, value in schema.items() if key not in ("title", "$defs")}
    if flat.get("default", ...) is None:
        del flat["default"]
    if "properties" in flat:
        flat["properties"] = {name: flatten(inner) for name, inner in flat["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(flat.get(key), dict):
            flat[key] = flatten(flat[key])
    if "anyOf" in flat:
        options = [flatten(o) for o in flat.pop("anyOf") if o.get("type") != "null"]
        flat = options[0] | flat if len(options) == 1 else flat | {"anyOf": options}
    return flat


def _decode(value: Any, schema: dict[str, Any]) -> Any:
    """Clients send lists and objects as JSON strings, and one item where a list is due."""
    types = [option.get("type") for option in schema.get("anyOf", [schema])]
    wanted = tuple(CONTAINERS[t] for t in types if t in CONTAINERS)
    if isinstance(value, str) and wanted and holds_json(value):
        with suppress(ValueError, RecursionError):
            if isinstance(decoded := json.loads(value), wanted):
                return decoded
    is_one_item = type(value) in (str, int) and not str(value).startswith("[")
    return [value] if types == ["array"] and is_one_item else value


def _describe(problem: Any) -> str:
    name = ".".join(map(str, problem["loc"]))[:100]
    if problem["type"] == "extra_forbidden":
        return f"Unknown argument {name!r}."
    if problem["type"] == "missing":
        return f"The argument {name!r} is missing."
    return f"{name}: {problem['msg'].rstrip('.')}."


def _unwrap(text: str) -> str:
    return "\n".join(" ".join(paragraph.split()) for paragraph in text.split("\n\n"))
