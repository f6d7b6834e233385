"""Set-up on systems unlike this one: `labrack setup`, the choice of a Python, the systemd unit."""

import configparser
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from lab import BIN, environment

from labrack_shared.boxes import stack
from labrack_shared.settings import Settings

ROOT = Path(__file__).parent.parent
OTHER_SYSTEMS = ROOT / ".cache/other-systems"
PROFILE = ROOT / "gateway/src/labrack_cli/installers/labrack-bwrap"
# Test doubles, in a mount namespace: Ubuntu 24.04's switch, a bwrap that fails until a profile is
# loaded, and a parser that loads one. This kernel has no AppArmor.
RESTRICTED = """
set -e
mount -t tmpfs none /proc/sys/kernel
echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
mount -t tmpfs none /run
mount -t overlay -o lowerdir=/etc,upperdir=etc,workdir=work none /etc
mkdir -p /etc/apparmor.d
mount --bind bwrap /usr/bin/bwrap
PATH=$PWD/bin:/usr/bin:/bin exec "$@"
"""
BWRAP = '[ "$1" != --version ] || exec echo bubblewrap 0.9.0; test -e /run/loaded'
PARSER = '[ "$1" = --replace ] && cp "$2" /run/loaded'


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def set_up_restricted(folder, *flags, typed=None, piped="", parser=PARSER):
    """The status, what was printed, and the profile that is installed afterwards."""
    script(folder / "bwrap", BWRAP)
    script(folder / "bin/apparmor_parser", parser)
    for name in ("etc", "work"):
        (folder / name).mkdir()
    command = ["unshare", "--mount", "sh", "-c", RESTRICTED, "-", BIN / "labrack", "setup"]
    command += ["--without-nextflow", *flags]
    options = {"cwd": folder, "env": environment(), "timeout": 120}
    if typed is None:
        done = subprocess.run(command, input=piped, capture_output=True, text=True, **options)
        printed = done.stderr
    else:
        keyboard, terminal = pty.openpty()
        with open(keyboard, "r+b", buffering=0) as user, open(terminal, "r+b", buffering=0):
            user.write(typed.encode())
            done = subprocess.run(command, stdin=terminal, stderr=terminal, **options)
            printed = user.read(1 << 16).decode()
    installed = folder / "etc/apparmor.d/labrack-bwrap"
    return done.returncode, printed, installed.read_text() if installed.exists() else None


@pytest.mark.heavy
@pytest.mark.parametrize(("typed", "agrees"), [("y\n", True), ("\n", False), ("\x04", False)])
def test_it_asks_before_it_installs_the_apparmor_profile(tmp_path, typed, agrees):
    status, printed, installed = set_up_restricted(tmp_path, typed=typed)
    assert "userns," in printed
    assert "Install it as /etc/apparmor.d/labrack-bwrap? [y/N]" in printed
    assert (status, installed) == ((0, PROFILE.read_text()) if agrees else (1, None))


@pytest.mark.heavy
def test_with_no_terminal_it_installs_no_profile_and_says_how_to(tmp_path):
    status, printed, installed = set_up_restricted(tmp_path, piped="y\n")
    assert (status, installed) == (1, None)
    assert f"{BIN / 'labrack'} setup --apparmor-profile" in printed


@pytest.mark.heavy
def test_a_flag_agrees_to_the_profile(tmp_path):
    assert set_up_restricted(tmp_path, "--apparmor-profile") == (0, "", PROFILE.read_text())


@pytest.mark.heavy
def test_a_profile_that_does_not_help_is_a_failure(tmp_path):
    status, printed, _ = set_up_restricted(tmp_path, "--apparmor-profile", parser="true")
    assert status == 1
    assert "With the profile, bubblewrap still fails" in printed


@pytest.mark.heavy
def test_it_does_not_ask_where_docker_runs_the_code(tmp_path):
    (tmp_path / "labrack.yaml").write_text("sandbox: {backend: docker}")
    assert set_up_restricted(tmp_path) == (0, "", None)


def set_up_with_own_programs(folder, *, hidden="/bin/false"):
    """With `folder/bin` first on PATH, and a test double of dpkg-query that notes the packages."""
    script(folder / "bin/dpkg-query", 'echo "$4" >>asked; echo installed')
    (folder / "plain").touch()
    hide = f'mount --bind plain {hidden} && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", hide, "-", BIN / "labrack", "setup"]
    variables = environment(PATH=f"{folder}/bin:/usr/bin:/bin")
    options = {"cwd": folder, "env": variables, "capture_output": True, "text": True}
    return subprocess.run([*command, "--without-nextflow"], timeout=120, **options)


@pytest.mark.heavy
def test_a_program_that_the_sandbox_cannot_see_is_installed_all_the_same(tmp_path):
    script(tmp_path / "bin/samtools", "true")
    assert set_up_with_own_programs(tmp_path, hidden="/usr/bin/samtools").returncode == 0
    assert (tmp_path / "asked").read_text() == "samtools\n"


def test_nor_does_a_tools_description_promise_it(tmp_path, monkeypatch):
    script(tmp_path / "bin/own-aligner", "true")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.defpath}")
    monkeypatch.setattr(stack, "PROGRAMS", {"own-aligner": "--version", "sort": "--version"})
    settings = Settings(sandbox={"backend": "bubblewrap"})
    assert stack.programs_sentence(settings) == "Has sort; see package_list."


@pytest.mark.heavy
def test_another_r_that_lacks_the_libraries_is_named(tmp_path):
    script(tmp_path / "bin/Rscript", "false")
    done = set_up_with_own_programs(tmp_path)
    assert done.returncode == 1
    assert f"{tmp_path}/bin/Rscript" in done.stderr
    assert "sandbox.rscript" in done.stderr


def find_python(folder, *candidates):
    """On a system whose only Python is 3.10."""
    for minor in range(11, 15):
        script(folder / f"bin/python3.{minor}", "exit 127")
    path = f"{folder}/bin:{OTHER_SYSTEMS}/3.10/bin:{os.defpath}"
    variables = environment(PATH=path, CONDA_CHANNEL_ALIAS=OTHER_SYSTEMS.as_uri())
    command = [ROOT / "scripts/find-python", BIN / "uv", *candidates]
    return subprocess.check_output(command, cwd=folder, env=variables, text=True).strip()


def test_a_python_that_fits_is_taken(tmp_path):
    assert find_python(tmp_path, "/absent/python", sys.executable) == sys.executable
    assert not (tmp_path / ".venv").exists()


@pytest.mark.heavy
def test_python_3_10_gives_way_to_conda_forges(tmp_path):
    found = find_python(tmp_path, "python3.10")
    assert Path(found).is_relative_to(tmp_path / ".venv")
    check = "import sqlite3, ssl, sys; print(sys.version_info[:2])"
    assert subprocess.check_output([found, "-c", check], text=True) == "(3, 12)\n"
    assert find_python(tmp_path, "python3.10") == found


@pytest.mark.heavy
def test_systemd_accepts_the_unit_and_it_spares_jobs(tmp_path):
    text = (ROOT / "deploy/labrack.service").read_text()
    unit = tmp_path / "labrack.service"
    unit.write_text(text.replace("/opt/labrack/.venv/bin", str(BIN)))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    parsed = configparser.ConfigParser()
    parsed.read_string(text)
    service = parsed["Service"]
    assert (service["KillMode"], service["Delegate"]) == ("process", "yes")
    assert not [key for key in service if key.startswith(("protect", "private", "restrict"))]
