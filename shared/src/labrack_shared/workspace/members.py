"""With whom one session is shared: its `members.json`."""

import secrets
from collections.abc import Callable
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

    def set(self, member: str, role: Role | None, before_adding: Callable[[], object]) -> None:
        """Give, change or take back one share."""
        with locked(self._state / "members.lock"):
            shares = {share.member: share for share in self.all()}
            if role is None:
                shares.pop(member, None)
            elif member in shares:
                shares[member] = Share(shares[member].id, member, role)
            elif len(shares) < MAX_SHARES:
                before_adding()
                shares[member] = Share(secrets.token_hex(6), member, role)
            else:
                raise LimitExceeded(f"A session has {MAX_SHARES} members at most.", "Use a group.")
            self._work.mkdir(exist_ok=True)
            write_record(self._record, {"shares": list(map(asdict, shares.values()))})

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
