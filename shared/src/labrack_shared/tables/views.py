"""A source's typed columns, as a view in DuckDB."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from labrack_shared.tables.columns import Typing, bare_number_sql, typed_selects
from labrack_shared.tables.dates import is_order_open
from labrack_shared.tables.numbers import needs_hints
from labrack_shared.tables.profile import Column, profile
from labrack_shared.tables.slices import cut, may_have_commas
from labrack_shared.tables.source import Source
from labrack_shared.tables.sql import identifier

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def create_view(
    database: "DuckDBPyConnection", name: str, source: Source, places: Sequence[int], sampled: bool
) -> list[str]:
    """With the columns at these places, typed as they are beside all others. Returns notes."""
    notes: list[str] = []
    if source.file.is_parquet:
        selects = [_parquet_select(source, places)]
    else:
        selects, notes = _typed_selects(database, source, places, sampled)
    if len(selects) > 1:
        # Stored one by one, since typing a column takes several times the memory of reading it.
        database.execute("CREATE SCHEMA IF NOT EXISTS labrack")
        tables = [f"labrack.{source.file.file.stem}_{n}" for n in range(len(selects))]
        for table, select in zip(tables, selects, strict=True):
            database.execute(f"CREATE TABLE {table} AS {select}")
        selects = [f"FROM {_side_by_side(tables)}"]
    database.execute(f"CREATE VIEW {identifier(name)} AS {selects[0]}")
    return notes


def _side_by_side(tables: Sequence[str]) -> str:
    """By halves, since DuckDB plans each join anew with all the columns under it."""
    if not (half := len(tables) // 2):
        return tables[0]
    return f"({_side_by_side(tables[:half])} POSITIONAL JOIN {_side_by_side(tables[half:])})"


def _given_types(source: Source) -> dict[int, str]:
    given = {name.lower(): kind for name, kind in (source.selection.types or {}).items()}
    names = (name.lower() for name in source.scan.names if given)
    return source.scan.types | {at: given[name] for at, name in enumerate(names) if name in given}


def _parquet_select(source: Source, places: Sequence[int]) -> str:
    cells = list(map(identifier, source.scan.names))
    for at, kind in _given_types(source).items():
        type_ = "VARCHAR" if kind == "text" else "DOUBLE"
        cells[at] = f"TRY_CAST({cells[at]} AS {type_}) AS {cells[at]}"
    return f"SELECT {', '.join(cells[at] for at in places)} FROM {source.scan.sql}"


def _typed_selects(
    database: "DuckDBPyConnection", source: Source, places: Sequence[int], sampled: bool
) -> tuple[list[str], list[str]]:
    scan, types = source.scan, _given_types(source)

    def profiled(places: Sequence[int]) -> dict[str, list[Column]]:
        parts = {}
        for rows, part in cut(scan, source.file, places).items():
            if numbers := [bare_number_sql(at) for at in part if types.get(at) == "number"]:
                rows = f"(SELECT * REPLACE ({', '.join(numbers)}) FROM {rows})"
            parts[rows] = [Column(at, scan.names[at]) for at in part]
            unknown = [column for column in parts[rows] if types.get(column.at) != "text"]
            if sampled:
                count = max(100, source.file.sizes.sample_cells // len(scan.names))
                profile(database, f"(FROM {rows} LIMIT {count})", unknown, is_sample=True)
                unknown = list(filter(_needs_all_rows, unknown))
            profile(database, rows, unknown, is_sample=False)
        return parts

    parts = profiled(places)
    known = [column for columns in parts.values() for column in columns]
    if len(known) < len(scan.names) and _needs_other_columns(source, known):
        whole, wanted = profiled(range(len(scan.names))), set(places)
        known = [column for columns in whole.values() for column in columns]
        parts = {
            rows: kept for rows in whole if (kept := [c for c in whole[rows] if c.at in wanted])
        }
    typing = Typing(source.selection, scan.delimiter, bool(scan.format), types)
    return typed_selects(parts, known, typing)


def _needs_all_rows(column: Column) -> bool:
    """A later 13/01/2024 would settle an order, and a later 4.1 what 4.10 is."""
    return is_order_open(column) or (column.may_be_numbering and column.is_uneven)


def _needs_other_columns(source: Source, columns: Sequence[Column]) -> bool:
    """Those may show the order of a date, or the decimal mark: 1.234 beside 0,5 is thousands."""
    if any(map(is_order_open, columns)):
        return True
    if not any(map(needs_hints, columns)):
        return False
    return source.scan.delimiter == ";" or may_have_commas(source.scan, source.file)
