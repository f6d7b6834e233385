"""BLAST at NCBI: one submission, and then polls at the interval that NCBI asks for."""

import io
import re
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from labrack_research.blast import entrez
from labrack_research.blast.hit_sequences import Stretch
from labrack_research.blast.organism_check import OrganismCheck
from labrack_research.blast.report import summarise
from labrack_research.blast.request import (
    BlastRequest,
    Queries,
    choose_program,
    fingerprint,
    unfiltered_note,
)
from labrack_research.blast.xml_report import Search, Subject, read_searches
from labrack_research.databases import eutils
from labrack_research.databases.ids import unversioned
from labrack_research.locks import locked_in_turn
from labrack_research.markup import plain_text
from labrack_research.net.rate_limit import ServiceRateLimit, pause
from labrack_research.net.service import OUTAGES, PARSE_ERRORS, Service, connect
from labrack_research.settings import Blast, Endpoint
from labrack_shared import Call, read_record, timestamp, write_record
from labrack_shared.errors import ExecutionFailed, InvalidInput, LimitExceeded, TimedOut
from labrack_shared.low_complexity import is_repetitive
from labrack_shared.sequences import PROGRAMS, Kind, ProgramName

NAME = "NCBI BLAST"
PROTEIN = ("nr", "swissprot", "refseq_protein", "landmark", "pdb", "pataa", "env_nr", "tsa_nr")
NUCLEOTIDE = ("core_nt", "nt", "refseq_rna", "pdb", "patnt", "est", "16S_ribosomal_RNA")
# Only listed names are sent, since NCBI can answer an unknown one with "no hits".
DATABASES: dict[Kind, tuple[str, ...]] = {"protein": PROTEIN, "nucleotide": NUCLEOTIDE}
# The values behind the names in NCBI's own menu.
SENT_AS = {
    ("protein", "landmark"): "SMARTBLAST/landmark",
    ("nucleotide", "pdb"): "pdbnt",
    ("nucleotide", "16S_ribosomal_RNA"): "rRNA_typestrains/16S_ribosomal_RNA",
}
MAX_QUERIES = 200
MAX_RESIDUES: dict[Kind, int] = {"protein": 100_000, "nucleotide": 1_000_000}
# What NCBI's own page uses for primers and peptides, in databases of its size.
SHORT_EVALUE = 1000.0
# NCBI's own switch, SHORT_QUERY_ADJUST, fails for blastn. These are the values that it stands for.
SHORT_BLASTN = {"WORD_SIZE": "7", "NUCL_REWARD": "1", "NUCL_PENALTY": "-3", "FILTER": "F"}
# Where NCBI may ignore the organism, this many hits are shared among the queries, to choose from.
CANDIDATES = 1000
# Each takes a request of its own.
MAX_REGIONS = 200
# NCBI keeps a result for 36 hours.
RID_SECONDS = 24 * 3600
MAX_UNREADABLE_PAGES = 5
INFO_BLOCK = re.compile(r"QBlastInfoBegin(.*?)QBlastInfoEnd", re.DOTALL)
INFO_LINE = re.compile(r"(\w+)[ \t]*=[ \t]*(\S*)")
ERROR = re.compile(r"Message ID#\d+[^<]*|(?<=class=\"error\">)[^<]+")


def database_named(name: str) -> str | None:
    spellings = {known.casefold(): known for known in (*PROTEIN, *NUCLEOTIDE)}
    return spellings.get(name.casefold().removeprefix("ncbi:").replace("swiss-prot", "swissprot"))


