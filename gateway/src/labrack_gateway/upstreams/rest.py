"""REST endpoints and webhooks as tools."""

import base64
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from urllib.parse import parse_qs, quote, urlencode, urlsplit

import aiohttp
from pydantic_core import to_json

from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.arguments import Arguments, result_of
from labrack_gateway.upstreams.base import Json, RawListing, Request, Upstream
from labrack_gateway.upstreams.credentials import Remote
from labrack_gateway.upstreams.secrets import hide
from labrack_shared import errors

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
FAILURES: dict[int, type[errors.LabrackError]] = {
    403: errors.Forbidden,
    404: errors.NotFound,
    409: errors.Conflict,
    429: errors.RateLimited,
}

Where = Literal["path", "query", "header", "field", "body"]


@dataclass(frozen=True)
class Place:
    """Where in a request an argument goes."""

    where: Where
    name: str
    separator: str | None = None
    """What joins a list in a query. Without one, the name is repeated."""
    style: Literal["form", "deepObject", "json"] | None = None
    """How an object is spelled: `a=1`, `name[a]=1`, or else as JSON. `json` is for any value."""


@dataclass(frozen=True)
class Operation:
    name: str
    description: str
    method: str
    url: str
    arguments: Arguments
    places: Mapping[str, Place] = field(default_factory=dict)
    media_type: str | None = None
    """Of the body. Arguments without a place go into it or, if there is none, into the query."""

    @classmethod
    def single(
        cls, name: str, description: str, method: str, url: str, schema: Json | None
    ) -> "Operation":
        places = {key: Place("path", key) for key in PLACEHOLDER.findall(url)}
        if places:
            schema = dict(schema or {"type": "object", "additionalProperties": True})
            in_path = {key: {"type": "string"} for key in places}
            schema["properties"] = in_path | schema.get("properties", {})
            schema["required"] = list(dict.fromkeys([*places, *schema.get("required", ())]))
        media_type = None if method in ("GET", "DELETE") else JSON
        return cls(name, description, method, url, Arguments(schema), places, media_type)

    @property
    def tool(self) -> Json:
        return {
            "name": self.name,
            "description": self.description,
            "inputSchema": self.arguments.schema,
            "annotations": {"readOnlyHint": self.method == "GET", "openWorldHint": True},
        }

    def compose(self, given: Json) -> tuple[str, dict[str, str], bytes | None]:
        """The URL, headers and body of a call."""
        path: dict[str, str] = {}
        query: list[tuple[str, str]] = []
        headers = {"accept": f"{JSON}, */*;q=0.5"}
        fields: dict[Place, Any] = {}
        body: Any = None
        for name, value in self.arguments.parse(given).items():
            place = self.places.get(name) or Place("field" if self.media_type else "query", name)
            if place.style == "json":
                value = to_json(value).decode()
            if place.where == "body":
                body = value
            elif place.where == "field":
                fields[place] = value
            elif place.where == "path":
                path[place.name] = _segment(name, value)
            elif place.where == "query":
                query += _pairs(place, value)
            elif value is not None:
                if not (text := _text(value, ",")).isprintable():
                    raise errors.InvalidInput(f"{name} may not hold a control character.")
                headers[place.name.lower()] = text
        url = PLACEHOLDER.sub(lambda match: path.get(match[1], match[0]), self.url)
        # Servers take the last of two, and the administrator chose these.
        if fixed := {key for key, _ in query} & parse_qs(urlsplit(url).query, True).keys():
            raise errors.InvalidInput(f"{min(fixed)} is fixed for this tool.", "Leave it out.")
        if query:
            url += ("&" if "?" in url else "?") + urlencode(query, quote_via=quote)
        if self.media_type is None:
            return url, headers, None
        content = _encoded(body, fields, self.media_type)
        return url, headers | {"content-type": self.media_type}, content


Operations = Callable[[Principal | None], Awaitable[tuple[list[Operation], list[str]]]]
"""Gives the operations, and what had to be skipped."""


class RestUpstream(Upstream):
    def __init__(self, remote: Remote, operations: Operations) -> None:
        self._remote, self._load = remote, operations
        self._operations: dict[str, Operation] = {}

    async def discover_all_tools(self, principal: Principal | None) -> RawListing:
        operations, skipped = await self._load(principal)
        self._operations = {operation.name: operation for operation in operations}
        return RawListing([operation.tool for operation in operations], skipped=skipped)

    async def call_tool(self, request: Request) -> Json:
        operation = self._operations.get(request.params["name"])
        if operation is None:
            raise errors.NotFound(f"{self._remote.name} no longer has that operation.")
        url, headers, body = operation.compose(request.params["arguments"])
        response = await self._remote.request(
            operation.method, url, request.principal, headers, body
        )
        async with response:
            content = await self._remote.network.read(response)
        text = _decoded(response, content)
        if response.status >= 300:
            default = errors.Unavailable if response.status >= 500 else errors.InvalidInput
            raise FAILURES.get(response.status, default)(
                f"{self._remote.name} answered HTTP {response.status}.",
                details={
                    "status": response.status,
                    "body": hide(text or "", request.secrets)[:2000],
                },
            )
        if not content:
            return result_of(f'{{"status": {response.status}}}')
        if text is not None:
            return result_of(text)
        return {"content": [_binary(operation, response.content_type, content)]}


def _decoded(response: aiohttp.ClientResponse, content: bytes) -> str | None:
    try:
        text = content.decode(response.charset or "utf-8").removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        return None
    return None if "\0" in text else text


def _binary(operation: Operation, media_type: str, content: bytes) -> Json:
    data, kind = base64.b64encode(content).decode(), media_type.partition("/")[0]
    if kind in ("image", "audio"):
        return {"type": kind, "data": data, "mimeType": media_type}
    uri = f"urn:labrack:{quote(operation.name)}"
    return {"type": "resource", "resource": {"uri": uri, "mimeType": media_type, "blob": data}}


def _text(value: Any, separator: str) -> str:
    if isinstance(value, list):
        return separator.join(_text(item, separator) for item in value)
    return value if isinstance(value, str) else to_json(value).decode()


def _segment(name: str, value: Any) -> str:
    text = _text(value, ",")
    # Also between slashes, since some servers decode %2F before they resolve the path.
    if not text or {".", ".."} & set(re.split(r"[/\\]", text)):
        raise errors.InvalidInput(f"{name} cannot be {text[:100]!r}: it is part of a URL's path.")
    return quote(text, safe="")


def _pairs(place: Place, value: Any) -> list[tuple[str, str]]:
    if isinstance(value, dict) and place.style:
        if place.separator and place.style == "form":
            return [(place.name, _text([list(pair) for pair in value.items()], place.separator))]
        return [
            pair
            for key, inner in value.items()
            for name in [key if place.style == "form" else f"{place.name}[{key}]"]
            for pair in _pairs(replace(place, name=name, separator=None), inner)
        ]
    values = value if isinstance(value, list) and not place.separator else [value]
    return [(place.name, _text(v, place.separator or ",")) for v in values if v is not None]


def _encoded(body: Any, fields: Mapping[Place, Any], media_type: str) -> bytes:
    """An operation takes either its whole `body` as one argument, or its `fields`."""
    if media_type.startswith(FORM) and not isinstance(body, str):
        if isinstance(body, dict):
            fields = {Place("field", name): value for name, value in body.items()}
        return urlencode([p for place, v in fields.items() for p in _pairs(place, v)]).encode()
    if body is None:
        body = {place.name: v for place, v in fields.items()} if "json" in media_type else ""
    return body.encode() if isinstance(body, str) and "json" not in media_type else to_json(body)
