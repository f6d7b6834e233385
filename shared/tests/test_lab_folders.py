"""Lab folders, through the common tools."""

import hashlib
import os
import threading

import pytest

from labrack_shared import Conflict, Settings
from labrack_shared.workspace.hashes import QUEUED_BYTES
from labrack_shared.workspace.workspaces import Workspaces

READS = "@r1\nACGT\n+\nIIII\n"


@pytest.fixture
def disk(tmp_path):
    for path, text in {
        "seq/run1/a.fastq": READS,
        "seq/patients/list.csv": "private",
        "genomes/ref.fa": ">ref\nAC\n",
        "secret/s.txt": "private",
    }.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    return tmp_path


@pytest.fixture
def harness(serve, toy_server, disk, request):
    folders = {"seq": "seq", "ref": "genomes", "secret": "secret", "patients": "seq/patients"}
    groups = {"seq": "lab", "ref": "lab", "secret": "pi", "patients": "pi"}
    listed = [
        {"name": name, "path": disk / path, "allowed_groups": [groups[name]]}
        for name, path in folders.items()
    ]
    settings = {"files": {"folders": listed}, **getattr(request, "param", {})}
    return serve(toy_server, data_dir=disk / "seq/data", **settings)


@pytest.fixture
def alice(harness):
    return harness.user("alice", groups=["lab"])


def listed(user, path, **more):
    return {e["path"]: e["type"] for e in user.call("file_list", path=path, **more)["entries"]}


def test_they_are_named_listed_and_read_and_make_no_session(alice):
    assert alice.call("file_list")["lab_folders"] == ["/lab/ref", "/lab/seq"]
    assert list(listed(alice, "/lab")) == ["/lab/ref", "/lab/seq"]
    assert listed(alice, "/lab/seq/", recursive=True) == {
        "/lab/seq/run1": "folder",
        "/lab/seq/run1/a.fastq": "file",
    }
    assert alice.call("file_read", path="/lab/./seq//run1/a.fastq")["content"] == READS
    with alice.files.pinned("/lab/seq/run1/a.fastq") as pinned:
        assert (pinned.name, pinned.read_text()) == ("a.fastq", READS)
    assert alice.fails("file_read", path="/lab/seq").code == "invalid_input"
    assert alice.fails("file_read", path="/lab/seq/run1/a.fastq/x").code == "invalid_input"


def test_they_cannot_be_changed(alice, disk):
    path = "/lab/seq/run1/a.fastq"
    assert alice.fails("file_write", path=path, content="").code == "forbidden"
    for tool in ("file_delete", "file_restore", "file_upload_link"):
        assert alice.fails(tool, path=path).code == "forbidden"
    assert (disk / "seq/run1/a.fastq").read_text() == READS
    assert alice.call("session_list")["sessions"] == []


def test_others_folders_and_labracks_data_look_like_nothing(harness, alice):
    def refusal(user, path, name):
        return str(user.fails("file_list", path=path.format(name))).replace(name, "")

    bob = harness.user("bob")
    assert "lab_folders" not in bob.call("file_list")
    assert bob.fails("file_list", path="/lab").code == "not_found"
    assert refusal(bob, "/lab/{}", "seq") == refusal(bob, "/lab/{}", "nothing")
    assert refusal(alice, "/lab/{}/s.txt", "secret") == refusal(alice, "/lab/{}/s.txt", "nothing")
    for name in ("patients", "data"):
        assert refusal(alice, "/lab/seq/{}", name) == refusal(alice, "/lab/seq/{}", "nothing")
    assert alice.fails("file_read", path="/lab/seq/../../etc/passwd").code == "outside_session"
    pi = harness.user("carol", groups=["lab", "pi"])
    assert pi.call("file_read", path="/lab/seq/patients/list.csv")["content"] == "private"


def test_links_work_within_the_callers_folders(harness, alice, disk):
    links = {
        "relative": "run1/a.fastq",
        "absolute": disk / "genomes/ref.fa",
        "across": "../genomes",
        "circle": ".",
        "others": "../secret/s.txt",
        "nested": "patients/list.csv",
        "keys": "data",
        "system": "/etc/passwd",
        "nowhere": "/no/such/file",
    }
    for name, target in links.items():
        (disk / "seq" / name).symlink_to(target)
    os.mkfifo(disk / "seq/pipe")
    found = listed(alice, "/lab/seq", recursive=True)
    assert sorted(path[9:] for path, kind in found.items() if kind == "file") == [
        "absolute",
        "across/ref.fa",
        "relative",
        "run1/a.fastq",
    ]
    assert alice.call("file_read", path="/lab/seq/across/ref.fa")["content"] == ">ref\nAC\n"
    for name in ("others", "nested", "keys", "system", "nowhere"):
        assert found[f"/lab/seq/{name}"] == "link"
        assert alice.fails("file_read", path=f"/lab/seq/{name}").code == "outside_session"
    assert alice.fails("file_read", path="/lab/seq/pipe").code == "invalid_input"
    pi = harness.user("carol", groups=["lab", "pi"])
    assert pi.call("file_read", path="/lab/seq/others")["content"] == "private"


def test_a_folder_whose_disk_is_gone_says_so(alice, disk):
    (disk / "genomes").rename(disk / "unmounted")
    assert alice.fails("file_list", path="/lab/ref").code == "unavailable"
    assert list(listed(alice, "/lab")) == ["/lab/ref", "/lab/seq"]


def test_a_large_folder_has_pages(alice, disk):
    names = [f"{number:04}.fastq" for number in range(300)]
    for name in names:
        (disk / "genomes" / name).touch()
    paths, offset = [], 0
    while offset is not None:
        page = alice.call("file_list", path="/lab/ref", offset=offset)
        paths += [entry["path"] for entry in page["entries"]]
        offset = page.get("next_offset")
    assert paths == [f"/lab/ref/{name}" for name in [*names, "ref.fa"]]


