"""file_copy, and histories and exports that reach beyond one session.

The `run_python` here is a stand-in for the sandbox, and all data is synthetic.
"""

import json
import os
import zipfile

import pytest
import test_history_tools

from labrack_shared import ToolCallLog
from labrack_shared.serving import ToolServer
from labrack_shared.testing.harness import Harness
from labrack_shared.workspace import deleting
from labrack_shared.workspace.ranks import Rank, Ranks
from labrack_shared.workspace.workspaces import Workspaces

SERVER = ToolServer("toy", test_history_tools)


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    return tmp_path_factory.mktemp("sequencing")


@pytest.fixture(scope="module")
def harness(tmp_path_factory, disk):
    folders = [{"name": "seq", "path": disk, "allowed_groups": ["seq"]}]
    settings = {"files": {"folders": folders, "quota": "2MB"}, "versions": {"allowance": "500kB"}}
    with Harness(SERVER, data_dir=tmp_path_factory.mktemp("data"), **settings) as harness:
        yield harness


@pytest.fixture
def alice(harness):
    return harness.user(f"alice{os.urandom(4).hex()}", "a", groups=["seq"])


@pytest.fixture
def bob(harness):
    return harness.user(f"bob{os.urandom(4).hex()}")


def share(owner, member, role):
    reply = owner.call("session_share", member=f"user:{member.caller.name}", role=role)
    return member.in_session(reply["address"])


def write(user, **contents):
    for path, content in contents.items():
        user.call("file_write", path=path, content=content)


def upload(user, path, content):
    workspace = Workspaces(user.harness.settings).open(user.caller, "write", tool="upload")
    workspace.files.save(path, content)
    workspace.step.finish()


def session_of(user):
    return Workspaces(user.harness.settings).open(user.caller, "read").viewed


def tree(user):
    root = session_of(user).files.root
    return {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}


def history(user, path):
    return user.call("file_read", path=path, history=True)


def tools(user, path):
    return [(step["tool"], step.get("ran_in")) for step in history(user, path)["steps"]]


def changed(user, path):
    return [each["path"] for each in history(user, path).get("changed_inputs", [])]


def analyse(user):
    upload(user, "in", "raw")
    user.call("run_python", code="from pathlib import Path; text = Path('in').read_text()")
    user.call("run_python", code="Path('out').write_text(text.upper())")


@pytest.mark.parametrize(
    ("path", "to", "made"),
    [
        ("d/x", "y", {"y"}),
        ("d/x", "new/", {"new/x"}),
        ("d/x", "e", {"e/x"}),
        ("d/x", ".", {"x"}),
        ("d", "new", {"new/x"}),
        ("d/", "e", {"e/d/x"}),
    ],
)
def test_to_is_a_new_path_or_a_folder(alice, path, to, made):
    write(alice, **{"d/x": "x", "e/z": "z"})
    alice.call("file_copy", path=path, to=to)
    assert tree(alice) == {"d/x": "x", "e/z": "z"} | dict.fromkeys(made, "x")


def test_what_is_refused_changes_nothing(alice, disk):
    write(alice, **{"d/d/x": "1", "f": "2", "e/d": "3", "g/f/h": "4"})
    (disk / "r").write_text("lab")
    before = tree(alice)
    for code, arguments in [
        ("invalid_input", {"path": "f"}),
        ("invalid_input", {"path": "f", "to": "./f"}),
        ("invalid_input", {"path": "f", "to": "."}),
        ("invalid_input", {"path": "d", "to": "d/d"}),
        ("invalid_input", {"path": ".", "to": "backup"}),
        ("invalid_input", {"path": "d", "to": "f/"}),
        ("invalid_input", {"path": "d", "to": "f/below"}),
        ("conflict", {"path": "d", "to": "f"}),
        ("conflict", {"path": "d", "to": "e"}),
        ("conflict", {"path": "f", "to": "g"}),
        ("forbidden", {"path": "f", "to": "/lab/seq/f"}),
        ("forbidden", {"path": "/lab/seq/r"}),
        ("outside_session", {"path": "f", "to": "../f"}),
        ("outside_session", {"path": "f", "to": "/own/f"}),
        ("outside_session", {"path": "/sessions/b/f", "to": "x"}),
        ("not_found", {"path": "absent", "to_session": "never"}),
        ("not_found", {"path": "f", "to_session": "@nobody/a"}),
    ]:
        assert alice.fails("file_copy", **arguments, move=True).code == code, arguments
    assert tree(alice) == before
    assert not session_of(alice.in_session("never")).exists


