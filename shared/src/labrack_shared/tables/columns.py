"""SQL that names and types columns of text. A column is text unless a type loses nothing."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from labrack_shared.formatting import first_few
from labrack_shared.tables import dates, numbers
from labrack_shared.tables.dates import DATES, DURATIONS
from labrack_shared.tables.names import names_genes, names_time
from labrack_shared.tables.numbers import DecimalHints, Typed, as_text
from labrack_shared.tables.profile import Column
from labrack_shared.tables.selection import TableSelection
from labrack_shared.tables.sql import identifier, literal
from labrack_shared.tables.values import COMMA, EXPONENT, NUMBERS, SHAPES

UNEXPECTED = "a value unlike those at the start of the file"
SAFE_EXPONENT = "(?:[eE][-+−]?[0-2]?[0-9]{1,2})"
MARKS = (".", ",")
NUMBER_IF_EMPTY = "number if empty"
# The dates that Excel makes of genes such as SEPT2 and MARCH1, and how it stores them.
GENE_DATE = re.compile(r"\d{4}-(0[2349]|1[012])-(0\d|1[0-5])")
TWO_PART_TIME = re.compile(r"\d+:[0-5]\d(\.\d+)?")
EXCEL_DAY = re.compile(r"(3[6-9]|4\d)\d{3}")


@dataclass(frozen=True)
class Typing:
    """What decides the types of a table's columns, besides their values."""

    selection: TableSelection
    delimiter: str | None
    commas_are_lists: bool
    types: Mapping[int, str]
    """By place: those that the user or a format's specification gives."""


def column_names(header: Sequence[str], width: int, is_plate: bool = False) -> list[str]:
    """Distinct names, as SQL sees them: it ignores case."""
    names: dict[str, str] = {}
    for at in range(width):
        given = " ".join(header[at].replace("\0", "").split()) if header else ""
        unnamed = ("row" if is_plate else "row_name") if header and not at else f"column{at + 1}"
        name = base = unicodedata.normalize("NFC", given) or unnamed
        copy = 1
        while name.lower() in names:
            name = f"{base}_{(copy := copy + 1)}"
        names[name.lower()] = name
    return list(names.values())


def bare_number_sql(at: int) -> str:
    """A cell that must be a number, without the % or the zeros that would keep it as text."""
    return rf"regexp_replace(c{at}, '^ *0+([0-9])|[\s\pZ]*% *$', '\1', 'g') AS c{at}"


def typed_selects(
    parts: Mapping[str, Sequence[Column]], known: Sequence[Column], typing: Typing
) -> tuple[list[str], list[str]]:
    """For each part's rows, a SELECT of its typed columns; and notes. `known` are all the table's.

    In a column that was only sampled, a value of another shape raises `UNEXPECTED`.
    """
    selection = typing.selection
    hints = numbers.decimal_hints(
        known, selection.decimal, typing.delimiter, typing.commas_are_lists
    )
    orders = dates.orders_seen(known)
    notes: dict[str, tuple[str, list[str]]] = {}

    def expression(column: Column) -> str:
        raw, given = f"c{column.at}", typing.types.get(column.at)
        value, note = None, None
        if given == "number" or (given == NUMBER_IF_EMPTY and not column.shapes):
            value, note = _given_number_sql(f"trim({raw})", column, hints)
        elif given != "text":
            value, note = _typed_sql(f"trim({raw})", column, hints, selection.dates, orders)
        if column.is_sampled and (value or not column.shapes):
            value = _checked(raw, value or _text_sql(raw), column)
        if note:
            # Columns whose notes differ only in their examples share the first one's.
            notes.setdefault(re.sub("'.*'", "", note), (note, []))[1].append(column.name)
        return f"{value or _text_sql(raw)} AS {identifier(column.name)}"

    selects = [
        f"SELECT {', '.join(map(expression, columns))} FROM {_with_casts(rows, columns)}"
        for rows, columns in parts.items()
    ]
    return selects, [_column_note(names, note) for note, names in notes.values()]


def _with_casts(rows: str, columns: Sequence[Column]) -> str:
    """Within a CASE, DuckDB would cast a cell anew for each use."""
    casts = [f"TRY_CAST(c{c.at} AS {kind}) AS n{c.at}" for c in columns if (kind := _plain_type(c))]
    return f"(SELECT *, {', '.join(casts)} FROM {rows})" if casts else rows


def _column_note(names: Sequence[str], note: str) -> str:
    argument = f'types={{"{names[0]}": '
    note = re.sub(r'types ("text"|"number")', lambda found: f"{argument}{found[1]}}}", note)
    return f"{first_few(names, 5)}: {note}"


def _text_sql(raw: str) -> str:
    tidied = f"nullif(nfc_normalize(replace(trim({raw}), chr(160), ' ')), '')"
    is_tidy = f"strlen({raw}) = length({raw}) AND {raw} >= '!' AND NOT suffix({raw}, ' ')"
    return f"if({is_tidy}, {raw}, {tidied})"


