"""From an accession of GEO or of the read archives down to its sequencing runs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from labrack_research.databases import eutils
from labrack_research.databases.batches import Lookup
from labrack_research.databases.datasets import ena, geo, sample_sheets
from labrack_research.databases.datasets.ena import Run
from labrack_research.net.service import OUTAGES, Service
from labrack_shared import Call, InvalidInput, NotFound
from labrack_shared.formatting import first_few

HINT = "Not an accession of GEO, SRA or ENA, such as GSE93374, PRJNA360829 or SRR8426358."
NOT_IN_GEO = "GEO has no public record of it. It may be private until its paper appears."
NOT_IN_ENA = "ENA has no public runs for it. It may be private, new, or an umbrella project."
# Notes, each followed by the accessions that it is about.
SUPERSERIES = "A SuperSeries, with the samples of all its SubSeries"
INCOMPLETE = "Runs may be missing, as a service failed on the way"
UNMATCHED = "No run could be matched to"
ARRAYS = "Arrays, with no reads (processed_url has GEO's files)"
NO_RUNS = "No public runs at ENA (not sequenced, new, or under controlled access)"
FOREIGN = "Left out, as runs of the study that are not in the series"


def find(call: Call, accessions: Sequence[str], mistyped: Sequence[str]) -> dict[str, Any]:
    in_geo = [each for each in accessions if each[:3] in geo.FIRST_UIDS]
    in_ena = [each for each in accessions if each not in in_geo]
    with eutils.connect_eutils(call) as ncbi, ena.connect_ena(call) as archive:
        lookup, finder = Lookup(archive), RunFinder(ncbi, archive)
        lookup.fail(dict.fromkeys(mistyped), InvalidInput(HINT))
        found = 0
        # These first: they need no NCBI, whose outage would make `lookup` give up.
        for (accession,) in lookup.batches(in_ena, 1):
            found += bool(lookup.attempt([accession], finder.add, accession))
        entries = lookup.fetch(
            in_geo, eutils.SUMMARY_BATCH, lambda _, batch: geo.entries(ncbi, batch), NOT_IN_GEO
        )
        for (entry,) in lookup.batches(entries, 1):
            lookup.attempt([entry.accession], finder.add_entry, entry)
        reply = lookup.report(found + len(entries))
        if in_geo:
            reply["source"] = "NCBI GEO and ENA"
            reply["fetched_at"] = min(reply["fetched_at"], ncbi.provenance()["fetched_at"])
    reply |= geo.describe(call, entries) | sample_sheets.describe(call, finder.runs.values())
    if lookup.outage and not finder.runs:  # How many there are is not known.
        reply |= {"run_count": None, "sample_count": None}
    reply["notes"] = finder.notes() + reply["notes"]
    return reply


class RunFinder:
    """Gathers the distinct runs of one call's accessions."""

    def __init__(self, ncbi: Service, archive: Service) -> None:
        self.runs: dict[str, Run] = {}
        self._ncbi, self._archive = ncbi, archive
        self._reports: dict[str, list[Run]] = {}
        self._noted: dict[str, set[str]] = defaultdict(set)

    def add(self, accession: str) -> list[Run]:
        """Add the runs of an accession of the read archives."""
        if not (runs := self._report(accession)):
            raise NotFound(NOT_IN_ENA)
        for run in runs:
            self.runs.setdefault(run["run"], run)
        return runs

    def add_entry(self, entry: geo.Entry) -> None:
        """Add the runs of a GEO series or sample, with GEO's titles."""
        runs = {run["run"]: run for run in self._linked_runs(entry)}
        if not entry.is_array and _without_runs(entry, runs.values()):
            try:
                self._match_through_samples(entry, runs)
            except (*OUTAGES, InvalidInput):
                if not runs:
                    raise
                self._noted[INCOMPLETE].add(entry.accession)
        unmatched = _without_runs(entry, runs.values())
        for name, run in runs.items():
            if run["geo_sample"] in entry.titles:
                self.runs[name] = run | {"sample_title": entry.titles[run["geo_sample"]]}
            # Series can share a study. A run with no GSM may still be an unmatched sample's.
            elif entry.lists_all_samples and (run["geo_sample"] or not unmatched):
                self._noted[FOREIGN].add(name)
            else:
                self.runs.setdefault(name, run)
        if entry.row["superseries"]:
            self._noted[SUPERSERIES].add(entry.accession)
        if runs:
            self._noted[UNMATCHED] |= unmatched
        else:
            self._noted[ARRAYS if entry.is_array else NO_RUNS].add(entry.accession)

    def notes(self) -> list[str]:
        noted = self._noted | {FOREIGN: self._noted[FOREIGN] - self.runs.keys()}
        return [f"{note}: {first_few(sorted(ids), 5)}." for note, ids in noted.items() if ids]

    def _report(self, accession: str) -> list[Run]:
        if accession not in self._reports:
            with self._archive.parsing():
                self._reports[accession] = ena.runs(self._archive, accession)
        return self._reports[accession]

    def _linked_runs(self, entry: geo.Entry) -> list[Run]:
        """Those of a series' BioProject or else its SRA studies, or of a sample's experiments."""
        project = entry.is_series and entry.row["bioproject"]
        if project and (runs := self._report(project)):
            return runs
        runs = [run for accession in entry.row["sra"] for run in self._report(accession)]
        return runs if entry.is_series else [run | {"geo_sample": entry.accession} for run in runs]

    def _match_through_samples(self, entry: geo.Entry, runs: dict[str, Run]) -> None:
        """Complete `runs` from the records of the samples that have none. These name their
        experiments, and their other series: a SuperSeries has its reads in its SubSeries."""
        lacking = _without_runs(entry, runs.values())
        samples = geo.entries(self._ncbi, sorted(lacking)).values() if entry.is_series else [entry]
        by_experiment = {each: sample.accession for sample in samples for each in sample.row["sra"]}

        def match(candidates: list[Run]) -> None:
            for run in candidates:
                sample = by_experiment.get(run["experiment"], run["geo_sample"])
                if sample in entry.titles:
                    runs[run["run"]] = run | {"geo_sample": sample}
                    lacking.discard(sample)

        match(list(runs.values()))
        others = {
            each for sample in samples if sample.accession in lacking for each in sample.series
        }
        for other in geo.entries(self._ncbi, sorted(others - {entry.accession})).values():
            if lacking & other.titles.keys() and not other.is_array:
                match(self._linked_runs(other))


def _without_runs(entry: geo.Entry, runs: Iterable[Run]) -> set[str]:
    return entry.titles.keys() - {run["geo_sample"] for run in runs}
