"""Versions through the tools. `run_python` here is a stand-in for the sandbox."""

import hashlib
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import test_history_tools

from labrack_shared import Conflict, NotFound
from labrack_shared.errors import Cancelled
from labrack_shared.serving import ToolServer
from labrack_shared.workspace import deleting, stopping
from labrack_shared.workspace.housekeeping import Housekeeping
from labrack_shared.workspace.steps import UPLOAD
from labrack_shared.workspace.workspaces import Workspaces

pytestmark = pytest.mark.as_root  # Root gives a session's files to the sandbox's user.

KB = 1024


@pytest.fixture
def toy_server(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    return ToolServer("toy", test_history_tools)


def sha(content):
    return hashlib.sha256(content).hexdigest()


def workspaces_of(user):
    return Workspaces(user.harness.settings)


def store_of(user):
    return workspaces_of(user).versions_of(user.caller.user_id)


def upload(user, path, content):
    workspace = workspaces_of(user).open(user.caller, "write", tool=UPLOAD)
    workspace.files.save(path, content)
    workspace.step.finish()


def compute(user, path, content, reads=()):
    code = f"with open({path!r}, 'wb') as file: file.write({content[:1]} * {len(content)})"
    return user.call("run_python", code=code, opens=list(reads), interpreter=os.urandom(4).hex())


def write(user, path, text):
    return user.call("file_write", path=path, content=text)


def tree(user):
    paths = [entry.path for entry in user.files.walk() if entry.kind == "file"]
    return {path: (user.files.root / path).read_bytes() for path in paths}


def deleted(user):
    return [entry["path"] for entry in user.call("file_list", deleted=True)["entries"]]


def test_an_overwritten_upload_comes_back_and_the_restore_can_be_undone(alice):
    upload(alice, "plate.csv", b"only copy")
    assert write(alice, "plate.csv", "oops")["undo"] == (
        "Replaced 'plate.csv'. file_restore(path) brings a file or a folder back; "
        "versions are kept for 30 days."
    )
    alice.harness.restart()
    new, old = alice.call("file_versions", path="plate.csv")["versions"]
    assert new == {"version": 2, "sha256": sha(b"oops"), "size": 4, "step": 2, "current": True}
    assert old.pop("replaced_at")
    assert old == {"version": 1, "sha256": sha(b"only copy"), "size": 9, "step": 1} | {
        "ended_by_step": 2
    }
    assert "Replaced 'plate.csv'" in alice.call("file_restore", path="plate.csv")["undo"]
    assert tree(alice) == {"plate.csv": b"only copy"}
    history = alice.call("file_read", path="plate.csv", history=True)
    assert [step["tool"] for step in history["steps"]] == ["file_restore", "upload"]
    alice.call("file_restore", path="plate.csv")
    assert tree(alice) == {"plate.csv": b"oops"}
    alice.call("file_restore", path="plate.csv", version=1)
    assert tree(alice) == {"plate.csv": b"only copy"}


def test_a_reply_says_nothing_where_nothing_was_lost(alice):
    assert "undo" not in write(alice, "a", "same")
    assert "undo" not in write(alice, "a", "same")
    assert alice.call("file_versions", path="a")["total"] == 1
    assert alice.fails("file_restore", path="a").code == "not_found"


def test_a_failed_call_says_what_it_replaced(alice):
    upload(alice, "a", b"x")
    failure = alice.fails("join", paths=["a", "a"], to="a", fail=True)
    assert failure.reply["undo"].startswith("Replaced 'a'.")


def test_a_deleted_folder_is_listed_and_restored(alice):
    files = {"d/a": b"a", "d/e/b": b"b", "d/empty": b"", "other": b"o"}
    for path, content in files.items():
        upload(alice, path, content)
    upload(alice, "d/unwanted", b"u")
    alice.call("file_delete", path="d/unwanted")
    assert alice.call("file_delete", path="d")["undo"].startswith("Deleted 'd/")
    assert deleted(alice) == ["d/a", "d/e/b", "d/empty", "d/unwanted"]
    versions = alice.call("file_versions", path="d/e")["versions"]
    assert [(version["path"], version["ended_by_step"]) for version in versions] == [("d/e/b", 7)]
    assert alice.call("file_restore", path="d")["restored"] == ["d/a", "d/e/b", "d/empty"]
    assert (tree(alice), deleted(alice)) == (files, ["d/unwanted"])


def test_a_session_can_be_put_back_as_it_was_before_each_step(alice):
    changes = [
        lambda: write(alice, "a", "1"),
        lambda: write(alice, "d/b", "1"),
        lambda: write(alice, "a", "2"),
        lambda: alice.call("file_delete", path="d"),
        lambda: write(alice, "d", "now a file"),
        lambda: alice.call("run_python", code="import os; os.rename('a', 'c')"),
    ]
    before = []
    for change in changes:
        before.append(tree(alice))
        change()
    last = tree(alice)
    for number in (4, 6, 1, 3, 5, 2):
        alice.call("file_restore", path="", before_step=number)
        assert tree(alice) == before[number - 1]
    alice.call("file_restore", path="", before_step=len(changes) + 1)
    assert tree(alice) == last


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"path": "typo"}, "not_found"),
        ({"path": "typo", "before_step": 1}, "not_found"),
        ({"path": "a", "version": 3}, "not_found"),
        ({"path": "a", "version": 0}, "invalid_input"),
        ({"path": "a", "before_step": 3}, "invalid_input"),
        ({"path": "a", "version": 1, "before_step": 1}, "invalid_input"),
        ({"path": "../a"}, "outside_session"),
    ],
)
def test_a_wrong_restore_changes_nothing(alice, arguments, code):
    write(alice, "a", "1")
    write(alice, "a", "2")
    assert alice.fails("file_restore", **arguments).code == code
    assert tree(alice) == {"a": b"2"}


