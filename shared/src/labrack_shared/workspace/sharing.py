"""Sharing sessions: giving and taking back shares, and finding what is shared with a caller."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from labrack_shared.errors import InvalidInput, NotFound
from labrack_shared.identity import ADDRESS, Caller, Membership, Role, group_name
from labrack_shared.settings import Settings
from labrack_shared.spelling import near_miss
from labrack_shared.workspace.layout import DataFolder, names_in
from labrack_shared.workspace.members import Share, member_keys
from labrack_shared.workspace.people import People
from labrack_shared.workspace.sessions import Session


@dataclass(frozen=True)
class Visible:
    """A session that a caller may see."""

    session: Session
    name: str
    """What they give as `session`: its name, or its address if it is another's."""
    role: Role


class Sharing:
    """Its methods block. A session's own record decides; `shares/` only says where to look."""

    def __init__(
        self, settings: Settings, people: People, by_id: Callable[[str], Session | None]
    ) -> None:
        self._settings, self._people, self._by_id = settings, people, by_id
        self._index = DataFolder(settings.data_dir).shares
        self._index.mkdir(mode=0o700, exist_ok=True)

    def locate(self, caller: Caller) -> Caller | None:
        """The caller as they are in the session that their address names, if they may see it."""
        address = ADDRESS.fullmatch(caller.session_id)
        if not address or not (owner := self._people.by_handle(address[1])):
            return None
        if owner.user_id == caller.user_id:
            return replace(caller, session_id=address[2])
        session = self._by_id(replace(owner, session_id=address[2]).mcp_session_id)
        if session is None or not (membership := session.members.membership_of(caller)):
            return None
        return replace(caller, session_id=self.address_of(session), membership=membership)

    def holds(self, membership: Membership) -> bool:
        session = self._by_id(membership.session)
        return session is not None and session.members.holds(membership)

    def address_of(self, session: Session) -> str:
        """Of a session that has been shared."""
        person = self._people.get(session.user_id)
        return f"@{person.handle if person else session.user_id}/{session.name}"

    def shared_with(self, caller: Caller) -> list[Visible]:
        folders = {self._folder_of(key).name for key in member_keys(caller)}
        indexes = folders.intersection(names_in(self._index))
        found = []
        for id_ in sorted({id_ for name in indexes for id_ in names_in(self._index / name)}):
            session = self._by_id(id_)
            is_anothers = session and session.user_id != caller.user_id
            if session and is_anothers and (membership := session.members.membership_of(caller)):
                found.append(Visible(session, self.address_of(session), membership.role))
        return found

    def member_named(self, text: str, session: Session) -> str:
        """The `Share.member` that `user:NAME` or `group:NAME` stands for."""
        kind, _, name = (part.strip() for part in text.partition(":"))
        if (kind := kind.lower()) not in ("user", "group") or not name:
            raise InvalidInput(f"A member is user:NAME or group:NAME, which {text[:100]!r} is not.")
        shares = session.members.all()
        if kind == "user":
            member = f"user:{name}"
            if all(share.member != member for share in shares):
                member = f"user:{self._people.find(name).user_id}"
            if member == f"user:{session.user_id}":
                raise InvalidInput("That is the session's owner.", "Name somebody else.")
            return member
        known = self.groups()
        if (name := group_name(name)) in known or any(s.member == f"group:{name}" for s in shares):
            return f"group:{name}"
        near = near_miss(name, known)
        advice = f"Did you mean {near!r}?" if near else "Somebody in it must have logged in once."
        raise NotFound(f"labrack knows no group {name[:100]!r}.", advice)

    def groups(self) -> list[str]:
        """Those that a session can be shared with."""
        of_people = (person.groups for person in self._people.all())
        of_folders = (folder.allowed_groups for folder in self._settings.files.folders)
        return sorted({group for groups in (*of_people, *of_folders) for group in groups})

    def label(self, share: Share) -> str:
        """Its member as `user:NAME` or `group:NAME`."""
        kind, _, name = share.member.partition(":")
        return f"user:{self._people.name_of(name)}" if kind == "user" else share.member

    def set(self, session: Session, owner: Caller, member: str, role: Role | None) -> None:
        """Give a member a role, or with None take their share back."""
        session.environment.make_folders()  # A reader's box mounts them, and may make nothing.
        with session.members.changing([person.caller for person in self._people.all()]) as roles:
            if role:
                self.index(session, owner, member)
                roles[member] = role
            else:
                roles.pop(member, None)
        if role is None:
            with session.members.changing() as roles:
                if member not in roles:  # Unless it has just been given again.
                    self.unindex(session, member)

    def index(self, session: Session, owner: Caller, member: str) -> None:
        """Before a session has this member: give it an address, and let them find it."""
        self._people.claim_handle(owner)
        self._folder_of(member).mkdir(mode=0o700, exist_ok=True)
        (self._folder_of(member) / session.id).touch()

    def unindex(self, session: Session, member: str) -> None:
        (self._folder_of(member) / session.id).unlink(missing_ok=True)

    def remove_member(self, user_id: str) -> None:
        """Take back all that is shared with one user in person."""
        folder = self._folder_of(member := f"user:{user_id}")
        for id_ in names_in(folder):
            if session := self._by_id(id_):
                session.members.remove(member)
            (folder / id_).unlink(missing_ok=True)
        with suppress(OSError):
            folder.rmdir()

    def _folder_of(self, member: str) -> Path:
        return self._index / hashlib.sha256(member.encode()).hexdigest()[:32]
