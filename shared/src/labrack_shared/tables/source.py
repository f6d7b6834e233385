"""One chosen table of one file, as SQL that DuckDB can scan."""

import csv
import gzip
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, BinaryIO, Literal, TextIO

from labrack_shared.errors import InvalidInput, LimitExceeded, NotFound
from labrack_shared.tables.blocks import Block
from labrack_shared.tables.columns import column_names, literal
from labrack_shared.tables.footers import may_be_summary
from labrack_shared.tables.headers import is_plate_header
from labrack_shared.tables.layout import find_blocks
from labrack_shared.tables.rows import MAX_CELL, Dialect, Row, Workbook, last_row, text_rows
from labrack_shared.text import SAMPLE_BYTES, encoding_of, read_text, unzipped

HEAD_LINES = 3000
MAX_COLUMNS = 20_000
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class TableSelection:
    """A table of a file, and how to read it where the file is ambiguous."""

    path: str
    sheet: str | None = None
    block: int | None = None
    """Counted from 1."""
    header_row: int | None = None
    """The line or sheet row of the column names, counted from 1; 0 where there are none."""
    decimal: Literal[".", ","] | None = None


@dataclass(frozen=True)
class Thresholds:
    """The sizes that decide how a text file is read."""

    small_bytes: int = 2_000_000
    """Up to here Python reads it row by row. DuckDB scans a larger one in place."""
    irregular_bytes: int = 50_000_000
    """Up to here a file that is not one regular table is still read row by row."""
    head_characters: int = 200_000
    sample_cells: int = 40_000


class ReadMode(IntEnum):
    """How a large text file is read. Each is slower than the one before, and tried if it fails."""

    SAMPLED = 1  # By DuckDB, with the types of its first rows.
    FULL_SCAN = 2  # By DuckDB, with the types of all its rows.
    ROW_BY_ROW = 3  # By Python, like a small file.


