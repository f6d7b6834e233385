"""GenBank and RefSeq accessions, and regions of them, as people write them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from labrack_research.databases.ids import read_ids
from labrack_research.databases.list_files import TEXT_FILE, ListFile
from labrack_shared import InvalidInput, SessionFiles
from labrack_shared.sequences import Kind

ID_COLUMNS = ("record", "accession", "refseq", "genbank", "region")
# An accession's form tells its database. Swiss-Prot's come first: P04637 is no nucleotide.
FORMS: dict[Kind, str] = {
    "protein": r"[A-Z]P_\d+|[A-Z]{3}(\d{5}|\d{7})|[OPQ]\d\w{3}\d|[A-Z]\d([A-Z]\w\w\d){1,2}",
    "nucleotide": r"[A-Z]{2}_[A-Z]{0,6}\d+|[A-Z]\d{5}|[A-Z]{2}(\d{6}|\d{8})"
    r"|[A-Z]{4}\d{8,10}|[A-Z]{6}\d{9,11}|[A-Z]{5}\d{7}",
}
WGS_MASTER = re.compile(r"(NZ_)?[A-Z]{4,6}\d\d0{6,}")
# Bare, as a FASTA header has it, or as the address of its page.
WRITTEN = re.compile(
    r">?(?:GI\|\d+\|)?(?:[A-Z]{2,3}\||\S+/(?:NUCCORE|NUCLEOTIDE|PROTEIN)/)?"
    r"(?P<base>\w+)(?:\.(?P<version>\d{1,4}))?[|/.]?"
    r"(?::(?P<minus>C)?(?P<first>\d{1,12})-(?P<last>\d{1,12}))?",
    re.ASCII,
)
POSITION = r"\d{1,3}(?:,\d{3})+(?!\d)|\d+"
# After an accession: as in genome browsers, GenBank's REGION, and NCBI Gene's brackets.
# A dash between blanks is punctuation as often as it is a strand.
REGION = re.compile(
    r"(?<=[\d|])(?: ?: ?| +REGION: ?| ?(?=\())(?P<before>complement\(|c|\()?"
    rf"(?P<first>{POSITION}) ?(?:-|\.\.) ?(?P<last>{POSITION})"
    r"(?:(?! +- (?!strand))[ ,:/(]*(?P<strand>[+-]1?|plus|minus|complement)(?: strand)?)?"
    r"\)?(?=$|[\s,;\"'\]])",
    re.IGNORECASE,
)
TYPESET = str.maketrans("‐‑‒–—−\u00a0", "------ ")
REST_OF_A_REGION = re.compile(r"(?i)[^\w>].*|\d+(\W.*)?|(minus|plus|complement|rev|anti).*")
REGION_HINT = "Write NC_000001.10:2000001-2000025, and add (-) for the minus strand."
OTHER_IDS = {
    r"GC[AF]_.*": "That is an assembly. Give one of its sequences, or use file_fetch.",
    r"(CHR\w+|\d\d?|[XY]|MT):.*|CHR\w+": "A chromosome's name does not tell its assembly. Give its "
    "accession: human chromosome 1 is NC_000001.11 in GRCh38, and NC_000001.10 in GRCh37.",
    r".*:[CGMNPR]\..*": "That is HGVS, which variant_get reads. " + REGION_HINT,
    r".*\d:.*": "That is no region. " + REGION_HINT,
    r".*": "Not a GenBank or RefSeq accession, such as NM_000546.6, NP_000537.3 or U49845.",
}


@dataclass(frozen=True)
class Region:
    """Counted from 1 on the plus strand, with both ends."""

    start: int
    end: int
    minus: bool = False

    @property
    def length(self) -> int:
        return self.end - self.start + 1

    def __str__(self) -> str:
        """As NCBI writes it in a FASTA header."""
        return f":c{self.end}-{self.start}" if self.minus else f":{self.start}-{self.end}"


@dataclass(frozen=True)
class SequenceId:
    accession: str
    """With its version, if one was given."""
    kind: Kind
    region: Region | None = None

    def __str__(self) -> str:
        return f"{self.accession}{self.region or ''}"


def read_sequence_ids(files: SessionFiles, given: Sequence[str]) -> list[str]:
    """One word for each accession or region."""
    given = list(map(str.strip, given))
    items = [item if TEXT_FILE.fullmatch(item) else _compact_regions(item) for item in given]
    words = read_ids(files, items, ID_COLUMNS, check=_refuse_position_columns)
    for word, following in pairwise(words):
        # Its first part alone may be a valid region, of another length or strand.
        if ":" in word and REST_OF_A_REGION.fullmatch(following):
            raise InvalidInput(
                f"{word} is followed by {following!r}, so the region is not clear.",
                f"{REGION_HINT} In a file, a region has no commas or blanks.",
            )
    return words


def parse(word: str) -> SequenceId:
    match = WRITTEN.fullmatch(_compact_regions(word).upper())
    kinds = (kind for kind, form in FORMS.items() if match and re.fullmatch(form, match["base"]))
    if not match or not (kind := next(kinds, None)):
        hints = (hint for form, hint in OTHER_IDS.items() if re.fullmatch(form, word.upper()))
        raise InvalidInput(next(hints))
    if WGS_MASTER.fullmatch(match["base"]):
        raise InvalidInput("That is a project's master record, with no sequence. Give its contigs.")
    accession = match["base"] + (f".{int(match['version'])}" if match["version"] else "")
    return SequenceId(accession, kind, _region(match, kind) if match["first"] else None)


def _refuse_position_columns(file: ListFile) -> None:
    """They may count from 0 or from 1, and whole records are not what such a table asks for."""
    names = file.columns
    if "start" in names and {"end", "stop"} & set(names) and "record" not in names:
        raise InvalidInput(
            f"{file.name} has columns of starts and ends, which are not read.",
            f"Add a column `record` with each region, or each accession alone. {REGION_HINT}",
        )


def _region(match: re.Match[str], kind: Kind) -> Region:
    start, end, minus = int(match["first"]), int(match["last"]), bool(match["minus"])
    if minus:
        start, end = sorted((start, end))
    if start == 0:
        raise InvalidInput("Positions count from 1. Add 1 to a start that comes from a BED file.")
    if start > end:
        raise InvalidInput(
            f"The region ends before it starts. For the minus strand write :{end}-{start}(-); "
            "for a region across a circle's origin, ask for its two parts."
        )
    if minus and kind == "protein":
        raise InvalidInput("A protein has no minus strand.")
    return Region(start, end, minus)


def _compact_regions(text: str) -> str:
    """Each region as `Region` writes it, with no blank or comma to split a list at."""
    return REGION.sub(_compact, text.translate(TYPESET))


def _compact(region: re.Match[str]) -> str:
    marks = (region["before"] or "", region["strand"] or "")
    minus = any(mark.lower().startswith(("c", "-", "minus")) for mark in marks)
    return f":{'c' if minus else ''}{region['first']}-{region['last']}".replace(",", "")
