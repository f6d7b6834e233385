"""History through the gateway, with real uploads, sandboxes and outside judges of the export.

The data is synthetic.
"""

import hashlib
import io
import json
import os
import re
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from functools import partial
from importlib.metadata import version
from pathlib import Path

import httpx2
import pytest
from synthetic_sequences import protein

from labrack_shared.protocol.code_runs import CALLED_BY_META, PASS_META, WHOLE_META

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


def history(user, path):
    reply = page = user.call("file_read", path=path, history=True)
    while "next_offset" in page:
        page = user.call("file_read", path=path, history=True, offset=page["next_offset"])
        reply["steps"] += page["steps"]
    return reply


def origins(reply):
    return {each["path"]: (each["tool"], each["sha256"]) for each in reply["origins"]}


def exported(user, folder):
    user.result("session_export", path="crate.zip")
    with zipfile.ZipFile(io.BytesIO(user.get("crate.zip"))) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def analyst(lab):
    """Has read amounts off a standard curve in four calls, of which the second failed."""
    user = lab.user("history-analyst", session="curve")
    user.put("plate 1/standards.csv", STANDARDS)
    link = user.call("file_upload_link", path="samples.csv")["url"]
    httpx2.put(link, content=SAMPLES, verify=False).raise_for_status()
    user.put("unused.csv", b"x\n1\n")
    user.result("run_python", code=CELLS[0])
    assert user.fails("run_python", code=CELLS[1]).code == "execution_failed"
    for code in CELLS[2:]:
        user.result("run_python", code=code)
    return user


def test_a_result_of_code_is_traced_back_to_the_uploads(analyst):
    assert analyst.get("amounts.csv") == AMOUNTS
    reply = history(analyst, "amounts.csv")
    assert reply["sha256"] == sha(AMOUNTS)
    assert origins(reply) == {
        "plate 1/standards.csv": ("upload", sha(STANDARDS)),
        "samples.csv": ("upload", sha(SAMPLES)),
    }
    code = [step["arguments"]["code"] for step in reply["steps"] if step["tool"] == "run_python"]
    assert code == CELLS[::-1]
    last = reply["steps"][0]
    assert last["user"] == "history-analyst"
    assert last["programs"]["pandas"] == version("pandas")
    assert last["programs"]["python"] == sys.version.split()[0]


def test_files_opened_by_c_and_by_programs_count_and_overwritten_ones_do_not(lab, tmp_path):
    user = lab.user("history-c")
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        database.executescript("create table t(n); insert into t values (7)")
    user.put("deep/er/db.sqlite", (tmp_path / "db").read_bytes())
    for path in ("by-cat.txt", "edited.txt", "out.txt"):
        user.put(path, b"before")
    code = """
import pathlib, sqlite3, subprocess
(n,) = sqlite3.connect('deep/er/db.sqlite').execute('select n from t').fetchone()
text = subprocess.check_output(['cat', 'by-cat.txt'], text=True)
edited = pathlib.Path('edited.txt')
edited.write_text(edited.read_text().upper())
pathlib.Path('out.txt').write_text(f'{n} {text}')
pathlib.Path('out.txt').read_text()
"""
    user.result("run_python", code=code)
    reply = history(user, "out.txt")
    assert origins(reply).keys() == {"deep/er/db.sqlite", "by-cat.txt", "edited.txt"}
    assert origins(reply)["edited.txt"] == ("upload", sha(b"before"))
    user.call("sandbox_reset")
    user.result("run_python", code="open('fresh.txt', 'w').close()")
    assert history(user, "fresh.txt")["total_steps"] == 1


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
def test_r_and_blast_give_their_inputs_and_versions(lab):
    user = lab.user("history-r")
    database = f">one\n{protein(1)}\n>two\n{protein(2)}\n".encode()
    user.put("db.fasta", database)
    for seed in (1, 2):  # The second search uses the index, and opens no file.
        found = user.result("blast_search", query=protein(seed), database="db.fasta")
    assert found["index_reused"]
    user.result("run_r", code=f"hits <- read.delim('{found['hits_file']}')")
    user.result("run_r", code="writeLines(as.character(nrow(hits)), 'count.txt')")
    reply = history(user, "count.txt")
    tools = [step["tool"] for step in reply["steps"]]
    assert tools == ["run_r", "run_r", "blast_search", "upload"]
    assert origins(reply) == {"db.fasta": ("upload", sha(database))}
    assert re.fullmatch(r"\d\.\d+\.\d+", reply["steps"][0]["programs"]["R"])
    search = reply["steps"][2]
    assert re.fullmatch(r"2\.\d+\.\d\+", search["programs"]["blastp"])
    assert search["source"]["release"] == f"BLASTP {search['programs']['blastp']}"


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


def test_a_file_renamed_and_replaced_in_one_call_keeps_its_origin(lab):
    user = lab.user("renamer")
    user.put("data.csv", SAMPLES)
    code = "import os; os.rename('data.csv', 'raw.csv')\n"
    code += "with open('data.csv', 'w') as new: new.write(open('raw.csv').read().upper())"
    user.result("run_python", code=code)
    origins = history(user, "data.csv")["origins"]
    assert [(file["path"], file["sha256"]) for file in origins] == [("data.csv", sha(SAMPLES))]


def test_a_client_cannot_set_what_only_the_gateway_may(lab):
    user = lab.user("forger")
    user.put("long.txt", b"x" * 50_000)
    meta = {WHOLE_META: True, CALLED_BY_META: "a step", PASS_META: {"not": "a pass"}}
    call = partial(user.client.call_tool, "file_read", {"path": "long.txt"}, meta=meta)
    reply = lab.portal.call(call).structured_content
    assert 0 < reply["next_offset"] == len(reply["content"]) < 8000
