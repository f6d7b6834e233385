"""One line for each call, in a file for each day: who, what and how it ended, and no values."""

import asyncio
import errno
import json
import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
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


class Audit:
    def __init__(self, folder: Path, tracer: Tracer) -> None:
        self._tracer = tracer
        self.metrics = CollectorRegistry()
        self._calls = Counter(
            "labrack_tool_calls", "Tool calls", ["tool", "outcome"], registry=self.metrics
        )
        self._seconds = Histogram(
            "labrack_tool_call_seconds", "Time of tool calls", ["server"], registry=self.metrics
        )
        self.folder = folder
        self._day = ""
        self._file: int | None = None

    @contextmanager
    def recording(
        self,
        caller: Caller,
        action: str,
        target: str | None = None,
        *,
        meta: Mapping[str, Any] | None = None,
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
            self._write(record, time.monotonic() - began)
            record.span.end(action, record.target, record.caller, record.outcome)

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
        self._day, self._file = "", None

    def _write(self, record: AuditRecord, seconds: float) -> None:
        if record.action == "tools/call":
            self._calls.labels(record.target or "", record.outcome).inc()
            self._seconds.labels(record.server or "").observe(seconds)
        now = timestamp()
        line = {
            "format": FORMAT,
            "time": now,
            "user_id": record.caller.user_id,
            **record.caller.ids,
            "action": record.action,
            "target": record.target,
            "server": record.server,
            "outcome": record.outcome,
            "ms": round(seconds * 1000, 1),
        }
        text = json.dumps(line)
        try:
            # One appending write, so that replicas' lines never mix.
            if os.write(self._file_for(now[:10]), f"{text}\n".encode()) <= len(text):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError as error:
            # On a full disk, users must still be able to delete files.
            log.error("Cannot write the audit record %s: %s", text, error.strerror)
            self.close()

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


def _outcome_of(error: BaseException) -> str:
    if isinstance(error, LabrackError):
        return error.code
    if isinstance(error, asyncio.CancelledError | ClientDisconnect):
        return Cancelled.code
    return "protocol_error" if isinstance(error, MCPError) else LabrackError.code
