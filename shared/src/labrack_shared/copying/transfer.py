"""One copy or move, from the names that the caller gives to what was done.

All files are staged before the first is put in place, so a refusal or a cancel changes nothing.
"""

import posixpath
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from labrack_shared.call import Call, with_progress
from labrack_shared.copying.plan import Plan, make_plan, require_apart, require_free, target_path
from labrack_shared.copying.steps import Provenance, provenance
from labrack_shared.errors import (
    SESSION_STOPPED,
    Cancelled,
    Forbidden,
    InvalidInput,
    LabrackError,
    NotFound,
    QuotaExceeded,
    explain,
)
from labrack_shared.files import require_in_session
from labrack_shared.formatting import to_json_value
from labrack_shared.paths import LAB, OWN, is_outside, leaves_session, normal_path, split_mount
from labrack_shared.workspace.hashes import Hashes
from labrack_shared.workspace.staged_files import Staged, StagedFiles, remove_moved
from labrack_shared.workspace.version_store import room_of
from labrack_shared.workspace.workspace import Workspace

CHECK_SECONDS = 0.1


@dataclass
class Copied:
    """Its paths are as the caller names them."""

    path: str
    to: str
    files: int = 0
    size: int = 0
    steps_brought: int = 0
    skipped: dict[str, str] = field(default_factory=dict)
    """What was not copied, or not removed, each with the reason."""
    notes: list[str] = field(default_factory=list)


def copy(call: Call, path: str, target: Workspace, to: str | None, move: bool) -> Copied:
    """`target` is the call's own workspace, or another that is opened for work. It blocks."""
    mount = split_mount(path)[0]
    if call.files.watcher is None:
        raise Forbidden("The session is open for reading only.")
    if move and mount == LAB:
        raise Forbidden("Lab folders are read-only.", "Copy the file: leave out `move`.")
    if move and mount != OWN:
        call.workspace.require("writer")
    if normal_path(path) == LAB:
        raise InvalidInput(f"{LAB} is not one folder.", f"Name one, as {LAB}/NAME.")
    with nullcontext() if target is call.workspace else _as_step(call, target):
        return CopyOperation(call, target, path, move).run(to)


@contextmanager
def _as_step(call: Call, target: Workspace) -> Iterator[None]:
    """Does for the other session what serving does for the call's own."""
    failure = None
    with target.at_work():
        try:
            yield
        except Exception as error:  # noqa: BLE001 - the step says what the reply will
            raise (failure := explain(error)) from None
        finally:
            if note := target.step.undo_note().get("undo"):
                where = "" if target.role == "reader" else f"In {target.caller.session_id!r}: "
                call.step.more_to_undo = f"{call.step.more_to_undo} {where}{note}".strip()
            target.step.finish(failure.as_json() if failure else None)
            target.session.marker.note_use()