def test_a_copy_keeps_its_history_when_the_source_is_gone(alice):
    analyse(alice)
    other = alice.in_session("b")
    write(other, first="1")
    assert alice.call("file_copy", path="out", to_session="b")["steps_brought"] == 3
    assert "steps_brought" not in alice.call("file_copy", path="out", to="twin", to_session="b")
    alice.call("session_close", delete_files=True)
    behind = [("run_python", "a"), ("run_python", "a"), ("upload", "a")]
    assert tools(other, "out") == tools(other, "twin") == [("file_copy", None), *behind]
    told = history(other, "out")
    assert [step["step"] for step in told["steps"]] == [5, 4, 3, 2]
    assert told["steps"][1]["arguments"]["code"] == "Path('out').write_text(text.upper())"
    assert [(f["path"], f["tool"]) for f in told["origins"]] == [("/sessions/a/in", "upload")]
    assert (told["out_of_date"], history(other, "first")["made_by"]) == (False, 1)
    assert [v["step"] for v in other.call("file_versions", path="out")["versions"]] == [5]
    assert "ran in the session 'a'" in other.fails("file_restore", path="", before_step=3).message
    reply = other.call("file_restore", path="", before_step=1)
    assert (reply["removed"], "not_restored" in reply) == (["first", "out", "twin"], False)


def test_a_history_goes_through_several_sessions_and_back(alice):
    analyse(alice)
    b = alice.in_session("b")
    alice.call("file_copy", path="out", to_session="b")
    b.call("join", paths=["out"], to="joined")
    assert b.call("file_copy", path="joined", to_session="a")["steps_brought"] == 2
    own = [("run_python", None), ("run_python", None), ("upload", None)]
    assert tools(alice, "joined") == [("file_copy", None), ("join", "b"), ("file_copy", "b"), *own]
    upload(alice, "in", "corrected")
    assert changed(alice, "joined") == ["in"]


def test_each_file_of_a_folder_names_only_its_own_source(alice):
    write(alice, **{"d/x": "same", "d/y": "same", "d/z": "z"})
    alice.call("file_copy", path="d", to="e")
    alice.call("file_copy", path="e/x", to_session="b")
    alice.call("file_copy", path="e/y", to_session="b")
    steps = history(alice.in_session("b"), "e/y")["steps"]
    inputs = [[file["path"] for file in step.get("inputs", [])] for step in steps]
    assert sorted(inputs) == [[], ["/sessions/a/d/y"], ["/sessions/a/e/y"]]
    assert "d/z" not in str(session_of(alice.in_session("b")).history.steps())


def test_a_copied_result_is_judged_by_its_inputs(alice):
    analyse(alice)
    b, c = alice.in_session("b"), alice.in_session("c")
    alice.call("file_copy", path=".", to_session="b")
    alice.call("file_copy", path="in", to="backup")
    upload(alice, "in", "corrected")
    assert changed(b, "out") == changed(alice, "backup") == []
    alice.call("file_copy", path="out", to_session="c")
    assert changed(c, "out") == ["/sessions/a/in"]
    alice.call("join", paths=["in"], to="new")
    alice.call("file_copy", path="new", to_session="b")
    assert changed(b, "new") == []  # The copy of `in` there is older than what it read.
    write(b, **{"in": "other"})
    assert changed(b, "out") == ["in"]


