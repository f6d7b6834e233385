"""A DuckDB that holds the named tables and can reach nothing else. It runs in a worker."""

import difflib
import errno
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from labrack_shared.errors import ExecutionFailed, Forbidden, InvalidInput, LimitExceeded
from labrack_shared.tables.dates import NOT_A_DATE
from labrack_shared.tables.memory import limit_resident_memory
from labrack_shared.tables.scans import Irregular
from labrack_shared.tables.selection import TableSelection
from labrack_shared.tables.slices import is_sliced, slice_files
from labrack_shared.tables.source import Source
from labrack_shared.tables.sql import identifier, literal
from labrack_shared.tables.table_file import MAX_COLUMNS, Thresholds
from labrack_shared.tables.views import create_view

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# DuckDB counts only its buffers; the rest of the process needs room too.
BUFFER_SHARE = 0.4
# It also counts what it reserves for each column of a result, and mostly never touches.
RESERVED_PER_COLUMN = 200_000
THRESHOLDS = Thresholds()

# These take time by the square of a query's width.
SLOW_OPTIMIZERS = "statistics_propagation,projection_placement,aggregate_function_rewriter"

T = TypeVar("T")
Chooser = Callable[["DuckDBPyConnection", str, list[str]], Iterable[int] | None]
"""Given a wide table's name and columns: the places of those that may be used, or None for all."""


