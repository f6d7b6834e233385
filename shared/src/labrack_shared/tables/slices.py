"""Cutting a very wide table into narrow files, of the columns that are wanted.

Before DuckDB reads a line, it takes time by the square of a file's width, and memory for 2,048
rows of each column. A slice is a file like any other, and is typed in the same way.
"""

import csv
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from labrack_shared.tables.rows import Dialect
from labrack_shared.tables.scans import Scan, read_csv
from labrack_shared.tables.table_file import TableFile

Slices = dict[str, Sequence[int]]
"""SQL for cells as text, with the places of the columns that it has."""


def is_sliced(scan: Scan, source: TableFile) -> bool:
    return scan.rows is not None and len(scan.names) > source.sizes.unsliced_columns


def slice_files(scan: Scan, source: TableFile) -> list[Path]:
    """All that `cut` may write for this source."""
    starts = (
        range(0, len(scan.names), source.sizes.slice_columns) if is_sliced(scan, source) else ()
    )
    return [source.file.with_suffix(f".slice{start}") for start in starts]


def cut(scan: Scan, source: TableFile, places: Sequence[int]) -> Slices:
    """The columns at these places, which are in order. It replaces the source's last slices."""
    if not (scan.rows and is_sliced(scan, source)):
        return {scan.sql: places}
    size = source.sizes.slice_columns
    parts = [places[at : at + size] for at in range(0, len(places), size)]
    files = dict(zip(slice_files(scan, source), parts, strict=False))
    with ExitStack() as stack:
        opened = (stack.enter_context(f.open("w", encoding="utf-8", newline="")) for f in files)
        writers = [csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n") for file in opened]
        for cells in scan.rows(places[-1] + 1):
            for writer, part in zip(writers, parts, strict=True):
                writer.writerow(map(cells.__getitem__, part))
    return {read_csv(file, Dialect(","), part): part for file, part in files.items()}


def may_have_commas(scan: Scan, source: TableFile) -> bool:
    """In its cells. For a sliced table it is far cheaper to look than to profile every column."""
    if not (scan.rows and is_sliced(scan, source)):
        return True
    if scan.is_in_place:
        # Where commas separate, a cell can have one only in quotes.
        sign = b'"' if scan.delimiter == "," else b","
        with scan.file.open("rb") as content:
            if not any(sign in chunk for chunk in iter(lambda: content.read(1 << 20), b"")):
                return False
    return any("," in "".join(cells) for cells in scan.rows(len(scan.names)))
