"""A change of DNA on the forward strand, and the several ways to write one indel."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, order=True)
class Allele:
    """`ref`, from the 1-based `start`, becomes `alt`. An insertion goes in before `start`."""

    chrom: str
    start: int
    ref: str
    alt: str

    @property
    def end(self) -> int:
        return self.start + len(self.ref) - 1

    @property
    def is_snv(self) -> bool:
        return len(self.ref) == len(self.alt) == 1

    @property
    def can_shift(self) -> bool:
        """Whether it is a plain insertion or deletion, which in a repeat has no one position."""
        trimmed = self.trimmed()
        return not (trimmed.ref and trimmed.alt)

    def trimmed(self) -> "Allele":
        """Without the bases that both alleles share, such as a VCF's anchor."""
        head = _shared_start(self.ref, self.alt)
        ref, alt = self.ref[head:], self.alt[head:]
        tail = _shared_start(ref[::-1], alt[::-1])
        return Allele(self.chrom, self.start + head, ref[: len(ref) - tail], alt[: len(alt) - tail])

    def hgvs(self) -> str:
        """The part after `g.`, for a trimmed allele, where it stands."""
        if self.is_snv:
            return f"{self.start}{self.ref}>{self.alt}"
        if not self.ref:
            return f"{self.end}_{self.start}ins{self.alt}"
        return f"{span(self.start, self.end)}del{f'ins{self.alt}' if self.alt else ''}"


def _shared_start(one: str, other: str) -> int:
    shorter = min(len(one), len(other))
    return next((index for index in range(shorter) if one[index] != other[index]), shorter)


def span(start: int, end: int) -> str:
    return str(start) if start == end else f"{start}_{end}"


@dataclass(frozen=True)
class Window:
    """A stretch of the reference genome."""

    start: int
    sequence: str

    def bases(self, start: int, end: int) -> str:
        """Those of them that it holds."""
        return self.sequence[max(start - self.start, 0) : max(end - self.start + 1, 0)]


@dataclass(frozen=True)
class Indel:
    """An insertion or deletion at both ends of its repeat. VCF uses the left, HGVS the right."""

    left: Allele
    right: Allele
    anchor: str
    """The base before `left`."""
    is_duplication: bool

    def hgvs(self) -> str:
        if not self.is_duplication:
            return self.right.hgvs()
        return f"{span(self.right.start - len(self.right.alt), self.right.end)}dup"

    def as_in_vcf(self) -> Allele:
        left = self.left
        return Allele(left.chrom, left.start - 1, self.anchor + left.ref, self.anchor + left.alt)


def aligned(allele: Allele, window: Window) -> Indel | None:
    """None if the repeat runs out of the window, or the allele is not of this genome."""
    if window.bases(allele.start, allele.end) != allele.ref:
        return None
    left = right = allele
    while (before := window.bases(left.start - 1, left.start - 1)) == (left.ref or left.alt)[-1]:
        left = _moved(left, -1)
    while (after := window.bases(right.end + 1, right.end + 1)) == (right.ref or right.alt)[0]:
        right = _moved(right, 1)
    if not (before and after):
        return None
    return Indel(left, right, before, 0 < len(right.alt) <= right.start - left.start)


def _moved(allele: Allele, step: int) -> Allele:
    ref, alt = (bases[step:] + bases[:step] for bases in (allele.ref, allele.alt))
    return replace(allele, start=allele.start + step, ref=ref, alt=alt)
