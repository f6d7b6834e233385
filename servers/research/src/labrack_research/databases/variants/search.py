"""Finding the DNA changes that each variant means, with either service doing for the other."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from labrack_research.databases.variants.alleles import Allele, Indel, aligned
from labrack_research.databases.variants.consequences import Consequence, main_consequence
from labrack_research.databases.variants.ensembl import EnsemblClient, Prediction, WrongReference
from labrack_research.databases.variants.myvariant import (
    MyVariantClient,
    Place,
    Record,
    describes,
    ids_of,
    name_of,
)
from labrack_research.databases.variants.notation import Hgvs, Rsid, Variant, chromosome_of
from labrack_research.net.service import OUTAGES
from labrack_shared import InvalidInput, LabrackError, NotFound, Unavailable

MAY_BE_BASES = (
    "Its letters were read as amino acids. If they are bases, give the rsID or HGVS on a "
    "transcript: such names often have an old numbering, as MTHFR C677T is rs1801133, c.665C>T."
)


@dataclass
class Finding:
    """One DNA change, and what each service has on it."""

    place: Place
    prediction: Prediction | None = None
    hit: Record | None = None
    """What a search of MyVariant.info gave, if that is how it was found."""
    records: list[Record] = field(default_factory=list)
    records_are_complete: bool = True
    """False if MyVariant.info gave no answer for one of its ids."""
    indel: Indel | None = None

    @property
    def name(self) -> str:
        return name_of(self.place, self.indel)

    @property
    def is_normalised(self) -> bool:
        return isinstance(self.place, Allele) and bool(self.indel or not self.place.can_shift)

    def consequences(self) -> list[Consequence]:
        if self.prediction:
            return self.prediction.consequences
        # snpEff reads the id, which for ClinVar's duplications is that of another variant.
        records = [r for r in self.records if r.id == self.name or not r.id.endswith("dup")]
        # Only ClinVar's record knows the main transcript.
        records.sort(key=lambda record: not record.values("clinvar"))
        return next(filter(None, map(Record.consequences, records)), [])

    def has_clinvar_name(self, asked: Hgvs) -> bool:
        return any(record.is_named(f"p.{asked.change}") for record in self.records)

    def gives(self, asked: Hgvs) -> bool:
        """Whether it is that protein change in the numbering of the gene's main transcript."""
        main = main_consequence(self.consequences(), asked)
        is_main = main and main.transcript_kind and main.gives(asked.stated_protein)
        return bool(is_main) or self.has_clinvar_name(asked)

    def cannot_give(self, asked: Hgvs) -> bool:
        """Whether it is in another gene, or is another frameshift of that residue."""
        consequences = self.consequences()
        if alike := [each for each in consequences if each.protein_change == asked.change]:
            return not any(each.gives(asked.stated_protein) for each in alike)
        genes = {each.gene for each in consequences}
        return asked.on_gene and bool(genes) and asked.gene not in genes


Findings = list[Finding] | LabrackError
Candidates = list[Finding | LabrackError]
"""What a variant may be, and what went wrong in looking for it."""


def is_protein_change(variant: Variant) -> bool:
    return isinstance(variant, Hgvs) and variant.kind == "p"


