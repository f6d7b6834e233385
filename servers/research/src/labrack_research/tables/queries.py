"""What a worker does for `table_preview` and `table_query`."""

import json
import re
import resource
from functools import partial
from itertools import groupby, pairwise
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from labrack_research.tables.grouping import grouped_in_parts
from labrack_research.tables.saving import save
from labrack_research.tables.used_columns import used_columns
from labrack_shared import Forbidden, InvalidInput
from labrack_shared.formatting import shorten
from labrack_shared.tables.engine import Engine
from labrack_shared.tables.sql import identifier

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

OTHER_KEYS_BYTES = 1000
MAX_CELL_SHOWN, MAX_NAME_SHOWN = 8000, 1000
COLUMNS_PREVIEWED = 40
JSON_TYPES = {"boolean", "tinyint", "smallint", "integer", "bigint", "hugeint", "float", "double"}
JSON_TYPES |= {"utinyint", "usmallint", "uinteger", "ubigint"}
NESTED_TYPES = {"list", "array", "struct", "map"}
# These run SQL that they are given as a value, or change how it is parsed.
RUNS_SQL = re.compile(r"query(_table)?|json_execute\w+|\w+_(external_resource|grammar)\w*")
# DuckDB's parser takes these for spaces, and its tokenizer for letters.
ODD_SPACE = re.compile("[\u00a0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff]")
# JavaScript clients round larger integers as they parse them.
MAX_EXACT = 2**53


def preview(request: dict[str, Any], rows: int) -> dict[str, Any]:
    engine = Engine(request, preview=True)
    ((name, source),) = engine.sources.items()
    table = identifier(name)

    def describe(database: "DuckDBPyConnection") -> dict[str, Any]:
        relation = database.sql(f"FROM {table}")
        shown = relation.columns[:COLUMNS_PREVIEWED]
        counting = "".join(f", count({identifier(column)})" for column in shown)
        total, *counts = database.execute(f"SELECT count(*){counting} FROM {table}").fetchall()[0]
        return {
            "row_count": total,
            "column_count": len(source.scan.names),
            "columns": shown,
            "types": [str(type_) for type_ in relation.types[:COLUMNS_PREVIEWED]],
            "missing": {c: total - n for c, n in zip(shown, counts, strict=True) if n < total},
            "rows": _first_rows(relation, rows, COLUMNS_PREVIEWED),
        }

    found = engine.run(describe, choose=lambda _, __, names: range(len(names))[:COLUMNS_PREVIEWED])
    notes = engine.notes
    if found["column_count"] > COLUMNS_PREVIEWED:
        notes.append(f"{COLUMNS_PREVIEWED} columns are shown; the query DESCRIBE {table} has all.")
    if source.scan.format:
        found["format"] = source.scan.format
    if source.scan.meanings:
        found["meanings"] = _meanings(source.scan.names, source.scan.meanings)
    if source.sheets:
        found |= {"sheet": source.sheet, "sheets": source.sheets}
    if len(source.blocks) > 1:
        found |= {"block": source.block, "blocks": source.describe_blocks()}
    return {"table": name, **found, "notes": notes}


def _meanings(names: list[str], meanings: list[str]) -> dict[str, str]:
    """Neighbours of one meaning, such as a set's genes, share an entry."""
    found = {}
    for meaning, alike in groupby(zip(names, meanings, strict=False), itemgetter(1)):
        first, *others = (name for name, _ in alike)
        found[f"{first} to {others[-1]}" if others else first] = meaning
    return found


