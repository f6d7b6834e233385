"""Sequences as people paste and save them, and whether they are protein or nucleotide."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from labrack_shared.errors import InvalidInput
from labrack_shared.formatting import first_few

Kind = Literal["protein", "nucleotide"]
ProgramName = Literal["blastp", "blastn", "blastx", "tblastn", "tblastx", "megablast"]

# Each BLAST program's kinds of query and database. The first that fits is the default.
PROGRAMS: dict[ProgramName, tuple[Kind, Kind]] = {
    "blastp": ("protein", "protein"),
    "blastn": ("nucleotide", "nucleotide"),
    "blastx": ("nucleotide", "protein"),
    "tblastn": ("protein", "nucleotide"),
    "tblastx": ("nucleotide", "nucleotide"),
    "megablast": ("nucleotide", "nucleotide"),
}
DATABASE_TYPES: dict[Kind, str] = {"protein": "prot", "nucleotide": "nucl"}

# Blanks, the position numbers of GenBank and UniProt pages, and the gaps of an alignment.
LAYOUT = re.compile(r"(?<!\S)\d+(?!\S)|[\s\u200b\ufeff.~-]")
# A primer as papers and order forms print it.
PRIMER_ENDS = re.compile(r"^5['’′][-–\s]*|[-–\s]*3['’′]$")
THREE_LETTER_CODES = re.compile(r"[A-Z][a-z]{2}(?:[- ]?[A-Z][a-z]{2})+|[A-Z]{3}(?:-[A-Z]{3}){2,}")
AMINO_ACIDS = re.compile(
    r"((Ala|Arg|Asn|Asp|Cys|Gln|Glu|Gly|His|Ile|Leu|Lys|Met|Phe|Pro|Ser|Thr|Trp|Tyr|Val)[- ]?)+",
    re.IGNORECASE,
)
NOT_A_RESIDUE = re.compile(r"[^A-Za-z*]")
ONLY_IN_PROTEIN = re.compile(r"[EFIJLOPQZ*]")
# Written by "ID   HBA_HUMAN", "LOCUS   NM_000558", "CLUSTAL W" and FASTQ's "@read1".
OTHER_FORMAT = re.compile(r"(ID|LOCUS) {3}|CLUSTAL |@")
# Below this length, a run of A, C, G and T could as well be a peptide.
SURELY_DNA = 15
# GenBank's lines around a sequence, and what BioMart writes in place of one.
NOT_SEQUENCE = ("ORIGIN", "//", "Sequence unavailable")
# Common in words. Proteins hardly have B, U and Z, and all but never J and O.
RARE_RESIDUE = re.compile(r"[BJOUZ]")
# What the designer of a construct puts on a line of its own: bases and degenerate codons in DNA;
# linkers, tags and cleavage sites in a protein.
DNA_PART = re.compile(r"[ACGTUNX]+|(?:NN[KSB]|NDT)+")
PROTEIN_PART = re.compile(
    r"M?[GSAX]+|A?(?:EAAAK)+A?|(?:[AG]P)+"
    r"|.*(?:HHHHHH|DDDDK|ENLYFQ|LEVLFQ|LVPRGS|WSHPQFEK|YPYDVPDYA|EQKLISEEDL|KKKRKV).*"
)
LONGEST_WORD = 12
LONGEST_NAME = 30
WIDEST_WRAPPED = 80


@dataclass(frozen=True)
class Record:
    header: str
    residues: str

    @property
    def name(self) -> str:
        return self.header.partition(" ")[0]

    @property
    def kind(self) -> Kind:
        if ONLY_IN_PROTEIN.search(self.residues):
            return "protein"
        known = len(self.residues) - self.residues.count("X")
        bases = sum(map(self.residues.count, "ACGTUN"))
        # A third of a degenerate primer can be codes such as R and Y.
        enough = 0.6 if all(base in self.residues for base in "ACGT") else 0.75
        return "nucleotide" if bases >= enough * known > 0 else "protein"

    @property
    def certain(self) -> bool:
        """Whether its letters settle its kind: poly-alanine's do not."""
        if self.kind == "protein":
            return bool(ONLY_IN_PROTEIN.search(self.residues))
        bases = self.residues.replace("U", "T").replace("N", "")
        counts = [bases.count(base) for base in "ACGT"]
        return all(counts) and sum(counts) >= max(SURELY_DNA, 0.9 * len(bases))


