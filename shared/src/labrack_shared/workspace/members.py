"""With whom one session is shared: its `members.json`."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import cast

from labrack_shared.errors import LimitExceeded
from labrack_shared.identity import Caller, Membership, Role, includes
from labrack_shared.storage.records import locked, read_record, write_record
from labrack_shared.workspace.running_work import RunningWork

MAX_SHARES = 100
SHARES_NAMED = 8
"""A membership names this many of the shares that give it, at most."""


@dataclass(frozen=True)
class Share:
    id: str
    member: str
    """`user:` and a `user_id`, which no other person can come to have; or `group:` and a name."""
    role: Role
    continues: Sequence[str] = ()
    """`{id}.{user_id}` for each ended share whose user had its role by this one too."""


def member_keys(caller: Caller) -> set[str]:
    """Each `Share.member` that stands for the caller."""
    return {f"user:{caller.user_id}", *(f"group:{group}" for group in caller.groups)}


class Members:
    def __init__(self, state: Path) -> None:
        self._state = state
        self._record, self._work = state / "members.json", state / "members"

    def all(self) -> list[Share]:
        return [Share(**share) for share in (read_record(self._record) or {}).get("shares", ())]

    def membership_of(self, caller: Caller) -> Membership | None:
        """With the highest role that any share gives them."""
        keys = member_keys(caller)
        shares = [share for share in self.all() if share.member in keys]
        best = [share for share in shares if share.role == "writer"] or shares
        ids = tuple(share.id for share in best[:SHARES_NAMED])
        return Membership(self._state.name, caller.user_id, best[0].role, ids) if best else None

    def holds(self, held: Membership) -> bool:
        earlier = {f"{id_}.{held.user_id}" for id_ in held.shares}
        shares = (
            s for s in self.all() if s.id in held.shares or not earlier.isdisjoint(s.continues)
        )
        return any(includes(share.role, held.role) for share in shares)

    @contextmanager
    def changing(self, people: Sequence[Caller] = ()) -> Iterator[dict[str, Role]]:
        """Each member's role, to be changed within the block. One change is made at a time.

        Those of `people` who lose a share, and keep its role by another, lose no running work.
        """
        with locked(self._state / "members.lock"):
            before = self.all()
            roles = {share.member: share.role for share in before}
            yield roles
            if len(roles) > MAX_SHARES:
                raise LimitExceeded(f"A session has {MAX_SHARES} members at most.", "Use a group.")
            # A lowered share is a new one, so that raising it again revives nothing.
            ended = [
                s for s in before if s.member not in roles or not includes(roles[s.member], s.role)
            ]
            kept = {s.member: _with_continued(s, ended, people) for s in before if s not in ended}
            shares = [
                replace(kept[member], role=role)
                if member in kept
                else Share(secrets.token_hex(6), member, role)
                for member, role in roles.items()
            ]
            self._work.mkdir(exist_ok=True)
            write_record(self._record, {"shares": list(map(asdict, shares))})

    def remove(self, member: str) -> None:
        with self.changing() as roles:
            roles.pop(member, None)

    def clear(self) -> None:
        self._record.unlink(missing_ok=True)

    def work_of(self, held: Membership) -> RunningWork:
        """The calls, jobs and interpreters that run by this membership."""
        return RunningWork(self._work / ".".join((held.user_id, held.role, *held.shares)))

    def has_unentitled_work(self) -> bool:
        """Whether anything still runs by a membership that has ended."""
        for file in self._work.glob("*"):
            user_id, role, *shares = file.name.split(".")
            if not self.holds(Membership(self._state.name, user_id, cast(Role, role), (*shares,))):
                if not RunningWork(file).is_quiet:
                    return True
                file.unlink(missing_ok=True)
        return False


def _with_continued(share: Share, ended: Sequence[Share], people: Sequence[Caller]) -> Share:
    """A share that goes on, with what it continues of those that end."""
    continues = list(share.continues)
    for old in (old for old in ended if includes(share.role, old.role)):
        for user in (p.user_id for p in people if {share.member, old.member} <= member_keys(p)):
            continues += [f"{old.id}.{user}", *(c for c in old.continues if c.endswith(user))]
    return replace(share, continues=continues)