def test_versions_belong_to_their_session(alice, harness):
    write(alice, "a", "secret")
    alice.call("file_delete", path="a")
    for other in (harness.user("bob"), alice.in_session("other")):
        assert deleted(other) == []
        assert other.fails("file_versions", path="a").code == "not_found"
        assert other.fails("file_restore", path="a").code == "not_found"


def test_a_damaged_version_is_not_restored(alice):
    write(alice, "a", "1")
    write(alice, "a", "2")
    (store_of(alice).folder / sha(b"1")).write_text("x")
    assert "damaged" in alice.fails("file_restore", path="a").message
    assert tree(alice) == {"a": b"2"}


def test_equal_content_is_stored_once_by_no_copy_and_outside_the_quota(serve, toy_server):
    alice = serve(toy_server, files={"quota": "3MB"}).user()
    large, inodes = os.urandom(2_000_000), []
    for user, path in ((alice, "a"), (alice, "b"), (alice.in_session("other"), "a")):
        upload(user, path, large)
        inodes.append(user.files.stat(path).version[0])
        user.call("file_delete", path=path)
    store = store_of(alice)
    assert list(store.sizes()) == [sha(large)]
    assert store.status(sha(large)).st_ino == inodes[0]
    alice.call("file_restore", path="a")
    assert alice.fails("file_restore", path="b").code == "quota_exceeded"


def test_scratch_goes_first_then_inputs_then_uploads(serve, toy_server):
    alice = serve(toy_server, versions={"allowance": 350 * KB}).user()
    upload(alice, "upload", b"u" * 100 * KB)
    compute(alice, "input", b"i" * 100 * KB)
    compute(alice, "result", b"r", reads=["input"])
    for name in "123":
        compute(alice, f"scratch{name}", name.encode() * 100 * KB)
    for name in "abc":
        upload(alice, f"upload-{name}", name.encode() * 100 * KB)

    def after_deleting(path):
        return alice.call("file_delete", path=path)["undo"], deleted(alice)

    for path in ("upload", "input", "scratch1"):
        after_deleting(path)
    assert after_deleting("scratch2")[1] == ["input", "scratch2", "upload"]
    assert after_deleting("upload-a")[1] == ["input", "upload", "upload-a"]
    note, left = after_deleting("scratch3")
    assert note.endswith("No version of 'scratch3' could be kept: that cannot be undone.")
    assert left == ["input", "upload", "upload-a"]
    assert after_deleting("upload-b")[1] == ["upload", "upload-a", "upload-b"]
    assert after_deleting("upload-c")[1] == ["upload-a", "upload-b", "upload-c"]
    assert "kept no longer" in alice.fails("file_restore", path="upload").message


