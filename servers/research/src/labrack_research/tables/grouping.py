"""`SELECT arm, avg(COLUMNS(...)) ... GROUP BY arm`, over more columns than DuckDB can group.

A group's running figures must fit in one block of 256 kB, which about 10,000 means fill. So the
query runs once for each part of the columns, and the results are put side by side.
"""

import re
from copy import deepcopy
from typing import TYPE_CHECKING

from labrack_research.tables.syntax import Node, as_sql, nodes_of, orders_by_all, parse
from labrack_shared.tables.sql import identifier, literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

PART_COLUMNS = 2500
# Their value depends on the order in which rows arrive, which may differ from run to run.
BY_ROW_ORDER = re.compile(
    r"first|last|any_value|arbitrary|list|(array|string)_agg|listagg|group_concat|mode"
    r"|arg_?m(in|ax).*|m(in|ax)_by"
)


def grouped_in_parts(
    database: "DuckDBPyConnection", sql: str, size: int = PART_COLUMNS
) -> str | None:
    """SQL for the same result, from parts that are now stored. None if `sql` should run as is."""
    import duckdb

    query = parse(database, sql)
    if not query or not (
        query.get("group_sets") or query.get("aggregate_handling") == "FORCE_AGGREGATES"
    ):
        return None
    items = query["select_list"]
    keys = next((at for at, item in enumerate(items) if _stars(item)), 0)
    if not keys or not _can_be_split(database, query, keys) or not _is_repeatable(database, query):
        return None
    names = database.sql(sql).columns
    if len(names) <= size:
        return None
    try:
        if not _keys_name_groups(database, query, keys):
            return None
        parts = [part for item in items[keys:] for part in _parts(database, query, item, size)]
        cells: list[str] = []
        tables = [f"labrack_part{number}" for number in range(len(parts))]
        for table, part in zip(tables, parts, strict=True):
            ordered = _ordered(database, query | {"select_list": [*items[:keys], part]}, keys)
            database.execute(f"CREATE TABLE {table} AS {as_sql(database, ordered)}")
            columns = database.table(table).columns[keys if cells else 0 :]
            cells += [f"{table}.{identifier(column)}" for column in columns]
    except duckdb.BinderException:  # Such as an ORDER BY that names a column of one part.
        return None
    if len(cells) != len(names) or not _have_same_rows(database, tables, keys):
        return None
    named = (f"{cell} AS {identifier(name)}" for cell, name in zip(cells, names, strict=True))
    return f"SELECT {', '.join(named)} FROM {' POSITIONAL JOIN '.join(tables)}"


def _stars(node: Node) -> list[Node]:
    return [n for n in nodes_of(node, into_queries=False) if n.get("class") == "STAR"]


def _can_be_split(database: "DuckDBPyConnection", query: Node, keys: int) -> bool:
    """Whether each column after the keys is an aggregate on which nothing else depends."""
    if any(m["type"] == "DISTINCT_MODIFIER" for m in query["modifiers"]):
        return False
    orders = [order["expression"] for m in query["modifiers"] for order in m.get("orders", ())]
    for key in [*orders, *query["group_expressions"]]:
        is_place = key["class"] == "CONSTANT" and key["literal"]["text"] in map(
            str, range(keys + 1)
        )
        if key["class"] in ("CONSTANT", "POSITIONAL_REFERENCE") and not is_place:
            return False
    listing = "SELECT function_name FROM duckdb_functions() WHERE function_type = 'aggregate'"
    aggregates = {name for (name,) in database.execute(listing).fetchall()}
    for item in query["select_list"][keys:]:
        nodes = list(nodes_of(item, into_queries=False))
        calls = (
            n for n in nodes if n.get("class") == "FUNCTION" and n["function_name"] in aggregates
        )
        # Under GROUP BY ALL, any other item would be one more key.
        if not any(_stars(call) or not _stars(item) for call in calls):
            return False
        if any(node.get("type") == "OPERATOR_UNPACK" for node in nodes):
            return False
    return True


def _is_repeatable(database: "DuckDBPyConnection", query: Node) -> bool:
    """Whether each part is sure to see the same rows. A LIMIT or a window may break a tie anew."""
    listing = "SELECT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'"
    changing = {name for (name,) in database.execute(listing).fetchall()}
    for node in nodes_of(query):
        name = node.get("function_name", "")
        if node.get("sample") or name in changing or BY_ROW_ORDER.fullmatch(name):
            return False
        is_inner_limit = "limit" in node and node not in query["modifiers"]
        if is_inner_limit or node.get("distinct_on_targets") or node.get("class") == "WINDOW":
            return False
    return True


def _keys_name_groups(database: "DuckDBPyConnection", query: Node, keys: int) -> bool:
    """Whether they tell all groups apart, also those that a LIMIT leaves out."""
    items = query["select_list"][:keys] + _parsed(database, "SELECT count(*)")["select_list"]
    groups: Node = query | {"select_list": items, "modifiers": []}
    found = _keys(database, f"({as_sql(database, groups)})", keys)
    return len(set(found)) == len(found)


def _parts(database: "DuckDBPyConnection", query: Node, item: Node, size: int) -> list[Node]:
    """The item, once for each part of the columns that its star stands for."""
    stars = _stars(item)
    if not stars or any(stars[0][key] for key in ("replace_list", "rename_list", "relation_name")):
        return [item]
    listing = _parsed(database, "SELECT 1") | {key: query[key] for key in ("from_table", "cte_map")}
    names = database.sql(as_sql(database, listing | {"select_list": stars[:1]})).columns
    parts = []
    for start in range(0, len(names), size):
        # A list of names would take time by the square of its length.
        pattern = literal(f"^(?:{'|'.join(map(re.escape, names[start : start + size]))})$")
        (some,) = _parsed(database, f"SELECT COLUMNS({pattern})")["select_list"]
        parts.append(part := deepcopy(item) | {"alias": ""})
        for star in _stars(part):
            star.update(some)
    return parts


def _ordered(database: "DuckDBPyConnection", query: Node, keys: int) -> Node:
    """By the keys too, so that every part has its rows in one order."""
    places = ", ".join(map(str, range(1, keys + 1)))
    (by_keys,) = _parsed(database, f"SELECT 1 ORDER BY {places}")["modifiers"]
    modifiers = query["modifiers"]
    if not any("orders" in modifier for modifier in modifiers):
        return query | {"modifiers": [by_keys, *modifiers]}
    extended = [
        m | {"orders": m["orders"] + by_keys["orders"]}
        if "orders" in m and not orders_by_all(m)
        else m
        for m in modifiers
    ]
    return query | {"modifiers": extended}


def _have_same_rows(database: "DuckDBPyConnection", tables: list[str], keys: int) -> bool:
    first, *others = (_keys(database, table, keys) for table in tables)
    return all(other == first for other in others)


def _keys(database: "DuckDBPyConnection", table: str, keys: int) -> list[tuple[str]]:
    key = f"row({', '.join(f'#{place}' for place in range(1, keys + 1))})::VARCHAR"
    return database.execute(f"SELECT {key} FROM {table}").fetchall()


def _parsed(database: "DuckDBPyConnection", sql: str) -> Node:
    query = parse(database, sql)
    assert query
    return query
