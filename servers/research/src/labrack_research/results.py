"""Whole results as files of the session, named by their content so that none replaces another."""

import csv
import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from labrack_shared.call import Call
from labrack_shared.replies import RESULTS_FOLDER, items_within, room_for, size_of
from labrack_shared.spreadsheets import defused

# `job_status` wraps a result in the job's times, progress and log.
JOB_STATUS_BYTES = 800


class ResultFile:
    """A text file in the making. `path` is set once it is saved."""

    path: str

    def __init__(self, text: TextIO) -> None:
        self.text = text
        self._rows = csv.writer(text, dialect="excel-tab", lineterminator="\n")

    def row(self, cells: Iterable[object]) -> None:
        self._rows.writerow(map(_cell, cells))

    def rows(self, rows: Iterable[Iterable[object]]) -> None:
        for cells in rows:
            self.row(cells)


@contextmanager
def result_file(call: Call, name: str) -> Iterator[ResultFile]:
    """Write `hits.tsv`, and find it in the session as `results/hits-1a2b3c4d.tsv`."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="", dir=call.scratch) as draft:
        yield (result := ResultFile(draft.file))  # type: ignore[arg-type]
        draft.flush()
        with open(draft.name, "rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()[:8]
        stem, suffix = name.split(".")
        path = f"{RESULTS_FOLDER}/{stem}-{digest}.{suffix}"
        result.path = call.files.copy_in(Path(draft.name), path)


def save_text(call: Call, name: str, text: str) -> str:
    with result_file(call, name) as file:
        file.text.write(text)
    return file.path


def save_json(call: Call, name: str, value: object) -> str:
    return save_text(call, name, json.dumps(value, ensure_ascii=False, indent=1))


def save_table(
    call: Call, name: str, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]
) -> str:
    with result_file(call, name) as file:
        file.row(columns)
        for row in rows:
            file.row(row.get(column) for column in columns)
    return file.path


def with_rows(reply: dict[str, Any], key: str, rows: Sequence[Any], whole: str) -> dict[str, Any]:
    """`reply` with as many of `rows` as the budget allows. `whole` names the file that has all."""
    kept = items_within(rows, room_beside(reply)) or list(rows[:1])
    if len(kept) < len(rows):
        reply = {**reply, "shown": f"{len(kept)} of {len(rows)} {key}; {whole} has them all."}
    return {key: kept, **reply}


def room_beside(reply: dict[str, Any]) -> int:
    return room_for() - JOB_STATUS_BYTES - size_of(reply) - 150


def _cell(value: object) -> object:
    if isinstance(value, list):
        value = "; ".join(map(str, value))
    if not isinstance(value, str):
        return value
    return defused(" ".join(value.split()))