def test_an_upload_too_large_to_keep_stays_until_a_person_purges_it(serve, toy_server):
    alice = serve(toy_server, versions={"allowance": 50 * KB}).user()
    write(alice, "kept", "1")
    alice.call("file_delete", path="kept")
    upload(alice, "d/large", bytes(100 * KB))
    for tool, arguments in [
        ("file_delete", {"path": "d"}),
        ("file_write", {"path": "d/large", "content": ""}),
        ("session_close", {"delete_files": True}),
    ]:
        failure = alice.fails(tool, **arguments)
        assert (failure.code, "left as it is" in failure.message) == ("quota_exceeded", True)
    assert (tree(alice), deleted(alice)) == ({"d/large": bytes(100 * KB)}, ["kept"])
    deleting.purge_path(workspaces_of(alice), alice.caller, "d", delete=True)
    assert (tree(alice), deleted(alice)) == ({}, ["kept"])


def test_a_restore_does_not_push_out_what_it_restores(serve, toy_server):
    alice = serve(toy_server, versions={"allowance": 100 * KB}).user()
    upload(alice, "old", b"a" * 60 * KB)
    alice.call("file_delete", path="old")
    upload(alice, "new", b"b" * 60 * KB)
    alice.call("file_restore", path="", before_step=2)
    assert (tree(alice), deleted(alice)) == ({"old": b"a" * 60 * KB}, ["new"])


def test_asking_whether_a_session_can_be_kept_takes_no_room(serve, toy_server):
    """On a full disk, making a folder would stop the deletion that is to free it."""
    alice = serve(toy_server, versions={"allowance": 50 * KB}).user()
    upload(alice, "go", bytes(100 * KB))
    job_id = alice.call("durably", path="go", to="made")["job_id"]
    assert alice.wait(job_id)["state"] == "succeeded"
    assert alice.fails("session_close", delete_files=True).code == "quota_exceeded"
    job = workspaces_of(alice).open(alice.caller, "read").jobs.find(job_id)
    assert not (job.folder / "work").exists()


def test_with_no_allowance_each_reply_says_that_nothing_is_kept(serve, toy_server):
    alice = serve(toy_server, versions={"allowance": 0}).user()
    upload(alice, "a", b"1")
    assert "No version of 'a' could be kept" in write(alice, "a", "2")["undo"]
    assert "cannot be undone" in alice.call("session_close", delete_files=True)["undo"]


def test_purging_removes_one_paths_versions_and_no_others(alice):
    for path, contents in {"d/a": ["secret", "shared", "now"], "b": ["shared", "now"]}.items():
        for content in contents:
            write(alice, path, content)
    deleting.purge_path(workspaces_of(alice), alice.caller, "d")
    assert list(store_of(alice).sizes()) == [sha(b"shared")]
    assert [v["version"] for v in alice.call("file_versions", path="d/a")["versions"]] == [3]
    assert alice.fails("file_restore", path="d/a").code == "not_found"
    assert alice.call("file_restore", path="b")["restored"] == ["b"]


def test_versions_and_deleted_sessions_go_after_thirty_days(alice, monkeypatch):
    write(alice, "a", "1")
    alice.call("file_delete", path="a")
    write(alice.in_session("gone"), "b", "2")
    alice.in_session("gone").call("session_close", delete_files=True)
    workspaces, now = workspaces_of(alice), time.time
    for days, count in ((29.9, 1), (30.1, 0)):
        monkeypatch.setattr(time, "time", lambda days=days: now() + days * 86400)
        assert len(deleted(alice)) == count
        Housekeeping(workspaces).sweep_versions()
        assert len(store_of(alice).sizes()) == count
        assert len(list(alice.harness.settings.data_dir.glob("deleted_sessions/*/*"))) == count


def test_a_deleted_session_comes_back_with_its_history_and_versions(alice):
    upload(alice, "a", b"1")
    write(alice, "a", "2")
    assert "session_restore" in alice.call("session_close", delete_files=True)["undo"]
    (listed,) = alice.call("session_list")["deleted_sessions"]
    assert (listed["session_id"], tree(alice)) == ("default", {})
    assert alice.harness.user("bob").fails("session_restore").code == "not_found"
    assert alice.call("session_restore")["session_id"] == "default"
    assert alice.call("file_read", path="a", history=True)["made_by"] == 2
    alice.call("file_restore", path="a")
    assert tree(alice) == {"a": b"1"}
    assert "deleted_sessions" not in alice.call("session_list")


