"""Reading a column of numbers, unless that would turn its values into others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from labrack_shared.tables.names import (
    names_counts,
    names_identifiers,
    names_lists,
    names_measure,
    names_rows,
    names_variants,
)
from labrack_shared.tables.profile import Column, matches
from labrack_shared.tables.values import COMMA, GROUP_SPACE, INTEGERS, NUMBERS, POINT

Typed = tuple[str | None, str | None]
"""A column's SQL expression, or None to keep it as text, and a note for the user."""

HAS_COMMAS = frozenset({"pair", "comma_or_thousands", "thousands_commas"})
THOUSANDS = {
    ".": frozenset({"comma_or_thousands", "thousands_commas"}),
    ",": frozenset({"point_or_thousands", "thousands_points"}),
}
"""The shapes that are whole numbers, for each decimal mark."""
SURE_OF_MARK = {".": {"point", "dotted", "thousands_commas"}, ",": {"comma", "pair"}}
# A column's name and one of its values, where dates were saved as Excel's day numbers.
EXCEL_DATE = re.compile(r"(?i)(.*[ _])?dat(e|um)\b.* [345]\d{4}")
LONG_PAIR = re.compile(r"\d{4,},\d{4,}")


@dataclass(frozen=True)
class DecimalHints:
    """What is known of commas and points in a table as a whole."""

    given: str | None
    """The `decimal` argument."""
    delimiter: str | None
    """None for a workbook, whose numbers always come with points."""
    lists: set[int]
    """The places of the columns whose commas separate items."""
    seen: set[str]
    """The decimal marks that some other column is sure of."""


def decimal_hints(
    columns: Sequence[Column], given: str | None, delimiter: str | None, commas_are_lists: bool
) -> DecimalHints:
    numeric = [column for column in columns if column.shapes <= NUMBERS]
    # 0,05 and -1,5 are no lists, and where semicolons separate, commas are nearly always decimal.
    doubtful = [c for c in numeric if c.shapes & HAS_COMMAS and "comma" not in c.shapes]
    is_proven = any("comma" in column.shapes for column in numeric)
    lists = [c for c in doubtful if names_lists(c.name) and (c.is_uneven or not is_proven)]
    pairs = [c for c in doubtful if "pair" in c.shapes and not is_proven and delimiter != ";"]
    if lists or any(map(_holds_lists, pairs)) or any(names_variants(c.name) for c in columns):
        lists += pairs
    places = {column.at for column in (doubtful if commas_are_lists else lists) if given != ","}
    seen = {mark for column in numeric if column.at not in places for mark in _marks(column)}
    return DecimalHints(given, delimiter, places, seen)


def needs_hints(column: Column) -> bool:
    """Whether other columns may decide what its commas or points are."""
    shapes = column.shapes
    return bool(shapes & (COMMA | HAS_COMMAS) or (shapes & POINT and not _marks(column)))


def number_sql(cell: str, column: Column, hints: DecimalHints) -> Typed:
    """For a column that has only numbers."""
    shapes = column.shapes
    if shapes == {"clone"}:
        return as_text(f"{column.example(shapes)} may be a name")
    if column.at in hints.lists:
        return None, (
            f'kept as text, since {column.example(HAS_COMMAS)} may be a list. decimal="," '
            "reads its comma as a decimal mark."
        )
    if _holds_identifiers(column, hints):
        return as_text(f"{column.padded!r} may be an id, which would lose its last zero")
    if "long" in shapes and not shapes <= INTEGERS and hints.delimiter:
        return as_text(f"{column.example({'long'})} would lose digits beside fractions")
    value, note = forced_number_sql(cell, column, hints)
    is_doubtful = column.has_twins or (column.is_uneven and column.may_be_numbering)
    if value and column.padded and is_doubtful and not names_measure(column.name):
        note = f'{column.padded!r} may be an id, and is read as a number; types "text" keeps it.'
    if shapes == {"whole"} and EXCEL_DATE.fullmatch(f"{column.name} {column.examples['whole']}"):
        note = "may be Excel's day numbers, counted from 1899-12-30."
    return value, note


