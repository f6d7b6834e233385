"""The tasks of the `sequence_stats` pipeline."""

import json
import math
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from labrack_hpc.shipped.sequence_files import read_sequences, run_step, tsv_writer
from labrack_shared import InvalidInput

COLUMNS = (
    *("file", "format", "type", "sequences", "total_length", "min_length", "mean_length"),
    *("max_length", "n50", "gc_percent", "n_count", "mean_quality", "q20_percent", "q30_percent"),
)
BATCH_BYTES = 1 << 20


class ByteCounts:
    """How often each byte occurs, counted in batches: reads are short, and chromosomes long."""

    def __init__(self) -> None:
        self._counts = np.zeros(256, np.int64)
        self._waiting = bytearray()

    def add(self, data: bytes) -> None:
        self._waiting += data
        if len(self._waiting) >= BATCH_BYTES:
            self.totals()

    def totals(self) -> Counter[int]:
        data = np.frombuffer(self._waiting, np.uint8)
        for start in range(0, len(data), BATCH_BYTES):
            self._counts += np.bincount(data[start : start + BATCH_BYTES], minlength=256)
        self._waiting = bytearray()
        return +Counter(dict(enumerate(self._counts.tolist())))


def measure(path: str, label: str, quality_offset: str) -> None:
    name = unquote(label)
    lengths: Counter[int] = Counter()
    residues, qualities = ByteCounts(), ByteCounts()
    row: dict[str, Any] = {"file": name}
    for record in read_sequences(path, name):
        row["format"] = "FASTA" if record.quality is None else "FASTQ"
        letters = record.residues.replace("*", "").encode()
        lengths[len(letters)] += 1
        residues.add(letters)
        qualities.add(record.quality or b"")
    row |= _lengths(lengths) | _composition(residues.totals())
    row |= _quality(qualities.totals(), quality_offset, name)
    Path("row.json").write_text(json.dumps(row))


def merge(folder: str) -> None:
    rows = [json.loads(path.read_bytes()) for path in Path(folder).iterdir()]
    with tsv_writer("sequence_stats.tsv", COLUMNS) as write:
        for row in sorted(rows, key=lambda row: row["file"]):
            write(map(row.get, COLUMNS))


def _lengths(lengths: Counter[int]) -> dict[str, float]:
    total = sum(length * count for length, count in lengths.items())
    if not lengths:
        return {"sequences": 0, "total_length": 0}
    covered = 0
    for n50 in sorted(lengths, reverse=True):
        covered += n50 * lengths[n50]
        if 2 * covered >= total:
            break
    return {
        "sequences": lengths.total(),
        "total_length": total,
        "min_length": min(lengths),
        "mean_length": round(total / lengths.total(), 2),
        "max_length": max(lengths),
        "n50": n50,
    }


def _composition(counts: Counter[int]) -> dict[str, Any]:
    if not counts:
        return {}
    if not _mostly_bases(counts):
        return {"type": "protein"}
    strong, weak = (sum(counts[letter] for letter in letters) for letters in (b"GCS", b"ATUW"))
    return {
        "type": "RNA" if counts[ord("U")] > counts[ord("T")] else "DNA",
        "gc_percent": round(100 * strong / (strong + weak), 2) if strong + weak else None,
        "n_count": counts[ord("N")],
    }


def _mostly_bases(counts: Counter[int]) -> bool:
    """Proteins have letters that no base has; bases may have many ambiguity codes. X masks both."""
    plain = sum(counts[letter] for letter in b"ACGTUN")
    only_codes = counts.keys() <= set(b"ACGTUNRYKMSWBDHVX")
    return plain >= (0.5 if only_codes else 0.9) * (counts.total() - counts[ord("X")]) > 0


def _quality(counts: Counter[int], given_offset: str, name: str) -> dict[str, float]:
    if not counts:
        return {}
    lowest, highest = min(counts), max(counts)
    # Illumina's +64 scales span ; to j. Its Phred+33 ends at K; long reads go well beyond j.
    if given_offset == "unset" and lowest >= ord(";") and ord("K") < highest <= ord("j"):
        raise InvalidInput(f"{name} may be in the old Phred+64. Set quality_offset to 33 or 64.")
    offset = 33 if given_offset == "unset" else int(given_offset)
    if lowest < offset:
        raise InvalidInput(f"{name} has the quality {chr(lowest)!r}, so is not Phred+{offset}.")
    shares = {code - offset: count / counts.total() for code, count in counts.items()}
    error_rate = sum(share * 10 ** (-score / 10) for score, share in shares.items())
    return {
        "mean_quality": round(10 * math.log10(1 / error_rate), 2),
        "q20_percent": round(100 * sum(s for score, s in shares.items() if score >= 20), 2),
        "q30_percent": round(100 * sum(s for score, s in shares.items() if score >= 30), 2),
    }


if __name__ == "__main__":
    run_step([measure, merge])
