"""Versions and credit for what code does to files, on every backend."""

import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from sandbox_backends import harness, new_user, python, r, sandbox_settings

from labrack_shared.testing import eventually
from labrack_shared.workspace import deleting
from labrack_shared.workspace.history import History
from labrack_shared.workspace.workspaces import Workspaces

PRELUDE = "import mmap, os, pathlib, shutil, sqlite3, subprocess, threading, time\n"
WAIT = "while not os.path.exists({!r}): time.sleep(0.01)\n"
EDITS = {
    "write": ("open('d/a', 'w').write('new')", b"new", False),
    "append": ("open('d/a', 'a').write('+')", b"old+", True),
    "in place": ("open('d/a', 'r+').write('O')", b"Old", True),
    "truncate": ("os.truncate('d/a', 2)", b"ol", True),
    "mmap": ("f = open('d/a', 'r+b'); mmap.mmap(f.fileno(), 0)[:1] = b'O'; del f", b"Old", True),
    "rename over": ("open('t', 'w').write('new'); os.replace('t', 'd/a')", b"new", False),
    "copy from /tmp": ("open('/tmp/t', 'w').write('n'); shutil.move('/tmp/t', 'd/a')", b"n", False),
    "shell": ("os.system('cd d && echo new > ./../d/a')", b"new\n", False),
    "sed": ("os.system('sed -i s/o/O/ /session/d/a')", b"Old", True),
    "by a link": ("os.system('ln -sfn /session/d /tmp/d; printf + >> /tmp/d/a')", b"old+", True),
    "by a descriptor": ("os.system('exec 3< d/a; printf n > /dev/fd/3')", b"n", True),
    "remove": ("os.remove('d/a')", None, False),
    "rmtree": ("shutil.rmtree('d')", None, False),
    "rm": ("os.system('rm -rf d')", None, False),
}


def sha(content):
    return hashlib.sha256(content).hexdigest()


def run(user, code):
    return python(user, PRELUDE + code)


def content(user, path):
    if not user.files.exists(path):
        return None
    with user.files.open(path) as file:
        return file.read()


def steps(user):
    return History(Workspaces(user.harness.settings).open(user.caller, "read").session).steps


def hashed(files):
    return {file.path: file.sha256 for file in files}


def writer(user, path):
    found = user.call("file_read", path=path, history=True)["steps"]
    return found[0]["arguments"].get("code", found[0]["tool"]) if found else ""


def teammates(user):
    return (user.harness.user(user.caller.subject, team=team) for team in ("one", "two"))


def check_edit(user, name):
    code, expected, is_input = EDITS[name]
    user.call("file_write", path="d/a", content="old")
    reply = run(user, code)
    assert content(user, "d/a") == expected
    assert reply["files"] == (["d/a"] if expected else [])
    assert reply["undo"].startswith(f"{'Replaced' if expected else 'Deleted'} 'd/a'. file_restore")
    step = steps(user)[-1]
    assert hashed(step.inputs) == ({"d/a": sha(b"old")} if is_input else {})
    assert step.deleted == ([] if expected else ["d/a"])
    assert user.call("file_restore", path="d/a")["restored"] == ["d/a"]
    assert content(user, "d/a") == b"old"


@pytest.mark.parametrize("name", EDITS)
def test_whatever_changes_a_file_keeps_what_was_there(alice, name):
    check_edit(alice, name)


@pytest.mark.heavy
@pytest.mark.xdist_group("docker")
def test_gvisor_has_no_listener_and_keeps_versions_too(request, tmp_path):
    settings = sandbox_settings(request, "docker") | {"docker_runtime": "runsc"}
    with harness(tmp_path, settings) as running:
        for name in EDITS:
            check_edit(running.user(), name)
        check_refusal(tmp_path / "small", settings)


def check_refusal(folder, settings):
    with harness(folder, settings, versions={"allowance": "100kB"}) as running:
        user = running.user()
        user.files.save("upload", bytes(200_000))
        for code in ("os.remove('upload')", "open('upload', 'w')", "os.rename('made', 'upload')"):
            failure = user.fails("run_python", code=f"{PRELUDE}open('made', 'w').close(); {code}")
            assert "'upload' was left as it is" in failure.reply["notes"][0]
        assert content(user, "upload") == bytes(200_000)
        user.fails("run_python", code=f"{PRELUDE}os.rename('upload', 'moved'); os.remove('moved')")
        for name in "abcd":
            user.files.save(f"d/{name}", name * 40_000)
        user.fails("run_python", code=f"{PRELUDE}shutil.rmtree('d')")
        user.call("file_restore", path="d")
        assert [entry.size for entry in user.files.walk("d")] == [40_000] * 4
        run(user, "open('scratch', 'wb').write(b'x' * 200_000)")
        assert "No version of 'scratch' could be kept" in run(user, "os.remove('scratch')")["undo"]


