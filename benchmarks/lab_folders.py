"""Listing a lab folder of 100,000 files, and starting a pipeline on a 20 GB lab file."""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmark_targets import finish, report
from lab import Lab

FILES = 100_000
LARGE_BYTES = 20 * 10**9
ROUNDS, PAIRS = 15, 5
# Its task only looks at the file, so that the run's time is all start.
SIZE_PIPELINE = """
process SIZE {
    publishDir params.outdir, mode: 'copy'

    input:
    path reads

    output:
    path 'size.txt'

    script:
    "stat -L -c %s $reads > size.txt"
}

workflow {
    SIZE(file(params.input))
}
"""
PARAMETERS = {
    "input": {"type": "string", "format": "file-path"},
    "outdir": {"type": "string", "format": "directory-path"},
}


def milliseconds(work):
    times = []
    for _ in range(ROUNDS):
        began = time.monotonic()
        work()
        times.append(1000 * (time.monotonic() - began))
    return statistics.median(times)


def listing(user):
    path, last = "/lab/seq/many", FILES - 10
    assert user.call("file_list", path=path)["total"] == FILES
    pages = {
        "file_list, first page": lambda: user.call("file_list", path=path),
        "file_list, last page": lambda: user.call("file_list", path=path, offset=last),
        "the web page": lambda: user.http.get("/files", params={"path": path}).raise_for_status(),
    }
    for label, work in pages.items():
        taken = milliseconds(work)
        report(f"{FILES:,} files, {label}: {taken:.0f} ms (target: 200 ms)", taken <= 200)


def pipeline_seconds(user, name, size):
    began = time.monotonic()
    user.result(
        "pipeline_run", pipeline="size", params={"input": f"/lab/seq/{name}", "outdir": "o"}
    )
    seconds = time.monotonic() - began
    assert int(user.get("o/size.txt")) == size
    return seconds


def pipelines(user):
    pairs = [
        (
            pipeline_seconds(user, "small.bam", 1000),
            pipeline_seconds(user, "large.bam", LARGE_BYTES),
        )
        for _ in range(PAIRS)
    ]
    small, large = (statistics.median(times) for times in zip(*pairs, strict=True))
    print(
        f"a pipeline on 1 kB: {small:.1f} s; on 20 GB: {large:.1f} s; ratio {large / small:.2f} "
        f"(medians of {PAIRS}; target: 1)"
    )
    print(f"quota used afterwards: {user.call('session_list')['used_bytes'] / 1e6:.1f} MB")


def main(folder):
    seq, pipeline = folder / "seq", folder / "size"
    (seq / "many").mkdir(parents=True)
    for number in range(FILES):
        (seq / "many" / f"S{number * 7919 % FILES:06}_L001_R1_001.fastq.gz").touch()
    for name, size in (("small.bam", 1000), ("large.bam", LARGE_BYTES)):
        with (seq / name).open("wb") as file:
            file.truncate(size)  # Sparse, but a copy or a hash would still read every byte.
    pipeline.mkdir()
    (pipeline / "main.nf").write_text(SIZE_PIPELINE)
    schema = {"type": "object", "properties": PARAMETERS}
    (pipeline / "nextflow_schema.json").write_text(json.dumps(schema))
    config = {
        "files": {"folders": [{"name": "seq", "path": str(seq), "allowed_groups": ["scientists"]}]},
        "pipelines": {"registered": [{"name": "size", "path": str(pipeline)}]},
    }
    with Lab(folder / "lab", config, env={"NXF_OFFLINE": "true"}) as lab:
        alice = lab.user("alice")
        listing(alice)
        pipelines(alice)


if __name__ == "__main__":
    subprocess.run(["scripts/install-nextflow"], check=True)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
    finish()
