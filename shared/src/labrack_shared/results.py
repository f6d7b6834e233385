"""Long results. A tool returns them whole; `make_reply` saves them and shortens the reply."""

import csv
import hashlib
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import IO, Any

from labrack_shared.call import Call
from labrack_shared.errors import LabrackError
from labrack_shared.formatting import shorten, to_json_value, without_empty
from labrack_shared.replies import RESULTS_FOLDER, ROOM, head_of, share_room, size_of, wanted_whole
from labrack_shared.spreadsheets import defused


class Brief:
    """A value or a whole result in several forms. A program gets `whole`, and a model the first
    of `short` that fits a reply, or else the last. A key whose value is then None is left out."""

    def __init__(self, whole: Any, *short: Any) -> None:
        self.whole, self.short = whole, short


@dataclass(frozen=True)
class Text:
    """A long text. A model gets its start, and a program all of it."""

    text: str
    name: str = "text.txt"
    """It is saved under this name, and the path is given as `text_file`."""
    offset: int | None = None
    """It is a page from this character on, so it is not saved, and a cut gives `next_offset`."""


@dataclass(frozen=True)
class Excerpt:
    """A text or a list in a brief row. The rows that are shown share the spare room among these."""

    whole: str | list[Any]
    min_length: int = 0
    cut: Callable[[int], str] | None = None
    """Gives about that many characters, where the start is not the best part."""
    note: str | None = None
    """The reply's `note`, if it is cut."""

    def within(self, room: int) -> str | list[Any]:
        part, length = self.whole, len(self.whole)
        aim = room - size_of("…  …")  # Without room for its marks, a cut would be made again.
        while size_of(part) > room and length > self.min_length:
            length = max(min(length, len(part)) * aim // size_of(part), self.min_length)
            part = (self.cut or self.start)(length)
        return part

    def start(self, length: int) -> str | list[Any]:
        if isinstance(self.whole, str):
            return shorten(self.whole, max(length, 1))
        return self.whole[:length]


@dataclass(frozen=True)
class Rows:
    """A long list. A program gets all rows. A model gets the first, provided that the reply can
    say where the others are: by a `table_file` in the result, by `offset` or by `when_cut`."""

    rows: Iterable[Any]
    columns: Sequence[str] = ()
    """Save these keys of every row as `name`, if there are rows, and give it as `table_file`."""
    name: str = "table.tsv"
    _: KW_ONLY
    brief: Sequence[str] | Callable[[Any], Any] | None = None
    """What a model gets of a row: the values of these keys, or what this function makes of it."""
    offset: int | None = None
    """The rows are a page that starts at this row, so a cut gives `next_offset`."""
    total: int | None = None
    """How many rows there are, if `rows` is lazy or only some of them."""
    max_bytes: int | None = None
    """For a list that is not the main part of its result."""
    sort_key: Callable[[Any], Any] | None = None
    """The order to show the rows in, where `rows` has them by importance."""
    when_cut: Callable[[int], Mapping[str, Any]] | None = None
    """Given how many rows are shown, makes the keys to add instead of `shown`."""


def first_rows(key: str, rows: Sequence[Any], max_bytes: int = 1500) -> Rows:
    """For a list beside the main part of a result. If it is cut, `more_{key}` counts the rest."""
    return Rows(rows, max_bytes=max_bytes, when_cut=lambda n: {f"more_{key}": len(rows) - n})


@dataclass
class ResultFile:
    """A text file that is being written. `path` is set once it is saved."""

    text: IO[str]
    path: str = ""

    def rows(self, rows: Iterable[Iterable[object]]) -> None:
        writer = csv.writer(self.text, dialect="excel-tab", lineterminator="\n")
        writer.writerows(map(_cell, cells) for cells in rows)


@contextmanager
def result_file(call: Call, name: str, header: Sequence[str] = ()) -> Iterator[ResultFile]:
    """Write `hits.tsv`, and find it as `results/hits-1a2b3c4d.tsv`: no result replaces another."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="", dir=call.scratch) as draft:
        result = ResultFile(draft.file)
        result.rows([header] if header else [])
        yield result
        draft.flush()
        with open(draft.name, "rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()[:8]
        stem, suffix = name.rsplit(".", 1)
        path = f"{RESULTS_FOLDER}/{stem}-{digest}.{suffix}"
        result.path = call.files.copy_in(Path(draft.name), path)


def save_text(call: Call, name: str, text: str) -> str:
    """Save a result as `result_file` names it, and return its path."""
    with result_file(call, name) as file:
        file.text.write(text)
    return file.path


def save_json(call: Call, name: str, value: object) -> str:
    """Like `save_text`, for a JSON value."""
    return save_text(call, name, json.dumps(value, ensure_ascii=False, indent=1))


def save_table(call: Call, name: str, columns: Sequence[str], rows: Iterable[Any]) -> str:
    """Like `save_text`, for these keys of each row as a TSV that is safe in a spreadsheet."""
    with result_file(call, name, columns) as file:
        file.rows(map(row.get, columns) for row in rows)
    return file.path


def has_markers(result: object) -> bool:
    """Whether `make_reply` may have files to write, and so needs a thread."""
    values = result.values() if isinstance(result, dict) else [result]
    return any(isinstance(value, Brief | Rows | Text) for value in values)


def make_reply(call: Call, result: Any) -> dict[str, Any]:
    """A tool's result as JSON values, with what its markers ask for saved and cut."""
    notes = call.step.undo_note() | ({"waited": call.waited} if call.waited else {})
    if not has_markers(result):
        return dict(to_json_value(result)) | notes
    reply: dict[str, Any] = dict(notes)
    long = {}
    for key, given in _chosen(result).items():
        value = _chosen(given)
        if isinstance(value, Rows | Text):
            long[key], reply[key] = value, None
        elif value is not None or given is None:
            reply[key] = to_json_value(value)
    # The main part goes last, and takes the room that the others leave.
    for key, part in sorted(long.items(), key=lambda item: not getattr(item[1], "max_bytes", 0)):
        if isinstance(part, Text):
            _add_text(call, reply, key, part)
        else:
            _add_rows(call, reply, key, part)
    return reply


def with_undo_note(call: Call, error: LabrackError) -> LabrackError:
    """A call that fails may have replaced or deleted files first."""
    if note := call.step.undo_note():
        return type(error)(error.message, error.next_step, details=error.details | note)
    return error


def _chosen(value: Any) -> Any:
    if not isinstance(value, Brief):
        return value
    if wanted_whole():
        return value.whole
    return next((form for form in value.short[:-1] if size_of(form) <= ROOM), value.short[-1])


def _add_text(call: Call, reply: dict[str, Any], key: str, part: Text) -> None:
    text = to_json_value(part.text)
    if part.offset is None:
        reply["text_file"] = save_text(call, part.name, text)
    reply[key] = head = text if wanted_whole() else head_of(text, ROOM - size_of(reply))
    if head != text and part.offset is not None:
        reply["next_offset"] = part.offset + len(head)
    elif head != text:
        reply["shown"] = f"The first {len(head)} characters; text_file has them all."


def _add_rows(call: Call, reply: dict[str, Any], key: str, part: Rows) -> None:
    rows, total, start = part.rows, part.total, part.offset or 0
    if part.columns or total is None:
        rows = list(rows)
        total = total or start + len(rows)
    if part.columns and rows:
        reply["table_file"] = save_table(call, part.name, part.columns, rows)
    shown = to_json_value(list(rows)) if wanted_whole() else _fitted(reply, part, rows)
    reply[key] = sorted(shown, key=part.sort_key) if part.sort_key else shown
    if start + len(shown) >= total:
        return
    if part.when_cut:
        reply |= part.when_cut(len(shown))
    elif part.offset is not None:
        reply["next_offset"] = start + len(shown)
    else:
        reply["shown"] = f"{len(shown)} of {total} {key}; table_file has them all."


def _brief(row: Any, brief: Sequence[str] | Callable[[Any], Any] | None) -> Any:
    if callable(brief):
        return brief(row)
    return without_empty({key: row.get(key) for key in brief}) if brief else row


def _fitted(reply: dict[str, Any], part: Rows, rows: Iterable[Any]) -> list[Any]:
    """The rows that fit with their shortest excerpts, at least one. Then the excerpts grow."""
    room = part.max_bytes or ROOM - size_of(reply)
    may_cut = "table_file" in reply or part.offset is not None or part.when_cut
    shown: list[Any] = []
    excerpts: dict[tuple[int, str], Excerpt] = {}
    for row in (_brief(row, part.brief) for row in rows):
        cells = row.items() if isinstance(row, dict) else ()
        found = {key: cell for key, cell in cells if isinstance(cell, Excerpt)}
        # Its start stands in for an excerpt until its room is known, since `cut` may be slow.
        starts = {key: excerpt.start(excerpt.min_length) for key, excerpt in found.items()}
        shortest = to_json_value(row | starts if starts else row)
        if (size := size_of(shortest) + 2) > room and shown and may_cut:
            break
        room -= size
        excerpts |= {(len(shown), key): excerpt for key, excerpt in found.items()}
        shown.append(shortest)

    def grow(place: tuple[int, str], share: int) -> int:
        excerpt, row, key = excerpts[place], shown[place[0]], place[1]
        before = size_of(row[key])
        row[key] = to_json_value(excerpt.within(before + max(share, 0)))
        if excerpt.note and row[key] != excerpt.whole:
            reply["note"] = excerpt.note
        return size_of(row[key]) - before

    share_room(room, {place: size_of(excerpt.whole) for place, excerpt in excerpts.items()}, grow)
    return shown


def _cell(value: object) -> object:
    if isinstance(value, list):
        value = "; ".join(map(str, value))
    return defused(" ".join(value.split())) if isinstance(value, str) else value
