"""The analyses of docs/using/analyses.md, run as they are written, through one real lab.

Packages come from copies of their registries' files, on loopback. The plate is synthetic; the
counts, the proteins, the compounds and the ryegrass are real.
"""

import asyncio
import io
import os
import random
import shutil
import subprocess
import sys
import uuid
from functools import partial
from pathlib import Path

import docx
import openpyxl
import pytest
import rattler
from Bio import Phylo
from Bio.SeqIO.FastaIO import SimpleFastaParser
from exports import Export
from lab import BIN, Lab
from ruamel.yaml import YAML
from worked_examples import calls_in, colours_of, history_of, plate_sheet, rows_of, run

from labrack_shared import remove_tree
from labrack_shared.testing import eventually
from labrack_testkit.package_sources import served
from labrack_testkit.workbooks import workbook

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("analyses")]

CACHE = Path(__file__).parent.parent / ".cache"
PACKAGES = CACHE / "packages"
GLOBINS = Path("/usr/share/EMBOSS/test/data/hmm/globins630.fa")
MAMMALS = ("HUMAN", "HORSE", "PHYCA")  # The last is the sperm whale.
VERTEBRATES = (*MAMMALS, "CHICK", "CYPCA")  # The last is the carp.

calls_of = partial(calls_in, "analyses.md")


@pytest.fixture(scope="module")
def registry():
    with served(PACKAGES) as server:
        yield server


@pytest.fixture(scope="module")
def lab(tmp_path_factory, registry):
    sources = {"indexes": [f"{registry.url}/index"], "channels": [f"{registry.url}/channel"]}
    with Lab(tmp_path_factory.mktemp("analyses"), {"packages": sources}) as running:
        yield running
    remove_tree(running.data_dir)  # pytest keeps its folders, and conda's R takes 2 GB.


@pytest.fixture
def alice(lab):
    return lab.user(uuid.uuid4().hex)


@pytest.fixture
def elsewhere(tmp_path):
    """A folder for the reader of an export, who installs gigabytes in it."""
    yield tmp_path
    remove_tree(tmp_path)


def fetched(path, script):
    assert path.exists(), f"Run scripts/heavy/{script} first."
    return path


def output_of(*command, **options):
    ran = subprocess.run(command, capture_output=True, timeout=250, **options)
    assert ran.returncode == 0, ran.stderr.decode()
    return ran.stdout.decode()


def text_in(user, picture):
    env = os.environ | {"OMP_THREAD_LIMIT": "1"}
    return output_of("tesseract", "-", "-", "--psm", "11", input=user.get(picture), env=env)


def tools_behind(user, path):
    return [step["tool"] for step in history_of(user, path)]


def test_from_counts_to_differential_expression(alice):
    """The expected numbers are those of R's DESeq2 1.38.3, with the same filter and design."""
    alice.put("counts.tsv", fetched(CACHE / "lncap/Li_sum.txt", "lncap.sh").read_bytes())
    # Not in the order of the columns, which the example must not rely on.
    lanes = [f"lane{n},{'androgen' if n > 4 else 'control'}\n" for n in (8, 1, 2, 5, 3, 4, 6)]
    alice.put("samples.csv", "".join(["sample,treatment\n", *lanes]))
    tested, volcano = (
        run(alice, call) for call in calls_of("From counts to differential expression")
    )
    assert (tested["stderr"], tested["files"]) == ("", ["differential.csv"])

    genes = {row["gene"]: row for row in rows_of(alice, "differential.csv")}
    hits = {gene for gene, row in genes.items() if float(row["padj"] or 1) < 0.05}
    assert tested["stdout"].startswith(f"{len(hits)} of 15177 genes")
    assert len(hits) == pytest.approx(2720, rel=0.03)
    klk3, tmprss2, fkbp5 = "ENSG00000142515", "ENSG00000184012", "ENSG00000096060"
    for target, change in {klk3: 1.6999, tmprss2: 2.1792, fkbp5: 4.9627}.items():
        assert float(genes[target]["log2FoldChange"]) == pytest.approx(change, abs=0.002)
        assert float(genes[target]["padj"]) < 1e-50
    assert (volcano["up"], volcano["down"]) == pytest.approx((726, 810), rel=0.02)
    assert {"#D55E00", "#0072B2"} <= colours_of(alice, "volcano.png")
    assert tools_behind(alice, "volcano.png") == ["plot", "run_python", "upload", "upload"]
    assert "pydeseq2" in history_of(alice, "differential.csv")[0]["programs"]