class Source:
    def __init__(
        self, file: Path, selection: TableSelection, disk: int, sizes: Thresholds, preview: bool
    ) -> None:
        """In a `preview`, a file of several tables gives its first rather than an error."""
        self.selection, self._file, self._preview = selection, file, preview
        self._disk_left, self.thresholds = disk, sizes
        self.path = selection.path
        self.sheets: list[str] = []
        self.sheet: str | None = None
        self.blocks: list[Block] = []
        self.block = 1
        self.names: list[str] = []
        self.notes: list[str] = []
        self.unzipped_bytes = 0
        self.is_in_place = False
        """Whether DuckDB reads the file itself, of which Python has read only the start."""
        self.delimiter: str | None = None
        with file.open("rb") as raw:
            if (content := unzipped(raw)) is not raw:
                self._unzip(content)
        with self._file.open("rb") as content:
            self._start = content.read(SAMPLE_BYTES)
        self._size = self._file.stat().st_size
        self._fits_row_by_row = self._size <= sizes.irregular_bytes
        self.is_parquet = self._start.startswith(b"PAR1")
        self.scanned = self._file
        """The one file that `scan`'s SQL reads."""

    def scan(self, mode: ReadMode) -> str:
        """SQL for the table: Parquet as it is, anything else as text in columns c0, c1..."""
        self.notes, self.is_in_place = [], False
        if self._start.startswith(WORKBOOK_STARTS):
            return self._scan_clean_copy(self._choose(self._sheet_blocks()))
        if self.selection.sheet:
            raise InvalidInput(f"{self.path} has no sheets.", "Leave `sheet` out.")
        if self.is_parquet:
            return f"read_parquet({literal(self._file.name)})"
        is_large = self._size > self.thresholds.small_bytes
        if is_large and mode < ReadMode.ROW_BY_ROW and (sql := self._scan_in_place()):
            return sql
        if not self._fits_row_by_row:
            raise LimitExceeded(
                f"{self.path} is not one regular table, as a file over "
                f"{self.thresholds.irregular_bytes // 10**6} MB must be.",
                "Pass header_row, or split the file with run_python.",
            )
        self.notes = []  # Drop the notes of any earlier attempt to read it.
        with self._open_text() as text:
            rows, dialect = text_rows(text.readlines() if self._size else [], self.path)
        self.delimiter = dialect.delimiter
        return self._scan_clean_copy(self._choose(self._find_blocks(rows)))

    @property
    def can_fall_back(self) -> bool:
        return self.is_in_place and self._fits_row_by_row

    def describe_blocks(self) -> list[dict[str, Any]]:
        return [
            {"block": number, "line": block.line, "rows": len(block.rows), "columns": block.width}
            | ({"title": block.title} if block.title else {})
            for number, block in enumerate(self.blocks, 1)
        ]

    def _unzip(self, content: BinaryIO) -> None:
        self._file = self._file.with_suffix(".unzipped")
        try:
            with self._file.open("wb") as copy:
                while chunk := content.read(1 << 20):
                    self.unzipped_bytes += copy.write(chunk)
                    if self.unzipped_bytes > self._disk_left:
                        room = f"the {self._disk_left // 10**6} MB left to the call"
                        raise LimitExceeded(f"{self.path} is over {room} when unzipped.")
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InvalidInput(f"{self.path} is a damaged gzip file.", "Upload it again.") from None

    def _find_blocks(self, rows: list[Row]) -> list[Block]:
        line = self.selection.header_row
        if line and not any(row.line == line and row.cells for row in rows):
            raise InvalidInput(f"Line {line} of {self.path} is empty, so it is no header.")
        return find_blocks(rows, line)

    def _sheet_blocks(self) -> list[Block]:
        book, wanted = Workbook(self._file, self.path), self.selection.sheet
        self.sheets = candidates = book.sheets
        if wanted:
            candidates = [s for s in book.sheets if s.strip().lower() == wanted.strip().lower()]
            if not candidates:
                missing = f"{self.path} has no sheet {wanted!r}."
                raise NotFound(missing, f"Its sheets: {book.sheets}.")
        found = {}
        for sheet in candidates:
            if blocks := self._find_blocks(book.rows(sheet)):
                found[sheet] = blocks
                # A sheet of remarks often comes before the data.
                if any(not block.is_metadata for block in blocks):
                    found = {sheet: blocks}
                    break
        self.sheet, blocks = next(iter(found.items()), (wanted, []))
        if len(candidates) > 1:
            self.notes.append(f"Read sheet {self.sheet!r} of {book.sheets}.")
        if self.sheet in book.merged:
            self.notes.append("A cell merged over several rows is repeated in each.")
        if book.has_uncalculated_formulas():
            self.notes.append(
                "Its formulas may never have been calculated, and then read as NULL or 0. "
                "Open it in a spreadsheet and save it."
            )
        return blocks

    def _candidates(self, blocks: list[Block]) -> list[int]:
        """The numbers of the blocks that are candidates when the user names none."""
        numbers = [1] if self.selection.header_row else list(range(1, len(blocks) + 1))
        return [n for n in numbers if not blocks[n - 1].is_metadata] or numbers

    def _choose(self, blocks: list[Block]) -> Block:
        path, wanted = self.path, self.selection.block
        self.blocks = blocks
        if not blocks:
            where = f"Sheet {self.sheet!r} of {path}" if self.selection.sheet else path
            raise InvalidInput(f"{where} is empty.", "Check that it was saved whole.")
        tables = self._candidates(blocks)
        if wanted is not None and not 1 <= wanted <= len(blocks):
            raise NotFound(f"{path} has no block {wanted}.", f"It has 1 to {len(blocks)}.")
        if wanted is None and len(tables) > 1 and not self._preview:
            titles = [block.title or f"line {block.line}" for block in blocks]
            shown = "; ".join(f"{number}: {titles[number - 1]}" for number in tables[:12])
            raise InvalidInput(
                f"{path} holds {len(tables)} tables ({shown}).",
                "Choose one with `block`; table_preview lists them all.",
            )
        self.block = wanted or tables[0]
        block = blocks[self.block - 1]
        if wanted is None and len(blocks) > 1:
            self.notes.append(f"Read block {self.block} of {len(blocks)}, at line {block.line}.")
        if block.width > MAX_COLUMNS:
            raise LimitExceeded(
                f"{path} has {block.width} columns; the limit is {MAX_COLUMNS}.", "Use run_python."
            )
        self.notes += block.notes
        return block

    def _scan_clean_copy(self, block: Block) -> str:
        width = block.width
        # Columns with neither a name nor a value are margins.
        rows = [Row(block.line, block.header, width), *block.rows]
        kept = [at for at in range(width) if any(row.cell(at) for row in rows)]
        header = [block.header[at] for at in kept] if block.header else []
        self.names = column_names(header, len(kept), is_plate_header(block.header))
        if short := [row.line for row in block.rows if row.fields < width]:
            self.notes.append(
                f"{len(short)} rows, the first at line {short[0]}, end early; NULL fills them."
            )
        self.scanned = self._file.with_suffix(".block")
        with self.scanned.open("w", encoding="utf-8", newline="") as clean:
            writer = csv.writer(clean, quoting=csv.QUOTE_ALL, lineterminator="\n")
            for row in block.rows:
                if len(row.cells) > width:
                    raise InvalidInput(
                        f"{self.path}, line {row.line}: {len(row.cells)} cells under a "
                        f"header of {width} at line {block.line}.",
                        "Put quotes around cells that hold the separator, or pass header_row.",
                    )
                writer.writerow([row.cell(at) for at in kept])
        return _read_csv(self.scanned, Dialect(","), len(kept), skip=0)

    def _scan_in_place(self) -> str | None:
        """DuckDB's own reading of the file, if its start and its end are of one plain table."""
        with self._open_text() as text:
            lines = text.readlines(self.thresholds.head_characters)
            while len(lines) < HEAD_LINES and text.buffer.tell() < self.thresholds.small_bytes:
                lines += text.readlines(self.thresholds.head_characters)
        rows, dialect = text_rows(lines, self.path, whole=False)
        blocks = self._find_blocks(rows)
        if not blocks or not blocks[-1].rows or self.selection.block not in (None, len(blocks)):
            return None
        if self.selection.block is None and self._candidates(blocks) != [len(blocks)]:
            return None
        if blocks[-1].has_comments or not all(block.is_metadata for block in blocks[:-1]):
            return None
        block = self._choose(blocks)
        fields = block.rows[0].fields
        has_excel_text = any('="' in line for line in lines[-20:])
        has_margin = block.header[:1] == [""] and not any(row.cells[0] for row in block.rows)
        if fields < block.width or (self._fits_row_by_row and (has_margin or has_excel_text)):
            return None
        self.scanned = self._as_utf8()
        last = last_row(self.scanned, dialect)
        if may_be_summary(last, block.rows):
            if self._fits_row_by_row:
                return None
            self.notes.append("The last line may be a summary row, but is read as data.")
        self.is_in_place = True
        self.delimiter = dialect.delimiter
        width = len(block.header) or fields
        self.names = column_names(block.header, width, is_plate_header(block.header))
        scan = _read_csv(self.scanned, dialect, fields, skip=block.rows[0].line - 1)
        gaps = any(not row.cells for row in [*rows, last] if row.fields == fields)
        test = _data_rows_filter(block.header, fields, gaps)
        # The first rows end in bare separators. A later value there raises an error that names
        # the file, which makes `Engine` read it row by row.
        if extra := "".join(f", c{at}" for at in range(width, fields)):
            problem = literal(f"{self.scanned.name} has a value beyond its last named column.")
            test = f"if(trim(concat(''{extra})) = '', {test}, error({problem}))"
        return f"(FROM {scan} WHERE {test})"

    def _as_utf8(self) -> Path:
        if str(encoding_of(self._start)).lower().startswith("utf-8"):
            return self._file
        copy = self._file.with_suffix(".utf8")
        with self._open_text() as text, copy.open("w", encoding="utf-8") as target:
            shutil.copyfileobj(text, target)
        return copy

    @contextmanager
    def _open_text(self) -> Iterator[TextIO]:
        with self._file.open("rb") as content, read_text(content, self.path) as text:
            yield text


def _data_rows_filter(header: list[str], fields: int, has_empty_rows: bool) -> str:
    """SQL that leaves out repeats of the header, and rows of bare separators."""
    repeat = " AND ".join(f"coalesce(c{at}, '') = {literal(n)}" for at, n in enumerate(header[:2]))
    tests = [f"NOT ({repeat})"] if repeat else []
    # Only where some were seen, since this test makes every query read every column.
    if has_empty_rows:
        tests.append(f"coalesce({', '.join(f'c{at}' for at in range(fields))}) NOT NULL")
    return " AND ".join(tests) or "true"


def _read_csv(file: Path, dialect: Dialect, fields: int, skip: int) -> str:
    columns = ", ".join(f"c{at}: 'VARCHAR'" for at in range(fields))
    quote = literal('"' if dialect.quoted else "")
    return (
        f"read_csv({literal(file.name)}, columns={{{columns}}}, auto_detect=false, header=false, "
        f"delim={literal(dialect.delimiter)}, quote={quote}, escape={quote}, skip={skip}, "
        f"compression='none', max_line_size={MAX_CELL})"
    )
