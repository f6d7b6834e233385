"""The reader of files that list things to look up: one on each line, or in a table's columns.

What an id looks like, and which columns hold one, is for each database to say.
"""

import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, islice, takewhile
from typing import TextIO, TypeVar

from labrack_research.organisms import name_key
from labrack_shared import Call, InvalidInput, LimitExceeded, read_table
from labrack_shared.tables.delimiters import DELIMITERS, guess_delimiter
from labrack_shared.tables.footers import SUMMARY
from labrack_shared.tables.rows import Row, text_rows
from labrack_shared.tables.values import NUMBERS, shape

T = TypeVar("T")

MAX_IDS = 1000
TEXT_FILE = re.compile(r"(?i).+\.(txt|csv|tsv|tab|tabular|list|rnk|grp|dat|out|vcf|maf)(\.b?gz)?")
WORKBOOK = re.compile(r"(?i).+\.(xlsx|xlsm|xls|ods)")
# Not "na" or "nan", which are genes of Drosophila.
MISSING = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "NULL", "None", "-", "--", "---", "."}
# But not a spreadsheet's #N/A, #DIV/0! or #NAME?, nor a row's number, at the start of a row.
COMMENT = re.compile(r"#(?![A-Z/]+$|\S+[!?]$|\d+$)|```")
HEADER_WITHIN = 100
MAX_HEAD_LINES = 200_000
PART_CHARACTERS = 1_000_000
MAX_NOTES = 5


class ListFile:
    """It is read in parts, so that a list which is too long is refused before its end.

    Args:
        known: How well these names, as `name_key` spells them, would do as the header.
        has_id: Whether a line holds an id. Where that can be told, any title may be above a header.
    """

    def __init__(
        self,
        text: TextIO,
        name: str,
        known: Callable[[Collection[str]], int],
        has_id: Callable[[str], bool] | None = None,
    ) -> None:
        self.name, self._text = name, text
        self.head: list[str] = []
        """Its first lines."""
        filled: dict[int, str] = {}
        for line in islice(text, MAX_HEAD_LINES):
            if line.strip() and not line.startswith(("##", "```")):
                filled[len(self.head)] = line
            self.head.append(line)
            if len(filled) == HEADER_WITHIN:
                break
        self.columns: list[str] = []
        """Empty for a plain list."""
        if found := _find_header([*filled.values()], known, has_id):
            self._parts = self._read([*filled][found[0]], found[1])
            self._header, *self._first_rows = next(self._parts)
            self.columns = list(map(name_key, self._header.cells))

    def lines(self) -> Iterator[tuple[int, str]]:
        """Those of a plain list that are no comment or total, with their numbers."""
        for number, line in enumerate(map(str.strip, chain(self.head, self._text)), 1):
            if line and not line.startswith(("#", "```")) and not _total_label([line]):
                yield number, line

    def rows(self, may_be_short: bool = True) -> Iterator[dict[str, str]]:
        """The filled cells of each row of a table, by column. A total has none."""
        width = self._header.fields
        for part in chain([self._first_rows], self._parts):
            rows = below(self._header, part)
            totals = lines_of_totals(rows)
            for row in rows:
                if row.line in totals:
                    yield {}
                    continue
                if len(row.cells) > width or (row.fields < len(self.columns) and not may_be_short):
                    raise uneven_row(self.name, row, width)
                cells: dict[str, str] = {}
                for column, cell in zip(self.columns, row.cells, strict=False):
                    if cell:
                        cells.setdefault(column, cell)
                yield cells

    def _read(self, start: int, delimiter: str) -> Iterator[list[Row]]:
        part, done = ["\n"] * start + self.head[start:], 0
        while part := part + self._text.readlines(PART_CHARACTERS):
            if sum(line.count('"') for line in part) % 2:  # A quoted cell may go on.
                for line in islice(self._text, HEADER_WITHIN):
                    part.append(line)
                    if line.count('"') % 2:
                        break
            name = f"{self.name} after its line {done}" if done else self.name
            rows = text_rows(part, name, delimiter=delimiter)[0]
            yield [row._replace(line=done + row.line) for row in rows if row.cells]
            part, done = [], done + len(part)


def table_as_text(call: Call, path: str, notes: list[str]) -> TextIO:
    """A workbook or another table, as the table tools read it. `notes` gets what they skipped."""
    frame = read_table(call.files, path, limits=call.settings.tables, cancelled=call.cancelled)
    notes += [f"{path}: {note}" for note in frame.attrs["notes"][:MAX_NOTES]]
    cells = frame.convert_dtypes().astype("string").fillna("")
    return io.StringIO(cells.to_csv(sep="\t", index=False))


def distinct(items: Iterable[T], limit: int, what: str, advice: str = "Split the list.") -> list[T]:
    """In order. There must be one, and at most `limit`."""
    found: dict[T, None] = {}
    for item in items:
        found[item] = None
        if len(found) > limit:
            raise LimitExceeded(f"A list may have at most {limit:,} {what}s.", advice)
    if not found:
        raise InvalidInput(f"No {what} was given.")
    return list(found)


def below(header: Row | None, rows: Iterable[Row]) -> list[Row]:
    """The rows under a header, without comments and repeats of it."""
    if header:
        rows = (row for row in rows if row.line > header.line and row.cells != header.cells)
    return [row for row in rows if not COMMENT.match(row.cell(0))]


def lines_of_totals(rows: Collection[Row]) -> set[int]:
    """A sum of ids is an id too. But where many rows are called Total, that is a kind of sample."""
    labels = {row.line: label for row in rows if (label := _total_label(row.cells))}
    counts = Counter(labels.values())
    return {line for line, label in labels.items() if counts[label] <= max(1, len(rows) // 4)}


def uneven_row(name: str, row: Row, width: int) -> InvalidInput:
    how = "more" if len(row.cells) > width else "fewer"
    return InvalidInput(
        f"Line {row.line} of {name} has {how} cells than the header.",
        "Give each row a cell for each column, with quotes around those that hold the separator.",
    )


def is_number(cell: str) -> bool:
    return shape(cell) in NUMBERS


def _total_label(cells: list[str]) -> str | None:
    """A word such as Total, if only numbers follow it. "Total RNA in mice" is a title."""
    if not SUMMARY.match(next(filter(None, cells), "")):
        return None
    words = (word for word in " ".join(cells).split() if word not in MISSING)
    label = SUMMARY.fullmatch(" ".join(word for word in words if not is_number(word)))
    return label[0] if label and not label["of"] else None


def _find_header(
    lines: list[str], known: Callable[[Collection[str]], int], has_id: Callable[[str], bool] | None
) -> tuple[int, str] | None:
    """Which of the lines it is, and the delimiter."""
    best, found = 0, None
    for at, line in enumerate(takewhile(lambda line: not (has_id and has_id(line)), lines)):
        present = "".join(each for each in DELIMITERS if each in line) or "\t"
        if not any(known([*map(name_key, line.split(each))]) for each in f"{present} "):
            continue
        delimiter = guess_delimiter(lines[at:], f"{present} ")
        names = list(map(name_key, line.strip("\n").split(delimiter)))
        is_as_wide = 1 < len(names) <= (lines[at + 1 :] or [line])[0].count(delimiter) + 1
        # Otherwise the lines above a lone name might be ids, and would be lost.
        is_on_top = has_id or all(above.startswith("#") for above in lines[:at])
        if (is_as_wide or (is_on_top and not line.startswith("#"))) and known(names) > best:
            best, found = known(names), (at, delimiter)
    return found
