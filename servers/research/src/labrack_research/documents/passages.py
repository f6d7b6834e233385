"""Cutting text into passages, and a passage down to the part that answers a query."""

import math
import re
import unicodedata
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from labrack_research.documents.words import words_of

# Enough for an abstract or a column of a paper: BM25 needs a query's words together.
PASSAGE_CHARACTERS = 4000
BREAKS = (r"\n(?=#{1,6} )", r"\n\s*\n", r"(?<=[.!?。])\s", r"\n", r"\s")
SENTENCE = re.compile(r"\S.{0,300}?(?:[.!?](?=\s+[^a-z0-9])|(?=\n\n)|\Z)|\S.{0,200}\S{0,50}", re.S)
LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
STEM_LETTERS = 5


class Passage(NamedTuple):
    text: str
    place: dict[str, Any]
    """Where it is: page, line, row, sheet, or start and end."""
    variants: str = ""
    """Other spellings of its words, which are searched but not shown."""


def clean_text(text: str) -> str:
    """Without ligatures, soft hyphens and control characters."""
    text = re.sub("\xad(?=[ \t]*\n)", "-", text.translate(LIGATURES))
    return re.sub("[\x00-\x08\x0e-\x1f\xad\u200b\ufeff\ud800-\udfff]", "", text)


def split_text(text: str) -> Iterator[str]:
    """Parts of similar length, cut at the best break nearby."""
    start = 0
    while (left := len(text) - start) > PASSAGE_CHARACTERS:
        size = left // math.ceil(left / PASSAGE_CHARACTERS)
        low, high = start + size * 3 // 4, start + min(size * 5 // 4, PASSAGE_CHARACTERS)
        found = (list(re.compile(pattern).finditer(text, low, high)) for pattern in BREAKS)
        ends = [match.end() for match in next(filter(None, found), [])] or [start + size]
        _, end = min((abs(at - start - size), at) for at in ends)
        yield text[start:end]
        start = end
    yield text[start:]


def best_excerpt(text: str, terms: Sequence[str], fallback: int, size: int) -> str:
    """The sentences with the most of the terms, or else those from the offset `fallback`."""
    spans = [match.span() for match in SENTENCE.finditer(text)]
    wanted = {_stems(term.split()) for term in terms}
    sentences = (_stems(words_of(text[start:end])) for start, end in spans)
    terms_in = [{term for term in wanted if term in stems} for stems in sentences]
    counts = Counter(term for found in terms_in for term in found)
    ends, runs = [end for _, end in spans], []
    for first, (start, _) in enumerate(spans):
        last = bisect(ends, start + size, lo=first + 1) - 1
        found = set().union(*terms_in[first : last + 1])
        score = sum(1 / math.sqrt(counts[term]) for term in sorted(found))
        runs.append((score, bool(terms_in[first]), -abs(start - fallback), start, ends[last]))
    *_, start, end = max(runs)
    # A run at the end of the passage has room for what comes before it.
    start = min([start, *(earlier for earlier, _ in spans if end - earlier <= size)])
    return f"{'… ' if start else ''}{text[start:end]}{' …' if end < len(text) else ''}"


def _stems(words: Sequence[str]) -> str:
    """With a blank on both sides of each, so that `in` finds only whole words."""
    return f" {' '.join(map(_stem, words))} "


@lru_cache(maxsize=4096)
def _stem(word: str) -> str:
    return (word.removesuffix("s")[:STEM_LETTERS] or word) if word.isalpha() else word