def read_fasta(
    lines: Iterable[str], source: str, unnamed: str | None = None, *, keep_empty: bool = False
) -> Iterator[Record]:
    """The records of FASTA text. With `unnamed`, a bare sequence is one record of that name."""
    record: _RecordLines | None = None
    for number, line in enumerate(lines, 1):
        # Joining files leaves the byte-order mark of each before its first header.
        line = line.strip().lstrip("\ufeff")
        if line.startswith(">"):
            if record is not None:
                yield record.finish(keep_empty)
            record = _RecordLines(" ".join(line[1:].split()) or f"line_{number}", source)
        elif line and not line.startswith((";", "#")) and line not in NOT_SEQUENCE:
            if record is None:
                if unnamed is None or OTHER_FORMAT.match(line):
                    raise InvalidInput(
                        f"{source} is not FASTA: line {number} comes before any '>' header.",
                        "Convert it to FASTA, for instance with Bio.SeqIO in run_python.",
                    )
                record = _RecordLines(unnamed, source, has_header=False)
            record.add(line, number)
    if record is None:
        raise InvalidInput(f"{source} holds no sequence.", "Give a sequence or a FASTA file.")
    yield record.finish(keep_empty)


class EmptyRecords:
    """Takes out the records that are only a header, as exports have for pseudogenes."""

    def __init__(self, source: str) -> None:
        self._source = source
        self.names: list[str] = []

    def skip(self, records: Iterable[Record]) -> Iterator[Record]:
        kept = False
        for record in records:
            if record.residues:
                kept = True
                yield record
            else:
                self.names.append(record.name[:40])
        if self.names and not kept:
            raise _no_sequence(self.names[0], self._source)

    @property
    def notes(self) -> list[str]:
        note = f"{self._source} has no sequence for {first_few(self.names, 5)}: left out."
        return [note] if self.names else []


class KindTally:
    """The one kind of all the records of a file. With `may_mix`, a mixture is protein."""

    def __init__(self, source: str, *, may_mix: bool = False) -> None:
        self._source, self._may_mix = source, may_mix
        self._certain: dict[Kind, str] = {}
        self._letters: dict[Kind, int] = {"protein": 0, "nucleotide": 0}

    def add(self, record: Record) -> None:
        kind = record.kind
        self._letters[kind] += len(record.residues)
        if kind not in self._certain and record.certain:
            self._certain[kind] = record.name
        if self._may_mix:
            return
        _refuse_stray_letter(record, self._source)
        if len(self._certain) > 1:
            raise InvalidInput(
                f"{self._source} mixes protein ({self._certain['protein']}) and nucleotide "
                f"({self._certain['nucleotide']}) sequences.",
                "Keep each kind in a file of its own.",
            )

    @property
    def certain(self) -> bool:
        return bool(self._certain)

    @property
    def kind(self) -> Kind:
        if "protein" in self._certain:
            return "protein"
        return next(iter(self._certain), max(self._letters, key=self._letters.__getitem__))


def for_blast(residues: str, kind: Kind) -> str:
    """BLAST+ drops the X of masked DNA, which would shift every position after it."""
    return residues.replace("X", "N") if kind == "nucleotide" else residues


