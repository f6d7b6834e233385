"""Ensembl: VEP's consequences, and the reference genome around a variant."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from labrack_research.databases.batches import Lookup, in_batches
from labrack_research.databases.variants.alleles import Allele, Window
from labrack_research.databases.variants.assemblies import CHROMOSOMES, Assembly
from labrack_research.databases.variants.consequences import Consequence, from_vep
from labrack_research.databases.variants.notation import Hgvs, Rsid, Variant, chromosome_of
from labrack_research.net.service import Service, connect
from labrack_research.sequence_text import reverse_complement
from labrack_research.settings import Ensembl
from labrack_shared import Call, InvalidInput, LabrackError, NotFound, Unavailable, shorten

NAME = "Ensembl VEP"
JSON = {"Accept": "application/json"}
OPTIONS = ("canonical", "mane", "hgvs", "numbers")
BATCH_KEYS = {"id": "ids", "hgvs": "hgvs_notations", "region": "variants"}
# The most regions in one request. VEP takes 200, but may then stay silent past the time-out.
BATCH = 50
FLANK = 300


class WrongReference(InvalidInput):
    """The variant names bases that its genome or transcript does not have there."""


@dataclass(frozen=True)
class Prediction:
    """What VEP says of one allele."""

    allele: Allele
    consequences: list[Consequence]
    known: dict[str, Any]
    """Columns from Ensembl's own copies of dbSNP, ClinVar and gnomAD."""


Outcome = list[Prediction] | LabrackError


