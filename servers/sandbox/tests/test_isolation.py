"""What code cannot reach, on every backend. Each target is one that the test has set up."""

import os
import socket
import uuid

import pytest
from sandbox_backends import harness, new_user, python, r

from labrack_shared import DataFolder


def test_another_sessions_files_and_the_keys_are_out_of_reach(sandbox, alice, newcomer):
    newcomer.files.save("private.txt", "secret")
    key = DataFolder(sandbox.settings.data_dir).keys / "test.pem"
    key.parent.mkdir(exist_ok=True)
    key.write_text("secret")
    theirs = newcomer.files.root / "private.txt"
    paths = [str(theirs), f"../{theirs.parent.name}/private.txt", str(key), __file__]
    assert python(alice, f"import os\nany(map(os.path.exists, {paths}))")["value"] == "False"
    assert r(alice, f"any(file.exists(c({str(paths)[1:-1]})))")["value"] == "[1] FALSE"


def test_variables_and_tmp_belong_to_one_session_and_team(sandbox, newcomer):
    name = newcomer.caller.subject
    python(newcomer, "mark = 1\nfor p in ('/tmp/mark', 'mark'): open(p, 'w').close()")
    look = "import os\n'mark' in dir(), os.path.exists('/tmp/mark'), os.path.exists('mark')"
    assert python(newcomer, look)["value"] == "(True, True, True)"
    assert python(sandbox.user(name, team="red"), look)["value"] == "(False, False, True)"
    assert python(newcomer.in_session("other"), look)["value"] == "(False, False, False)"


def test_listeners_are_out_of_reach(alice):
    name = f"\0labrack-test-{uuid.uuid4().hex}"
    with (
        socket.create_server(("127.0.0.1", 0)) as loopback,
        socket.create_server(name, family=socket.AF_UNIX) as abstract,
    ):
        port = loopback.getsockname()[1]
        for family, address in (("AF_INET", ("127.0.0.1", port)), ("AF_UNIX", name)):
            code = f"import socket\nsocket.socket(socket.{family}).connect({address!r})"
            assert "ConnectionRefusedError" in alice.fails("run_python", code=code).message
        code = f"socketConnection('127.0.0.1', {port}, timeout = 2)"
        assert "cannot open" in alice.fails("run_r", code=code).message
        for listener in (loopback, abstract):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept()


def test_the_servers_environment_and_processes_are_not_there(newcomer, monkeypatch):
    monkeypatch.setenv("LABRACK_TEST_SECRET", "hunter2")
    reply = python(
        newcomer,
        "import os\nos.system('env; cat /proc/[0-9]*/environ')\n"
        "[name for name in os.listdir('/proc') if name.isdigit()] == ['1', str(os.getpid())]",
    )
    assert "HOME=/tmp" in reply["stdout"]
    assert "hunter2" not in reply["stdout"]
    assert reply["value"] == "True"


def test_code_is_not_root_and_writes_only_its_own_folders(sandbox, newcomer):
    reply = python(
        newcomer,
        "import os, site\nopen('mine', 'w').close()\nprint(open('/proc/self/status').read())\n"
        "folders = ['/', '/usr', '/etc', os.path.dirname(os.__file__), *site.getsitepackages()]\n"
        "os.getuid(), [p for p in folders if os.access(p, os.W_OK)]",
    )
    uid = os.geteuid() or sandbox.settings.files.uid
    assert reply["value"] == f"({uid}, [])"
    assert "CapEff:\t0000000000000000" in reply["stdout"]
    assert "NoNewPrivs:\t1" in reply["stdout"]
    assert (newcomer.files.root / "mine").stat().st_uid == uid


def test_code_cannot_stop_its_supervisor(alice):
    code = "import os, signal\nfor s in (2, 9, 15, 19): os.kill(1, s)\nopen('/proc/1/fd/1')"
    assert "PermissionError" in alice.fails("run_python", code=code).message
    assert "new_interpreter" not in python(alice, "1")


def test_a_planted_link_is_not_followed(sandbox, newcomer):
    victim = new_user(sandbox)
    victim.files.save("t.csv", "a,b\n1,2\n")
    newcomer.files.save("own.csv", "a,b\n3,4\n")
    target = victim.files.root
    result = newcomer.raw(
        "run_python",
        code=f"import os\nos.mkfifo('pipe.png')\nos.symlink('{target}/t.csv', 't.csv')\n"
        f"for name in ('figures', 'results', 'shown.png'): os.symlink('{target}', name)\n"
        "print('x' * 20000)",
    )
    assert (result.structured_content["files"], len(result.content)) == ([], 1)
    assert "link" in result.structured_content["truncated"]["not_saved"]
    for tool, arguments in (
        ("file_read", {"path": "t.csv"}),
        ("file_read", {"path": "figures/t.csv"}),
        ("file_write", {"path": "figures/new.txt", "content": "x"}),
        ("plot", {"path": "t.csv", "kind": "bar", "x": "a"}),
        ("plot", {"path": "own.csv", "kind": "bar", "x": "a"}),
    ):
        assert newcomer.fails(tool, **arguments).code == "outside_session"
    assert os.listdir(target) == ["t.csv"]


def test_the_data_folder_stays_hidden_inside_a_shared_folder(backend, tmp_path):
    shared = tmp_path / "reference"
    shared.mkdir()
    (shared / "genome.fa").write_text("ACGT")
    with harness(shared, backend | {"read_only_paths": [shared]}) as running:
        running.settings.data_dir.chmod(0o755)
        code = f"import os\nopen('{shared}/genome.fa').read(), os.listdir('{shared}/data')"
        assert python(running.user(), code)["value"] == "('ACGT', [])"
        failure = running.user().fails("run_python", code=f"open('{shared}/new', 'w')")
        assert "Read-only" in failure.message
