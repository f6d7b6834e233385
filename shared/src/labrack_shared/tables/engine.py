"""A DuckDB that holds the named tables and can reach nothing else. It runs in a worker."""

import errno
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from labrack_shared.errors import ExecutionFailed, Forbidden, InvalidInput, LimitExceeded
from labrack_shared.tables.columns import Column, identifier, literal, shapes_query, typed_columns
from labrack_shared.tables.source import ReadMode, Source, TableSelection, Thresholds

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# DuckDB counts only its buffers; the rest of the process needs room too.
BUFFER_SHARE = 0.4
THRESHOLDS = Thresholds()

T = TypeVar("T")


class Engine:
    def __init__(
        self, request: dict[str, Any], preview: bool = False, sizes: Thresholds = THRESHOLDS
    ) -> None:
        self._limits = request["limits"]
        self.sources: dict[str, Source] = {}
        disk_left = self._limits["disk"]
        for name, (file, options) in request["sources"].items():
            selection = TableSelection(**options)
            self.sources[name] = Source(Path(file), selection, disk_left, sizes, preview)
            disk_left -= self.sources[name].unzipped_bytes

    @property
    def notes(self) -> list[str]:
        several = len(self.sources) > 1
        return [
            f"{name}: {note}" if several else note
            for name, source in self.sources.items()
            for note in source.notes
        ]

    def run(self, work: Callable[["DuckDBPyConnection"], T], output: str | None = None) -> T:
        """Do `work` on the tables, again in a slower mode if a large file turns out irregular."""
        import duckdb

        mode = ReadMode.SAMPLED
        while True:
            try:
                with self._connect(mode, output) as database:
                    return work(database)
            except duckdb.OutOfMemoryException:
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
            except duckdb.Error as error:
                mode = self._next_mode(mode, error)

    def _next_mode(self, mode: ReadMode, error: Exception) -> ReadMode:
        """The mode for the next try. Raises the user's error if no other mode can help."""
        message = str(error)
        if os.strerror(errno.EFBIG) in message:
            raise LimitExceeded(
                f"The result is over {self._limits['disk'] // 10**6} MB, the limit.",
                "Select fewer rows or columns.",
            ) from None
        for source in self.sources.values():
            if not re.search(rf"\b{re.escape(source.scanned.name)}\b", message):
                continue
            if source.can_fall_back:
                return ReadMode.ROW_BY_ROW
            cause = re.split(r"\n\s*\n|Possible (?:fix|Solution)", message)[0][:500]
            cause = cause.replace(source.scanned.name, source.path)
            raise InvalidInput(f"{source.path} cannot be read. {cause}") from None
        is_misspelt = re.search("not found|does not exist|Parser Error", message)
        in_place = any(source.is_in_place for source in self.sources.values())
        if in_place and mode == ReadMode.SAMPLED and not is_misspelt:
            return ReadMode.FULL_SCAN
        tables = ", ".join(map(identifier, self.sources))
        raise ExecutionFailed(
            message[:1000],
            f"The tables are: {tables}. table_preview shows their columns and types.",
            details={"notes": self.notes} if self.notes else None,
        ) from None

    def _connect(self, mode: ReadMode, output: str | None) -> "DuckDBPyConnection":
        import duckdb

        scans = {
            name: source.scan(mode if source.can_fall_back else min(mode, ReadMode.FULL_SCAN))
            for name, source in self.sources.items()
        }
        allowed = [source.scanned.name for source in self.sources.values()]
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
            SET enable_external_access = false;
            SET lock_configuration = true""")
        for name, source in self.sources.items():
            sampled = source.is_in_place and mode == ReadMode.SAMPLED
            select = _typed_select(database, source, scans[name], sampled)
            database.execute(f"CREATE VIEW {identifier(name)} AS {select}")
        return database


def _typed_select(database: "DuckDBPyConnection", source: Source, scan: str, sampled: bool) -> str:
    if source.is_parquet:
        return f"FROM {scan}"
    columns = [Column(name) for name in source.names]
    sample_rows = max(100, source.thresholds.sample_cells // len(columns))
    seen = f"(FROM {scan} LIMIT {sample_rows})" if sampled else scan
    found = database.execute(shapes_query(seen, len(columns))).fetchall()
    for at, shape, count, example, casts in found:
        column = columns[at]
        column.counts[shape], column.examples[shape] = count, example
        # Rows that were not seen may hold thousands separators.
        column.is_castable &= not sampled and (casts or shape == "missing")
    expressions, notes = typed_columns(columns, source.selection.decimal, source.delimiter, sampled)
    source.notes += notes
    return f"SELECT {', '.join(expressions)} FROM {scan}"


def export(request: dict[str, Any], target: str) -> list[str]:
    """Write the request's one table to a file, and return the notes."""
    engine = Engine(request)
    (name,) = engine.sources
    copy = f"COPY {identifier(name)} TO {literal(target)} (USE_TMP_FILE false)"
    engine.run(lambda database: database.execute(copy), target)
    return engine.notes
