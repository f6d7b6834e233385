"""A table as `read_table` gives it to code: in a sandbox, and again in an export's replay.

A reading is a file of JSON lines that numpy and base R decode with no further library. The first
has `columns`, their `kinds` and `notes`. Each further line is a part of the rows:

- `numbers`: row by row, the cells of the columns that are not of `TEXT_KINDS`, as little-endian
  doubles in base64. NULL is NaN, a date counts days from 1970, and other times count microseconds.
- `codes`: likewise the other cells, as 32-bit places in `texts`, counted from 1. NULL is 0.

The history keeps only the hashes of the file and of its reading. So a read takes quota only while
it runs, and purging a file leaves no copy of it behind. An export reads the file again.
"""

import base64
import dataclasses
import errno
import hashlib
import json
import math
import resource
import shutil
import sys
import threading
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from labrack_shared.errors import InvalidInput, LimitExceeded, QuotaExceeded
from labrack_shared.paths import normal_path
from labrack_shared.tables import TableSelection
from labrack_shared.tables.engine import Engine
from labrack_shared.worker import Worker

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from labrack_shared.settings import Tables

FIRST_PART_CELLS, PART_BYTES = 10_000, 1_000_000
MAX_EXACT = 2**53
NO_ROOM = "Your quota has too little room to read this table."
TEXT_KINDS = ("text", "big_integer")
KINDS = {
    "boolean": "boolean",
    **dict.fromkeys(("float", "double", "decimal"), "number"),
    "date": "date",
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"), "timestamp"),
    "timestamp with time zone": "utc_timestamp",
    "interval": "duration",
}
# Kept short: DuckDB takes memory for each step of each column, and some tables are wide.
CELL_SQL = {
    **dict.fromkeys(TEXT_KINDS, "{0}::VARCHAR"),
    **dict.fromkeys(("boolean", "number", "integer"), "{0}"),
    "date": "({0} - DATE '1970-01-01')",
    **dict.fromkeys(("timestamp", "utc_timestamp", "duration"), "epoch_us({0})"),
}


class Reading(NamedTuple):
    file: Path
    sha256: str
    source_sha256: str
    notes: list[str]


class _BigInteger(Exception):
    """A column has an integer that no double holds."""


def selection_of(arguments: dict[str, Any]) -> TableSelection:
    """From the arguments that code gave to `read_table`."""
    # Workers import this module, and would start slower with pydantic.
    from pydantic import TypeAdapter, ValidationError

    names = [field.name for field in dataclasses.fields(TableSelection)]
    options = f"Its options are: {', '.join(names[1:])}."
    if unknown := sorted(arguments.keys() - set(names)):
        raise InvalidInput(f"read_table has no option {unknown[0]!r:.100}.", options)
    try:
        selection = TypeAdapter(TableSelection).validate_python(arguments)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidInput(f"{first['loc'][0]}: {first['msg']}.", options) from None
    return dataclasses.replace(selection, path=normal_path(selection.path))


class TableReader:
    """Makes one reading at a time in `folder`, with one worker for all, until `close`."""

    def __init__(self, folder: Path, limits: "Tables", cancelled: threading.Event) -> None:
        folder.mkdir()
        self._folder, self._limits = folder, limits
        self._worker = Worker(folder, limits.seconds, limits.memory, cancelled)

    def read(
        self, selection: TableSelection, place: Callable[[Path], object], room: int
    ) -> Reading:
        """`place` puts the file at the path that it is given. The rest must fit in `room` bytes."""
        self._remove_all()
        source, target = self._folder / "source0", self._folder / "reading.jsonl"
        request = {
            "sources": {"t": [source.name, dataclasses.asdict(selection)]},
            "limits": self._limits.model_dump(mode="json"),
        }
        try:
            place(source)
            doing = f"Reading {selection.path}"
            arguments = {"request": request, "target": target.name, "room": room}
            found = self._worker.run(doing, write_reading, **arguments)
        except BaseException:
            target.unlink(missing_ok=True)
            raise
        finally:
            self._remove_all(but=target)
        if target.stat().st_size > PART_BYTES:
            self.close()  # The worker would keep the memory that a large table took.
        return Reading(target, **found)

    def close(self) -> None:
        self._worker.close()

    def _remove_all(self, but: Path | None = None) -> None:
        for path in [path for path in self._folder.iterdir() if path != but]:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def write_reading(request: dict[str, Any], target: str, room: int) -> dict[str, Any]:
    """What the worker does. It gives the other fields of a `Reading`."""
    source, _ = request["sources"]["t"]
    disk, source_sha256 = request["limits"]["disk"], _hash(source)

    def write(database: "DuckDBPyConnection", kinds: list[str]) -> None:
        head = {"columns": database.table("t").columns, "kinds": kinds, "notes": engine.notes}
        copies = (path for path in Path().iterdir() if path.name not in (source, target))
        left = room - sum(path.stat().st_size for path in copies)
        with open(target, "wb") as file:
            for line in chain([_line(head)], _parts(database, kinds)):
                if file.tell() + len(line) > disk:
                    raise LimitExceeded(
                        f"The table takes over {disk // 10**6} MB, the limit.",
                        "Select rows or columns with table_query.",
                    )
                if file.tell() + len(line) > left:
                    raise QuotaExceeded(NO_ROOM)
                file.write(line)

    def work(database: "DuckDBPyConnection") -> None:
        kinds = list(map(_kind_of, database.table("t").types))
        if engine.sources["t"].file.is_parquet:
            kinds = _with_odd_times_as_text(database, kinds)
        try:
            write(database, kinds)
        except _BigInteger:
            write(database, _with_big_integers(database, kinds))  # Few need this further scan.

    with _files_within(room):
        engine = Engine(request)
        engine.run(work)
    if _hash(source) != source_sha256:
        raise InvalidInput("The file changed while it was read.", "Close it, and read it again.")
    return {"sha256": _hash(target), "source_sha256": source_sha256, "notes": engine.notes}


