"""A session's description, and with whom it is shared."""

from collections import Counter
from typing import cast

from anyio import to_thread
from fastapi import APIRouter
from pydantic import Field
from starlette.responses import Response

from labrack_portal.known_names import did_you_mean
from labrack_portal.page import forms, names
from labrack_portal.page.visitor import LoggedIn, Visitor
from labrack_portal.services import PortalServices
from labrack_shared import Session
from labrack_shared.identity import Role
from labrack_shared.settings import Group, Section
from labrack_shared.workspace.sessions import MAX_DESCRIPTION

router = APIRouter(prefix="/sessions")


class _NamedGroup(Section):
    member: Group = Field(max_length=200)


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
        suggestions=_suggestions(visitor.portal, session) if visitor.may("share sessions") else {},
    )


@router.post("/share")
async def share(
    visitor: LoggedIn, member: forms.Text = "", role: forms.Text = "", confirmed: forms.Text = ""
) -> Response:
    visitor.require_tool("share sessions")
    if role not in ("reader", "writer", "none"):
        raise forms.Mistake("role", "Choose reader or writer.")
    named, label = await to_thread.run_sync(_member, visitor, member.strip(), confirmed)
    said = (
        f"The session is taken back from {label}."
        if role == "none"
        else f"The session is shared with {label}, as a {role}."
    )
    if role != "none" and await to_thread.run_sync(
        _share_with_empty_group, visitor, named, cast(Role, role)
    ):
        note = "Nobody of that group has logged in so far."
        return forms.done(visitor.here("/sessions/members"), said, note)
    with forms.field("member"):
        reply = await visitor.call("share sessions", member=named, role=role)
    notes = [reply[key] for key in ("note", "still_stopping") if key in reply]
    return visitor.go_on(visitor.here("/sessions/members"), reply, *notes, said=said)


@router.post("/describe")
async def describe(visitor: LoggedIn, description: forms.Text = "") -> Response:
    visitor.require_tool("describe sessions")
    if len(description) > MAX_DESCRIPTION:
        raise forms.Mistake("description", f"Use at most {MAX_DESCRIPTION} characters.")
    with forms.field("description"):
        await visitor.call("describe sessions", description=description)
    return forms.done(visitor.here("/sessions/members"), "The description is saved.")


def _member(visitor: Visitor, typed: str, confirmed: str) -> tuple[str, str]:
    """The `user:NAME` or `group:NAME` that was meant, and what to call it."""
    people = visitor.portal.workspaces.people.all()
    shares = visitor.read("share sessions").viewed.members.all()
    members = {share.member for share in shares}
    users = {person.name: person.name for person in people}
    users |= {person.user_id: person.name for person in people}
    groups = visitor.portal.workspaces.sharing.groups()
    kind, _, name = (part.strip() for part in typed.partition(":"))
    if (kind := kind.lower()) not in ("user", "group"):
        kind, name = "group" if typed in groups and typed not in users else "user", typed
    if not name:
        raise forms.Mistake("member", "Choose a user or a group.")
    if kind == "group":
        name = forms.validated(_NamedGroup, {"member": name}).member
        if f"group:{name}" not in members:
            names.question("member", "group", [name], groups, confirmed)
        return f"group:{name}", f"the group “{name}”"
    if name not in users and f"user:{name}" not in members:
        # A share goes to an identity, which a name has only once it has logged in.
        near = did_you_mean(name, {*users.values(), *groups}) or " They must have logged in once."
        raise forms.Mistake("member", f"labrack has seen no user “{name[:100]}”.{near}")
    return f"user:{name}", f"“{users.get(name, name)}”"


def _share_with_empty_group(visitor: Visitor, member: str, role: Role) -> bool:
    """Whether it was such a group. The tool refuses those, since it cannot ask if one is meant."""
    workspaces = visitor.portal.workspaces
    shares = visitor.read("share sessions").viewed.members.all()
    known = {*(f"group:{g}" for g in workspaces.sharing.groups()), *(s.member for s in shares)}
    if member.startswith("user:") or member in known:
        return False
    with visitor.audited("share sessions", "sessions/share") as user:
        workspaces.sharing.set(
            workspaces.open(user.caller, "write").session, user.caller, member, role
        )
    return True


def _suggestions(portal: PortalServices, session: Session) -> dict[str, str]:
    """Whom it could be shared with yet, each with a hint. Namesakes are given by their ids."""
    people, found = portal.workspaces.people.all(), {}
    namesakes = Counter(person.name for person in people)
    taken = {f"user:{session.user_id}", *(share.member for share in session.members.all())}
    for person in people:
        if (by_id := f"user:{person.user_id}") in taken:
            continue
        if namesakes[person.name] == 1:
            found[f"user:{person.name}"] = ""
        else:
            found[by_id] = f"{person.name}: {person.subject} of {person.issuer}"
    # Not `names.groups_seen`: which groups the rules name is for administrators to know.
    groups = (f"group:{group}" for group in portal.workspaces.sharing.groups())
    return found | {group: "" for group in groups if group not in taken}