class EnsemblClient:
    def __init__(self, service: Service, assembly: Assembly) -> None:
        self.service, self.assembly = service, assembly
        self.lookup = Lookup(service)
        self.answered = False
        self._sequences = Lookup(service)

    def predict(self, variants: Iterable[Variant]) -> dict[Variant, Outcome]:
        """Each variant's alleles, or why there are none."""
        routes: dict[tuple[str, ...], list[Variant]] = defaultdict(list)
        for variant in dict.fromkeys(variants):
            routes[_route(variant)].append(variant)
        outcomes: dict[Variant, Outcome] = {}
        for alike in routes.values():
            # A batch drops the inputs that it cannot read, without a word.
            outcomes |= self.lookup.outcomes(alike, BATCH, self._batch, self._one)
        return outcomes

    def windows(self, alleles: Iterable[Allele], flank: int = FLANK) -> dict[Allele, Window]:
        """The genome around the alleles, as far as Ensembl gives it. Answers do without."""
        found: dict[Allele, Window] = {}
        for batch in in_batches(sorted(set(alleles)), BATCH):
            if not self.lookup.is_down:
                outcome = self._sequences.outcome(self._windows, batch, flank)
                found |= {} if isinstance(outcome, LabrackError) else outcome
        return found

    def release(self) -> str:
        releases = self.service.json("/info/data", headers=JSON)["releases"]
        return f"Ensembl {max(releases)}"

    def _batch(self, variants: Sequence[Variant]) -> dict[Variant, Outcome]:
        outcomes: dict[Variant, Outcome] = {}
        if alleles := [variant for variant in variants if isinstance(variant, Allele)]:
            # VEP believes a batch's reference bases, so only those that were checked go into one.
            windows = self.windows(alleles, flank=0)
            for allele, window in windows.items():
                if window.sequence != allele.ref:
                    outcomes[allele] = self._wrong_reference(allele.ref, window.sequence)
            if not (variants := [allele for allele in windows if allele not in outcomes]):
                return outcomes
        route = _route(variants[0])[0]
        lines = list(dict.fromkeys(map(_line, variants)))
        answers = defaultdict(list)
        for entry in self._vep(route, variants[0], json={BATCH_KEYS[route]: lines}):
            answers[" ".join(entry["input"].split())].append(entry)
        for variant in variants:
            if entries := answers[_line(variant)]:
                outcomes[variant] = self.lookup.outcome(self._predictions, variant, entries)
        return outcomes

    def _one(self, variant: Variant) -> list[Prediction]:
        if isinstance(variant, Allele):
            return self._one_by_region(variant)
        try:
            entries = self._vep(f"{_route(variant)[0]}/{quote(str(variant), safe=':')}", variant)
        except InvalidInput as refusal:
            if "No variant found" in refusal.message:
                raise NotFound(f"Ensembl has no {variant} on {self.assembly}.") from None
            raise
        if any(entry["input"] != str(variant) for entry in entries):
            raise ValueError(f"The reply is not about {variant}.")
        return self._predictions(variant, entries)

    def _one_by_region(self, variant: Allele) -> list[Prediction]:
        path = f"region/{variant.chrom}:{variant.start}-{variant.end}/{variant.alt}"
        try:
            entries = self._vep(path, variant)
        except InvalidInput as refusal:
            if "matches reference" in refusal.message:
                raise self._wrong_reference(variant.ref, variant.alt) from None
            raise
        for entry in entries:
            if not variant.start <= int(entry["start"]) <= variant.end + 1:
                raise ValueError(f"The reply is not about {path}.")
            # VEP is not told the reference bases. It looks them up, and shows them in its input.
            shown = re.search(r"([A-Z]+)/[A-Z]", f"{entry['input']} {entry['allele_string']}")
            if (actual := shown[1] if shown else "") != variant.ref:
                raise self._wrong_reference(variant.ref, actual)
        return self._predictions(variant, entries)

    def _vep(self, path: str, like: Variant, **body: Any) -> list[dict[str, Any]]:
        options = dict.fromkeys(OPTIONS + _route(like)[1:], 1)
        reply = self.service.json(f"/vep/human/{path}", params=options, headers=JSON, **body)
        entries = [entry for entry in reply if entry.keys() != {"input"}]
        for entry in entries:
            self._require_assembly(entry["assembly_name"])
        self.answered = True
        return entries

    def _predictions(self, variant: Variant, entries: list[dict[str, Any]]) -> list[Prediction]:
        found: dict[Allele, Prediction] = {}
        # An rsID is also placed on patches and alternative haplotypes.
        for entry in (each for each in entries if str(each["seq_region_name"]) in CHROMOSOMES):
            ref, *alts = entry["allele_string"].split("/")
            if isinstance(variant, Hgvs) and variant.stated_bases:
                self._check_stated_bases(variant, ref, alts[0])
            for alt in alts:
                if alt != ref and re.fullmatch(r"[ACGT-]+", ref + alt):
                    prediction = _prediction(entry, ref, alt)
                    found.setdefault(prediction.allele, prediction)
        if not found:
            raise NotFound(f"{NAME} places no such change on a chromosome of {self.assembly}.")
        return list(found.values())

    def _check_stated_bases(self, variant: Hgvs, ref: str, alt: str) -> None:
        """VEP checks the base of a substitution, but not the `AG` of `delAG` or `dupAG`."""
        actual = alt if variant.change.endswith("dup") else ref.strip("-")
        # VEP trims what the two sides of a delins share.
        fits = "ins" in variant.change and actual in variant.stated_bases
        if actual != variant.stated_bases and not fits:
            owner = None if variant.on_chromosome else variant.reference
            raise self._wrong_reference(variant.stated_bases, actual, owner)

    def _wrong_reference(self, given: str, actual: str, owner: str | None = None) -> WrongReference:
        advice = "" if owner else " Check the assembly, and that alleles are forward-strand."
        bases = f"{shorten(actual, 30)} there, not {shorten(given, 30)}"
        return WrongReference(f"{owner or self.assembly} has {bases}.{advice}")

    def _windows(self, alleles: Sequence[Allele], flank: int) -> dict[Allele, Window]:
        starts = {allele: max(allele.start - flank, 1) for allele in alleles}
        regions = {a: f"{a.chrom}:{start}..{a.end + flank}" for a, start in starts.items()}
        body = {"regions": list(dict.fromkeys(regions.values()))}
        sequences = {}
        for entry in self.service.json("/sequence/region/human", json=body, headers=JSON):
            self._require_assembly(entry["id"].split(":")[1])
            sequences[entry["query"]] = entry["seq"].upper()
        return {a: Window(starts[a], sequences[r]) for a, r in regions.items() if r in sequences}

    def _require_assembly(self, name: str) -> None:
        if name != self.assembly:
            raise Unavailable(
                f"{NAME} answered for {shorten(name, 20)}, not {self.assembly}.",
                "Ask the administrator to check ensembl.url and ensembl.grch37_url.",
            )