@contextmanager
def _files_within(room: int) -> Iterator[None]:
    """Bounds the copies that the reader makes of a file, such as an unzipped one."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    if usual[0] == resource.RLIM_INFINITY or usual[0] > room:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max(room, 0), usual[1]))
    try:
        yield
    except OSError as error:
        if error.errno != errno.EFBIG:
            raise
        raise QuotaExceeded(NO_ROOM) from None
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def _kind_of(type_: Any) -> str:
    is_whole = type_.id.endswith(("int", "integer")) or (
        type_.id == "decimal" and dict(type_.children)["scale"] == 0
    )
    return "integer" if is_whole else KINDS.get(type_.id, "text")


def _with_big_integers(database: "DuckDBPyConnection", kinds: list[str]) -> list[str]:
    tests = {"integer": f"abs({{0}}::DOUBLE) >= {MAX_EXACT}"}
    return _changed_where(database, kinds, tests, "big_integer")


def _with_odd_times_as_text(database: "DuckDBPyConnection", kinds: list[str]) -> list[str]:
    """Those that are infinite, or so far from 1970 that a double loses microseconds."""
    is_odd = "if(isfinite({0}), epoch_us({0})::DOUBLE::HUGEINT <> epoch_us({0}), {0} NOT NULL)"
    tests = dict.fromkeys(("date", "timestamp", "utc_timestamp"), is_odd)
    return _changed_where(database, kinds, tests, "text")


def _changed_where(
    database: "DuckDBPyConnection", kinds: list[str], tests: dict[str, str], other: str
) -> list[str]:
    """`other` for each column in which a cell passes the test of its kind."""
    cells = (tests.get(kind, "false").format(f"#{place}") for place, kind in enumerate(kinds, 1))
    any_passes = ", ".join(f"bool_or({cell})" for cell in cells)
    (found,) = database.execute(f"SELECT {any_passes} FROM t").fetchall()
    return [other if passes else kind for kind, passes in zip(kinds, found, strict=True)]


def _parts(database: "DuckDBPyConnection", kinds: list[str]) -> Iterator[bytes]:
    columns = sorted(enumerate(kinds, 1), key=lambda column: column[1] in TEXT_KINDS)
    selected = (CELL_SQL[kind].format(f"#{place}") for place, kind in columns)
    result = database.execute(f"SELECT {', '.join(selected)} FROM t")
    split = sum(kind not in TEXT_KINDS for kind in kinds)
    integers = [at for at, (_, kind) in enumerate(columns) if kind == "integer"]
    count = 1 + FIRST_PART_CELLS // len(kinds)
    while rows := result.fetchmany(count):
        numbers = [math.nan if cell is None else cell for row in rows for cell in row[:split]]
        if any(abs(cell) >= MAX_EXACT for at in integers for cell in numbers[at::split]):
            raise _BigInteger
        cells = [cell for row in rows for cell in row[split:]]
        places = {text: place for place, text in enumerate(dict.fromkeys([None, *cells]))}
        part = {
            "rows": len(rows),
            "numbers": _packed("d", numbers),
            "codes": _packed("i", list(map(places.__getitem__, cells))),
            "texts": list(places)[1:],
        }
        yield (line := _line(part))
        count = 1 + min(count * PART_BYTES // len(line), 10 * count)


def _packed(type_code: str, values: list[Any]) -> str:
    packed = array(type_code, values)
    if sys.byteorder == "big":
        packed.byteswap()
    return base64.b64encode(packed).decode()


def _line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


def _hash(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
