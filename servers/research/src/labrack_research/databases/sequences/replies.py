"""Reading NCBI's replies about sequences: summaries, and records as FASTA or GenBank text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote_plus
from xml.etree.ElementTree import fromstring

from labrack_research.databases import eutils
from labrack_research.databases.sequences.ids import Region, SequenceId
from labrack_research.net.service import Service
from labrack_research.sequence_text import fasta_record, reverse_complement
from labrack_shared.sequences import Kind

FileFormat = Literal["fasta", "genbank"]

# Plain `gb` gives an assembled record its CONTIG line in place of the sequence.
RETTYPES = {"fasta": "fasta", "genbank": "gbwithparts"}
# efetch URL-encodes these, and spaces out their letters.
REFUSAL = re.compile(r"Failedtounderstandid|Failedtoretrievesequence|IDlistisempty")
FASTA_RECORD = re.compile(
    r">(?:\S*\|)??(?P<accession>[A-Z]\w+\.\d+)(?P<suffix>\S*)(?: (?P<title>.*))?\n"
    r"(?P<lines>[A-Za-z*\n-]*)(?<=\n)"
)
GENBANK_RECORD = re.compile(r"(?ms)^LOCUS .*?^//$")
# In a FASTA header, or on GenBank's ACCESSION line.
REGION_START = re.compile(r"(?::|REGION: (?:complement\()?)(\d+)(?:-|\.\.)")
NOT_RESIDUES = str.maketrans("", "", "0123456789 \n/")
FASTA_WIDTH = 70


@dataclass(frozen=True)
class Summary:
    accession: str
    length: int
    status: str
    """live, replaced, suppressed, withdrawn or dead."""
    replaced_by: str
    comment: str
    taxon_id: int | None
    updated: str


@dataclass(frozen=True)
class Record:
    accession: str
    title: str
    residues: str
    text: str
    """As it is saved."""


def summaries(service: Service, kind: Kind, accessions: Sequence[str]) -> list[Summary]:
    """In any order, and without those that NCBI does not know."""
    asked = {"db": eutils.DATABASES[kind], "id": ",".join(accessions), "retmode": "xml"}
    root = fromstring(eutils.ask(service, "esummary", **asked).content)
    if root.tag != "eSummaryResult":
        raise ValueError(root.tag)
    # Beside summaries, an error is about one id, however it is worded.
    error = root.findtext(".//ERROR")
    if error and root.find("DocSum") is None and not eutils.UNKNOWN_ID.search(error):
        raise eutils.reported_error(service, error)
    described = (
        {item.get("Name"): (item.text or "").strip() for item in summary.iter("Item")}
        for summary in root.iter("DocSum")
    )
    return [
        Summary(
            accession=items["AccessionVersion"],
            length=int(items["Length"]),
            status=items["Status"] or "live",
            replaced_by=items.get("ReplacedBy", ""),
            comment=items.get("Comment", ""),
            taxon_id=int(items.get("TaxId") or 0) or None,
            updated=items.get("UpdateDate", "").replace("/", "-"),
        )
        for items in described
        if items
    ]


def records(
    service: Service, ids: Sequence[SequenceId], file_format: FileFormat, uncached: bool
) -> list[Record] | None:
    """Whole records of one kind, or one region. None if NCBI refuses the request."""
    kind, region = ids[0].kind, ids[0].region
    accessions = ",".join(each.accession for each in ids)
    asked: dict[str, Any] = {"id": accessions, "rettype": RETTYPES[file_format]}
    if region:
        asked |= {"seq_start": region.start, "seq_stop": region.end}
        if region.minus and file_format == "genbank":  # NCBI turns the features round too.
            asked["strand"] = 2
    if (text := eutils.efetch(service, kind, asked, uncached)) is None:
        return None
    text = text.replace("\r\n", "\n") + "\n"
    pattern, read = (FASTA_RECORD, _fasta) if file_format == "fasta" else (GENBANK_RECORD, _genbank)
    # An error can come with status 200, in place of the records or after some of them.
    if stray := pattern.sub("", text).strip():
        if not REFUSAL.search("".join(unquote_plus(stray[:2000]).split())):
            raise eutils.reported_error(service, stray)
        service.uncache_last()
        return None
    return [read(match, region) for match in pattern.finditer(text)]


def _fasta(match: re.Match[str], region: Region | None) -> Record:
    _check_start(match["suffix"], region)
    accession, title = match["accession"], match["title"] or ""
    residues = match["lines"].replace("\n", "")
    if region and region.minus:
        residues = reverse_complement(residues)
    text = fasta_record(f"{accession}{region or ''} {title}", residues, FASTA_WIDTH)
    return Record(accession, title, residues, text)


def _genbank(match: re.Match[str], region: Region | None) -> Record:
    head, _, origin = match[0].partition("\nORIGIN")

    def field(name: str) -> str:
        lines = re.search(rf"(?m)^{name} +(.*(?:\n {{12}}.*)*)", head)
        return " ".join(lines[1].split()) if lines else ""

    _check_start(field("ACCESSION"), region)
    if region and region.minus and "complement(" not in field("ACCESSION"):
        raise ValueError("The record is not marked as the minus strand.")
    residues = origin.partition("\n")[2].translate(NOT_RESIDUES).upper()
    title = field("DEFINITION").removesuffix(".")
    return Record(field("VERSION").split()[0], title, residues, f"{match[0]}\n")


def _check_start(label: str, region: Region | None) -> None:
    """Another stretch of the same length would pass every other check."""
    if (start := REGION_START.search(label)) and int(start[1]) != (region.start if region else 1):
        raise ValueError(f"Not the region that was asked for: {label}")
