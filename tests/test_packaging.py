"""Installing labrack outside the checkout."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from lab import BIN, Lab, environment
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from labrack_shared.boxes import stack
from labrack_shared.version import VERSION

ROOT = Path(__file__).parent.parent
LOCK = runpy.run_path(str(ROOT / "scripts/lock.py"))
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PINS = ("--constraints", ROOT / "constraints.txt")
PYTHONS = list(SpecifierSet(PROJECT["requires-python"]).filter(f"3.{n}" for n in range(30)))
OTHER_SYSTEMS = ROOT / ".cache/other-systems"
OLD_BWRAP = """#!/bin/sh
[ "$1" != --version ] || exec echo bubblewrap 0.6.1
echo "bwrap: Unknown option --disable-userns" >&2
exit 1
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_root_package_repeats_its_members():
    dependencies, scripts = LOCK["bundled"]()
    assert PROJECT["dependencies"] == LOCK["pinned"](dependencies), "Run `make lock`"
    assert PROJECT["scripts"] == scripts, "Run `make lock`"
    for member in (".", *LOCK["MEMBERS"]):
        project = tomllib.loads((ROOT / member / "pyproject.toml").read_text())["project"]
        assert project["version"] == VERSION
        assert project["requires-python"] == PROJECT["requires-python"]


def test_set_up_looks_for_the_pythons_that_the_packages_accept():
    script = (ROOT / "scripts/find-python").read_text()
    assert sorted(re.findall(r"python(3\.\d+) ", script.partition("for python")[2])) == PYTHONS
    oldest, newest = (int(PYTHONS[end].split(".")[1]) for end in (0, -1))
    assert f"(3, {oldest}) <= version < (3, {newest + 1})" in script


def test_every_image_that_compose_pulls_has_a_version():
    images = re.findall(r"\$\{\w*IMAGE:-(.*)\}", (ROOT / "docker-compose.yml").read_text())
    assert len(images) == 4
    assert [name for name in images if not re.search(r":(\d+\.\d|bookworm)", name)] == []


def test_every_dependency_is_pinned():
    """In the root package too, since pip's route has no constraints.txt."""
    pins = list(map(Requirement, PROJECT["dependencies"]))
    for wanted in map(Requirement, LOCK["bundled"]()[0]):
        own = [pin for pin in pins if pin.name == canonicalize_name(wanted.name)]
        assert own, wanted
        for pin in own:
            (exact,) = pin.specifier
            assert exact.operator == "==" and exact.version in wanted.specifier, wanted
            assert wanted.extras <= pin.extras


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


def install(folder, *requirements, python=sys.executable):
    run(BIN / "uv", "venv", "--python", python, "env", cwd=folder)
    run(BIN / "uv", "pip", "install", "--python", "env", *PINS, *requirements, cwd=folder)
    return folder / "env/bin"


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, repository, tmp_path_factory):
    """The `bin` folder of an environment that pip's route leaves."""
    if request.param == "git":
        newest = OTHER_SYSTEMS / PYTHONS[-1] / "bin/python3"
        return install(tmp_path_factory.mktemp("git"), f"git+{repository.as_uri()}", python=newest)
    folder = tmp_path_factory.mktemp("with space")
    run(BIN / "uv", "build", "--out-dir", "dist", repository, cwd=folder)
    # The Python that set-up takes on Ubuntu 22.04. It lacks some functions that Debian's has.
    return install(folder, *folder.glob("dist/*.whl"), python=OTHER_SYSTEMS / "3.12/bin/python3")


@pytest.mark.heavy
@pytest.mark.xdist_group("packaging")
def test_an_installed_copy_has_every_file_of_the_source(repository, installed):
    (packages,) = installed.parent.glob("lib/*/site-packages")
    for member in LOCK["MEMBERS"]:
        source = repository / member / "src"
        for file in filter(Path.is_file, source.rglob("*")):
            copy = packages / file.relative_to(source)
            assert copy.read_bytes() == file.read_bytes()
            assert os.access(copy, os.X_OK) == os.access(file, os.X_OK), copy


