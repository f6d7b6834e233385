import hashlib
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import test_history_tools

from labrack_shared.history.lineage import file_history
from labrack_shared.replies import BUDGET, size_of
from labrack_shared.serving import ToolServer
from labrack_shared.testing.harness import eventually
from labrack_shared.version import VERSION
from labrack_shared.workspace import hashes
from labrack_shared.workspace.history import History
from labrack_shared.workspace.steps import UPLOAD
from labrack_shared.workspace.workspaces import Workspaces

LARGE = b"ACGT" * hashes.LARGE_BYTES


@pytest.fixture
def toy_server(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    return ToolServer("toy", test_history_tools)


def sha(content):
    return hashlib.sha256(content).hexdigest()


def session_of(user):
    return Workspaces(user.harness.settings).open(user.caller, "write").session


def steps_of(user):
    return History(session_of(user)).steps


def journal_of(user):
    return session_of(user).folder("history") / "steps.jsonl"


def upload(user, path, content):
    workspaces = Workspaces(user.harness.settings)
    workspace = workspaces.open(user.caller, "write", tool=UPLOAD, arguments={"path": path})
    workspace.files.save(path, content)
    workspace.step.finish()


def history(user, path, **more):
    return user.call("file_read", path=path, history=True, **more)


def hashed(files):
    return {file.path: file.sha256 for file in files}


def test_a_call_is_recorded_with_no_work_from_its_tool(harness):
    alice = harness.user("alice", session="kinases", team="crew")
    alice.files.save("a.txt", "one\n")
    alice.call("join", paths=["./a.txt", "a.txt"], to="out/b.txt")
    (step,) = steps_of(alice)
    assert (step.tool, step.state) == ("join", "succeeded")
    assert step.arguments == {"paths": ["./a.txt", "a.txt"], "to": "out/b.txt", "fail": False}
    assert step.model_dump(include=set(alice.caller.ids)) == alice.caller.ids
    assert [(file.path, file.sha256) for file in step.inputs] == [("a.txt", sha(b"one\n"))]
    assert hashed(step.outputs) == {"out/b.txt": sha(b"one\none\n")}
    assert step.programs == {"labrack": VERSION}
    assert json.loads(journal_of(alice).read_text())["format"] == 1
    assert steps_of(harness.user("bob", session="kinases")) == []


def test_a_call_that_touches_no_file_is_no_step(alice):
    alice.call("file_list")
    alice.call("session_list")
    alice.fails("join", paths=["absent"], to="b")
    assert steps_of(alice) == []


def test_a_file_is_traced_back_to_the_uploads_and_to_nothing_else(alice):
    for name in ("a", "b", "unrelated"):
        upload(alice, name, name.encode())
    alice.call("join", paths=["a", "b"], to="ab")
    alice.call("look_up", url="x")
    alice.call("file_read", path="ab")
    alice.call("join", paths=["ab", "results/entry.fasta"], to="all")
    upload(alice, "a", b"a later version")
    alice.harness.restart()
    reply = history(alice, "all")
    assert reply["sha256"] == sha(b"ab>P1\nMKV\n")
    assert [(step["step"], step["tool"]) for step in reply["steps"]] == [
        *((7, "join"), (5, "look_up"), (4, "join"), (2, "upload"), (1, "upload")),
    ]
    assert {(each["path"], each["sha256"], each["tool"]) for each in reply["origins"]} == {
        ("a", sha(b"a"), "upload"),
        ("b", sha(b"b"), "upload"),
        ("results/entry.fasta", sha(b">P1\nMKV\n"), "look_up"),
    }
    assert reply["steps"][1]["source"] == {
        "name": "Synthetic DB",
        "release": "2026_05",
        "fetched_at": "2026-12-01T00:00:00Z",
    }


def test_a_file_rewritten_in_place_keeps_its_earlier_self(alice):
    upload(alice, "a", b"x")
    alice.call("join", paths=["a", "a"], to="a")
    reply = history(alice, "a")
    assert reply["steps"][0]["inputs"] == [{"path": "a", "sha256": sha(b"x"), "made_by": 1}]
    assert reply["sha256"] == sha(b"xx")


def test_a_file_changed_behind_labracks_back_claims_no_history(alice):
    upload(alice, "a", b"recorded")
    was = (file := alice.files.root / "a").stat()
    file.write_bytes(b"retouchd")
    os.utime(file, ns=(was.st_atime_ns, was.st_mtime_ns))
    reply = history(alice, "a")
    assert (reply["steps"], reply["made_by"]) == ([], None)
    assert "No recorded step" in reply["note"]
    assert alice.fails("file_read", path="absent", history=True).code == "not_found"


def test_history_survives_a_restore_from_backup(alice, tmp_path):
    upload(alice, "a", b"x")
    shutil.copy(alice.files.root / "a", tmp_path / "copy")
    os.replace(tmp_path / "copy", alice.files.root / "a")
    alice.call("join", paths=["a"], to="b")
    assert [step["tool"] for step in history(alice, "b")["steps"]] == ["join", "upload"]


def test_failures_and_deletions_are_steps(alice):
    upload(alice, "a", b"x")
    alice.fails("join", paths=["a"], to="b", fail=True)
    alice.call("file_delete", path="./a")
    _, failed, deletion = steps_of(alice)
    assert (failed.state, failed.error) == ("failed", "It broke after writing.")
    assert history(alice, "b")["steps"][0]["error"] == "It broke after writing."
    assert deletion.deleted == ["a"]


def test_a_file_used_through_an_index_is_an_input(alice):
    upload(alice, "db.fa", b">x\nAC\n")
    for _ in range(2):
        alice.call("from_index", path="db.fa", to="hits")
    assert hashed(steps_of(alice)[-1].inputs) == {"db.fa": sha(b">x\nAC\n")}


def test_a_program_is_asked_for_its_version_once(alice, tmp_path, monkeypatch):
    program = tmp_path / "tally"
    program.write_text(
        f'#!/bin/sh\ncase "$1" in\n"") wc -l;;\n-version) echo >>{tmp_path}/asked; '
        'echo "tally: 2.17.0+";;\n*) exit 1;;\nesac\n'
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    upload(alice, "a", b"1\n2\n")
    for _ in range(2):
        alice.call("count", path="a", to="n")
    step = steps_of(alice)[-1]
    assert step.programs == {"labrack": VERSION, "tally": "2.17.0+"}
    assert hashed(step.inputs) == {"a": sha(b"1\n2\n")}
    assert (tmp_path / "asked").read_text() == "\n"


def test_contents_and_passwords_stay_out_of_the_record(alice):
    alice.call("file_write", path="note.txt", content="patient 17")
    alice.call("look_up", url="https://me:hunter2@example.org/a@b")
    written, fetched = steps_of(alice)
    assert written.arguments == {"path": "note.txt", "content": "(the content of note.txt)"}
    assert fetched.arguments["url"] == "https://example.org/a@b"


def test_a_reply_saved_whole_is_an_output_of_its_call(alice):
    path = alice.call("look_up", url="x", rows=2000)["truncated"]["full_result"]
    (step,) = steps_of(alice)
    assert set(hashed(step.outputs)) == {"results/entry.fasta", path}
    assert history(alice, path)["steps"][0]["tool"] == "look_up"


@pytest.mark.parametrize("tool", ["slowly", "durably"])
def test_a_job_is_one_step_with_the_tools_own_arguments(serve, toy_server, tool):
    alice = serve(toy_server, jobs={"after_seconds": 0.2}).user()
    upload(alice, "a", b"x")
    job_id = alice.call(tool, path="a", to="b", rows=2000)["job_id"]
    alice.files.save("go", "")
    whole = alice.wait(job_id)["truncated"]["full_result"]
    _, step = steps_of(alice)
    assert (step.tool, step.job_id, step.state) == (tool, job_id, "succeeded")
    assert step.arguments == {"path": "a", "to": "b", "rows": 2000}
    assert hashed(step.inputs) == {"a": sha(b"x")}
    assert hashed(step.outputs).keys() == {"b", whole}
    assert hashed(step.outputs)["b"] == sha(b"made")


@pytest.mark.parametrize("tool", ["slowly", "durably"])
def test_a_cancelled_job_records_what_it_had_written(serve, toy_server, tool):
    alice = serve(toy_server, jobs={"after_seconds": 0.2}).user()
    upload(alice, "a", b"x")
    job_id = alice.call(tool, path="a", to="b")["job_id"]
    eventually(lambda: alice.files.exists("b"))
    alice.call("job_cancel", job_id=job_id)
    assert alice.wait(job_id)["state"] == "cancelled"
    step = steps_of(alice)[-1]
    assert (step.state, hashed(step.outputs)) == ("cancelled", {"b": sha(b"made")})


def test_code_depends_on_all_that_its_interpreter_ran(alice):
    upload(alice, "a", b"21")
    upload(alice, "other", b"0")
    alice.call("run_python", code="from pathlib import Path; n = Path('a').read_text()", opens="a")
    alice.call("run_python", code="n = 0", opens="other", interpreter="two")
    alice.call("run_python", code="n = 2 * int(n)")
    alice.call("run_python", code="Path('b').write_text(str(n))")
    alice.call("run_python", code="Path('b').rename('c')")
    alice.call("run_python", code="later = 1")
    reply = history(alice, "c")
    assert [step["step"] for step in reply["steps"]] == [7, 6, 5, 3, 1]
    assert reply["steps"][0]["inputs"] == [{"path": "b", "sha256": sha(b"42"), "made_by": 6}]
    assert [each["path"] for each in reply["origins"]] == ["a"]


def test_an_upload_during_code_is_not_taken_for_its_output(alice):
    code = (
        "import pathlib, time\npathlib.Path('began').touch()\n"
        "while not pathlib.Path('a').exists(): time.sleep(0.01)"
    )
    with ThreadPoolExecutor() as pool:
        running = pool.submit(alice.call, "run_python", code=code)
        eventually(lambda: alice.files.exists("began"))
        upload(alice, "a", b"x")
        running.result()
    assert [step["tool"] for step in history(alice, "a")["steps"]] == ["upload"]


def test_a_long_history_comes_in_pages_that_fit(alice):
    for n in range(12):
        alice.call("run_python", code=f"x = {'é' * 3000!r}; n = {n}")
    many = "import pathlib\nfor n in range(200): pathlib.Path(f'f{n}').write_text(x)"
    alice.call("run_python", code=many)
    seen, reply = [], {"next_offset": 0}
    while "next_offset" in reply:
        reply = history(alice, "f7", offset=reply["next_offset"])
        assert size_of(reply) <= BUDGET
        assert "truncated" not in reply
        seen += reply["steps"]
    assert [step["step"] for step in seen] == list(range(13, 0, -1))
    assert len(seen[0]["outputs"]) + seen[0]["more_outputs"] == 200
    assert seen[1]["arguments"]["code"].endswith("characters cut]")


def alter_unseen(file):
    """Change a byte but not the size or the time, so that only hashing it again would show it."""
    before = file.stat()
    with file.open("r+b") as content:
        content.write(b"N")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_large_file_is_hashed_once(alice):
    upload(alice, "uploaded", LARGE)
    alter_unseen(alice.files.root / "uploaded")  # An upload is hashed as it arrives.
    (alice.files.root / "placed").write_bytes(LARGE)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda p: alice.call("file_read", path=p), ["uploaded", "placed"] * 3))
    alter_unseen(alice.files.root / "placed")
    alice.harness.restart()
    alice.call("from_index", path="placed", to="size")
    assert history(alice, "placed")["sha256"] == sha(LARGE)
    assert {file.sha256 for step in steps_of(alice) for file in step.inputs} == {sha(LARGE)}
    (alice.files.root / "placed").write_bytes(LARGE + b"N")
    assert history(alice, "placed")["sha256"] == sha(LARGE + b"N")