def search_form(request: BlastRequest, queries: Queries) -> tuple[ProgramName, dict[str, str]]:
    """The program, and the form that starts the search."""
    if queries.residues > MAX_RESIDUES[queries.kind]:
        raise LimitExceeded(
            f"NCBI takes at most {MAX_RESIDUES[queries.kind]:,} {queries.kind} residues a search.",
            "Split the query, or search a local database.",
        )
    kinds = [kind for kind, names in DATABASES.items() if request.database in names]
    program = choose_program(request.program, queries, kinds)
    form = {
        "CMD": "Put",
        "PROGRAM": "blastn" if program == "megablast" else program,
        "DATABASE": SENT_AS.get((PROGRAMS[program][1], request.database), request.database),
        "QUERY": queries.as_fasta(program),
        "EXPECT": f"{request.max_evalue(queries, SHORT_EVALUE):g}",
        "HITLIST_SIZE": str(request.max_hits),
    }
    if program == "megablast":
        form["MEGABLAST"] = "on"
    if queries.short:
        form |= {"blastn": SHORT_BLASTN, "blastp": {"SHORT_QUERY_ADJUST": "true"}}.get(program, {})
    if all(is_repetitive(record.residues, program) for record in queries.records):
        form["FILTER"] = "F"
        if program in ("blastp", "blastx", "tblastn"):
            form["COMPOSITION_BASED_STATISTICS"] = "0"
    if request.taxon:
        form["ENTREZ_QUERY"] = f"txid{request.taxon}[ORGN]"
        if PROGRAMS[program][1] == "protein":
            form["HITLIST_SIZE"] = str(max(request.max_hits, CANDIDATES // len(queries.records)))
    return program, form


def search(call: Call, request: BlastRequest, queries: Queries) -> dict[str, Any]:
    program, form = search_form(request, queries)
    # The file outlasts the job, so that a lost or cancelled search is resumed, not sent again.
    record_file = call.session.folder("ncbi_blast") / f"{fingerprint(form)}.json"
    settings = call.settings[Blast]
    endpoint = Endpoint(url=settings.url, requests_per_second=1 / settings.request_seconds)
    # Nothing is retried: a submission that seems to fail may have started, and polls recur.
    with connect(call, NAME, endpoint, cached=False, repeatable=False) as service:
        record_file.parent.mkdir(exist_ok=True)
        # Two files may hold the same sequences, and two members may ask the same.
        with locked_in_turn(call, record_file.with_suffix(".lock"), "the same search to be sent"):
            submission = _submit_once(service, form, record_file)
        try:
            report = _wait_for_report(service, submission, record_file)
            searches = list(read_searches(io.BytesIO(report)))
            about = {"rid": submission["rid"], **service.provenance()}
            about |= _what_was_run(request, queries, program, form, searches)
            if request.taxon:
                check = OrganismCheck(call, request.taxon, searches)
                searches = list(map(check.apply, searches))
                about["organism_filter"] = check.outcome()
                if not check.removed:
                    about["entrez_query"] = form["ENTREZ_QUERY"]
            fetch = partial(_sequences, call)
            return summarise(call, searches, queries, request.max_hits, about, fetch)
        except ExecutionFailed:
            record_file.unlink(missing_ok=True)
            raise


def _what_was_run(
    request: BlastRequest,
    queries: Queries,
    program: ProgramName,
    form: dict[str, str],
    searches: list[Search],
) -> dict[str, Any]:
    """The database that the report names, and notes on how the search differs from the usual."""
    database, notes = searches[0].database, []
    if database.rpartition("/")[2].casefold() == form["DATABASE"].rpartition("/")[2].casefold():
        database = request.database
    else:
        notes.append(f"NCBI searched {database}, though {request.database} was asked for.")
    repeats = [is_repetitive(record.residues, program) for record in queries.records]
    if all(repeats):
        notes.append(unfiltered_note(len(repeats)))
    elif any(repeats) and "FILTER" not in form:
        notes.append(
            f"Queries of low complexity, whose hits NCBI's filter may have hidden: {sum(repeats)}. "
            "Search those apart from the others, and the filter is left off."
        )
    return {"database": database, "notes": notes}


def _sequences(call: Call, stretches: Sequence[Stretch]) -> Iterator[tuple[Stretch, str]]:
    call.progress("Fetching the hits' sequences")
    # One id of another form, such as pir||S1234, would have NCBI refuse its whole batch.
    known = [each for each in stretches if re.fullmatch(r"[\w.]+", each.subject.accession)]
    # NCBI's reply has a version even where the report had none.
    whole = {unversioned(each.subject.accession): each for each in known if each.whole}
    with entrez.connect_for_blast(call) as service:
        accessions = [each.subject.accession for each in whole.values()]
        for record in entrez.sequences(service, stretches[0].kind, accessions):
            if stretch := whole.get(unversioned(Subject.of_header(record.header).accession)):
                yield stretch, record.residues
        regions = [each for each in known if not each.whole]
        for each in regions[:MAX_REGIONS]:
            if found := entrez.region(service, each.subject.accession, each.start, each.end):
                yield each, found.residues
    if regions[MAX_REGIONS:]:
        raise LimitExceeded(f"NCBI is asked for at most {MAX_REGIONS} regions.")


def _submit_once(service: Service, form: dict[str, str], file: Path) -> dict[str, Any]:
    submission = read_record(file)
    if submission and time.time() - submission["submitted"] < RID_SECONDS:
        return submission
    service.call.progress("Waiting for a turn to submit to NCBI")
    # Without this, NCBI searches core_nt in place of nt.
    fixed = {"NO_DATABASE_OVERRIDE": "true", **eutils.contact(service.call)}
    page = service.request("", data=form | fixed).text
    info = _info(page)
    if not info.get("RID") and (reason := _error(page)):
        raise InvalidInput(f"{NAME} refused the search: {reason}")
    if not re.fullmatch(r"[\w-]+", info["RID"]):
        raise ValueError("No RID")
    submission = {"rid": info["RID"], "estimate": int(info["RTOE"]), "submitted": time.time()}
    write_record(file, submission)
    return submission


def _wait_for_report(service: Service, submission: dict[str, Any], file: Path) -> bytes:
    call, rid, estimate = service.call, submission["rid"], submission["estimate"]
    limits = call.settings[Blast]
    deadline = time.time() + limits.give_up_seconds
    expected = timestamp(submission["submitted"] + estimate)
    details = {"rid": rid, "estimated_seconds": estimate, "expected_at": expected}
    duration = f"{estimate} s" if estimate < 120 else f"{estimate / 60:.0f} minutes"
    call.progress(queued := f"Queued at NCBI, which estimated {duration}", **details)
    polls = ServiceRateLimit(call, NAME, limits.poll_seconds, file.with_suffix(".poll"))
    # The estimate is often far too long, so it only ever brings the first poll forward.
    pause(call, max(0, submission["submitted"] + min(estimate, limits.poll_seconds) - time.time()))
    failure, unreadable = "", 0
    while time.time() < deadline:
        polls.wait()
        try:
            if report := _poll(service, rid):
                return report
            failure, unreadable = "", 0
        except PARSE_ERRORS:
            # One unreadable page is maintenance. Several in a row mean that the format has changed.
            if (unreadable := unreadable + 1) == MAX_UNREADABLE_PAGES:
                raise
        except OUTAGES as error:
            # The search goes on at NCBI whether or not this poll got through.
            failure = f" The last poll failed: {error.message}"
        finally:
            polls.block_for(limits.poll_seconds)  # Counted from now: the poll may have waited.
        call.progress(f"{queued}.{failure}", **details)
    raise TimedOut(
        f"{NAME} had not finished search {rid} when labrack stopped waiting.{failure}",
        "Try again later, or search a local database.",
    )


def _poll(service: Service, rid: str) -> bytes | None:
    asked = {"CMD": "Get", "RID": rid, **eutils.contact(service.call)}
    page = service.request("", params=asked | {"FORMAT_OBJECT": "SearchInfo"}).text
    status = _info(page)["Status"]
    if status == "READY":
        response = service.request("", params=asked | {"FORMAT_TYPE": "XML2_S"})
        if response.content.lstrip().startswith(b"<?xml") and b"<BlastOutput" in response.content:
            return response.content.lstrip()
        page = response.text
        status = "FAILED" if _error(page) else _info(page)["Status"]
    if status == "WAITING":
        return None
    if status == "UNKNOWN":
        raise ExecutionFailed(f"{NAME} no longer knows search {rid}.", "Run the search again.")
    if status == "FAILED":
        raise ExecutionFailed(
            f"{NAME} failed on search {rid}. {_error(page)}".strip(),
            "Try fewer or shorter queries, a smaller database or an organism.",
        )
    raise ValueError(f"Status {status}")


def _info(page: str) -> dict[str, str]:
    return dict(pair for block in INFO_BLOCK.findall(page) for pair in INFO_LINE.findall(block))


def _error(page: str) -> str:
    return next(filter(None, map(plain_text, ERROR.findall(page))), "")[:400]