def test_an_upload_that_cannot_be_kept_is_not_changed(backend, tmp_path):
    check_refusal(tmp_path, backend)


def test_r_keeps_versions(newcomer):
    newcomer.files.save("a.csv", "x\n1\n")
    reply = r(newcomer, "d <- read.csv('a.csv'); write.csv(d * 2, 'a.csv', row.names = FALSE)")
    assert reply["files"] == ["a.csv"]
    assert hashed(steps(newcomer)[-1].inputs) == {"a.csv": sha(b"x\n1\n")}
    newcomer.call("file_restore", path="a.csv")
    assert content(newcomer, "a.csv") == b"x\n1\n"


def test_a_database_left_open_is_kept_before_each_cell(newcomer):
    run(newcomer, "db = sqlite3.connect('a.db', isolation_level=None)\n")
    run(newcomer, "db.execute('create table t as select 42 x')")
    filled = content(newcomer, "a.db")
    reply = run(newcomer, "db.execute('select * from t').fetchall()")
    assert (reply["files"], "undo" in reply) == ([], False)
    reply = run(newcomer, "db.execute('delete from t')")
    assert reply["files"] == ["a.db"]
    assert hashed(steps(newcomer)[-1].inputs) == {"a.db": sha(filled)}
    newcomer.call("file_restore", path="a.db")
    assert content(newcomer, "a.db") == filled


def test_renaming_and_deleting_copy_nothing_and_later_edits_alter_no_version(newcomer):
    large = os.urandom(2 << 20)
    newcomer.files.save("d/large", large)
    inode = newcomer.files.stat("d/large").version[0]
    store = Workspaces(newcomer.harness.settings).versions_of(newcomer.caller.user_id)
    reply = run(newcomer, "os.rename('d', 'e')")
    assert (reply["files"], "undo" in reply) == (["e/large"], False)
    assert (newcomer.files.stat("e/large").version[0], store.sizes()) == (inode, {})
    assert hashed(steps(newcomer)[-1].inputs) == {"d/large": sha(large)}
    run(newcomer, "os.rename('e/large', 'f'); open('f', 'r+b').write(b'edit')")
    assert content(newcomer, "f") == b"edit" + large[4:]
    newcomer.call("file_restore", path="d")
    assert content(newcomer, "d/large") == large
    assert store.status(sha(large)) is not None
    edited = newcomer.files.stat("f").version[0]
    run(newcomer, "os.remove('f')")
    assert store.status(sha(b"edit" + large[4:])).st_ino == edited


def test_an_edit_that_hides_its_time_is_seen(newcomer):
    newcomer.files.save("large", bytes(2 << 20))
    newcomer.call("file_read", path="large", history=True)
    code = "s = os.stat('large'); open('large', 'r+b').write(b'x')\n"
    assert run(newcomer, code + "os.utime('large', ns=(1, s.st_mtime_ns))")["files"] == ["large"]
    assert hashed(steps(newcomer)[-1].outputs) == {"large": sha(content(newcomer, "large"))}


def test_an_overwritten_file_keeps_its_mode_and_a_restored_one_still_runs(newcomer):
    run(newcomer, "open('s', 'w').write('#!/bin/sh\\necho 1'); os.chmod('s', 0o750)")
    reply = run(newcomer, "open('s', 'w').write('broken'); oct(os.stat('s').st_mode)")
    assert reply["value"] == "'0o100750'"
    newcomer.call("file_restore", path="s")
    assert run(newcomer, "os.system('./s')")["stdout"] == "1\n"


def test_two_agents_at_once_each_get_their_own_files(newcomer):
    one, two = teammates(newcomer)
    for name in ("in1", "in2"):
        newcomer.files.save(name, name)
    first = "open('in1').read(); open('a', 'w').write('1'); open('both', 'w').write('1')\n"
    first += "open('ready', 'w').close()\n" + WAIT.format("go") + "open('again', 'w').write('1')"
    second = "open('in2').read()\nfor name in 'b', 'both', 'again': open(name, 'w').write('2')"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, one, "open('again', 'w').write('0'); " + first)
        eventually(lambda: newcomer.files.exists("ready"))
        assert run(two, second)["files"] == ["b", "both", "again"]
        newcomer.call("file_read", path="in2")
        newcomer.call("file_write", path="go", content="")
        assert running.result()["files"] == ["again", "a", "both", "ready"]
    of_two, of_one = (step for step in steps(newcomer) if step.code)
    assert (list(hashed(of_one.inputs)), list(hashed(of_two.inputs))) == (["in1"], ["in2"])
    for path, step in {"a": of_one, "again": of_one, "b": of_two, "both": of_two}.items():
        assert writer(newcomer, path) == step.arguments["code"]
    versions = newcomer.call("file_versions", path="again")["versions"]
    expected = [(sha(b"1"), of_one.number), (sha(b"2"), of_two.number), (sha(b"0"), of_one.number)]
    assert [(version["sha256"], version["step"]) for version in versions] == expected


