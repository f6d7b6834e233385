"""Tools of an outside author, who uses every Python name that the released docs show."""

import subprocess
import uuid
from collections.abc import AsyncIterator
from typing import Any

from interface.author_processes import count_words, run_until_cancelled, shout

from labrack_shared.call import Call
from labrack_shared.errors import InvalidInput
from labrack_shared.files import SessionFiles
from labrack_shared.history.lineage import file_history
from labrack_shared.identity import Caller
from labrack_shared.jobs import as_job
from labrack_shared.programs import Program, child_environment
from labrack_shared.replies import room_for, wanted_whole
from labrack_shared.sequences import read_fasta
from labrack_shared.settings import Settings
from labrack_shared.spreadsheets import defused
from labrack_shared.tables import read_table
from labrack_shared.tools import Toolset
from labrack_shared.worker import Worker

mcp = Toolset()

BLASTP = Program("blastp", "apt install ncbi-blast+")


class Instrument:
    def __init__(self, quota: int) -> None:
        self.quota, self.serial = quota, uuid.uuid4().hex


@mcp.provide
async def instrument(settings: Settings) -> AsyncIterator[Instrument]:
    yield Instrument(settings.files.quota)


@mcp.tool(read_only=True)
def gc_content(files: SessionFiles, path: str) -> dict[str, Any]:
    """The GC fraction of all the bases in a FASTA file.

    Args:
        path: A FASTA file of the session.
    """
    with files.open_text(path) as lines:
        bases = "".join(line.strip().upper() for line in lines if not line.startswith(">"))
    if not bases:
        raise InvalidInput(f"{path} holds no sequence.", "Give a FASTA file.")
    return {"bases": len(bases), "gc": (bases.count("G") + bases.count("C")) / len(bases)}


@mcp.tool()
def use_files(files: SessionFiles) -> dict[str, Any]:
    """Use each method of the session's files."""
    saved = files.save("folder/a.txt", "text")
    files.save("gone.txt", "text")
    with files.write("folder/b.bin") as file:
        file.write(b"bytes")
    files.delete("gone.txt")
    with files.open("folder/b.bin") as file, files.pinned(saved) as pinned:
        read = [file.read().decode(), pinned.read_text()]
    walked = [[entry.path, entry.kind] for entry in files.walk()]
    return {"read": read, "walked": walked, "size": files.stat("folder/b.bin").size}


@mcp.tool()
def use_injected(
    call: Call, caller: Caller, settings: Settings, instrument: Instrument
) -> dict[str, Any]:
    """Report what was injected."""
    return {
        "user": [caller.name, caller.subject, list(caller.groups)],
        "ids": [caller.session_id, caller.mcp_session_id, caller.multi_agent_session_id],
        "call_has_the_same": call.caller == caller and call.settings == settings,
        "quota": instrument.quota,
        "serial": instrument.serial,
        "table_seconds": call.settings.tables.seconds,
        "room": room_for(),
        "whole": wanted_whole(),
    }


@mcp.tool()
def use_own_setting(settings: Settings) -> dict[str, Any]:
    """Report a setting of the research server."""
    return {"threads": settings.blast.threads}


@mcp.tool()
def use_call(call: Call) -> dict[str, Any]:
    """Use the call's own members."""
    call.progress("Half way", 1, 2)
    call.show(b"\x89PNG\r\n\x1a\n")
    (call.scratch / "note").write_text("for this call")
    with (call.session.temporary("visits") / "log").open("a") as log:
        log.write("x")
        visits = log.tell()
    return {"cancelled": call.cancelled.is_set(), "scratch": str(call.scratch), "visits": visits}


@mcp.tool(needs=[BLASTP])
def use_program(call: Call) -> dict[str, Any]:
    """Make a file from one input, with a program and a library."""
    with call.files.open_text("gene.fa") as lines:
        records = list(read_fasta(lines, "gene.fa"))
    with call.files.unwatched().open("no-input.txt") as file:
        file.read()
    subprocess.run(
        [BLASTP.path(), "-version"], env=child_environment(), check=True, capture_output=True
    )
    call.step.used("a library", "1.2")
    call.files.save("out.tsv", "".join(f"{defused(r.header)}\t{r.residues}\n" for r in records))
    return {}


@mcp.tool()
def use_history(call: Call, path: str) -> dict[str, Any]:
    """Report what made a file."""
    history = file_history(call.session, path)
    return {
        "steps": [[step.tool, step.programs] for step in history.steps],
        "origins": [[file.path, file.sha256] for file in history.origins],
    }


@mcp.tool()
def use_table(call: Call, path: str) -> dict[str, Any]:
    """Read the second table of a file."""
    frame = read_table(call.files, path, block=2, limits=call.settings.tables)
    return {"sum": float(frame["od"].sum()), "notes": frame.attrs["notes"]}


@mcp.tool()
def use_worker(call: Call) -> dict[str, Any]:
    """Run a function in a process with limits."""
    with Worker(call.scratch, 120, 10**9, call.cancelled) as worker:
        return {"said": worker.run("Shouting", shout, text="hello")}


@mcp.tool()
def use_job(path: str) -> Any:
    """Count a file's words in a process of its own."""
    return as_job(count_words, {"path": path}, backend="local")


@mcp.tool()
def use_endless_job() -> Any:
    """Start a job that only a cancel ends."""
    return as_job(run_until_cancelled, {})