class Search:
    """On one assembly."""

    def __init__(self, ensembl: EnsemblClient, myvariant: MyVariantClient) -> None:
        self._ensembl, self._myvariant = ensembl, myvariant
        self._assembly = ensembl.assembly

    def find(self, variants: Sequence[Variant]) -> dict[Variant, Findings]:
        proteins = [v for v in variants if isinstance(v, Hgvs) and is_protein_change(v)]
        others = [v for v in variants if not is_protein_change(v)]
        return dict([*self._dna_changes(others), *self._protein_changes(proteins)])

    def _dna_changes(self, variants: Sequence[Variant]) -> Iterator[tuple[Variant, Findings]]:
        """From VEP or, where it is down or does not know the variant, from MyVariant.info."""
        candidates: dict[Variant, Candidates] = {}
        for variant, outcome in self._ensembl.predict(variants).items():
            candidates[variant] = self._candidates(outcome)
            if isinstance(outcome, list | WrongReference):
                continue
            if isinstance(variant, Place) and chromosome_of(variant):
                candidates[variant].append(Finding(variant))
            elif isinstance(variant, Rsid | Hgvs):
                candidates[variant] += self._candidates(self._myvariant.by_name(variant))
        self._complete(candidates.values())
        for variant, some in candidates.items():
            findings = self._confirmed(some)
            if any(not f.prediction and _is_contradicted(variant, f.records) for f in findings):
                yield variant, WrongReference(f"{self._assembly} has other bases there.")
            else:
                yield variant, findings or _errors(some)[0]

    def _protein_changes(self, variants: Sequence[Hgvs]) -> Iterator[tuple[Variant, Findings]]:
        """From dbNSFP or, if none of its changes fits the main transcript, ClinVar and VEP."""
        candidates: dict[Hgvs, Candidates] = {}
        for (variant,) in self._myvariant.lookup.batches(variants, 1):
            candidates[variant] = self._candidates(self._myvariant.in_dbnsfp(variant))
        self._complete(candidates.values())
        unsettled = [
            v for v in variants if not any(f.gives(v) for f in self._confirmed(candidates[v]))
        ]
        # VEP would take Phe508del for the loss of codon 508, which is not the known allele.
        predicted = self._ensembl.predict(v for v in unsettled if v.substitution)
        more = {
            v: self._candidates(predicted.get(v, [])) + self._candidates(self._myvariant.by_name(v))
            for v in unsettled
        }
        self._complete(more.values())
        for variant in variants:
            some = more.get(variant, []) + candidates[variant]
            findings = [each for each in self._confirmed(some) if not each.cannot_give(variant)]
            on_main = [each for each in findings if variant.on_gene and each.gives(variant)]
            yield variant, on_main or findings or self._why_not_found(variant, some)

    def _candidates(self, outcome: Sequence[Prediction | Record] | LabrackError) -> Candidates:
        if isinstance(outcome, LabrackError):
            return [outcome]
        candidates: Candidates = []
        for each in outcome:
            if isinstance(each, Prediction):
                candidates.append(Finding(each.allele, each))
            elif place := each.place(self._assembly):
                candidates.append(Finding(place, hit=each))
        return candidates

    def _complete(self, candidates: Iterable[Candidates]) -> None:
        findings = [each for some in candidates for each in some if isinstance(each, Finding)]
        self._add_predictions([each for each in findings if each.hit])
        self._align(findings)
        self._add_records(findings)

    def _add_predictions(self, findings: Sequence[Finding]) -> None:
        outcomes = self._ensembl.predict(finding.place for finding in findings)
        for finding in findings:
            if isinstance(outcome := outcomes[finding.place], list):
                finding.place, finding.prediction = outcome[0].allele, outcome[0]

    def _align(self, findings: Sequence[Finding]) -> None:
        alleles = [(each, each.place) for each in findings if isinstance(each.place, Allele)]
        windows = self._ensembl.windows(allele for _, allele in alleles if allele.can_shift)
        for finding, allele in alleles:
            finding.place = allele.trimmed()
            if allele in windows:
                finding.indel = aligned(finding.place, windows[allele])

    def _add_records(self, findings: Sequence[Finding]) -> None:
        ids = [[*ids_of(f.place, f.indel), *([f.hit.id] if f.hit else [])] for f in findings]
        answers = self._myvariant.records(name for names in ids for name in names)
        for finding, names in zip(findings, ids, strict=True):
            about = finding.place, finding.indel, self._assembly
            for name in dict.fromkeys(names):
                answer, is_hit = answers[name], finding.hit and finding.hit.id == name
                if isinstance(answer, LabrackError) or (is_hit and not answer):
                    finding.records_are_complete = False
                else:
                    finding.records += [r for r in answer if is_hit or describes(r, *about)]

    def _confirmed(self, candidates: Candidates) -> list[Finding]:
        """The distinct findings that a service has on this assembly."""
        distinct: dict[str, Finding] = {}
        for each in (candidate for candidate in candidates if isinstance(candidate, Finding)):
            # A hit need not state its assembly, so it proves only MyVariant.info's default one.
            if each.prediction or each.records or (each.hit and self._assembly == "GRCh37"):
                distinct.setdefault(each.name, each)
        return [distinct[name] for name in sorted(distinct)]

    def _why_not_found(self, variant: Hgvs, candidates: Candidates) -> LabrackError:
        errors = _errors(candidates)
        advice = [MAY_BE_BASES] if variant.may_be_bases else []
        for candidate in candidates:
            if isinstance(candidate, Finding) and not self._confirmed([candidate]):
                return Unavailable(
                    f"MyVariant.info's search gives {candidate.name}, but neither service confirms "
                    f"that this is on {self._assembly}.",
                    "Try again later, or with assembly GRCh37.",
                )
        if outage := next((error for error in errors if isinstance(error, OUTAGES)), None):
            return type(outage)(" ".join([outage.message, *advice]), outage.next_step)
        if not variant.substitution:
            return NotFound(
                "ClinVar has no variant of this name, and the name alone does not fix the DNA "
                "change. Give that, such as NM_000492.4:c.1521_1523del."
            )
        advice = advice or [
            "Check the symbol, and the numbering: older names omit the first Met or a signal "
            "peptide, as HBB E6V is p.Glu7Val."
        ]
        problem = f"No DNA change that gives {variant} was found on {self._assembly}."
        return InvalidInput(" ".join([problem, *advice, *(error.message for error in errors)]))


def _errors(candidates: Candidates) -> list[LabrackError]:
    return [candidate for candidate in candidates if isinstance(candidate, LabrackError)]


def _is_contradicted(variant: Variant, records: Sequence[Record]) -> bool:
    """An indel's id has no reference bases, but its record has them."""
    if isinstance(variant, Rsid) or not chromosome_of(variant):
        return False
    for known in filter(None, map(Record.as_in_vcf, records)):
        if isinstance(variant, Allele):
            same_place = (known.start, known.end) == (variant.start, variant.end)
            if same_place and known.ref != variant.ref:
                return True
        elif variant.stated_bases not in known.ref + known.alt:
            return True
    return False