def forced_number_sql(cell: str, column: Column, hints: DecimalHints) -> Typed:
    """Whatever is no number becomes NULL. Only a doubt about the decimal mark keeps it as text."""
    mark, note = _decimal_mark(column, hints)
    if mark is None:
        example = column.example(POINT | COMMA)
        if _marks(column) == {","}:
            return None, f'kept as text, since {example} may be a list. If not, pass decimal=",".'
        return None, f'kept as text, since {example} is ambiguous here. Pass decimal="." or ",".'
    is_whole = bool(column.shapes) and column.shapes <= INTEGERS | THOUSANDS[mark]
    tidied = cell
    if not column.is_castable or mark == ",":
        thousands = "," if mark == "." else r"\."
        needless = f"{thousands}|{GROUP_SPACE}".replace("'", "''")
        tidied = f"translate(regexp_replace({cell}, '{needless}', '', 'g'), ',−', '.-')"
    value = f"TRY_CAST({tidied} AS {'BIGINT' if is_whole else 'DOUBLE'})"
    if not column.shapes <= NUMBERS:
        value = f"if({matches(cell, 'code', *sorted(NUMBERS))}, {value}, NULL)"
    may_be_nan = not is_whole and ("missing" in column.counts or not column.is_castable)
    return f"nullif({value}, 'NaN'::DOUBLE)" if may_be_nan else value, note


def as_text(reason: str, result: str = "") -> Typed:
    return None, f'kept as text, since {reason}. types "number" converts it{result}.'


def _holds_identifiers(column: Column, hints: DecimalHints) -> bool:
    if not column.padded or names_measure(column.name):
        return False
    if names_identifiers(column.name) or (column.at == 0 and names_rows(column.name)):
        return True
    if not column.may_be_numbering:
        return column.at == 0 and column.has_twins
    # A workbook has the zero of 4.10 only where someone has made the cell text.
    return column.is_uneven and (column.at == 0 or column.has_twins or hints.delimiter is None)


def _holds_lists(column: Column) -> bool:
    is_long = LONG_PAIR.fullmatch(column.examples["pair"])
    would_change = column.is_uneven or (column.padded and not names_measure(column.name))
    return bool(would_change or is_long or names_counts(column.name))


def _marks(column: Column) -> set[str]:
    return {mark for mark, shapes in SURE_OF_MARK.items() if shapes & column.shapes}


def _decimal_mark(column: Column, hints: DecimalHints) -> tuple[str | None, str | None]:
    """The mark (None if ambiguous) and a note."""
    shapes, own, seen = column.shapes, _marks(column), hints.seen
    if not shapes & (POINT | COMMA):
        return hints.given or ".", None
    if len(own) > 1 or (hints.delimiter is None and shapes & POINT and "," in own):
        return None, None
    is_count = seen == {","} and not own and names_counts(column.name)
    if hints.delimiter is None and not shapes & COMMA and not is_count:
        note = "points are read as decimal marks, though others have commas."
        return ".", note if "," in seen and not own else None
    if "thousands_points" in shapes:
        is_comma = "." not in own and (hints.given == "," or "," in seen)
        return ("," if is_comma else None), None
    if own == {"."}:
        return ".", None
    if own == {","}:
        # Beside decimal points, 1,2 is more likely a list.
        if hints.given == "," or (not hints.given and "." not in seen):
            is_plain = hints.given or hints.delimiter == ";"
            return ",", None if is_plain else 'read with decimal commas; types "text" keeps them.'
        return None, None
    return (hints.given, None) if hints.given else _mark_beside_thousands(column, hints)


def _mark_beside_thousands(column: Column, hints: DecimalHints) -> tuple[str | None, str | None]:
    """For a column whose only marks are those of 1.234 or 1,234."""
    seen, is_european = hints.seen, hints.delimiter == ";"
    has_commas, has_points = "comma_or_thousands" in column.shapes, bool(column.shapes & POINT)
    are_counts = names_counts(column.name) and has_commas != has_points
    thousands_points = ",", 'points are read as thousands; if not, decimal=".".'
    thousands_commas = ".", 'commas are read as thousands; if not, decimal=",".'
    if seen == {","} and is_european:
        return (",", None) if has_commas else thousands_points
    if not has_commas:
        if are_counts and (seen == {","} or (is_european and not seen)):
            return thousands_points
        doubt = "," in seen or (is_european and not seen)
        return ".", 'points are read as decimal marks; if not, decimal=",".' if doubt else None
    if seen == {"."} or (are_counts and "," not in seen and not is_european):
        return thousands_commas
    if not has_points and (seen == {","} or (not seen and is_european)):
        return ",", 'commas are read as decimal marks; if not, decimal=".".'
    return None, None
