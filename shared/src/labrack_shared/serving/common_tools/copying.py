"""The tool that copies and moves files."""

from typing import Any

from labrack_shared.call import Call
from labrack_shared.errors import Forbidden, NotFound
from labrack_shared.formatting import without_empty
from labrack_shared.identity import SESSION_ARGUMENT, Caller
from labrack_shared.results import first_rows
from labrack_shared.serving.near_misses import session_meant
from labrack_shared.tools import Toolset
from labrack_shared.workspace.workspace import Workspace
from labrack_shared.workspace.workspaces import Workspaces

mcp = Toolset()

SKIPPED_BYTES = 3000


@mcp.tool(destructive=True, role="reader")
def file_copy(
    call: Call,
    workspaces: Workspaces,
    path: str,
    to: str | None = None,
    to_session: str | None = None,
    move: bool = False,
) -> dict[str, Any]:
    """Copy or move a file or folder ("." is all) with its history, also to another session or out
    of /lab.

    Args:
        to: A new path, or a folder. By default the same path.
    """
    # Only now, so that an idle server does not hold it in memory.
    from labrack_shared.copying.transfer import copy

    target = _open_target(call, workspaces, to_session)
    done = copy(call, path, target, to, move)
    name = None if target is call.workspace else target.caller.session_id
    if name and target.is_new:
        done.notes.append(
            f"The session {name!r} is new. {_suggestion(workspaces, target.caller)}".strip()
        )
    reply = {"path": done.path, "to": done.to, "moved": move, "files": done.files}
    skipped = [{"path": name, "reason": reason} for name, reason in done.skipped.items()]

    more = {
        "size": done.size,
        "to_session": name,
        "steps_brought": done.steps_brought or None,
        "skipped": skipped and first_rows("skipped", skipped, SKIPPED_BYTES),
        "note": " ".join(done.notes),
    }
    return reply | without_empty(more)


def _open_target(call: Call, workspaces: Workspaces, name: str | None) -> Workspace:
    """It makes no session yet."""
    named = call.caller.in_session({SESSION_ARGUMENT: name})
    if named.session_id == call.caller.session_id:
        return call.workspace
    if call.token.one_session:
        raise Forbidden("Code and worker tokens reach only their own session.", "Call it directly.")
    try:
        target = workspaces.open(named, "work", tool=call.tool, arguments=call.step.arguments)
    except NotFound as error:
        raise NotFound(error.message, _suggestion(workspaces, named) or error.next_step) from None
    return call.workspace if target.viewed.id == call.workspace.viewed.id else target


def _suggestion(workspaces: Workspaces, caller: Caller) -> str:
    return f"Did you mean {meant!r}?" if (meant := session_meant(workspaces, caller)) else ""
