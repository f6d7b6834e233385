"""The argument schemas of REST and command tools, which have no MCP server to check a call."""

from contextlib import suppress
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from pydantic_core import from_json
from referencing import Registry

from labrack_gateway.upstreams.base import Json
from labrack_shared.errors import InvalidInput

CONTAINERS = {"array": list, "object": dict}
MAX_SCHEMA_NODES = 2000
MAX_SCHEMA_DEPTH = 24


def with_references(document: Json) -> Any:
    """The document, with each `$ref` as a proxy for its target. Other documents are not fetched."""
    import jsonref  # Imported late: it loads requests, which an idle gateway does not need.

    def refuse(uri: str) -> None:
        raise ValueError("it points outside the document")

    return jsonref.replace_refs(document, loader=refuse)


def inlined(schema: Any) -> Any:
    """A plain copy of part of `with_references`, since many clients cannot follow a `$ref`.

    Where a schema contains itself or passes the limits above, only its type is kept.
    """
    import jsonref

    budget = MAX_SCHEMA_NODES

    def copy(node: Any, parents: tuple[int, ...]) -> Any:
        nonlocal budget
        if type(node) is jsonref.JsonRef:
            node = node.__subject__
            if id(node) in parents or budget < 0 or len(parents) > MAX_SCHEMA_DEPTH:
                return {"type": node["type"]} if isinstance(node, dict) and "type" in node else {}
        budget -= 1
        if isinstance(node, list):
            return [copy(item, parents) for item in node]
        if isinstance(node, dict):
            kept = (key for key in node if parents or key not in ("$defs", "definitions"))
            return {key: copy(node[key], (*parents, id(node))) for key in kept}
        return node

    try:
        return copy(schema, ())
    except jsonref.JsonRefError as error:
        raise ValueError(f"the reference {error.reference['$ref']!r} leads nowhere") from None


def checked_schema(given: Json) -> Json:
    """The schema of a tool's arguments, as it is listed. Raises `ValueError` if invalid."""
    whole = inlined(with_references(given))
    if not isinstance(whole, dict) or whole.get("type", "object") != "object":
        raise ValueError("the arguments of a tool are an object")
    schema = {"type": "object"} | whole
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"not a JSON schema: {error.message:.200}") from None
    return schema


class ArgumentSchema:
    """Accepts the ways in which clients spell a value, then holds the value to the schema."""

    def __init__(self, schema: Json | None) -> None:
        self.schema = schema or {"type": "object"}
        combines = any(key in self.schema for key in ("allOf", "anyOf", "oneOf"))
        if "properties" in self.schema and not combines:
            self.schema = {"additionalProperties": False} | self.schema
        validator = validator_for(self.schema, Draft202012Validator)
        self._validator = validator(self.schema, registry=Registry())

    def parse(self, given: Json) -> Json:
        properties, required = self.schema.get("properties", {}), self.schema.get("required", ())
        arguments = {
            name: _parse_container(value, properties.get(name))
            for name, value in given.items()
            if name in required or name not in properties or not _is_unset(value, properties[name])
        }
        if error := best_match(self._validator.iter_errors(arguments)):
            where = ".".join(map(str, error.absolute_path)) or "The arguments"
            raise InvalidInput(f"{where}: {error.message:.300}.")
        return arguments


def _is_unset(value: Any, schema: object) -> bool:
    """Clients send "" or null for what they mean to leave out. A schema may give null a meaning."""
    if value is None:
        return isinstance(schema, dict) and "null" not in schema.get("type", "null")
    return bool(value == "")


def _parse_container(value: Any, schema: object) -> Any:
    wanted = CONTAINERS.get(str(schema.get("type"))) if isinstance(schema, dict) else None
    if wanted and isinstance(value, str):
        with suppress(ValueError):
            if isinstance(decoded := from_json(value), wanted):
                return decoded
    return value
