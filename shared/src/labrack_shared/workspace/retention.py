"""Keeping one user's versions and deleted sessions within their age and their allowance."""

import json
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from labrack_shared.errors import LabrackError, QuotaExceeded
from labrack_shared.files import Entry
from labrack_shared.formatting import format_bytes
from labrack_shared.storage.confine import unlink_file
from labrack_shared.storage.full_disk import is_full, unless_full
from labrack_shared.storage.quota import disk_usage
from labrack_shared.storage.records import FORMAT, append_lines
from labrack_shared.workspace.changes import Change
from labrack_shared.workspace.deleted_sessions import DeletedSession
from labrack_shared.workspace.ranks import Rank, Ranks
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import version_text
from labrack_shared.workspace.version_store import VersionStore, room_of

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

    def fits(self, size: int) -> bool:
        """Whether this many more bytes can be kept as things are."""
        is_free = self.store.used + size <= self.store.limits.allowance
        return not size or (is_free and not is_full(self.store.folder))

    def sweep(self, purges: Purges | None = None) -> None:
        """Remove what is too old, belongs to nothing, or is about to be logged as purged."""
        held = self._remove_unused(purges or {})
        sizes = self.store.sizes()
        self.store.used = sum(sizes[sha256] for sha256 in held)
        self.count(sum(deleted.size for deleted in self._deleted()))

    def require_room(self, session: Session) -> int:
        """Refuse a session's deletion if it could not be brought back. Gives its size."""
        size = disk_usage(session.stored_in)
        if not self.fits(size):
            rest = size - sum(room_of(entry.size) for entry in _scratch_files(session))
            rest -= disk_usage([session.folder("jobs"), session.folder("tmp")])
            if (disk_is_full := is_full(self.store.folder)) or rest > self.store.limits.allowance:
                raise self._refusal("The session", disk_is_full)
        return size

    def count(self, size: int) -> None:
        """Count bytes that have been stored, and make room for them."""
        self.store.used = used = self.store.used + size
        if used > self.store.limits.allowance:
            self.make_room([])

    def make_room(self, new: Sequence[Item]) -> list[Item]:
        """Remove what ranks no higher than the new items, oldest first. Gives those that fit.

        Raises `QuotaExceeded`, having removed nothing, if an upload among them does not.
        """
        allowance, disk_is_full = self.store.limits.allowance, is_full(self.store.folder)
        stored = list(self._stored())
        kept: list[Item] = []
        taken, lost_rank, new_rank = 0, -1, -1
        for item in sorted([*stored, *new], key=lambda item: (item.rank, item.at), reverse=True):
            is_new = item.remove is None
            gives_way = not is_new and item.rank <= new_rank
            fits = taken + item.size <= allowance * (1 - SPARE * gives_way)
            if disk_is_full and (is_new or item.rank == Rank.SCRATCH):
                fits = False
            if not item.size or (fits and item.rank >= lost_rank):
                kept.append(item)
                taken += item.size
                new_rank = max(new_rank, item.rank if is_new else -1)
            elif is_new and item.rank == Rank.UPLOAD and allowance:
                raise self._refusal(item.name, disk_is_full)
            elif not is_new:
                lost_rank = max(lost_rank, item.rank)
        staying = set(kept)
        for item in reversed(stored):
            if item.remove and item not in staying:
                item.remove()
        self.store.used = sum(item.size for item in stored if item in staying)
        return [item for item in new if item in staying]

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
        held: dict[str, dict[Session, float]] = {name: {} for name in self.store.sizes()}
        live = self._sessions()
        for session in [*live, *(deleted.session for deleted in self._deleted())]:
            coming = purges.get(session.id, ()) if session in live else ()
            for changes in session.changes.by_path(coming).values():
                for at, was in ((c.at, c.was) for c in changes if c.was and c.at >= cutoff):
                    if was.sha256 in held and not was.purged:
                        held[was.sha256][session] = max(at, held[was.sha256].get(session, 0))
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
            scratch = list(_scratch_of(deleted))
            rest = max(deleted.size - sum(item.size for item in scratch), 1)
            yield Item(rest, Rank.UPLOAD, at=deleted.deleted_at, remove=deleted.remove)
            yield from scratch


def _scratch_of(deleted: DeletedSession) -> Iterator[Item]:
    def remove(path: str) -> None:
        with suppress(LabrackError):
            unlink_file(deleted.session.files.root, path.split("/"))
        with unless_full():
            line = json.dumps({"format": FORMAT, "path": path}).encode() + b"\n"
            append_lines(deleted.dropped_file, line)

    for entry in _scratch_files(deleted.session):
        size = room_of(entry.size)
        yield Item(size, Rank.SCRATCH, at=deleted.deleted_at, remove=partial(remove, entry.path))


def _scratch_files(session: Session) -> list[Entry]:
    ranks = Ranks(session)
    with suppress(LabrackError):
        files = [entry for entry in session.files.walk() if entry.kind == "file"]
        return [entry for entry in files if ranks.of(version_text(entry)) == Rank.SCRATCH]
    return []
