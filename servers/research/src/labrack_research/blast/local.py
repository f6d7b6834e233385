"""BLAST+ on this machine, against a session's FASTA file or an administrator's database."""

import logging
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from labrack_research import organisms
from labrack_research.blast.hit_sequences import Stretch
from labrack_research.blast.report import summarise
from labrack_research.blast.request import (
    BlastRequest,
    Queries,
    choose_program,
    fingerprint,
    unfiltered_note,
)
from labrack_research.blast.xml_report import BY_POSITION, Search, Subject, read_searches
from labrack_research.locks import locked_in_turn
from labrack_research.settings import Blast
from labrack_shared import read_record, remove_tree, run_watched, timestamp, write_record
from labrack_shared.call import Call
from labrack_shared.errors import ExecutionFailed, InvalidInput, Unavailable
from labrack_shared.low_complexity import is_repetitive, unfiltered
from labrack_shared.programs import Program, child_environment
from labrack_shared.sequences import (
    DATABASE_TYPES,
    PROGRAMS,
    EmptyRecords,
    Kind,
    KindTally,
    ProgramName,
    Record,
    for_blast,
    read_fasta,
)

log = logging.getLogger(__name__)

INSTALL = "run `labrack setup`, or apt install ncbi-blast+"
NEEDS = [Program(name, INSTALL) for name in ("makeblastdb", "blastp")]
SHORT_EVALUE = 10.0
# A small gzip file can unpack to far more than the size that was checked against the quota.
CHECK_QUOTA_FROM = 100_000_000
BLOCK_BYTES = 1 << 20
INDEX_FORMAT = 2
ENTRY = "lcl|at_"
# A database without ids gives its sequences only all together.
MAX_DUMPED_LETTERS = 200_000_000


def search_file(call: Call, request: BlastRequest, queries: Queries) -> dict[str, Any]:
    """Search a FASTA file of the session, indexing it unless that has been done."""
    folder, index, reused = _index(call, request.database, request.organism)
    with (folder / "headers").open("rb") as headers:

        def named(subject: Subject) -> Subject:
            headers.seek(offset := int(subject.entry.rpartition("_")[2]))
            header = headers.readline().decode().rstrip("\n")
            return replace(Subject.of_header(header), entry=f"{ENTRY}{offset}")

        kinds, notes = [index["kind"]], index["notes"]
        result = _blast(call, request, queries, folder / "db", kinds, notes, named)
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
        result = _blast(call, request, queries, path, kinds, [], lambda subject: subject)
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
    notes: list[str],
    named: Callable[[Subject], Subject],
) -> dict[str, Any]:
    program = choose_program(request.program, queries, kinds)
    repeats = [is_repetitive(record.residues, program) for record in queries.records]
    if any(repeats):
        notes = [*notes, unfiltered_note(sum(repeats))]
    call.progress(f"Running {program}")
    with ExitStack() as stack:
        reports = {}
        for repetitive in set(repeats):
            query_file, report = (call.scratch / f"{repetitive}.{end}" for end in ("fa", "xml"))
            positions = (n for n, each in enumerate(repeats) if each == repetitive)
            query_file.write_text(queries.as_fasta(program, positions))
            command = _command(call, request, queries, program)
            # Masking a run of A leaves too little of a primer to find.
            if repetitive or (queries.short and program in ("blastn", "megablast")):
                command += unfiltered(program)
            command += ["-db", database.name, "-query", str(query_file), "-out", str(report)]
            # BLAST+ reads a space in -db as the start of another database, so it runs there.
            _run(call, command, database.parent)
            reports[repetitive] = read_searches(stack.enter_context(report.open("rb")))
        letters = 0

        def searches() -> Iterator[Search]:
            nonlocal letters
            for search in (next(reports[repetitive]) for repetitive in repeats):
                letters = max(letters, search.database_letters)
                hits = [replace(hit, subjects=[named(hit.subjects[0])]) for hit in search.hits]
                yield replace(search, hits=hits)

        def fetch(stretches: Sequence[Stretch]) -> Iterator[tuple[Stretch, str]]:
            return _sequences(call, database, PROGRAMS[program][1], letters, stretches)

        about = {"database": request.database, "notes": notes}
        about |= {"source": "BLAST+ on this server", "fetched_at": timestamp()}
        return summarise(call, searches(), queries, request.max_hits, about, fetch)


def _command(
    call: Call, request: BlastRequest, queries: Queries, program: ProgramName
) -> list[str]:
    executable = "blastn" if program == "megablast" else program
    evalue = request.max_evalue(queries, SHORT_EVALUE)
    command = [executable, "-outfmt", "5", "-evalue", str(evalue)]
    if request.taxon:
        command += ["-taxids", str(request.taxon)]
    if executable in ("blastn", "blastp"):
        short = queries.short and program != "megablast"
        command += ["-task", f"{program}-short" if short else program]
    command += ["-max_target_seqs", str(request.max_hits)]
    return [*command, "-num_threads", str(call.settings[Blast].threads)]