def named(gene, species=VERTEBRATES):
    return {f"{gene}_{each}" for each in species}


def globins(names):
    """Swiss-Prot's sequences, as FASTA."""
    with fetched(GLOBINS, "swissprot.sh").open() as file:
        sequences = {title.strip(): text.upper() for title, text in SimpleFastaParser(file)}
    # By species, so that the order does not give the groups away.
    ordered = sorted(names, key=lambda name: (name.partition("_")[2], name))
    return "".join(f">{name}\n{sequences[name]}\n" for name in ordered)


def clades_of(user, path, outgroup=None):
    tree = Phylo.read(io.StringIO(user.get(path).decode()), "newick")
    if outgroup:
        tree.root_with_outgroup(outgroup)
    return [{leaf.name for leaf in clade.get_terminals()} for clade in tree.find_clades()]


def test_from_a_protein_family_to_a_tree(alice):
    alpha, beta, myoglobins = map(named, ("HBA", "HBB", "MYG"))
    alice.put("globins.fasta", globins({*alpha, *beta, *myoglobins, "LGB2_LUPLU"}))
    aligned, drawn = (run(alice, call) for call in calls_of("From a protein family to a tree"))
    assert (aligned["exit_code"], aligned["stderr"], drawn["stderr"]) == (0, "", "")

    clades = clades_of(alice, "globins.rooted.nwk")
    # The genes were duplicated before these species parted, and myoglobin's first.
    for clade in (alpha, beta, myoglobins, alpha | beta, alpha | beta | myoglobins):
        assert clade in clades
    for gene in ("HBA", "HBB", "MYG"):
        assert named(gene, MAMMALS) in clades
    text = text_in(alice, "tree.png")
    assert text.count("HUMAN") == 3 and "Substitutions per site" in text
    _, shell, upload = history_of(alice, "tree.png")
    assert {"mafft", "fasttree"} <= shell["programs"].keys() and upload["tool"] == "upload"


def test_from_compounds_to_descriptors(alice):
    smiles = {
        "aspirin": "CC(=O)Oc1ccccc1C(=O)O",
        "caffeine": "Cn1cnc2c1c(=O)n(C)c(=O)n2C",
        "mistyped": "c1ccccc",
        "metformin hydrochloride": "Cl.CN(C)C(=N)NC(=N)N",
        "missing": "",
        "atorvastatin": "CC(C)c1c(C(=O)Nc2ccccc2)c(-c2ccccc2)c(-c2ccc(F)cc2)n1"
        "CC[C@@H](O)C[C@@H](O)CC(=O)O",
    }
    alice.put("compounds.csv", "name,smiles\n" + "".join(f"{n},{s}\n" for n, s in smiles.items()))
    reply = run(alice, *calls_of("From compounds to descriptors"))
    assert reply["stdout"] == "No valid SMILES: ['mistyped', 'missing']\n"

    # The weights are the formulas' sums of standard atomic weights.
    rows = rows_of(alice, "descriptors.csv")
    assert [(row["formula"], float(row["mol_weight"] or 0)) for row in rows] == [
        ("C9H8O4", pytest.approx(180.16, abs=0.02)),
        ("C8H10N4O2", pytest.approx(194.19, abs=0.02)),
        ("", 0),
        ("C4H11N5", pytest.approx(129.16, abs=0.02)),
        ("", 0),
        ("C33H35FN2O5", pytest.approx(558.64, abs=0.02)),
    ]
    assert [row["lipinski_violations"] for row in rows] == ["0", "0", "", "0", "", "2"]
    (picture,) = set(reply["files"]) - {"descriptors.csv"}
    assert {"#FF0000", "#0000FF"} <= colours_of(alice, picture)  # Oxygen and nitrogen.
    assert tools_behind(alice, picture) == ["run_python", "upload"]


