"""Holding NCBI's hits to the organism that was asked for, since NCBI may ignore that request."""

from collections.abc import Sequence
from dataclasses import replace

from labrack_research import organisms
from labrack_research.blast import entrez
from labrack_research.blast.xml_report import Hit, Search, Subject
from labrack_shared import Call, LabrackError

# Only prokaryotes share RefSeq entries. These are the species of `organisms.NAMES` that do.
PROKARYOTES = (562, 1423, 1773)


class OrganismCheck:
    def __init__(self, call: Call, taxon: int, searches: Sequence[Search]) -> None:
        self._taxon, self._lineages = taxon, {taxon: {taxon}}
        self.removed = self._unchecked = self._total = 0
        hits = (hit for search in searches for hit in search.hits if not self._has_taxon(hit))
        others = {subject.taxon for hit in hits for subject in hit.subjects if subject.taxon}
        if not others:
            return
        try:
            with entrez.connect_for_blast(call) as service:
                self._lineages.update(entrez.lineages(service, {taxon, *others}))
        except LabrackError:
            call.raise_if_cancelled()  # Otherwise the names may still tell.

    def apply(self, search: Search) -> Search:
        """Without other organisms' hits, and with each hit under its name in this organism."""
        kept = []
        for hit in search.hits:
            self._total += 1
            verdicts = list(map(self._belongs, hit.subjects))
            if True in verdicts:
                kept.append(replace(hit, subjects=hit.subjects[verdicts.index(True) :]))
            elif None in verdicts:
                self._unchecked += 1
                kept.append(replace(hit, subjects=hit.subjects[verdicts.index(None) :]))
            else:
                self.removed += 1
        return replace(search, hits=kept)

    def outcome(self) -> str:
        taxon, total = f"taxon {self._taxon}", self._total
        if not total:
            return f"NCBI was asked for {taxon}, and sent no hits to check."
        said = []
        if self.removed:
            said.append(
                f"NCBI did not keep to {taxon}, so labrack removed {self.removed} of its {total} "
                "hits. The organism may have hits that ranked below those: for all of them, "
                "search a FASTA file of its sequences."
            )
        if self._unchecked:
            said.append(
                f"NCBI was asked for {taxon}, but may ignore that. {self._unchecked} of its "
                f"{total} hits could not be checked, and may be from other organisms."
            )
        return " ".join(said) or f"Checked: every hit is in {taxon}."

    def _has_taxon(self, hit: Hit) -> bool:
        return any(subject.taxon == self._taxon for subject in hit.subjects)

    def _belongs(self, subject: Subject) -> bool | None:
        """None where that cannot be told."""
        # A protein that several species share is filed under a group that holds them all.
        is_shared = subject.description.startswith("MULTISPECIES")
        may_share = is_shared and (self._taxon in PROKARYOTES or self._taxon not in organisms.NAMES)
        if lineage := self._lineages.get(subject.taxon or 0):
            asked = self._lineages[self._taxon]
            if asked <= lineage:
                return True
            is_above = lineage < asked or (may_share and len(asked) == 1)
            return None if is_above else False
        name = organisms.NAMES.get(self._taxon, ("",))[0]
        if name and subject.names_organism(name):
            return True
        # Another name rules out a species, but not a group. A title may also end in "[Cu-Zn]".
        has_name = is_shared or subject.taxon_name or " " in (subject.organism or "")
        return False if " " in name and has_name and not may_share else None
