"""The table tools."""

import posixpath
import secrets
from importlib.metadata import version
from typing import Annotated, Any, Literal

from pydantic import Field

from labrack_research.tables import queries
from labrack_research.tables.naming import name_tables, table_name
from labrack_research.tables.running import run_query
from labrack_research.tables.saving import FORMATS
from labrack_shared import Call, InvalidInput, LimitExceeded, Rows, Toolset, normal_path
from labrack_shared.call_limits import READS_TABLES
from labrack_shared.files import require_in_session
from labrack_shared.replies import BUDGET, RESULTS_FOLDER, wanted_whole, whole_limit
from labrack_shared.tables import TableSelection
from labrack_shared.tables.reading import run_on_tables
from labrack_shared.tables.selection import ColumnType, DateOrder

mcp = Toolset()

MAX_SQL = 100_000


@mcp.tool(read_only=True, limit=READS_TABLES)
def table_preview(
    call: Call,
    path: str,
    sheet: str | None = None,
    block: int | None = None,
    header_row: int | None = None,
    decimal: Literal[".", ","] | None = None,
    data_rows: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    dates: DateOrder | None = None,
    types: dict[str, ColumnType] | None = None,
    rows: Annotated[int, Field(ge=0, le=200)] = 8,
) -> dict[str, Any]:
    """Columns, types and first rows of a CSV, TSV, Excel, Parquet, VCF, BED, GFF or like file
    (gzipped too), with its sheets and blocks. `notes` says what was skipped or assumed, and which
    argument changes that.

    Args:
        block: Which of several tables in a file or sheet, from 1.
        header_row: Line of the column names, if misjudged; 0 for none.
        decimal: The decimal mark, if ambiguous.
        data_rows: Exactly which lines are data, as "5-20" or "5-".
        types: By column name.
    """
    options = (sheet, block, header_row, decimal, data_rows, delimiter, encoding, dates, types)
    tables = {table_name(path): TableSelection(path, *options)}
    found = run_on_tables(call, f"Reading {path}", queries.preview, tables, rows=rows)
    return {"path": normal_path(path), **found}


@mcp.tool(destructive=True, role="reader", limit=READS_TABLES)
def table_query(
    call: Call,
    sql: str,
    paths: list[str] | None = None,
    sheet: str | None = None,
    block: int | None = None,
    header_row: int | None = None,
    decimal: Literal[".", ","] | None = None,
    data_rows: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    dates: DateOrder | None = None,
    types: dict[str, ColumnType] | None = None,
    tables: dict[str, Any] | None = None,
    save_as: str | None = None,
) -> dict[str, Any]:
    """Run one DuckDB SELECT over table files, read as table_preview reads them. A table is named
    by its file's stem: data/de-1.csv is "de-1". A long result is saved whole.

    Args:
        tables: For options per table: {name: {path, sheet, block, ...}}.
        save_as: A .csv, .tsv, .xlsx or .parquet file for the result.
    """
    if len(sql) > MAX_SQL:
        raise LimitExceeded(f"A query has at most {MAX_SQL} characters.")
    name = save_as or f"{RESULTS_FOLDER}/table_query-{secrets.token_hex(4)}.csv"
    target = call.files.output_path(name)
    require_in_session(call.files.recorded_path(target))
    suffix = posixpath.splitext(target)[1].lower()
    if suffix not in FORMATS:
        raise InvalidInput(f"save_as must end in {', '.join(FORMATS)}.")
    reading = (sheet, block, header_row, decimal, data_rows, delimiter, encoding, dates, types)
    selections = [TableSelection(path, *reading) for path in paths or ()]
    named = name_tables(selections, tables or {})
    if target in (normal_path(selection.path) for selection in named.values()):
        raise InvalidInput(f"save_as would replace {target}, which the query reads.")
    output = call.scratch / f"result{suffix}"
    # A program gets all rows or an error, so it needs no file that it did not ask for.
    needs_file = save_as or not wanted_whole()
    max_bytes = whole_limit.get() or BUDGET  # The worker sends no more rows than could be shown.
    options = {"sql": sql, "output": output.name if needs_file else None, "max_bytes": max_bytes}
    call.step.used("duckdb", version("duckdb"))
    result = run_query(call, named, **options)
    cuts = result.pop("cuts")
    total, notes = result["row_count"], result["notes"] + result.pop("file_notes")

    def save() -> dict[str, Any]:
        return {"path": call.files.copy_in(output, target, replace=bool(save_as)), "notes": notes}

    def when_cut(shown: int) -> dict[str, Any]:
        if not needs_file:
            too_many = f"The result's {total:,} rows are too many to return."
            raise LimitExceeded(too_many, "Pass save_as, and read that file.")
        cut = cuts + [f"rows: {shown} of {total} items shown"] * (shown < total)
        return {"truncated": {"cut": cut, "full_result": target}} | ({} if is_saved else save())

    is_saved = save_as or cuts
    result["rows"] = Rows(result["rows"], total=total, when_cut=when_cut)
    return dict(result) | (save() if is_saved else {}) | (when_cut(total) if cuts else {})
