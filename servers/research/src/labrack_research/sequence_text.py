"""Sequences as they are written to files."""

COMPLEMENTS = str.maketrans("ACGTURYKMBDHV", "TGCAAYRMKVHDB")


def reverse_complement(bases: str) -> str:
    return bases.upper().translate(COMPLEMENTS)[::-1]


def fasta_record(header: str, residues: str, width: int = 60) -> str:
    lines = (residues[at : at + width] for at in range(0, len(residues), width))
    return "\n".join([f">{header}", *lines, ""])