def test_a_sparse_file_past_the_quota_is_neither_hashed_nor_exported(serve, toy_server):
    alice = serve(toy_server, files={"quota": "10MB"}).user()
    alice.call("run_python", code="with open('holes', 'w') as file: file.truncate(20_000_000)")
    assert hashed(steps_of(alice)[0].outputs) == {"holes": None}
    assert history(alice, "holes")["made_by"] == 1
    assert alice.fails("session_export").code == "limit_exceeded"


def test_a_failure_to_record_loses_no_result(alice, caplog):
    journal_of(alice).mkdir(parents=True)
    assert alice.call("file_write", path="a", content="x") == {"path": "a", "size": 1}
    assert (alice.files.root / "a").read_text() == "x"
    assert "could not be recorded" in caplog.text


def test_a_line_cut_short_costs_only_itself(alice):
    upload(alice, "a", b"x")
    upload(alice, "b", b"x")
    journal_of(alice).write_bytes(journal_of(alice).read_bytes()[:-40])
    upload(alice, "c", b"x")
    assert [step.arguments["path"] for step in steps_of(alice)] == ["a", "c"]


def test_a_newer_format_is_refused(alice):
    upload(alice, "a", b"x")
    journal_of(alice).write_text('{"format": 2}\n')
    assert "newer labrack" in alice.fails("file_read", path="a", history=True).message


def test_concurrent_calls_keep_their_own_files(alice):
    def write(n):
        alice.call("file_write", path=f"f{n}", content=f"text {n}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(24)))
    assert {step.arguments["path"]: hashed(step.outputs) for step in steps_of(alice)} == {
        f"f{n}": {f"f{n}": sha(f"text {n}".encode())} for n in range(24)
    }


def test_history_outlasts_a_close_and_goes_with_the_files(alice):
    upload(alice, "a", b"x")
    alice.call("session_close")
    assert [step.tool for step in file_history(session_of(alice), "a").steps] == ["upload"]
    _, state = session_of(alice).stored_in
    alice.call("session_close", delete_files=True)
    assert not state.exists()


def test_tracing_needs_no_server_extra():
    extra = "{'fastmcp', 'mcp', 'starlette', 'anyio'}"
    code = f"import sys, labrack_shared.history.lineage; print({extra} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
