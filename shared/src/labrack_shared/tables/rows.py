"""Delimited text and workbooks as rows of cells."""

import csv
import re
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from labrack_shared.errors import InvalidInput
from labrack_shared.tables.delimiters import DELIMITERS, EXCEL_HINT, guess_delimiter

MAX_CELL = 2_000_000
TAIL_BYTES = 200_000
# How instruments stop Excel from dropping an identifier's zeros.
EXCEL_TEXT = re.compile(r'="(.*)"')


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
    quoted: bool = True


def text_rows(lines: Sequence[str], name: str, whole: bool = True) -> tuple[list[Row], Dialect]:
    """The rows of a file's lines. Unless they are the `whole` file, the last may be cut short."""
    csv.field_size_limit(MAX_CELL)
    hint = EXCEL_HINT.fullmatch(lines[0]) if lines else None
    candidates = DELIMITERS if name.lower().endswith(".csv") else f"{DELIMITERS} "
    delimiter = hint[1] if hint else guess_delimiter(lines, candidates)
    # A comment's quotes need not pair up.
    start = next((at for at, line in enumerate(lines) if not line.startswith("#")), 0)
    lines = [*(line.replace('"', "") for line in lines[:start]), *lines[start:]]
    rows: list[Row] = []
    reader = _reader(lines, Dialect(delimiter), strict=True)
    line_number = 1
    try:
        for cells in reader:
            rows.append(_row(line_number, cells))
            line_number = reader.line_num + 1
    except csv.Error as error:
        if whole or reader.line_num < len(lines):
            if delimiter != "\t":
                raise InvalidInput(
                    f"{name}, line {line_number}: a quotation mark is out of place ({error}).",
                    'Put such a cell in quotes, and double the quotes inside it: "a ""b"" c".',
                ) from None
            # Most programs that write tabs never quote, so a quote is just a character.
            split = (_row(n, line.split("\t")) for n, line in enumerate(lines, 1))
            return list(split), Dialect("\t", quoted=False)
    return rows[1:] if hint else rows, Dialect(delimiter)


def last_row(file: Path, dialect: Dialect) -> Row:
    """The last row of a UTF-8 file, read from its end."""
    with file.open("rb") as content:
        content.seek(max(0, file.stat().st_size - TAIL_BYTES))
        lines = content.read().decode(errors="replace").strip().splitlines()
    return _row(0, next(_reader(lines[-1:], dialect), []))


class Workbook:
    def __init__(self, file: Path, name: str) -> None:
        import python_calamine

        self._file, self._name = file, name
        self.merged: set[str] = set()
        """The sheets in which `rows` has repeated a merged cell."""
        self._errors = python_calamine.CalamineError
        try:
            with file.open("rb") as content:
                self._book = python_calamine.load_workbook(content)
        except python_calamine.PasswordError:
            raise InvalidInput(f"{name} has a password.", "Save it without one.") from None
        except self._errors as error:
            raise self._damaged(error) from None
        worksheet = python_calamine.SheetTypeEnum.WorkSheet
        sheets = [sheet for sheet in self._book.sheets_metadata if sheet.typ == worksheet]
        sheets.sort(key=lambda sheet: sheet.visible != python_calamine.SheetVisibleEnum.Visible)
        self.sheets = [sheet.name for sheet in sheets]

    def rows(self, sheet: str) -> list[Row]:
        try:
            found = self._book.get_sheet_by_name(sheet)
            cells = found.to_python(skip_empty_area=False)
        except self._errors as error:
            raise self._damaged(error) from None
        # A cell merged down a column, such as a group's name, is stored in its first row only.
        for (top, left), (bottom, _) in found.merged_cell_ranges or ():
            for row in cells[top + 1 : bottom + 1]:
                if left < len(row) and cells[top][left] != "":
                    row[left] = cells[top][left]
                    self.merged.add(sheet)
        return [_row(line, map(_as_text, row)) for line, row in enumerate(cells, 1)]

    def has_uncalculated_formulas(self) -> bool:
        """Whether it has formulas that were never calculated, as openpyxl and XlsxWriter leave."""
        with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(self._file) as book:
            if b'fullCalcOnLoad="1"' in book.read("xl/workbook.xml"):
                sheets = (name for name in book.namelist() if name.startswith("xl/worksheets/"))
                return any(b"</f>" in book.read(name) for name in sheets)
        return False

    def _damaged(self, error: Exception) -> InvalidInput:
        return InvalidInput(
            f"{self._name} is not a workbook that can be read ({error}).",
            "Save it again as XLSX or CSV. Unpack a zip archive first.",
        )


def _as_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e18:
        return str(int(value))
    return value.isoformat(" ") if isinstance(value, datetime) else str(value)


def _row(line: int, raw: Iterable[str]) -> Row:
    cells = [cell.strip().strip("\0\ufeff") for cell in raw]
    fields = len(cells)
    while cells and not cells[-1]:
        cells.pop()
    if '="' in "".join(cells):
        cells = [text[1] if (text := EXCEL_TEXT.fullmatch(cell)) else cell for cell in cells]
    return Row(line, cells, fields)


def _reader(lines: Iterable[str], dialect: Dialect, strict: bool = False) -> Any:
    if dialect.delimiter == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(
        lines,
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
