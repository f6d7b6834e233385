"""What the shipped pipelines' tasks share: reading sequences, writing tables, and failing."""

import csv
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TextIO

from labrack_shared import InvalidInput, LabrackError, defused, read_fasta
from labrack_shared.text import read_text

NOT_A_BASE = re.compile(r"[^A-Za-z*]")


class SequenceRecord(NamedTuple):
    header: str
    residues: str
    """In upper case, without gaps."""
    quality: bytes | None


def read_sequences(path: str, name: str) -> Iterator[SequenceRecord]:
    """The records of a FASTA or FASTQ file, gzipped or not."""
    with Path(path).open("rb") as file, read_text(file, name) as text:
        start = text.tell()
        while (line := text.readline(1000)) and (line.isspace() or line[0] in ";#"):
            start = text.tell()
        text.seek(start)
        if line.lstrip().startswith(">"):
            for record in read_fasta(text, name, keep_empty=True):
                yield SequenceRecord(record.header, record.residues, None)
        elif line.startswith("@"):
            yield from _read_fastq(text, name)
        elif line:
            raise InvalidInput(f"{name} is neither FASTA nor FASTQ: it starts {line[:30]!r}.")


@contextmanager
def tsv_writer(path: str, columns: Sequence[str]) -> Iterator[Callable[[Iterable[object]], object]]:
    """Write a TSV file row by row. Text that a spreadsheet would run gets a leading quote."""
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(columns)
        yield lambda row: writer.writerow(defused(c) if isinstance(c, str) else c for c in row)


def run_step(steps: Sequence[Callable[..., None]]) -> None:
    """`python -m MODULE STEP ARGUMENT...`, with a fault in the input as the last line of stderr."""
    try:
        {step.__name__: step for step in steps}[sys.argv[1]](*sys.argv[2:])
    except LabrackError as error:
        sys.exit(error.message)


def _read_fastq(text: TextIO, name: str) -> Iterator[SequenceRecord]:
    from Bio.SeqIO.QualityIO import FastqGeneralIterator  # Slower to import than most tasks run.

    try:
        for header, letters, quality in FastqGeneralIterator(text):
            if not (letters.isascii() and letters.isalpha()):
                # In a read, a dot is a base that was not called, and has a quality.
                letters = "".join(letters.split()).replace(".", "N").replace("-", "")
                if odd := NOT_A_BASE.search(letters):
                    raise InvalidInput(f"{name}: the sequence {header[:60]!r} holds {odd[0]!r}.")
            yield SequenceRecord(header, letters.upper(), quality.encode("ascii"))
    except ValueError as error:
        raise InvalidInput(f"{name} is not valid FASTQ: {error}") from None
