"""BLAST at NCBI: one submission, and then polls at the interval that NCBI asks for."""

import io
import re
import time
from pathlib import Path
from typing import Any

from labrack_research.blast.report import summarise
from labrack_research.blast.request import BlastRequest, Queries, choose_program, fingerprint
from labrack_research.markup import plain_text
from labrack_research.net.rate_limit import ServiceRateLimit, pause
from labrack_research.net.service import OUTAGES, PARSE_ERRORS, Service, connect
from labrack_research.settings import Blast, Endpoint, Services
from labrack_shared import Call, locked, read_record, timestamp, without_empty, write_record
from labrack_shared.errors import ExecutionFailed, InvalidInput, LimitExceeded, TimedOut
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
    if queries.short and program in ("blastn", "blastp"):
        form["SHORT_QUERY_ADJUST"] = "true"
    if request.taxon:
        form["ENTREZ_QUERY"] = f"txid{request.taxon}[ORGN]"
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
        with locked(record_file.with_suffix(".lock")):  # Two files may hold the same sequences.
            submission = _submit_once(service, form, record_file)
        try:
            report = _wait_for_report(service, submission, record_file)
            about = {"program": program, "database": request.database, "rid": submission["rid"]}
            about |= {"max_evalue": float(form["EXPECT"]), **service.provenance()}
            about |= without_empty({"entrez_query": form.get("ENTREZ_QUERY")})
            return summarise(call, io.BytesIO(report), queries, request.max_hits, about)
        except ExecutionFailed:
            record_file.unlink(missing_ok=True)
            raise


def _submit_once(service: Service, form: dict[str, str], file: Path) -> dict[str, Any]:
    submission = read_record(file)
    if submission and time.time() - submission["submitted"] < RID_SECONDS:
        return submission
    service.call.progress("Waiting for a turn to submit to NCBI")
    page = service.request("", data=form | _contact(service.call)).text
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
    asked = {"CMD": "Get", "RID": rid, **_contact(service.call)}
    page = service.request("", params=asked | {"FORMAT_OBJECT": "SearchInfo"}).text
    status = _info(page)["Status"]
    if status == "READY":
        response = service.request("", params=asked | {"FORMAT_TYPE": "XML"})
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


def _contact(call: Call) -> dict[str, str]:
    return without_empty({"tool": "labrack", "email": call.settings[Services].email})


def _info(page: str) -> dict[str, str]:
    return dict(pair for block in INFO_BLOCK.findall(page) for pair in INFO_LINE.findall(block))


def _error(page: str) -> str:
    return next(filter(None, map(plain_text, ERROR.findall(page))), "")[:400]