@pytest.mark.parametrize(
    "start",
    [
        "subprocess.Popen('until [ -e go ]; do sleep 0.01; done; echo x > out', shell=True)",
        "os.system('(until [ -e go ]; do sleep 0.01; done; echo x) > out &')",
        f"def work():\n    {WAIT.format('go')}    open('out', 'w').write('x\\n')\n"
        "threading.Thread(target=work).start()",
    ],
)
@pytest.mark.parametrize("is_idle", [True, False])
def test_background_work_is_credited_to_the_step_that_started_it(alice, start, is_idle):
    run(alice, "os.system('rm -f go out')")
    run(alice, start)
    if is_idle:
        alice.call("file_write", path="go", content="")
    else:
        wait = "while not (os.path.exists('out') and os.path.getsize('out')): time.sleep(0.01)"
        assert run(alice, f"open('go', 'w').close()\n{wait}")["files"] == ["go"]
    eventually(lambda: content(alice, "out") == b"x\n" and writer(alice, "out") == PRELUDE + start)


@pytest.mark.parametrize("pool", ["ThreadPoolExecutor", "ProcessPoolExecutor"])
def test_a_pools_work_is_credited_to_the_step_that_gave_it(newcomer, pool):
    start = "import concurrent.futures as c\ndef put(name): open(name, 'w').write(name)\n"
    run(newcomer, f"{start}pool = c.{pool}(2); list(pool.map(put, 'ab')); time.sleep(0.3)")
    assert sorted(run(newcomer, "list(pool.map(put, 'cd'))")["files"]) == ["c", "d"]


def test_an_interpreter_that_dies_leaves_a_step_and_a_version(newcomer):
    newcomer.files.save("a", "whole")
    code = "import os; f = open('a', 'w'); f.write('ha'); f.flush(); os.kill(os.getpid(), 9)"
    assert "Replaced 'a'" in newcomer.fails("run_python", code=code).reply["undo"]
    assert writer(newcomer, "a") == code
    newcomer.call("file_restore", path="a")
    assert content(newcomer, "a") == b"whole"


def test_files_with_names_that_no_tool_can_spell_can_be_changed(newcomer):
    run(newcomer, "for name in b'\\xff', b'a\\nb': open(name, 'w').write('1')")
    reply = run(newcomer, "for name in b'\\xff', b'a\\nb': os.remove(name)")
    assert reply["undo"].startswith("Deleted '?', 'a\\nb'.")


@pytest.mark.heavy
def test_credit_is_exact_among_100_000_files(backend, tmp_path):
    with harness(tmp_path, backend) as running:
        user = new_user(running)
        for folder in range(200):
            (root := user.files.root / f"d{folder}").mkdir()
            root.chmod(0o777)
            for number in range(500):
                os.mknod(f"{root}/{number}", 0o644)
        code = "open('d199/499').read()\nfor n in range(500): open(f'd0/new{n}', 'w').write('x')\n"
        run(user, code + "os.remove('d150/7')")
        (step,) = steps(user)
        assert (list(hashed(step.inputs)), step.deleted) == (["d199/499"], ["d150/7"])
        assert hashed(step.outputs) == {f"d0/new{n}": sha(b"x") for n in range(500)}
        assert step.code.complete


@pytest.mark.heavy
def test_figures_that_two_r_interpreters_draw_at_once_each_get_a_file(newcomer):
    def draw(user):
        code = f"for (n in 1:8) plot(n, main = '{user.caller.multi_agent_session_id}')"
        return user.call("run_r", code=code)["files"]

    users = list(teammates(newcomer))
    for user in users:
        user.call("run_r", code="1")
    with ThreadPoolExecutor() as pool:
        one, two = pool.map(draw, users)
    assert len({(newcomer.files.root / path).read_bytes() for path in one + two}) == 16
    assert len(one) == len(two) == 8


def test_purging_a_renamed_file_leaves_no_copy_under_its_earlier_names(newcomer):
    for text in ("older", "secret"):
        newcomer.call("file_write", path="first", content=text)
    run(newcomer, "os.rename('first', 'second'); open('first', 'w').write('unrelated')")
    run(newcomer, "os.rename('second', 'third')")
    newcomer.call("file_delete", path="first")
    workspaces = Workspaces(newcomer.harness.settings)
    deleting.purge_path(workspaces, newcomer.caller, "third", delete=True)
    kept = workspaces.versions_of(newcomer.caller.user_id).sizes()
    assert set(kept) == {sha(b"older"), sha(b"unrelated")}
    assert [entry["path"] for entry in newcomer.call("file_list", deleted=True)["entries"]] == [
        "first"
    ]