def viability_export(ec50s):
    """A synthetic plate: two rows a compound, between a column of vehicle and one of blanks."""
    noise = random.Random(1)
    doses = [10_000 / 3**step for step in range(10)]
    compounds = [name for name in ec50s for _ in range(2)]

    def readings(ec50):
        alive = [1, *(1 / (1 + dose / ec50) for dose in doses), 0]
        return [round(noise.gauss(5000 + 50_000 * share, 300)) for share in alive]

    grids = {
        "Layout": [["DMSO", *[name] * 10, "blank"] for name in compounds],
        "Dose (nM)": [[0, *doses, None] for _ in compounds],
        "Luminescence": [readings(ec50s[name]) for name in compounds],
    }
    return workbook({"Plate": plate_sheet(grids)})


def test_from_a_plate_export_to_a_report(alice):
    active = {"strong": 25, "middling": 120, "weak": 400}
    alice.put("viability.xlsx", viability_export(active | {"inactive": float("inf")}))
    preview, *cells = (run(alice, call) for call in calls_of("From a plate export to a report"))
    assert [block["title"] for block in preview["blocks"]][1:] == ["Dose (nM)", "Luminescence"]
    assert [cell["stderr"] for cell in cells] == ["", ""]

    book = openpyxl.load_workbook(io.BytesIO(alice.get("results.xlsx")))
    header, *rows = book["Fits"].values
    in_excel = {row[0]: dict(zip(header, row, strict=True)) for row in rows}
    report = docx.Document(io.BytesIO(alice.get("report.docx")))
    rows = ([cell.text for cell in row.cells] for row in report.tables[0].rows)
    in_word = {name: rest for name, *rest in rows}
    for name, ec50 in active.items():
        fit = in_excel[name]
        assert fit["ec50"] == pytest.approx(ec50, rel=0.05)
        assert (fit["top"], fit["bottom"]) == pytest.approx((100, 0), abs=2)
        assert float(in_word[name][0]) == pytest.approx(fit["ec50"], rel=1e-3)
        low, high = map(float, in_word[name][1].split(" to "))
        assert low < ec50 < high
    assert in_excel["inactive"]["ec50"] is None and "flat line" in in_excel["inactive"]["error"]
    assert in_word["inactive"] == ["", "", in_excel["inactive"]["error"]]
    assert book["Wells"].max_row == 1 + 96

    z_prime = float(report.paragraphs[1].text.rpartition(" ")[2].rstrip("."))
    assert z_prime == pytest.approx(1 - 3 * (300 + 300) / 50_000, abs=0.015)
    assert [part.blob for part in report.part.package.image_parts] == [alice.get("curves.png")]
    assert tools_behind(alice, "report.docx") == ["run_python", "run_python", "plot", "upload"]


async def create_environment(description, prefix, cache):
    records = await rattler.solve(
        description["channels"],
        # Not strict, since that refuses the name=version=build of `conda env export`.
        [rattler.MatchSpec(each, strict=False) for each in description["dependencies"]],
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)
    return {f"{each.name.normalized}={each.version}={each.build}" for each in records}


def test_fitting_with_an_r_package(alice, elsewhere):
    fetched(PACKAGES / "installed-by", "packages.sh")
    install, fit = calls_of("Fitting with an R package")
    assert "conda:r-drc" in alice.fails(fit[0], **fit[1]).next_step
    assert "conda's R" in run(alice, install)["notes"][0]
    reply = run(alice, fit)
    assert (reply["stdout"], reply["stderr"]) == ("", "")

    _, ed50, _ = rows_of(alice, "effective_doses.csv")
    found = float(ed50["Estimate"]), float(ed50["Std. Error"])
    assert found == pytest.approx((3.058, 0.186), abs=0.0005)
    # labrack's own fit shares no code with drc.
    alice.result("run_r", code="write.csv(ryegrass, 'ryegrass.csv', row.names = FALSE)")
    columns = {"x": "conc", "y": "rootl"}
    (own,) = alice.result("plot", path="ryegrass.csv", kind="scatter", fit="4pl", **columns)["fits"]
    assert (own["ec50"]["estimate"], own["ec50"]["se"]) == pytest.approx(found, abs=0.005)
    text = text_in(alice, "ryegrass.png")
    assert "3.06 mM" in text and "Ferulic acid (mM)" in text
    assert "drc" in history_of(alice, "ryegrass.png")[0]["programs"]

    export, prefix = Export(alice, elsewhere / "export"), elsewhere / "environment"
    description = YAML(typ="safe").load(export.read("environment.yml"))
    created = asyncio.run(create_environment(description, prefix, elsewhere / "cache"))
    assert created == set(description["dependencies"])
    env = {"HOME": str(elsewhere), "TMPDIR": str(elsewhere), "PATH": f"{prefix}/bin:/usr/bin:/bin"}
    replayed = output_of("Rscript", "replay.R", cwd=export.folder, env=env)
    assert "same: effective_doses.csv" in replayed.splitlines()


