"""A file that holds tables, unzipped, and its text."""

import gzip
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, TextIO

from labrack_shared.errors import InvalidInput, LimitExceeded
from labrack_shared.tables.selection import TableSelection
from labrack_shared.text import SAMPLE_BYTES, read_text, unzipped

HEAD_LINES = 3000
# However wide the rows, the head has those that tell a header from data.
MIN_HEAD_ROWS, LONG_LINE = 25, 500_000
MAX_COLUMNS = 25_000
PLAIN_ASCII = re.compile(rb'[\w"#,;\t][ -~\t\r\n]*')
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Thresholds:
    """The sizes that decide how a text file is read."""

    small_bytes: int = 2_000_000
    """Up to here Python reads it row by row. DuckDB scans a larger one in place."""
    irregular_bytes: int = 50_000_000
    """Up to here a file that is not one regular table is still read row by row."""
    head_characters: int = 200_000
    sample_cells: int = 40_000
    wide_columns: int = 500
    """Of a table with more, only the columns that are used are typed."""
    unsliced_columns: int = 3000
    """A table with more is cut into slices for DuckDB."""
    slice_columns: int = 500


class TableFile:
    def __init__(self, file: Path, selection: TableSelection, disk: int, sizes: Thresholds) -> None:
        self.file, self.name, self.sizes = file, selection.path, sizes
        self._encoding, self._disk_left = selection.codec(), disk
        self.unzipped_bytes = 0
        with file.open("rb") as raw:
            if (content := unzipped(raw)) is not raw:
                self._unzip(content)
        with self.file.open("rb") as content:
            start = content.read(2 * SAMPLE_BYTES)
        self.is_parquet, self.is_workbook = start[:4] == b"PAR1", start[:4] in WORKBOOK_STARTS
        # chardet loads its language models even for ASCII, which takes a fifth of a small call.
        self._found = self._encoding or ("utf-8" if PLAIN_ASCII.fullmatch(start) else None)
        self.size = self.file.stat().st_size
        self.is_large = self.size > sizes.small_bytes and not self.is_workbook
        self.fits_in_memory = self.size <= sizes.irregular_bytes

    @contextmanager
    def open_text(self) -> Iterator[TextIO]:
        with (
            self.file.open("rb") as content,
            read_text(content, self.name, encoding=self._found) as text,
        ):
            self._found = text.encoding
            yield text

    @cached_property
    def encoding(self) -> str:
        with self.open_text() as text:
            return text.encoding.lower()

    @cached_property
    def head(self) -> list[str]:
        with self.open_text() as text:
            lines = more = text.readlines(self.sizes.head_characters)
            while more and len(lines) < HEAD_LINES:
                first_rows = MIN_HEAD_ROWS * min(len(more[-1]), LONG_LINE)
                if text.buffer.tell() >= max(first_rows, self.sizes.small_bytes):
                    break
                lines = lines + (more := text.readlines(self.sizes.head_characters))
        return lines

    @cached_property
    def as_utf8(self) -> Path:
        if self.encoding.startswith("utf-8"):
            return self.file
        copy = self.file.with_suffix(".utf8")
        with self.open_text() as text, copy.open("w", encoding="utf-8") as target:
            shutil.copyfileobj(text, target)
        return copy

    def encoding_notes(self) -> list[str]:
        if self._encoding or self.encoding.startswith("utf"):
            return []
        return [
            "The file is not UTF-8, and is read as Windows-1252. If its letters look wrong, pass "
            'encoding, such as "cp1250", "cp1251", "shift_jis" or "gbk".'
        ]

    def check_width(self, width: int) -> None:
        if width > MAX_COLUMNS:
            raise LimitExceeded(
                f"{self.name} has {width:,} columns; the limit is {MAX_COLUMNS:,}.",
                "In run_python, read it with pandas, and save fewer columns or its transpose.",
            )

    def _unzip(self, content: BinaryIO) -> None:
        self.file = self.file.with_suffix(".unzipped")
        try:
            with self.file.open("wb") as copy:
                while chunk := content.read(1 << 20):
                    self.unzipped_bytes += copy.write(chunk)
                    if self.unzipped_bytes > self._disk_left:
                        room = f"the {self._disk_left // 10**6} MB left to the call"
                        raise LimitExceeded(f"{self.name} is over {room} when unzipped.")
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InvalidInput(f"{self.name} is a damaged gzip file.", "Upload it again.") from None
