"""uv, for a box's Python. It starts only labrack's own Python, and takes only wheels."""

import hashlib
import json
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from labrack_hpc.packages.work import Work
from labrack_shared import InvalidInput, LabrackError, Unavailable, shorten
from labrack_shared.boxes.inventory import Python, PythonPackage

MANYLINUX = (17, 28, *range(31, 41))
"""The minor versions of glibc that uv has a platform for."""
NEEDS_WHEEL = re.compile(r"Wheels are required for `([\w.-]+)`")
VERSIONS_WITHOUT_WHEEL = re.compile(r"([\w.-]+)((?:[<>=!]=?[\w.]+,?)+) ha(?:s|ve) no usable wheels")
MAX_MESSAGE = 1200


class Unresolvable(InvalidInput):
    default_next_step = (
        "Check the name, loosen a version, try the package from conda, or use another session."
    )
    sources_only: Mapping[str, str] = {}
    """The packages that would have done if they had a wheel, with the versions in question."""


class Uv:
    def __init__(self, work: Work, python: Python) -> None:
        self._work, self.python = work, python
        self.indexes = work.call.settings.packages.indexes
        key = json.dumps([self.indexes, python.minor_version, python.machine, python.glibc])
        self.built_wheels = work.cache / "wheels" / hashlib.sha256(key.encode()).hexdigest()[:16]
        self.built_wheels.mkdir(parents=True, exist_ok=True)

    def latest(self, requirements: Iterable[str]) -> dict[str, str]:
        """The version of each that would be taken if it had no dependencies."""
        plain = ("--no-deps", "--no-header", "--no-annotate", "-")
        lines = self._run("compile", requirements, *plain).split()
        return dict(line.split("==") for line in lines)

    def resolve(
        self, requirements: Iterable[str], present: Mapping[str, PythonPackage]
    ) -> dict[str, str]:
        """The version of every package that these need. Those present stay, if they can."""
        # uv takes a package with nothing but its metadata for an installed one.
        folder = self._work.new_layer("present")
        for name, package in present.items():
            records = folder / f"{name.replace('-', '_')}-{package.version}.dist-info"
            records.mkdir(parents=True)
            fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {package.version}"]
            fields += [f"Requires-Dist: {' '.join(each.split())}" for each in package.requires]
            (records / "METADATA").write_text("\n".join([*fields, ""]), "utf-8")
        plan = ("--dry-run", "--exact", "--output-format=json", f"--target={folder}", "-r", "-")
        changes = json.loads(self._run("install", requirements, *plan))["changes"]
        versions = {name: package.version for name, package in present.items()}
        for change in sorted(changes, key=lambda change: change["action"] != "uninstalled"):
            versions.pop(name := canonicalize_name(change["name"]), None)
            if change["action"] != "uninstalled":
                versions[name] = change["version"]
        return versions

    def install(self, requirements: Iterable[str], folder: Path, *options: str) -> None:
        self._run("install", requirements, f"--target={folder}", *options, "-r", "-")

    def _run(self, verb: str, requirements: Iterable[str], *options: str) -> str:
        python = self.python
        glibc = max(minor for minor in MANYLINUX if minor <= int(python.glibc.split(".")[1]))
        command = [
            *(find_uv_bin(), "pip", verb, "--no-config", "--no-python-downloads", "--color=never"),
            *(f"--cache-dir={self._work.cache / 'uv'}", f"--find-links={self.built_wheels}"),
            *(f"--python={sys.executable}", f"--python-version={python.version}"),
            *(f"--python-platform={python.machine}-manylinux_2_{glibc}", "--only-binary=:all:"),
        ]
        # In variables, since an index's address may hold a password.
        *first, last = self.indexes or [""]
        sources = {"UV_INDEX": " ".join(first), "UV_DEFAULT_INDEX": last, "UV_NO_WRAP": "1"}
        env = {name: value for name, value in sources.items() if value}
        done = self._work.run([*command, *options], env, "\n".join(requirements))
        if done.returncode:
            raise _failure(done.stderr)
        return done.stdout


def _failure(stderr: str) -> LabrackError:
    said = stderr[max(stderr.find("error:"), 0) :].removeprefix("error:")
    reason = shorten(" ".join(said.partition("hint: Wheels")[0].split()), MAX_MESSAGE)
    if "No solution found" not in said:
        return Unavailable(f"PyPI packages could not be fetched: {reason}")
    failure = Unresolvable(reason)
    failure.sources_only = dict.fromkeys(NEEDS_WHEEL.findall(said), "") | dict(
        VERSIONS_WITHOUT_WHEEL.findall(" ".join(said.split()))
    )
    return failure
