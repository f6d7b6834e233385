"""An SQLite index of a file of JSON lines. The log is the truth: its index can always be deleted.

Whoever opens an index first adds the lines that it lacks. It is made anew unless it was built by
this version from this very log, so a restored backup or another session of the same name never
gets a wrong one. It has a rollback journal, since a write-ahead log fails between hosts.
"""

import fcntl
import hashlib
import json
import logging
import os
import secrets
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, NamedTuple

from labrack_shared.storage.full_disk import is_full
from labrack_shared.storage.records import FORMAT, locked, parse_line
from labrack_shared.version import VERSION
from labrack_shared.workspace.long_work import LongWork

log = logging.getLogger(__name__)

SHORT_LOG_BYTES = 16_000
"""A shorter log is indexed in memory each time, which costs less than keeping a file."""
BATCH_BYTES = 500_000
"""For each transaction, so that a crash loses little and readers get in between."""
CHECKED_BYTES = 4096
BUSY_SECONDS = 60
PROGRESS = "CREATE TABLE progress (position, mark); INSERT INTO progress VALUES (0, '');"


class Line(NamedTuple):
    record: dict[str, Any]
    start: int
    length: int


class LogIndex:
    """For one call. It holds no lock between queries, so others may add to it meanwhile.

    A query leaves out what they add by comparing with `:last`. Its methods block.
    """

    SCHEMA: ClassVar[str]
    LAST: ClassVar[str]
    """The query for `last`."""

    def __init__(self, path: str) -> None:
        self._path, self._folder = Path(path), Path(path).with_name("index")
        self._resources = ExitStack()
        weakref.finalize(self, self._resources.close)
        self._file: Path | None = None
        self._is_writing = False
        self.last = 0
        self.work = LongWork()
        try:
            self._log = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            self._log = os.open(os.devnull, os.O_RDONLY)
        self._resources.callback(os.close, self._log)
        if os.fstat(self._log).st_size < SHORT_LOG_BYTES:
            self._use_memory()
        else:
            self._or_in_memory(self._use_file, self._use_memory)
        self.last = self.value(self.LAST) or 0

    def add(self, lines: Iterable[Line]) -> None:
        """Index the next lines of the log."""
        raise NotImplementedError

    def rows(self, query: str, **values: object) -> list[Any]:
        def run() -> list[Any]:
            return self._database.execute(query, {"last": self.last, **values}).fetchall()

        self.work.give_way(holds_lock=self._is_writing)
        return run() if self._is_writing else self._or_in_memory(run)

    def value(self, query: str, **values: object) -> Any:
        """Of the first row, or None."""
        rows = self.rows(query, **values)
        return rows[0][0] if rows else None

    def insert(self, table: str, rows: list[tuple[object, ...]]) -> None:
        if rows:
            places = ", ".join("?" * len(rows[0]))
            self._database.executemany(f"REPLACE INTO {table} VALUES ({places})", rows)

    def update(self, change: Callable[[], object]) -> None:
        """Store something else that can be derived, all of it or none."""

        def run() -> None:
            with ExitStack() as stack:
                if self._file:
                    stack.enter_context(locked(self._lock))
                with self._transaction():
                    change()

        self._or_in_memory(run)

    def line(self, start: int, length: int) -> Any:
        return json.loads(os.pread(self._log, length, start))

    @property
    def _lock(self) -> Path:
        return self._folder / f"{self._path.stem}.lock"

    def _or_in_memory(
        self, work: Callable[[], Any], instead: Callable[[], Any] | None = None
    ) -> Any:
        """The disk may be full, the file damaged, or the session deleted meanwhile."""
        import sqlite3  # Only now, so that an idle server does not hold it

        try:
            return work()
        except (OSError, sqlite3.DatabaseError) as error:
            log.warning("The index of %s is made in memory this time: %s", self._path, error)
            if self._file and type(error) is sqlite3.DatabaseError:
                with suppress(OSError):
                    self._file.unlink()
        if instead:
            return instead()
        self._use_memory()
        return work()

    def _use_memory(self) -> None:
        self._connect(None, "rwc")
        self._database.executescript(self.SCHEMA + PROGRESS)
        self._catch_up(0)

    def _use_file(self) -> None:
        if self._open_existing() == os.fstat(self._log).st_size:
            return
        if is_full(self._path.parent):
            raise OSError("the data disk is full")
        self._folder.mkdir(exist_ok=True)
        with locked(self._lock):
            if (position := self._position() if self._file else None) is None:
                position = self._open_existing()
            if position is None:
                for stale in self._folder.glob(f"{self._path.stem}-*"):
                    stale.unlink(missing_ok=True)
                # A new name, or whoever still has the old file open would take this one's journal.
                name = f"{self._path.stem}-{secrets.token_hex(8)}.sqlite3"
                self._connect(self._folder / name, "rwc")
                self._database.executescript(f"BEGIN; {self.SCHEMA} {PROGRESS} COMMIT;")
            self._catch_up(position or 0)

    def _open_existing(self) -> int | None:
        """How far the stored index has read the log. None if there is none that fits the log."""
        import sqlite3

        for file in self._folder.glob(f"{self._path.stem}-*.sqlite3"):
            with suppress(sqlite3.DatabaseError):
                self._connect(file, "rw")
                return self._position()
        self._file = None
        return None

    def _connect(self, file: Path | None, mode: str) -> None:
        import sqlite3

        self._file = file
        self._database: sqlite3.Connection = sqlite3.connect(
            f"{file.absolute().as_uri()}?mode={mode}" if file else ":memory:",
            timeout=BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        self._resources.callback(self._database.close)
        self._database.executescript("PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY")

    def _position(self) -> int | None:
        ((position, mark),) = self._database.execute("SELECT * FROM progress").fetchall()
        return int(position) if mark == self._mark(position) else None

    def _mark(self, position: int) -> str:
        """A copy of either file has another inode, and a power cut can cost a log its end."""
        start = max(position - CHECKED_BYTES, 0)
        inodes = os.fstat(self._log).st_ino, self._file and self._file.stat().st_ino
        made = repr((VERSION, FORMAT, self.SCHEMA, inodes)).encode()
        return hashlib.sha256(made + os.pread(self._log, position - start, start)).hexdigest()

    def _catch_up(self, position: int) -> None:
        end = self._settled_end()
        with open(self._log, "rb", closefd=False) as file:
            file.seek(position)
            while lines := _whole_lines(file, end):
                with self._transaction():
                    self.add(self._parsed(lines, position))
                    position += sum(map(len, lines))
                    query = "UPDATE progress SET position = :position, mark = :mark"
                    self.rows(query, position=position, mark=self._mark(position))

    def _settled_end(self) -> int:
        """A stored index never looks at a line again, so it takes only those that will stay."""
        if not self._file:
            return os.fstat(self._log).st_size
        # Over NFS, the end of a line that is being written can arrive before its start.
        fcntl.flock(self._log, fcntl.LOCK_SH)
        try:
            end = os.fstat(self._log).st_size
        finally:
            fcntl.flock(self._log, fcntl.LOCK_UN)
        os.fsync(self._log)  # Or a power cut could spare the index, and leave holes in the log.
        return end

    def _parsed(self, lines: list[bytes], start: int) -> Iterator[Line]:
        for line in lines:
            self.work.give_way(holds_lock=True)
            if record := parse_line(line, self._path):
                yield Line(record, start, len(line))
            start += len(line)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._is_writing = True
        try:
            with self._database:
                self._database.execute("BEGIN IMMEDIATE")
                yield
        finally:
            self._is_writing = False


def _whole_lines(file: BinaryIO, end: int) -> list[bytes]:
    """The next batch."""
    lines, left, size = [], end - file.tell(), 0
    while size < BATCH_BYTES and (line := file.readline(max(left - size, 0))).endswith(b"\n"):
        lines.append(line)
        size += len(line)
    return lines
