"""Earlier versions and deleted files: seeing them, getting them back, and purging them."""

import posixpath
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated
from urllib.parse import quote

from anyio import to_thread
from fastapi import APIRouter, Query
from starlette.responses import Response

from labrack_portal.page import forms
from labrack_portal.page.visitor import LoggedIn, Offset, Visitor
from labrack_portal.routes import purge as purge_routes
from labrack_portal.routes.transfers import BINARY, INERT, Download, access_test
from labrack_shared import Session, SessionFiles, normal_path
from labrack_shared.errors import Conflict, InvalidInput, LabrackError, NotFound
from labrack_shared.paths import is_outside
from labrack_shared.workspace.versions import Version, Versions

router = APIRouter(prefix="/files")

ROWS_SHOWN = 100
FAILURES_SHOWN = 20
IN_A_JOB = "Restoring takes a while, and goes on as a job."

Number = Annotated[int | None, Query(ge=1)]


@dataclass(frozen=True)
class DeletedEntry:
    """A deleted file, or a folder with all the deleted files below it."""

    path: str
    is_folder: bool
    files: list[Version]

    @property
    def size(self) -> int:
        return sum(version.content.size for version in self.files)

    @property
    def last(self) -> Version:
        return max(self.files, key=lambda version: version.ended_by.at if version.ended_by else 0)

    @property
    def deleted_last(self) -> int:
        """How many of the files went in the last step, and so come back with the folder."""
        steps = [version.ended_by and version.ended_by.step for version in self.files]
        return steps.count(self.last.ended_by and self.last.ended_by.step)


@dataclass(frozen=True)
class Rollback:
    """What it would do to put a folder back as it was before a step."""

    step: int
    restored: int
    """Deleted files that come back."""
    undone: int
    """Present files that get earlier content, or are deleted."""


@router.get("/versions")
def versions_page(visitor: LoggedIn, path: str, offset: Offset = 0) -> Response:
    with visitor.audited("list versions", "versions/list"):
        session, held = _holder(visitor, "list versions", path := normal_path(path))
        if not (kept := (versions := Versions(session)).of_file(held).kept):
            raise NotFound(f"No version of a file {path!r} is kept.")
    values = {"path": path, "versions": versions, "kept": kept}
    return visitor.show("versions.html", offset=offset, shown=ROWS_SHOWN, **values)


@router.get("/version")
def download_version(visitor: LoggedIn, path: str, version: int) -> Response:
    with visitor.audited("download versions", "versions/get"):
        session, held = _holder(visitor, "download versions", path := normal_path(path))
        is_allowed = access_test(visitor.read("download versions"))
        found = (versions := Versions(session)).numbered(held, version)
        is_kept = found and versions.is_kept(found)
        if found and is_kept and (sent := _download(session, versions, found, is_allowed)):
            return sent
        raise NotFound(f"No version {version} of a file {path!r} is kept.")


@router.get("/deleted")
def deleted_files(visitor: LoggedIn, path: str = "", offset: Offset = 0) -> Response:
    with visitor.audited("list files", "versions/list"):
        session, held = _holder(visitor, "list files", path := normal_path(path))
        versions, files = Versions(session), visitor.read("list files").files
        deleted = [version for version in versions.deleted(held) if version.path != held]
    return visitor.show(
        "deleted.html",
        path=path,
        entries=_entries(path, held, deleted),
        versions=versions,
        exists=partial(_exists, files),
        rollback=_best_rollback(versions, held, deleted),
        offset=offset,
        shown=ROWS_SHOWN,
    )


@router.post("/restore")
async def restore(
    visitor: LoggedIn,
    path: str = "",
    version: Number = None,
    before_step: Number = None,
    undone: int = 0,
) -> Response:
    """`undone` is how many present files the page said that going back would alter."""
    with visitor.audited("restore files", "files/restore"):
        if before_step:
            await to_thread.run_sync(_require_unchanged, visitor, path, before_step, undone)
        which = {"version": version, "before_step": before_step}
        reply = await visitor.call("restore files", path=path, **which)
    if "job_id" in reply and visitor.may("follow jobs"):
        return forms.done(visitor.here("/jobs/job", job=reply["job_id"]), IN_A_JOB)
    if "job_id" in reply:
        return forms.done(visitor.here("/files"), IN_A_JOB)
    failed = reply.get("not_restored", [])
    notes = [f"“{f['path']}” was not restored. {f['reason']}" for f in failed[:FAILURES_SHOWN]]
    if more := len(failed[FAILURES_SHOWN:]) + reply.get("more_not_restored", 0):
        notes.append(f"Nor were {more:,} more files.")
    restored, removed = (
        len(reply.get(key, [])) + reply.get(f"more_{key}", 0) for key in ("restored", "removed")
    )
    said = f"Restored {restored:,} file{'s' * (restored != 1)}" + (
        f", and deleted {removed:,} made since." if removed else "."
    )
    address = visitor.here(
        "/files", path=await to_thread.run_sync(_nearest, visitor, normal_path(path))
    )
    return visitor.go_on(address, reply, *notes, said=reply.get("note", said))


