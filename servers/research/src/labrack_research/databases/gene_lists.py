"""Lists of genes as people have them: typed, pasted, or in a list, a table or a workbook."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from labrack_research.databases.gene_names import WORD, is_mangled, names_in, with_date
from labrack_research.databases.list_files import (
    COMMENT,
    MAX_IDS,
    MISSING,
    TEXT_FILE,
    WORKBOOK,
    below,
    distinct,
    is_number,
    lines_of_totals,
    uneven_row,
)
from labrack_research.organisms import name_key
from labrack_shared import Call, InvalidInput, Worker, shorten
from labrack_shared.formatting import first_few
from labrack_shared.tables.rows import Row, text_rows
from labrack_shared.tables.workbooks import Workbook
from labrack_shared.text import read_text

T = TypeVar("T")

OTHER_FILE = re.compile(r".+\.(parquet|rds|rdata|h5ad|json|gmt|gct|xlsb|docx|pdf|zip|bz2|xz)", re.I)
# Best first, without case or punctuation. Symbols lead because GMT files hold symbols.
HEADERS = (
    "(gene|hgnc|mgi|hugo|approved|official|officialgene)?symbols?",
    "(external)?genenames?(primary)?",
    "genes?(list)?",
    "ensembl(gene)?(ids?)?|ensg|genestableid",
    "(entrez(gene)?|ncbigene)(ids?)?",
    "geneids?",
    "rownames?|unnamed0|",
    "(feature|target|locus)?(ids?|names?)|features?|locus(tag)?|index|x|v1|0",
)
ROW_NAMES, UNKNOWN = len(HEADERS) - 2, len(HEADERS)
GENES_LIKE_HEADERS = ("IDS", "Ids")  # Iduronate 2-sulfatase.
# What people write above a plain list.
LIST_TITLE = re.compile(
    r"(.*[\W_])?(genes|proteins|symbols|degs|hits|markers|targets|candidates|(up|down)-?regulated)"
    r"([\W_].*)?|(deg|protein|marker|target|candidate|uniprot|accession)([ _](gene|id|name))?"
    r"|gene \(.*",
    re.IGNORECASE,
)
ROWS_SEEN = 200
SMALL_CHARACTERS = 1_000_000
HOW = "Give one gene a line, or a table with a column named gene. table_query can save one."
FEWER = "Choose rows with table_query, or split the list."


def read_genes(
    call: Call, given: Sequence[str], limit: int = MAX_IDS, if_too_many: str = FEWER
) -> list[str]:
    """The distinct symbols or ids, in order. An item is a gene, several, or a file of them.

    Case is kept, since dl and Dl are two genes. So is a date like 2-Sep, for the caller to report.
    """
    genes = (shorten(gene, 200) for item in given for gene in _in_item(call, item.strip()))
    return distinct(genes, limit, "gene", if_too_many)


def _in_item(call: Call, item: str) -> list[str]:
    if OTHER_FILE.fullmatch(item):
        raise InvalidInput(f"Genes are not read from a file such as {shorten(item, 200)}.", HOW)
    is_file = TEXT_FILE.fullmatch(item) or WORKBOOK.fullmatch(item)
    return _in_file(call, item) if is_file else names_in(item)


def _in_file(call: Call, path: str) -> list[str]:
    with call.files.pinned(path) as file:
        if not WORKBOOK.fullmatch(path):
            with file.open("rb") as content, read_text(content, path) as text:
                if len(text.read(SMALL_CHARACTERS)) < SMALL_CHARACTERS:
                    return genes_of_file(str(file), path)
        # A workbook or a large table may need any amount of memory.
        limits = call.settings.tables
        with Worker(file.parent, limits.seconds, limits.memory, call.cancelled) as worker:
            return list(worker.run(f"Reading {path}", genes_of_file, file=str(file), path=path))


def genes_of_file(file: str, path: str) -> list[str]:
    """`path` is the user's name for the file."""
    if WORKBOOK.fullmatch(path):
        genes = _in_workbook(Workbook(Path(file), path), path)
    else:
        with open(file, "rb") as content, read_text(content, path) as text:
            lines = text.readlines()
        rows = text_rows(lines, path, delimiter=_delimiter(lines))[0] if lines else []
        genes = _in_rows(rows, path)
    if not genes:
        raise InvalidInput(f"{path} holds no gene.")
    return list(dict.fromkeys(genes))


