"""A registration as the fields of a form, and back. Only a field that was changed is read."""

import hashlib
import json
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from labrack_gateway.upstreams.json_or_yaml import read_json_or_yaml
from labrack_gateway.upstreams.registration import Registration
from labrack_portal.page import forms

Kind = Literal["mcp", "endpoint", "openapi", "local_mcp", "command"]

KINDS: dict[Kind, str] = {
    "mcp": "MCP server",
    "endpoint": "HTTP endpoint",
    "openapi": "OpenAPI service",
    "local_mcp": "Local MCP server",
    "command": "Local command",
}
BLANK: dict[Kind, dict[str, Any]] = {
    "mcp": {"type": "mcp"},
    "endpoint": {"type": "http", "method": "POST"},
    "openapi": {"type": "http"},
    "local_mcp": {"type": "stdio"},
    "command": {"type": "stdio", "protocol": "json"},
}
REMOTE: tuple[Kind, ...] = ("mcp", "endpoint", "openapi")
LOCAL: tuple[Kind, ...] = ("local_mcp", "command")
MAIN, KEY, MORE = "", "API key and headers", "In users' lists"
VARIABLE = "A variable's name has letters, digits and _, and starts with no digit."
WORD = "Use only letters, digits, _ and -."


@dataclass(frozen=True)
class Format:
    show: Callable[[Any], str] = str
    read: Callable[[str], Any] = str


def _pairs(separator: str, example: str) -> Format:
    def read(text: str) -> dict[str, str]:
        pairs = [line.partition(separator.strip()) for line in _lines(text)]
        if not all(found for _, found, _ in pairs):
            raise ValueError(f"Give one on each line, such as {example}.")
        if len(values := {name.strip(): value.strip() for name, _, value in pairs}) < len(pairs):
            raise ValueError("A name is given twice.")
        return values

    return Format(lambda given: "\n".join(map(separator.join, given.items())), read)


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        raise ValueError("A quotation mark is not closed, or a \\ has nothing after it.") from None


def _command(text: str) -> str:
    _words(text)
    return text


def _mapping(text: str) -> dict[str, Any]:
    if not isinstance(value := read_json_or_yaml(text, "This"), dict):
        raise ValueError("This must be a JSON object, or YAML with lines such as “type: object”.")
    return value


def _document(text: str) -> str | dict[str, Any]:
    return text if text.startswith(("http://", "https://")) else _mapping(text)


SCHEMA = Format(lambda schema: json.dumps(schema, indent=2, ensure_ascii=False), _mapping)
# A whole document can be too large for a form, so it stays where it is unless another is given.
DOCUMENT = Format(lambda given: given if isinstance(given, str) else "", _document)


@dataclass(frozen=True)
class Field:
    name: str
    """The registration's key. A dot leads into one of its parts."""
    label: str
    kinds: tuple[Kind, ...] = (*REMOTE, *LOCAL)
    section: str = MAIN
    example: str = ""
    format: Format = Format()
    rows: int = 0
    options: Mapping[str, str] | None = None
    is_whole: bool = False
    characters: str = ""
    """What to say of a character that it may not hold."""


LOGINS = {
    "none": "None",
    "passthrough": "Pass on the user's token",
    "oauth": "Each user connects an account",
}
METHODS = {method: method for method in ("GET", "POST", "PUT", "PATCH", "DELETE")}
LISTINGS = {"auto": "While there is room", "always": "Always", "search": "Only found by search"}
# fmt: off
FIELDS = (
    Field("endpoint", "URL", ("mcp",), example="https://lims.example.org/mcp", is_whole=True),
    Field("endpoint", "URL, with {braces} round any argument in its path", ("endpoint",),
          example="https://lims.example.org/plates/{plate}/wells", is_whole=True),
    Field("endpoint", "Base URL", ("openapi",), example="https://lims.example.org/api",
          is_whole=True),
    Field("endpoint", "Command", LOCAL, example="/opt/tools/tm.py", rows=1,
          format=Format(read=_command)),
    Field("args", "Further words of the command", LOCAL, example="--salt 50", rows=1,
          format=Format(shlex.join, _words)),
    Field("method", "Method", ("endpoint",), options=METHODS),
    Field("auth.mode", "Login", REMOTE, options=LOGINS),
    Field("timeout_seconds", "Seconds that a call may take", format=Format("{:g}".format)),
    Field("description", "Description, which the model reads", rows=2),
    Field("input_schema", "Schema of its arguments, as JSON or YAML", ("endpoint", "command"),
          example="properties: {plate: {type: string}}", format=SCHEMA, rows=6),
    Field("openapi", "OpenAPI document: its URL, or its text", ("openapi",), format=DOCUMENT,
          example="https://lims.example.org/openapi.json", rows=2),
    Field("operations", "Operations to offer, one on each line, if not all", ("openapi",),
          example="list*", format=Format("\n".join, _lines), rows=2),
    Field("resource", "For accounts: the URL that its OAuth metadata names, if that is shorter",
          ("endpoint", "openapi"), is_whole=True),
    Field("env", "Its secrets: each variable, with the gateway's variable that holds the value",
          LOCAL, example="LICENCE=TOOL_TM_LICENCE", rows=2, characters=VARIABLE,
          format=_pairs("=", "LICENCE=TOOL_TM_LICENCE")),
    Field("api_key.env", "The gateway's variable that holds the key (not the key itself)", REMOTE,
          KEY, "TOOL_LIMS_KEY", is_whole=True, characters=VARIABLE),
    Field("api_key.header", "Header that carries it", REMOTE, KEY, "Authorization",
          characters=WORD),
    Field("api_key.scheme", "Word before it", REMOTE, KEY, "Bearer", characters=WORD),
    Field("api_key.query", "Or a query parameter", REMOTE, KEY),
    Field("headers", "Fixed headers that are no secret, one on each line", REMOTE, KEY,
          "X-Lab: kinases", _pairs(": ", "X-Lab: kinases"), rows=2,
          characters="A header's name has letters, digits, _ and -, and its value only ASCII."),
    Field("listing", "Its tools are listed", section=MORE, options=LISTINGS),
    Field("prefix", "Start of its tools' names", section=MORE, characters=WORD,
          example="By default its name"),
    Field("no_prefix", "Put nothing before its tools' names", section=MORE),
)
COMBINATIONS = {
    "a secret goes in": ("headers", "Authorization is a secret, so give it as the API key."),
    "a body's length": ("headers", "labrack sets the headers for a body's length itself."),
    "auth.mode": ("api_key.header", "The login needs Authorization, so name another header."),
    "a key goes in": ("api_key.query", "The key goes in a header or in the query, not in both."),
    "resource needs": ("resource", "This is only for the login “Each user connects an account”."),
    "the endpoint must lie": ("resource", "The upstream's URL must begin with this one."),
    "the endpoint is not": ("endpoint", "This is not a command."),
    "an endpoint has no": ("endpoint", "The URL may not hold a #. In its path, write %23."),
    "an argument cannot": ("endpoint", "An argument cannot choose the host."),
}
"""The registration's own rules for fields that go together, by how their messages begin."""
# fmt: on