def test_a_step_names_its_lab_inputs_and_hashes_only_small_ones(harness, alice, disk):
    with (disk / "seq/huge.bam").open("wb") as huge:
        huge.truncate(50 * 10**9)
    workspace = Workspaces(harness.settings).open(alice.caller, "write", tool="test")
    for path in ("/lab/seq/huge.bam", "/lab/seq/run1/a.fastq"):
        workspace.files.open(path).close()
    workspace.step.finish()
    (step,) = workspace.history.steps()
    assert [(file.path, file.size, file.sha256) for file in step.inputs] == [
        ("/lab/seq/huge.bam", 50 * 10**9, None),
        ("/lab/seq/run1/a.fastq", len(READS), hashlib.sha256(READS.encode()).hexdigest()),
    ]
    assert alice.call("session_list")["used_bytes"] < 10**6


def test_a_lab_disk_is_read_only_by_the_thread_of_its_call(harness, alice, disk, monkeypatch):
    """It may hang, and the threads that hash large files serve all users."""
    (large := disk / "seq/large.bam").write_bytes(content := b"L" * QUEUED_BYTES)
    threads, pread = set(), os.pread

    def watched(descriptor, *place):
        if os.path.samestat(os.fstat(descriptor), large.stat()):
            threads.add(threading.current_thread())
        return pread(descriptor, *place)

    monkeypatch.setattr(os, "pread", watched)
    workspace = Workspaces(harness.settings).open(alice.caller, "write", tool="test")
    workspace.files.open("/lab/seq/large.bam").close()
    workspace.step.finish()
    assert workspace.history.steps()[0].inputs[0].sha256 == hashlib.sha256(content).hexdigest()
    assert threads == {threading.current_thread()}


def test_sharing_a_session_lends_no_lab_folder(harness, alice):
    bob = harness.user("bob", "@alice/default")
    for role in ("reader", "writer"):
        alice.call("session_share", member="user:bob", role=role)
        assert "lab_folders" not in bob.call("file_list")
        assert bob.fails("file_read", path="/lab/ref/ref.fa").code == "not_found"


@pytest.mark.parametrize("harness", [{"jobs": {"after_seconds": 0.3}}], indirect=True)
def test_a_reply_is_kept_from_members_who_lack_its_callers_folders(harness, alice, disk):
    bob, carol = harness.user("bob"), harness.user("carol", groups=["lab"])
    long = {"text": "/lab/ref/ref.fa " + "x" * 20_000}
    alice.call("session_share", member="user:carol", role="reader")
    assert "full_result" in alice.call("echo", **long)["truncated"]
    alice.call("session_share", member="user:bob", role="reader")
    assert "member" in alice.call("echo", **long)["truncated"]["not_saved"]

    job = alice.call("slow_in_thread")["job_id"]
    alice.files.save("go", "")
    assert carol.wait(job)["result"] == {"answer": 42}
    status = bob.call("job_status", job_id=job)
    assert (status["state"], "result" in status, "note" in status) == ("succeeded", False, True)


def test_an_error_that_may_quote_a_lab_file_stays_out_of_the_history(harness, alice, disk):
    (disk / "seq/paper.pdf").write_text("%PDF-")
    alice.files.save("a", "")
    alice.fails("file_read", path="/lab/seq/paper.pdf")
    (step,) = Workspaces(harness.settings).open(alice.caller, "read").history.steps()
    assert step.error == "It ended with the error invalid_input."


def test_paths_as_users_give_them(alice, disk):
    (disk / "seq" / os.fsdecode(b"M\xfcller.txt")).write_text("text")
    assert "/lab/seq/M?ller.txt" in listed(alice, "/lab/seq")
    assert alice.call("file_read", path="/lab/seq/M?ller.txt")["content"] == "text"
    assert "two readings" in alice.fails("file_read", path="/lab/seq/run1/../a").message
    on_disk = alice.fails("file_read", path=str(disk / "genomes/ref.fa"))
    assert on_disk.next_step == f"{disk}/genomes is /lab/ref here."
    assert "slash" in alice.fails("file_read", path="lab/ref/ref.fa").next_step


def test_a_closed_folder_is_named(alice, disk):
    if os.geteuid() == 0:
        pytest.skip("No folder is closed to root")
    (disk / "seq/run1").chmod(0o644)
    try:
        assert listed(alice, "/lab/seq", recursive=True) == {"/lab/seq/run1": "unreadable"}
        assert alice.fails("file_list", path="/lab/seq/run1").code == "forbidden"
        assert "permissions" in alice.call("file_copy", path="/lab/seq")["skipped"][0]["reason"]
    finally:
        (disk / "seq/run1").chmod(0o755)


def test_a_job_refuses_a_lab_input_that_changed_after_its_submission(harness, alice, disk):
    workspace = Workspaces(harness.settings).open(alice.caller, "write")
    version = "_".join(map(str, workspace.files.stat("/lab/ref/ref.fa").version))
    workspace.step.expected = {"/lab/ref/ref.fa": version}
    workspace.files.open("/lab/ref/ref.fa").close()
    (disk / "genomes/ref.fa").write_text(">other\nGG\n")
    with pytest.raises(Conflict, match="changed after the job was submitted"):
        workspace.files.open("/lab/ref/ref.fa")


@pytest.mark.parametrize("names", [["a", "a"], ["a/b"], [".."], [""]])
def test_a_bad_name_stops_the_start(names):
    folders = [{"name": name, "path": "/srv", "allowed_groups": ["lab"]} for name in names]
    with pytest.raises(ValueError, match="name"):
        Settings.model_validate({"files": {"folders": folders}})
