"""Lists of accessions as people give them: one by one, pasted together, or in a file."""

import re
from collections.abc import Callable, Iterator, Sequence

from labrack_research.databases.list_files import MAX_IDS, MISSING, TEXT_FILE, ListFile, distinct
from labrack_research.organisms import name_key
from labrack_shared import InvalidInput, SessionFiles, shorten

SEPARATORS = re.compile(r"[\s,;\u200b]+")
GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2}(?:[,\s]\d{3})+")


def read_ids(
    files: SessionFiles,
    given: Sequence[str],
    columns: Sequence[str],
    limit: int = MAX_IDS,
    check: Callable[[ListFile], None] = lambda _: None,
) -> list[str]:
    """The distinct ids, in order. An item is an id, several pasted together, or a file of them.

    A table gives the first of `columns` that its header has. `check` may refuse a file.
    """
    keys = list(map(name_key, columns))

    def in_item(item: str) -> Iterator[str]:
        if not TEXT_FILE.fullmatch(item):
            yield from _words(item)
            return
        with files.open_text(item) as text:
            check(file := ListFile(text, item, lambda names: not set(keys).isdisjoint(names)))
            yield from _in_table(file, keys) if file.columns else _in_list(file, columns[0])

    words = (shorten(word, 200) for item in given for word in in_item(item.strip()))
    return distinct(words, limit, "id")


def unversioned(accession: str) -> str:
    return accession.partition(".")[0]


def _words(text: str) -> list[str]:
    return [word for part in SEPARATORS.split(text) if (word := part.strip("\"'“”‘’[]"))]


def _in_table(file: ListFile, keys: Sequence[str]) -> Iterator[str]:
    column = min(keys, key=lambda key: key not in file.columns)
    for row in file.rows(may_be_short=False):
        if GROUPED_NUMBER.fullmatch(cell := row.get(column, "")):
            raise InvalidInput(
                f"{file.name} has the id {shorten(cell, 40)!r}, which may be one or several.",
                "Save numbers without thousands separators, and put ; between several ids.",
            )
        yield from () if cell in MISSING else _words(cell)


def _in_list(file: ListFile, column: str) -> Iterator[str]:
    for number, line in file.lines():
        if len(words := _words(line)) > 1:
            raise InvalidInput(
                f"Line {number} of {file.name} holds more than an id.",
                f"Give one id on each line, or a table whose header names {column}.",
            )
        yield from words
