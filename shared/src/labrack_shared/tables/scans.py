"""SQL with which DuckDB reads a text file's cells, as text in columns c0, c1..."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path

from labrack_shared.tables.rows import MAX_CELL, Dialect, cell_reader
from labrack_shared.tables.sql import literal


class Irregular(Exception):
    """A file that is read in place has a line which only its whole layout can explain."""


@dataclass
class Scan:
    """A table that is ready to be typed."""

    sql: str
    file: Path
    """The one file that the SQL reads."""
    names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    delimiter: str | None = None
    """None for a workbook."""
    is_in_place: bool = False
    """Whether DuckDB reads the file itself, of which Python has read only the start."""
    format: str | None = None
    meanings: list[str] = field(default_factory=list)
    types: dict[int, str] = field(default_factory=dict)
    """By place: those that the format gives."""
    rows: Callable[[int], Iterator[list[str]]] | None = None
    """The rows of `sql`, read by Python, each with at least that many of its first cells."""


def read_csv(
    file: Path, dialect: Dialect, places: Iterable[int], skip: int = 0, pad: bool = False
) -> str:
    columns = ", ".join(f"c{at}: 'VARCHAR'" for at in places)
    quote = literal('"' if dialect.escape else "")
    return (
        f"read_csv({literal(file.name)}, columns={{{columns}}}, auto_detect=false, header=false, "
        f"delim={literal(dialect.delimiter)}, quote={quote}, escape={literal(dialect.escape)}, "
        f"skip={skip}, null_padding={pad}, compression='none', max_line_size={MAX_CELL})"
    )


def split_lines(
    file: Path, dialect: Dialect, skip: int, count: int
) -> Iterator[tuple[int, list[str], int]]:
    """Each row's line, its first `count` cells and then perhaps the rest as one, and its width."""
    delimiter, number = dialect.delimiter, skip
    with file.open(encoding="utf-8-sig") as text:
        lines = islice(text, skip, None)
        try:
            for line in lines:
                number += 1
                if delimiter != " " and not (dialect.escape and '"' in line):
                    yield (
                        number,
                        line.rstrip("\n").split(delimiter, count),
                        line.count(delimiter) + 1,
                    )
                    continue
                doubled = line.replace('\\"', '""') if dialect.escape == "\\" else line
                reader = cell_reader(chain([doubled], lines), dialect, strict=True)
                cells = next(reader)
                yield number, cells, len(cells)
                number += reader.line_num - 1
        except (csv.Error, UnicodeDecodeError) as error:
            raise Irregular(f"Near line {number}: {error}.") from None


def clean_copy(file: Path, rows: Iterable[Sequence[str]], names: list[str]) -> Scan:
    with file.open("w", encoding="utf-8", newline="") as clean:
        csv.writer(clean, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
    sql = read_csv(file, Dialect(","), range(len(names)))
    return Scan(sql, file, names, rows=partial(_copied_rows, file))


def _copied_rows(file: Path, _count: int) -> Iterator[list[str]]:
    csv.field_size_limit(MAX_CELL)
    with file.open(encoding="utf-8", newline="") as clean:
        yield from csv.reader(clean)


def irregular(file: Path, what: str) -> str:
    """SQL for an error that names the file, which makes `Engine` have Python read it."""
    return f"error({literal(f'{file.name} has {what}.')})"
