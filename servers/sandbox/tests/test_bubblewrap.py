"""What is bubblewrap's own: refusing when it cannot confine, and other Python environments."""

import os
import shutil
import subprocess
import sys

import pytest
from sandbox_backends import python

from labrack_sandbox.server import server
from labrack_sandbox.settings import SandboxSettings
from labrack_shared.boxes.backends.bubblewrap import Bubblewrap

pytestmark = pytest.mark.as_root

BUBBLEWRAP = {"backend": "bubblewrap"}


@pytest.fixture
def bwrap_double(tmp_path, monkeypatch):
    """A test double: a script in place of bwrap."""
    script = tmp_path / "bin" / "bwrap"
    script.parent.mkdir()
    monkeypatch.setenv("PATH", f"{script.parent}:{os.environ['PATH']}")

    def write(body):
        script.write_text(f"#!/bin/bash\n{body}\n")
        script.chmod(0o755)
        return script

    return write


def test_ubuntus_restriction_is_named(tmp_path):
    switch = tmp_path / "switch"
    switch.write_text("1\n")
    advice = Bubblewrap(switch).advice("bwrap: setting up uid map: Permission denied")
    assert "kernel.apparmor_restrict_unprivileged_userns" in advice


def test_a_refusal_says_why_and_fixing_it_needs_no_restart(serve, bwrap_double):
    script = bwrap_double("echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    alice = serve(server, sandbox=BUBBLEWRAP).user()
    for tool in ("run_python", "run_r"):
        failure = alice.fails(tool, code="1")
        assert failure.code == "unavailable"
        assert "setting up uid map" in failure.message
        assert "user namespaces" in failure.next_step
    assert alice.call("calculate", expression="1 + 1")["value"] == 2
    script.unlink()
    assert python(alice, "1")["value"] == "1"


def test_nothing_runs_if_bwrap_confines_nothing(serve, bwrap_double, tmp_path):
    bwrap_double(f"exec {sys.executable} -c 'input(); input(); print(\"I am loose\")'")
    alice = serve(server, sandbox=BUBBLEWRAP).user()
    failure = alice.fails("run_python", code=f"open('{tmp_path}/ran', 'w')")
    assert "failed its self-test" in failure.message
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("hole", "fault"),
    [
        ("--share-net", "can reach the network"),
        (
            "--perms 0755 --dir {data.parent} --ro-bind {data} {data}",
            "can read labrack's data folder",
        ),
        ("--setenv LEAK marker-value", "sees the server's environment"),
    ],
)
def test_the_self_test_finds_a_hole(serve, bwrap_double, tmp_path, monkeypatch, hole, fault):
    monkeypatch.setenv("SANDBOX_SELF_TEST", "marker-value")
    data = tmp_path / "data"
    data.mkdir(mode=0o755)
    # The real bwrap, with further arguments after its mounts.
    bwrap_double(
        'until [[ $1 = -- || $1 = --remount-ro ]]; do mounts+=("$1"); shift; done\n'
        f'exec {shutil.which("bwrap")} "${{mounts[@]}}" {hole.format(data=data)} "$@"'
    )
    failure = serve(server, sandbox=BUBBLEWRAP).user().fails("run_python", code="1")
    assert failure.code == "unavailable"
    assert f"Code in it {fault}." in failure.message


def test_another_environment_in_a_private_folder_with_the_data_inside(serve, tmp_path):
    environment = tmp_path / "private" / "env"
    environment.parent.mkdir(mode=0o700)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    (next(environment.glob("lib/*/site-packages")) / "ours.py").write_text("ANSWER = 42")
    (environment / "labrack.yaml").write_text("{}")
    data = environment / "lib" / "data"
    data.mkdir(mode=0o755)
    sandbox = BUBBLEWRAP | {"python": str(environment / "bin" / "python")}
    alice = serve(server, sandbox=sandbox, data_dir=data).user()
    reply = python(
        alice,
        f"import os, ours\nours.ANSWER, os.listdir('{data}'), "
        f"os.path.exists('{environment}/labrack.yaml')",
    )
    assert reply["value"] == "(42, [], False)"
    problems = server.check(SandboxSettings(sandbox=sandbox, data_dir=data))
    assert "lacks numpy, pandas, scipy, matplotlib, seaborn" in problems[0]["problem"]
    assert "numpy" not in str(alice.call("package_list"))
    assert (
        "numpy" not in next(t for t in alice.harness.tools() if t.name == "run_python").description
    )


def test_doctor(tmp_path):
    def problems(**sandbox):
        settings = SandboxSettings(data_dir=tmp_path, sandbox=BUBBLEWRAP | sandbox)
        return {need["name"]: need["problem"] for need in server.check(settings)}

    assert problems() == {"Python sandbox": None, "R sandbox": None}
    without_r = problems(rscript="absent")
    assert without_r["Python sandbox"] is None
    assert "labrack setup" in without_r["R sandbox"]
    assert "sandbox.python" in problems(python="/absent/python")["Python sandbox"]
    assert not os.listdir(tmp_path)
