"""The server's side of a query."""

import signal
from typing import Any

from labrack_research.tables import queries
from labrack_research.tables.naming import NamedTables
from labrack_shared import Call, ExecutionFailed, LimitExceeded
from labrack_shared.replies import wanted_whole
from labrack_shared.tables.reading import run_on_tables


def run_query(call: Call, tables: NamedTables, **options: Any) -> Any:
    """What `queries.query` gives."""
    options["is_for_model"] = not wanted_whole()
    try:
        return run_on_tables(call, "The query", queries.query, tables, **options)
    except ExecutionFailed as error:
        # DuckDB divides by the number of rows that fit in a block, which may be 0.
        if error.message != f"The query crashed (status {-signal.SIGFPE}).":
            raise
        raise LimitExceeded(
            "The query groups, sorts or joins rows of too many columns at once.",
            "Select fewer columns, or UNPIVOT them first and group by `name`.",
        ) from None
