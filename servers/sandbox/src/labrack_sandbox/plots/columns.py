"""A table's columns, found by name and checked for their role in the plot."""

import difflib
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from labrack_shared import InvalidInput, LimitExceeded

MAX_GROUPS = 20
MAX_LISTED = 60
MISSING = "(missing)"

is_numeric = pd.api.types.is_any_real_numeric_dtype  # Booleans do not count.
is_time = pd.api.types.is_datetime64_any_dtype


class PlotTable:
    def __init__(self, frame: pd.DataFrame, notes: list[str]) -> None:
        self.frame = frame
        self.notes = notes
        """What was left out or assumed. The reply shows them."""

    @property
    def column_hint(self) -> str:
        names = list(self.frame.columns)
        more = f" and {len(names) - MAX_LISTED} more" if len(names) > MAX_LISTED else ""
        return f"The columns are: {', '.join(names[:MAX_LISTED])}{more}."

    def column(self, name: str | None, role: str) -> pd.Series:
        if name is None:
            raise InvalidInput(f"This kind of plot needs a column for {role}.", self.column_hint)
        names = list(self.frame.columns)
        alike = [other for other in names if other.casefold() == name.strip().casefold()]
        if name not in names and len(alike) != 1:
            close = difflib.get_close_matches(name, names, 1)
            guess = f" Did you mean {close[0]!r}?" if close else ""
            raise InvalidInput(f"There is no column {name!r}.{guess} {self.column_hint}")
        return self.frame[name if name in names else alike[0]]

    def numbers(self, name: str | None, role: str) -> pd.Series:
        column = self.column(name, role)
        if holds_text(column):
            values = column.dropna().astype(str)
            odd = values[pd.to_numeric(values, errors="coerce").isna()]
            raise InvalidInput(
                f"{role} needs numbers, but {column.name!r} holds text such as "
                f"{(odd if len(odd) else values).iloc[0][:60]!r}.",
                "Choose another column, or convert this one with table_query.",
            )
        return column.astype("float64")

    def categories(self, column: pd.Series, limit: int) -> pd.Series:
        """Numbers and dates in rising order, and text in the table's own."""
        values = column.drop_duplicates()
        if len(values) > limit:
            raise LimitExceeded(
                f"{column.name!r} has {len(values):,} different values; a plot can show {limit}.",
                "Choose another column, or select rows with table_query first.",
            )
        if is_numeric(column) or is_time(column):
            values = values.sort_values()
        names = [as_text(value) for value in values]
        texts = np.array(names, dtype=object)[pd.Index(values).get_indexer(column)]
        order = list(dict.fromkeys(names))
        if alike := _look_alikes(order):
            self.notes.append(f"{column.name!r} has both {alike}; they are drawn apart.")
        return pd.Series(pd.Categorical(texts, order), column.index, name=column.name)

    def drawable(self, rows: pd.DataFrame, logs: tuple[str, ...] = ()) -> pd.DataFrame:
        """The rows that have a place on the axes. The notes count the others."""
        measured = rows[[name for name in ("x", "y") if name in rows]]
        present = measured.replace([np.inf, -np.inf], np.nan).notna().all(axis=1)
        positive = (rows[list(logs)] > 0).all(axis=1)
        for dropped, why in (
            (~present, "a missing or infinite value"),
            (present & ~positive, "a value of 0 or less, which a log axis cannot show"),
        ):
            if dropped.any():
                self.notes.append(f"Left out {dropped.sum()} of {len(rows)} points with {why}.")
        if not (present & positive).any():
            raise InvalidInput("No row has values that can be drawn.", "Check the columns.")
        return rows[present & positive]


def holds_text(column: pd.Series) -> bool:
    """An empty column, such as an unused one of a plate, does not."""
    return not is_numeric(column) and bool(column.notna().any())


def as_text(value: Any) -> str:
    if pd.isna(value):
        return MISSING
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _look_alikes(names: list[str]) -> str | None:
    """Two names that may be one, typed twice. They are not merged: recA is not RecA."""
    seen: dict[str, str] = {}
    for name in names:
        bare = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
        if seen.setdefault(bare, name) != name:
            return f"{seen[bare]!r} and {name!r}"
    return None
