"""Having DuckDB scan a large text file in place, if its start and its end are of one table."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from labrack_shared.tables.blocks import COMMENTS, Block
from labrack_shared.tables.columns import column_names
from labrack_shared.tables.footers import SUMMARY, may_be_footer
from labrack_shared.tables.rows import (
    MAX_CELL,
    Dialect,
    Row,
    is_stray_quote,
    last_rows,
    trimmed_row,
)
from labrack_shared.tables.scans import Irregular, Scan, irregular, read_csv, split_lines
from labrack_shared.tables.sql import literal
from labrack_shared.tables.table_file import TableFile

CHUNK_BYTES = 1 << 18
NAMES_COMPARED = 20
EMPTY_LINES = "Left out the empty lines."
NEITHER_QUOTE_NOR_END = bytes(set(range(256)) - set(b'"\n'))


@dataclass
class _Survey:
    """What DuckDB would read otherwise than Python does, and without an error."""

    has_strays: bool = False
    has_excel_text: bool = False
    headers: int = 0
    comments: int = 0


def scan_in_place(
    file: TableFile, dialect: Dialect, head: list[Row], block: Block, is_given: bool
) -> Scan | None:
    """`block` has the first rows. `is_given` says that all lines from there on are data."""
    first, fields = block.rows[0].line, block.rows[0].fields
    has_comments = any(line > first and why == COMMENTS for line, why in block.reasons.items())
    if fields < block.width or has_comments:
        return None
    width = len(block.header) or fields
    scan = Scan("", file.as_utf8, column_names(block.header, width, block.is_plate))
    scan.is_in_place, scan.delimiter = True, dialect.delimiter
    header = file.head[block.line - 1].rstrip("\n") if block.header and not is_given else ""
    found = _survey(scan.file, dialect.delimiter, fields, header)
    has_strays, repeats = found.has_strays or bool(dialect.plain_quotes), found.headers - 1
    tail = last_rows(scan.file, dialect, max(map(len, file.head)))
    last = next((row for row in reversed(tail) if row.cells), block.rows[-1])
    has_footer = not is_given and may_be_footer(last, block.rows)
    if file.fits_in_memory:
        unnamed = (at for at, name in enumerate(block.header) if not name)
        has_margin = any(not any(row.cell(at) for row in block.rows) for at in unnamed)
        comments = found.comments - sum(line.startswith("#") for line in file.head[: first - 1])
        is_quoted_oddly = has_strays or found.has_excel_text or dialect.escape != '"'
        if is_quoted_oddly or has_footer or has_margin or repeats > 0 or comments:
            return None
    if has_footer:
        scan.notes.append("The last line may be a summary or a remark, but is read as data.")
    if has_strays:
        dialect = dialect._replace(escape="")
        scan.notes.append('The file has a " that opens no cell, so each " is read as a character.')
    # DuckDB counts a row whose cell spans lines once.
    skipped = dialect.is_hinted + sum(row.line < first for row in head)
    cells = read_csv(scan.file, dialect, range(fields), skip=skipped)
    tests = []
    again: list[str] = []
    if repeats > 0 and width > 1:
        again = next(row.cells for row in head if row.line == block.line)[:NAMES_COMPARED]
        names = enumerate(again)
        same = (f"coalesce(trim(c{at}, ' \ufeff'), '') = {literal(name)}" for at, name in names)
        tests.append(f"NOT ({' AND '.join(same)})")
        scan.notes.append(f"Left out {repeats} lines that are the header again.")
    # Only where some were seen, since this test makes every query read every column.
    empty = [row for row in [*head[skipped:], *tail] if not row.cells]
    if fields == 1 or any(row.fields == fields for row in empty):
        tests.append(f"coalesce({', '.join(f'c{at}' for at in range(fields))}) NOT NULL")
    if empty:
        scan.notes.append(EMPTY_LINES)
    # The first rows end in bare separators.
    if extra := "".join(f", c{at}" for at in range(width, fields)):
        problem = irregular(scan.file, "a value beyond its last named column")
        tests.append(f"if(trim(concat(''{extra})) = '', true, {problem})")
    scan.sql = f"(FROM {cells} WHERE {' AND '.join(tests) or 'true'})"
    scan.rows = partial(_rows, scan, dialect, block, again, file.fits_in_memory)
    return scan


def _rows(
    scan: Scan, dialect: Dialect, block: Block, again: list[str], can_fall_back: bool, count: int
) -> Iterator[list[str]]:
    """Python sees every line, so if it can, it gives up at one that may be no plain row."""
    first, width, blank = block.rows[0], len(scan.names), dialect.delimiter + " \t"
    count = first.fields if first.fields > width else max(count, NAMES_COMPARED)
    follows_empty = False
    for line, cells, fields in split_lines(scan.file, dialect, first.line - 1, count):
        is_empty = not any(cell.strip(blank) for cell in cells)
        if is_empty and not (can_fall_back and fields > 1):
            follows_empty = True
            continue
        row = trimmed_row(line, cells[:count]).cells
        row += [""] * (count - len(row))
        if can_fall_back:
            is_title = not any(cell.strip(blank) for cell in cells[1:])
            is_header = row[:2] == block.header[:2]
            if follows_empty or is_title or is_header or not row[0] or SUMMARY.fullmatch(row[0]):
                raise Irregular(f"Line {line} may be no row.")
        if follows_empty and EMPTY_LINES not in scan.notes:
            scan.notes.append(EMPTY_LINES)
        if again and row[: len(again)] == again:
            continue
        if fields != first.fields:
            raise Irregular(
                f"Line {line} has {fields} cells, and line {first.line} {first.fields}."
            )
        if any(row[width:]):
            raise Irregular(f"Line {line} has a value beyond the last named column.")
        yield row


def _survey(file: Path, delimiter: str, width: int, header: str) -> _Survey:
    found, names = _Survey(), header.encode()
    with file.open("rb") as content:
        while chunk := content.read(CHUNK_BYTES) + content.readline(MAX_CELL):
            if names and names in chunk:
                lines_of = (line.removesuffix(b"\r") for line in chunk.split(b"\n"))
                found.headers += sum(line.removeprefix(BOM_UTF8) == names for line in lines_of)
            if b"#" in chunk:
                found.comments += chunk.count(b"\n#") + chunk.startswith((b"#", b"\xef\xbb\xbf#"))
            if found.has_strays or b'"' not in chunk:
                continue
            found.has_excel_text |= b"=" in chunk and b'="' in chunk
            if b'"' in chunk.translate(None, NEITHER_QUOTE_NOR_END).replace(b'""', b""):
                lines = chunk.decode(errors="replace").split("\n")
                found.has_strays = any(is_stray_quote(line, delimiter, width) for line in lines)
    return found
