"""The CPU of a small built-in call, in all of labrack's processes, beside release 3f16c3e's.

Its source comes from this repository's history, and runs on the same Python and libraries.
"""

import io
import json
import os
import statistics
import subprocess
import tarfile
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2
import psutil
from benchmark_targets import finish, report
from lab import NOWHERE, Lab
from wire import MODERN, Wire

RELEASE = "3f16c3e"
SOURCES = [
    "shared/src",
    "gateway/src",
    *(f"servers/{s}/src" for s in ("research", "hpc", "sandbox")),
]
RELEASED_SERVICES = (
    "UNIPROT PUBCHEM ALPHAFOLD BLAST RCSB_DATA RCSB_SEARCH RCSB_FILES EUROPEPMC SEARXNG BRAVE"
)
CONFIG = {"documents": {"model": "none"}, "limits": {"calls_per_minute": 0}}
TARGET = 2 / 3
ROUNDS = 30
"""Many short ones, so that both meet the same machine. The clock's steps average out."""
CALLS = 50
FILES = 20
# Each call, and what its reply must hold.
WORK = {
    "file_list": ({}, f"note{FILES - 1}.txt"),
    "file_read": ({"path": "note1.txt"}, "ACGT"),
    "calculate": ({"expression": "6 * 7"}, "42"),
}


def released_lab(folder):
    repository = Path(__file__).parent.parent
    archive = subprocess.check_output(["git", "archive", RELEASE, *SOURCES], cwd=repository)
    with tarfile.open(fileobj=io.BytesIO(archive)) as source:
        source.extractall(folder / "source", filter="data")
    path = os.pathsep.join(str(folder / "source" / each) for each in SOURCES)
    # Only the release has this module, so today's source cannot stand in for it unnoticed.
    main = "from labrack_gateway.cli import main; main()"
    lab = Lab(folder, env={"PYTHONPATH": path}, command=["python", "-P", "-c", main, "up"])
    # It refuses the settings that came later.
    (folder / "labrack.yaml").write_text(json.dumps(CONFIG))
    lab.env = {name: value for name, value in lab.env.items() if not name.startswith("LABRACK_")}
    lab.env |= {f"LABRACK_{name}_URL": NOWHERE for name in RELEASED_SERVICES.split()}
    return lab


def cpu_seconds(lab):
    """Of the gateway, and of all that it has started, running or ended."""
    gateway, rest = psutil.Process(lab.process.pid), 0
    for process in gateway.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            rest += sum(process.cpu_times()[:4])
    times = gateway.cpu_times()
    return sum(times[:2]), rest + sum(times[2:4])


def cpu_ms(lab, wire, tool):
    arguments, expected = WORK[tool]
    before = cpu_seconds(lab)
    for _ in range(CALLS):
        reply = wire.call(tool, **arguments)
        assert expected in str(reply), reply
    return [1000 * (now - then) / CALLS for now, then in zip(cpu_seconds(lab), before, strict=True)]


def describe(rounds):
    gateway, servers = map(statistics.mean, zip(*rounds, strict=True))
    return f"{gateway + servers:.2f} ms (gateway {gateway:.2f}, servers {servers:.2f})"


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        http = stack.enter_context(httpx2.Client(verify=False, timeout=60))
        rivals = []
        for lab in (released_lab(folder / "release"), Lab(folder / "now", CONFIG)):
            stack.enter_context(lab)
            wire = Wire(http, f"{lab.url}/mcp", MODERN, lab.token("alice"))
            for number in range(FILES):
                wire.call("file_write", path=f"note{number}.txt", content="ACGT\n" * 20)
            rivals.append((lab, wire))
        for tool in WORK:
            # The first two rounds only warm.
            rounds = [[cpu_ms(*rival, tool) for rival in rivals] for _ in range(2 + ROUNDS)][2:]
            ratio = sum(sum(now) for _, now in rounds) / sum(sum(then) for then, _ in rounds)
            then, now = map(describe, zip(*rounds, strict=True))
            figure = f"{tool}: {now}; {RELEASE}: {then}; {ratio:.2f} of it (target {TARGET:.2f})"
            report(figure, ratio <= TARGET)


if __name__ == "__main__":
    main()
    finish()
