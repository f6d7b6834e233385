"""Copies and lab inputs in a real labrack: code, cancels, and exports that are run again.

The data is synthetic.
"""

import json
import subprocess
from pathlib import Path

import pytest
from exports import JUDGES, Export, Stopped
from lab import Lab

from labrack_shared.testing.harness import eventually

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("copies")]

COUNTS = "gene,n\nA,3\nB,4\n"


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("disk") / "seq").mkdir()
    (folder / "counts.csv").write_text(COUNTS)
    with (folder / "huge").open("wb") as huge:
        huge.truncate(4 << 30)
    return folder


@pytest.fixture(scope="module")
def lab(tmp_path_factory, disk):
    folders = [{"name": "seq", "path": str(disk), "allowed_groups": ["scientists"]}]
    config = {"files": {"folders": folders, "quota": "10GB"}, "jobs": {"after_seconds": 0.5}}
    with Lab(tmp_path_factory.mktemp("lab"), config) as running:
        yield running


def test_code_copies_only_within_its_session(lab):
    alice = lab.user("coder")
    alice.put("a", "1")
    code = """
from labrack import tools, ToolError
tools.file_copy(path='a', to='b', move=True)
try:
    tools.file_copy(path='b', to_session='other')
except ToolError as error:
    print(error.code)
"""
    reply = alice.result("run_python", code=code)
    assert (reply["stdout"], alice.get("b")) == ("forbidden\n", b"1")
    assert alice.call("file_read", path="b", history=True)["origins"][0]["tool"] == "upload"


@pytest.mark.parametrize("how", ["cancel", "delete", "unshare"])
def test_a_long_copy_ends_with_its_job_its_target_or_its_share(lab, how):
    owner, copier = lab.user(f"owner-{how}"), lab.user(f"copier-{how}")
    owner.put("huge", "precious")
    copier.call("session_list")
    address = owner.call("session_share", member=f"user:copier-{how}", role="writer")["address"]
    job_id = copier.call("file_copy", path="/lab/seq/huge", to_session=address)["job_id"]
    if how == "cancel":
        copier.call("job_cancel", job_id=job_id)
    elif how == "delete":
        owner.call("session_close", delete_files=True)
        owner.call("session_restore")
    else:
        owner.call("session_share", member=f"user:copier-{how}", role="none")
    assert copier.wait(job_id)["error"]["code"] == "cancelled"
    assert owner.get("huge") == b"precious"
    eventually(lambda: owner.call("session_list")["used_bytes"] < 1 << 20)


def test_an_export_refers_to_lab_inputs_and_runs_again_where_they_are(lab, disk, tmp_path):
    alice = lab.user("analyst")
    alice.result("run_python", code="open('factor', 'w').write('2')", session="first")
    alice.result("file_copy", path="factor", to_session="default", session="first")
    code = """
from labrack import tools
total = tools.table_query(sql='SELECT sum(n) FROM counts', paths=['/lab/seq/counts.csv'])['rows']
with open('py.txt', 'w') as out:
    print(open('/lab/seq/counts.csv').read() * int(open('factor').read()), total, file=out)
"""
    alice.result("run_python", code=code)
    alice.result("run_r", code="writeLines(paste(sum(read.csv('/lab/seq/counts.csv')$n)), 'r.txt')")
    alice.result("run_python", code="import labrack; labrack.read_table('/lab/seq/counts.csv')")
    export = Export(alice, tmp_path / "export")
    assert (export.reply["lab_inputs"], export.reply["missing_inputs"]) == (
        ["/lab/seq/counts.csv"],
        [],
    )
    assert not (export.folder / "replay/tables").exists()
    assert "no copy of what `read_table` read in a lab folder" in export.read("notebook.ipynb")
    graph = json.loads(export.read("ro-crate-metadata.json"))["@graph"]
    (entity,) = (each for each in graph if each.get("name") == "/lab/seq/counts.csv")
    assert (entity["contentSize"], len(entity["sha256"])) == (str(len(COUNTS)), 64)
    assert f"`/lab/seq/counts.csv`: 15 bytes, modified at {entity['dateModified']}" in export.read(
        "methods.md"
    )

    (other := tmp_path / "other/seq").mkdir(parents=True)
    (other / "counts.csv").write_text(COUNTS.replace("4", "5"))
    for run, made in ((export.run_jupyter, "py.txt"), (export.run_r, "r.txt")):
        export.env = {}
        with pytest.raises(Stopped, match="Set the environment variable LAB_DIR"):
            run()
        export.env = {"LAB_DIR": str(other.parent)}
        with pytest.raises(Stopped, match=r"is not /lab/seq/counts\.csv as this step read it"):
            run()
        export.env = {"LAB_DIR": str(disk.parent)}
        assert run() == [f"same: {made}"]
    assert (disk / "counts.csv").read_text() == COUNTS

    (tmp_path / "crate.zip").write_bytes(export.zip)
    judge = Path(__file__).parent / "test_history_judges/validate_crate.py"
    command = [JUDGES / "python", judge, tmp_path / "cache", tmp_path / "crate.zip"]
    ran = subprocess.run(command, env={"HOME": str(tmp_path)}, capture_output=True, text=True)
    (verdict,) = json.loads(ran.stdout)
    known = ("url", "absolute URI", "publisher", "affiliation")
    assert [i for i in verdict["issues"] if not any(word in i[1] for word in known)] == []


def test_a_readers_code_has_the_shared_inputs_and_is_not_run_again(lab, tmp_path):
    owner, reader = lab.user("sharer"), lab.user("visitor")
    owner.put("in.txt", "raw")
    reader.call("session_list")
    address = owner.call("session_share", member="user:visitor", role="reader")["address"]
    code = "open('/own/out.txt', 'w').write(open('in.txt').read().upper())"
    reader.result("run_python", code=code, session=address)
    owner.put("in.txt", "corrected")
    told = reader.call("file_read", path="/own/out.txt", history=True, session=address)
    assert [file["path"] for file in told["origins"] + told["changed_inputs"]] == ["in.txt"] * 2
    export = Export(lab.user("visitor", session=f"results of {address}"), tmp_path / "export")
    assert "since it ran in a shared session" in export.read("notebook.ipynb")
    assert export.run_notebook() == []