def test_purging_a_file_spares_an_equal_one_that_was_renamed(newcomer):
    for path in ("template", "copy"):
        newcomer.call("file_write", path=path, content="equal")
    run(newcomer, "os.rename('template', 'plate')")
    deleting.purge_path(Workspaces(newcomer.harness.settings), newcomer.caller, "copy", delete=True)
    assert newcomer.call("file_restore", path="template")["restored"] == ["template"]


def test_what_was_renamed_can_be_restored_from_a_backup_too(newcomer):
    newcomer.call("file_write", path="log", content="first")
    run(newcomer, "os.rename('log', 'log.bak'); open('log', 'w').write('later')")
    for file in newcomer.files.root.iterdir():
        shutil.copy2(file, draft := file.with_name("draft"))
        draft.replace(file)
    newcomer.call("file_restore", path="log")
    assert newcomer.call("file_read", path="log")["content"] == "first"


def test_a_renamed_file_can_be_compressed_and_restored_under_either_name(newcomer):
    newcomer.call("file_write", path="raw/a", content="old")
    assert "undo" not in run(newcomer, "os.rename('raw', 'data')")
    newcomer.call("file_restore", path="raw/a")
    run(newcomer, "subprocess.run(['gzip', 'data/a'], check=True)")
    newcomer.call("file_restore", path="data/a")
    assert content(newcomer, "raw/a") == content(newcomer, "data/a") == b"old"


def test_a_file_that_one_call_renames_and_then_destroys_is_kept(newcomer):
    newcomer.call("file_write", path="a", content="old")
    reply = run(newcomer, "os.rename('a', 'b'); os.rename('b', 'c'); open('c', 'w').write('new')")
    assert reply["undo"].startswith("Deleted 'a'. file_restore")
    newcomer.call("file_restore", path="a")
    assert content(newcomer, "a") == b"old"


def test_large_files_of_one_size_and_time_are_told_apart(newcomer):
    run(newcomer, "for n in 'abc': open(n, 'w').write(n * 2**21); os.utime(n, (1, 1))")
    for name in "abac":
        assert run(newcomer, f"shutil.copy2({name!r}, 'copy')")["files"] == ["copy"]
    newcomer.call("file_delete", path="copy")
    newcomer.call("file_restore", path="copy")
    assert set(content(newcomer, "copy")) == set(b"c")


def test_a_folder_comes_back_with_names_that_no_tool_can_give(newcomer):
    names = [b"Icon\r", b"a\tb", b"caf\xe9.csv"]
    run(newcomer, f"os.mkdir('d')\nfor name in {names}: open(b'd/' + name, 'w').write('x')")
    newcomer.call("file_delete", path="d")
    assert len(newcomer.call("file_restore", path="d")["restored"]) == 3
    assert sorted(os.listdir(bytes(newcomer.files.root / "d"))) == names


def test_a_file_comes_back_in_place_of_nested_folders(newcomer):
    newcomer.call("file_write", path="x", content="old")
    run(newcomer, "os.remove('x'); os.makedirs('x/y'); open('x/y/z', 'w').write('new')")
    newcomer.call("file_restore", path="", before_step=2)
    assert content(newcomer, "x") == b"old"


def test_going_back_before_a_step_that_wrote_late_undoes_the_steps_between(newcomer):
    newcomer.call("file_write", path="a", content="old")
    run(newcomer, "subprocess.Popen('until [ -e go ]; do sleep .02; done; : > late', shell=True)")
    for path in ("a", "go"):
        newcomer.call("file_write", path=path, content="new")
    eventually(lambda: steps(newcomer)[1].outputs)
    reply = newcomer.call("file_restore", path="", before_step=2)
    assert (reply["restored"], reply["removed"]) == (["a"], ["go", "late"])


def test_writes_to_an_open_file_are_seen_after_another_agent_has_renamed_it(newcomer):
    one, two = teammates(newcomer)
    run(one, "file = open('draft', 'w', buffering=1); file.write('old\\n')")
    run(two, "os.rename('draft', 'final')")
    reply = run(one, "file.seek(0); file.write('new\\n')")
    assert (reply["files"], reply["undo"][:17]) == (["final"], "Replaced 'final'.")


def test_a_background_writer_keeps_its_credit_in_a_session_that_comes_back(newcomer):
    run(newcomer, "subprocess.Popen('while :; do echo x >> log; sleep .02; done', shell=True)")
    eventually(lambda: steps(newcomer)[0].outputs)
    newcomer.call("session_close", delete_files=True)
    newcomer.call("session_restore")
    assert newcomer.call("file_read", path="log", history=True)["made_by"] == 1
