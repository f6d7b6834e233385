"""Guessing which character separates a text table's cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby

from labrack_shared.tables.values import NUMBERS, is_value, shape

# Commas come late, since they also occur inside numbers and sentences.
DELIMITERS = "\t;,|"
SAMPLE_LINES = 3000
FOOTER_LINES = 5
LAST_LINES = 20
EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')


def guess_delimiter(
    lines: Sequence[str], candidates: str = DELIMITERS, *, header_first: bool = False
) -> str:
    """The candidate that splits the lines most evenly. A tie, or one column, gives the earliest.

    With `header_first`, the first line names the columns, so a candidate must occur in it.
    `csv.Sniffer` and DuckDB's sniffer are misled by preambles and by decimal commas.
    """
    lines = [line for line in lines[:SAMPLE_LINES] if line.strip() and not line.startswith("##")]
    if header_first:
        candidates = "".join(c for c in candidates if c in "".join(lines[:1])) or candidates[0]
    scores = {delimiter: _regularity(lines, delimiter) for delimiter in candidates.replace(" ", "")}
    best = max(scores, key=scores.__getitem__)
    if best == "," and ";" in scores:
        has_decimal_commas = scores[";"][0] and _commas_are_in_numbers(lines)
        if has_decimal_commas or _is_one_column_of_decimals(lines):
            return ";"
    if " " not in candidates:
        return best
    last = [line for line in lines if not line.startswith("#")][-LAST_LINES:]
    if "\t" in candidates and last and all("\t" in line.strip() for line in last):
        return "\t"
    # Spaces occur in any text, so they must split the lines where nothing else does, or better.
    is_better = best != "\t" and _values(last, " ") > _values(last, best)
    return " " if (is_better or not any(scores[best])) and _is_spaced(lines) else best


def _values(lines: Iterable[str], delimiter: str) -> int:
    return sum(is_value(cell.strip()) for cells in _split(lines, delimiter) for cell in cells)


def _split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    with suppress(csv.Error):
        yield from csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _regularity(lines: Sequence[str], delimiter: str) -> tuple[int, int]:
    """How many lines get the same width: at the end (a preamble may be long), and overall."""
    if not any(delimiter in line for line in lines):
        return 0, 0
    if any('"' in line for line in lines):
        widths = [len(cells) for cells in _split(lines, delimiter)]
    else:
        widths = [line.count(delimiter) + 1 for line in lines]
    at_end = passed = 0
    for width, alike in groupby(widths):
        count = len(list(alike))
        short_header = passed > 0 and 1 < widths[passed - 1] == width - 1
        passed += count
        if width > 1 and count + short_header >= 3 and passed > len(widths) - FOOTER_LINES:
            at_end = max(at_end, count + short_header)
    counts = Counter(width for width in widths if width > 1)
    usual = [n for width, n in counts.items() if n > 1 or width == widths[0] or len(widths) == 2]
    return at_end, max(usual, default=0)


def _commas_are_in_numbers(lines: Sequence[str]) -> bool:
    """Whether the commas of the last lines are all inside numbers that semicolons separate."""
    cells = [cell for row in _split(lines[-3:], ";") for cell in row if "," in cell]
    return bool(cells) and all(shape(cell.strip()) in NUMBERS for cell in cells)


def _is_one_column_of_decimals(lines: Sequence[str]) -> bool:
    header, *rest = (line.strip() for line in lines)
    return "," not in header and all(shape(line) in NUMBERS | {"missing"} for line in rest)


def _is_spaced(lines: Sequence[str]) -> bool:
    """R's `write.table` and many command-line programs separate with spaces."""
    rows = list(_split((line.strip() for line in lines if not line.startswith("#")), " "))
    widths = {len(cells) for cells in rows[1:]}
    if len(widths) != 1 or (width := widths.pop()) < 2 or len(rows[0]) not in (width, width - 1):
        return False
    return len(rows[0]) > 1 and (lines[0].startswith('"') or any(map(is_value, rows[-1])))
