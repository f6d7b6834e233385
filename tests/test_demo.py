"""The demo's journey: upload, BLAST, a figure in Python, and a second user who sees none of it."""

import csv
import gzip
import io
import subprocess
from pathlib import Path

import pytest
from lab import BIN, environment

PROTEINS = Path(__file__).parent.parent / ".cache/proteins/DB.fasta.gz"
PNG = b"\x89PNG\r\n\x1a\n"


def demo(folder, *flags):
    command = [BIN / "labrack", "demo", *flags]
    done = subprocess.run(command, cwd=folder, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [file.name for file in folder.iterdir()] == ["labrack-demo.png"]
    assert (folder / "labrack-demo.png").read_bytes().startswith(PNG)
    assert "bob, in a session of the same name, lists 0 files" in done.stdout
    return [line.split()[:2] for line in done.stdout.splitlines() if "% identical" in line]


@pytest.mark.heavy
def test_the_demo_finds_the_synthetic_family_in_order(tmp_path):
    assert demo(tmp_path)[:3] == [
        ["family_100", "100.0%"],
        ["family_95", "95.0%"],
        ["family_85", "85.0%"],
    ]


@pytest.mark.heavy
def test_the_demo_on_20000_real_proteins(tmp_path):
    with gzip.open(PROTEINS, "rt") as lines:
        names = [line[1:].split()[0] for line in lines if line.startswith(">")]
    assert len(names) == 20_000
    assert [names[0], "100.0%"] in demo(tmp_path, "--fasta", PROTEINS)


@pytest.mark.heavy
@pytest.mark.xdist_group("lab")
def test_hits_on_real_proteins_are_those_of_blast_itself(lab, tmp_path):
    text = gzip.decompress(PROTEINS.read_bytes()).decode()
    query = ">" + text.split("\n>")[100]
    (tmp_path / "db.fasta").write_text(text)
    run = {"cwd": tmp_path, "check": True, "capture_output": True, "text": True}
    subprocess.run(["makeblastdb", "-in", "db.fasta", "-dbtype", "prot"], **run)
    search = ["blastp", "-db", "db.fasta", "-evalue", "1e-5", "-outfmt", "6 sseqid pident"]
    rows = subprocess.run(search, input=query, **run).stdout.splitlines()
    expected = [
        (name, pytest.approx(float(share), abs=0.06)) for name, share in map(str.split, rows)
    ]

    alice = lab.user("proteins")
    alice.put("DB.fasta.gz", PROTEINS.read_bytes())
    found = alice.result("blast_search", query=query, database="DB.fasta.gz")
    hits = csv.DictReader(io.StringIO(alice.get(found["hits_file"]).decode()), delimiter="\t")
    strong = [hit for hit in hits if float(hit["evalue"]) <= 1e-5]
    assert len(expected) > 1
    assert [(hit["subject"], float(hit["percent_identity"])) for hit in strong] == expected
