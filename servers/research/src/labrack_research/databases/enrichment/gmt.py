"""GMT files: on each line a gene set's name, a description, and its genes."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from typing import NamedTuple, TextIO

from labrack_research.databases.enrichment.query import examples
from labrack_research.databases.gene_names import names_in
from labrack_research.databases.list_files import MISSING
from labrack_shared import Call, InvalidInput, LimitExceeded

MAX_LINES = 200_000
MAX_CHARACTERS = 100_000_000
MAX_LINE_CHARACTERS = 2_000_000
MAX_MEMBERS = 10_000_000
MAX_DISTINCT_GENES = 500_000
SMALLER = "Test one collection of sets at a time."
FORMAT = "A GMT file has a set on each line: its name, a description, then genes, between tabs."
# Of the first two cells. The third cannot tell: GENE1 and ID1 may be genes.
HEADER = re.compile(
    r"((gene|set|term|pathway|name|id)[ _]?)+\t(desc(ription)?|((set|term|pathway)[ _]?)?name|url)",
    re.IGNORECASE,
)
ENRICHR_WEIGHT = re.compile(r",\s*-?\d*\.\d+(e-?\d+)?\s*$", re.IGNORECASE)


class GeneSet(NamedTuple):
    name: str
    description: str
    genes: list[str]


@dataclass
class Library:
    sets: list[GeneSet]
    genes: list[str]
    """Every spelling in the file, once."""
    warnings: list[str]


def read_gmt(call: Call, path: str) -> Library:
    spellings: dict[str, str] = {}

    @cache  # Millions of cells hold a few thousand genes: parse and store each once.
    def genes_in(cell: str) -> tuple[str, ...]:
        genes = names_in(ENRICHR_WEIGHT.sub("", cell))
        return tuple(spellings.setdefault(gene, gene) for gene in genes if gene not in MISSING)

    members: dict[tuple[str, str], list[str]] = {}
    repeated: dict[str, None] = {}
    total = 0
    with call.files.open_text(path) as file:
        for name, description, cells in _rows(file, path):
            call.raise_if_cancelled()
            if (name, description) in members:
                repeated[name] = None
            genes = list(chain.from_iterable(map(genes_in, cells)))
            members.setdefault((name, description), []).extend(genes)
            total += len(genes)
            distinct = max(len(spellings), genes_in.cache_info().currsize)
            if total > MAX_MEMBERS or distinct > MAX_DISTINCT_GENES:
                raise LimitExceeded(
                    f"The sets of {path} have over {MAX_MEMBERS:,} genes in all, or over "
                    f"{MAX_DISTINCT_GENES:,} different ones.",
                    SMALLER,
                )
    sets = [GeneSet(*title, genes) for title, genes in members.items() if genes]
    if not sets:
        raise InvalidInput(f"{path} holds no gene set.", FORMAT)
    warnings = []
    if repeated:
        warnings.append(f"Lines of {path} with one name count as one set: {examples(repeated)}.")
    if empty := [name for (name, _), genes in members.items() if not genes]:
        warnings.append(f"Lines of {path} without a gene were skipped: {examples(empty)}.")
    return Library(sets, list(spellings), warnings)


def _rows(file: TextIO, path: str) -> Iterator[tuple[str, str, list[str]]]:
    lines = _lines(file, path)
    head = list(islice(lines, 100))
    start = "".join(line for _, line in head)
    delimiter = "\t" if "\t" in start else max(",;", key=start.count)  # Saved as CSV.
    for number, line in chain(head, lines):
        try:
            cells = _cells(line, delimiter)
        except csv.Error:
            problem = f"Line {number} of {path} opens a quotation that it does not close."
            raise InvalidInput(problem, "Take line breaks out of the cells.") from None
        name, description, *_ = (cell.strip() for cell in (*cells[:2], ""))
        if any(cells) and not HEADER.fullmatch(f"{name}\t{description}"):
            yield name, description, cells[2:]


def _cells(line: str, delimiter: str) -> list[str]:
    if '"' in line:
        try:
            return next(csv.reader([line], delimiter=delimiter, strict=True))
        except csv.Error:
            if line.count('"') % 2:
                raise
    # Only spreadsheets quote cells. In the databases' own files a quotation mark is text.
    return line.split(delimiter)


def _lines(file: TextIO, path: str) -> Iterator[tuple[int, str]]:
    """Each line's number and text, without comments and empty lines."""
    characters = 0
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
        characters += len(line)
        if len(line) == MAX_LINE_CHARACTERS:
            raise InvalidInput(f"Line {number} of {path} is too long for a gene set.", FORMAT)
        if number > MAX_LINES or characters > MAX_CHARACTERS:
            raise LimitExceeded(
                f"{path} is over {MAX_LINES:,} lines or {MAX_CHARACTERS:,} characters.",
                SMALLER,
            )
        if line.strip() and not line.startswith(("#", "```")):
            yield number, line.rstrip("\n")
