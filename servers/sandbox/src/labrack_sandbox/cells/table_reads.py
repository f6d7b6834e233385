"""The tables that one run of code reads. They are parsed outside its box, and sent in parts."""

import asyncio
import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from importlib.metadata import version
from pathlib import PurePosixPath
from typing import BinaryIO, TypeVar

from labrack_shared import Call, InvalidInput
from labrack_shared.call_limits import READS_TABLES
from labrack_shared.formatting import first_few
from labrack_shared.history.table_readings import TableReader, selection_of
from labrack_shared.paths import LAB, OWN, SANDBOX_MOUNT
from labrack_shared.protocol.jobs import Json

T = TypeVar("T")

MAX_NOTES = 20


def _in_lab(call: Call, path: object) -> Json:
    """The `path` for a lab folder's file that a link has led code to by its path on the host."""
    if isinstance(path, str) and not path.startswith((f"{SANDBOX_MOUNT}/", f"{OWN}/", f"{LAB}/")):
        for name, root in call.workspace.lab.roots.items():
            if (real := PurePosixPath(path)).is_relative_to(root):
                return {"path": f"{LAB}/{name}/{real.relative_to(root)}"}
    return {}


class TableReads:
    """It has a thread of its own, in which a read that was abandoned ends before the next."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._thread: ThreadPoolExecutor | None = None
        self._abandoned = threading.Event()
        self._reader: TableReader | None = None
        self._lines: BinaryIO | None = None
        self._paths_by_note: dict[str, dict[str, None]] = {}

    @property
    def notes(self) -> list[str]:
        """For the reply. A loop over many files would repeat each."""
        notes = [f"{first_few([*paths], 1)}: {note}" for note, paths in self._paths_by_note.items()]
        if more := len(notes[MAX_NOTES:]):
            notes[MAX_NOTES:] = [f"{more} more notes are in the tables' attribute `notes`."]
        return notes

    async def read(self, arguments: Json) -> Json:
        """What the history keeps of the reading. `next_line` gives the reading itself."""
        async with self._call.turn(READS_TABLES):
            return await self._do(partial(self._read, arguments))

    async def next_line(self) -> Json | None:
        return await self._do(self._next_line)

    async def aclose(self) -> None:
        if self._thread:
            self._abandoned.set()
            closing = self._thread.submit(self._close)
            self._thread.shutdown(wait=False)
            await asyncio.shield(asyncio.wrap_future(closing))

    async def _do(self, work: Callable[[], T]) -> T:
        self._thread = self._thread or ThreadPoolExecutor(1, "tables")
        try:
            return await asyncio.wrap_future(self._thread.submit(copy_context().run, work))
        except asyncio.CancelledError:
            self._abandoned.set()
            raise

    def _read(self, arguments: Json) -> Json:
        self._abandoned.clear()
        self._close_lines()
        call = self._call
        selection = selection_of(arguments | _in_lab(call, arguments.get("path")))
        path, files = selection.path, call.files.unwatched()
        files.open(path).close()
        # As a read by the code itself, so that a file which it has just written is no input.
        call.step.code_read([(time.time(), files.recorded_path(path))])
        call.step.used("duckdb", version("duckdb"))
        self._reader = self._reader or TableReader(
            call.scratch / "tables", call.settings.tables, self._abandoned
        )
        # A reading that passed the quota would end all the user's interpreters.
        room = files.quota.room() // READS_TABLES.per_user
        reading = self._reader.read(selection, partial(files.pin, path), room)
        self._lines = reading.file.open("rb")
        reading.file.unlink()
        for note in reading.notes:
            self._paths_by_note.setdefault(note, {})[path] = None
        return {"source": reading.source_sha256, "reading": reading.sha256}

    def _next_line(self) -> Json | None:
        if self._lines is None:
            raise InvalidInput("No table is being read.")
        if line := self._lines.readline():
            return dict(json.loads(line))
        self._close_lines()
        return None

    def _close_lines(self) -> None:
        if self._lines:
            self._lines.close()
            self._lines = None

    def _close(self) -> None:
        self._close_lines()
        if self._reader:
            self._reader.close()
