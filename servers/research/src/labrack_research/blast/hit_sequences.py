"""The sequences of a search's hits, saved as FASTA that an aligner can take as it is."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from labrack_research.blast.xml_report import Hit, Search, Subject, rank
from labrack_research.sequence_text import fasta_record, reverse_complement
from labrack_shared import Call, LabrackError, result_file, shorten
from labrack_shared.sequences import PROGRAMS, Kind

# A longer nucleotide subject is cut to the region that matched, unless the query is half as long.
LONGEST_WHOLE = 5_000
LONGEST_REGION = 100_000
MAX_SEQUENCES = 10_000
MAX_RESIDUES = 50_000_000


@dataclass(frozen=True)
class Stretch:
    """A subject, or a region of it, as positions from 1 on its plus strand."""

    subject: Subject
    kind: Kind
    start: int
    end: int
    whole: bool

    @property
    def length(self) -> int:
        return self.end - self.start + 1


Fetch = Callable[[Sequence[Stretch]], Iterable[tuple[Stretch, str]]]
"""Gives the plus strand of those stretches that it can get."""


@dataclass(frozen=True)
class _Wanted:
    stretch: Stretch
    reverse: bool
    aligned: str
    """The best alignment's part of the subject, without gaps."""
    aligned_at: tuple[int, int]
    translated: bool

    @property
    def in_report(self) -> bool:
        # BLAST prints some rare residues as X.
        exact = not self.translated and "X" not in self.aligned
        return exact and len(self.aligned) == self.stretch.length


class HitSequences:
    def __init__(self, call: Call, queries: int, fetch: Fetch) -> None:
        self._call, self._fetch = call, fetch
        self._for_each_query = max(MAX_SEQUENCES // queries, 1)
        self._wanted: dict[tuple[str, int, int], _Wanted] = {}
        self._residues = self._over_limit = 0

    def add(self, search: Search, best_first: Sequence[Hit]) -> None:
        for position, hit in enumerate(best_first):
            stretch = (wanted := _wanted(search, hit)).stretch
            if (key := (stretch.subject.entry, stretch.start, stretch.end)) in self._wanted:
                continue
            if position >= self._for_each_query or self._residues + stretch.length > MAX_RESIDUES:
                self._over_limit += 1
            else:
                self._wanted[key] = wanted
                self._residues += stretch.length

    def save(self) -> dict[str, str]:
        """The reply's keys. No failure here may cost the user the search itself."""
        if not (self._wanted or self._over_limit):
            return {}
        found, why = self._fetched()
        try:
            return self._write(found, why)
        except LabrackError as error:
            self._call.raise_if_cancelled()
            return {"fasta_holds": f"The hits' sequences were not saved. {error.message}"}

    def _fetched(self) -> tuple[dict[Stretch, str], str]:
        found: dict[Stretch, str] = {}
        lacking = [wanted.stretch for wanted in self._wanted.values() if not wanted.in_report]
        try:
            for stretch, residues in self._fetch(lacking) if lacking else ():
                if len(residues) == stretch.length:
                    found[stretch] = residues
        except LabrackError as error:
            self._call.raise_if_cancelled()
            return found, shorten(error.message, 200)
        return found, "The database did not give them."

    def _write(self, found: dict[Stretch, str], why: str) -> dict[str, str]:
        counts: Counter[str] = Counter(over_limit=self._over_limit)
        names: set[str] = set()
        with result_file(self._call, "blast_hits.fasta") as fasta:
            for wanted in self._wanted.values():
                stretch, residues = wanted.stretch, wanted.aligned
                if stretch in found or wanted.in_report:
                    form = "whole" if stretch.whole else "region"
                    ends = sorted((stretch.start, stretch.end), reverse=wanted.reverse)
                    if stretch in found:
                        plus = found[stretch]
                        residues = reverse_complement(plus) if wanted.reverse else plus
                elif wanted.translated and found:
                    counts["missing"] += 1  # Its translation cannot stand among bases.
                    continue
                else:
                    form = "translated" if wanted.translated else "aligned"
                    ends = list(wanted.aligned_at)
                counts.update([form] + ["reverse"] * (wanted.reverse and form != "translated"))
                name = stretch.subject.name + ("" if form == "whole" else "/{}-{}".format(*ends))
                remark = "(reverse complement)" if wanted.reverse and form == "whole" else ""
                words = f"{_unused(name, names)} {remark} {stretch.subject.description}".split()
                fasta.text.write(fasta_record(" ".join(words), residues))
        return {"fasta_file": fasta.path, "fasta_holds": _described(counts, why)}


def _wanted(search: Search, hit: Hit) -> _Wanted:
    best = min(hit.alignments, key=rank)
    kind = PROGRAMS[search.program][1]
    bases = search.query_length * (3 if search.program == "tblastn" else 1)
    whole = kind == "protein" or hit.length <= max(LONGEST_WHOLE, 2 * bases)
    start, end = (1, hit.length) if whole else _region(hit)
    return _Wanted(
        Stretch(hit.subjects[0], kind, start, end, whole),
        reverse=kind == "nucleotide" and _is_reverse(best),
        aligned=best["subject_aligned"].replace("-", "").upper(),
        aligned_at=(best["subject_start"], best["subject_end"]),
        translated=search.program in ("tblastn", "tblastx"),
    )


def _region(hit: Hit) -> tuple[int, int]:
    """The best alignment, with those that continue it, as exons do. Further copies do not."""
    best, *others = sorted(hit.alignments, key=rank)
    (start, end), (first, last) = _span(best, "subject"), _span(best, "query")
    for other in others:
        (its_start, its_end), (its_first, its_last) = _span(other, "subject"), _span(other, "query")
        middle = (its_first + its_last) / 2
        if _is_reverse(other) != _is_reverse(best) or first <= middle <= last:
            continue
        goes_up = (middle > last) != _is_reverse(best)
        in_order = its_start > start and its_end > end if goes_up else its_start < start
        if in_order and max(end, its_end) - min(start, its_start) < LONGEST_REGION:
            start, end = min(start, its_start), max(end, its_end)
            first, last = min(first, its_first), max(last, its_last)
    return start, end


def _span(alignment: dict[str, Any], side: str) -> tuple[int, int]:
    ends = alignment[f"{side}_start"], alignment[f"{side}_end"]
    return min(ends), max(ends)


def _is_reverse(alignment: dict[str, Any]) -> bool:
    falls = [alignment[f"{side}_start"] > alignment[f"{side}_end"] for side in ("query", "subject")]
    return falls.count(True) == 1


def _unused(name: str, names: set[str]) -> str:
    chosen = name
    while chosen in names:
        chosen = f"{chosen}_{len(names) + 1}"
    names.add(chosen)
    return chosen


def _described(counts: Counter[str], why: str) -> str:
    kinds = {
        "whole": "Whole sequences: {}.",
        "region": "Matched regions of long sequences, named subject/start-end: {}.",
        "aligned": "Only the aligned part, named subject/start-end: {}. {}",
        "translated": "Only the aligned part, translated and named subject/start-end: {}. {}",
        "reverse": "Of all these, reverse-complemented to match the query: {}.",
        "missing": "Left out: {}. {}",
        "over_limit": "Weaker hits left out to limit its size: {}.",
    }
    return " ".join(text.format(counts[key], why) for key, text in kinds.items() if counts[key])
