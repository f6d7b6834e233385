"""Lab folders for one person: `--folder`, a server alone, and the commands that take such paths."""

import json
import os
import re
from pathlib import Path

import pytest
from lab import NOWHERE, Lab
from test_stdio import started
from test_up import start

from labrack_cli.own_folders import with_own_folders
from labrack_gateway.settings import GatewaySettings
from labrack_shared import InvalidInput
from labrack_shared.testing import eventually

FASTA = ">synthetic_1\nGGCCGGCCAT\n"


def reads_in(folder):
    folder.mkdir(mode=0o755, parents=True)
    (folder / "a.fasta").write_text(FASTA)
    return folder


def settings_for(folder, **more):
    seq = {"name": "seq", "path": folder, "allowed_groups": ["scientists"]}
    return GatewaySettings(data_dir=folder / "data", files={"folders": [seq]}, **more)


def test_names_are_valid_and_distinct(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a/seq", "b/raw", "c", "My reads (µ²)", "ph=7", "+++"):
        reads_in(tmp_path / name)
    given = ["a/seq", "b/raw/", "raw=c", "My reads (µ²)", "ph=7", "+++", "b/raw", "a/seq/.."]
    folders = with_own_folders(settings_for(tmp_path), given).files.folders
    assert {folder.name: str(folder.path.relative_to(tmp_path)) for folder in folders} == {
        "seq": ".",
        "seq-2": "a/seq",
        "raw": "c",
        "raw-2": "b/raw",
        "My-reads-µ": "My reads (µ²)",
        "ph-7": "ph=7",
        "folder": "+++",
        "a": "a",
    }


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("absent", "absent: No such file"),
        ("data/a.fasta", "Not a directory"),
        ("", "names no folder"),
        ("x=", "names no folder"),
        ("seq=.", "Two folders are named seq"),
        ("a b=.", "cannot be named 'a b'"),
        ("data", "labrack's own data"),
    ],
)
def test_a_bad_folder_is_refused(tmp_path, monkeypatch, given, cause):
    monkeypatch.chdir(tmp_path)
    reads_in(tmp_path / "data")
    with pytest.raises(InvalidInput, match=cause):
        with_own_folders(settings_for(tmp_path), [given])


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"oidc": {"issuer": NOWHERE}}, "has an identity provider"),
        ({"servers": {"hpc": f"{NOWHERE}/mcp"}}, "cannot reach the servers"),
    ],
)
def test_up_refuses_a_folder_that_would_not_arrive(tmp_path, settings, cause):
    (tmp_path / "labrack.yaml").write_text(json.dumps(settings))
    refused = start(tmp_path, "--port=0", "--folder=.")
    assert refused.returncode == 1 and cause in refused.stderr


@pytest.fixture(scope="module")
def laptop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("laptop")
    reads_in(folder / "my reads")
    seq = {"name": "seq", "path": str(reads_in(folder / "seq")), "allowed_groups": ["scientists"]}
    command = ("labrack", "up", "--folder", "my reads")
    with Lab(folder, {"files": {"folders": [seq]}}, command=command) as lab:
        eventually(lambda: "Ctrl-C" in lab.printed)
        yield lab


def on_laptop(test):
    return pytest.mark.heavy(pytest.mark.xdist_group("laptop")(test))


@on_laptop
def test_up_gives_the_folder_to_its_own_user_alone_and_says_where_results_are(laptop):
    me = laptop.user(token=re.search(r"Token: (\S+)", laptop.printed)[1])
    top = me.call("file_list")
    assert top["lab_folders"] == ["/lab/my-reads", "/lab/seq"]
    assert me.call("file_read", path="/lab/my-reads/a.fasta")["content"] == FASTA
    me.result("run_shell", command="cat /lab/my-reads/a.fasta >by_cell")
    me.result("job_submit", command="cat /lab/my-reads/a.fasta >by_job")
    results = Path(re.search(r"Your results are in (.*)", laptop.printed)[1])
    assert [(results / name).read_text() for name in ("by_cell", "by_job")] == [FASTA, FASTA]
    (listed,) = me.call("session_list")["sessions"]
    assert top["folder_on_disk"] == listed["folder_on_disk"] == str(results)

    colleague = laptop.user("colleague", ["scientists", "admin"])
    me.call("session_share", member="user:colleague", role="writer")
    colleague.put("a.txt", b"")
    assert colleague.call("file_list")["lab_folders"] == ["/lab/seq"]
    assert colleague.fails("file_read", path="/lab/my-reads/a.fasta").code == "not_found"
    for tool in ("file_list", "session_list"):
        assert str(laptop.folder) not in str(colleague.call(tool))


