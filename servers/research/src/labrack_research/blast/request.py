"""A BLAST request: its queries, and the program that suits them."""

import hashlib
import re
from contextlib import nullcontext
from dataclasses import dataclass

from labrack_shared import InvalidInput, LimitExceeded, NotFound, SessionFiles, sequences
from labrack_shared.sequences import PROGRAMS, Kind, KindTally, ProgramName, Record, for_blast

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

    def max_evalue(self, queries: "Queries", for_short: float) -> float:
        return self.evalue or (for_short if queries.short else EVALUE)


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
        accepted = (for_blast(record.residues, PROGRAMS[program][0]) for record in self.records)
        return "".join(f">q{n}\n{residues}\n" for n, residues in enumerate(accepted, 1))


def read_queries(files: SessionFiles, query: str, limit: int) -> Queries:
    """A sequence, FASTA text, or a session file with either."""
    query = query.strip()
    is_path = _is_path(files, query)
    source = query if is_path else "The query"
    tally, records, residues = KindTally(source), [], 0
    with files.open_text(query) if is_path else nullcontext(query.splitlines()) as lines:
        for record in sequences.read_fasta(lines, source, "query"):
            tally.add(record)
            records.append(record)
            residues += len(record.residues)
            if len(records) > limit or residues > MAX_RESIDUES:
                raise LimitExceeded(
                    f"This search takes at most {limit:,} sequences and {MAX_RESIDUES:,} residues.",
                    "Split the query.",
                )
    return Queries(records, tally.kind, tally.certain)


def choose_program(asked: ProgramName | None, queries: Queries, kinds: list[Kind]) -> ProgramName:
    """`kinds` has two items where one name stands for a protein and a nucleotide database."""
    wanted = PROGRAMS[asked][1] if asked else queries.kind
    database = wanted if wanted in kinds else kinds[0]
    fitting = [name for name, pair in PROGRAMS.items() if pair == (queries.kind, database)]
    if asked is None:
        # GAGAGS would pass for DNA, but so few bases translate to nothing that could be found.
        tiny = all(len(record.residues) < sequences.SURELY_DNA for record in queries.records)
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