def test_late_work_of_a_deleted_session_does_not_reach_the_next_of_that_name(alice):
    write(alice, "a", "first")
    late = workspaces_of(alice).open(alice.caller, "write", tool=UPLOAD)
    late.files.open("a").close()
    alice.call("session_close", delete_files=True)
    write(alice, "a", "second")
    with pytest.raises(Cancelled, match="session was deleted"):
        late.files.save("a", "late")
    late.step.finish()
    assert (tree(alice), len(late.history.steps())) == ({"a": b"second"}, 1)


def test_a_session_whose_name_is_in_use_again_comes_back_beside_it(alice):
    write(alice, "a", "first")
    alice.call("session_close", delete_files=True)
    write(alice, "a", "second")
    assert alice.call("session_restore")["session_id"] == "default-restored"
    assert tree(alice) == {"a": b"second"}
    assert tree(alice.in_session("default-restored")) == {"a": b"first"}


def test_a_deleted_session_gives_up_its_scratch_before_any_upload_goes(serve, toy_server):
    alice = serve(toy_server, versions={"allowance": 400 * KB}).user()
    old = alice.in_session("old")
    upload(old, "upload", b"u" * 100 * KB)
    compute(old, "scratch", b"s" * 200 * KB)
    old.call("session_close", delete_files=True)
    upload(alice, "a", b"a" * 200 * KB)
    alice.call("file_delete", path="a")
    assert deleted(alice) == ["a"]
    assert old.call("session_restore")["not_kept"] == ["scratch"]
    assert list(tree(old)) == ["upload"]


@pytest.mark.parametrize("rest", ["records", "sparse result"])
def test_a_session_is_not_deleted_if_its_upload_could_not_come_back(serve, toy_server, rest):
    alice = serve(toy_server, versions={"allowance": 400 * KB}).user()
    upload(alice, "upload", b"u" * 300 * KB)
    session = workspaces_of(alice).open(alice.caller, "read").session
    if rest == "records":
        session.folder("index").write_bytes(b"i" * 200 * KB)
    else:
        upload(alice, "second", b"v" * 200 * KB)
        alice.call("run_python", code="with open('sparse', 'w') as f: f.truncate(3 * 10**6)")
    generation = session.marker.generation()
    assert "left as it is" in alice.fails("session_close", delete_files=True).message
    assert session.marker.generation() == generation
    assert tree(alice)["upload"] == b"u" * 300 * KB


def test_deleting_a_session_names_the_results_that_do_not_fit(serve, toy_server):
    alice = serve(toy_server, versions={"allowance": 400 * KB}).user()
    upload(alice, "upload", b"u" * 100 * KB)
    compute(alice, "result", b"r" * 500 * KB)
    assert alice.call("session_close", delete_files=True)["undo"] == (
        "Deleted the session. session_restore brings it back for 30 days. "
        "No version of 'result' could be kept: that cannot be undone."
    )
    deleting.purge_path(workspaces_of(alice), alice.caller, "")  # It sweeps.
    assert alice.call("session_restore")["not_kept"] == ["result"]
    assert list(tree(alice)) == ["upload"]


@pytest.mark.parametrize(("kilobytes", "lost"), [(200, "'simulation'"), (396, "It")])
def test_a_session_of_results_never_pushes_out_an_upload(serve, toy_server, kilobytes, lost):
    alice = serve(toy_server, versions={"allowance": 400 * KB}).user()
    upload(alice, "plate", b"u" * kilobytes * KB)
    write(alice, "plate", "oops")
    scratch = alice.in_session("scratch")
    compute(scratch, "simulation", b"s" * 300 * KB)
    compute(scratch, "summary", b"n", reads=["simulation"])
    note = scratch.call("session_close", delete_files=True)["undo"]
    assert f"{lost} could" in note and note.endswith("that cannot be undone.")
    assert ("deleted_sessions" in alice.call("session_list")) == (lost != "It")
    alice.call("file_restore", path="plate")
    assert tree(alice) == {"plate": b"u" * kilobytes * KB}


