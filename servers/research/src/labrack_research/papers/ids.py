"""Lists of papers as people give them. A DOI may hold a semicolon, and a label stand apart."""

import re
from collections.abc import Iterator, Sequence

from labrack_research.databases.europepmc import id_words, paper_id
from labrack_research.databases.list_files import TEXT_FILE, ListFile, distinct
from labrack_shared import InvalidInput, SessionFiles, shorten
from labrack_shared.tables.values import shape

MAX_PAPERS = 200
# The first of these that a row fills is its id. The label says what a bare number there is.
COLUMNS = {
    "pmid": "PMID:",
    "pmids": "PMID:",
    "pubmedid": "PMID:",
    "pmcid": "PMCID:",
    "doi": "doi:",
}
NUMBER = re.compile(r"(\d+)(?:\.0|[./])?")
BRACKETS = {"(": ")", "[": "]", "<": ">"}


def read_papers(files: SessionFiles, given: Sequence[str]) -> tuple[list[str], list[str]]:
    """The distinct words that should each be an id, and notes on rows that have none."""
    notes: list[str] = []
    words = (shorten(word, 300) for item in given for word in _in_item(files, item.strip(), notes))
    return distinct(words, MAX_PAPERS, "id"), notes


def _in_item(files: SessionFiles, item: str, notes: list[str]) -> Iterator[str]:
    if not TEXT_FILE.fullmatch(item) or item.startswith(("10.", "http:", "https:")):
        yield from _words(item)
        return
    with files.open_text(item) as text:
        file = ListFile(text, item, lambda names: not COLUMNS.keys().isdisjoint(names), _is_ids)
        yield from _in_table(file, notes) if file.columns else _in_list(file)


def _words(text: str, label: str = "PMID:") -> list[str]:
    """Its ids, and then all else as one word, which will fail as one.

    A short number is an id only alone. Among ids it is a year or a part of 9,997, and in a
    citation even a longer one is a page or an article's number.
    """
    words = list(filter(None, map(_unwrapped, id_words(text))))
    is_list = all(paper_id(word) or NUMBER.fullmatch(word) for word in words)
    fewest_digits = 1 if len(words) == 1 else 6 if is_list else 8
    ids, rest = [], []
    for word in words:
        number = NUMBER.fullmatch(word)
        if number and len(number[1]) >= fewest_digits:
            ids.append(label + number[1])
        elif not number and paper_id(word):
            ids.append(word)
        else:
            rest.append(word)
    return [*ids, " ".join(rest)] if rest else ids


def _unwrapped(word: str) -> str:
    """Without the quotes and brackets around it. A DOI may have brackets of its own."""
    word = word.rpartition("](")[2].strip("\"'“”‘’`")
    for opening, closing in BRACKETS.items():
        word = word.removeprefix(opening)
        if word.count(closing) > word.count(opening):
            word = word.rstrip(".").removesuffix(closing)
    return word


def _is_ids(line: str) -> bool:
    return all(map(paper_id, _words(line) or [""]))


def _in_list(file: ListFile) -> Iterator[str]:
    for number, line in file.lines():
        # In a table, any long number would pass for a PMID.
        if len(words := _words(line)) > 1 and not _is_ids(line):
            raise InvalidInput(
                f"Line {number} of {file.name} holds more than ids.",
                "Give one id on each line, or a table whose header names pmid, pmcid or doi.",
            )
        yield from words


def _in_table(file: ListFile, notes: list[str]) -> Iterator[str]:
    without_id = 0
    for row in file.rows():
        if name := next((name for name in COLUMNS if shape(row.get(name, "-")) != "missing"), None):
            for part in row[name].split("; "):
                yield from _words(part, COLUMNS[name])
        else:
            without_id += 1
    if without_id:
        notes.append(f"Rows of {shorten(file.name, 100)} that have no id: {without_id}.")