# The test's only addition to the page's workflow: a rule does not end until `go_on` exists.
HOLD_RULES = 'shell.suffix("; touch held; until [ -e go_on ]; do sleep 0.1; done")\n'


def test_a_snakemake_workflow_runs_through_a_restart(lab, registry, elsewhere):
    fetched(PACKAGES / "installed-by", "packages.sh")
    name = uuid.uuid4().hex
    alice = lab.user(name)
    for gene in ("HBA", "HBB"):
        alice.put(f"families/{gene}.fasta", globins(named(gene)))
    install, write, submit = calls_of("A Snakemake workflow")
    (installed,) = run(alice, install)["installed"]
    assert any(path.endswith("connection_pool-0.0.3.tar.gz") for path in registry.requests)
    run(alice, write, content=write[1]["content"] + HOLD_RULES)

    job_id = alice.call(submit[0], **submit[1])["job_id"]
    eventually(lambda: alice.http.get("/v1/files/held").is_success, 120)
    servers = lab.servers().values()
    lab.stop()
    assert servers and not any(server.is_running() for server in servers)
    lab.start()
    alice = lab.user(name)
    assert alice.call("job_status", job_id=job_id)["state"] == "running"
    assert alice.http.get("/v1/files/trees/HBA.nwk").status_code == 404
    alice.put("go_on", "")
    status = alice.wait(job_id)
    assert status["state"] == "succeeded", status
    assert {"trees/HBA.nwk", "trees/HBB.nwk", "trees/summary.csv"} < {*status["result"]["files"]}
    for gene in ("HBA", "HBB"):
        assert named(gene, MAMMALS) in clades_of(alice, f"trees/{gene}.nwk", f"{gene}_CYPCA")
    job, *earlier = history_of(alice, "trees/summary.csv")
    assert (job["tool"], job["job_id"]) == ("job_submit", job_id)
    assert installed == f"pypi:snakemake=={job['programs']['snakemake']}"
    sources = {output["path"] for step in earlier for output in step["outputs"]}
    assert sources == {"Snakefile", "families/HBA.fasta", "families/HBB.fasta"}

    first_summary = alice.get("trees/summary.csv")
    alice.put("families/MYG.fasta", globins(named("MYG")))
    written = {path for path in run(alice, submit)["files"] if not path.startswith(".snakemake/")}
    assert written - {"held"} == {"alignments/MYG.fasta", "trees/MYG.nwk", "trees/summary.csv"}
    assert history_of(alice, "trees/HBA.nwk")[0]["job_id"] == job_id
    assert [(row["tree"], row["proteins"]) for row in rows_of(alice, "trees/summary.csv")] == [
        (f"trees/{gene}.nwk", "5") for gene in ("HBA", "HBB", "MYG")
    ]

    export, venv = Export(alice, elsewhere / "export"), elsewhere / "venv"
    env = {"HOME": str(elsewhere), "PATH": f"{venv}/bin:/usr/bin:/bin", "VIRTUAL_ENV": str(venv)}
    uv = partial(output_of, BIN / "uv", "--no-config", cwd=export.folder, env=env)
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--default-index", f"{registry.url}/index", "-r", "requirements.txt")
    assert {*uv("pip", "freeze").split()} == {*export.read("requirements.txt").splitlines()[1:]}
    files = export.folder / "files"
    for made in ("alignments", "trees"):
        shutil.rmtree(files / made)
    output_of(*submit[1]["command"].split(), cwd=files, env=env)
    assert (files / "trees/summary.csv").read_bytes() == alice.get("trees/summary.csv")

    # Snakemake deletes an output before it makes it again, and that keeps a version too.
    alice.result("file_restore", path="trees/summary.csv")
    assert alice.get("trees/summary.csv") == first_summary
