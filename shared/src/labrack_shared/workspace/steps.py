"""A session's steps on disk: `history/steps.jsonl`, one line of JSON appended for each."""

import hashlib
import os
from operator import not_
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from labrack_shared.entries import Entry
from labrack_shared.formatting import to_json_value
from labrack_shared.storage.records import FORMAT, append_lines, read_lines, size_of_file

UPLOAD = "upload"
"""The `tool` of a step that stored a file through the gateway."""
EXPORT = "session_export"
RESTORE = "file_restore"
COPY = "file_copy"


def version_text(entry: Entry) -> str:
    return "_".join(map(str, entry.version))


def version_of_status(status: os.stat_result) -> str:
    return f"{status.st_ino}_{status.st_size}_{status.st_mtime_ns}"


class FileState(BaseModel):
    """One file as it was at one time."""

    path: str
    size: int
    version: str
    sha256: str | None = None
    """None where the file changed before it could be hashed."""
    made_by: int | None = Field(default=None, exclude=True)
    """The number of the step that wrote it, if one did. `History` fills it in."""
    maker_id: str | None = Field(default=None, exclude_if=not_)
    """For a file of another session, the id of the step that wrote it there."""
    home: str | None = Field(default=None, exclude_if=not_)
    """For such a file, the id of that session's first step. Its name may change, or be reused."""

    @classmethod
    def of(cls, entry: Entry, sha256: str | None = None) -> Self:
        path = to_json_value(entry.path)
        return cls(path=path, size=entry.size, version=version_text(entry), sha256=sha256)

    @property
    def content(self) -> str:
        """Equal for two states that are known to hold the same bytes."""
        return self.sha256 or self.version

    @property
    def place(self) -> str:
        """Its path in a form that stays, whatever its session is called."""
        return f"{self.home}/{self.path.split('/', 3)[-1]}" if self.home else self.path

    def is_same_as(self, now: "FileState") -> bool:
        return self.content in (now.sha256, now.version)

    @property
    def modified(self) -> float:
        return int(self.version.rpartition("_")[2]) / 1e9

    @property
    def size_and_time(self) -> str:
        """Its `version` without its inode, or for a lab file without its place on the disk."""
        return self.version.partition("_")[2]


class Code(BaseModel):
    """Where a step's code ran."""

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
    arguments: dict[str, Any] = Field(default_factory=dict)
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
    inputs: list[FileState] = Field(default_factory=list)
    unread: list[str] = Field(default_factory=list)
    """The paths of those inputs that it only appended to, renamed or restored."""
    outputs: list[FileState] = Field(default_factory=list)
    earlier_outputs: list[FileState] = Field(default_factory=list)
    """What it wrote that others could see, and then wrote again or deleted."""
    deleted: list[str] = Field(default_factory=list)
    programs: dict[str, str | None] = Field(default_factory=dict)
    source: dict[str, str] = Field(default_factory=dict)
    """The database or service behind the result: its `name`, `release` and `fetched_at`."""
    code: Code | None = None
    partial: bool = False
    """This line is not the call's own: it is from a background process, or stands for a crash."""
    ran_in: str | None = Field(default=None, exclude_if=not_)
    """The other session from which a copy has brought it along. It changed nothing in this one."""
    copied: dict[str, str] = Field(default_factory=dict, exclude_if=not_)
    """For `file_copy`, the path of each output's own input."""
    changed_there: dict[str, FileState] = Field(default_factory=dict, exclude_if=not_)
    """For a copy from elsewhere: what had replaced the inputs behind its files, by `place`."""
    moved_out: bool = Field(default=False, exclude_if=not_)
    """Another of the owner's sessions has the `deleted` files, which so need no versions."""

    @property
    def code_argument(self) -> str | None:
        """The name of the argument that holds its code."""
        if self.code is None:
            return None
        return "command" if self.code.language == "bash" else "code"

    @property
    def read(self) -> list[FileState]:
        unread = {*self.unread, *self.copied.values()}
        return [file for file in self.inputs if file.path not in unread]

    @property
    def written(self) -> list[FileState]:
        return self.earlier_outputs + self.outputs

    def drop_contents(self) -> None:
        """An argument that is a file's content is not kept twice, nor after the file is purged."""
        paths = {file.sha256: file.path for file in self.outputs if file.size and not self.code}
        for name, value in self.arguments.items():
            digest = paths and isinstance(value, str) and hashlib.sha256(value.encode()).hexdigest()
            if digest and digest in paths:
                self.arguments[name] = f"(the content of {paths[digest]})"

    def followed_by(self, later: "Step") -> "Step":
        """The step of which these are two lines."""
        gone = set(later.deleted)
        outputs = {file.path: file for file in self.outputs if file.path not in gone}
        outputs |= {file.path: file for file in later.outputs}
        written = {(f.path, f.version): f for f in self.written + later.written}
        inputs = {(f.path, f.version): f for f in self.inputs + later.inputs}
        last = {(file.path, file.version) for file in outputs.values()}
        read = {file.path for file in self.read + later.read}
        files = {
            "inputs": [file for key, file in inputs.items() if key not in written],
            "unread": sorted({*self.unread, *later.unread} - read),
            "outputs": list(outputs.values()),
            "earlier_outputs": [file for key, file in written.items() if key not in last],
            "deleted": [p for p in dict.fromkeys(self.deleted + later.deleted) if p not in outputs],
            "copied": self.copied | later.copied,
        }
        return (later if self.partial and not later.partial else self).model_copy(update=files)


class StepLog:
    """A session's history as it is stored."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.file, self.hashes = f"{folder}/steps.jsonl", f"{folder}/hashes"
        self.running, self.calls = f"{folder}/running", f"{folder}/calls"

    def make_folders(self) -> None:
        # One by one: making their parents too would bring a deleted session back.
        for folder in (self._folder, Path(self.hashes), Path(self.running)):
            folder.mkdir(exist_ok=True)

    def append(self, *steps: Step) -> None:
        if not os.path.exists(self.file):
            self.make_folders()
        append_lines(self.file, b"".join(s.model_dump_json().encode() + b"\n" for s in steps))

    @property
    def end(self) -> int:
        return size_of_file(self.file)

    def steps(self, start: int = 0) -> list[Step]:
        """From an `end` on, in the order of their ending. A later line of a step adds to it."""
        steps: dict[str, Step] = {}
        for step in map(Step.model_validate, read_lines(self.file, start)[0]):
            steps[step.id] = steps[step.id].followed_by(step) if step.id in steps else step
        return list(steps.values())
