"""Installing labrack outside the checkout."""

import runpy
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from lab import BIN, environment
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from labrack_shared.version import VERSION

ROOT = Path(__file__).parent.parent
LOCK = runpy.run_path(str(ROOT / "scripts/lock.py"))
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PINS = ("--constraints", ROOT / "constraints.txt")


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_root_package_repeats_its_members():
    assert (PROJECT["dependencies"], PROJECT["scripts"]) == LOCK["bundled"](), "Run `make lock`"
    for member in (".", *LOCK["MEMBERS"]):
        project = tomllib.loads((ROOT / member / "pyproject.toml").read_text())["project"]
        assert project["version"] == VERSION


def test_every_dependency_is_pinned():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pinned = {line.partition("==")[0] for line in lines if "==" in line}
    assert {canonicalize_name(Requirement(r).name) for r in PROJECT["dependencies"]} <= pinned


def test_the_docker_backends_image_has_the_default_stack_at_the_pinned_versions():
    shared = tomllib.loads((ROOT / "shared/pyproject.toml").read_text())["project"]
    stack = {
        canonicalize_name(Requirement(r).name) for r in shared["optional-dependencies"]["boxes"]
    }
    stack.remove("docker")  # It starts a box, and is not for the code in one.
    pins = (ROOT / "constraints.txt").read_text().splitlines()
    lines = (ROOT / "deploy/sandbox/requirements.txt").read_text().splitlines()
    listed = [line for line in lines if not line.startswith("#")]
    assert {Requirement(line).name for line in listed} == stack
    assert listed == [pin for pin in pins if pin.partition("==")[0] in stack]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout as it stands, committed in a repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    run("git", *identity, "commit", "-m", "Test", cwd=folder)
    return folder


def install(folder, *requirements):
    run(BIN / "uv", "venv", "--python", sys.executable, "env", cwd=folder)
    run(BIN / "uv", "pip", "install", "--python", "env", *PINS, *requirements, cwd=folder)
    return folder / "env/bin"


@pytest.mark.heavy
@pytest.mark.xdist_group("packaging")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_copy(repository, tmp_path, source):
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        run(BIN / "uv", "build", "--out-dir", "dist", repository, cwd=tmp_path)
        (requirement,) = tmp_path.glob("dist/*.whl")
    programs = install(tmp_path, requirement)
    assert "family_95" in run(programs / "labrack", "demo", cwd=tmp_path)
    assert (tmp_path / "labrack-demo.png").stat().st_size > 5000


@pytest.mark.heavy
@pytest.mark.xdist_group("packaging")
@pytest.mark.parametrize("member", LOCK["MEMBERS"][1:])
def test_a_package_needs_only_what_it_declares(repository, tmp_path, member):
    programs = install(tmp_path, "--no-sources", repository / "shared", repository / member)
    check = (programs / "python", ROOT / "tests/undeclared_imports.py")
    for package in (ROOT / member / "src").glob("labrack_*"):
        assert run(*check, package.name, cwd=tmp_path) == ""
