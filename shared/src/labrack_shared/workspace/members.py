"""With whom one session is shared: its `members.json`."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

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
        return Membership(self._state.name, best[0].role, ids) if best else None

    def holds(self, membership: Membership) -> bool:
        shares = (share for share in self.all() if share.id in membership.shares)
        return any(includes(share.role, membership.role) for share in shares)

    @contextmanager
    def changing(self) -> Iterator[dict[str, Role]]:
        """Each member's role, to be changed within the block. One change is made at a time."""
        with locked(self._state / "members.lock"):
            before = {share.member: share for share in self.all()}
            roles = {member: share.role for member, share in before.items()}
            yield roles
            if len(roles) > MAX_SHARES:
                raise LimitExceeded(f"A session has {MAX_SHARES} members at most.", "Use a group.")
            # A lowered share is a new one, so that raising it again revives nothing.
            ids = {
                m: was.id for m, was in before.items() if includes(roles.get(m, "reader"), was.role)
            }
            shares = [Share(ids.get(m) or secrets.token_hex(6), m, r) for m, r in roles.items()]
            self._work.mkdir(exist_ok=True)
            write_record(self._record, {"shares": list(map(asdict, shares))})

    def remove(self, member: str) -> None:
        with self.changing() as roles:
            roles.pop(member, None)

    def clear(self) -> None:
        self._record.unlink(missing_ok=True)

    def work_of(self, membership: Membership) -> RunningWork:
        """The calls, jobs and interpreters that run by this membership."""
        return RunningWork(self._work / ".".join((membership.role, *membership.shares)))

    def has_unentitled_work(self) -> bool:
        """Whether anything still runs by a membership that has ended."""
        for file in self._work.glob("*"):
            role, *shares = file.name.split(".")
            held = Membership(
                self._state.name, "writer" if role == "writer" else "reader", (*shares,)
            )
            if not self.holds(held):
                if not RunningWork(file).is_quiet:
                    return True
                file.unlink(missing_ok=True)
        return False
