"""SQL that names and types columns of text, by the shapes of their values."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from labrack_shared.tables.values import COMMA, GROUP_SPACE, NUMBERS, POINT, SHAPES

ISO = frozenset({"date", "timestamp"})
# A column's name and one of its values, where dates were saved as Excel's day numbers.
EXCEL_DATE = re.compile(r"(?i)(.*[ _])?dat(e|um)\b.* [345]\d{4}")
UNEXPECTED = "a value unlike those at the start of the file"

Typed = tuple[str | None, str | None]
"""A column's SQL expression, or None to keep it as text, and a note for the user."""


@dataclass
class Column:
    name: str
    counts: dict[str, int] = field(default_factory=dict)
    """How many values have each shape."""
    examples: dict[str, str] = field(default_factory=dict)
    is_castable: bool = True
    """Whether DuckDB's own cast reads all its numbers."""

    @property
    def shapes(self) -> set[str]:
        return set(self.counts) - {"missing"}

    @property
    def marks(self) -> set[str]:
        return {mark for name, mark in (("point", "."), ("comma", ",")) if name in self.counts}

    def example(self, shapes: set[str] | frozenset[str]) -> str:
        return repr(self.examples[min(self.shapes & shapes)])


@dataclass(frozen=True)
class DecimalHints:
    """What is known of the decimal mark in a table as a whole."""

    given: str | None
    """The `decimal` argument."""
    delimiter: str | None
    """None for a workbook, whose numbers always come with points."""
    seen: set[str]
    """The marks that some column is sure of."""


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def column_names(header: Sequence[str], width: int, is_plate: bool) -> list[str]:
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


def shapes_query(source: str, width: int) -> str:
    """SQL for each column's count of each shape, an example, and whether they cast to numbers."""
    # 2024-02-31 keeps its column as text, like any date that must not be guessed at.
    possible = " AND TRY_CAST(cell AS TIMESTAMP) NOT NULL"
    cases = " ".join(
        f"WHEN regexp_full_match(cell, {literal(pattern)}){possible * (name in ISO)} THEN '{name}'"
        for name, pattern in SHAPES.items()
    )
    cells = ", ".join(f"c{at}" for at in range(width))
    return f"""
        SELECT place, CASE {cases} ELSE 'text' END AS shape, count(*), left(min(cell), 40),
            bool_and(TRY_CAST(cell AS DOUBLE) NOT NULL)
        FROM (SELECT unnest(range({width})) AS place, trim(unnest([{cells}])) AS cell FROM {source})
        WHERE cell <> '' GROUP BY ALL"""


def typed_columns(
    columns: Sequence[Column], decimal: str | None, delimiter: str | None, sampled: bool
) -> tuple[list[str], list[str]]:
    """A SQL expression for each column, and notes.

    Where the shapes were only `sampled`, a value of another shape raises `UNEXPECTED`.
    """
    seen = {mark for column in columns if column.shapes <= NUMBERS for mark in column.marks}
    hints = DecimalHints(decimal, delimiter, seen)
    expressions = []
    notes: dict[str, list[str]] = {}
    for at, column in enumerate(columns):
        value, note = _typed_sql(f"trim(c{at})", column, hints)
        if value is None:
            value = _text_sql(f"c{at}")
            if sampled and not column.shapes:
                value = _with_shape_check(at, value, set())
        elif sampled:
            checked = _with_shape_check(at, value, column.shapes)
            value = _with_fast_path(f"c{at}", checked, column.shapes)
        expressions.append(f"{value} AS {identifier(column.name)}")
        if note:
            notes.setdefault(note, []).append(column.name)
    return expressions, [f"{_first_names(names)}: {note}" for note, names in notes.items()]


def _first_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(names[:5]) + more


def _text_sql(raw: str) -> str:
    tidied = f"nullif(nfc_normalize(replace(trim({raw}), chr(160), ' ')), '')"
    is_tidy = f"strlen({raw}) = length({raw}) AND {raw} >= '!' AND NOT suffix({raw}, ' ')"
    return f"if({is_tidy}, {raw}, {tidied})"


def _with_fast_path(raw: str, checked: str, shapes: set[str]) -> str:
    """Plainly written numbers skip the patterns, which cost more than reading the file does."""
    if shapes == {"whole"}:
        number = f"TRY_CAST({raw} AS BIGINT)"
        return f"if({number}::VARCHAR = {raw}, {number}, {checked})"
    if "point" in shapes and not shapes & COMMA:
        number = f"TRY_CAST({raw} AS DOUBLE)"
        start = f"{raw} BETWEEN '1' AND ':' OR prefix({raw}, '0.') OR {raw} BETWEEN '-0' AND '-:'"
        is_plain = f"({start}) AND NOT contains({raw}, '_')"
        return f"coalesce(if({is_plain}, {number}, NULL), {checked})"
    return checked


