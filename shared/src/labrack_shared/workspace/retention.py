"""Keeping one user's versions and deleted sessions within their age and their allowance."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from labrack_shared.errors import QuotaExceeded
from labrack_shared.formatting import format_bytes
from labrack_shared.storage.full_disk import is_full
from labrack_shared.storage.sizes import disk_usage
from labrack_shared.workspace.changes import Change
from labrack_shared.workspace.deleted_sessions import DeletedSession
from labrack_shared.workspace.ranks import Rank, Ranks
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import version_of_status
from labrack_shared.workspace.stored_files import files_at, status_of_each
from labrack_shared.workspace.version_store import VersionStore

SPARE = 0.01
"""The share of the allowance that making room also frees, so that the next change need not."""
PURGE_ADVICE = "A person can delete it for good on labrack's page, or with `labrack purge`."

Purges = Mapping[str, Sequence[Change]]
"""By the id of a session that is not deleted."""


@dataclass(eq=False)
class Item:
    """Something that takes room, or is about to."""

    size: int
    rank: Rank
    name: str = ""
    at: float = field(default_factory=time.time)
    remove: Callable[[], object] | None = None
    """None for what is not stored yet."""
    needs: "Item | None" = None
    """It is of no use without that one."""


class Retention:
    """Its methods block, and are for whoever holds the store's lock."""

    def __init__(
        self,
        store: VersionStore,
        sessions: Callable[[], Sequence[Session]],
        deleted: Callable[[], Sequence[DeletedSession]],
    ) -> None:
        self.store, self._sessions, self._deleted = store, sessions, deleted
        self.just_kept: set[str | None] = set()
        """What this step has kept, which its later changes do not push out."""
        self.coming_back: set[str | None] = set()
        """What this step is about to restore. It stays, and is not counted."""
        self._read_ahead: dict[tuple[str, str | None, int], dict[str, float]] = {}

    def read_ahead(self) -> None:
        """Without the lock, so that a sweep holds it only for the logs that have grown since."""
        cutoff = self.store.limits.cutoff()
        for session in [*self._sessions(), *(deleted.session for deleted in self._deleted())]:
            state = _state_of(session)
            kept = session.changes.kept_since(cutoff)
            if state == _state_of(session):
                self._read_ahead[state] = kept

    def fits(self, size: int) -> bool:
        """Whether this many more bytes can be kept as things are."""
        is_free = self.store.used + size <= self.store.limits.allowance
        return not size or (is_free and not is_full(self.store.folder))

    def sweep(self, purges: Purges | None = None) -> None:
        """Remove what is too old, belongs to nothing, or is about to be logged as purged."""
        held = self._remove_unused(purges or {})
        sizes = self.store.sizes()
        deleted = sum(deleted.size for deleted in self._deleted())
        self.store.used = used = deleted + sum(sizes[sha256] for sha256 in held)
        if used > self.store.limits.allowance:
            self.make_room([])

    def require_room(self, session: Session) -> None:
        """Refuse a session's deletion if its uploads could not be brought back."""
        if not self.fits(disk_usage(session.stored_in)):
            records, files = _parts_of(session, time.time())
            records.size = max(records.size - disk_usage(session.temporary_folders), 1)
            self._staying([*self._stored(), records, *files])

    def admit(self, session: Session) -> list[str] | None:
        """Make room for a session. Gives its files that do not fit, or None if nothing does."""
        if self.fits(size := disk_usage(session.stored_in)):
            self.store.used += size
            return []
        records, files = _parts_of(session, time.time())
        kept = set(self.make_room([records, *files]))
        self.store.used += sum(item.size for item in kept)
        left_out = [path for file, paths in files.items() if file not in kept for path in paths]
        return sorted(left_out) if records in kept else None

    def make_room(self, new: Sequence[Item]) -> list[Item]:
        """Remove what ranks no higher than the new items, oldest first. Gives those that fit.

        Raises `QuotaExceeded`, having removed nothing, if an upload among them does not.
        """
        stored = list(self._stored())
        staying = self._staying([*stored, *new])
        for item in reversed(stored):
            if item.remove and item not in staying:
                item.remove()
        self.store.used = sum(item.size for item in stored if item in staying)
        return [item for item in new if item in staying]

    def _staying(self, items: Sequence[Item]) -> set[Item]:
        """Fills the allowance from the highest rank down, and within a rank from the latest."""
        allowance, disk_is_full = self.store.limits.allowance, is_full(self.store.folder)
        staying: set[Item] = set()
        taken, highest_lost, highest_new = 0, -1, -1
        for item in sorted(items, key=lambda item: (item.rank, item.at), reverse=True):
            is_new = item.remove is None
            gives_way = not is_new and item.rank <= highest_new
            fits = taken + item.size <= (allowance * (1 - SPARE) if gives_way else allowance)
            if disk_is_full and (is_new or item.rank == Rank.SCRATCH):
                fits = False
            if item.needs and item.needs not in staying:
                continue
            if not item.size or (fits and item.rank >= highest_lost):
                staying.add(item)
                taken += item.size
                highest_new = max(highest_new, item.rank if is_new else -1)
            elif is_new and item.rank == Rank.UPLOAD and allowance:
                raise self._refusal(item.name, disk_is_full)
            elif not is_new:
                highest_lost = max(highest_lost, item.rank)
        return staying

    def _refusal(self, name: str, disk_is_full: bool) -> QuotaExceeded:
        allowance = format_bytes(self.store.limits.allowance)
        why = "the data disk is full" if disk_is_full else f"versions may take only {allowance}"
        message = f"{name} was left as it is: it could not be brought back, since {why}."
        return QuotaExceeded(message, PURGE_ADVICE)

    def _remove_unused(self, purges: Purges) -> dict[str, dict[Session, float]]:
        """Gives each remaining content's sessions, with the time at which it last left a file."""
        cutoff = self.store.limits.cutoff()
        for deleted in self._deleted():
            if deleted.deleted_at < cutoff or not deleted.session.exists:
                deleted.remove()
        held: dict[str, dict[Session, float]] = {name: {} for name in self.store.names()}
        live = self._sessions()
        for session in [*live, *(deleted.session for deleted in self._deleted())]:
            coming = purges.get(session.id, ()) if session in live else ()
            kept = self._read_ahead.get(_state_of(session)) if self._read_ahead else None
            if kept is None or coming:
                kept = session.changes.kept_since(cutoff, coming)
            for sha256, at in kept.items():
                if sha256 in held and at >= cutoff:
                    held[sha256][session] = at
        for name in [name for name, sessions in held.items() if not sessions]:
            self.store.remove(name)
            del held[name]
        return held

    def _stored(self) -> Iterator[Item]:
        held, sizes = self._remove_unused({}), self.store.sizes()
        ranks = {session: Ranks(session) for session in {s for of in held.values() for s in of}}
        for sha256, times in held.items():
            rank = max(ranks[session].of(sha256) for session in times)
            remove = partial(self.store.remove, sha256)
            at = math.inf if sha256 in self.just_kept else max(times.values())
            yield Item(sizes[sha256] * (sha256 not in self.coming_back), rank, at=at, remove=remove)
        for deleted in self._deleted():
            records, files = _parts_of(deleted.session, deleted.deleted_at)
            records.remove = deleted.remove
            for file, paths in files.items():
                file.remove = partial(deleted.drop, paths)
            yield from (records, *files)


def _state_of(session: Session) -> tuple[str, str | None, int]:
    return session.changes.file, session.instance, session.changes.end


def _parts_of(session: Session, at: float) -> tuple[Item, dict[Item, list[str]]]:
    """A session's records, and each of its files with the paths that lead to it.

    The records are all that is not a file. They rank with the best of what they can bring back.
    """
    ranks, root = Ranks(session), session.files.root
    paths: dict[tuple[str, int], list[str]] = defaultdict(list)
    for path, status in status_of_each(root, files_at(root, "")[0]):
        paths[version_of_status(status), 512 * status.st_blocks].append(path)
    held = (change.was for changes in session.changes.by_path().values() for change in changes)
    earlier = [was.sha256 for was in held if was and session.store.status(was.sha256)]
    rank = max([Rank.TYPED, *map(ranks.of, [*earlier, *(version for version, _ in paths)])])
    rest = disk_usage(session.stored_in) - sum(size for _, size in paths)
    records = Item(max(rest, 1), rank, "The session", at)
    return records, {
        Item(size, ranks.of(version), "The session", at, needs=records): links
        for (version, size), links in paths.items()
    }
