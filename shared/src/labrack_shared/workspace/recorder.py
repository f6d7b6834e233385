"""Recording one call as a step. It watches the call's `SessionFiles`, so tools do nothing."""

import asyncio
import hashlib
import logging
import re
import secrets
import threading
import time
from collections.abc import Iterable, Mapping
from typing import Any

from labrack_shared.errors import Cancelled, ExecutionFailed
from labrack_shared.files import Entry
from labrack_shared.formatting import to_json_value
from labrack_shared.identity import Caller
from labrack_shared.programs import version_of
from labrack_shared.version import VERSION
from labrack_shared.workspace.hashes import LARGE_BYTES, Hashes
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import Code, FileState, Step

log = logging.getLogger(__name__)

QUICK_FILES, QUICK_BYTES = 8, 256_000
SOURCE_KEYS = {"source": "name", "release": "release", "fetched_at": "fetched_at"}
URL_LOGIN = re.compile(r"^(\s*[a-zA-Z][\w+.-]{0,20}://)[^/?#\s]*@")


class Recorder:
    """Notes what is done to a workspace's files, until `finish` stores the step."""

    def __init__(
        self, session: Session, caller: Caller, tool: str, arguments: Mapping[str, Any]
    ) -> None:
        self.arguments = dict(arguments)
        self.called_by: str | None = None
        """The id of the step whose code makes this call."""
        self.programs_run: dict[str, str] = {}
        """The path of each `Program` that the call has asked for, by name."""
        self._session = session
        self.cancelled = threading.Event()
        """Stops the work, and the hashing of its large files."""
        self._hashes = Hashes(session, self.cancelled)
        who = to_json_value(caller.ids | {"user_id": caller.user_id})
        self._step = Step(id=secrets.token_hex(6), tool=tool, started=time.time(), **who)
        self._inputs: dict[tuple[str, str], FileState] = {}
        self._examined: dict[str, FileState] = {}
        self._outputs: dict[str, FileState] = {}
        self.pending = False
        """Whether there is anything for `finish` to store."""

    @property
    def id(self) -> str:
        return self._step.id

    def read(self, entry: Entry) -> None:
        file = FileState.of(entry)
        if file.path not in self._outputs:
            self._inputs.setdefault((file.path, file.version), file)
            self.pending = True

    def examined(self, entry: Entry) -> None:
        """A tool that keeps an index of a file only checks its version, yet depends on it."""
        self._examined[entry.path] = FileState.of(entry)
        self.pending = True

    def wrote(self, entry: Entry, sha256: str | None = None) -> None:
        file = FileState.of(entry, sha256)
        self._outputs[file.path] = file
        self.pending = True

    def deleted(self, path: str) -> None:
        self._step.deleted.append(to_json_value(path))
        self.pending = True

    def used(self, program: str, version: str | None) -> None:
        """Name a library, a model or a program whose version labrack cannot find by itself."""
        self._step.programs[to_json_value(program)] = to_json_value(version)

    def code_ran(
        self,
        language: str,
        interpreter: str,
        *,
        before: Mapping[str, Entry],
        after: Mapping[str, Entry],
        opened: Iterable[str],
        complete: bool = True,
        versions: Mapping[str, str] | None = None,
    ) -> list[Entry]:
        """Note code that ran in a sandbox, unseen by `SessionFiles`. Gives the files it wrote.

        Args:
            interpreter: An id that differs for each start of an interpreter.
            before: The session's entries by path, before the code ran.
            after: And afterwards.
            opened: The paths that the code opened, other than to overwrite them.
            complete: False if `opened` or the entries may lack something.
            versions: Of the language, and of the packages that are loaded.
        """
        self._step.code = Code(language=language, interpreter=interpreter, complete=complete)
        self.programs_run.clear()  # They made the sandbox, not the result.
        self.pending = True
        self._step.programs |= to_json_value(versions or {})
        by_version = {old.version: old for old in before.values()}
        for old in (before[path] for path in opened if path in before):
            if old.kind == "file":
                self.read(old)
        written = [
            new
            for path, new in after.items()
            if new.kind == "file" and (path not in before or before[path].version != new.version)
        ]
        # A renamed file is an input, also where another has since been written in its place.
        for new in written:
            if renamed := by_version.get(new.version):
                self.read(renamed)
        for new in written:
            self.wrote(new)
        for path, old in before.items():
            if old.kind == "file" and path not in after:
                self.deleted(old.path)
        return written

    def hand_over(self, job_id: str) -> dict[str, Any]:
        """The step so far, for the job that goes on with it."""
        self._step.job_id = job_id
        return {**self._so_far().model_dump(), "programs_run": dict(self.programs_run)}

    def take_over(self, record: dict[str, Any] | None) -> None:
        """Go on with a step from `hand_over`, in place of this call's own."""
        if record:
            self._step = step = Step.model_validate(record)
            self.arguments, self.programs_run = step.arguments, record["programs_run"]
            self.called_by = step.called_by
            self._inputs = {(file.path, file.version): file for file in step.inputs}
            self._outputs = {file.path: file for file in step.outputs}
            self.pending = bool(step.inputs or step.outputs or step.deleted)

    async def finish_async(self, reply: Mapping[str, Any] | None = None) -> None:
        """`finish`, without holding up the event loop."""
        if not self.pending or self._is_quick():
            self.finish(reply)
        else:
            await asyncio.shield(asyncio.to_thread(self.finish, reply))

    def _is_quick(self) -> bool:
        """Whether `finish` has so little to do that handing it to a thread would cost more."""
        files = [*self._inputs.values(), *self._examined.values(), *self._outputs.values()]
        if self.programs_run or len(files) > QUICK_FILES:
            return False
        unknown = (f for f in files if f.size < LARGE_BYTES or not self._hashes.recall(f))
        return sum(file.size for file in unknown) <= QUICK_BYTES

    def finish(self, reply: Mapping[str, Any] | None = None) -> None:
        """Store the step, with what its result or error says. It blocks, and it never raises."""
        if not self.pending:
            return
        self.pending = False
        try:
            self._session.history.append(self._whole(reply or {}))
        except Exception:
            # The work is done, and its result matters more than its record.
            log.exception("A step of %s could not be recorded", self._step.tool)

    def _so_far(self) -> Step:
        # Copies, since a slow call's thread goes on while it is handed over.
        outputs, inputs = dict(self._outputs), dict(self._inputs)
        for path, file in dict(self._examined).items():
            if path not in outputs:
                inputs.setdefault((path, file.version), file)
        made = {(file.path, file.version) for file in outputs.values()}
        found = {
            "arguments": _without_logins(to_json_value(self.arguments)),
            "called_by": self.called_by,
            "inputs": [file for key, file in inputs.items() if key not in made],
            "outputs": list(outputs.values()),
        }
        return self._step.model_copy(update=found)

    def _whole(self, reply: Mapping[str, Any]) -> Step:
        step = self._so_far()
        step.ended = time.time()
        for file in (*step.outputs, *step.inputs):
            self._hashes.fill(file)
        _drop_contents(step)
        run = {n: version_of(p) for n, p in self.programs_run.items() if n not in step.programs}
        step.programs = {"labrack": VERSION, **run, **step.programs}
        result = reply["result"] if isinstance(reply.get("result"), dict) else reply
        if result.get("release") or result.get("fetched_at"):
            found = {name: result.get(key) for key, name in SOURCE_KEYS.items()}
            step.source = {name: str(value) for name, value in found.items() if value}
        if isinstance(error := reply.get("error"), dict):
            step.state = "cancelled" if error.get("code") == Cancelled.code else "failed"
            step.error = to_json_value(str(error.get("message")))
            if step.code:
                raised = error.get("code") == ExecutionFailed.code
                step.code.interrupted = not (raised and reply.get("variables_kept", True))
        return step


def _drop_contents(step: Step) -> None:
    """An argument that is a file's content is not kept twice, nor after the file is deleted."""
    paths = {file.sha256: file.path for file in step.outputs if file.size and not step.code}
    for name, value in step.arguments.items():
        digest = paths and isinstance(value, str) and hashlib.sha256(value.encode()).hexdigest()
        if digest and digest in paths:
            step.arguments[name] = f"(the content of {paths[digest]})"


def _without_logins(value: Any) -> Any:
    """Exports get published, and a URL can hold a password."""
    if isinstance(value, dict):
        return {key: _without_logins(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_logins(item) for item in value]
    return URL_LOGIN.sub(r"\1", value) if isinstance(value, str) else value
