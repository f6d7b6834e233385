"""BLAST+ on this machine, against a session's FASTA file or an administrator's database."""

import logging
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from labrack_research import organisms
from labrack_research.blast.report import Subject, summarise
from labrack_research.blast.request import BlastRequest, Queries, choose_program, fingerprint
from labrack_research.settings import Blast
from labrack_shared import locked, read_record, remove_tree, run_watched, timestamp, write_record
from labrack_shared.call import Call
from labrack_shared.errors import ExecutionFailed, InvalidInput, Unavailable
from labrack_shared.programs import Program, child_environment
from labrack_shared.sequences import DATABASE_TYPES, Kind, KindTally, Record, for_blast, read_fasta

log = logging.getLogger(__name__)

INSTALL = "apt install ncbi-blast+"
NEEDS = [Program(name, INSTALL) for name in ("makeblastdb", "blastp")]
SHORT_EVALUE = 10.0
# A small gzip file can unpack to far more than the size that was checked against the quota.
CHECK_QUOTA_FROM = 100_000_000
BLOCK_BYTES = 1 << 20


def search_file(call: Call, request: BlastRequest, queries: Queries) -> dict[str, Any]:
    """Search a FASTA file of the session, indexing it unless that has been done."""
    folder, index, reused = _index(call, request.database, request.organism)
    with (folder / "headers").open("rb") as headers:

        def subject_of(hit: Element) -> Subject:
            headers.seek(int(hit.findtext("Hit_def", "")))
            return Subject.of_header(headers.readline().decode().rstrip("\n"))

        result = _blast(call, request, queries, folder / "db", [index["kind"]], subject_of)
    return result | {"database_sequences": index["sequences"], "index_reused": reused}


def search_configured(call: Call, request: BlastRequest, queries: Queries) -> dict[str, Any]:
    path, taxon = call.settings[Blast].databases[request.database], request.taxon
    kinds: list[Kind] = [
        kind
        for kind, letter in DATABASE_TYPES.items()
        if any(Path(f"{path}.{letter[0]}{ending}").exists() for ending in ("in", "al"))
    ]
    if not kinds:
        log.error("blast.databases: %s is no BLAST database", path)
        raise Unavailable(
            f"The files of the database {request.database} are missing.",
            "Ask the administrator to check blast.databases.",
        )
    try:
        result = _blast(call, request, queries, path, kinds, Subject.of_hit)
    except ExecutionFailed as error:
        if not taxon or "Taxonomy ID" not in error.message:
            raise
        raise InvalidInput(
            f"{request.database} labels no sequence with taxon {taxon}.",
            "Give the id of a species or strain in it, or leave `organism` out.",
        ) from None
    if taxon:
        result["note"] = f"BLAST+ before 2.15 matches taxon {taxon} alone, not the taxa below it."
    return result


def _blast(
    call: Call,
    request: BlastRequest,
    queries: Queries,
    database: Path,
    kinds: list[Kind],
    subject_of: Callable[[Element], Subject],
) -> dict[str, Any]:
    program = choose_program(request.program, queries, kinds)
    evalue = request.max_evalue(queries, SHORT_EVALUE)
    executable = "blastn" if program == "megablast" else program
    command = [executable, "-db", database.name, "-outfmt", "5", "-evalue", str(evalue)]
    if request.taxon:
        command += ["-taxids", str(request.taxon)]
    if executable in ("blastn", "blastp"):
        short = queries.short and program != "megablast"
        command += ["-task", f"{program}-short" if short else program]
    command += ["-max_target_seqs", str(request.max_hits)]
    command += ["-num_threads", str(call.settings[Blast].threads)]
    (query_file := call.scratch / "query.fa").write_text(queries.as_fasta(program))
    command += ["-query", str(query_file), "-out", str(call.scratch / "report.xml")]
    call.progress(f"Running {program}")
    # BLAST+ reads a space in -db as the start of another database, so it runs in the folder.
    _run(call, command, database.parent)
    about = {"program": program, "database": request.database, "max_evalue": evalue}
    about |= {"source": "BLAST+ on this server", "fetched_at": timestamp()}
    with (call.scratch / "report.xml").open("rb") as report:
        return summarise(call, report, queries, request.max_hits, about, subject_of)


