"""A query as DuckDB's parser sees it."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from labrack_shared.tables.sql import literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Node = dict[str, Any]


def parse(database: "DuckDBPyConnection", sql: str) -> Node | None:
    """None unless it is one plain SELECT. A PIVOT that finds its own columns is several."""
    ((text,),) = database.execute(f"SELECT json_serialize_sql({literal(sql)})").fetchall()
    try:
        statements = json.loads(text).get("statements", ())
    except RecursionError:
        return None
    return statements[0]["node"] if len(statements) == 1 else None


def as_sql(database: "DuckDBPyConnection", query: Node) -> str:
    tree = json.dumps({"error": False, "statements": [{"node": query}]})
    return str(database.execute(f"SELECT json_deserialize_sql({literal(tree)})").fetchall()[0][0])


def orders_by_all(modifier: Node) -> bool:
    """ORDER BY ALL is parsed as a star, but means the selected columns."""
    keys = [order["expression"] for order in modifier.get("orders", ())]
    is_star = len(keys) == 1 and keys[0]["class"] == "STAR"
    return is_star and not any(keys[0][part] for part in ("expr", "exclude_list", "replace_list"))


def nodes_of(top: Any, into_queries: bool = True) -> Iterator[Node]:
    """Every node, with or without those of its subqueries."""
    left = [top]
    while left:
        value = left.pop()
        if isinstance(value, list):
            left += value
        elif isinstance(value, dict) and (
            into_queries or value is top or "from_table" not in value
        ):
            yield value
            left += value.values()
