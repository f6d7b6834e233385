"""Which tables a query has, and what it calls them."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from pydantic import TypeAdapter, ValidationError

from labrack_shared import InvalidInput, LimitExceeded, normal_path
from labrack_shared.tables import TableSelection

NamedTables = dict[str, TableSelection]

MAX_TABLES = 100


def table_name(path: str) -> str:
    """A file's stem: `data/counts.tsv.gz` is `counts`."""
    stem, suffix = posixpath.splitext(posixpath.basename(normal_path(path)))
    return posixpath.splitext(stem)[0] if suffix.lower() in (".gz", ".bgz") else stem


def name_tables(selections: Sequence[TableSelection], named: Mapping[str, Any]) -> NamedTables:
    """Files under their stems, and tables that the user has named."""
    if len(selections) + len(named) > MAX_TABLES:
        raise LimitExceeded(f"A query reads at most {MAX_TABLES} tables.", "Name fewer.")
    pairs = [(table_name(selection.path), selection) for selection in selections]
    pairs += [(name, _parse_selection(name, given)) for name, given in named.items()]
    tables: dict[str, tuple[str, TableSelection]] = {}
    for name, selection in pairs:
        _, first = tables.setdefault(name.lower(), (name, selection))
        if first != selection:
            raise InvalidInput(
                f"{first.path} and {selection.path} would both be the table {name!r}.",
                'Name them yourself: tables={"a": {"path": ...}, "b": {"path": ...}}.',
            )
    return dict(tables.values())


def _parse_selection(name: str, given: Any) -> TableSelection:
    keys = [field.name for field in fields(TableSelection)]
    options = {"path": given} if isinstance(given, str) else given
    refusal = InvalidInput(f"tables[{name!r}] needs a path, and takes only {', '.join(keys)}.")
    if not name or not isinstance(options, dict) or options.keys() - keys:
        raise refusal
    try:
        filled = {key: value for key, value in options.items() if value != ""}
        return TypeAdapter(TableSelection).validate_python(filled)
    except ValidationError:
        raise refusal from None
