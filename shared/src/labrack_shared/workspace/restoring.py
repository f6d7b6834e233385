"""Putting earlier versions back. That is a change like any other, and so can be undone."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, field

from labrack_shared.errors import (
    Conflict,
    InvalidInput,
    LabrackError,
    NotFound,
    Unavailable,
    raise_if_cancelled,
)
from labrack_shared.files import CHUNK_BYTES, require_in_session
from labrack_shared.formatting import to_json_value
from labrack_shared.paths import StoredPath, normal_path
from labrack_shared.workspace.changes import Change, Content
from labrack_shared.workspace.version_store import room_of
from labrack_shared.workspace.versions import Versions
from labrack_shared.workspace.workspace import Workspace

SEE_VERSIONS = "file_versions shows what can be restored."


@dataclass
class Restored:
    path: str
    restored: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    """Files that did not exist before the step."""
    failed: dict[str, LabrackError] = field(default_factory=dict)


def restore(
    workspace: Workspace, path: str, version: int | None = None, before_step: int | None = None
) -> Restored:
    """A file or a folder; by default as it was before its last change or deletion. It blocks."""
    require_in_session(path)
    path, versions = normal_path(path), Versions(workspace.session, workspace.step.cancelled)
    done = Restored(path)
    if version is not None and before_step is not None:
        raise InvalidInput("Give version or before_step, not both.")
    if before_step is not None:
        unlogged = versions.unlogged_from(before_step, path)
        changes = versions.first_changes_from(before_step, path)
        changes = [change for change in changes if change.path not in unlogged]
        done.failed = dict.fromkeys(
            unlogged, NotFound("It was purged, or changed before versions were kept.")
        )
        if not (changes or unlogged or workspace.files.unwatched().exists(path)):
            raise _nothing_earlier(path)
    elif version is not None:
        changes = _end_of(versions, path, version)
    elif not (changes := versions.last_ended(path)):
        raise _nothing_earlier(path)
    _undo(workspace, versions, changes, done)
    if done.failed and not (done.restored or done.removed):
        name, error = next(iter(done.failed.items()))
        message = f"{to_json_value(name)!r} was not restored. {error.message}"
        raise type(error)(message, SEE_VERSIONS if type(error) is NotFound else error.next_step)
    return done


def _end_of(versions: Versions, path: str, number: int) -> list[Change]:
    if not (version := versions.numbered(path, number)):
        raise NotFound(f"There is no version {number} of a file {path!r}.", SEE_VERSIONS)
    return [version.ended_by] if version.ended_by else []


def _nothing_earlier(path: str) -> NotFound:
    advice = "file_list(deleted=true) shows the deleted files."
    return NotFound(f"There is no earlier version of {path or '.'!r}.", advice)


def _undo(workspace: Workspace, versions: Versions, changes: list[Change], done: Restored) -> None:
    now = versions.contents(sorted(change.path for change in changes))
    workspace.step.changer.retention.coming_back |= {c.was.sha256 for c in changes if c.was}
    sources = _only_copies(workspace, changes, now)
    # Deletions first: they make room, and a later file may stand where a folder was.
    for change in sorted(changes, key=lambda c: (c.path in sources, c.was is not None, c.path)):
        path, held = change.path, now.get(change.path)
        raise_if_cancelled(workspace.step.cancelled)
        try:
            if any(other in done.failed for other in sources.get(path, ())):
                raise Conflict("It holds the only copy of a file that could not be restored.")
            if change.was is None and held:
                workspace.files.delete(StoredPath(path))
                done.removed.append(path)
            elif change.was and not (held and held.sha256 and held.sha256 == change.was.sha256):
                _put_back(workspace, versions, change)
                done.restored.append(path)
        except LabrackError as error:
            done.failed[path] = error


def _only_copies(
    workspace: Workspace, changes: list[Change], now: dict[str, Content]
) -> dict[str, list[str]]:
    """Moved files that the store may have no room for, each with the paths that need it first."""
    wanting: dict[str | None, list[str]] = {}
    for change in changes:
        if change.was and not workspace.session.store.has(change.was.sha256):
            wanting.setdefault(change.was.sha256, []).append(change.path)
    if workspace.step.changer.retention.fits(sum(room_of(held.size) for held in now.values())):
        return {}
    return {path: wanting[held.sha256] for path, held in now.items() if held.sha256 in wanting}


def _put_back(workspace: Workspace, versions: Versions, change: Change) -> None:
    """By a copy, which is checked, and which nothing can alter the version through."""
    assert change.was
    was, files, path = change.was, workspace.files, StoredPath(change.path)
    if (kept := versions.open(change)) is None:
        raise NotFound("That version is kept no longer.")
    with kept, files.draft(path) as draft:
        files.quota.require(was.size)
        shutil.copyfileobj(kept, draft, CHUNK_BYTES)
        if draft.sha256 != was.sha256:
            raise Unavailable("That version is damaged.", "Ask the administrator for a backup.")
        with suppress(LabrackError):  # Empty folders may stand in its place.
            if all(entry.kind == "folder" for entry in files.walk(path)):
                files.delete(path)
        draft.commit(executable=was.executable)
    workspace.step.restored(was.at(change.path))
