"""Which columns of a wide table a query can see. In any doubt, all of them."""

import json
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from labrack_research.tables.syntax import Node, nodes_of, orders_by_all, parse
from labrack_shared.tables.sql import literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Others, such as pragma_table_info, may look at a table that no FROM names.
PLAIN_FUNCTIONS = ("unnest", "range", "generate_series")
CATALOG_VIEWS = ("duckdb_", "pg_", "pragma_", "sqlite_")


def used_columns(
    sql: str, tables: Collection[str], database: "DuckDBPyConnection", table: str, names: list[str]
) -> list[int] | None:
    """The places of the columns that `sql` names or matches, or None if it may use others."""
    if (tree := parse(database, sql)) is None:
        return None
    nodes = list(nodes_of(tree))
    table = table.lower()
    known = {name.lower() for name in tables}
    known |= {
        cte["key"].lower() for node in nodes if "cte_map" in node for cte in node["cte_map"]["map"]
    }
    if any(_reads_catalog(node, known) for node in nodes):
        return None
    aliases = {table} | {node["alias"].lower() for node in nodes if _is_table(node, table)} - {""}
    if any(_takes_row(node, aliases) for node in nodes):
        return None
    stars = [node for node in nodes if node.get("relation_name", "").lower() in aliases]
    for select in (node for node in nodes if "from_table" in node):
        modifiers = [m for m in select["modifiers"] if not orders_by_all(m)]
        own = list(nodes_of(select | {"modifiers": modifiers}, into_queries=False))
        if any(_is_table(node, table) for node in own):
            if any(map(_goes_by_place, own)):
                return None
            stars += [n for n in own if n.get("class") == "STAR" and not n["relation_name"]]
    # Any text of the query may be a name: in USING, in EXCLUDE, or before a dot and a function.
    words = {text.lower() for node in nodes for text in _texts(node)}
    places = [at for at, name in enumerate(names) if name.lower() in words]
    for star in stars:
        if (matched := _matched(database, star, names)) is None:
            return None
        places += matched
    return places


def _texts(node: Node) -> Iterator[str]:
    for value in node.values():
        yield from (
            v for v in (value if isinstance(value, list) else [value]) if isinstance(v, str)
        )


def _is_table(node: Node, table: str) -> bool:
    return node.get("type") == "BASE_TABLE" and node["table_name"].lower() == table


def _reads_catalog(node: Node, known: set[str]) -> bool:
    if node.get("type") == "TABLE_FUNCTION":
        return node["function"].get("function_name") not in PLAIN_FUNCTIONS
    if node.get("type") == "BASE_TABLE":
        # A table or a CTE may have the name of a view that is also read.
        name = node["table_name"].lower()
        return name not in known or name.startswith(CATALOG_VIEWS) or bool(node["schema_name"])
    return node.get("type") == "SHOW_REF" and not node.get("query")


def _takes_row(node: Node, aliases: set[str]) -> bool:
    """A table's name is also a value, its whole row: `to_json(t)` or `t.to_json()`."""
    if node.get("class") == "COLUMN_REF":
        return node["column_names"][-1].lower() in aliases
    return "function_name" in node and node.get("schema", "").lower() in aliases


def _goes_by_place(node: Node) -> bool:
    """Whether it takes columns with neither their names nor a star."""
    kind = node.get("type")
    if kind == "JOIN":
        return node["ref_type"] == "NATURAL" or bool(node["alias"])
    return kind in ("PIVOT", "POSITIONAL_REFERENCE") or bool(node.get("column_name_alias"))


def _matched(database: "DuckDBPyConnection", star: Node, names: list[str]) -> list[int] | None:
    """For `COLUMNS('pattern')`. `COLUMNS(['a', 'b'])` has no columns but those that it names."""
    given = star["expr"] or {}
    if given.get("function_name") == "list_value":
        classes = {node["class"] for node in nodes_of(given["arguments"]) if "class" in node}
        return [] if classes == {"CONSTANT"} else None
    if given.get("class") != "CONSTANT" or given["literal"]["kind"] != "STRING":
        return None
    listed = f"unnest(from_json({literal(json.dumps(names))}, '[\"VARCHAR\"]'))"
    matching = f"SELECT regexp_matches({listed}, {literal(given['literal']['text'])})"
    return [at for at, (fits,) in enumerate(database.execute(matching).fetchall()) if fits]