class Engine:
    def __init__(
        self, request: dict[str, Any], preview: bool = False, sizes: Thresholds = THRESHOLDS
    ) -> None:
        self._limits = request["limits"]
        self.sources: dict[str, Source] = {}
        self._column_notes: dict[str, list[str]] = {}
        self._is_sampling = True
        """Whether a large file's types come from its first rows."""
        disk_left = self._limits["disk"]
        for name, (file, options) in request["sources"].items():
            selection = TableSelection(**options)
            self.sources[name] = Source(Path(file), selection, disk_left, sizes, preview)
            disk_left -= self.sources[name].file.unzipped_bytes

    @property
    def notes(self) -> list[str]:
        several = len(self.sources) > 1
        return [
            f"{name}: {note}" if several else note
            for name, source in self.sources.items()
            for note in source.scan.notes + self._column_notes.get(name, [])
        ]

    def run(
        self,
        work: Callable[["DuckDBPyConnection"], T],
        output: str | None = None,
        choose: Chooser | None = None,
        makes_columns: bool = False,
    ) -> T:
        """Do `work` on the tables, again and more slowly if a large file turns out irregular.

        A wide table has only its first column and those that `choose` gives. Work that
        `makes_columns`, as a PIVOT does, is tried again as a wide one if it runs out of memory.
        """
        import duckdb

        made = 0
        while True:
            try:
                with self._connect(output) as database:
                    places = {name: self._places(database, name, choose) for name in self.sources}
                    if (width := made + sum(map(len, places.values()))) > THRESHOLDS.wide_columns:
                        self._allow_for(database, width)
                    database.execute("SET lock_configuration = true")
                    if self._create_views(database, places):
                        return work(database)
            except duckdb.OutOfMemoryException:
                if makes_columns and not made:
                    made = MAX_COLUMNS
                    continue
                raise LimitExceeded(
                    f"The query needs more than its {self._limits['memory'] // 10**6} MB of "
                    f"memory or {self._limits['disk'] // 10**6} MB of disk.",
                    "Select fewer rows or columns.",
                ) from None
            except duckdb.PermissionException:
                raise Forbidden(
                    "A query can read only the tables that `paths` names.",
                    f"The tables are: {', '.join(self.sources)}.",
                ) from None
            except Exception as error:
                self._check_size(error)
                if not isinstance(error, duckdb.Error):
                    raise
                self._prepare_retry(error)

    def _check_size(self, error: Exception) -> None:
        if os.strerror(errno.EFBIG) in str(error):
            raise LimitExceeded(
                f"The result is over {self._limits['disk'] // 10**6} MB, the limit.",
                "Select fewer rows or columns.",
            ) from None

    def _prepare_retry(self, error: Exception) -> None:
        """Raises the user's error if no slower reading can help."""
        message = str(error)
        for source in self.sources.values():
            if not re.search(rf"\b{re.escape(source.scan.file.name)}\b", message):
                continue
            if source.can_fall_back:
                source.fall_back()
                return
            cause = re.split(r"\n\s*\n|Possible (?:fix|Solution)", message)[0][:500]
            cause = cause.replace(source.scan.file.name, source.path)
            raise InvalidInput(f"{source.path} cannot be read. {cause}") from None
        is_misspelt = re.search("not found|does not exist|Parser Error", message)
        if any(map(self._is_sampled, self.sources.values())) and not is_misspelt:
            self._is_sampling = False
            return
        if NOT_A_DATE in message:
            problem = message.removeprefix("Invalid Input Error: ")[:200]
            raise InvalidInput(f"{problem}.", "Pass another order as `dates`.") from None
        tables = ", ".join(map(identifier, self.sources))
        raise ExecutionFailed(
            message[:1000],
            f"{self._guess(message)}The tables are: {tables}. "
            "table_preview shows their columns and types.",
            details={"notes": self.notes} if self.notes else None,
        ) from None

    def _guess(self, message: str) -> str:
        """DuckDB suggests only the columns that it was given."""
        missing = re.search('column (?:named )?"(.+?)"', message)
        names = [name for s in self.sources.values() if s.is_wide for name in s.scan.names]
        close = difflib.get_close_matches(missing[1], names) if missing else []
        return f"Columns with like names: {', '.join(close)}. " if close else ""

    def _is_sampled(self, source: Source) -> bool:
        is_streamed = source.scan.is_in_place or bool(source.scan.format)
        # Checking a sampled column takes a pattern of its own, and so time and memory.
        is_wide = source.is_wide and source.file.fits_in_memory
        is_streamed &= not is_wide and not is_sliced(source.scan, source.file)
        return self._is_sampling and source.file.is_large and is_streamed

    def _connect(self, output: str | None) -> "DuckDBPyConnection":
        import duckdb

        allowed = [source.scan.file.name for source in self.sources.values()]
        for source in self.sources.values():
            allowed += [file.name for file in slice_files(source.scan, source.file)]
        allowed += [output] if output else []
        database = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "memory_limit": f"{int(BUFFER_SHARE * self._limits['memory'])}B",
                "threads": min(self._limits["threads"], os.cpu_count() or 1),
                "temp_directory": "spill",
                "max_temp_directory_size": f"{self._limits['disk']}B",
            }
        )
        database.execute(f"""
            SET enable_progress_bar = false;
            SET allowed_paths = [{", ".join(map(literal, allowed))}];
            SET enable_external_access = false""")
        return database

    def _allow_for(self, database: "DuckDBPyConnection", width: int) -> None:
        limit_resident_memory(self._limits["memory"])
        buffers = int(BUFFER_SHARE * self._limits["memory"]) + width * RESERVED_PER_COLUMN
        database.execute(f"SET memory_limit = '{buffers}B'")
        database.execute(f"SET disabled_optimizers = '{SLOW_OPTIMIZERS}'")

    def _places(
        self, database: "DuckDBPyConnection", name: str, choose: Chooser | None
    ) -> Sequence[int]:
        source = self.sources[name]
        if source.file.is_parquet and not source.scan.names:
            source.scan.names = database.sql(f"FROM {source.scan.sql}").columns
            source.file.check_width(len(source.scan.names))
        names = source.scan.names
        chosen = choose(database, name, names) if choose and source.is_wide else None
        return range(len(names)) if chosen is None else sorted({0, *chosen})

    def _create_views(
        self, database: "DuckDBPyConnection", places: dict[str, Sequence[int]]
    ) -> bool:
        """False if a file had to be read anew, which may have given it other columns."""
        for name, source in self.sources.items():
            try:
                sampled = self._is_sampled(source)
                self._column_notes[name] = create_view(
                    database, name, source, places[name], sampled
                )
            except Irregular as error:
                if not source.can_fall_back:
                    raise InvalidInput(f"{source.path} cannot be read. {error}") from None
                source.fall_back()
                return False
        self._check_typed_names()
        return True

    def _check_typed_names(self) -> None:
        """One `types` may serve several tables, so each name need be in only one."""
        sources = self.sources.values()
        if not any(source.selection.types for source in sources):
            return
        known = {name.lower(): name for source in sources for name in source.scan.names}
        for name in (name for source in sources for name in source.selection.types or ()):
            if name.lower() not in known:
                some = ", ".join(list(known.values())[:40])
                raise InvalidInput(f"types names no column {name!r}.", f"The columns: {some}.")


def export(request: dict[str, Any], target: str) -> list[str]:
    """Write the request's one table to a file, and return the notes."""
    engine = Engine(request)
    (name,) = engine.sources
    copy = f"COPY {identifier(name)} TO {literal(target)} (USE_TMP_FILE false)"
    engine.run(lambda database: database.execute(copy), target)
    return engine.notes
