"""One user's disk use: a running figure, and measuring the sessions that have changed."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Protocol

from labrack_shared.storage.full_disk import unless_full
from labrack_shared.storage.ledger import EVERYTHING, Figure, Ledger
from labrack_shared.storage.records import read_record, write_record
from labrack_shared.storage.sizes import are_few, sizes_of

RECONCILE_SECONDS = 10
REUSE_FACTOR = 10
"""A measurement is reused for this many times as long as it took, so that measuring a user with a
million files takes a tenth of the time at most."""
AUDIT_SECONDS = 24 * 3600


class Folders(NamedTuple):
    """Of one session."""

    own: list[Path]
    layers: list[Path]
    """They never change, and may share files with those of other sessions."""


class Holdings(Protocol):
    """One user's sessions, by their ids."""

    def sessions(self) -> list[str]: ...

    def folders(self, session: str) -> Folders: ...

    def is_busy(self, session: str) -> bool:
        """Whether a call or a job may still write there."""


@dataclass
class Measurement:
    sessions: dict[str, int] = field(default_factory=dict)
    """The bytes of each, without its layers."""
    layers: dict[str, list[str]] = field(default_factory=dict)
    """Their names, by session."""
    of_layers: int = 0


class Usage:
    """Whatever writes to a session must `note_change`. Only measuring takes time."""

    def __init__(self, files: Path, flag: Path, holdings: Holdings) -> None:
        """Its files' names begin with `files`."""
        self.ledger = Ledger(files.with_suffix(".figure"), flag)
        self._record, self._lock = files.with_suffix(".json"), files.with_suffix(".lock")
        self._holdings = holdings

    @property
    def figure(self) -> Figure:
        with self.ledger.open() as figure:
            return figure

    def note_change(self, session: str, *, freed: int = 0, unseen: int = 0) -> Figure:
        """`unseen` is the most that can have been written there before this was called."""
        with self.ledger.open() as figure:
            figure.note_change(session)
            figure.freed += freed
            figure.fallen = max(figure.fallen, unseen)
            return figure

    def used(self) -> int:
        """Exact where that is quick. Otherwise what code has just written may be missing."""
        if not (figure := self.figure).changed:
            return figure.measured
        if EVERYTHING in figure.changed or self._is_quick(figure):
            return self.measure()
        return figure.likely

    def measure(self, *, everything: bool = False) -> int:
        """The bytes in use. Sessions that have not changed are taken as they were."""
        with self._measuring(fcntl.LOCK_EX):
            return self._measure(everything)

    def reconcile(self) -> None:
        """Measure, if that is due and nobody else is at it."""
        with suppress(BlockingIOError), self._measuring(fcntl.LOCK_EX | fcntl.LOCK_NB):
            if is_due(figure := self.figure):
                self._measure(everything=False)
            elif not figure.changed:
                self.ledger.clear_flag()

    def audit(self) -> None:
        """Now and then, find what labrack was not told of: files placed by hand, a power cut."""
        with suppress(BlockingIOError), self._measuring(fcntl.LOCK_EX | fcntl.LOCK_NB):
            if abs(time.time() - self.figure.audited) > AUDIT_SECONDS:
                self._measure(everything=True)

    def added_by(self, layers: list[Path]) -> int:
        """A file that the user has another link to adds nothing."""
        sessions = map(self._holdings.folders, self._holdings.sessions())
        sizes = sizes_of([*(layer for each in sessions for layer in each.layers), *layers])
        return sum(sizes[layer] for layer in layers)

    def remove(self) -> None:
        self.ledger.remove()
        for file in (self._record, self._lock):
            file.unlink(missing_ok=True)

    def _is_quick(self, figure: Figure) -> bool:
        return are_few([path for id_ in figure.changed for path in self._holdings.folders(id_).own])

    def _measure(self, everything: bool) -> int:
        before, began = self.figure, time.monotonic()
        if not (everything or before.changed):
            return before.measured
        last = None if everything or EVERYTHING in before.changed else self._last()
        # Before the walk: work that ends during it may write behind it.
        ended = [id_ for id_ in before.changed if not self._holdings.is_busy(id_)]
        now = self._renewed(last, list(before.changed) if last else self._holdings.sessions())
        used, is_stored = sum(now.sessions.values()) + now.of_layers, False
        with unless_full():
            is_stored = write_record(self._record, vars(now), sync=False)
        if not is_stored:
            self._record.unlink(missing_ok=True)
        with self.ledger.open() as figure:
            for id_ in ended:
                if figure.changed.get(id_) == before.changed[id_]:
                    del figure.changed[id_]
            figure.measured, figure.since = used, time.time()
            figure.charged = max(figure.charged - before.charged, 0)
            figure.freed = max(figure.freed - before.freed, 0)
            figure.fallen = max(figure.fallen - before.fallen, 0) if figure.changed else 0
            figure.took = time.monotonic() - began
            figure.audited = figure.audited if last else time.time()
        return used

    def _renewed(self, last: Measurement | None, sessions: list[str]) -> Measurement:
        last = last or Measurement()
        folders = {id_: self._holdings.folders(id_) for id_ in sessions}
        sizes = sizes_of([path for each in folders.values() for path in each.own])
        own = {id_: sum(sizes[path] for path in each.own) for id_, each in folders.items()}
        names = {id_: sorted(path.name for path in each.layers) for id_, each in folders.items()}
        now = replace(
            last,
            sessions={id_: size for id_, size in (last.sessions | own).items() if size},
            layers={id_: layers for id_, layers in (last.layers | names).items() if layers},
        )
        if now.layers != last.layers:
            layers = [path for id_ in now.layers for path in self._holdings.folders(id_).layers]
            now.of_layers = sum(sizes_of(layers).values())
        return now

    def _last(self) -> Measurement | None:
        with suppress(ValueError):  # It is not synced, so a power cut may leave it empty.
            record = read_record(self._record)
            return Measurement(**record) if record else None
        return None

    @contextmanager
    def _measuring(self, how: int) -> Iterator[None]:
        descriptor = None
        with unless_full():
            descriptor = os.open(self._lock, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            if descriptor is not None:
                fcntl.flock(descriptor, how)
            yield
        finally:
            if descriptor is not None:
                os.close(descriptor)


def is_due(figure: Figure, seconds: float = RECONCILE_SECONDS) -> bool:
    """Whether its changes have gone unmeasured for this long, and the last walk has paid off."""
    return bool(figure.changed) and figure.age >= max(seconds, REUSE_FACTOR * figure.took)
