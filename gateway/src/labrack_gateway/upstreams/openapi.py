"""Reads the operations of an OpenAPI 3 document."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from labrack_gateway.upstreams import arguments
from labrack_gateway.upstreams.base import Json
from labrack_gateway.upstreams.operation import FORM, JSON, PLACEHOLDER, Location, Operation, Param
from labrack_shared.errors import InvalidInput

METHODS = ("get", "post", "put", "patch", "delete")
SEPARATORS = {"form": ",", "spaceDelimited": " ", "pipeDelimited": "|"}
# The gateway sets these itself, so they never become arguments.
RESERVED_HEADERS = {"accept", "authorization", "content-type", "content-length", "cookie", "host"}
MAX_DESCRIPTION = 2000


def operations_of(
    document: Any, base_url: str, wanted: Sequence[str] | None, supplied: Sequence[str]
) -> tuple[list[Operation], list[str]]:
    """The operations, and why others were skipped. `supplied` parameters are not arguments."""
    from jsonref import JsonRefError

    is_openapi = isinstance(document, dict) and str(document.get("openapi")).startswith("3")
    if not (is_openapi and isinstance(document.get("paths"), dict)):
        raise InvalidInput(
            "That is not an OpenAPI 3 document with paths.", "Convert Swagger 2 to OpenAPI 3 first."
        )
    hidden = {name.lower() for name in supplied}
    operations: dict[str, Operation] = {}
    skipped = []
    try:
        paths = dict(arguments.with_references(document)["paths"])
    except (JsonRefError, TypeError, ValueError):
        raise InvalidInput(
            "The OpenAPI document's paths are a $ref that cannot be followed.",
            "Bundle it into one file first.",
        ) from None
    for path, item in paths.items():
        for method in METHODS if path.startswith("/") else ():
            try:
                if method not in item:
                    continue
                name = _tool_name(item[method].get("operationId") or f"{method} {path}")
                if name in operations:
                    name = _tool_name(f"{method} {path}")
                if wanted is None or any(fnmatchcase(name, pattern) for pattern in wanted):
                    base, mark, query = base_url.partition("?")
                    url = base.rstrip("/") + path + mark + query
                    operations[name] = _operation(name, method, url, item, hidden)
            except ValueError as error:
                skipped.append(f"{method.upper()} {path}: {error}")
            except JsonRefError:
                skipped.append(f"{method.upper()} {path}: a $ref leads to nothing in the document")
            except (AttributeError, LookupError, TypeError, RecursionError):
                skipped.append(f"{method.upper()} {path}: it is not valid OpenAPI")
    if not operations:
        raise InvalidInput(" ".join(["The document has no operation to offer.", *skipped[:3]]))
    return list(operations.values()), skipped


def _tool_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_")


def _operation(name: str, method: str, url: str, item: Json, hidden: set[str]) -> Operation:
    spec = item[method]
    properties: Json = {}
    params: dict[str, Param] = {}
    required = []

    def add(param: Param, schema: Json, is_required: bool) -> None:
        argument = f"{param.name}_{param.where}" if param.name in params else param.name
        properties[argument], params[argument] = schema, param
        if is_required:
            required.append(argument)

    declared = [*item.get("parameters", ()), *spec.get("parameters", ())]
    for (where, key), parameter in {(p["in"], p["name"]): p for p in declared}.items():
        is_supplied = key.lower() in (hidden | RESERVED_HEADERS if where == "header" else hidden)
        if where == "path" or (where in ("query", "header") and not is_supplied):
            typed = next(iter(parameter.get("content", {}).values()), parameter)
            schema = _schema(typed.get("schema", {}), parameter.get("description"))
            add(_param(where, key, parameter), schema, where == "path" or parameter.get("required"))
    for key in PLACEHOLDER.findall(url):
        if not any((param.where, param.name) == ("path", key) for param in params.values()):
            add(Param("path", key), {"type": "string"}, True)

    media_type = None
    if body := spec.get("requestBody"):
        media_type = _media_type(list(body["content"]))
        content = body["content"][media_type]
        schema = _schema(content.get("schema", {}), body.get("description"))
        if media_type.startswith("text/") and "json" not in media_type:
            # A schema of XML describes elements, which the caller has to spell out.
            text: Json = {"type": "string", "description": f"The body, as {media_type}."}
            schema = schema if schema.get("type") == "string" else text
        if schema.get("properties") and not {"allOf", "anyOf", "oneOf"} & schema.keys():
            for key, inner in schema["properties"].items():
                if not (isinstance(inner, dict) and inner.get("readOnly")):
                    param = _param("field", key, content.get("encoding", {}).get(key, {}))
                    add(param, inner, key in schema.get("required", ()))
        else:
            add(Param("body", "body"), schema, body.get("required", False))

    whole = {"properties": properties} | ({"required": required} if required else {})
    texts = dict.fromkeys(filter(None, (spec.get("summary"), spec.get("description"))))
    description = ("\n".join(texts) or name)[:MAX_DESCRIPTION]
    checked = arguments.ArgumentSchema(arguments.checked_schema(whole))
    return Operation(name, description, method.upper(), url, checked, params, media_type)


def _param(where: Location, key: str, declared: Json) -> Param:
    """`declared` is a parameter, or the encoding of a form's field."""
    style = declared.get("style", "form")
    separator = None if declared.get("explode", style == "form") else SEPARATORS.get(style)
    if any("json" in kind for kind in declared.get("content", ())):
        return Param(where, key, style="json")
    if where == "field" and not declared.keys() & {"style", "explode"}:
        return Param(where, key)
    return Param(where, key, separator, "deepObject" if style == "deepObject" else "form")


def _media_type(offered: list[str]) -> str:
    for usable in (JSON, "json", FORM, "text/"):
        if found := next((kind for kind in offered if usable in kind and "*" not in kind), None):
            return found
    raise ValueError(f"its body is {', '.join(offered)}, and tools send only JSON, forms or text")


def _schema(given: Any, description: str | None) -> Json:
    schema: Json = _to_json_schema(arguments.inlined(given))
    return schema | {"description": description} if description else schema


def _to_json_schema(node: Any) -> Any:
    """Convert OpenAPI 3.0's own keywords to JSON Schema 2020-12, which 3.1 and MCP use."""
    if isinstance(node, list):
        return [_to_json_schema(item) for item in node]
    if not isinstance(node, dict):
        return node
    schema = {key: _to_json_schema(value) for key, value in node.items()}
    if isinstance(schema.get("nullable"), bool):
        del schema["nullable"]  # An argument is left out, not null.
    for bound in ("Minimum", "Maximum"):
        flag = f"exclusive{bound}"
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound.lower() in schema:
            schema[flag] = schema.pop(bound.lower())
    return schema
