"""The tools for earlier versions of files, and for deleted sessions."""

from typing import Annotated, Any

from pydantic import Field

from labrack_shared.call import Call
from labrack_shared.errors import InvalidInput, NotFound
from labrack_shared.formatting import first_few, timestamp, to_json_value
from labrack_shared.identity import Caller
from labrack_shared.paths import is_outside, normal_path
from labrack_shared.results import Rows, first_rows
from labrack_shared.tools import Toolset
from labrack_shared.workspace import deleting
from labrack_shared.workspace.restoring import restore
from labrack_shared.workspace.versions import Version, Versions
from labrack_shared.workspace.workspaces import Workspaces

mcp = Toolset()

Number = Annotated[int | None, Field(ge=1)]


@mcp.tool(read_only=True)
def file_versions(call: Call, path: str, offset: Annotated[int, Field(ge=0)] = 0) -> dict[str, Any]:
    """List the kept versions of a file, deleted or not, or of a folder's changed files, newest
    first. `step` wrote a version, and `ended_by_step` replaced or deleted it."""
    asked, (versions, path) = normal_path(path), _versions_at(call, path)
    kept, total = versions.of_file(path)
    if not total:
        kept, total = versions.below(path)
    if not total:
        call.files.unwatched().stat(asked)  # A folder may have none, but a typo is an error.
    rows = (_describe(versions, version, path) for version in kept[offset:])
    reply = {"path": asked, "versions": Rows(rows, offset=offset, total=len(kept))}
    gone = {"no_longer_kept": total - len(kept)} if total > len(kept) else {}
    return reply | {"total": len(kept)} | gone


@mcp.tool(destructive=True)
def file_restore(
    call: Call, path: str, version: Number = None, before_step: Number = None
) -> dict[str, Any]:
    """Bring back a file or a folder; by default, what its last change or deletion took away. A
    restore can be undone in turn.

    Args:
        version: Of a file, from file_versions.
        before_step: As it was before this step. Files made since are deleted.
    """
    done = restore(call.workspace, path, version, before_step)
    failed = [{"path": name, "reason": error.message} for name, error in done.failed.items()]
    reply: dict[str, Any] = {"path": done.path}
    lists: dict[str, list[Any]] = {"restored": done.restored, "removed": done.removed}
    lists["not_restored"] = failed
    for key, items in lists.items():
        if items or key == "restored":
            reply[key] = first_rows(key, items)
    if not any(lists.values()):
        reply["note"] = "Nothing was changed: it is as it was then."
    return reply


@mcp.tool(role="owner")
def session_restore(caller: Caller, workspaces: Workspaces) -> dict[str, Any]:
    """Bring back the deleted session that `session` names; session_list shows them. If the name is
    in use again, it gets a new one."""
    found = workspaces.deleted_sessions_of(caller.user_id)
    deleted = next((each for each in found if each.session.id == caller.mcp_session_id), None)
    if deleted is None:
        advice = "session_list shows those that can be brought back."
        raise NotFound(f"There is no deleted session {caller.session_id!r}.", advice)
    dropped, members = deleted.dropped, deleted.session.members.all()
    reply: dict[str, Any] = {"session_id": deleting.restore_session(workspaces, caller, deleted)}
    if members:
        names = first_few(members, 10, workspaces.sharing.label)
        reply["note"] = f"It is private now. It was shared with {names}."
    return reply | ({"not_kept": first_rows("not_kept", dropped)} if dropped else {})


def deleted_files(call: Call, folder: str, offset: int) -> dict[str, Any]:
    """What `file_list` answers for `deleted`."""
    versions, held = _versions_at(call, folder)
    deleted = versions.deleted(held)
    rows = ({"type": "file", **_describe(versions, version)} for version in deleted[offset:])
    entries = Rows(rows, offset=offset, total=len(deleted))
    return {"path": normal_path(folder), "entries": entries, "total": len(deleted)}


def _versions_at(call: Call, path: str) -> tuple[Versions, str]:
    session, held = call.workspace.holder_of(path)
    if is_outside(held):
        call.files.unwatched().stat(held)
        raise InvalidInput("labrack keeps no versions of a lab folder's files.")
    return Versions(session, call.cancelled), held


def _describe(versions: Versions, version: Version, asked: str | None = None) -> dict[str, Any]:
    described: dict[str, Any] = {} if version.path == asked else {"path": version.path}
    content = {"sha256": version.content.sha256, "size": version.content.size}
    described |= {"version": version.number, **content, "step": versions.made_by(version)}
    if change := version.ended_by:
        described["deleted_at" if version.is_deleted else "replaced_at"] = timestamp(change.at)
        described["ended_by_step"] = versions.ended_by(version)
    else:
        described["current"] = True
    return dict(to_json_value(described))
