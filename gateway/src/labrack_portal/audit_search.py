"""Reading the audit log: the records that match a search, and totals of use. All of it blocks."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, field_validator

from labrack_gateway.audit.log import JOB_END, TOOL_CALL
from labrack_shared.errors import LabrackError
from labrack_shared.formatting import timestamp
from labrack_shared.settings import Section

MAX_DAYS = 366
SUCCESSES = ("ok", "input_required")
FAILED = "failed"
OUTCOMES = (
    *SUCCESSES,
    "denied",
    *sorted(
        {"tool_error", "protocol_error", "authorization_required", "lost", LabrackError.code}
        | {kind.code for kind in LabrackError.__subclasses__()}
    ),
)
UNKNOWN_TOOL = "(unknown)"


class Search(Section):
    user: str | None = None
    """A user's name or id."""
    tool: str | None = None
    """A name or a glob: of a tool, of what was changed, or of an action such as `admin/*`."""
    action: str | None = None
    """Only these actions: names or globs, with commas between them."""
    outcome: str | None = None
    """`ok`, `denied`, an error's code, or `failed` for all that did not succeed."""
    since: datetime | None = None
    until: datetime | None = None
    """Records before this time. Without a zone, a time is in UTC."""
    limit: int = Field(default=100, ge=1, le=1000)
    offset: int = Field(default=0, ge=0, le=100_000)

    @field_validator("since", "until")
    @classmethod
    def _with_zone(cls, moment: datetime | None) -> datetime | None:
        if moment and not 1970 <= moment.year < 9999:
            raise ValueError("give a time since 1970")
        return moment and moment.replace(tzinfo=moment.tzinfo or UTC)


class Found(BaseModel):
    records: list[dict[str, Any]]
    """The latest first."""
    next_offset: int | None


class Total(BaseModel):
    name: str
    calls: int = 0
    failures: int = 0
    seconds: float = 0


class Usage(BaseModel):
    """Of tool calls. Users and tools come with the busiest first."""

    days: list[Total]
    tools: list[Total]
    users: dict[str, Total]
    """By user id."""


def search(folder: Path, wanted: Search) -> Found:
    since = timestamp(wanted.since.timestamp()) if wanted.since else ""
    until = timestamp(wanted.until.timestamp()) if wanted.until else "9999"
    end = wanted.offset + wanted.limit
    found: list[dict[str, Any]] = []
    for file in sorted(folder.glob("*.jsonl"), reverse=True):
        if len(found) <= end and since[:10] <= file.stem <= until[:10]:
            hits = (r for r in _records(file) if since <= r["time"] < until and _matches(r, wanted))
            found += reversed(deque(hits, maxlen=end + 1 - len(found)))
    return Found(records=found[wanted.offset : end], next_offset=end if found[end:] else None)


def usage(folder: Path, days: int) -> Usage:
    """Over the last `days`, of which today, in UTC, is one."""
    today = datetime.now(UTC).date()
    by_day = {day: Total(name=str(day)) for day in (today - timedelta(n) for n in range(days))}
    by_tool: dict[str, Total] = {}
    by_user: dict[str, Total] = {}
    for day, of_day in by_day.items():
        file = folder / f"{day}.jsonl"
        of_file = _sum_file(file, file.stat().st_size) if file.exists() else {}
        for (user_id, user, tool), sums in of_file.items():
            of_tool = by_tool.setdefault(tool, Total(name=tool))
            for total in (of_day, of_tool, by_user.setdefault(user_id, Total(name=user))):
                total.calls += sums["calls"]
                total.failures += sums["failures"]
                total.seconds += sums["ms"] / 1000
    return Usage(
        days=list(reversed(by_day.values())),
        tools=sorted(by_tool.values(), key=lambda total: -total.calls),
        users=dict(sorted(by_user.items(), key=lambda pair: -pair[1].calls)),
    )


def latest_names(folder: Path) -> dict[str, str]:
    """What each user was called at their last tool call of the past year, by user id."""
    files = sorted(folder.glob("*.jsonl"))[-MAX_DAYS:]
    return {key[0]: key[1] for file in files for key in _sum_file(file, file.stat().st_size)}


@lru_cache(2 * MAX_DAYS)
def _sum_file(file: Path, size: int) -> dict[tuple[str, str, str], Counter[str]]:
    """By user id, user and tool. A file only grows, so its size says whether to read it again."""
    sums = defaultdict[tuple[str, str, str], Counter[str]](Counter)
    for record in _records(file):
        if record["action"] in (TOOL_CALL, JOB_END):
            key = (record["user_id"], record["user"], record["target"] or UNKNOWN_TOOL)
            total = sums[key]
            total["failures"] += record["outcome"] not in SUCCESSES
            if record["action"] == TOOL_CALL:  # A job's call has been counted already.
                total.update(calls=1, ms=record["ms"])
    return sums


def _matches(record: dict[str, Any], wanted: Search) -> bool:
    action, outcome = record["action"], record["outcome"]
    names = (record["target"] or (UNKNOWN_TOOL if action == TOOL_CALL else ""), action)
    is_failure = wanted.outcome == FAILED and outcome not in SUCCESSES
    actions = (wanted.action or "*").split(",")
    return (
        (not wanted.user or wanted.user in (record["user"], record["user_id"]))
        and (not wanted.outcome or wanted.outcome == outcome or is_failure)
        and any(fnmatchcase(action, glob.strip()) for glob in actions)
        and (not wanted.tool or any(fnmatchcase(name, wanted.tool) for name in names))
    )


def _records(file: Path) -> Iterator[dict[str, Any]]:
    with file.open("rb") as lines:
        for line in lines:
            try:
                yield json.loads(line)
            except ValueError:
                continue  # Cut short by a full disk.