@pytest.mark.heavy
@pytest.mark.xdist_group("packaging")
def test_the_demo_runs_from_an_installed_copy(installed, tmp_path):
    assert "family_95" in run(installed / "labrack", "demo", cwd=tmp_path)
    assert (tmp_path / "labrack-demo.png").stat().st_size > 5000


@pytest.mark.heavy
@pytest.mark.xdist_group("packaging")
@pytest.mark.parametrize("installed", ["wheel"], indirect=True)
@pytest.mark.timeout(900)
def test_the_doctors_step_gives_an_installed_copy_all_the_tools(installed, tmp_path):
    """With no Nextflow, and a test double of Ubuntu 22.04's bubblewrap."""
    (tmp_path / "bwrap").write_text(OLD_BWRAP)
    (tmp_path / "bwrap").chmod(0o755)
    old = {"PATH": f"{tmp_path}:/usr/bin:/bin", "CONDA_CHANNEL_ALIAS": OTHER_SYSTEMS.as_uri()}
    options = {"cwd": tmp_path, "env": environment(**old), "capture_output": True, "text": True}
    report = subprocess.run([installed / "labrack", "doctor"], **options).stdout
    assert "missing nextflow" in report and "missing Python sandbox" in report
    step = subprocess.run(shlex.split(report.rpartition("run: ")[2]), **options)
    assert step.returncode == 0, step.stderr

    with (
        Lab(tmp_path / "pip", env=old, command=(installed / "labrack", "up")) as lab,
        Lab(tmp_path / "clone") as clone,
    ):
        alice = lab.user()
        assert alice.tools() == clone.user().tools()
        assert alice.result("run_r", code="library(ggplot2); cat(6 * 7)")["stdout"] == "42"
        assert "htslib" in alice.result("job_submit", command="samtools --version")["stdout"]
        present = str(alice.result("package_list"))
        assert [name for name in (*stack.LIBRARIES, *stack.PROGRAMS) if name not in present] == []
        nested = alice.result("run_python", code="import os; os.system('unshare --user true')")
        assert "unshare failed" in nested["stderr"]
        alice.put("a.fasta", b">a\nMKTAYIAKQRQISFVKSHFSRQLEERLGLIEVQ\n")
        params = {"query": "a.fasta", "database": "a.fasta"}
        ran = alice.result("pipeline_run", pipeline="blast", params=params)
        (hits,) = set(re.findall(r"[\w/-]+/hits\.tsv", str(ran)))
        assert b"a\ta\t100" in alice.get(hits)


@pytest.mark.heavy
@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
@pytest.mark.parametrize("python", PYTHONS)
def test_every_pin_has_a_wheel(python, machine):
    # That of glibc 2.35, as on Ubuntu 22.04, the oldest system that we name.
    target = (f"--python-version={python}", f"--python-platform={machine}-manylinux_2_35")
    compile_ = (BIN / "uv", "pip", "compile", "pyproject.toml", "--group=dev", *PINS, *target)
    resolved = run(*compile_, "--only-binary=:all:", "--no-annotate", "--no-header", cwd=ROOT)
    pins = {line.split()[0] for line in (ROOT / "constraints.txt").read_text().splitlines()}
    assert len(PROJECT["dependencies"]) < len(resolved.split())
    assert set(resolved.split()) <= pins


@pytest.mark.heavy
@pytest.mark.xdist_group("packaging")
@pytest.mark.parametrize("member", LOCK["MEMBERS"][1:])
def test_a_package_needs_only_what_it_declares(repository, tmp_path, member):
    programs = install(tmp_path, "--no-sources", repository / "shared", repository / member)
    check = (programs / "python", ROOT / "tests/undeclared_imports.py")
    for package in (ROOT / member / "src").glob("labrack_*"):
        assert run(*check, package.name, cwd=tmp_path) == ""
