"""A line for each call and each job's end, in daily files: who, what, how it ended; no values."""

import asyncio
import errno
import json
import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from mcp.shared.exceptions import MCPError
from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.requests import ClientDisconnect

from labrack_shared.errors import Cancelled, LabrackError
from labrack_shared.formatting import timestamp
from labrack_shared.identity import Caller
from labrack_shared.monitoring.logs import current_caller
from labrack_shared.monitoring.tracing import Span, Tracer

log = logging.getLogger(__name__)

FORMAT = 1
TOOL_CALL = "tools/call"
JOB_END = "jobs/end"
SWEEP_SECONDS = 3600


@dataclass
class AuditRecord:
    """What is known of a call so far."""

    caller: Caller
    action: str
    span: Span
    target: str | None = None
    """The tool or prompt, or what an administrator changed. Never free text from a user."""
    server: str | None = None
    outcome: str = "ok"
    job_id: str | None = None
    """The job that the call answered with, whose end gets a line of its own."""
    details: dict[str, Any] | None = None
    """What an administrator set. Never a secret."""


class Audit:
    def __init__(self, folder: Path, tracer: Tracer) -> None:
        self._tracer = tracer
        self.metrics = CollectorRegistry()
        counter = partial(Counter, labelnames=["tool", "outcome"], registry=self.metrics)
        histogram = partial(Histogram, labelnames=["server"], registry=self.metrics)
        self._calls = counter("labrack_tool_calls", "Tool calls")
        self._seconds = histogram("labrack_tool_call_seconds", "Time of tool calls")
        self._jobs = counter("labrack_jobs", "Jobs that have ended")
        self.folder = folder
        self._lock = threading.RLock()
        self._day = ""
        self._file: int | None = None

    @contextmanager
    def recording(
        self, caller: Caller, action: str, target: str | None = None, *, meta: Any = None
    ) -> Iterator[AuditRecord]:
        """`meta` is the request's `_meta`, which may name the client's trace."""
        record = AuditRecord(caller, action, self._tracer.begin(meta), target)
        current_caller.set(caller)
        began = time.monotonic()
        try:
            yield record
        except BaseException as error:
            if record.outcome == "ok":
                record.outcome = _outcome_of(error)
            raise
        finally:
            self._finish(record, time.monotonic() - began)
            record.span.end(action, record.target, record.caller, record.outcome)

    def record_job_end(
        self, caller: Caller, tool: str, server: str, job_id: str, outcome: str, seconds: float
    ) -> None:
        """From any thread. Raises OSError if no line was written, so that it can be retried."""
        record = AuditRecord(caller, JOB_END, Span(), tool, server, outcome, job_id)
        self._append(_line(record, seconds))
        self._jobs.labels(tool, outcome).inc()

    async def keep_trimmed(self, keep_days: int) -> None:
        while keep_days:
            try:
                await asyncio.to_thread(self._trim, keep_days)
            except OSError as error:
                log.error("Cannot delete old audit records: %s", error.strerror)
            await asyncio.sleep(SWEEP_SECONDS)

    def close(self) -> None:
        with self._lock:
            if self._file is not None:
                os.close(self._file)
            self._day, self._file = "", None

    def _trim(self, keep_days: int) -> None:
        """Delete each day's file whose last record is at least `keep_days` old."""
        first_kept = str(datetime.now(UTC).date() - timedelta(keep_days))
        for file in self.folder.glob("[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9].jsonl"):
            if file.stem < first_kept:
                file.unlink(missing_ok=True)  # Another replica may have been quicker.

    def _finish(self, record: AuditRecord, seconds: float) -> None:
        if record.action == TOOL_CALL:
            self._calls.labels(record.target or "", record.outcome).inc()
            self._seconds.labels(record.server or "").observe(seconds)
        line = _line(record, seconds)
        try:
            self._append(line)
        except OSError as error:
            # On a full disk, users must still be able to delete files.
            log.error("Cannot write the audit record %s: %s", json.dumps(line), error.strerror)

    def _append(self, line: dict[str, Any]) -> None:
        text = f"{json.dumps(line)}\n".encode()
        with self._lock:
            try:
                # One appending write, so that replicas' lines never mix.
                if os.write(self._file_for(line["time"][:10]), text) < len(text):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            except OSError:
                self.close()
                raise

    def _file_for(self, day: str) -> int:
        if self._file is None or day != self._day:
            self.close()
            self.folder.mkdir(mode=0o700, exist_ok=True)
            flags = os.O_RDWR | os.O_APPEND | os.O_CREAT
            self._day, self._file = day, os.open(self.folder / f"{day}.jsonl", flags, 0o600)
            # A line that a full disk cut short must not swallow the next one.
            size = os.fstat(self._file).st_size
            if size and os.pread(self._file, 1, size - 1) != b"\n":
                os.write(self._file, b"\n")
        return self._file


def _line(record: AuditRecord, seconds: float) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "time": timestamp(),
        "user_id": record.caller.user_id,
        **record.caller.ids,
        "action": record.action,
        "target": record.target,
        "server": record.server,
        "outcome": record.outcome,
        "ms": round(seconds * 1000, 1),
        **({"job_id": record.job_id} if record.job_id else {}),
        **({"details": record.details} if record.details else {}),
    }


def _outcome_of(error: BaseException) -> str:
    if isinstance(error, LabrackError):
        return error.code
    if isinstance(error, asyncio.CancelledError | ClientDisconnect):
        return Cancelled.code
    return "protocol_error" if isinstance(error, MCPError) else LabrackError.code
