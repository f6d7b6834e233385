"""Sequencing runs as sample sheets in nf-core's layout, with what to know before using them."""

import csv
import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from labrack_research.databases.datasets import ena
from labrack_research.databases.datasets.ena import Run
from labrack_shared import Call, Rows, defused, format_bytes, save_text
from labrack_shared.formatting import first_few

FOLDER = "fastq"
MATES = ("fastq_1", "fastq_2")
COLUMNS = ("sample", *ena.COLUMNS)
DETAILS = ("md5_1", "md5_2", "bytes_1", "bytes_2", "run", "sample_title", "organism", "strategy")
BRIEF = (
    *("sample", "sample_title", "run", "strategy", "fastq_1", "md5_1", "bytes_1"),
    *("fastq_2", "md5_2", "bytes_2", "other_urls", "other_md5", "submitted_urls", "submitted_md5"),
)
LIBRARY_TRAITS: tuple[Callable[[Run], str], ...] = (
    lambda run: run["strategy"] or "unknown",
    lambda run: run["library_source"] or "unknown",
    lambda run: "paired" if run["fastq_2"] else "single",
)


def describe(call: Call, runs: Iterable[Run]) -> dict[str, Any]:
    """The part of a reply that is about runs."""
    rows = sorted(_named(runs), key=lambda run: (_natural(run["sample"]), _natural(run["run"])))
    usable = [run for run in rows if run["fastq_1"]]
    sizes = [run[key] or 0 for run in usable for key in ("bytes_1", "bytes_2")]
    reply: dict[str, Any] = {
        "runs": Rows(rows, COLUMNS, "runs.tsv", brief=BRIEF),
        "run_count": len(rows),
        "sample_count": len({_specimen(run) for run in rows}),
        "notes": list(_notes(rows)),
    }
    if not usable:
        return reply
    if max(sizes) > (limit := call.settings.files.max_upload):
        reply["notes"].append(
            f"The largest file has {format_bytes(max(sizes))}, and file_fetch takes "
            f"{format_bytes(limit)} here (files.max_upload)."
        )
    reply["notes"].append(
        f'Download each FASTQ with file_fetch(url, path="{FOLDER}/", checksum=md5). '
        "pipeline_sheet names those copies, for pipeline_run."
    )
    return reply | {"fastq_bytes": sum(sizes), **_save_sheets(call, usable)}


def _specimen(run: Run) -> str:
    return _plain(run["geo_sample"] or run["biosample"] or run["experiment"] or run["run"])


def _by_sample(runs: Iterable[Run]) -> dict[str, list[Run]]:
    samples = defaultdict(list)
    for run in runs:
        samples[run["sample"]].append(run)
    return samples


def _named(runs: Iterable[Run]) -> Iterator[Run]:
    """Pipelines merge the runs that share a `sample`, so unlike libraries must not share one."""
    for name, own in _by_sample({"sample": _specimen(run), **run} for run in runs).items():
        usable = [run for run in own if run["fastq_1"]]
        differing = [trait for trait in LIBRARY_TRAITS if len(set(map(trait, usable))) > 1]
        for run in own:
            suffixes = [trait(run) for trait in differing if run["fastq_1"]]
            yield run | {"sample": _plain("_".join([name, *suffixes]))}


def _notes(runs: Sequence[Run]) -> Iterator[str]:
    samples = _by_sample(runs)
    if repeated := [name for name, own in samples.items() if own[1:]]:
        yield (
            f"Several runs for {first_few(repeated, 5)}: the runs of one sample are not "
            "replicates. They share `sample`, so nf-core merges them."
        )
    if mixed := [
        name for name in repeated if len({run["experiment"] for run in samples[name]}) > 1
    ]:
        yield (
            f"Several experiments for {first_few(mixed, 5)}. Check that the submitter did not file "
            "different conditions under one sample."
        )
    if len(unnamed := [run["run"] for run in runs if run["sample"] == run["run"]]) > 1:
        yield f"ENA named no sample for {first_few(unnamed, 5)}, so some may be runs of one sample."
    for key, plural in ("strategy", "library strategies"), ("organism", "organisms"):
        if len(values := sorted({run[key] for run in runs if run[key]})) > 1:
            yield f"The runs mix {plural}: {first_few(values, 5)}. Choose rows for a pipeline."
    for note in dict.fromkeys(run["note"] for run in runs if run["note"]):
        noted = [run for run in runs if run["note"] == note]
        left_out = "" if noted[0]["fastq_1"] else " In table_file, but in no sheet."
        yield f"{first_few([run['run'] for run in noted], 5)}: {note}{left_out}"


def _save_sheets(call: Call, runs: Sequence[Run]) -> dict[str, str]:
    # nf-core/rnaseq requires this column, and with `auto` finds the value from the reads.
    extra = {"strandedness": "auto"} if any(run["strategy"] == "RNA-Seq" for run in runs) else {}
    columns = ("sample", *MATES, *extra)
    remote = [run | extra for run in runs]
    # pipeline_run takes no URL, and no cell of several words.
    local = [run | {mate: _local_path(run[mate]) for mate in MATES} for run in remote]
    return {
        "sample_sheet": _save_csv(call, "samplesheet.csv", (*columns, *DETAILS), remote),
        "pipeline_sheet": _save_csv(call, "pipeline_sheet.csv", columns, local),
    }


def _local_path(url: str | None) -> str | None:
    return url and f"{FOLDER}/{_plain(posixpath.basename(url))}"


def _save_csv(call: Call, name: str, columns: Sequence[str], runs: Iterable[Run]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([defused(str(run[key] or "")) for key in columns] for run in runs)
    return save_text(call, name, text.getvalue())


def _plain(name: str) -> str:
    """A name that is safe in a path and in a pipeline's scripts."""
    return re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII).lstrip(".-")


def _natural(name: str) -> list[str]:
    """Puts SRR9 before SRR10."""
    return [part.zfill(12) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