def kind_of(registration: Registration) -> Kind:
    if registration.type == "stdio":
        return "command" if registration.is_one_tool else "local_mcp"
    if registration.type == "http":
        return "endpoint" if registration.is_one_tool else "openapi"
    return "mcp"


def fields_of(kind: Kind) -> list[Field]:
    return [field for field in FIELDS if kind in field.kinds]


def texts_of(kind: Kind, registration: Registration | None) -> dict[str, str]:
    """What each field shows at first."""
    values = registration.model_dump() if registration else BLANK[kind]
    values = {"auth": {"mode": "none"}, "listing": "auto"} | values
    values["no_prefix"] = "on" if values.get("prefix") == "" else None
    texts = {}
    for field in fields_of(kind):
        value: Any = values
        for key in field.name.split("."):
            value = (value or {}).get(key)
        texts[field.name] = "" if value is None else field.format.show(value)
    return texts


def tidy(text: str) -> str:
    """Browsers send their own line ends."""
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def mark(text: str) -> str:
    """Short, and enough to tell later whether a field still holds this text."""
    return hashlib.sha256(tidy(text).encode(errors="replace")).hexdigest()[:12]


def changed(
    kind: Kind, old: Registration | None, edits: Mapping[str, str], **given: Any
) -> Registration:
    """`old`, or a new registration, with the text of these fields and the `given` values."""
    values = (old.model_dump(exclude_none=True) if old else BLANK[kind]) | given
    for field in fields_of(kind):
        if field.name in edits:
            *parts, key = field.name.split(".")
            holder = values.setdefault(parts[0], {}) if parts else values
            holder.pop(key, None)
            if text := tidy(edits[field.name]):
                holder[key] = _read(field, text)
    values.pop("no_prefix", None)
    if edits.get("no_prefix"):
        if values.get("prefix"):
            raise forms.Mistake("prefix", "Empty this, or untick the box beside it.")
        values["prefix"] = ""
    elif "no_prefix" in edits and values.get("prefix") == "":
        del values["prefix"]
    if not values.get("api_key", True):
        del values["api_key"]
    if kind == "openapi" and "openapi" not in values:
        raise forms.Mistake("openapi", "This is needed.")
    try:
        registration: Registration = TypeAdapter(Registration).validate_python(values)
    except ValidationError as error:
        raise _mistake(kind, error.errors()[0]) from None
    return registration


def _read(field: Field, text: str) -> Any:
    try:
        with forms.field(field.name):
            return field.format.read(text)
    except ValueError as error:
        raise forms.Mistake(field.name, str(error)) from None


def _mistake(kind: Kind, problem: Mapping[str, Any]) -> forms.Mistake:
    said, path = problem["msg"].removeprefix("Value error, "), problem["loc"][1:]
    for beginning, (name, words) in COMBINATIONS.items():
        if said.startswith(beginning):
            return forms.Mistake(name, words)
    characters = {field.name: field.characters for field in fields_of(kind)}
    characters["name"] = "A name starts with a letter, and has only letters, digits, _ and -."
    names = (".".join(map(str, path[:length])) for length in (2, 1))
    name = next((name for name in names if name in characters), "endpoint")
    if problem["type"] == "string_pattern_mismatch" and characters[name]:
        return forms.Mistake(name, characters[name])
    if (name, problem["type"]) == ("api_key.env", "missing"):
        return forms.Mistake(name, "Name the variable, or empty the key's other fields too.")
    return forms.Mistake(name, forms.problem_in_words(problem))