@pytest.mark.parametrize("where", [{"to": "moved"}, {"to": "moved", "to_session": "b"}])
def test_a_move_takes_no_room_and_can_be_undone(alice, where):
    upload(alice, "d/big", "old")
    upload(alice, "d/big", "x" * 600_000)
    upload(alice, "filler", "y" * 1_000_000)
    inode = (session_of(alice).files.root / "d/big").stat().st_ino
    assert alice.fails("file_copy", path="d", **where).code == "quota_exceeded"
    reply = alice.call("file_copy", path="d", move=True, **where)
    assert reply["undo"] == "file_restore(path='d', session='a') brings back what was moved."
    there = alice.in_session(where.get("to_session", "a"))
    moved = (session_of(there).files.root / "moved/big").stat()
    assert (moved.st_ino, moved.st_nlink, alice.files.exists("d")) == (inode, 1, False)
    assert history(there, "moved/big")["origins"][0]["tool"] == "upload"
    version = f"{inode}_{moved.st_size}_{moved.st_mtime_ns}"
    assert Ranks(session_of(there)).of(version) == Rank.UPLOAD
    sizes = [v["size"] for v in alice.call("file_versions", path="d/big")["versions"]]
    assert sizes == [600_000, 3]
    there.call("file_copy", path="moved", to="further", to_session="c", move=True)
    alice.call("file_copy", path="filler", to_session="c", move=True)
    deleting.purge_path(
        Workspaces(alice.harness.settings), alice.in_session("c").caller, "filler", delete=True
    )
    alice.call("file_restore", path="d")
    assert tree(alice) == {"d/big": "x" * 600_000}


def test_a_move_is_undone_from_wherever_the_file_has_gone(alice):
    write(alice, x="1")
    alice.call("file_copy", path="x", to_session="b", move=True)
    alice.in_session("b").call("file_copy", path="x", to="y", to_session="a", move=True)
    alice.call("file_restore", path="x")
    assert tree(alice) == {"x": "1", "y": "1"}


def test_a_move_is_undone_from_a_deleted_session(alice):
    alice.call("file_write", path="a", content="only copy")
    alice.call("file_copy", path="a", to_session="t", move=True)
    alice.call("session_close", delete_files=True, session="t")
    alice.call("file_restore", path="a")
    assert alice.call("file_read", path="a")["content"] == "only copy"


def test_a_session_that_has_another_ones_name_outdates_nothing(alice):
    alice.call("file_write", path="in", content="first")
    alice.call("join", paths=["in"], to="out")
    alice.call("file_copy", path="out", to_session="paper")
    alice.call("session_close", delete_files=True)
    alice.call("file_write", path="in", content="unrelated")
    alice.call("file_copy", path="in", to_session="paper")
    assert not alice.call("file_read", path="out", history=True, session="paper")["out_of_date"]


def test_what_a_killed_copy_has_staged_goes_with_the_next(alice):
    alice.call("file_write", path="a", content="x")
    (left := session_of(alice).files.staging / "copy-killed").mkdir()
    (left / "lock").touch()
    alice.call("file_copy", path="a", to="b")
    assert not left.exists()


def test_a_move_that_cannot_keep_what_it_would_take_away_loses_nothing(alice, bob):
    upload(alice, "big", "x" * 600_000)
    write(alice, small="1")
    assert alice.fails("file_copy", path="small", to="big", move=True).code == "quota_exceeded"
    failure = share(alice, bob, "writer").fails("file_copy", path="big", to_session="b", move=True)
    assert failure.message.startswith("The copy is at 'big', but nothing was removed.")
    assert tree(alice) == {"big": "x" * 600_000, "small": "1"}


def test_undoing_a_move_of_a_result_that_no_version_has_room_for_loses_nothing(alice):
    alice.call("run_python", code="import pathlib; pathlib.Path('z').write_text('x' * 600_000)")
    alice.call("file_copy", path="z", to="a", move=True)
    assert Ranks(session_of(alice)).of(history(alice, "a")["sha256"]) == Rank.SCRATCH
    alice.call("file_restore", path="", before_step=2)
    assert tree(alice) == {"z": "x" * 600_000}


def test_what_is_replaced_in_another_session_is_kept_and_a_slip_is_pointed_out(alice):
    rnaseq = alice.in_session("rnaseq")
    write(alice, x="new")
    write(rnaseq, x="precious")
    assert (
        "In 'rnaseq': Replaced 'x'."
        in alice.call("file_copy", path="x", to_session="rnaseq")["undo"]
    )
    rnaseq.call("file_restore", path="x")
    assert tree(rnaseq) == {"x": "precious"}
    note = alice.call("file_copy", path="x", to_session="RNAseq")["note"]
    assert note == "The session 'RNAseq' is new. Did you mean 'rnaseq'?"