def _in_workbook(book: Workbook, path: str) -> list[str]:
    sheets = {name: rows for name in book.sheets if (rows := _filled(book.rows(name)))}
    headed = {name: rows for name, rows in sheets.items() if _header_of(rows)}
    if len(candidates := headed or sheets) > 1:
        raise InvalidInput(
            f"{path} has several sheets that may be meant: {first_few(list(candidates), 10)}.",
            "Save the one you mean with table_query's `sheet` and `save_as`.",
        )
    return _in_rows(next(iter(candidates.values()), []), path)


def _delimiter(lines: list[str]) -> str | None:
    """What the usual guess would get wrong: a list with PIP1;2 in it, and R's table of a vector."""
    head = [line.strip() for line in lines[:ROWS_SEEN] if line.strip()]
    if mostly(re.compile(r'"[^"]*" "[^"]*"').fullmatch, head[1:]):
        return " "
    # TP53,2 looks like yeast's ARG5,6, but not under the header gene,cluster.
    split = (re.split("[,;]", line) for line in head)
    is_table = any(_rank(cell) < UNKNOWN for cells in split if cells[1:] for cell in cells)
    return "\t" if mostly(WORD.fullmatch, head) and not is_table else None


def _filled(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row.cells]


def _in_rows(rows: list[Row], path: str) -> list[str]:
    rows = _filled(rows)
    header = _header_of(rows)
    rows = below(header, rows)
    totals = lines_of_totals(rows)
    rows = [row for row in rows if row.line not in totals]
    if not rows:
        return []
    if not header and len(rows) == 1:
        return [gene for cell in rows[0].cells for gene in _names(cell)]
    if not header and rows[0].filled == 1 and LIST_TITLE.fullmatch(rows[0].cells[-1][:200]):
        del rows[0]
    places = _named_columns(header, rows, path) if header else [_only_column(rows, path)]
    columns = [_with_dates([row.cell(place) for row in rows]) for place in places]
    return [gene for cells in zip(*columns, strict=True) for gene in _in_cell(_best(cells))]


def _rank(name: str) -> int:
    """The place of a column's name among `HEADERS`."""
    if name in GENES_LIKE_HEADERS:
        return UNKNOWN
    key = name_key(name)
    return next((rank for rank, names in enumerate(HEADERS) if re.fullmatch(names, key)), UNKNOWN)


def _header_of(rows: list[Row]) -> Row | None:
    head = rows[:ROWS_SEEN]
    widest = max((len(row.cells) for row in head), default=0)
    # Under any preamble, words as wide as the table. In a list, that would drop the genes above.
    for row in head if widest > 1 else []:
        is_words = 2 * len(row.cells) > widest and not any(map(is_number, row.cells))
        if is_words and any(_rank(cell) < ROW_NAMES for cell in row.cells):
            return row
    for at, row in enumerate(head):
        is_remark = COMMENT.match(row.cell(0)) or (row.filled == 1 and _is_prose(row.cells[-1]))
        if _is_header(row, head[at + 1 :]) and (widest == 1 or row.filled > 1 or not is_remark):
            return row
        if not is_remark and 2 * len(row.cells) >= widest:
            break
    return None


def _is_header(row: Row, rest: list[Row]) -> bool:
    """R's write.csv and pandas leave the first name empty, and R's write.table leaves it out."""
    if not row.cells[0] and not mostly(lambda other: not other.cell(0), rest):
        return True
    is_words = not any(map(is_number, row.cells))
    names = (cell for cell in (row.cells if is_words else row.cells[:1]) if cell not in MISSING)
    return any(_rank(name) < UNKNOWN for name in names) or (is_words and _is_one_short(row, rest))


