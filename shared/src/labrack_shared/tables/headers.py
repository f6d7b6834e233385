"""Telling a row of column names from a row of data or of units."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise, takewhile

from labrack_shared.tables.names import is_label
from labrack_shared.tables.rows import Row
from labrack_shared.tables.values import is_value, is_word, rough_number, shape

LOOK_AHEAD, LOOK_ACROSS = 20, 200
YEAR = re.compile(r"(19|20)\d\d")
PLATE_ROW = re.compile("[A-Pa-p]")
# As people's and mice's genes are named.
SYMBOL = re.compile(r"[A-Z][A-Z\d-]+|[A-Z][a-z]+\d[a-z\d]*")
_UNIT = (
    r"[kdcmµμunpf]?(?:g|l|m|s|mol|v|a|u|iu|da|hz|pa|j|w)|%|°.|units?|min|hr?|sec|days?|bp|kb|r[fl]u"
    r"|a\.?u\.?|od\d*|pp[mb]|cfu|counts|cycles|weeks|years|mmhg|\d+ ?nm|[x×]? ?10\^-?\d+"
)
# No measurement is written like this, whatever else is in the row.
SURE_UNIT = re.compile(
    rf"(?i)(?!\w$|\w/\w$)[(\[]?"
    rf"(?:{_UNIT}|[\w^*×.% ]{{1,16}}(?:/[\d ]*(?:{_UNIT}|well)[\^²³\d]*)+)[)\]]?"
)
# These could also be a sample's result, as A, (lost) and pos/neg are.
POSSIBLE_UNIT = re.compile(rf"(?i){_UNIT}|-|[(\[].*[)\]]|[\w^*×.% ]{{1,16}}(?:/[\w^. ]{{1,8}})+")


def holds_values(rows: Sequence[Row], column: int) -> bool:
    cells = [row.cell(column) for row in rows[:LOOK_AHEAD]]
    return sum(map(is_value, cells)) > 2 * sum(map(is_word, cells))


def cells_above_values(row: Row, below: Sequence[Row]) -> Iterator[str]:
    return (cell for at, cell in enumerate(row.cells) if holds_values(below, at))


def labels_numbers(cells: list[str], below: Sequence[Row], at_least: int = 1) -> bool:
    """Whether words stand above numbers, the surest sign of a header."""
    if len(cells) == 1 and at_least > 1:
        return len(below) >= at_least and labels_numbers(cells, below)
    named = (
        is_word(cell) and holds_values(below, at) for at, cell in enumerate(cells[:LOOK_ACROSS])
    )
    return sum(islice(filter(None, named), at_least)) == at_least


def resembles(row: Row, others: Sequence[Row], column: int = 0) -> bool:
    """Whether its cell is like those of the others, as S1 is like S12."""
    masks = {re.sub(r"\d+", "0", other.cell(column)) for other in others[:LOOK_AHEAD]}
    return bool(row.cell(column)) and re.sub(r"\d+", "0", row.cell(column)) in masks


def is_plate_header(cells: list[str], below: Sequence[Row]) -> bool:
    """Whether it numbers a plate's columns. Its corner may hold the plate's name."""
    if len(cells) < 3 or (first := rough_number(cells[1])) is None:
        return False
    names = list(takewhile(bool, cells[1:7]))
    if len(names) < 2 or any(rough_number(n) != first + step for step, n in enumerate(names)):
        return False
    if cells[0] in ("", "<>") and first == 1 and len(names) > 2:
        return True
    has_letters = bool(below) and all(PLATE_ROW.fullmatch(row.cell(0) or "A") for row in below[:2])
    return has_letters and bool(below[0].cell(0)) and not PLATE_ROW.fullmatch(cells[0])


def is_header(row: Row, below: Sequence[Row], at_least: int = 1) -> bool:
    """Whether it can only be a header: a plate's, or names alone with numbers under them."""
    if is_plate_header(row.cells, below):
        return True
    return not any(map(is_value, row.cells)) and labels_numbers(row.cells, below, at_least)


