"""Exports of real sandbox sessions, run again and given to outside judges.

The data is synthetic.
"""

import hashlib
import io
import json
import os
import subprocess
import zipfile
from pathlib import Path

import httpx2
import pytest

pytestmark = pytest.mark.xdist_group("lab")

JUDGES = Path(__file__).parents[1] / ".cache/crate-validator/bin"
STANDARDS = b"ng,od\n0,0.05\n10,0.25\n20,0.45\n40,0.85\n"
SAMPLES = b"sample,od\nA,0.35\nB,0.65\n"
AMOUNTS = b"sample,od,ng\nA,0.35,15.0\nB,0.65,30.0\n"
CELLS = [
    "import numpy as np, pandas as pd\nstandards = pd.read_csv('/session/plate 1/standards.csv')",
    "slope, blank = np.polyfit(standards.ng, standards.od, 1)\nstandards.absent",
    "samples = pd.read_csv('samples.csv')\nsamples['ng'] = ((samples.od - blank) / slope).round(3)",
    "samples.to_csv('amounts.csv', index=False)",
]


def sha(content):
    return hashlib.sha256(content).hexdigest()


def exported(user, folder):
    user.result("session_export", path="crate.zip")
    with zipfile.ZipFile(io.BytesIO(user.get("crate.zip"))) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def analyst(lab):
    """Has read amounts off a standard curve in four calls, of which the second failed."""
    user = lab.user("replay-analyst", session="curve")
    user.put("plate 1/standards.csv", STANDARDS)
    link = user.call("file_upload_link", path="samples.csv")["url"]
    httpx2.put(link, content=SAMPLES, verify=False).raise_for_status()
    user.put("unused.csv", b"x\n1\n")
    user.result("run_python", code=CELLS[0])
    assert user.fails("run_python", code=CELLS[1]).code == "execution_failed"
    for code in CELLS[2:]:
        user.result("run_python", code=code)
    return user


def test_a_deletion_through_the_gateway_shows_in_the_export(lab, tmp_path):
    user = lab.user("history-deleter")
    user.put("a.csv", SAMPLES)
    user.result("run_python", code="import shutil; shutil.make_archive('b', 'tar', '.', 'a.csv')")
    user.http.delete("/v1/files/a.csv").raise_for_status()
    methods = (exported(user, tmp_path) / "methods.md").read_text()
    assert (
        f"Step 2 read `a.csv` (SHA-256 `{sha(SAMPLES)}`), which has since been deleted" in methods
    )
    assert "Step 3, `file_delete`" in methods


@pytest.mark.heavy
def test_jupyter_reproduces_the_result_from_the_exported_inputs(analyst, tmp_path):
    crate = exported(analyst, tmp_path / "crate")
    (crate / "files/amounts.csv").unlink()
    command = [JUDGES / "jupyter", "execute", "--inplace", "notebook.ipynb"]
    env = {"HOME": str(tmp_path), "PATH": f"{JUDGES}:{os.defpath}"}
    ran = subprocess.run(command, cwd=crate, env=env, capture_output=True, text=True, timeout=200)
    assert ran.returncode == 0, ran.stderr
    (result,) = crate.glob("replay-*/amounts.csv")
    assert result.read_bytes() == AMOUNTS
    last = json.loads((crate / "notebook.ipynb").read_text())["cells"][-1]
    assert "".join(last["outputs"][0]["text"]) == "same: amounts.csv\n"


@pytest.mark.heavy
def test_an_outside_validator_accepts_the_crate(lab, tmp_path):
    user = lab.user("history-validated")
    user.put("raw data/µ #1: 100%.csv", SAMPLES)
    user.put("gone.csv", STANDARDS)
    user.call("table_query", sql="select * from gone", paths=["gone.csv"])
    code = "open('out.txt', 'w').write(open('gone.csv').read().upper()); 1 / 0"
    user.fails("run_python", code=code)
    user.call("file_delete", path="gone.csv")
    folder = exported(user, tmp_path / "broken")
    (tmp_path / "crate.zip").write_bytes(user.get("crate.zip"))
    # To show that the validator can say no, and that it checks the profile.
    metadata = folder / "ro-crate-metadata.json"
    metadata.write_text(metadata.read_text().replace('"instrument"', '"about"'))
    judge = Path(__file__).parent / "test_history_judges/validate_crate.py"
    command = [JUDGES / "python", judge, tmp_path / "cache", tmp_path / "crate.zip", folder]
    ran = subprocess.run(command, env={"HOME": str(tmp_path)}, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    sound, broken = json.loads(ran.stdout)
    assert (sound["passed"], sound["issues"], sound["skipped"]) == (True, [], [])
    assert {check.split("_")[0] for check in sound["checked"]} == {
        "ro-crate-1.1",
        "process-run-crate-0.5",
    }
    assert "Step 4: `run_python`" in (folder / "methods.md").read_text()
    assert not broken["passed"]
    assert all("instrument" in issue for issue in broken["issues"])
