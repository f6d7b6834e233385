"""The argument schemas of REST and command tools, which have no MCP server to check a call."""

from collections.abc import Container, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from jsonschema import SchemaError
from jsonschema.exceptions import best_match
from pydantic_core import from_json
from referencing import Registry

from labrack_gateway.upstreams import patterns
from labrack_gateway.upstreams.base import Json
from labrack_shared.errors import InvalidInput
from labrack_shared.protocol.json_limits import holds_json

CONTAINERS: dict[type, str] = {list: "array", dict: "object"}
COMBINERS = ("allOf", "anyOf", "oneOf")
DEFINITIONS = ("$defs", "definitions")
FLAGS = ("nullable", "readOnly")
"""What OpenAPI documents write beside a `$ref`."""
NEVER_BLANK = ("date", "date-time", "time", "duration", "uuid")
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
            beside, node = _only(node.__reference__, FLAGS), node.__subject__
            is_cut = id(node) in parents or budget < 0 or len(parents) > MAX_SCHEMA_DEPTH
            target = _only(node, ("type", *FLAGS)) if is_cut else copy(node, parents)
            return target | beside if isinstance(target, dict) else target
        budget -= 1
        if isinstance(node, list):
            return [copy(item, parents) for item in node]
        if isinstance(node, dict):
            # At an inner `$schema`, jsonschema would go back to its own way with patterns.
            inner = ("$schema",) if isinstance(node.get("$schema"), str) else ()
            kept = (key for key in node if key not in (inner if parents else DEFINITIONS))
            return {key: copy(node[key], (*parents, id(node))) for key in kept}
        return node

    try:
        return copy(schema, ())
    except jsonref.JsonRefError as error:
        raise ValueError(f"the reference {error.reference['$ref']!r} leads nowhere") from None


def _only(node: Any, keys: Sequence[str]) -> Json:
    return {key: node[key] for key in keys if key in node} if isinstance(node, dict) else {}


def branches(schema: Any, combiners: Sequence[str] = COMBINERS) -> list[Json]:
    """A schema, and all that it combines for the same value."""
    if not isinstance(schema, dict):
        return []
    inner = (branch for key in combiners for branch in schema.get(key, ()))
    return [schema, *(found for branch in inner for found in branches(branch, combiners))]


def checked_schema(given: Json) -> Json:
    """The schema of a tool's arguments, as it is listed. Raises `ValueError` if invalid."""
    whole = inlined(with_references(given))
    if not isinstance(whole, dict) or whole.get("type", "object") != "object":
        raise ValueError("the arguments of a tool are an object")
    schema = {"type": "object"} | whole
    try:
        patterns.validator_of(schema).check_schema(schema, format_checker=patterns.FORMATS)
    except SchemaError as error:
        raise ValueError(f"not a JSON schema: {error.message:.200}") from None
    return schema


class ArgumentSchema:
    """Accepts the ways in which clients spell a value, then holds the value to the schema."""

    def __init__(self, schema: Json | None, clearable: Container[str] = ()) -> None:
        """For the `clearable` arguments, empty text is a value."""
        self.schema, self._clearable = schema or {"type": "object"}, clearable
        if "properties" in self.schema and self.schema.keys().isdisjoint(COMBINERS):
            self.schema = {"additionalProperties": False} | self.schema
        self._validator = patterns.validator_of(self.schema)(self.schema, registry=Registry())

    def parse(self, given: Json) -> Json:
        """It blocks while patterns are matched."""
        patterns.seconds_used.set(0)
        properties, required = self.schema.get("properties", {}), self.schema.get("required", ())
        arguments = dict(given)
        for name in filter(given.__contains__, properties):
            if name not in required and self._is_unset(name, given[name]):
                del arguments[name]
            else:
                arguments[name] = _parse_container(given[name], properties[name])
        if error := best_match(islice(self._validator.iter_errors(arguments), 100)):
            where = ".".join(map(str, error.absolute_path)) or "The arguments"
            raise InvalidInput(f"{where}: {error.message:.300}.")
        return arguments

    def _is_unset(self, name: str, value: Any) -> bool:
        """Clients send "" or null for what they mean to leave out, unless it can be the value."""
        schema = self.schema["properties"][name]
        if value == "":
            formats = (branch.get("format") for branch in branches(schema))
            if name not in self._clearable or any(each in NEVER_BLANK for each in formats):
                return True
        return value in ("", None) and any(self._validator.descend(value, schema))


def _parse_container(value: Any, schema: object) -> Any:
    types = str([branch.get("type") for branch in branches(schema)])
    takes_one = "string" not in types and any(kind in types for kind in CONTAINERS.values())
    if isinstance(value, str) and takes_one and holds_json(value):
        with suppress(ValueError, KeyError):
            if CONTAINERS[type(decoded := from_json(value))] in types:
                return decoded
    return value
