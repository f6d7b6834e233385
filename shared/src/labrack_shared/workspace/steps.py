"""A session's steps on disk: `history/steps.jsonl`, one line of JSON appended for each.

Jobs on other hosts append to it too, which a lock on a plain file allows and SQLite does not.
"""

import fcntl
import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from labrack_shared.errors import Unavailable
from labrack_shared.files import Entry
from labrack_shared.formatting import to_json_value

log = logging.getLogger(__name__)

FORMAT = 1
UPLOAD = "upload"
"""The `tool` of a step that stored a file through the gateway."""
EXPORT = "session_export"


def version_text(entry: Entry) -> str:
    return "_".join(map(str, entry.version))


class FileState(BaseModel):
    """One file as it was at one time."""

    path: str
    size: int
    version: str
    sha256: str | None = None
    """None where the file changed before it could be hashed."""
    made_by: int | None = Field(default=None, exclude=True)
    """The number of the step that wrote it, if one did. `History` fills it in."""

    @classmethod
    def of(cls, entry: Entry, sha256: str | None = None) -> Self:
        path = to_json_value(entry.path)
        return cls(path=path, size=entry.size, version=version_text(entry), sha256=sha256)

    @property
    def content(self) -> str:
        """Equal for two states that are known to hold the same bytes."""
        return self.sha256 or self.version


class Code(BaseModel):
    """Where a step's `code` argument ran."""

    language: str
    interpreter: str
    """Steps with the same one shared their variables."""
    complete: bool = True
    """False if some of the files that the code opened may have been missed."""
    interrupted: bool = False
    """It was stopped from outside, or ended its interpreter."""


class Step(BaseModel):
    format: int = FORMAT
    id: str
    number: int = Field(default=0, exclude=True)
    """Its place in the session, from 1. `History` fills it in."""
    tool: str
    arguments: dict[str, Any] = {}
    user: str
    user_id: str
    session_id: str
    mcp_session_id: str
    multi_agent_session_id: str | None = None
    job_id: str | None = None
    called_by: str | None = None
    """The id of the step whose code made this call."""
    started: float
    ended: float = 0
    state: Literal["succeeded", "failed", "cancelled"] = "succeeded"
    error: str | None = None
    inputs: list[FileState] = []
    outputs: list[FileState] = []
    deleted: list[str] = []
    programs: dict[str, str | None] = {}
    source: dict[str, str] = {}
    """The database or service behind the result: its `name`, `release` and `fetched_at`."""
    code: Code | None = None


class StepLog:
    """A session's history as it is stored."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file, self.hashes = f"{folder}/steps.jsonl", f"{folder}/hashes"

    def make_folders(self) -> None:
        # One by one: making their parents too would bring a deleted session back.
        for folder in (self._folder, Path(self.hashes)):
            folder.mkdir(exist_ok=True)

    def append(self, step: Step) -> None:
        line = step.model_dump_json().encode() + b"\n"
        if not os.path.exists(self._file):
            self.make_folders()
        with open(self._file, "a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            size = os.fstat(file.fileno()).st_size
            is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" + line if is_torn else line)

    def steps(self) -> list[Step]:
        """In the order of their ending. A later line of a step only adds outputs to it."""
        steps: dict[str, Step] = {}
        with suppress(FileNotFoundError), open(self._file, "rb") as file:
            for line in file:
                try:
                    record = json.loads(line)
                    if record["format"] > FORMAT:
                        raise Unavailable("A newer labrack wrote this history.", "Upgrade labrack.")
                    step = Step.model_validate(record)
                except ValueError:
                    log.warning("A line of %s is cut short", self._file)
                    continue
                if (first := steps.setdefault(step.id, step)) is not step:
                    first.outputs = list({f.path: f for f in first.outputs + step.outputs}.values())
        return list(steps.values())
