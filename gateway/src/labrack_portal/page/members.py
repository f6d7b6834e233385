"""A session's description, and with whom it is shared."""

from collections import Counter

from fastapi import APIRouter
from starlette.responses import Response

from labrack_portal.page import forms
from labrack_portal.page.visitor import LoggedIn
from labrack_shared import Session
from labrack_shared.workspace.workspaces import Workspaces

router = APIRouter(prefix="/sessions")


@router.get("/members")
def members(visitor: LoggedIn) -> Response:
    session, workspaces = visitor.read("list sessions").viewed, visitor.portal.workspaces
    shares = session.members.all()
    return visitor.show(
        "members.html",
        description=session.description,
        owner=workspaces.people.name_of(session.user_id),
        members=[(share, workspaces.sharing.label(share)) for share in shares],
        address=workspaces.sharing.address_of(session) if shares else None,
        suggestions=_suggestions(workspaces, session) if visitor.may("share sessions") else {},
    )


@router.post("/share")
async def share(visitor: LoggedIn, member: forms.Text = "", role: forms.Text = "") -> Response:
    visitor.require_tool("share sessions")
    named = member if ":" in member else f"user:{member}"
    with forms.field("member"):
        reply = await visitor.call("share sessions", member=named, role=role)
    notes = [reply[key] for key in ("note", "still_stopping") if key in reply]
    return visitor.go_on(visitor.here("/sessions/members"), reply, *notes)


@router.post("/describe")
async def describe(visitor: LoggedIn, description: forms.Text = "") -> Response:
    visitor.require_tool("describe sessions")
    with forms.field("description"):
        await visitor.call("describe sessions", description=description)
    return forms.done(visitor.here("/sessions/members"), "The description is saved.")


def _suggestions(workspaces: Workspaces, session: Session) -> dict[str, str]:
    """Whom it could be shared with yet, each with a hint. Namesakes are given by their ids."""
    people, found = workspaces.people.all(), {}
    namesakes = Counter(person.name for person in people)
    taken = {f"user:{session.user_id}", *(share.member for share in session.members.all())}
    for person in people:
        if (by_id := f"user:{person.user_id}") in taken:
            continue
        if namesakes[person.name] == 1:
            found[f"user:{person.name}"] = ""
        else:
            found[by_id] = f"{person.name}: {person.subject} of {person.issuer}"
    groups = (f"group:{group}" for group in workspaces.sharing.groups())
    return found | {group: "" for group in groups if group not in taken}