@contextmanager
def open_ensembl(call: Call, assembly: Assembly) -> Iterator[EnsemblClient]:
    endpoint = call.settings[Ensembl]
    endpoint = endpoint.for_grch37() if assembly == "GRCh37" else endpoint
    with connect(call, NAME, endpoint, error_text=_error_text) as service:
        yield EnsemblClient(service, assembly)


def _error_text(body: Any) -> str:
    return " ".join(str(body["error"]).split())


def _route(variant: Variant) -> tuple[str, ...]:
    """VEP's endpoint for it, and the options that it needs."""
    # Clinical reports and ClinVar use RefSeq's transcripts, which the mitochondrion does not have.
    refseq = () if chromosome_of(variant) == "MT" else ("refseq",)
    if not isinstance(variant, Hgvs):
        return "id" if isinstance(variant, Rsid) else "region", *refseq
    if not (variant.on_chromosome or re.match("[NX][MRPG]_", variant.reference)):
        refseq = ()
    # Otherwise VEP refuses a protein change that several DNA changes give.
    return "hgvs", *refseq, *(("ambiguous_hgvs",) if variant.kind == "p" else ())


def _line(variant: Variant) -> str:
    if isinstance(variant, Allele):
        return f"{variant.chrom} {variant.start} . {variant.ref} {variant.alt} . . ."
    return str(variant)


def _prediction(entry: dict[str, Any], ref: str, alt: str) -> Prediction:
    """`ref` and `alt` are as VEP writes them: on the strand of the input, and `-` for none."""
    bases = [text.strip("-") for text in (ref, alt)]
    forward = map(reverse_complement, bases) if entry["strand"] == -1 else bases
    allele = Allele(str(entry["seq_region_name"]), int(entry["start"]), *forward).trimmed()
    listed = entry.get("transcript_consequences") or entry.get("intergenic_consequences", [])
    if entry["allele_string"].count("/") > 1:
        listed = [each for each in listed if each["variant_allele"] == alt]
    elif not listed:
        listed = [{"consequence_terms": [entry["most_severe_consequence"]]}]
    colocated = [each for each in entry.get("colocated_variants", []) if each["id"][:2] == "rs"]
    return Prediction(allele, list(map(from_vep, listed)), _known(colocated, allele, alt))


def _known(colocated: list[dict[str, Any]], allele: Allele, alt: str) -> dict[str, Any]:
    known: dict[str, Any] = {}
    for site in colocated:
        if not allele.is_snv or allele.alt in site.get("allele_string", "").split("/"):
            known.setdefault("rsid", site["id"])
        frequencies = site.get("frequencies", {}).get(alt, {})
        for column, key in (("ensembl_exome_af", "gnomade"), ("ensembl_genome_af", "gnomadg")):
            if key in frequencies:
                known[column] = frequencies[key]
        if terms := _clinical_terms(site, allele):
            known["ensembl_clinvar"] = terms
    return known


def _clinical_terms(site: dict[str, Any], allele: Allele) -> str | None:
    if allele.is_snv and "clin_sig_allele" in site:
        pairs = (each.partition(":") for each in site["clin_sig_allele"].split(";"))
        return ", ".join(sorted({term for base, _, term in pairs if base == allele.alt}))
    terms = ", ".join(site.get("clin_sig", []))
    return terms and f"{terms} (for any allele of {site['id']})"
