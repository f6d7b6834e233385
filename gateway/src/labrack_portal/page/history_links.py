"""Where the files and jobs that a history names are now, for the visitor who reads it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

from labrack_portal.page.visitor import Visitor
from labrack_shared import LabrackError, NotFound, Session
from labrack_shared.paths import in_lab, in_other_session, is_outside, other_session
from labrack_shared.workspace.changes import is_within
from labrack_shared.workspace.hashes import Hashes
from labrack_shared.workspace.sharing import Visible
from labrack_shared.workspace.steps import FileState
from labrack_shared.workspace.workspace import Workspace

Change = Literal["changed", "deleted"] | None


@dataclass(frozen=True)
class FileLink:
    path: str
    url: str | None = None
    """None unless the visitor can open a file there."""
    change: Change = None
    """Since the step. None too where the visitor may not know."""


class HistoryLinks:
    """For the history of `holder`, one of the workspace's sessions. Its methods block."""

    def __init__(self, visitor: Visitor, workspace: Workspace, holder: Session) -> None:
        self._visitor, self._workspace, self._holder = visitor, workspace, holder
        self._hashes = cache(Hashes)  # One a session, since each limits what is hashed.

    def file(self, then: FileState) -> FileLink:
        path = then.path
        if self._holder is not self._workspace.viewed:  # A reader's results.
            path = self._workspace.files.callers_path(path)
        if in_lab(path):
            return self._in_lab_folder(then)
        if in_other_session(path):
            return self._in_other_session(then)
        if is_outside(then.path):  # What a reader's result has from the shared session.
            change = self._change(self._workspace.viewed, path, then)
        else:
            change = self._change(self._holder, then.path, then)
        return _link(path, self._visitor.here("/files", path=path), change)

    def job(self, job_id: str) -> str | None:
        """A step that came with a copied file had its job in another session."""
        for each in self._visible:
            with suppress(NotFound):
                each.session.jobs.find(job_id)
                return self._visitor.url("/jobs/job", session=each.name, job=job_id)
        return None

    @cached_property
    def _visible(self) -> list[Visible]:
        return self._visitor.portal.workspaces.visible_to(self._visitor.caller)

    def _in_lab_folder(self, then: FileState) -> FileLink:
        try:
            self._workspace.lab.on_disk(then.path)
        except LabrackError:
            return FileLink(then.path)
        try:
            change = self._change(self._workspace.viewed, then.path, then)
        except LabrackError:  # Its disk is not mounted, or its permissions have changed.
            return FileLink(then.path)
        return _link(then.path, self._visitor.url("/files", path=then.path), change)

    def _in_other_session(self, then: FileState) -> FileLink:
        """A history names sessions as its own session's owner would."""
        address_of = self._visitor.portal.workspaces.sharing.address_of
        for each in self._visible:
            session, is_owners = each.session, each.session.user_id == self._holder.user_id
            folder = other_session(session.name or "" if is_owners else address_of(session))
            if is_within(then.path, folder):
                path = then.path.removeprefix(f"{folder}/")
                url = self._visitor.url("/files", session=each.name, path=path)
                return _link(then.path, url, self._change(session, path, then))
        return FileLink(then.path)

    def _change(self, session: Session, path: str, then: FileState) -> Change:
        """None if the path still leads to what the step read or wrote."""
        try:
            now = FileState.of(session.files.stat(path))
        except LabrackError as error:
            if is_outside(path) and not isinstance(error, NotFound):
                raise
            return "deleted"
        # A lab folder's disk may have been mounted elsewhere since.
        is_remounted = in_lab(path) and now.size_and_time == then.size_and_time
        if now.version == then.version or is_remounted:
            return None
        is_same = now.size == then.size and self._hashes(session).fill(now).content == then.content
        return None if is_same else "changed"


def _link(path: str, url: str, change: Change) -> FileLink:
    return FileLink(path, None if change == "deleted" else url, change)
