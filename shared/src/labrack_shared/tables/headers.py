"""Telling a row of column names from a row of data or of units."""

import re
from collections.abc import Sequence
from itertools import pairwise

from labrack_shared.tables.rows import Row
from labrack_shared.tables.values import is_value, is_word, rough_number

LOOK_AHEAD = 20
YEAR = re.compile(r"(19|20)\d\d")
UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|%|°.|units?|[kmµμunpf]?(g|l|m|s|mol|v|a|u|da|hz|pa)|min|h|sec|days?|bp|kb"
    r"|r[fl]u|a\.?u\.?|od\d*|pp[mb]|cfu|counts|cycles|weeks|years|cm|mmhg|\d+ ?nm"
    r"|[x×]? ?10\^-?\d+|[\w^*×.% ]{1,16}(/[\w^. ]{1,8})+"
)


def holds_values(rows: Sequence[Row], column: int) -> bool:
    cells = [row.cell(column) for row in rows[:LOOK_AHEAD]]
    return sum(map(is_value, cells)) > 2 * sum(map(is_word, cells))


def labels_numbers(cells: list[str], below: Sequence[Row], at_least: int = 1) -> bool:
    """Whether words stand above numbers, the surest sign of a header."""
    if len(cells) == 1 and at_least > 1:
        return len(below) >= at_least and labels_numbers(cells, below)
    named = (is_word(cell) and holds_values(below, at) for at, cell in enumerate(cells[:200]))
    return sum(named) >= at_least


def resembles(row: Row, others: Sequence[Row]) -> bool:
    """Whether its first cell is like those of the others, as S1 is like S12."""
    masks = {re.sub(r"\d+", "0", other.cell(0)) for other in others[:LOOK_AHEAD]}
    return bool(row.cells[0]) and re.sub(r"\d+", "0", row.cells[0]) in masks


def is_plate_header(cells: list[str]) -> bool:
    names = cells[1:7]
    counts_up = [rough_number(name) for name in names] == [1, 2, 3, 4, 5, 6][: len(names)]
    return len(names) >= 3 and counts_up and cells[0] in ("", "<>")


def is_header(row: Row, below: Sequence[Row], at_least: int = 1) -> bool:
    """Whether it can only be a header: a plate's, or names alone with numbers under them."""
    only_names = not any(map(is_value, row.cells))
    return is_plate_header(row.cells) or (only_names and labels_numbers(row.cells, below, at_least))


def is_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether a first row is data. Numbers can be names too: wavelengths, doses and times."""
    values = sum(map(is_value, row.cells))
    if not values or not row.cells[0]:
        return False
    if labels_numbers(row.cells, below):
        return values > 1 and resembles(row, below)
    if resembles(row, below) or is_value(row.cells[0]):
        return True
    numbers = [number for cell in row.cells if (number := rough_number(cell)) is not None]
    steps = {a < b for a, b in pairwise(numbers)}
    are_years = all(YEAR.fullmatch(cell) for cell in row.cells[1:])
    return len(steps) > 1 or (len(numbers) < 3 and not are_years)


def is_units(row: Row, below: Sequence[Row]) -> bool:
    if any(map(is_value, row.cells)):
        return False
    if set(row.cells) <= {"", "-"}:
        return True
    cells = [c for at, c in enumerate(row.cells) if is_word(c) and holds_values(below, at)]
    units = sum(bool(UNIT.fullmatch(cell)) for cell in cells)
    return units > 0 and 2 * units >= len(cells) and not resembles(row, below)
