"""The messages that a box sends. It is untrusted, so each is checked and all are bounded.

The server sends `run` (with `code` and `step`), `interrupt`, `pause`, `resume`, `measure`, `go_on`
and `tool_reply`. After an install, the next `run` or `tool_reply` has `variables`. The supervisor
forwards types that it does not know, so a new one needs code only in the server and the worker.
"""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PlainValidator, TypeAdapter

ShortText = Annotated[str, Field(max_length=100)]
Versions = Annotated[dict[ShortText, ShortText], Field(max_length=300)]


def _path(path: object) -> str:
    """Not pydantic's own `str`, which refuses the lone surrogates of odd file names."""
    if not isinstance(path, str) or "\0" in path or "/../" in f"/{path}/":
        raise ValueError("It is no path.")
    return path


def _in_session(path: object) -> str:
    if (checked := _path(path)).startswith("/"):
        raise ValueError("It is no path of the session.")
    return checked


AnyPath = Annotated[str, PlainValidator(_path)]
"""As the history names it: in the session, in a lab folder or in a reader's shared session."""
InSession = Annotated[str, PlainValidator(_in_session)]


class Output(BaseModel):
    type: Literal["output"]
    stream: Literal["stdout", "stderr"]
    text: str


class CodeError(BaseModel):
    message: str
    line: int | None = None
    traceback: str


class FileChange(BaseModel):
    how: Literal["create", "truncate", "edit", "delete", "move", "exchange"]
    path: InSession
    to: InSession


class Files(BaseModel):
    """What a step has done to the session's files, each with its time, and is about to do."""

    type: Literal["files"]
    step: str
    created: list[tuple[float, InSession]]
    read: list[tuple[float, AnyPath]]
    change: FileChange | None = None
    number: NonNegativeInt | None = None
    """The code waits for a `go_on` with this number."""
    writing: list[InSession] | None = None
    """Record a background process's work so far. It still has these open."""


class OpenFiles(BaseModel):
    writing: list[InSession]
    """By processes and threads that the step has left running."""
    held: list[InSession]
    """By the interpreter, so that the next code can write to them."""
    steps: list[str]
    """Those that may still do something."""
    complete: bool
    unwritable: AnyPath
    """The last read-only file that the step tried to write, or ""."""
    programs: Annotated[list[ShortText], Field(max_length=300)]
    """The paths of those that the step has started."""


class Done(BaseModel):
    type: Literal["ready", "done"]
    value: str | None = None
    exit_code: int | None = None
    error: CodeError | None = None
    versions: Versions | None = None
    """Sent when they have changed."""
    used: Versions = {}
    """Loaded by the Pythons that the code started."""
    files: OpenFiles
    hit_process_limit: bool
    """The process limit was reached, and all but the interpreter were killed."""


class ToolRequest(BaseModel):
    """Code calls a tool or, if `tool` is None, asks for the names of the tools."""

    type: Literal["tool_request"]
    number: NonNegativeInt
    tool: str | None
    arguments: dict[str, Any] = {}


class Measured(BaseModel):
    """When a figure has changed, or something has run between calls. Code cannot send it."""

    type: Literal["measured"]
    memory: NonNegativeInt
    unlinked: NonNegativeInt
    """The disk space in deleted files that are still open."""
    activity: Literal["busy", "waiting", "quiet"]
    """While it is quiet no code runs, and it reports as soon as any does."""
    has_writers: bool
    """A process may have a file of the session open for writing."""


class Ended(BaseModel):
    type: Literal["ended"]
    reason: Literal["exit", "memory", "channel"]
    status: int


Message = Output | Done | Files | ToolRequest | Measured | Ended
MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])


def parse(line: bytes) -> Message:
    try:
        # Python's parser, unlike pydantic's, takes the lone surrogates of odd file names.
        return MESSAGE.validate_python(json.loads(line))
    except (ValueError, RecursionError):
        return Ended(type="ended", reason="channel", status=0)
