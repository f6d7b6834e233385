"""BLAST's XML report, from here or from NCBI, as one shape of result."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, zip_longest
from operator import itemgetter
from typing import IO, Any
from xml.etree.ElementTree import Element, iterparse

from labrack_research.blast.request import Queries
from labrack_shared import Brief, Call, Rows, result_file, shorten, wanted_whole, without_empty
from labrack_shared.errors import ExecutionFailed

POSITIONS = ("query_start", "query_end", "subject_start", "subject_end")
SCORES = ("percent_identity", "evalue", "bit_score", "alignment_length", *POSITIONS)
NAMES = ("query", "subject", "accession", "description")
HIT_COLUMNS = (
    *(*NAMES, *SCORES),
    *("query_coverage", "subject_length", "alignments", "organism", "query_accession"),
)
ALIGNMENT_COLUMNS = ("query", "subject", *SCORES, "gaps", "query_aligned", "subject_aligned")
IN_REPLY = (*NAMES, "percent_identity", "evalue", "bit_score", "query_coverage", *POSITIONS)
MOST_IN_REPLY = 40
# NCBI reports a search that it stopped as one without hits, with such a message.
GAVE_UP = re.compile(r"error|exceeded", re.IGNORECASE)

# As UniProtKB, UniRef, NCBI Datasets and RefSeq write it.
ORGANISM = re.compile(
    r"\bOS=(.+?)(?= [A-Z]{2}=|$)|\bTax=(.+?) TaxID="
    r"|\[organism=((?:\[[^\]]+\])?[^\[\]]+)\]|\[((?:\[[^\]]+\])?[^\[\]=]+)\]$"
)
# sp|P69905|HBA_HUMAN, ref|NP_000549.1|, gi|4504347|ref|NP_000549.1|, pdb|4HHB|A
TAGGED_ID = re.compile(r"(?:gi\|\d+\|)?(sp|tr|ref|gb|emb|dbj|pdb|tpg|tpe|tpd|lcl)\|([^|]+)\|?(.*)")


@dataclass(frozen=True)
class Subject:
    name: str
    accession: str
    description: str

    @classmethod
    def of_header(cls, header: str) -> "Subject":
        name, _, description = header.partition(" ")
        accession = name
        if tagged := TAGGED_ID.fullmatch(name):
            accession = f"{tagged[2]}_{tagged[3]}" if tagged[1] == "pdb" else tagged[2]
        return cls(name, accession, description)

    @classmethod
    def of_hit(cls, hit: Element) -> "Subject":
        name, title = _text(hit, "Hit_id"), _text(hit, "Hit_def")
        if name.startswith("gnl|BL_ORD_ID|"):  # The database was made without -parse_seqids.
            return cls.of_header(title)
        # nr joins the titles of identical sequences with " >".
        title = re.split(r" >\w+\|", title)[0]
        return cls.of_header(f"{name} {'' if title == 'No definition line' else title}")

    @property
    def organism(self) -> str | None:
        found = ORGANISM.search(self.description)
        return next(filter(None, found.groups())) if found else None


def summarise(
    call: Call,
    report: IO[bytes],
    queries: Queries,
    max_hits: int,
    about: dict[str, Any],
    subject_of: Callable[[Element], Subject] = Subject.of_hit,
) -> dict[str, Any]:
    """Save every hit and alignment, and return `about` with the best hits of each query."""
    names = _distinct([record.name for record in queries.records])
    version = re.search(rb"<BlastOutput_version>([^<]+)<", report.read(2000))
    report.seek(0)
    counts, messages = [], []
    best: list[list[dict[str, Any]]] = []
    with (
        result_file(call, "blast_hits.tsv", HIT_COLUMNS) as hits,
        result_file(call, "blast_alignments.tsv", ALIGNMENT_COLUMNS) as alignments,
    ):
        for name, search in zip(names, _searches(report), strict=True):
            rows, length = [], int(_text(search, "Iteration_query-len"))
            accession = Subject.of_header(name).accession
            for hit in search.iter("Hit"):
                subject = subject_of(hit)
                ids = {"query": name, "subject": subject.name}
                parts = [ids | _alignment(hsp) for hsp in hit.iter("Hsp")]
                alignments.rows(map(itemgetter(*ALIGNMENT_COLUMNS), parts))
                rows.append(_hit(hit, subject, parts, length) | {"query_accession": accession})
            rows.sort(key=_rank)
            hits.rows(map(itemgetter(*HIT_COLUMNS), rows))
            counts.append(len(rows))
            # There can be millions of hits, so only those that may be returned stay in memory.
            if wanted_whole():
                best.append(rows)
            elif rows and len(best) < MOST_IN_REPLY:
                best.append([_brief(row) for row in rows[:MOST_IN_REPLY]])
            if (message := search.findtext("Iteration_message")) not in (None, "No hits found"):
                messages.append(shorten(f"{name}: {message}", 200))
                if not rows and GAVE_UP.search(str(message)):
                    raise ExecutionFailed(f"BLAST gave up on {messages[-1]}", "Search for less.")
    if max_hits in counts:
        messages.append(f"Queries that reached max_hits={max_hits}: {counts.count(max_hits)}.")
    missed = [name for name, count in zip(names, counts, strict=True) if not count]
    reply = {
        **about,
        "release": version and version[1].decode(),
        "queries": len(names),
        "total_hits": sum(counts),
        "hits_file": hits.path,
        "alignments_file": alignments.path,
        **without_empty({"notes": messages[-4:]}),
    }
    if missed:
        named = missed if wanted_whole() else [shorten(name, 60) for name in missed[:10]]
        reply["without_hits"] = {"count": len(missed), "queries": named}
    return {**reply, "hits": Brief(list(chain(*best)), _best_of_each(best, sum(counts)))}


def _best_of_each(by_query: list[list[dict[str, Any]]], total: int) -> Rows:
    """Every query's best hit is shown before any query's second, in the order of the queries."""
    positions = {rows[0]["query"]: number for number, rows in enumerate(by_query) if rows}
    return Rows(
        (row for same_rank in zip_longest(*by_query) for row in same_rank if row),
        total=total,
        sort_key=lambda row: positions[row["query"]],
        when_cut=lambda n: {"shown": f"The best {n} of {total} hits; hits_file has them all."},
    )


def _searches(report: IO[bytes]) -> Iterator[Element]:
    for _, element in iterparse(report):
        if element.tag == "Iteration":
            yield element
            element.clear()


def _alignment(hsp: Element) -> dict[str, Any]:
    length = int(_text(hsp, "Hsp_align-len"))
    positions = {}
    for side, tag in (("query", "Hsp_query"), ("subject", "Hsp_hit")):
        ends = int(_text(hsp, f"{tag}-from")), int(_text(hsp, f"{tag}-to"))
        # XML gives translated minus frames in rising order; BLAST's tables give every minus
        # strand in falling order.
        minus = int(hsp.findtext(f"{tag}-frame") or 0) < 0
        positions[f"{side}_start"], positions[f"{side}_end"] = sorted(ends, reverse=minus)
    return {
        "percent_identity": round(100 * int(_text(hsp, "Hsp_identity")) / length, 3),
        "evalue": float(_text(hsp, "Hsp_evalue")),
        "bit_score": round(float(_text(hsp, "Hsp_bit-score")), 1),
        "alignment_length": length,
        **positions,
        "gaps": int(hsp.findtext("Hsp_gaps") or 0),
        "query_aligned": _text(hsp, "Hsp_qseq"),
        "subject_aligned": _text(hsp, "Hsp_hseq"),
    }


def _hit(
    hit: Element, subject: Subject, parts: list[dict[str, Any]], query_length: int
) -> dict[str, Any]:
    covered = reached = 0
    for start, end in sorted(sorted((part["query_start"], part["query_end"])) for part in parts):
        covered += max(0, end - max(start - 1, reached))
        reached = max(reached, end)
    return min(parts, key=_rank) | {
        "accession": subject.accession,
        "description": subject.description,
        "query_coverage": round(100 * covered / query_length, 1),
        "subject_length": int(_text(hit, "Hit_len")),
        "alignments": len(parts),
        "organism": subject.organism,
    }


def _rank(row: dict[str, Any]) -> tuple[float, float]:
    return row["evalue"], -row["bit_score"]


def _brief(row: dict[str, Any]) -> dict[str, Any]:
    return {key: shorten(row[key], 200) if key in NAMES else row[key] for key in IN_REPLY}


def _distinct(names: list[str]) -> list[str]:
    """Queries that share a name, as "sample 1" and "sample 2" do, are told apart by position."""
    uses = Counter(names)
    return [name if uses[name] == 1 else f"{name}#{n}" for n, name in enumerate(names, 1)]


def _text(element: Element, tag: str) -> str:
    text = element.findtext(tag)
    if text is None:
        raise KeyError(tag)
    return text
