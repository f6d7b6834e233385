"""The tool calls that code made, with their replies, so that an export can replay them.

`history/calls/{step id}.jsonl` has a line for each. Only the server that runs the step writes it.
"""

import json
import logging
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from labrack_shared.errors import QuotaExceeded
from labrack_shared.storage.records import FORMAT, parse_line
from labrack_shared.workspace.links import ROUTE
from labrack_shared.workspace.sessions import Session

log = logging.getLogger(__name__)

URL_LOGIN = r"""(?<=://)[^/?#\s:"',;]*(?::(?!\d+["',;])[^/?#\s"]*)?@"""
"""It stops at what ends a URL in code or in a table, so that a later address is left alone."""
LINK_TOKEN = rf"(?<={ROUTE}/)[\w.-]{{20,}}"
CREDENTIALS = re.compile(f"{URL_LOGIN}|{LINK_TOKEN}")


@dataclass(frozen=True)
class ToolCall:
    tool: str | None
    """None where the code asked for the tools' names."""
    started: float
    ended: float
    arguments: dict[str, Any] | None
    reply: dict[str, Any] | None
    """With a `result` or a `failure`. None, like `arguments`, if the quota had no room."""
    external: bool = False
    """The tool is not labrack's own, and may have answered for its user's account."""


class ToolCallLog:
    """The tool calls that the code of one step made, with their replies, for an export."""

    def __init__(self, session: Session, step_id: str) -> None:
        self._session = session
        self._file = Path(session.history.calls, f"{step_id}.jsonl")

    @property
    def size(self) -> int:
        return self._file.stat().st_size if self._file.exists() else 0

    def append(
        self,
        tool: str | None,
        arguments: dict[str, Any],
        reply: dict[str, Any],
        started: float,
        external: bool = False,
    ) -> None:
        """Note a call that has just ended. It blocks, and never raises."""
        call = ToolCall(tool, started, time.time(), arguments, reply, external)
        try:
            line = _line(call)
            try:
                self._session.files.quota.charge(len(line))
            except QuotaExceeded:
                line = _line(replace(call, arguments=None, reply=None))
            # One by one: making their parents too would bring a deleted session back.
            for folder in (self._file.parent.parent, self._file.parent):
                folder.mkdir(exist_ok=True)
            with self._file.open("ab", buffering=0) as file:
                file.write(line)
        except Exception:
            # The call is done, and its result matters more than its record.
            log.exception("A call of %s could not be recorded", call.tool)

    def __iter__(self) -> Iterator[ToolCall]:
        with suppress(FileNotFoundError, NotADirectoryError), self._file.open("rb") as file:
            for line in filter(bytes.strip, file):
                if record := parse_line(line, self._file):
                    del record["format"]
                yield ToolCall(**record) if record else ToolCall(None, 0, 0, None, None)


def without_credentials(value: Any) -> Any:
    """A JSON value with no login in a URL and no signed link, since exports get published."""
    if isinstance(value, dict):
        return {without_credentials(key): without_credentials(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_credentials(item) for item in value]
    if isinstance(value, str) and ("://" in value or ROUTE in value):
        return CREDENTIALS.sub("", value)
    return value


def _line(call: ToolCall) -> bytes:
    """The line break comes first, so that a line which was cut short spoils no other."""
    return b"\n" + json.dumps({"format": FORMAT, **without_credentials(vars(call))}).encode()
