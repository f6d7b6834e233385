"""A BLAST request: its queries, and the program that suits them."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from labrack_shared import InvalidInput, LimitExceeded, NotFound, SessionFiles, read_fasta
from labrack_shared.sequences import (
    PROGRAMS,
    SURELY_DNA,
    Kind,
    KindTally,
    ProgramName,
    Record,
    for_blast,
)

EVALUE = 0.05
MAX_RESIDUES = 100_000_000
SHORT_QUERY = 30
LOOKS_LIKE_A_PATH = re.compile(r"[/_]|\.[A-Za-z]")
LOOKS_LIKE_AN_ACCESSION = re.compile(r"[A-Za-z]{1,6}_?\d[A-Za-z\d]{3,}([.-]\d+)?")


@dataclass(frozen=True)
class BlastRequest:
    """The arguments of `blast_search`."""

    query: str
    database: str
    program: ProgramName | None
    organism: str | None
    evalue: float | None
    max_hits: int
    taxon: int | None = None
    """`organism`, once it has been looked up."""


@dataclass(frozen=True)
class Queries:
    records: list[Record]
    kind: Kind
    certain: bool

    @property
    def residues(self) -> int:
        return sum(len(record.residues) for record in self.records)

    @property
    def short(self) -> bool:
        """Primers and peptides, which need other word sizes and thresholds."""
        return all(len(record.residues) <= SHORT_QUERY for record in self.records)

    def as_fasta(self, program: ProgramName) -> str:
        """Numbered and nameless: BLAST rewrites some names, and NCBI has no need of them."""
        sequences = (for_blast(record.residues, PROGRAMS[program][0]) for record in self.records)
        return "".join(f">q{n}\n{residues}\n" for n, residues in enumerate(sequences, 1))


def read_queries(files: SessionFiles, query: str, limit: int) -> Queries:
    """A sequence, FASTA text, or a session file with either."""
    query = query.strip()
    if not _is_path(files, query):
        return _collect(read_fasta(query.splitlines(), "The query", "query"), "The query", limit)
    with files.open_text(query) as lines:
        return _collect(read_fasta(lines, query, "query"), query, limit)


def choose_program(request: BlastRequest, queries: Queries, kinds: Sequence[Kind]) -> ProgramName:
    """`kinds` has two items where one name stands for a protein and a nucleotide database."""
    asked = request.program
    wanted = PROGRAMS[asked][1] if asked else queries.kind
    database = wanted if wanted in kinds else kinds[0]
    fitting = [name for name, kinds in PROGRAMS.items() if kinds == (queries.kind, database)]
    if asked is None:
        # GAGAGS would pass for DNA, but so few bases translate to nothing that could be found.
        tiny = all(len(record.residues) < SURELY_DNA for record in queries.records)
        return "blastp" if tiny and database == "protein" else fitting[0]
    query_kind, database_kind = PROGRAMS[asked]
    if database_kind != database or (query_kind != queries.kind and queries.certain):
        raise InvalidInput(
            f"{asked} compares a {query_kind} query with a {database_kind} database, but the query "
            f"is {_kind_name(queries.kind)} and the database is {_kind_name(database)}.",
            f"Use {fitting[0]}, or leave `program` out.",
        )
    return asked


def fingerprint(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


def _kind_name(kind: Kind) -> str:
    return "nucleotide (DNA or RNA)" if kind == "nucleotide" else kind


def _is_path(files: SessionFiles, query: str) -> bool:
    if not query or query.startswith(">") or not query.isprintable():
        return False
    if len(query.encode()) > 255:
        return "/" in query
    if files.exists(query):
        return True
    if LOOKS_LIKE_AN_ACCESSION.fullmatch(query):
        raise NotFound(
            f"{query} is neither a sequence nor a file of this session.",
            "For an accession, pass the `fasta_file` that uniprot_get saves.",
        )
    return bool(LOOKS_LIKE_A_PATH.search(query))


def _collect(records: Iterable[Record], source: str, limit: int) -> Queries:
    tally, kept, residues = KindTally(source), [], 0
    for record in records:
        tally.add(record)
        kept.append(record)
        residues += len(record.residues)
        if len(kept) > limit or residues > MAX_RESIDUES:
            raise LimitExceeded(
                f"This search takes at most {limit:,} sequences and {MAX_RESIDUES:,} residues.",
                "Split the query.",
            )
    return Queries(kept, tally.kind, tally.certain)
