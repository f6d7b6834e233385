"""Ranks tools for a query by BM25, in SQLite's full-text search."""

import re
import sqlite3
import threading
import weakref
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from heapq import nlargest
from importlib.resources import files
from typing import Any

from labrack_gateway.catalog.listing import Item

SCHEMA = """
CREATE VIRTUAL TABLE tools USING fts5(name, summary, description, content='', tokenize='porter');
INSERT INTO tools(tools, rank) VALUES ('rank', 'bm25(3, 1, 1)');
CREATE VIRTUAL TABLE arguments USING fts5(text, content='', tokenize='porter');
CREATE VIRTUAL TABLE synonyms USING fts5(words, tokenize='porter');
"""
SYNONYM_WEIGHT, INITIALS_WEIGHT = 0.6, 0.5
ARGUMENT_WEIGHT = 0.01
"""Arguments only break ties, and find what nothing else does: at more weight they mislead."""
MAX_WORDS = 24
WORD = re.compile(r"[^\W_]+")
PLAIN_WORD = re.compile("[A-Za-z][a-z]*")
CAMEL_CASE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
SENTENCE_END = re.compile(r"[.!?]\s|\n")
# Questions are full of these and descriptions are not, so BM25 would take them for telling.
STOP_WORD = re.compile(
    "an?|about|and|any|are|as|at|be|by|can|could|did|do|does|for|from|has|have|how|i|in|into|is"
    "|its?|me|my|of|on|or|our|should|some|that|the|there|these|this|those|to|was|we|were|what"
    "|which|who|with|would"
)


class ToolIndex:
    def __init__(self, tools: Iterable[Item]) -> None:
        self._tools = list(tools)
        self._db = db = sqlite3.connect(":memory:", check_same_thread=False)
        self._lock = threading.Lock()
        weakref.finalize(self, db.close)
        db.executescript(SCHEMA)
        for row, tool in enumerate(self._tools):
            description = tool.definition.get("description") or ""
            title = tool.definition.get("title") or ""
            texts = (
                _parts(f"{tool.name} {title}"),
                SENTENCE_END.split(description, 1)[0],
                description,
            )
            columns = "rowid, name, summary, description"
            db.execute(f"INSERT INTO tools({columns}) VALUES (?, ?, ?, ?)", (row, *texts))
            db.execute("INSERT INTO arguments(rowid, text) VALUES (?, ?)", (row, _arguments(tool)))
        lines = files(__package__).joinpath("synonyms.txt").read_text("utf-8").splitlines()
        db.executemany("INSERT INTO synonyms VALUES (?)", ([t] for t in lines if t[:1].isalpha()))
        db.commit()

    def search(self, query: str, limit: int, allowed: Container[str]) -> list[str]:
        """The names of the best tools among those allowed. A tool's name gives that tool alone."""
        query = query.strip()
        tools = {row: tool for row, tool in enumerate(self._tools) if tool.name in allowed}
        unprefixed = [tool.name for tool in tools.values() if query == tool.original]
        named = [query] if query in allowed else unprefixed
        if not named or PLAIN_WORD.fullmatch(query):  # `plot` may be meant as a word.
            named += [name for name in self._ranked(query, tools, limit) if name not in named]
        return named[:limit]

    def _ranked(self, query: str, tools: Mapping[int, Item], limit: int) -> list[str]:
        words = _keywords(query)
        scores = defaultdict[int, float](float)
        for part in (
            *map(self._scores_of_word, words),
            self._scores("arguments", words, ARGUMENT_WEIGHT),
        ):
            for row in part.keys() & tools.keys():
                scores[row] += part[row]
        # These reorder what the words have found, and find nothing themselves.
        initials = self._scores("tools", _initials(words), INITIALS_WEIGHT, "name:")
        has_subject = any(self._is_subject(word, tools) for word in words)
        searches = self._scores("tools", ["search"], 1, "name:") if has_subject else {}
        for row in scores:
            scores[row] += initials.get(row, 0) + searches.get(row, 0)
        return [tools[row].name for row in nlargest(limit, sorted(scores), key=scores.__getitem__)]

    def _is_subject(self, word: str, tools: Mapping[int, Item]) -> bool:
        """A word that no tool is about, such as `psoriasis`, is one for a tool to search for."""
        if not word.isalpha() or self._synonyms(word):
            return False
        return self._scores("tools", [word], 1, "{name summary}:").keys().isdisjoint(tools)

    def _synonyms(self, word: str) -> list[str]:
        groups = self._rows("SELECT words FROM synonyms(?)", [f'"{word}"'])
        return sorted({each for (group,) in groups for each in group.split()} - {word})

    def _scores_of_word(self, word: str) -> dict[int, float]:
        """Each tool scores for the word or for its best synonym, and not for both."""
        best = self._scores("tools", [word], 1)
        for synonym in self._synonyms(word):
            for row, score in self._scores("tools", [synonym], SYNONYM_WEIGHT).items():
                if score > best.get(row, 0):
                    best[row] = score
        return best

    def _scores(
        self, table: str, words: list[str], weight: float, column: str = ""
    ) -> dict[int, float]:
        if not words:
            return {}
        match = " OR ".join(f'{column}"{word}"' for word in words)
        return dict(self._rows(f"SELECT rowid, -rank * ? FROM {table}(?)", (weight, match)))

    def _rows(self, query: str, values: Sequence[object]) -> list[Any]:
        """Searches in several threads take turns, a statement at a time."""
        with self._lock:
            return self._db.execute(query, values).fetchall()


def _keywords(query: str) -> list[str]:
    """In capitals, a stop word is a name, such as WHO."""
    words = WORD.findall(query)
    kept = (w.lower() for w in words if (w[1:].isupper()) or not STOP_WORD.fullmatch(w.lower()))
    return list(dict.fromkeys(kept))[:MAX_WORDS]


def _initials(words: list[str]) -> list[str]:
    """Tools are named HPA_... for the Human Protein Atlas."""
    letters = "".join(word[0] for word in words)
    return [letters[i : i + n] for n in (3, 4) for i in range(len(letters) - n + 1)]


def _parts(name: str) -> str:
    """`ClinVar_getVariant` is found by ClinVar, and by variant."""
    return " ".join(dict.fromkeys(WORD.findall(f"{name} {CAMEL_CASE.sub(' ', name)}")))


def _arguments(tool: Item) -> str:
    properties = tool.definition["inputSchema"].get("properties") or {}
    described = (schema for schema in properties.values() if isinstance(schema, dict))
    texts = (f"{schema.get('description', '')} {schema.get('enum', '')}" for schema in described)
    return " ".join([_parts(" ".join(properties)), *texts])