def query(
    request: dict[str, Any], sql: str, output: str | None, max_bytes: int, is_for_model: bool
) -> dict[str, Any]:
    """Write the result to `output`, and return the first rows that fit in `max_bytes`."""
    engine, disk = Engine(request), request["limits"]["disk"]
    resource.setrlimit(resource.RLIMIT_FSIZE, (disk, disk))

    def answer(database: "DuckDBPyConnection") -> dict[str, Any]:
        # Kept as a table, so that the reply and the file hold the same rows.
        result = "labrack_result"
        select = _one_select(database, sql)
        is_wide = any(source.is_wide for source in engine.sources.values())
        parts = grouped_in_parts(database, select) if is_wide else None
        database.sql(parts or select).create(result)
        (total,) = database.sql(f"SELECT count(*) FROM {result}").fetchall()[0]
        relation = database.table(result)
        columns, room = relation.columns, max_bytes - OTHER_KEYS_BYTES - _size(engine.notes)
        # DuckDB names a sum over many columns by them all.
        columns = [shorten(name, MAX_NAME_SHOWN) for name in columns] if is_for_model else columns
        width, rows = len(columns), _rows_within(relation, columns, room)
        if is_for_model and not rows and (total or _size(columns) > room):
            columns = columns[:COLUMNS_PREVIEWED]
            rows = _rows_within(relation, columns, room) if len(columns) < width else []
        found = {"columns": columns, "rows": rows, "row_count": total, "notes": engine.notes}
        found["cuts"] = [f"columns: {len(columns)} of {width} items shown"] * (len(columns) < width)
        return found | {"file_notes": save(database, result, output) if output else []}

    pivots = bool(re.search(r"(?i)\bpivot(_wider)?\b", sql))
    return engine.run(answer, output, partial(used_columns, sql, engine.sources), pivots)


def _size(value: object) -> int:
    return len(json.dumps(value))


def _rows_within(relation: "DuckDBPyRelation", columns: list[str], room: int) -> list[Any]:
    """As many rows of these first columns as fit in `room` bytes beside their names."""
    left, rows = room - _size(columns), []
    # A cell takes at least 3 bytes of JSON, so no more rows than this can fit.
    most = left // (3 * len(columns))
    for row in _first_rows(relation, most, len(columns), room) if most > 0 else ():
        if (left := left - _size(row) - 2) < 0:
            break
        rows.append(row)
    return rows


def _one_select(database: "DuckDBPyConnection", sql: str) -> str:
    statements = database.extract_statements(sql)
    types = [statement.type.name for statement in statements]
    if types in (["SELECT"], ["MULTI"]) and (write := _hidden_write(sql)):
        types = [write]
    if types == ["MULTI"]:
        # A PIVOT, or a statement that holds one. Only a query is valid in brackets.
        return f"FROM (\n{sql.strip().rstrip(';')}\n)"
    if not types:
        raise InvalidInput("The query is empty.", "Give one SELECT statement.")
    if types != ["SELECT"]:
        raise Forbidden(
            f"Tables are read-only, and a query is one SELECT; this is {', '.join(types[:5])}.",
            "To keep a result, pass save_as.",
        )
    return sql


def _hidden_write(sql: str) -> str | None:
    """A SELECT can hold `COPY ... TO`, and DuckDB may write every file that it may read."""
    import duckdb

    sql = ODD_SPACE.sub(" ", sql)
    text = sql.encode()
    tokens = [*duckdb.tokenize(sql), (len(text), None)]
    words = [
        (text[start:end].decode().strip().lower(), token == duckdb.token_type.keyword)
        for (start, token), (end, _) in pairwise(tokens)
        if token != duckdb.token_type.comment
    ]
    has_copy = False
    for (word, is_keyword), (following, _) in pairwise(words):
        has_copy |= is_keyword and word == "copy"
        if has_copy and following == "to":
            return "COPY"
        if following.startswith("(") and RUNS_SQL.fullmatch(name := word.strip("\"'")):
            return f"{name}()"
    return None


def _first_rows(
    relation: "DuckDBPyRelation", count: int, width: int, longest: int = MAX_CELL_SHOWN
) -> list[Any]:
    """Rows as JSON values."""
    types = [type_.id for type_ in relation.types[:width]]
    cells = ", ".join(map(partial(_cell_sql, longest), map(identifier, relation.columns), types))
    rows = relation.limit(count).project(cells).fetchall()
    return [list(map(_as_json, row, types)) for row in rows]


def _as_json(cell: Any, type_id: str) -> Any:
    if type_id in NESTED_TYPES and cell is not None:
        return json.loads(cell, parse_int=lambda digits: _as_json(int(digits), "bigint"))
    return str(cell) if isinstance(cell, int) and abs(cell) > MAX_EXACT else cell


def _cell_sql(longest: int, column: str, type_id: str) -> str:
    if type_id in JSON_TYPES:
        return column
    if type_id == "decimal":
        return f"{column}::DOUBLE"
    if type_id in NESTED_TYPES:
        too_long = f"length(to_json({column})) > {longest}"
        cut = f"to_json(left({column}::VARCHAR, {longest}))"
        return f"CASE WHEN {too_long} THEN {cut} ELSE to_json({column}) END"
    return f"left({column}::VARCHAR, {longest})"
