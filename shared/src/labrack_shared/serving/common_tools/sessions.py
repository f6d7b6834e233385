"""The tools that describe, export and close a session."""

import asyncio
from typing import Annotated, Any

from pydantic import Field

from labrack_shared.call import Call
from labrack_shared.formatting import to_json_value
from labrack_shared.tools import Toolset
from labrack_shared.workspace import deleting
from labrack_shared.workspace.jobs import Job
from labrack_shared.workspace.sessions import MAX_DESCRIPTION, Session
from labrack_shared.workspace.undo_note import session_undo_note
from labrack_shared.workspace.workspaces import Workspaces

mcp = Toolset()


@mcp.tool()
def session_describe(
    call: Call, description: Annotated[str, Field(max_length=MAX_DESCRIPTION)]
) -> dict[str, Any]:
    """Say what the session is for. session_list shows and searches this."""
    text, before = " ".join(to_json_value(description).split()), call.session.description
    call.session.require_writable()
    call.session.describe(text)
    replaced = {"replaced": before} if before not in ("", text) else {}
    return {"session_id": call.caller.session_id, "description": text, **replaced}


@mcp.tool(role="reader")
def session_export(call: Call, path: str = "export.zip") -> dict[str, Any]:
    """Zip the session as an RO-Crate, to publish or archive: its files, the steps that made them,
    a methods summary, and the Python steps as a notebook. Fetch it with file_download_link.

    Args:
        path: The zip to write.
    """
    # Only now, so that an idle server does not hold it in memory.
    from labrack_shared.history.export.archive import export_session

    return export_session(call, path)


@mcp.tool(destructive=True, becomes_job=False, role="reader")
async def session_close(
    call: Call, workspaces: Workspaces, delete_files: bool = False
) -> dict[str, Any]:
    """End the session's interpreters and remove its temporary files. Its files and jobs stay.

    Args:
        delete_files: Also cancel its jobs, and delete it. session_restore brings it back.
    """
    reply = {"session_id": call.caller.session_id, "closed": True, "files_deleted": delete_files}
    if not delete_files:
        return reply | {"unfinished_jobs": await asyncio.to_thread(_close, call, workspaces)}
    call.workspace.require("owner")
    # Shielded: if the session's own code asks for this, stopping that code cancels the call.
    return reply | await asyncio.shield(_delete(workspaces, call.session))


async def _delete(workspaces: Workspaces, session: Session) -> dict[str, str]:
    await asyncio.to_thread(deleting.require_room, workspaces, session)
    await workspaces.stop_work([session])
    was_empty = session.is_empty
    deleted = await asyncio.to_thread(deleting.delete_session, workspaces, session)
    return {"undo": session_undo_note(deleted)} if deleted or not was_empty else {}


def _close(call: Call, workspaces: Workspaces) -> list[str]:
    """Other members' interpreters and work folders stay. Gives the ids of the unfinished jobs."""
    session, user_id = call.session, call.caller.user_id
    running = workspaces.active_jobs.unfinished(session=session.id)
    if call.caller.membership:
        call.workspace.marker.remove()
    else:
        session.close()

    def is_over(job: Job) -> bool:
        maker = job.spec.caller
        has_left = maker.membership and not session.members.holds(maker.membership)
        return job.finished and bool(maker.user_id == user_id or has_left)

    if not running:  # A running job may be resuming from the work folder of a finished one.
        session.remove_work_folders(is_over)
    return [job.id for job in running]
