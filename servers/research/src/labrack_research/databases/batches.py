"""Lists of ids: reading them as people give them, and reporting failures id by id."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

from labrack_research.net.service import Service
from labrack_research.results import save_table
from labrack_shared.errors import (
    Forbidden,
    InvalidInput,
    LabrackError,
    LimitExceeded,
    NotFound,
    RateLimited,
    TimedOut,
    Unavailable,
)
from labrack_shared.files import SessionFiles
from labrack_shared.formatting import shorten
from labrack_shared.replies import items_within, room_for

T = TypeVar("T")

MAX_IDS = 1000
ID_FILE = re.compile(r".+\.(txt|csv|tsv|list)(\.gz)?", re.IGNORECASE)
SEPARATORS = re.compile(r"[\s,;\u200b]+")
OUTAGES = (Unavailable, TimedOut, RateLimited)
OUTAGES_IN_A_ROW = 2
FAILURES_BYTES = 2000


def read_ids(
    files: SessionFiles, given: Sequence[str], columns: Sequence[str], limit: int = MAX_IDS
) -> list[str]:
    """The distinct ids, in order. An item is an id, several pasted together, or a file of them.

    A table gives the first of `columns` that its header has.
    """
    ids: dict[str, None] = {}
    for item in given:
        is_file = ID_FILE.fullmatch(item.strip())
        for word in _in_file(files, item.strip(), columns) if is_file else _words(item):
            ids[shorten(word, 200)] = None
            if len(ids) > limit:
                raise LimitExceeded(f"One call takes at most {limit:,} ids.", "Split the list.")
    if not ids:
        raise InvalidInput("No id was given.")
    return list(ids)


def in_batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


class Failures:
    """What went wrong with which id, so that the others still get their answer."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._rows: list[dict[str, str]] = []
        self._outage: LabrackError | None = None
        self._in_a_row = 0

    def add(self, identifier: object, error: LabrackError) -> None:
        self._rows.append({"id": str(identifier), "code": error.code, "message": error.message})

    def attempt(self, ids: Sequence[object], work: Callable[..., T], *arguments: Any) -> T | None:
        """The result of `work`, or None with its error noted against `ids`."""
        error = self._outage
        # Hundreds of ids must not each wait for a service that is down.
        if error is None or self._in_a_row < OUTAGES_IN_A_ROW:
            try:
                with self._service.reading():
                    result = work(*arguments)
            except OUTAGES as outage:
                error = self._outage = outage
                self._in_a_row += 1
            except (NotFound, InvalidInput, LimitExceeded, Forbidden) as refusal:
                error, self._in_a_row = refusal, 0
            else:
                self._in_a_row = 0
                return result
        for identifier in ids:
            self.add(identifier, error)
        return None

    def raise_if_only_outage(self, found: int) -> None:
        if self._outage and not found:
            raise self._outage

    def report(self) -> dict[str, Any]:
        shown = items_within(self._rows, room_for(FAILURES_BYTES))
        if len(shown) == len(self._rows):
            return {"failures": shown}
        path = save_table(self._service.call, "failures.tsv", ("id", "code", "message"), self._rows)
        return {"failures": shown, "failed": len(self._rows), "failures_file": path}


def _words(text: str) -> list[str]:
    return [word for part in SEPARATORS.split(text) if (word := part.strip("\"'“”‘’"))]


def _in_file(files: SessionFiles, path: str, columns: Sequence[str]) -> Iterator[str]:
    with files.open_text(path) as lines:
        first = lines.readline()
        delimiter = max("\t,;", key=first.count)
        header = [name.strip().strip('"').casefold() for name in first.split(delimiter)]
        if column := next((name for name in columns if name in header), None):
            try:
                for row in csv.reader(filter(str.strip, lines), delimiter=delimiter):
                    if len(row) != len(header):
                        raise csv.Error("a row has more or fewer cells than the header")
                    yield from _words(row[header.index(column)])
            except csv.Error as error:
                raise InvalidInput(f"{path} cannot be read as a table: {error}.") from None
            return
        for number, line in enumerate(chain([first], lines), 1):
            words = [] if line.startswith("#") else _words(line)
            if len(words) > 1:
                raise InvalidInput(
                    f"Line {number} of {path} holds more than an id.",
                    f"Give one id on each line, or a table whose first line names {columns[0]}.",
                )
            yield from words
