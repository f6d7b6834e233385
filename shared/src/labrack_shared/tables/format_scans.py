"""Scans of files whose format has a specification."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from labrack_shared.errors import InvalidInput, NotFound
from labrack_shared.tables.columns import NUMBER_IF_EMPTY, column_names
from labrack_shared.tables.formats import Format, candidate_formats
from labrack_shared.tables.omissions import short_rows_note
from labrack_shared.tables.rows import Dialect, Row
from labrack_shared.tables.scans import Irregular, Scan, irregular, read_csv, split_lines
from labrack_shared.tables.selection import TableSelection
from labrack_shared.tables.specified import SpecifiedTable
from labrack_shared.tables.sql import literal
from labrack_shared.tables.table_file import TableFile

MARK_LINES = 200
FIRST_ROWS = 100
TEXT_MEANING = re.compile("chromosome|colour|block s|strand")
# No cell of these formats holds a tab or a line end, so the copy needs no quotes.
COPY_DIALECT = Dialect("\t", escape="")


def format_scan(file: TableFile, selection: TableSelection, in_place: bool) -> Scan | None:
    """None if the file has no such format, or if the user asks for another reading of it."""
    if selection.data_rows or selection.separator() not in (None, "\t"):
        return None
    for spec in candidate_formats(file.name, file.head[:MARK_LINES]):
        table = SpecifiedTable(spec, selection.block or 1)
        with file.open_text() as text:
            first = list(islice(table.rows(text), FIRST_ROWS))
        if table.tables and table.number > table.tables:
            missing = f"{file.name} has no block {table.number}."
            raise NotFound(missing, f"It has 1 to {table.tables}.")
        if not _is_of_format(table, first) or (table.number > 1 and not spec.start):
            continue
        if selection.header_row not in (None, table.header_line):
            return None
        file.check_width(len(table.header))
        scan = _scan_in_place(file, table, first) if in_place and file.is_large else None
        return scan or _scan_copy(file, spec, table.number, first)
    return None


def _is_of_format(table: SpecifiedTable, first: list[Row]) -> bool:
    if table.format.header or table.format.start:
        return len(table.header) >= table.format.min_width
    return table.fits(first[0]) if first else True


def _scan_in_place(file: TableFile, table: SpecifiedTable, first: list[Row]) -> Scan | None:
    spec, fields = table.format, {row.fields for row in first}
    if len(first) < FIRST_ROWS or first[-1].line - first[0].line >= FIRST_ROWS or len(fields) > 1:
        return None
    width = first[0].fields
    if table.delimiter != "\t" or table.is_quoted or spec.start:
        return None
    if width != (len(table.header) or max(len(row.cells) for row in first)):
        return None
    cells = read_csv(file.as_utf8, COPY_DIALECT, range(width), skip=first[0].line - 1)
    # Lines of another width are errors already. Python alone can name the lines it leaves out.
    starts = ("#", '"', "track ", *table.header[:1])
    is_other = " OR ".join(f"prefix(c0, {literal(start)})" for start in starts) + " OR c0 IS NULL"
    test = f"if({is_other}, {irregular(file.as_utf8, 'a line that is no row')}, true)"

    def rows(count: int) -> Iterator[list[str]]:
        for line, row, found in split_lines(file.as_utf8, COPY_DIALECT, first[0].line - 1, count):
            if found != width or not row[0] or row[0].startswith(starts):
                raise Irregular(f"Line {line} is no row.")
            yield row

    scan = Scan(f"(FROM {cells} WHERE {test})", file.as_utf8, is_in_place=True, rows=rows)
    return _described(scan, file, table, first, width, None)


def _padded_rows(copy: Path, count: int) -> Iterator[list[str]]:
    for _, cells, _ in split_lines(copy, COPY_DIALECT, 0, count):
        yield cells + [""] * (count - len(cells))


def _scan_copy(file: TableFile, spec: Format, number: int, first: list[Row]) -> Scan:
    table, copy = SpecifiedTable(spec, number), file.file.with_suffix(".block")
    count = width = 0
    short: list[int] = []
    with file.open_text() as text, copy.open("w", encoding="utf-8", newline="") as clean:
        for row in table.rows(text):
            if table.header and len(row.cells) > len(table.header):
                raise InvalidInput(
                    f"{file.name}, line {row.line}: {len(row.cells)} cells under a header of "
                    f"{len(table.header)} at line {table.header_line}.",
                    f"{spec.name} has a tab between cells, and none inside them.",
                )
            is_short = row.fields < (len(table.header) or spec.min_width)
            if is_short and len(short) < FIRST_ROWS:
                short.append(row.line)
            count, width = (
                count + 1,
                max(width, len(row.cells), min(row.fields, spec.min_width + 1)),
            )
            # An empty first cell must not make an empty line.
            clean.write(("\t".join(row.cells) or " ") + "\n")
    width = len(table.header) or width or spec.min_width
    scan = Scan(read_csv(copy, COPY_DIALECT, range(width), pad=True), copy)
    scan.rows = partial(_padded_rows, copy)
    if short:
        scan.notes.append(short_rows_note(short, is_all=len(short) < FIRST_ROWS))
    return _described(scan, file, table, first, width, count)


def _described(
    scan: Scan,
    file: TableFile,
    table: SpecifiedTable,
    first: list[Row],
    width: int,
    count: int | None,
) -> Scan:
    spec = table.format
    file.check_width(width)
    scan.names, scan.delimiter, scan.format = column_names(table.header, width), "\t", spec.name
    scan.notes[:0] = table.notes(count)
    for at, name in enumerate(scan.names):
        known_as = f"column{at + 1}" if spec.meanings else name
        if re.fullmatch(spec.text, known_as) or at in table.categorical:
            scan.types[at] = "text"
        elif re.fullmatch(spec.numbers, known_as):
            scan.types[at] = NUMBER_IF_EMPTY
    if spec.meanings and not table.header:
        padded = [[row.cell(at) for at in range(width)] for row in first] or [[""] * width]
        scan.meanings = spec.meanings(padded)[:width]
        scan.types |= {at: "text" for at, m in enumerate(scan.meanings) if TEXT_MEANING.search(m)}
        # Without a strand after it, the fourth column of a BED file is often a count.
        if scan.meanings[3:6] == ["name", "score", "strand"]:
            scan.types[3] = "text"
    return scan