@pytest.mark.parametrize("move", [False, True])
def test_links_pipes_and_open_files_are_named_and_stay(alice, move):
    write(alice, **{"d/run.sh": "ls", "d/log": "open"})
    folder = session_of(alice).files.root / "d"
    (folder / "run.sh").chmod(0o755)
    (folder / "empty").mkdir()
    (folder / "odd\nname").mkdir()
    (folder / "odd\nname" / os.fsdecode(b"\xff")).write_text("odd")
    (folder / "link").symlink_to("run.sh")
    os.mkfifo(folder / "pipe")
    with (folder / "log").open("a"):
        reply = alice.call("file_copy", path="d", to_session="b", move=move)
    left = ["link", "log", "pipe"] if move else ["link", "pipe"]
    assert sorted(each["path"] for each in reply["skipped"]) == [f"d/{name}" for name in left]
    assert (sorted(os.listdir(folder)) == left) is move
    copy = session_of(alice.in_session("b")).files.root / "d"
    assert os.access(copy / "run.sh", os.X_OK)
    assert (copy / "empty").is_dir()
    assert (copy / "odd\nname" / os.fsdecode(b"\xff")).read_text() == "odd"


def test_a_reader_copies_out_and_changes_nothing(alice, bob):
    analyse(alice)
    reader, before = share(alice, bob, "reader"), session_of(alice).history.end
    address = reader.caller.session_id
    assert "to_session" in reader.fails("file_copy", path="out", to="x").next_step
    assert (
        reader.fails("file_copy", path="out", to_session="default", move=True).code == "forbidden"
    )
    assert reader.call("file_copy", path="out", to="/own/")["to"] == "/own/out"
    assert history(reader, "/own/out")["origins"][0]["path"] == "in"
    reader.call("file_copy", path="/own/out", to_session="default", move=True)
    assert bob.fails("file_copy", path="out", to_session=address).code == "forbidden"
    assert (session_of(alice).history.end, tree(alice)) == (before, {"in": "raw", "out": "RAW"})
    share(alice, bob, "none")
    assert bob.fails("file_copy", path="out", to_session=address).code == "not_found"
    last = history(bob, "out")["steps"][-1]
    assert (last["tool"], last["user"], last["ran_in"]) == ("upload", alice.caller.name, address)


def test_a_readers_result_goes_back_to_the_shared_files(alice, bob):
    analyse(alice)
    reader = share(alice, bob, "reader")
    reader.call("summarise", path="out", to="sum")
    told = history(reader, "/own/sum")
    assert (told["path"], told["steps"][0]["inputs"][0]["path"]) == ("/own/sum", "out")
    reader.call("file_copy", path="/own/sum", to_session="default")
    assert [tool for tool, _ in tools(bob, "sum")][1:] == [
        "summarise",
        *["run_python"] * 2,
        "upload",
    ]
    assert changed(reader, "/own/sum") == changed(bob, "sum") == []
    upload(alice, "in", "corrected")
    assert changed(reader, "/own/sum") == ["in"]
    write(alice, out="other")
    assert changed(reader, "/own/sum") == ["out"]


def test_a_writer_moves_between_owners_on_the_targets_quota(alice, bob):
    write(alice, x="1", large="x" * 1_100_000)
    write(bob, large="y" * 1_100_000)
    writer = share(alice, bob, "writer")
    address = writer.caller.session_id
    failure = bob.fails("file_copy", path="large", to="l", to_session=address, move=True)
    assert "the session owner's quota" in failure.message
    assert (
        "Deleted 'x'" in writer.call("file_copy", path="x", to_session="default", move=True)["undo"]
    )
    alice.call("file_restore", path="x")
    bob.call("file_copy", path="x", to="y", to_session=address)
    assert history(alice, "y")["steps"][1]["ran_in"] == f"@{bob.caller.name}/default"
    assert tree(alice)["x"] == tree(alice)["y"] == tree(bob)["x"] == "1"


