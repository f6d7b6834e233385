"""Following a run's tasks. Only new lines are read, so the cost does not grow with the run."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labrack_hpc.pipelines.nextflow import Launch
from labrack_shared.replies import items_within

STATUSES = {"COMPLETED": "done", "CACHED": "cached", "FAILED": "failed", "ABORTED": "aborted"}
SUBMITTED = re.compile(r"\[\w\w/\w+\] (Re-s|S)ubmitted process > ")
BANNER = re.compile(r"\s*N E X T F L O W\s+~\s+version (\S+)")
TASK_HASH = re.compile(r"[0-9a-f]{2}/[0-9a-f]+")
STDERR_BYTES = 1500
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# These end what a pipeline prints as it starts: nf-core's draw a line under their parameters.
END_OF_INTRODUCTION = re.compile(r"Launching `|-{10}")
ROUTINE = re.compile(r"\[\w\w/\w+\] .* process > | -- Check '|\s*$")
LOG_ADVICE = re.compile(r" or see '.*' file for more details")
ERROR_LINES = 100


class LogTail:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._position = 0

    def new_lines(self) -> Iterator[str]:
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            file.seek(self._position)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._position += len(line)
                yield line.decode(errors="replace")


@dataclass(frozen=True)
class FailedTask:
    process: str
    name: str
    exit_code: int | None
    hash: str


class TaskTracker:
    """Reads ended tasks from the trace, and submitted ones from the console."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._trace, self._console = LogTail(launch.trace), LogTail(launch.console)
        self._columns: list[str] = []
        self._seen: set[tuple[str | None, str | None]] = set()
        self._submitted = 0
        self._by_process: dict[str, Counter[str]] = defaultdict(Counter)
        self._error: list[str] = []
        self._before_error: deque[str] = deque(maxlen=20)
        self.nextflow_version = "unknown"
        self.failed: dict[str, FailedTask] = {}
        """By name. A task that succeeded when retried is not among them."""

    def update(self) -> str:
        """Count what has happened, and return what Nextflow has printed, since the last time."""
        for line in self._trace.new_lines():
            cells = line.rstrip("\n").split("\t")
            if self._columns:
                self._count(dict(zip(self._columns, cells, strict=False)))
            else:
                self._columns = cells
        printed = [COLOUR.sub("", line) for line in self._console.new_lines()]
        for line in printed:
            if banner := BANNER.match(line):
                self.nextflow_version = banner[1]
            self._submitted += bool(SUBMITTED.match(line))
            self._note_if_reason(line)
        return "".join(printed)

    def counts(self) -> dict[str, int]:
        total = sum(self._by_process.values(), Counter[str]())
        active = max(0, self._submitted - total["done"] - total["failed"] - total["aborted"])
        return {key: total[key] for key in ("done", "cached", "failed")} | {"active": active}

    def by_process(self) -> list[dict[str, Any]]:
        return items_within(({"process": name, **n} for name, n in self._by_process.items()), 1200)

    def error(self) -> str:
        """What Nextflow gave as its reason to stop.

        The line marked ERROR often says only that the run failed. nf-schema prints its reasons
        after it, and the strict parser and a pipeline's own `error()` print theirs before.
        """
        before, error = "".join(self._before_error), "".join(self._error)
        error = LOG_ADVICE.sub("", error.partition("Command executed:")[0])
        return f"{before[-800 if error else -1500 :]}{error[:2000]}".strip()

    def fatal_task(self) -> FailedTask | None:
        """The task that ended the run. Others may have failed and been ignored."""
        named = re.search(r"Error executing process > '(.*)'", "".join(self._error))
        return self.failed.get(named[1]) if named else None

    def stderr_of(self, task: FailedTask) -> str:
        """If the task never started, the launcher's or Slurm's error is in `.command.log`."""
        for name in (".command.err", ".command.log") if TASK_HASH.fullmatch(task.hash) else ():
            for path in self._launch.work.glob(f"{task.hash}*/{name}"):
                with path.open("rb") as file:
                    file.seek(max(0, path.stat().st_size - STDERR_BYTES))
                    if text := file.read(STDERR_BYTES).decode(errors="replace").strip():
                        return text
        return ""

    def _note_if_reason(self, line: str) -> None:
        if ROUTINE.match(line):
            return
        if self._error or line.startswith("ERROR ~"):
            if len(self._error) < ERROR_LINES:
                self._error.append(line)
        elif END_OF_INTRODUCTION.match(line):
            self._before_error.clear()
        else:
            self._before_error.append(line)

    def _count(self, row: dict[str, str]) -> None:
        # Nextflow writes a very quick task's row a second time, when the run ends.
        if (identity := (row.get("task_id"), row.get("hash"))) in self._seen:
            return
        self._seen.add(identity)
        status = STATUSES.get(row.get("status", ""))
        name = row.get("name", "")
        process = row.get("process") or name.partition(" (")[0]
        if status:
            self._by_process[process][status] += 1
        if status == "failed":
            code = int(row["exit"]) if row.get("exit", "").isdigit() else None
            self.failed[name] = FailedTask(process, name, code, row.get("hash", ""))
        else:
            self.failed.pop(name, None)
