"""How much each user may store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from labrack_shared.errors import QuotaExceeded
from labrack_shared.formatting import format_bytes
from labrack_shared.storage.ledger import EVERYTHING
from labrack_shared.storage.usage import Usage, is_due

CLOSE_BYTES = 256 * 10**6
"""With less room than this, changed sessions are measured all the time. The running figure learns
of code's writes from the disk's free space, where somebody's deleting can hide them."""


@dataclass(frozen=True)
class Quota:
    """One user's quota, over all their sessions. It refuses only after measuring the disk."""

    limit: int
    usage: Usage
    session: str = EVERYTHING
    whose: str = "your"

    def of_owner(self) -> "Quota":
        """The same quota, as it is spoken of to a writer in its user's session."""
        return replace(self, whose="the session owner's")

    def used(self, *, fresh: bool = False) -> int:
        return self.usage.measure(everything=True) if fresh else self.usage.used()

    def room(self) -> int:
        """The bytes that still fit, or up to a tenth fewer."""
        if not self._may_refuse(0, charge=False):
            figure = self.usage.figure
            if figure.at_most - figure.measured <= (self.limit - figure.measured) / 10:
                return self.limit - figure.at_most
        return self.limit - self.usage.measure()

    def require(self, size: int = 0) -> None:
        """Refuse unless `size` more bytes fit."""
        if self._may_refuse(size, charge=False):
            self._require_measured(size)

    def require_for(self, layers: Sequence[Path]) -> None:
        """Refuse unless these layers of packages fit too."""
        self.charge(self.usage.added_by(list(layers)))

    def charge(self, size: int) -> None:
        """Count bytes that are about to be written, or refuse them."""
        if self._may_refuse(size, charge=True):
            self._require_measured(size)
            with self.usage.ledger.open() as figure:
                figure.note_change(self.session)
                figure.charged += size

    def note_change(self, *, freed: int = 0) -> None:
        """Have the session measured again: soon, and for as long as a call or a job runs in it."""
        self.usage.note_change(self.session, freed=freed)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """For a change outside the session's calls and jobs. Noted first too, for a crash."""
        self.note_change()
        try:
            yield
        finally:
            self.note_change()

    def measured_excess(self, more: int = 0) -> int | None:
        """The bytes in use, if with `more` they are past the limit."""
        for everything in (False, True):
            if (used := self.usage.measure(everything=everything)) + more <= self.limit:
                return None
        return used

    def _may_refuse(self, size: int, charge: bool) -> bool:
        """Whether the running figure leaves a doubt. If not, it is charged under the same lock."""
        with self.usage.ledger.open() as figure:
            figure.note_change(self.session)
            room = self.limit - figure.at_most - size
            is_stale = room < CLOSE_BYTES and is_due(figure, 0)
            if room < 0 or is_stale or EVERYTHING in figure.changed:
                return True
            figure.charged += size if charge else 0
            return False

    def _require_measured(self, size: int) -> None:
        if (used := self.measured_excess(size)) is not None:
            raise QuotaExceeded(
                f"That would pass {self.whose} quota of {format_bytes(self.limit)}; "
                f"{format_bytes(used)} are in use."
            )
