"""A table's columns, found by name and checked for their role in the plot."""

import difflib
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from labrack_shared import InvalidInput, LimitExceeded
from labrack_shared.formatting import first_few
from labrack_shared.tables.values import SHAPES

MAX_GROUPS = 20
MAX_LISTED = 60
MISSING = "(missing)"
SCIENTIFIC = r"^([0-9]*\.?[0-9]+)[eE](-[0-9]+)$"
SECONDS = {"days": 86400, "h": 3600, "min": 60}

is_numeric = pd.api.types.is_any_real_numeric_dtype  # Booleans do not count.
is_time = pd.api.types.is_datetime64_any_dtype
is_duration = pd.api.types.is_timedelta64_dtype


@dataclass
class Points:
    """Those of a scatter or line plot, with any fits to them."""

    rows: pd.DataFrame
    """Each has the x at which it is drawn."""
    fits: list[dict[str, Any]] = field(default_factory=list)
    captions: dict[str, str] = field(default_factory=dict)
    """What the legend says of each group's fit."""

    @property
    def fields(self) -> dict[str, Any]:
        return {"points": len(self.rows), **({"fits": self.fits} if self.fits else {})}


class PlotTable:
    def __init__(
        self, frame: pd.DataFrame, notes: list[str], names: list[str] | None = None
    ) -> None:
        self.frame = frame
        self.names = names or list(frame.columns)
        """Of all its columns. The frame of a wide table has only those that the plot may use."""
        self.notes = notes
        """What was left out or assumed. The reply shows them."""
        self._tiny = ""

    @property
    def column_hint(self) -> str:
        return f"The columns are: {listed(self.names)}."

    def column(self, name: str | None, role: str) -> pd.Series:
        if name is None:
            raise InvalidInput(f"This kind of plot needs a column for {role}.", self.column_hint)
        names = self.names
        alike = [other for other in names if other.casefold() == name.strip().casefold()]
        if name not in names and len(alike) != 1:
            close = difflib.get_close_matches(name, names, 1)
            guess = f" Did you mean {close[0]!r}?" if close else ""
            raise InvalidInput(f"There is no column {name!r}.{guess} {self.column_hint}")
        return self.frame[name if name in names else alike[0]]

    def numbers(self, name: str | None, role: str) -> pd.Series:
        column = self.column(name, role)
        if is_duration(column):
            return column.dt.total_seconds() / SECONDS.get(self._duration_unit, 1)
        if not holds_text(column):
            return column.astype("float64")
        if is_time(column):
            raise InvalidInput(
                f"{role} needs numbers, but {column.name!r} holds dates.",
                "Dates can be the x of a scatter, line, bar or box plot.",
            )
        values = _as_written(column)
        odd = values[as_numbers(values).isna()]
        if odd.empty and self.has_tiny_numbers(column):
            self._tiny = ", or below 1e-308"
            return as_numbers(values).reindex(column.index)
        raise InvalidInput(
            f"{role} needs numbers, but {column.name!r} holds text such as "
            f"{str([*odd[:1], *column.dropna()[:1]][0])[:60]!r}.",
            f'Choose another column, or pass types={{"{column.name}": "number"}}.',
        )

    def has_tiny_numbers(self, column: pd.Series) -> bool:
        return holds_text(column) and not _tiny_logarithms(_as_written(column)).empty

    def logarithms(self, numbers: pd.Series) -> pd.Series:
        """To base 10, of a column from `numbers`. Also of 7e-655, which that gives as 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            logarithms: pd.Series = np.log10(numbers)
        if holds_text(column := self.frame[numbers.name]):
            logarithms.update(_tiny_logarithms(_as_written(column)))
        return logarithms

    def axis_label(self, name: str) -> str:
        is_in_units = is_duration(self.column(name, "an axis"))
        return f"{name} ({self._duration_unit})" if is_in_units else name

    @cached_property
    def _duration_unit(self) -> str:
        """One for all columns, since several may share an axis."""
        longest = self.frame.select_dtypes("timedelta").abs().max().max()
        fitting = (unit for unit, size in SECONDS.items() if longest > pd.Timedelta(5 * size, "s"))
        return next(fitting, "s")

    def categories(self, column: pd.Series, limit: int) -> pd.Series:
        """Numbers and dates in rising order, and text in the table's own."""
        values = column.drop_duplicates()
        if len(values) > limit:
            raise LimitExceeded(
                f"{column.name!r} has {len(values):,} different values; a plot can show {limit}.",
                "Choose another column, or select rows with table_query first.",
            )
        if is_numeric(column) or is_time(column) or is_duration(column):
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
            (
                present & ~positive,
                f"a value of 0 or less{self._tiny}, which a log axis cannot show",
            ),
        ):
            if dropped.any():
                self.notes.append(f"Left out {dropped.sum()} of {len(rows)} points with {why}.")
        if not (present & positive).any():
            raise InvalidInput("No row has values that can be drawn.", "Check the columns.")
        return rows[present & positive]


def listed(names: list[str]) -> str:
    return first_few(names, MAX_LISTED)


def holds_text(column: pd.Series) -> bool:
    """An empty column, such as an unused one of a plate, does not."""
    return not is_numeric(column) and bool(column.notna().any())


def as_numbers(column: pd.Series) -> pd.Series:
    """NaN for each value that is not written as a number."""
    return pd.to_numeric(column.astype(str), errors="coerce").astype("float64")


def _as_written(column: pd.Series) -> pd.Series:
    """The cells of a column of text that have a value."""
    values = column.dropna().astype(str).str.strip()
    values = values[(values != "") & ~values.str.fullmatch(SHAPES["missing"])]
    has_decimal_commas = values.str.fullmatch(r"[0-9]+,[0-9]+[eE]-[0-9]+|0,[0-9]+").any()
    return values.str.replace(",", ".") if has_decimal_commas else values


def _tiny_logarithms(values: pd.Series) -> pd.Series:
    """Of the numbers below floating point's range, for which the reader keeps a column as text."""
    parts = values[as_numbers(values) < np.finfo("float64").tiny].str.extract(SCIENTIFIC)
    parts = parts.astype("float64")
    parts = parts[parts[0] > 0]
    return parts[1] + np.log10(parts[0])


def as_text(value: Any) -> str:
    if pd.isna(value):
        return MISSING
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, pd.Timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        sign, fraction = "-" * (value < pd.Timedelta(0)), f"{seconds:09.6f}".rstrip("0").rstrip(".")
        return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{fraction}"
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def rounded(number: float) -> float | None:
    return None if np.isnan(number) else float(f"{number:.6g}")


def _look_alikes(names: list[str]) -> str | None:
    """Two names that may be one, typed twice. They are not merged: recA is not RecA."""
    seen: dict[str, str] = {}
    for name in names:
        bare = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
        if seen.setdefault(bare, name) != name:
            return f"{seen[bare]!r} and {name!r}"
    return None
