"""The messages that a box sends. It is untrusted, so each is checked and all are bounded.

The server sends `run` (with `code` and `folders`), `interrupt` and `tool_reply`. The supervisor
forwards types that it does not know, so a new one needs code only in the server and the worker.
"""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, TypeAdapter

ShortText = Annotated[str, Field(max_length=100)]


class Output(BaseModel):
    type: Literal["output"]
    stream: Literal["stdout", "stderr"]
    text: str


class CodeError(BaseModel):
    message: str
    line: int | None = None
    traceback: str


class OpenedFiles(BaseModel):
    paths: list[str]
    complete: bool


class Done(BaseModel):
    type: Literal["ready", "done"]
    value: str | None = None
    error: CodeError | None = None
    versions: Annotated[dict[ShortText, ShortText], Field(max_length=300)] | None = None
    """Sent when they have changed."""
    opened: OpenedFiles
    hit_process_limit: bool
    """The process limit was reached, and all but the interpreter were killed."""


class ToolRequest(BaseModel):
    """Code calls a tool or, if `tool` is None, asks for the names of the tools."""

    type: Literal["tool_request"]
    number: NonNegativeInt
    tool: str | None
    arguments: dict[str, Any] = {}


class UnlinkedFiles(BaseModel):
    """The disk space in deleted files that are still open."""

    type: Literal["unlinked"]
    size: NonNegativeInt


class Ended(BaseModel):
    type: Literal["ended"]
    reason: Literal["exit", "memory", "channel"]
    status: int


Message = Output | Done | ToolRequest | UnlinkedFiles | Ended
MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])


def parse(line: bytes) -> Message:
    try:
        # Python's parser, unlike pydantic's, takes the lone surrogates of odd file names.
        return MESSAGE.validate_python(json.loads(line))
    except (ValueError, RecursionError):
        return Ended(type="ended", reason="channel", status=0)
