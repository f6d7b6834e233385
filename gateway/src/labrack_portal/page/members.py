"""A session's description, and with whom it is shared."""

from collections import Counter
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Form
from starlette.responses import Response

from labrack_portal.page.visitor import LoggedIn, Visitor, go_to
from labrack_shared import Session
from labrack_shared.errors import LabrackError
from labrack_shared.workspace.workspaces import Workspaces

router = APIRouter(prefix="/sessions")

Field = Annotated[str, Form()]


@router.get("/members")
def members(visitor: LoggedIn) -> Response:
    return _page(visitor, {})


@router.post("/share")
async def share(visitor: LoggedIn, member: Field = "", role: Field = "") -> Response:
    visitor.require_tool("share sessions")
    named = member if ":" in member else f"user:{member}"
    try:
        reply = await visitor.call("share sessions", member=named, role=role)
    except LabrackError as error:
        return await to_thread.run_sync(_page, visitor, {"member": member, "role": role}, error)
    notes = [reply[key] for key in ("note", "still_stopping") if key in reply]
    return visitor.go_on(visitor.here("/sessions/members"), reply, *notes)


@router.post("/describe")
async def describe(visitor: LoggedIn, description: Field = "") -> Response:
    visitor.require_tool("describe sessions")
    try:
        await visitor.call("describe sessions", description=description)
    except LabrackError as error:
        return await to_thread.run_sync(_page, visitor, {"description": description}, error)
    return go_to(visitor.here("/sessions/members"))


def _page(visitor: Visitor, typed: dict[str, str], error: LabrackError | None = None) -> Response:
    """`typed` is the form that was refused with this `error`."""
    if error and not visitor.may("list sessions"):
        raise error
    session, workspaces = visitor.read("list sessions").viewed, visitor.portal.workspaces
    shares = session.members.all()
    return visitor.show(
        "members.html",
        error.status if error else 200,
        typed=typed,
        error=error,
        description=session.description,
        owner=workspaces.people.name_of(session.user_id),
        members=[(share, workspaces.sharing.label(share)) for share in shares],
        address=workspaces.sharing.address_of(session) if shares else None,
        suggestions=_suggestions(workspaces, session) if visitor.may("share sessions") else {},
    )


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
