"""Lists of variants as people give them: pasted, or as a list, a table or a VCF in a file."""

import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, TextIO

from labrack_research.databases.list_files import (
    HEADER_WITHIN,
    MAX_IDS,
    TEXT_FILE,
    WORKBOOK,
    ListFile,
    distinct,
    table_as_text,
)
from labrack_research.databases.variants.assemblies import BY_LENGTH_OF_CHR1
from labrack_research.databases.variants.notation import parsed_or_none
from labrack_shared import Call

CHR1 = re.compile(r"##contig=<ID=(?:chr)?1,.*?\blength=(\d+)")
SEPARATORS = (re.compile(r"[;\t]|,(?!\d{3}\b)"), re.compile(r"\s+"))
# As a spreadsheet groups its digits, or as pandas writes a column that has gaps.
FORMATTED_POSITION = re.compile(r"(\d{1,3}(?:[.,'\s]\d{3})+|\d+)(?:\.0)?")
# What a VCF has in ALT where there is no variant of this line's own.
NO_ALT = (".", "*", "<NON_REF>", "<*>")
EMPTY = (".", "NA")

# Headers, as `name_key` spells them.
COORDINATES = (
    ("chrom", "chr", "chromosome"),
    ("pos", "position", "start", "startposition"),
    ("ref", "reference", "refallele", "referenceallele"),
    ("alt", "alternate", "altallele", "alternateallele", "tumorseqallele2"),
)
REFERENCES = ("transcript", "transcriptid", "gene", "symbol", "genesymbol", "hugosymbol")
# The more exact come first: an rsID or a protein change may be several variants.
CHANGES = (
    *("hgvsg", "hgvs", "hgvsc", "cdna", "cdnachange", "variant", "variants", "variantid"),
    *("mutation", "hgvsp", "hgvspshort", "proteinchange", "aachange", "rsid", "snp", "dbsnp"),
)
# These hold variants only where no other column does.
VAGUE = ("id", "name", "input")
ASSEMBLIES = ("assembly", "build", "genomebuild", "ncbibuild")


class Given(NamedTuple):
    text: str
    assembly: str = ""
    """What its file says."""


class VariantList(NamedTuple):
    variants: list[Given]
    warnings: list[str]
    """What was skipped or assumed in a workbook."""


def read_variants(call: Call, items: Sequence[str]) -> VariantList:
    """The distinct variants, in order. An item is one, several pasted together, or a file."""
    warnings: list[str] = []
    found = chain.from_iterable(_in_item(call, item.strip(), warnings) for item in items)
    return VariantList(distinct(found, MAX_IDS, "variant", "Filter or split the list."), warnings)


def _in_item(call: Call, item: str, warnings: list[str]) -> Iterator[Given]:
    if WORKBOOK.fullmatch(item):
        yield from _in_text(table_as_text(call, item, warnings), item)
    elif TEXT_FILE.fullmatch(item):
        with call.files.open_text(item) as text:
            yield from _in_text(text, item)
    else:
        yield from _in_text(io.StringIO("\n".join(item.splitlines())), "the pasted text")


def _in_text(text: TextIO, name: str) -> Iterator[Given]:
    file = ListFile(text, name, _known_headers, lambda line: any(map(parsed_or_none, _split(line))))
    assembly = ""
    if contig := next(filter(None, map(CHR1.match, file.head)), None):
        assembly = BY_LENGTH_OF_CHR1.get(contig[1], f"A chromosome 1 of {contig[1]} bases")
    if not file.columns:
        yield from (Given(each, assembly) for _, line in file.lines() for each in _split(line))
        return
    for cells in file.rows():
        row = {key: cell for key, cell in cells.items() if cell not in EMPTY or key == "alt"}
        stated = _first(row, ASSEMBLIES) or assembly
        yield from (Given(each, stated) for each in _in_row(row))


def _split(line: str) -> Iterator[str]:
    """The variants of a line. Spaces and commas also occur inside one."""
    if not (line := line.strip().strip(",;")) or line.startswith("#"):
        return
    for separator in () if parsed_or_none(line) else SEPARATORS:
        parts = separator.split(line)
        if parts[1:] and any(map(parsed_or_none, parts[:HEADER_WITHIN])):
            yield from chain.from_iterable(map(_split, parts))
            return
    yield line


def _known_headers(keys: Collection[str]) -> int:
    """How many of them are the header of a column of variants."""
    has_coordinates = all(set(keys).intersection(names) for names in COORDINATES)
    return len(COORDINATES) * has_coordinates + len(set(keys).intersection(CHANGES + VAGUE))


def _first(row: dict[str, str], keys: Sequence[str]) -> str:
    return next((row[key] for key in keys if key in row), "")


def _in_row(row: dict[str, str]) -> list[str]:
    """The most exact variant that a row gives, or else a text whose failure will show the row."""
    chrom, position, ref, alts = coordinates = [_first(row, keys) for keys in COORDINATES]
    if all(coordinates):
        if number := FORMATTED_POSITION.fullmatch(position):
            position = re.sub(r"\D", "", number[1])
        each_alt = map(str.strip, alts.split(","))
        return [f"{chrom}-{position}-{ref}-{alt}" for alt in each_alt if alt not in NO_ALT]
    changes, vague = ([row[key] for key in keys if key in row] for keys in (CHANGES, VAGUE))
    references = ["", *(f"{row[key]} " for key in REFERENCES if key in row)]
    texts = [reference + change for change in changes for reference in references] + vague
    if readable := next(filter(parsed_or_none, texts), None):
        return [readable]
    return list(_split(texts[0] if texts else " ".join(row.values())))