def _index(call: Call, path: str, organism: str | None) -> tuple[Path, dict[str, Any], bool]:
    """A folder with a file's index, what it holds, and whether it was there already."""
    entry = call.files.stat(path)
    root = call.session.temporary("blast")
    name = fingerprint((entry.path, organism))
    folder = root / f"{name}-{fingerprint(entry.version)}"
    with locked(root / f"{name}.lock"):
        index = known = read_record(folder / "index.json")
        if index is None:
            for outdated in root.glob(f"{name}-*"):
                remove_tree(outdated)
            call.files.quota.require(entry.size)
            call.progress(f"Indexing {entry.path}")
            (draft := call.scratch / "draft").mkdir()
            index = _build(call, entry.path, organism, draft)
            write_record(draft / "index.json", index)
            draft.rename(folder)
        # Its own links, since a search of another version of the file removes this index.
        own = shutil.copytree(folder, call.scratch / "index", copy_function=os.link)
    return own, index, known is not None


def _build(call: Call, path: str, organism: str | None, folder: Path) -> dict[str, Any]:
    """Index sequences under the offsets of their headers, which BLAST+ would mangle or refuse."""
    tally, count = KindTally(path), 0
    taxon = organisms.known_taxon(organism) if organism else None
    with (
        call.files.open_text(path) as lines,
        (folder / "headers").open("wb") as headers,
        (folder / "clean.fa").open("wb") as clean,
    ):
        for record in read_fasta(lines, path):
            call.raise_if_cancelled()
            tally.add(record)
            if organism is None or _is_from(record, organism, taxon):
                count += 1
                clean.write(f">{headers.tell()}\n{record.residues}\n".encode())
                headers.write(f"{record.header}\n".encode())
                if clean.tell() > CHECK_QUOTA_FROM:
                    call.files.quota.require()
    if not count:
        raise InvalidInput(
            f"No header of {path} names the organism {organism!r}.",
            "Give the scientific name or taxon id that follows OS= or OX=, or is in [brackets].",
        )
    with (folder / "clean.fa").open("r+b") as fasta:
        while block := fasta.read(BLOCK_BYTES).decode():
            if (accepted := for_blast(block, tally.kind)) != block:
                fasta.seek(-len(block), os.SEEK_CUR)
                fasta.write(accepted.encode())
    # Given a path, makeblastdb guesses the format, and refuses FASTA that is rich in X or *.
    command = ["makeblastdb", "-title", "db", "-dbtype", DATABASE_TYPES[tally.kind], "-out", "db"]
    with (folder / "clean.fa").open("rb") as source:
        _run(call, command, folder, source.fileno())
    (folder / "clean.fa").unlink()
    return {"kind": tally.kind, "sequences": count}


def _is_from(record: Record, organism: str, taxon: int | None) -> bool:
    if {f"OX={taxon}", f"TaxID={taxon}"} & set(record.header.split()):
        return True
    name = organisms.NAMES[taxon][0] if taxon in organisms.NAMES else organisms.clean_name(organism)
    subject = Subject.of_header(record.header)
    # GenBank's nucleotide titles start with the organism.
    stated = subject.organism or subject.description.removeprefix("PREDICTED: ")
    return f"{stated} ".casefold().startswith(f"{name} ".casefold())


def _run(call: Call, command: list[str], folder: Path, stdin: int = subprocess.DEVNULL) -> None:
    program = Program(command[0], INSTALL)
    with tempfile.TemporaryFile(dir=call.scratch) as errors:
        streams = {"stdin": stdin, "stdout": subprocess.DEVNULL, "stderr": errors}
        options: dict[str, Any] = {"cwd": folder, "env": child_environment(), **streams}
        words = [program.path(), *command[1:]]
        status = run_watched(words, call.raise_if_cancelled, every=0.02, **options)
        if status:
            errors.seek(0)
            message = re.sub(r"/\S+/", "", errors.read().decode(errors="replace"))[-500:].strip()
            raise ExecutionFailed(f"{program.name} failed with status {status}: {message}")