@router.get("/purge")
def confirm_purge(visitor: LoggedIn, path: str = "") -> Response:
    session, path = visitor.read("purge files").viewed, normal_path(path)
    return visitor.show("purge_files.html", path=path, held=purge_routes.holdings(session, path))


@router.post("/purge")
async def purge(visitor: LoggedIn, path: str = "", with_files: bool = False) -> Response:
    wanted = purge_routes.FilesToPurge(path=path, versions_only=not with_files)
    done = await to_thread.run_sync(purge_routes.purge_files, wanted, visitor.user, visitor.portal)
    name = f"“{done.path}”" if done.path else "the session's files"
    versions = f"{done.versions:,} earlier version{'s' * (done.versions != 1)}"
    gone = f"{name}, with {versions}" if done.deleted else f"{versions} of {name}"
    address = visitor.here("/files", path=await to_thread.run_sync(_nearest, visitor, done.path))
    return forms.done(address, f"Deleted for good: {gone}.")


def page_of_deleted(visitor: Visitor, path: str) -> str | None:
    """The address at which a deleted file or folder can be restored, if it can be."""
    session, held = visitor.read("list files").holder_of(path)
    deleted = Versions(session).deleted(held)
    if any(version.path != held for version in deleted):
        return visitor.here("/files/deleted", path=path)
    if deleted and visitor.may("list versions"):
        return visitor.here("/files/versions", path=path)
    return None


def _holder(visitor: Visitor, action: str, path: str) -> tuple[Session, str]:
    workspace = visitor.read(action)
    session, held = workspace.holder_of(path)
    if is_outside(held):
        workspace.files.stat(held)  # So that another group's folder looks like a missing one.
        raise InvalidInput("labrack keeps no versions of a lab folder's files.", "Open the file.")
    return session, held


def _download(
    session: Session, versions: Versions, version: Version, is_allowed: Callable[[], bool]
) -> Response | None:
    name = f"v{version.number}-{posixpath.basename(version.path)}"
    if not version.content.size:  # No file is stored for it.
        attachment = {"content-disposition": f"attachment; filename*=utf-8''{quote(name)}"}
        return Response(headers=INERT | attachment, media_type=BINARY)
    file = versions.open(version.ended_by) if version.ended_by else session.files.open(version.path)
    return Download(file, name, is_allowed) if file else None


def _entries(folder: str, held: str, deleted: list[Version]) -> list[DeletedEntry]:
    """Latest first, with one entry for each folder, however many files it held.

    `held` is the folder as the versions name it.
    """
    groups: dict[tuple[str, bool], list[Version]] = defaultdict(list)
    for version in deleted:
        name, slash, _ = version.path.removeprefix(f"{held}/").partition("/")
        groups[posixpath.join(folder, name), bool(slash)].append(version)
    entries = [DeletedEntry(path, is_folder, files) for (path, is_folder), files in groups.items()]
    return sorted(entries, key=lambda entry: -end.at if (end := entry.last.ended_by) else 0)


def _best_rollback(versions: Versions, folder: str, deleted: list[Version]) -> Rollback | None:
    """To before the last deletion; or the first, if that gives more and alters no present file."""
    if not (steps := set(filter(None, map(versions.ended_by, deleted)))):
        return None
    best = _rollback(versions, folder, deleted, max(steps))
    if len(steps) > 1:
        further = _rollback(versions, folder, deleted, min(steps))
        if further.restored > best.restored and not further.undone:
            best = further
    return best if best.restored > 1 else None


def _rollback(versions: Versions, folder: str, deleted: list[Version], step: int) -> Rollback:
    changes = versions.first_changes_from(step, folder)
    then = {change.path: change.was.sha256 for change in changes if change.was}
    made_since = versions.present(change.path for change in changes if not change.was)
    altered = [p for p, now in versions.contents(list(then)).items() if now.sha256 != then[p]]
    restored = sum(version.path in then for version in deleted)
    return Rollback(step, restored, len(made_since) + len(altered))


def _require_unchanged(visitor: Visitor, path: str, step: int, undone: int) -> None:
    versions = Versions(visitor.read("restore files").viewed)
    if _rollback(versions, normal_path(path), [], step).undone > undone:
        message = "Nothing was restored: files there have changed since the page was shown."
        raise Conflict(message, "See what going back would do now, and try again.")


def _nearest(visitor: Visitor, path: str) -> str:
    """The path, or else the closest folder above it that exists."""
    files = visitor.portal.workspaces.open(visitor.caller, "read").files
    while path.strip("/") and not _exists(files, path):
        path = posixpath.dirname(path)
    return path


def _exists(files: SessionFiles, path: str) -> bool:
    try:
        return files.exists(path)
    except LabrackError:  # Such as a path through what is now a symbolic link.
        return False