def _sequences(
    call: Call, database: Path, kind: Kind, letters: int, stretches: Sequence[Stretch]
) -> Iterator[tuple[Stretch, str]]:
    output = call.scratch / "sequences.txt"
    command = ["blastdbcmd", "-db", database.name, "-dbtype", DATABASE_TYPES[kind]]
    command += ["-out", str(output)]
    if not stretches[0].subject.entry.startswith(BY_POSITION):
        entries = (f"{each.subject.entry} {each.start}-{each.end}\n" for each in stretches)
        (batch := call.scratch / "entries.txt").write_text("".join(entries))
        command += ["-entry_batch", str(batch), "-target_only", "-outfmt", "%s"]
        _run(call, command, database.parent)
        if len(lines := list(_printed(output))) == len(stretches):
            yield from zip(stretches, lines, strict=True)
        return
    if letters > MAX_DUMPED_LETTERS:
        raise Unavailable("The database was made without -parse_seqids.")
    wanted: dict[str, list[Stretch]] = {}
    for each in stretches:
        wanted.setdefault(each.subject.entry.removeprefix(BY_POSITION), []).append(each)
    _run(call, [*command, "-entry", "all", "-outfmt", "%o %s"], database.parent)
    for position, _, residues in (line.partition(" ") for line in _printed(output)):
        for each in wanted.get(position, ()):
            yield each, residues[each.start - 1 : each.end]


def _printed(output: Path) -> Iterator[str]:
    """The lines of blastdbcmd, which prints a stop as the byte 255."""
    with output.open("rb") as file:
        for line in file:
            yield line.rstrip().replace(b"\xff", b"*").decode(errors="replace")


def _index(call: Call, path: str, organism: str | None) -> tuple[Path, dict[str, Any], bool]:
    """A folder with a file's index, what it holds, and whether it was there already."""
    entry = call.files.stat(path)  # So nobody gets the index of a file that they may not read.
    name = fingerprint((entry.path, organism))
    version = f"{name}-{fingerprint((entry.version, INDEX_FORMAT))}"
    own = call.scratch / "index"

    def build() -> dict[str, Any]:
        call.files.quota.require(entry.size)
        call.progress(f"Indexing {entry.path}")
        own.mkdir()
        write_record(own / "index.json", index := _build(call, entry.path, organism, own))
        return index

    def keep() -> None:
        draft = shutil.copytree(own, call.scratch / "draft", copy_function=os.link)
        draft.rename(call.session.temporary("blast") / version)

    def keep_if_saved() -> None:
        with suppress(OSError):  # Another search may have been first.
            if call.session.exists:
                keep()

    if not call.session.exists:  # An index makes no session, but saved hits do.
        index = build()
        call.before_scratch_goes.append(keep_if_saved)
        return own, index, False
    root = call.session.temporary("blast")
    with locked_in_turn(call, root / f"{name}.lock", "another search that indexes this file"):
        if known := read_record(root / version / "index.json"):
            # Its own links, since a search of another version of the file removes this index.
            return shutil.copytree(root / version, own, copy_function=os.link), known, True
        for outdated in root.glob(f"{name}-*"):
            remove_tree(outdated)
        index = build()
        keep()
    return own, index, False


def _build(call: Call, path: str, organism: str | None, folder: Path) -> dict[str, Any]:
    """Index sequences under the offsets of their headers, which BLAST+ would mangle or refuse."""
    tally, empty, count = KindTally(path), EmptyRecords(path), 0
    taxon = organisms.known_taxon(organism) if organism else None
    with (
        call.files.open_text(path) as lines,
        (folder / "headers").open("wb") as headers,
        (folder / "clean.fa").open("wb") as clean,
    ):
        for record in empty.skip(read_fasta(lines, path, keep_empty=True)):
            call.raise_if_cancelled()
            tally.add(record)
            if organism is None or _is_from(record, organism, taxon):
                count += 1
                clean.write(f">{ENTRY}{headers.tell()}\n{record.residues}\n".encode())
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
    # Ids let blastdbcmd give sequences back. Version 5 would keep them in a huge memory map.
    command += ["-parse_seqids", "-blastdb_version", "4"]
    with (folder / "clean.fa").open("rb") as source:
        _run(call, command, folder, source.fileno())
    (folder / "clean.fa").unlink()
    return {"kind": tally.kind, "sequences": count, "notes": empty.notes}


def _is_from(record: Record, organism: str, taxon: int | None) -> bool:
    if {f"OX={taxon}", f"TaxID={taxon}"} & set(record.header.split()):
        return True
    name = organisms.NAMES[taxon][0] if taxon in organisms.NAMES else organisms.clean_name(organism)
    return Subject.of_header(record.header).names_organism(name)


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
