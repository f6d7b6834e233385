"""Who has data here, passing their sessions on, and removing one of them with all of it."""

import asyncio
from collections.abc import Sequence

from fastapi import APIRouter
from pydantic import BaseModel

from labrack_gateway.routes.dependencies import Admin
from labrack_portal import audit_search
from labrack_portal.known_names import did_you_mean
from labrack_portal.services import Portal, PortalServices
from labrack_shared import Section, Session
from labrack_shared.errors import Conflict, InvalidInput, NotFound
from labrack_shared.workspace import deleting
from labrack_shared.workspace.stopping import stop_user
from labrack_shared.workspace.transfer import Move, Transfer

router = APIRouter(prefix="/v1/admin", tags=["admin"])


class Person(BaseModel):
    user_id: str
    name: str
    """As the audit last saw it, or else the subject."""
    issuer: str
    subject: str
    sessions: int
    used_bytes: int
    deleted_sessions: int = 0
    versions_bytes: int = 0
    """What their earlier versions and deleted sessions take, beside `used_bytes`."""
    shared_sessions: int = 0
    """Those of their sessions that have members."""


class People(BaseModel):
    users: list[Person]


class RemovedUser(BaseModel):
    removed: Person
    cancelled_jobs: int


class Recipient(Section):
    to: str
    """A name or an id."""
    session: str | None = None
    """Pass on only the session of this name, and the deleted ones that had it."""


class PassedSession(BaseModel):
    session_id: str
    """Its name at the recipient's."""
    was: str
    deleted: bool
    address: str | None = None
    """By which its members reach it now, if it has any."""


class Transferred(BaseModel):
    user: str
    to: str
    sessions: list[PassedSession]
    cancelled_jobs: int


@router.get("/users")
def list_users(_: Admin, portal: Portal, user: str | None = None) -> People:
    """Everybody who has data here, or those whom a name, a subject or an id means."""
    return People(users=_people(portal, user))


@router.post("/users/{user:path}/transfer")
async def transfer_sessions(
    user: str, wanted: Recipient, admin: Admin, portal: Portal
) -> Transferred:
    """Pass a user's sessions to another, after stopping the work in them.

    If it is cut short, nothing is lost, and the same request finishes it.
    """

    async def end_workers(sessions: Sequence[Session]) -> None:
        for session in sessions:
            await portal.authenticator.end_workers(session.id)

    with portal.audit.recording(admin.caller, "admin/transfer") as record:
        only = wanted.session and wanted.session.strip()
        if only == "":
            raise InvalidInput("The session's name is empty.", "Leave it out to pass on all.")
        person = await asyncio.to_thread(_only, portal, user)
        to = await asyncio.to_thread(portal.workspaces.people.find, wanted.to)
        record.target = f"{person.name} to {to.name}"
        transfer = Transfer(portal.workspaces, person.user_id, person.name, to)
        record.details = {"user_id": person.user_id, "to_user_id": to.user_id}
        record.details |= {"session": only[:200]} if only else {}
        moves, cancelled = await transfer.run(only, end_workers)
        record.details["sessions"] = len(moves)
        passed = await asyncio.to_thread(lambda: [_passed(portal, move) for move in moves])
    return Transferred(user=person.name, to=to.name, sessions=passed, cancelled_jobs=cancelled)


@router.delete("/users/{user:path}")
async def remove_user(
    user: str, admin: Admin, portal: Portal, delete_shared: bool = False
) -> RemovedUser:
    """End a user's logins, jobs and shares, and purge their sessions, versions and accounts.

    The user is a name, a subject or an id. Their audit records stay. It is refused if one of their
    sessions has members, unless `delete_shared` is true.
    """
    with portal.audit.recording(admin.caller, "admin/remove_user") as record:
        person = await asyncio.to_thread(_only, portal, user)
        record.target = person.name
        record.details = person.model_dump(include={"user_id", "sessions", "shared_sessions"})
        if person.user_id == admin.caller.user_id:
            raise Conflict("You cannot remove yourself.", "Ask another administrator.")
        await asyncio.to_thread(_require_removable, portal, person, delete_shared)
        await portal.authenticator.end_all_logins(person.user_id)
        await portal.stop_code(person.user_id)
        await portal.accounts.forget_user(person.user_id)
        await portal.tool_changes.forget_user(person.user_id)
        cancelled = await _stop_work(portal, person.user_id)
        await asyncio.to_thread(deleting.delete_user, portal.workspaces, person.user_id)
    return RemovedUser(removed=person, cancelled_jobs=cancelled)