def _with_shape_check(at: int, value: str, shapes: set[str]) -> str:
    allowed = shapes | {"missing"}
    if shapes & {"point", "comma"}:
        allowed |= {"whole", "real", "infinite"}
    patterns = "|".join(SHAPES[name] for name in sorted(allowed))
    fits = f"regexp_full_match(c{at}, {literal(f' *(?:{patterns})? *')})"
    return f"CASE WHEN NOT {fits} THEN error('{UNEXPECTED}') ELSE {value} END"


def _typed_sql(cell: str, column: Column, hints: DecimalHints) -> Typed:
    shapes = column.shapes
    if not shapes or shapes == {"infinite"}:
        return None, None
    if shapes == {"whole"}:
        plain = cell if column.is_castable else f"replace({cell}, '−', '-')"
        is_serial = EXCEL_DATE.fullmatch(f"{column.name} {column.examples['whole']}")
        note = "may be Excel's day numbers, counted from 1899-12-30." if is_serial else None
        return f"TRY_CAST({plain} AS BIGINT)", note
    if shapes == {"clone"}:
        example = column.example(shapes)
        return None, f"kept as text, since {example} may be a name. ::DOUBLE makes it a number."
    if shapes <= NUMBERS:
        return _number_sql(cell, column, hints)
    if shapes == {"boolean"}:
        return f"TRY_CAST({cell} AS BOOLEAN)", None
    if shapes <= ISO:
        kind = "DATE" if shapes == {"date"} else "TIMESTAMP"
        return f"CASE WHEN length({cell}) >= 10 THEN {cell}::{kind} END", None
    if "local_date" in shapes and "text" not in shapes:
        example = column.example({"local_date"})
        return None, f"dates such as {example} are kept as text; strptime reads them."
    if {"mangled_gene", "text"} <= shapes:
        return None, f"{column.example({'mangled_gene'})} may be a gene that Excel made a date of."
    if "percent" in shapes and "text" not in shapes:
        example = column.example({"percent"})
        return None, f"kept as text, such as {example}. rtrim(..., '% ')::DOUBLE gives the number."
    numbers = sum(column.counts[shape] for shape in shapes & NUMBERS - {"clone"})
    others = sum(column.counts[shape] for shape in shapes - NUMBERS)
    # However few the numbers, those beside <LOD are measurements.
    is_numeric = 4 * numbers >= others - column.counts.get("censored", 0)
    if numbers and shapes - NUMBERS != {"code"} and is_numeric:
        example = column.example(shapes - NUMBERS - {"code"})
        return None, (
            f"kept as text, since some values are not numbers, such as {example}. "
            "TRY_CAST(... AS DOUBLE) makes those NULL."
        )
    return None, None


def _number_sql(cell: str, column: Column, hints: DecimalHints) -> Typed:
    mark, note = _decimal_mark(column, hints)
    if mark is None:
        example = column.example(POINT | COMMA)
        return None, f'kept as text, since {example} is ambiguous here. Pass decimal="." or ",".'
    thousands = "," if mark == "." else r"\."
    bare = f"regexp_replace({cell}, {literal(f'{thousands}|{GROUP_SPACE}')}, '', 'g')"
    tidied = f"translate({bare}, ',−', '.-')"
    value = f"TRY_CAST({cell if column.is_castable and mark == '.' else tidied} AS DOUBLE)"
    may_be_nan = "missing" in column.counts or not column.is_castable
    return f"nullif({value}, 'NaN'::DOUBLE)" if may_be_nan else value, note


def _decimal_mark(column: Column, hints: DecimalHints) -> tuple[str | None, str | None]:
    """The mark (None if ambiguous) and a note."""
    shapes, own, seen = column.shapes, column.marks, hints.seen
    if not shapes & (POINT | COMMA):
        return ".", None
    if len(own) > 1 or (hints.delimiter is None and shapes & POINT and "," in own):
        return None, None
    if hints.delimiter is None and not shapes & COMMA:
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
            return ",", None if hints.delimiter == ";" else "read with decimal commas."
        return None, None
    if hints.given:
        return hints.given, None
    has_commas = "comma_or_thousands" in shapes
    if seen == {","} and hints.delimiter == ";":
        return ",", None if has_commas else 'points are read as thousands; if not, decimal=".".'
    if "." in seen and "," not in seen:
        return ".", 'commas are read as thousands; if not, decimal=",".' if has_commas else None
    if not has_commas:
        doubt = hints.delimiter == ";" or "," in seen
        return ".", 'points are read as decimal marks; if not, decimal=",".' if doubt else None
    if not shapes & POINT and (seen == {","} or (not seen and hints.delimiter == ";")):
        return ",", 'commas are read as decimal marks; if not, decimal=".".'
    return None, None