@pytest.mark.parametrize("since", ["restored", "backed up", "in a read-only folder"])
def test_a_result_is_still_one_when_its_session_is_deleted(serve, toy_server, since):
    alice = serve(toy_server, versions={"allowance": 700 * KB}).user()
    scratch = alice.in_session("scratch")
    compute(scratch, "result", b"s" * 400 * KB)
    result = scratch.files.root / "result"
    if since == "restored":
        scratch.call("file_delete", path="result")
        scratch.call("file_restore", path="result")
    elif since == "backed up":
        Path(shutil.copy2(result, result.with_name("copy"))).replace(result)
    else:
        (folder := result.with_name("folder")).mkdir()
        result.rename(folder / "result")
        folder.chmod(0o555)
    upload(alice, "plate", b"u" * 400 * KB)
    write(alice, "plate", "oops")
    assert "result' could be kept" in scratch.call("session_close", delete_files=True)["undo"]
    assert alice.call("file_restore", path="plate")["restored"] == ["plate"]
    scratch.call("session_restore")
    assert tree(scratch) == {}


def test_the_second_of_two_deletions_claims_no_loss(alice):
    write(alice, "a", "1")
    second = workspaces_of(alice).open(alice.caller, "write").session
    alice.call("session_close", delete_files=True)
    write(alice, "a", "of the next session")
    with pytest.raises(NotFound, match="Another call has just deleted"):
        deleting.delete_session(workspaces_of(alice), second)
    assert list(tree(alice)) == ["a"]


def test_a_call_that_hangs_does_not_keep_its_session_from_being_deleted(alice, monkeypatch):
    monkeypatch.setattr(stopping, "GRACE_SECONDS", 0.1)
    write(alice, "a", "1")
    with workspaces_of(alice).open(alice.caller, "write").session.running.joined():
        assert "session_restore" in alice.call("session_close", delete_files=True)["undo"]


def test_an_older_deleted_session_loses_only_what_does_not_fit(serve, toy_server):
    alice = serve(toy_server, versions={"allowance": 500 * KB}).user()
    for name in ("old", "new"):
        upload(user := alice.in_session(name), "reference", b"r" * 300 * KB)
        upload(user, "note", name.encode())
        user.call("session_close", delete_files=True)
    assert alice.in_session("old").call("session_restore")["not_kept"] == ["reference"]
    assert tree(alice.in_session("old")) == {"note": b"old"}
    assert "not_kept" not in alice.in_session("new").call("session_restore")


def test_a_deleted_session_ranks_with_the_uploads_among_its_versions(serve, toy_server):
    alice = serve(toy_server, versions={"allowance": 400 * KB}).user()
    upload(old := alice.in_session("old"), "plate", b"u" * 100 * KB)
    old.call("file_delete", path="plate")
    old.call("session_close", delete_files=True)
    write(alice, "typed", "t" * 296 * KB)
    assert "cannot be undone" in alice.call("file_delete", path="typed")["undo"]
    old.call("session_restore")
    assert old.call("file_restore", path="plate")["restored"] == ["plate"]


def test_purging_a_session_or_removing_a_user_leaves_no_content(alice):
    for name in ("live", "deleted", "last"):
        for text in ("old", "new"):
            write(alice.in_session(name), "a", f"needle {name} {text}")
    alice.in_session("deleted").call("session_close", delete_files=True)
    workspaces, user_id = workspaces_of(alice), alice.caller.user_id

    def left():
        files = (path for path in alice.harness.settings.data_dir.rglob("*") if path.is_file())
        return {text.split()[1] for text in map(Path.read_bytes, files) if b"needle" in text}

    deleting.purge_session(workspaces, *workspaces.deleted_sessions_of(user_id))
    assert left() == {b"live", b"last"}
    deleting.purge_session(
        workspaces, workspaces.open(alice.in_session("live").caller, "read").session
    )
    assert left() == {b"last"}
    alice.in_session("last").call("session_close", delete_files=True)
    deleting.delete_user(workspaces, user_id)
    assert left() == set()


def test_of_many_that_claim_a_name_one_gets_it(alice, tmp_path):
    def claim(number):
        (source := tmp_path / str(number)).write_text(str(number))
        try:
            return alice.files.copy_in(source, "name", replace=False) and str(number).encode()
        except Conflict:
            return None

    alice.call("file_list")
    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(claim, range(16)))
    assert tree(alice) == {"name": winner}