def _is_one_short(header: Row, rows: list[Row]) -> bool:
    data = (row for row in rows if not COMMENT.match(row.cell(0)))
    is_wider = all(row.fields == header.fields + 1 for row in data)
    return is_wider and any(len(row.cells) > header.fields for row in rows)


def _named_columns(header: Row, rows: list[Row], path: str) -> list[int]:
    """The column to read, and then those that stand in where it has a gap."""
    names = [""] * _is_one_short(header, rows) + header.cells
    width = max(len(names), header.fields)
    if wide := next((row for row in rows if len(row.cells) > width), None):
        raise uneven_row(path, wide, width)
    ranks = {}
    for place, name in enumerate(names):
        cells = [row.cell(place) for row in rows if row.cell(place) not in MISSING][:ROWS_SEEN]
        rank = _rank(name) if name or not place else UNKNOWN
        may_be_entrez = rank < ROW_NAMES or list(filter(None, names)) == [name]
        if rank < UNKNOWN and _holds_genes(cells, may_be_entrez):
            ranks[place] = rank
    if not ranks:
        raise InvalidInput(
            f"{path} has no column that is surely genes: {first_few(list(map(repr, names)), 12)}. "
            "Numbers without a header such as entrez may be only row numbers.",
            HOW,
        )
    first, *others = sorted(ranks, key=ranks.__getitem__)
    for other in others:
        if ranks[other] == ranks[first] and _differ(rows, first, other):
            raise InvalidInput(f"{path} has both {names[first]!r} and {names[other]!r}.", HOW)
    return [first, *(place for place in others if ranks[place] <= ROW_NAMES)]


def _differ(rows: list[Row], one: int, other: int) -> bool:
    return mostly(lambda row: row.cell(one) != row.cell(other), rows)


def _holds_genes(cells: list[str], may_be_entrez: bool) -> bool:
    """Not descriptions, as GENENAME may hold, nor measurements, nor row numbers."""
    if not cells or mostly(_is_prose, cells):
        return False
    numbers = [cell for cell in cells if is_number(cell)]
    if 2 * len(numbers) <= len(cells):
        return True
    return may_be_entrez and all(cell.removesuffix(".0").isdigit() for cell in numbers)


def _only_column(rows: list[Row], path: str) -> int:
    """Without a header: a list, or names with only numbers beside them, as in a .rnk file."""
    first = min(next(at for at, cell in enumerate(row.cells) if cell) for row in rows)
    beside = {cell for row in rows for cell in row.cells[first + 1 :]} - MISSING
    has_names = not mostly(lambda row: is_number(row.cell(first)), rows)
    if beside and not (has_names and all(map(is_number, beside))):
        start = first_few([repr(shorten(cell, 40)) for cell in rows[0].cells], 12)
        raise InvalidInput(f"{path} has no column that is surely genes. It starts {start}.", HOW)
    return first


def _with_dates(cells: list[str]) -> list[str]:
    """Among Entrez ids 44256 is one of them, and among symbols it is a date."""
    is_ids = mostly(is_number, [cell for cell in cells if cell not in MISSING])
    return cells if is_ids else list(map(with_date, cells))


def _best(cells: Sequence[str]) -> str:
    filled = [cell for cell in cells if cell not in MISSING]
    return min(filled, key=is_mangled, default="")


def _in_cell(cell: str) -> list[str]:
    """Arrays and proteomics name several genes in a cell. Prose stays whole, to match nothing."""
    return [" ".join(cell.split())] if _is_prose(cell) else _names(cell)


def _names(cell: str) -> list[str]:
    return [gene for gene in names_in(cell) if gene not in MISSING]


def _is_prose(cell: str) -> bool:
    return bool(re.search(r"[^\s,;/] +[^\s,;/]", cell)) and not is_mangled(cell)


def mostly(test: Callable[[T], object], items: Iterable[T]) -> bool:
    results = [bool(test(item)) for item in items]
    return 2 * sum(results) > len(results)