def _refuse_stray_letter(record: Record, source: str) -> None:
    """One letter that no base has would have a whole gene searched as a protein."""
    residues = record.residues
    stray = ONLY_IN_PROTEIN.search(residues)
    mostly_bases = stray and sum(map(residues.count, "ACGTUN")) >= 0.9 * len(residues)
    if stray and mostly_bases and Record("", ONLY_IN_PROTEIN.sub("", residues)).certain:
        raise InvalidInput(
            f"{record.name[:80]} in {source} looks like bases, but holds {stray[0]!r}.",
            "Write N for a base that is unknown or modified.",
        )


class _Line(NamedTuple):
    position: int
    number: int
    text: str


@dataclass
class _RecordLines:
    """The lines below one header. Any word spells a peptide, so a name that lost its '>', or a
    remark, shows only by how it differs from the lines around it."""

    header: str
    source: str
    has_header: bool = True
    _parts: list[str] = field(default_factory=list)
    _widths: list[int] = field(default_factory=list)
    _uneven: list[_Line] = field(default_factory=list)
    """The lines to check: those with blanks, and short ones that break a run of one width."""

    def add(self, text: str, number: int) -> None:
        residues = _residues(text, number, self.source)
        if " " in text or (len(text) <= LONGEST_NAME and self._widths[-2:] != [len(text)] * 2):
            self._uneven.append(_Line(len(self._parts), number, text))
        self._parts.append(residues)
        self._widths.append(len(text))

    def finish(self, keep_empty: bool) -> Record:
        if line := self._line_of_text():
            raise InvalidInput(
                f"Line {line.number} of {self.source} looks like a name or a remark, not like "
                f"residues: {line.text[:40]!r}.",
                "If it is a name, put '>' before it. If it is residues, join it to the next line, "
                "in upper case.",
            )
        record = Record(self.header, "".join(self._parts).upper().rstrip("*"))
        if not (record.residues or keep_empty):
            raise _no_sequence(record.name, self.source)
        return record

    def _line_of_text(self) -> _Line | None:
        if found := next(filter(self._is_unlike_residues, self._uneven), None):
            return found
        # Wrapping a text again leaves many short lines, and chance makes some of those fit.
        at = {line.position: line for line in self._uneven if self._is_short(line)}
        short = [line for position, line in at.items() if position + 1 not in at]
        return short[0] if short and all(map(self._is_between_sequences, short)) else None

    def _is_unlike_residues(self, line: _Line) -> bool:
        letters = self._parts[line.position]
        if not letters:
            return self._is_lone_number(line)
        before, after = self._neighbours(line)
        own = letters.upper()
        if _is_sequence(line.text, own, before + after):
            return False
        if not ONLY_IN_PROTEIN.search(own) and not (after and self._is_short(line)):
            return False
        if _is_dna(before + after) and ONLY_IN_PROTEIN.search(own):
            return Record("", own).kind == "protein" and not _is_dna(ONLY_IN_PROTEIN.sub("", own))
        other_case, rare = _differs_in_case(letters, before + after), RARE_RESIDUE.search(own)
        if len(_words(line.text)) > 1:
            return other_case or bool(rare and not letters.isupper())
        # A masked line, or a masked end, is in lower case too.
        if not after or len(line.text) == self._widths[line.position + 1]:
            return bool(other_case and len(own) <= LONGEST_WORD and re.search("[JO]", own))
        return other_case and bool(rare or (len(own) <= LONGEST_WORD and self._may_be_header(line)))

    def _is_lone_number(self, line: _Line) -> bool:
        """A chromosome's name, say. Position numbers start at the top, or count the residues."""
        if not (line.text.isdecimal() and line.position and all(self._neighbours(line))):
            return False
        top = (other for other in self._uneven[:2] if other.position < 2 and other is not line)
        if any(other.text.isdecimal() for other in top):
            return False
        counted = sum(map(len, self._parts[: line.position]))
        return line.text not in (str(counted), str(counted + 1))

    def _is_short(self, line: _Line) -> bool:
        """Far shorter than the line below it, which the end of a wrapped sequence never is."""
        if line.position + 1 == len(self._parts) or not self._parts[line.position]:
            return False
        longest = min(LONGEST_NAME, self._widths[line.position + 1] // 2)
        return len(line.text) <= longest and self._may_be_header(line)

    def _is_between_sequences(self, line: _Line) -> bool:
        """Whether one sequence seems to end above a short line, or another to start below it."""
        letters, (before, after) = self._parts[line.position], self._neighbours(line)
        own = letters.upper()
        too_long = len(own) > LONGEST_WORD and letters.isupper()
        if too_long or _is_sequence(line.text, own, before + after):
            return False
        if _is_dna(before + after):
            codes = len(re.sub("[ACGTUN]", "", own))
            # One capital on a line of its own marks a variant.
            return 4 * codes >= len(own) and not (len(own) == 1 and letters.isupper())
        starts_anew = before.endswith("*") or after.startswith(("M", "m"))
        return starts_anew or self._breaks_the_layout(line) or bool(RARE_RESIDUE.search(own))

    def _breaks_the_layout(self, line: _Line) -> bool:
        """Whether it follows the last line of a wrapped sequence, or parts two unwrapped ones."""
        *above, own, below = self._widths[max(line.position - 2, 0) : line.position + 2]
        if len(above) == 2 and above[1] < above[0]:
            # A stray line break leaves two parts that add up to a full line.
            return above[0] == below != above[1] + own
        is_one_line = len(above) < 2 or above[0] <= LONGEST_NAME
        # Two residues are what a restriction site leaves in a construct.
        is_word = 2 < own <= LONGEST_WORD
        return is_word and is_one_line and min([*above[-1:], below]) > WIDEST_WRAPPED

    def _may_be_header(self, line: _Line) -> bool:
        return line.position > 0 or not self.has_header

    def _neighbours(self, line: _Line) -> tuple[str, str]:
        """The residues just before the line, and just after it."""
        before = self._parts[max(line.position - 2, 0) : line.position]
        after = self._parts[line.position + 1 : line.position + 3]
        return "".join(part[-100:] for part in before), "".join(part[:100] for part in after)


def _is_sequence(text: str, letters: str, around: str) -> bool:
    """Whether a line has a form that no name has."""
    part = PROTEIN_PART if ONLY_IN_PROTEIN.search(around.upper().replace("*", "")) else DNA_PART
    return "*" in letters or bool(part.fullmatch(letters)) or _in_blocks(text)


def _words(text: str) -> list[str]:
    return [word for word in text.split() if not word.isdecimal()]


def _in_blocks(text: str) -> bool:
    """Whether a line is in tens or in codons, as sequences are printed."""
    widths = list(map(len, _words(text)))
    return len(widths) > 1 and set(widths[:-1]) in ({1}, {3}, {5}, {10}) and widths[-1] <= widths[0]


def _is_dna(letters: str) -> bool:
    record = Record("", letters.upper())
    return record.kind == "nucleotide" and record.certain


def _differs_in_case(letters: str, around: str) -> bool:
    return any(case(around) and not case(letters) for case in (str.isupper, str.islower))


def _residues(line: str, number: int, source: str) -> str:
    if THREE_LETTER_CODES.fullmatch(line) and AMINO_ACIDS.fullmatch(line):
        raise InvalidInput(
            f"Line {number} of {source} is in three-letter codes.", "Give one-letter codes."
        )
    if not (line.isascii() and line.isalpha()):
        line = LAYOUT.sub("", PRIMER_ENDS.sub("", line))
        if stray := NOT_A_RESIDUE.search(line):
            raise InvalidInput(
                f"Line {number} of {source} holds {stray[0]!r}, which is no residue.",
                "Give one-letter codes, with each name on a line of its own after '>'.",
            )
    return line


def _no_sequence(name: str, source: str) -> InvalidInput:
    return InvalidInput(
        f"{name[:80]} in {source} has no sequence.",
        "Put its sequence on the line below its header, or remove it.",
    )
