"""Recording one call as a step. It watches the call's `SessionFiles`, so tools do nothing."""

import asyncio
import json
import logging
import re
import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any

from labrack_shared.entries import Entry
from labrack_shared.errors import Cancelled, Conflict, ExecutionFailed
from labrack_shared.formatting import to_json_value
from labrack_shared.identity import Caller
from labrack_shared.paths import in_lab, is_hidden, is_outside
from labrack_shared.programs import version_of
from labrack_shared.version import VERSION
from labrack_shared.workspace.changer import Changer
from labrack_shared.workspace.changes import How
from labrack_shared.workspace.hashes import LARGE_BYTES, QUICK_FILES, Hashes
from labrack_shared.workspace.retention import Retention
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.step_changes import Effects
from labrack_shared.workspace.steps import Code, FileState, Step
from labrack_shared.workspace.stored_files import stat_outside
from labrack_shared.workspace.undo_note import undo_note

log = logging.getLogger(__name__)

SOURCE_KEYS = {"source": "name", "release": "release", "fetched_at": "fetched_at"}
URL_LOGIN = re.compile(r"^(\s*[a-zA-Z][\w+.-]{0,20}://)[^/?#\s]*@")


class Recorder:
    """Notes what is done to a workspace's files, until `finish` stores the step."""

    def __init__(
        self,
        session: Session,
        retention: Retention,
        caller: Caller,
        tool: str,
        arguments: Mapping[str, Any],
    ) -> None:
        self.arguments = dict(arguments)
        self.called_by: str | None = None
        """The id of the step whose code makes this call."""
        self.programs_run: dict[str, str] = {}
        """The path of each `Program` that the call has asked for, by name."""
        self._session, self._retention, self._caller = session, retention, caller
        self.cancelled = threading.Event()
        """Stops the work, and the hashing of its large files."""
        self._hashes = Hashes(session, self.cancelled, caller.user_id)
        who = to_json_value(caller.ids | {"user_id": caller.user_id, "mcp_session_id": session.id})
        self._step = Step(id=secrets.token_hex(6), tool=tool, started=time.time(), **who)
        self._inputs: dict[tuple[str, str], FileState] = {}
        self._examined: dict[str, FileState] = {}
        self._outputs: dict[str, FileState] = {}
        self.expected: Mapping[str, str] = {}
        """For a job: the version that each input from outside had when it was submitted."""
        self.pending = False
        """Whether there is anything for `finish` to store."""
        self.more_to_undo = ""
        """What `undo_note` adds, about moved files or another session."""
        self._is_stored = False
        self._calls_from: int | None = None
        self._calls: list[Step] = []
        """Those of tools that its code has made. Their files are in its reply too."""
        self.changer = Changer(session, retention, self._hashes, self.id, self._so_far)

    @property
    def id(self) -> str:
        return self._step.id

    def read(self, entry: Entry) -> None:
        file = FileState.of(entry)
        self._require_expected(file)
        if file.path not in self._outputs:
            self._add_input(file)

    def restored(self, file: FileState) -> None:
        """Name as an input what a file once held, and holds again."""
        self._add_input(file)
        self._step.unread.append(file.path)

    def copies(self, sources: Mapping[str, FileState], changed: Mapping[str, FileState]) -> None:
        """Name the input of each path that is about to be written. See `Step.changed_there`."""
        self._step.copied = {to_json_value(path): file.path for path, file in sources.items()}
        self._step.changed_there = dict(changed)
        for file in sources.values():
            self._add_input(file)

    def moves_out(self) -> None:
        """What it is about to delete lives on in another session of the same owner."""
        self._step.moved_out = True

    def _add_input(self, file: FileState) -> None:
        self._inputs.setdefault((file.path, file.version), file)
        self.changer.follow()
        self.pending = True

    def examined(self, entry: Entry) -> None:
        """A tool that keeps an index of a file only checks its version, yet depends on it."""
        self._require_expected(file := FileState.of(entry))
        self._examined[entry.path] = file
        self.changer.follow()
        self.pending = True

    def _require_expected(self, file: FileState) -> None:
        if self.expected.get(file.path, file.version) != file.version:
            raise Conflict(
                f"{file.path!r} was changed after the job was submitted.",
                "Start the job again once nothing writes to the file.",
            )

    def prepare(self) -> None:
        self._session.prepare()

    def changing(self, path: str, how: How) -> AbstractContextManager[None]:
        return self.changer.changing(path, how)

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

    def installed(self, versions: Mapping[str, str]) -> None:
        """The call has changed the session's packages, which makes it a step."""
        self._step.programs |= versions
        self.pending = True

    def code_began(self, language: str, interpreter: str) -> None:
        """Code is about to run in a sandbox, which tells `changer` what it does to the files.

        Args:
            interpreter: An id that differs for each start of an interpreter.
        """
        self.prepare()
        self._step.code = Code(language=language, interpreter=interpreter)
        self.programs_run.clear()  # They made the sandbox, not the result.
        self.changer.follow()
        self.pending = True

    def code_read(self, reads: Sequence[tuple[float, str]]) -> None:
        """Code has opened these files, each at its time. It blocks."""
        self.changer.read([read for read in reads if not is_outside(read[1])])
        for entry in stat_outside(self._session.files, (p for _, p in reads if is_outside(p))):
            if entry.kind == "file":
                self._add_input(FileState.of(entry))

    def code_calls_tool(self, arguments: Mapping[str, Any]) -> None:
        """Before each such call. It blocks."""
        if self._calls_from is None:
            self._calls_from = self._session.history.end
        self.changer.hand_out(json.dumps(arguments, ensure_ascii=False))

    def ends_quickly(self) -> bool:
        """Whether `code_ended` has too little to do to be worth a thread."""
        return self._calls_from is None and self.changer.is_quick()

    def code_ended(
        self, *, complete: bool = True, versions: Mapping[str, str] | None = None
    ) -> list[str]:
        """Find what the code read, wrote and deleted. It blocks.

        Gives the paths that it has written, by itself or through tools.

        Args:
            complete: False if the sandbox may have missed something.
            versions: Of the language, and of the packages that are loaded.
        """
        if self._step.code:
            self._step.code.complete = complete
        self._step.programs |= to_json_value(versions or {})
        effects = self.changer.effects()
        for files in (effects.inputs, effects.outputs):
            files.sort(key=lambda file: is_hidden(file.path))
        self._add(effects)
        if self._calls_from is not None:
            steps = self._session.history.steps(self._calls_from)
            self._calls = [step for step in steps if step.called_by == self.id]
        of_calls = (file.path for step in self._calls for file in step.outputs)
        present = [path for path in of_calls if self._session.files.exists(path)]
        return list(dict.fromkeys([*present, *(file.path for file in effects.outputs)]))

    def in_background(self) -> Callable[[], "Recorder"]:
        """For what the step's processes and threads do from now on, which adds to this step.

        Most steps leave nothing running, so this gives what makes the recorder.
        """
        make = partial(Recorder, self._session, self._retention, self._caller, self._step.tool, {})
        start, step_id, code = self._session.changes.end, self.id, self._step.code

        def recorder() -> Recorder:
            later = make()
            later._step.id = later.changer.step_id = step_id
            later._step.partial, later._step.code = True, code and code.model_copy()
            later.changer.follow(start)
            return later

        return recorder

    def _add(self, effects: Effects) -> None:
        self._inputs |= {(file.path, file.version): file for file in effects.inputs}
        self._outputs |= {file.path: file for file in effects.outputs}
        self._step.unread += effects.unread
        self._step.earlier_outputs += effects.earlier_outputs
        self._step.deleted += effects.deleted
        self.pending = self.pending or effects != Effects()

    def undo_note(self) -> dict[str, str]:
        """For the reply: what the step has replaced or deleted, and how to get it back."""
        note = f"{self._losses()} {self.more_to_undo}".strip()
        return {"undo": note} if note else {}

    def _losses(self) -> str:
        if not self.changer.has_begun or self._step.moved_out:
            return ""
        outputs = {file.path: file for step in self._calls for file in step.outputs} | self._outputs
        deleted = [path for step in (self._step, *self._calls) for path in step.deleted]
        before = self.changer.replaced({self.id, *(step.id for step in self._calls)})
        note = undo_note(before, outputs, deleted, self.changer.unkept, self._session.store)
        if note and self._caller.role == "reader":
            note = f"In your session {self._session.name!r}: {note}"
        return note

    def hand_over(self, job_id: str) -> dict[str, Any]:
        """The step so far, for the job that goes on with it."""
        self._step.job_id = job_id
        return {**self._so_far().model_dump(), "programs_run": dict(self.programs_run)}

    def take_over(self, record: dict[str, Any] | None) -> None:
        """Go on with a step from `hand_over`, in place of this call's own."""
        if record:
            self._step = step = Step.model_validate(record)
            self.arguments, self.programs_run = step.arguments, record["programs_run"]
            self.called_by, self.changer.step_id = step.called_by, step.id
            self._inputs = {(file.path, file.version): file for file in step.inputs}
            self._outputs = {file.path: file for file in step.outputs}
            self.pending = bool(step.inputs or step.outputs or step.deleted)

    async def finish_async(self, reply: Mapping[str, Any] | None = None) -> None:
        """`finish`, without holding up the event loop."""
        if not self.pending or self._is_quick():
            self.finish(reply)
        else:
            await asyncio.shield(self._hash_and_finish(reply))

    async def _hash_and_finish(self, reply: Mapping[str, Any] | None) -> None:
        try:
            with suppress(OSError):  # `finish` meets it again, and logs it.
                if self._is_there():
                    await self._hashes.hash_large(self._files())
        finally:
            await asyncio.to_thread(self.finish, reply)

    def _files(self) -> list[FileState]:
        return [*self._inputs.values(), *self._examined.values(), *self._outputs.values()]

    def _is_there(self) -> bool:
        return self._session.opened_instance is not None and not self._session.was_deleted

    def _is_quick(self) -> bool:
        """Whether `finish` has so little to do that handing it to a thread would cost more."""
        files = self._files()
        if self.programs_run or len(files) > QUICK_FILES or any(is_outside(f.path) for f in files):
            return False
        return self._hashes.is_quick((file.size, file.version) for file in files)

    def finish(self, reply: Mapping[str, Any] | None = None) -> None:
        """Store the step, with what its result or error says. It blocks, and it never raises."""
        was_pending, self.pending = self.pending, False
        try:
            if was_pending and self._is_there():
                self._session.history.append(self._whole(reply or {}))
                self._forget_stored()
            self.changer.end()
        except Exception:
            # The work is done, and its result matters more than its record.
            log.exception("A step of %s could not be recorded", self._step.tool)
            self.changer.end(is_stored=False)

    def _forget_stored(self) -> None:
        """What the call does later, such as saving a long reply, is a further line of its step."""
        self._inputs, self._examined, self._outputs, self._is_stored = {}, {}, {}, True
        self._step.earlier_outputs, self._step.deleted, self._step.unread = [], [], []
        self._step.copied, self._step.changed_there = {}, {}

    def _so_far(self) -> Step:
        # Copies, since a slow call's thread goes on while it is handed over.
        outputs, inputs = dict(self._outputs), dict(self._inputs)
        for path, file in dict(self._examined).items():
            if path not in outputs:
                inputs.setdefault((path, file.version), file)
        made = {(file.path, file.version) for file in outputs.values()}
        found = {
            "arguments": {} if self._is_stored else _without_logins(to_json_value(self.arguments)),
            "called_by": self.called_by,
            "inputs": [file for key, file in inputs.items() if key not in made],
            "outputs": list(outputs.values()),
        }
        return self._step.model_copy(update=found)

    def _whole(self, reply: Mapping[str, Any]) -> Step:
        step = self._so_far()
        step.ended = time.time()
        for file in (*step.outputs, *step.inputs):
            if file.size >= LARGE_BYTES or not file.sha256:
                file.sha256 = self._hashes.fill(file).sha256 or self.changer.hash_of(file)
        step.drop_contents()
        run = {n: version_of(p) for n, p in self.programs_run.items() if n not in step.programs}
        step.programs = {"labrack": VERSION, **run, **step.programs}
        result = reply["result"] if isinstance(reply.get("result"), dict) else reply
        if result.get("release") or result.get("fetched_at"):
            found = {name: result.get(key) for key, name in SOURCE_KEYS.items()}
            step.source = {name: str(value) for name, value in found.items() if value}
        if step.code and result.get("exit_code"):
            step.state, step.error = (
                "failed",
                f"The command exited with code {result['exit_code']}.",
            )
        elif isinstance(error := reply.get("error"), dict):
            step.state = "cancelled" if error.get("code") == Cancelled.code else "failed"
            step.error = to_json_value(str(error.get("message")))
            if any(
                in_lab(file.path) for file in step.inputs
            ):  # It may quote what not all may read.
                step.error = f"It ended with the error {error.get('code')}."
            if step.code:
                raised = error.get("code") == ExecutionFailed.code
                step.code.interrupted = not (raised and reply.get("variables_kept", True))
        return step


def _without_logins(value: Any) -> Any:
    """Exports get published, and a URL can hold a password."""
    if isinstance(value, dict):
        return {key: _without_logins(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_logins(item) for item in value]
    return URL_LOGIN.sub(r"\1", value) if isinstance(value, str) else value