@on_laptop
def test_stdio_does_not_drop_a_folder_when_it_joins_a_labrack(laptop):
    for flags in ((), ("--url", laptop.url, "--data-dir=other")):
        refused = laptop.run("stdio", "--folder=seq", *flags, input="")
        assert refused.returncode == 1
        assert f"already running, as one is at {laptop.url}" in refused.stderr


@on_laptop
def test_the_commands_take_lab_paths_and_shared_sessions(laptop, tmp_path):
    def refusal(*words):
        done = laptop.run(*words)
        assert done.returncode == 1 and len(done.stderr.splitlines()) == 1, done
        return done.stderr

    laptop.run("get", "/lab/my-reads/a.fasta", tmp_path, check=True)
    fasta = tmp_path / "a.fasta"
    assert fasta.read_text() == FASTA
    assert "read-only" in refusal("put", fasta, "/lab/my-reads/")
    assert "read-only" in refusal("purge", "/lab/my-reads/a.fasta", "--yes")

    alice = laptop.user("alice", session="rnaseq")
    alice.put("counts.txt", b"7")
    laptop.user("bob")
    bob = ("--session=@alice/rnaseq", f"--token={laptop.token('bob')}")
    alice.call("session_share", member="user:bob", role="reader")
    laptop.run("get", "counts.txt", tmp_path, *bob, check=True)
    assert (tmp_path / "counts.txt").read_text() == "7"
    assert "You are a reader" in refusal("put", fasta, *bob)
    alice.call("session_share", member="user:bob", role="writer")
    laptop.run("put", fasta, *bob, check=True)
    read = laptop.run("call", "file_read", "path=a.fasta", *bob)
    assert json.loads(read.stdout)["content"] == FASTA
    for what in ("counts.txt", "--whole-session"):
        assert "Only the owner" in refusal("purge", what, "--yes", *bob)
    assert alice.get("counts.txt") == b"7"


@pytest.mark.heavy
def test_stdio_reads_its_folders_and_says_where_results_are(tmp_path):
    flags = (f"--folder={reads_in(tmp_path / 'seq')}", f"--folder=old={reads_in(tmp_path / 'b')}")
    with started(tmp_path, "labrack", "stdio", *flags) as user:
        user.result("run_shell", command="cat /lab/seq/a.fasta /lab/old/a.fasta >both")
        assert Path(user.call("file_list")["folder_on_disk"], "both").read_text() == 2 * FASTA


@pytest.mark.heavy
def test_a_server_alone_reads_the_configured_folders(tmp_path):
    seq = {"name": "seq", "path": str(reads_in(tmp_path / "seq")), "allowed_groups": ["genomics"]}
    with started(tmp_path, "labrack-research", LABRACK_FILES_FOLDERS=json.dumps([seq])) as user:
        assert user.call("file_read", path="/lab/seq/a.fasta")["content"] == FASTA


@pytest.mark.heavy
@pytest.mark.as_root
def test_doctor_checks_each_lab_folder(tmp_path):
    reads_in(tmp_path / "open")
    reads_in(tmp_path / "private").chmod(0o700)
    names = ("open", "private", "absent")
    folders = [{"name": name, "path": name, "allowed_groups": ["a"]} for name in names]
    servers = dict.fromkeys(("research", "hpc", "sandbox"), f"{NOWHERE}/mcp")
    report = Lab(tmp_path, {"files": {"folders": folders}, "servers": servers}).run("doctor")
    assert re.findall(r"(\w+) +the lab folder (\w+)", report.stdout) == [
        ("ok", "open"),
        ("missing" if os.geteuid() == 0 else "ok", "private"),
        ("missing", "absent"),
    ]
    assert report.returncode == 1
