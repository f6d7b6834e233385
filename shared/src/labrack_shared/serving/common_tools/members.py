"""The tool that shares a session."""

import asyncio
from typing import Any, Literal

from labrack_shared.call import Call
from labrack_shared.errors import Forbidden, NotFound
from labrack_shared.identity import Role
from labrack_shared.tools import Toolset
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.stopping import wait_for_former_members
from labrack_shared.workspace.workspaces import Workspaces

mcp = Toolset()


@mcp.tool(role="owner", becomes_job=False)
async def session_share(
    call: Call, workspaces: Workspaces, member: str, role: Literal["reader", "writer", "none"]
) -> dict[str, Any]:
    """Share your session with `user:NAME` or `group:NAME`, who pass the reply's `address` as
    `session`. `none` takes it back, and stops their work there."""
    if call.token.one_session:
        raise Forbidden("Code and worker tokens cannot share a session.", "Call it directly.")
    given = None if role == "none" else role
    reply = await asyncio.to_thread(_share, call, workspaces, member, given)
    seconds = call.settings.jobs.after_seconds
    if not await wait_for_former_members(workspaces.active_jobs, call.session, seconds):
        reply["still_stopping"] = "Their access has ended, and their work is being stopped."
    return reply


def members_of(workspaces: Workspaces, session: Session) -> list[dict[str, str]]:
    label = workspaces.sharing.label
    return [{"member": label(share), "role": share.role} for share in session.members.all()]


def _share(call: Call, workspaces: Workspaces, text: str, role: Role | None) -> dict[str, Any]:
    session, sharing = call.session, workspaces.sharing
    # To take a share back, a name need only be unique among the members.
    named = [share.member for share in session.members.all() if sharing.label(share) == text]
    is_known = role is None and len(named) == 1
    member = named[0] if is_known else sharing.member_named(text, session)
    if role is None and all(share.member != member for share in session.members.all()):
        others = ", ".join(each["member"] for each in members_of(workspaces, session)) or "nobody"
        raise NotFound(f"{text.strip()} has no share to take back.", f"It is shared with {others}.")
    session.prepare()
    sharing.set(session, call.caller, member, role)
    reply: dict[str, Any] = {
        "session_id": call.caller.session_id,
        "address": sharing.address_of(session),
    }
    reply |= {"members": members_of(workspaces, session)}
    person = workspaces.people.get(member[5:]) if member.startswith("user:") else None
    held = session.members.membership_of(person.caller) if person else None
    if person and held and held.role != role:
        reply["note"] = f"{person.name} is still a {held.role}, as one of a group."
    return reply
