"""A file as passages. This runs in a worker, since any file may be hostile."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from labrack_research.documents import transcripts
from labrack_research.documents.passages import Passage, clean_text, split_text
from labrack_research.documents.pdf import page_texts
from labrack_research.documents.words import dehyphenate, searchable, vocabulary_of
from labrack_shared import InvalidInput, LimitExceeded
from labrack_shared.tables.layout import find_blocks
from labrack_shared.tables.rows import Row, Workbook, text_rows
from labrack_shared.text import read_text

MAX_CHARACTERS = 30_000_000

Reader = Callable[[Path, str, list[str]], Iterator[Passage]]


def suffix_of(path: str) -> str:
    return posixpath.splitext(path.lower().removesuffix(".gz"))[1]


def read_document(file: str, name: str, max_passages: int) -> dict[str, Any]:
    """The passages, each as its text, its place and its searchable words; and warnings."""
    with open(file, "rb") as content:
        is_pdf = content.read(5) == b"%PDF-"
    reader = _pdf if is_pdf else READERS.get(suffix_of(name), _prose)
    warnings: list[str] = []
    passages, characters = [], 0
    for text, place, variants in reader(Path(file), name, warnings):
        if text := text.strip():
            passages.append((text, place, searchable(f"{text} {variants}")))
        if (characters := characters + len(text)) > MAX_CHARACTERS:
            raise _too_long(name)
        if len(passages) > max_passages:
            raise LimitExceeded(
                f"{name} has more than {max_passages} passages, which is all that an index holds.",
                "For a long table, use table_query.",
            )
    if not passages:
        raise InvalidInput(f"{name} is empty.", details={"reason": "empty"})
    return {"passages": passages, "warnings": warnings}


def _pdf(file: Path, name: str, warnings: list[str]) -> Iterator[Passage]:
    with file.open("rb") as content:
        texts, problems = page_texts(content, name)
    warnings += problems
    texts = list(map(clean_text, texts))
    vocabulary = vocabulary_of("\n".join(texts))
    for page, text in enumerate(texts, 1):
        for piece in split_text(text):
            joined, variants = dehyphenate(piece, vocabulary)
            yield Passage(" ".join(joined.split()), {"page": page}, variants)


def _prose(file: Path, name: str, warnings: list[str]) -> Iterator[Passage]:
    text = _text(file, name)
    if cues := transcripts.stamped_cues(text):
        yield from transcripts.transcript_passages(cues)
        return
    vocabulary, line = vocabulary_of(text), 1
    for piece in split_text(text):
        joined, variants = dehyphenate(piece, vocabulary)
        blank_lines = piece[: len(piece) - len(piece.lstrip())].count("\n")
        yield Passage(joined, {"line": line + blank_lines}, variants)
        line += piece.count("\n")


def _subtitles(file: Path, name: str, warnings: list[str]) -> Iterator[Passage]:
    if cues := transcripts.subtitle_cues(_text(file, name)):
        return transcripts.transcript_passages(cues)
    warnings.append("It has no timings, so it was read as plain text.")
    return _prose(file, name, warnings)


def _delimited(file: Path, name: str, warnings: list[str]) -> Iterator[Passage]:
    lines = [f"{line}\n" for line in _text(file, name).split("\n")]
    return _table(text_rows(lines, name)[0], {})


def _workbook(file: Path, name: str, warnings: list[str]) -> Iterator[Passage]:
    book = Workbook(file, name)
    for sheet in book.sheets:
        yield from _table(book.rows(sheet), {"sheet": sheet})


def _table(rows: Sequence[Row], place: dict[str, Any]) -> Iterator[Passage]:
    """A passage for each row, with its columns' names. Titles and preambles are passages too."""
    blocks = find_blocks(rows)
    headers = {block.line for block in blocks if block.header and block.rows}
    data = {row.line: (n, block.header) for block in blocks for n, row in enumerate(block.rows, 1)}
    for row in rows:
        if row.line in headers:
            continue
        number, header = data.get(row.line, (None, []))
        named = zip_longest(header, row.cells)
        cells = (f"{name}: {cell}" if name else cell for name, cell in named if cell)
        where = place | ({"row": number} if number else {}) | {"line": row.line}
        for piece in split_text(clean_text("; ".join(cells))):
            yield Passage(piece, where)


def _text(file: Path, name: str) -> str:
    with file.open("rb") as content, read_text(content, name) as text:
        whole = text.read(MAX_CHARACTERS + 1)
    if len(whole) > MAX_CHARACTERS:
        raise _too_long(name)
    return clean_text(whole)


def _too_long(name: str) -> LimitExceeded:
    return LimitExceeded(f"{name} has more than {MAX_CHARACTERS:,} characters.", "Split it.")


READERS: dict[str, Reader] = {
    ".pdf": _pdf,
    **dict.fromkeys((".txt", ".text", ".md", ".markdown", ".rst", ".tex", ".rmd", ".qmd"), _prose),
    **dict.fromkeys((".srt", ".vtt"), _subtitles),
    **dict.fromkeys((".csv", ".tsv"), _delimited),
    ".xlsx": _workbook,
}