def _passed(portal: PortalServices, move: Move) -> PassedSession:
    session = None if move.deleted_as else portal.workspaces.by_id(move.owner.mcp_session_id)
    sharing = portal.workspaces.sharing
    address = sharing.address_of(session) if session and session.members.all() else None
    return PassedSession(
        session_id=move.new_name, was=move.old_name, deleted=bool(move.deleted_as), address=address
    )


def _require_removable(portal: PortalServices, person: Person, delete_shared: bool) -> None:
    deleted = (each.session for each in portal.workspaces.deleted_sessions_of(person.user_id))
    sessions = (*portal.workspaces.sessions_of(person.user_id), *deleted)
    if any(session.transfer_record.exists() for session in sessions):
        message = f"Nothing was removed: a transfer of sessions from or to {person.name} is open."
        raise Conflict(message, "If it was cut short, run `labrack admin transfer` again.")
    if person.shared_sessions and not delete_shared:
        raise Conflict(
            f"Nothing was removed: {person.shared_sessions} of the sessions of {person.name} "
            "would be lost to their members.",
            "Pass them on with `labrack admin transfer`, or delete them too with --delete-shared.",
        )


def _people(portal: PortalServices, wanted: str | None) -> list[Person]:
    seen = {person.user_id: person for person in portal.workspaces.people.all()}
    names = {user_id: person.name for user_id, person in seen.items()}
    names |= audit_search.latest_names(portal.audit.folder)
    # Somebody who has no session may still have connected accounts, or shares.
    named = {user_id for user_id, name in names.items() if wanted in (user_id, name)}
    found = []
    for user_id in {*portal.workspaces.user_ids(), *named}:
        sessions = portal.workspaces.sessions_of(user_id)
        deleted = [each.session for each in portal.workspaces.deleted_sessions_of(user_id)]
        kept = portal.workspaces.versions_of(user_id).used
        owner = next(filter(None, (session.owner for session in (*sessions, *deleted))), None)
        if not (sessions or deleted or kept or user_id in named):
            continue
        # A removal that was cut short leaves sessions with no record.
        known = owner or seen.get(user_id)
        issuer, subject = (known.issuer, known.subject) if known else ("", "")
        name = names.get(user_id) or subject or user_id
        if wanted is None or wanted in (user_id, name, subject or name):
            identity = {"user_id": user_id, "name": name, "issuer": issuer, "subject": subject}
            person = Person(
                **identity,
                sessions=len(sessions),
                used_bytes=portal.workspaces.quota(user_id).used(),
                deleted_sessions=len(deleted),
                versions_bytes=kept,
                shared_sessions=sum(bool(session.members.all()) for session in sessions),
            )
            found.append(person)
    return sorted(found, key=lambda person: (person.name, person.user_id))


def _only(portal: PortalServices, wanted: str) -> Person:
    people = _people(portal, wanted)
    # Users may choose their own names, so a name can be spelled like another's id.
    people = [person for person in people if person.user_id == wanted] or people
    if not people:
        near = did_you_mean(wanted, {person.name for person in portal.workspaces.people.all()})
        raise NotFound(
            f"No user {wanted[:100]!r} has data here.{near}",
            "`labrack admin users` lists those who have; `labrack admin revoke` ends local tokens.",
        )
    if len(people) > 1:
        choices = ", ".join(f"{person.user_id} (of {person.issuer})" for person in people)
        raise Conflict(f"{wanted!r} means {len(people)} users: {choices}.", "Give the id.")
    return people[0]


async def _stop_work(portal: PortalServices, user_id: str) -> int:
    workspaces, seconds = portal.workspaces, portal.settings.jobs.stop_seconds
    try:
        own = await stop_user(workspaces.active_jobs, workspaces.people, user_id, seconds)
        return own + await workspaces.stop_work(workspaces.sessions_of(user_id))
    except Conflict as refusal:
        raise Conflict(f"The user is logged out. {refusal.message}", refusal.next_step) from None