def is_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether a first row is data. A wrong no loses a row, so numbers need a reason to be names."""
    if not row.cells[0] or is_plate_header(row.cells, below):
        return False
    if not any(map(is_value, row.cells)):
        return _is_data_without_numbers(row, below)
    if labels_numbers(row.cells, below):
        return resembles(row, below) and not is_value(row.cells[0])
    return resembles(row, below) or is_value(row.cells[0]) or not _numbers_are_names(row, below)


def is_surely_named(cells: list[str], below: Sequence[Row]) -> bool:
    """Whether a row that was taken as the header leaves no doubt of it."""
    if any(map(is_value, cells)):
        return is_plate_header(cells, below)
    return not below or not cells[0] or has_names(cells, below)


def has_names(cells: list[str], below: Sequence[Row]) -> bool:
    is_plate = is_plate_header(cells, below)
    return is_plate or labels_numbers(cells, below) or any(map(is_label, cells))


def is_units(row: Row, below: Sequence[Row]) -> bool:
    if any(map(is_value, row.cells)) or resembles(row, below):
        return False
    words = list(islice(filter(is_word, cells_above_values(row, below)), LOOK_ACROSS))
    if words and 2 * sum(bool(SURE_UNIT.fullmatch(word)) for word in words) >= len(words):
        return True
    # A row that names a sample is data, unless its units are beyond doubt.
    is_all_units = all(POSSIBLE_UNIT.fullmatch(cell) for cell in row.cells if cell)
    is_named = is_word(row.cells[0]) and len(row.cells[0]) == 1 and not holds_values(below, 0)
    return is_all_units and not is_named and (bool(words) or set(row.cells) <= {"", "-"})


def _is_data_without_numbers(row: Row, below: Sequence[Row]) -> bool:
    if not below or any(map(is_label, row.cells)):
        return False
    results = [cell for at, cell in enumerate(row.cells) if cell and holds_values(below, at)]
    # Na and Nd are elements.
    if results and all(shape(c) in ("missing", "censored") and not _is_element(c) for c in results):
        return True
    if len(row.cells) == 1 and _starts_list_of_symbols(row.cells[0], below):
        return True
    is_numbered = any(map(str.isdigit, row.cells[0])) and resembles(row, below)
    others = [
        other for other in below[:LOOK_AHEAD] if other.cells != row.cells or not row.cells[1:]
    ]
    return is_numbered or all(resembles(row, others, at) for at in range(len(row.cells)))


def _starts_list_of_symbols(first: str, below: Sequence[Row]) -> bool:
    """EGFR above KRAS is a gene, where UNIPROT above P04637 is a name."""

    def style(cell: str) -> tuple[bool, bool]:
        return cell.isupper(), any(map(str.isdigit, cell))

    cells = [row.cell(0) for row in below[:LOOK_AHEAD]]
    styles = {style(cell) for cell in cells if SYMBOL.fullmatch(cell)}
    is_distinct = len(set(cells)) == len(cells)
    return is_distinct and bool(SYMBOL.fullmatch(first)) and style(first) in styles


def _is_element(cell: str) -> bool:
    return len(cell) == 2 and cell.istitle()


def _numbers_are_names(row: Row, below: Sequence[Row]) -> bool:
    """Samples may be numbered, and so are wavelengths, doses, times and years."""
    if len(row.cells) > 2 and is_label(row.cells[0]):
        return not any(is_label(other.cell(0)) for other in below[:LOOK_AHEAD])
    numbers = _numbers(row)
    if all(YEAR.fullmatch(cell) for cell in row.cells[1:]) and len(set(numbers)) == len(numbers):
        return not any(YEAR.fullmatch(other.cell(1)) for other in below[:LOOK_AHEAD])
    others = [_numbers(other) for other in below[:LOOK_AHEAD]]
    if not _is_ordered(numbers):
        return False
    if _is_series(numbers):
        return not any(_is_ordered(other) and _is_series(other) for other in others)
    has_fractions = all(any(n % 1 for n in other) for other in others)
    if has_fractions and not any(n % 1 for n in numbers):
        return True
    return len(numbers) > 4 and not all(map(_is_ordered, others))


def _numbers(row: Row) -> list[float]:
    found = (rough_number(cell) for cell in row.cells[:LOOK_ACROSS] if is_value(cell))
    return [number for number in found if number is not None and math.isfinite(number)]


def _is_ordered(numbers: Sequence[float]) -> bool:
    steps = {(a < b) - (a > b) for a, b in pairwise(numbers)}
    return len(numbers) > 2 and steps in ({1}, {-1})


def _is_series(numbers: Sequence[float]) -> bool:
    """Whether they go in equal steps, or by one factor, as rounded dilutions beside a zero do."""
    steps = [b - a for a, b in pairwise(numbers)]
    if all(math.isclose(step, steps[0]) for step in steps):
        return len(numbers) > 3 or abs(steps[0]) != 1
    factors = [max(a / b, b / a) for a, b in pairwise(numbers) if a and b]
    is_even = all(math.isclose(factor, factors[0], rel_tol=0.02) for factor in factors)
    return len(factors) > 1 and is_even and factors[0] > 1.9
