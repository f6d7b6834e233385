"""Rows of cells, and how delimited text gives them."""

import csv
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from labrack_shared.errors import InvalidInput
from labrack_shared.tables.delimiters import DELIMITERS, EXCEL_HINT, guess_delimiter

MAX_CELL = 2_000_000
TAIL_BYTES, TAIL_LINES = 200_000, 1000
# How instruments stop Excel from dropping an identifier's zeros.
EXCEL_TEXT = re.compile(r'="(.*)"')
QUOTED = re.compile('"(?:[^"]|"")*"')


class Row(NamedTuple):
    line: int
    cells: list[str]
    """Without the empty ones at the end."""
    fields: int
    """How many there were with them."""

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Dialect(NamedTuple):
    delimiter: str
    escape: str = '"'
    """What precedes a quote inside quotes. Empty if quotes are characters like any other."""
    plain_quotes: tuple[int, ...] = ()
    """The lines that had a quote which neither opens nor closes a cell."""
    joined: tuple[tuple[int, int], ...] = ()
    """The first and last lines of the rows that might be several, but for their quotes."""
    is_hinted: bool = False
    """Whether line 1 names the delimiter, as for Excel."""


def text_rows(
    lines: Sequence[str], name: str, whole: bool = True, delimiter: str | None = None
) -> tuple[list[Row], Dialect]:
    """The rows of a file's lines. Unless they are the `whole` file, the last may be cut short."""
    csv.field_size_limit(MAX_CELL)
    hint = EXCEL_HINT.fullmatch(lines[0]) if lines else None
    candidates = DELIMITERS if name.lower().endswith(".csv") else f"{DELIMITERS} "
    delimiter = delimiter or (hint[1] if hint else guess_delimiter(lines, candidates))
    dialect = Dialect(delimiter, is_hinted=bool(hint))
    rows: list[Row] = []
    joined: list[tuple[int, int]] = []
    plain_quotes, at, width = [], int(bool(hint)), 0
    while at < len(lines):
        reader = cell_reader((lines[n] for n in range(at, len(lines))), dialect, strict=True)
        start, problem = at, None
        try:
            for cells in reader:
                end = start + reader.line_num
                if end - at > 1 and _is_comment(lines[at], cells, width):
                    break
                if end - at > 1 and _look_like_rows(lines[at:end], delimiter, len(cells)):
                    if is_stray_quote(lines[at], delimiter, len(cells)):
                        break
                    joined.append((at + 1, end))
                rows.append(trimmed_row(at + 1, cells))
                at, width = end, len(cells) or width
            else:
                break
        except csv.Error as error:
            problem = error
        line = lines[at]
        if (cells := _with_backslashes(line, dialect)) is not None:
            dialect = dialect._replace(escape="\\")
        elif line.startswith("#"):
            cells = line.replace('"', "").split(delimiter)
        # Most programs that write tabs never quote, so there a quote is just a character.
        elif not problem or delimiter == "\t" or is_stray_quote(line, delimiter, width):
            cells = [unquoted(cell) for cell in line.rstrip("\n").split(delimiter)]
            plain_quotes.append(at + 1)
        elif not whole and start + reader.line_num == len(lines):
            break
        else:
            raise InvalidInput(
                f"{name}, line {at + 1}: a quotation mark is out of place ({problem}).",
                'Put such a cell in quotes, and double the quotes inside it: "a ""b"" c".',
            )
        rows.append(trimmed_row(at := at + 1, cells))
    return rows, dialect._replace(plain_quotes=tuple(plain_quotes), joined=tuple(joined))


def is_stray_quote(line: str, delimiter: str, width: int) -> bool:
    """Whether a line that leaves a quote open is a whole row, as it is with a ditto mark."""
    cells = line.rstrip("\r\n").split(delimiter)
    opens = [
        cell.strip() for cell in cells if cell.lstrip().startswith('"') and cell.count('"') % 2
    ]
    return len(cells) == width > 1 and bool(opens) and (delimiter == "\t" or set(opens) == {'"'})


def unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if cell[:1] == '"' and QUOTED.fullmatch(cell) else cell


def last_rows(file: Path, dialect: Dialect, line_bytes: int) -> list[Row]:
    """The last rows of a UTF-8 file whose lines are about that long, a line for each."""
    with file.open("rb") as content:
        content.seek(max(0, file.stat().st_size - TAIL_BYTES - 2 * line_bytes))
        lines = content.read().decode(errors="replace").rstrip("\r\n").splitlines()
    return [
        trimmed_row(0, next(cell_reader([line], dialect), [])) for line in lines[1:][-TAIL_LINES:]
    ]


def trimmed_row(line: int, raw: Iterable[str]) -> Row:
    cells = list(raw)
    text = "".join(cells)
    # Most rows have nothing to strip, and some have thousands of cells.
    if " " in text or not text.isprintable():
        cells = [cell.strip().strip("\0\ufeff") for cell in cells]
    fields = len(cells)
    while cells and not cells[-1]:
        cells.pop()
    if '="' in text:
        cells = [kept[1] if (kept := EXCEL_TEXT.fullmatch(cell)) else cell for cell in cells]
    return Row(line, cells, fields)


def _look_like_rows(lines: Sequence[str], delimiter: str, width: int) -> bool:
    """Whether the first and last of the lines that two quotes join are each a whole row."""
    return width > 1 and all(line.count(delimiter) == width - 1 for line in (lines[0], lines[-1]))


def _is_comment(line: str, cells: list[str], width: int) -> bool:
    """A comment's quotes need not pair up. `#` may also name a column, and `#3` a row."""
    return line.startswith("#") and cells[0] != "#" and len(cells) != width


def _with_backslashes(line: str, dialect: Dialect) -> list[str] | None:
    """The cells of a line that escapes its quotes as R's `write.table` does."""
    if '\\"' in line:
        with suppress(csv.Error):
            return list(next(cell_reader([line.replace('\\"', '""')], dialect, strict=True)))
    return None


def cell_reader(lines: Iterable[str], dialect: Dialect, strict: bool = False) -> Any:
    if dialect.delimiter == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(
        lines,
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_MINIMAL if dialect.escape else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