def test_lab_files_are_copied_and_outdate_their_results_for_those_who_may_read(alice, bob, disk):
    (run := disk / "run1").mkdir()
    for name in ("r1", "r2"):
        (run / name).write_text(name)
    (run / "loop").symlink_to(run)
    (run / "away").symlink_to(disk.parent)
    with (run.parent / "huge").open("wb") as huge:
        huge.truncate(50 << 30)
    reply = alice.call("file_copy", path="/lab/seq/run1")
    assert [each["path"].rpartition("/")[2] for each in reply["skipped"]] == ["away", "loop"]
    assert tree(alice) == {"run1/r1": "r1", "run1/r2": "r2"}
    assert alice.fails("file_copy", path="/lab/seq/huge").code == "quota_exceeded"
    assert bob.fails("file_copy", path="/lab/seq/run1").code == "not_found"
    alice.call("join", paths=["run1/r1"], to="joined")
    alice.call("from_index", path="/lab/seq/huge", to="size")
    (origin,) = history(alice, "size")["origins"]
    assert (origin["sha256"], origin["size"], "modified" in origin) == (None, 50 << 30, True)
    assert "lab folder" in history(alice, "/lab/seq/huge")["note"]
    os.utime(run / "r2", (1, 1))
    assert not any(changed(alice, path) for path in ("size", "joined", "run1/r1", "run1/r2"))
    (run / "r1").write_text("again")
    os.utime(disk / "huge", (1, 1))
    assert changed(alice, "joined") == changed(alice, "run1/r1") == ["/lab/seq/run1/r1"]
    assert (changed(alice, "size"), changed(alice, "run1/r2")) == (["/lab/seq/huge"], [])
    assert changed(share(alice, bob, "reader"), "size") == []


def exported(user):
    reply = user.call("session_export")
    files = Workspaces(user.harness.settings).open(user.caller, "read").files
    with files.open(reply["path"]) as file, zipfile.ZipFile(file) as archive:
        return reply, {name: archive.read(name).decode() for name in archive.namelist()}


def test_a_reader_exports_each_members_steps_to_their_own_results(alice, bob, harness):
    analyse(alice.in_session("first"))
    alice.in_session("first").call("file_copy", path="out", to_session="a")
    carol = share(alice, harness.user(f"carol-{alice.caller.name}"), "writer")
    carol.call("join", paths=["out"], to="joined")
    reader, before = share(alice, bob, "reader"), (tree(alice), session_of(alice).history.end)
    exported(reader)
    reply, members = exported(reader)
    assert (reply["path"], reply["files"], reply["missing_inputs"]) == ("/own/export.zip", 2, [])
    assert (tree(alice), session_of(alice).history.end) == before
    graph = {each["@id"]: each for each in json.loads(members["ro-crate-metadata.json"])["@graph"]}
    assert graph["./"]["name"] == "labrack session a"
    assert graph[graph["./"]["author"]["@id"]]["name"] == alice.caller.name
    assert graph[graph["#step-5"]["agent"]["@id"]]["name"] == carol.caller.name
    assert graph[graph["files/out"]["isBasedOn"]["@id"]]["name"] == "/sessions/first/out"
    assert "- In the session: `first`" in members["methods.md"]
    assert "which are not included\n\n- `/sessions/first/in`: 3 bytes" in members["methods.md"]
    assert "notebook.ipynb" not in members  # That code ran elsewhere.
    reader.call("summarise", path="out", to="mine.zip")
    assert reader.fails("session_export", path="mine.zip").code == "conflict"


def test_an_export_shows_a_lab_folders_content_only_to_those_who_may_read_it(alice, bob, disk):
    (disk / "cohort").write_text("patient 7")
    alice.call("summarise", path="/lab/seq/cohort", to="length")
    alice.call("run_python", code="pass")
    calls = ToolCallLog(session_of(alice), session_of(alice).history.steps()[-1].id)
    calls.append("file_read", {"path": "/lab/seq/cohort"}, {"result": {"content": "patient 7"}}, 0)
    reply, members = exported(alice)
    assert reply["lab_inputs"] == ["/lab/seq/cohort"]
    assert [name for name, text in members.items() if "patient 7" in text] == [
        "replay/calls-2.jsonl"
    ]
    reader = share(alice, bob, "reader")
    for user in (reader, alice):
        members = exported(user)[1]
        assert "patient 7" not in str(members)
        assert "The tool calls of step 2 are left out" in members["methods.md"]
        assert "This code is not run" in members["notebook.ipynb"]


def test_a_moved_input_is_still_exported(alice):
    analyse(alice)
    alice.call("file_copy", path="in", to_session="b", move=True)
    reply, members = exported(alice)
    assert (reply["missing_inputs"], reply["out_of_date"]) == ([], [])
    assert [text for name, text in members.items() if name.startswith("versions/")] == ["raw"]