def _checked(raw: str, value: str, column: Column) -> str:
    """Plainly written numbers skip the patterns, which cost more than reading the file does."""
    shapes = column.shapes
    allowed = {"year_last" if shape in dates.YEAR_LAST else shape for shape in shapes} | {"missing"}
    for mark in ("point", "comma"):
        if shapes & {mark, "dotted" if mark == "point" else "pair"}:
            allowed |= {mark, "whole", "real", "infinite"}
    patterns = "|".join(SHAPES[name] for name in sorted(allowed & SHAPES.keys()))
    if "out_of_range" not in shapes:
        patterns = patterns.replace(EXPONENT, SAFE_EXPONENT)
    fits = f"regexp_full_match({raw}, {literal(f' *(?:{patterns})? *')})"
    if shapes <= DATES and not column.has_times:
        fits += f" AND NOT contains({raw}, ':')"
    is_as_before = _has_same_decimals(raw, column)
    fits += f" AND {is_as_before}"
    checked = f"CASE WHEN NOT ({fits}) THEN error('{UNEXPECTED}') ELSE {value} END"
    number, kind = f"n{column.at}", _plain_type(column)
    if kind == "BIGINT":
        return f"if({number}::VARCHAR = {raw}, {number}, {checked})"
    if kind == "DOUBLE":
        start = f"{raw} BETWEEN '1' AND ':' OR prefix({raw}, '0.') OR {raw} BETWEEN '-0' AND '-:'"
        is_plain = f"({start}) AND NOT contains({raw}, '_')"
        is_plain += f" AND (contains({raw}, '.') OR NOT contains({raw}, 'E'))"
        is_exact = f"abs({number}) < 1e15 AND ({number} <> 0 OR strlen({raw}) < 6)"
        return f"if({is_plain} AND {is_exact} AND {is_as_before}, {number}, {checked})"
    return checked


def _plain_type(column: Column) -> str | None:
    """For a sampled column: the type whose own cast reads most of its values."""
    shapes = column.shapes if column.is_sampled else set()
    if shapes == {"whole"}:
        return "BIGINT"
    return "DOUBLE" if shapes & {"point", "dotted"} and not shapes & COMMA else None


def _has_same_decimals(raw: str, column: Column) -> str:
    """SQL that fails a value which might show the column to hold ids such as 4.1 and 4.10."""
    if not column.may_be_numbering:
        return "true"
    if not column.padded:
        return f"NOT (suffix({raw}, '0') AND ({raw}[-3] IN {MARKS} OR {raw}[-4] IN {MARKS}))"
    mark = -1 - len(re.split("[.,]", column.padded)[1])
    return f"({raw}[{mark}] IN {MARKS} OR NOT contains(replace({raw}[2:], ',', '.'), '.'))"


def _given_number_sql(cell: str, column: Column, hints: DecimalHints) -> Typed:
    others = column.shapes - NUMBERS - {"code", "out_of_range"}
    value, note = numbers.forced_number_sql(cell, column, hints)
    if value and others:
        note = f"values that are not numbers, such as {column.example(others)}, are NULL."
    return value, note


def _typed_sql(
    cell: str, column: Column, hints: DecimalHints, order: str | None, orders: set[str]
) -> Typed:
    shapes = column.shapes
    if not shapes or shapes in ({"infinite"}, {"clock"}):
        return None, None
    if shapes <= NUMBERS:
        return numbers.number_sql(cell, column, hints)
    if shapes == {"boolean"}:
        return f"TRY_CAST({cell} AS BOOLEAN)", None
    if shapes <= DATES:
        return dates.date_sql(cell, column, order, orders)
    if shapes <= DURATIONS:
        note = 'read as hours:minutes:seconds; types "text" keeps it as it is.'
        return dates.duration_sql(cell), None if names_time(column.name) else note
    return _why_text(column)


def _why_text(column: Column) -> Typed:
    """A note, if the user may have expected another type."""
    shapes = column.shapes

    def count(among: set[str]) -> int:
        return sum(column.counts[shape] for shape in among)

    if "out_of_range" in shapes and shapes <= NUMBERS | {"out_of_range"}:
        example = column.example({"out_of_range"})
        return as_text(f"{example} is beyond a DOUBLE", ", with 0 or Inf for such values")
    mangled, is_gene = shapes & {"mangled_gene"}, names_genes(column.name)
    is_rare = count(shapes & {"text"}) > count(shapes & DATES)
    if is_gene or (is_rare and GENE_DATE.fullmatch(column.examples.get("date", ""))):
        mangled |= shapes & DATES
    if is_gene and EXCEL_DAY.fullmatch(column.examples.get("whole", "")):
        mangled.add("whole")
    if mangled and (is_gene or "text" in shapes):
        return None, f"{column.example(mangled)} may be a gene that Excel made a date of."
    if count(shapes & DATES) > count(shapes - DATES):
        example = column.example(shapes - DATES)
        return None, f"kept as text, since some values are not dates, such as {example}."
    if names_time(column.name) and TWO_PART_TIME.fullmatch(column.examples.get("text", "")):
        example = column.example({"text"})
        return None, f"kept as text, and sorts as text, since {example} may be h:mm or m:ss."
    if "percent" in shapes and "text" not in shapes:
        return as_text(f"{column.example({'percent'})} has a percent sign", ", and 95% to 95")
    numeric = count(shapes & NUMBERS - {"clone"})
    # However few the numbers, those beside <LOD are measurements.
    is_numeric = 4 * numeric >= count(shapes - NUMBERS - {"censored"})
    if numeric and (others := shapes - NUMBERS - {"code"}) and is_numeric:
        reason = f"some values are not numbers, such as {column.example(others)}"
        return as_text(reason, ", with NULL for those")
    return None, None