class CopyOperation:
    def __init__(self, call: Call, target: Workspace, path: str, move: bool) -> None:
        self._call, self._target, self._path, self._move = call, target, normal_path(path), move
        self._source, self._held = call.workspace.holder_of(path)
        self._is_within = self._source.id == target.session.id and not is_outside(self._held)
        self._links = move and self._source.user_id == target.session.user_id
        """Whether the files can move without being copied."""
        self._permit, self._checked = target.permit(), time.monotonic()

    def run(self, to: str | None) -> Copied:
        target, path, held = self._target, self._path, self._held
        if is_outside(held) and split_mount(held)[0] != LAB:
            raise leaves_session(path)
        top = self._source.files.stat(held)
        if not (held or self._source.exists):
            raise NotFound("There are no files to copy here.", "session_list shows your sessions.")
        plan = make_plan(self._source.files, top, self._target_path(held, to), self._check)
        if self._is_within:
            require_apart(plan, top, self._source.files)
        require_free(plan, target.session.files)
        target.session.remove_abandoned_copies()
        if not self._links:
            target.session.files.quota.require(sum(room_of(entry.size) for entry in plan.files))
        target.session.prepare()
        permits = zip(self._permit, target.permit(), strict=True)  # A new session has one only now.
        self._permit = tuple(now if was is None else was for was, now in permits)
        done = Copied(path, target.files.callers_path(plan.target))
        with StagedFiles(self._source, target, self._check) as staging:
            staged = self._stage(staging, plan)
            done.steps_brought = self._commit(staging, plan, staged)
        done.files, done.size = len(staged), sum(file.source.size for file in staged)
        if self._move:
            self._remove(plan, staged, done)
        own = f"{OWN}/" if split_mount(path)[0] == OWN else ""
        done.skipped = {own + to_json_value(name): why for name, why in plan.skipped.items()}
        return done

    def _target_path(self, source: str, to: str | None) -> str:
        """In `target.session`."""
        target, is_own = self._target, to is not None and split_mount(to)[0] == OWN
        if target.role == "reader" and not is_own:
            raise Forbidden(
                f"You are a reader of {target.caller.session_id!r}, and that would change it.",
                f"Give `to_session`, a session in which you may write; or a `to` under {OWN}.",
            )
        if to is None:
            if is_outside(source):
                return posixpath.basename(source)
            if target is self._call.workspace:
                raise InvalidInput("There is no target.", "Give `to`, `to_session` or both.")
            return source
        held = target.holder_of(to)[1]
        require_in_session(held)
        return target_path(target.session.files, source, held, into=to.endswith("/"))

    def _stage(self, staging: StagedFiles, plan: Plan) -> list[Staged]:
        hashes, staged = Hashes(self._source, self._call.cancelled), []
        for entry in with_progress(self._call, "Moving" if self._move else "Copying", plan.files):
            self._check()
            try:
                if self._links:
                    staged.append(staging.link(entry.path, hashes))
                else:
                    staged.append(staging.copy(entry.path, to_move=self._move))
            except (Cancelled, QuotaExceeded):
                raise
            except LabrackError as error:
                if not plan.folders:
                    message = f"{entry.path!r} was left as it is. {error.message}"
                    raise type(error)(message, error.next_step) from None
                plan.skipped[entry.path] = error.message
        return staged

    def _commit(self, staging: StagedFiles, plan: Plan, staged: list[Staged]) -> int:
        """Gives the number of steps that came along."""
        target, sources = self._target, [file.source for file in staged]
        found = Provenance(sources, [], {})
        if not (self._is_within or is_outside(plan.source)):
            cancelled = self._call.cancelled
            found = provenance(self._source, sources, target.session, target.people, cancelled)
        paths = [plan.target_of(file.path) for file in staged]
        target.step.copies(dict(zip(paths, found.files, strict=True)), found.changed)
        self._checked = 0
        files = dict(zip(paths, staged, strict=True))
        staging.commit(files, map(plan.target_of, plan.folders), found.steps)
        return len(found.steps)

    def _remove(self, plan: Plan, staged: list[Staged], done: Copied) -> None:
        call = self._call
        if self._links and self._target is not call.workspace:
            call.step.moves_out()
        try:
            plan.skipped |= remove_moved(call.workspace, staged, plan.folders)
        except (LabrackError, OSError) as cause:
            error = explain(cause)
            message = f"The copy is at {done.to!r}, but nothing was removed. {error.message}"
            raise type(error)(message, error.next_step) from None
        session = self._source.name if call.workspace.role == "reader" else call.caller.session_id
        old = f"path={plan.source!r}, session={session!r}"
        if self._links and staged:
            call.step.more_to_undo = f"file_restore({old}) brings back what was moved."
        if staged:
            done.notes.append(f"Earlier versions stay at the old path: file_versions({old}).")

    def _check(self) -> None:
        """Serving watches the call's own session, and this the other."""
        self._call.raise_if_cancelled()
        if time.monotonic() > self._checked + CHECK_SECONDS:
            if self._target.must_stop(self._permit):
                raise Cancelled(SESSION_STOPPED)
            self._checked = time.monotonic()
