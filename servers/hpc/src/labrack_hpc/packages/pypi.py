"""The layer of PyPI packages: those that are asked for, and what the stack lacks for them."""

import re
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import TypeVar

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from labrack_hpc.packages.source_builds import build_wheel
from labrack_hpc.packages.uv import Unresolvable, Uv
from labrack_hpc.packages.work import Work
from labrack_shared import ExecutionFailed, PypiLayer, shorten
from labrack_shared.boxes import stack
from labrack_shared.boxes.inventory import Python, PythonPackage

T = TypeVar("T")

MAX_BUILDS = 10
MAX_REASON = 400
UNDECLARED = {
    "anndata": "anndata>=0.12.7",  # Earlier ones accept pandas 3, but cannot save its text.
    "numpy<2": "pyarrow<26",
}
"""What a request that needs the first must also get, though no package's metadata says so."""
# uv names labrack's own Python, on one line or, if its path is long, on three.
SHEBANG = re.compile(rb"#!/bin/sh\n'''exec' .*\n' '''\n|#!\S*/python[\d.]*\n")


def make_layer(
    work: Work, python: Python, requested: dict[str, str], before: PypiLayer | None
) -> PypiLayer:
    """In `work.folder`, unless `before` has the right packages already."""
    uv, own = Uv(work, python), _stack_of(python)
    earlier = _packages_of(work, before) if before and before.python == python.minor_version else {}
    if before and before.requested.keys() - requested.keys():
        # What a removed package had held back returns to the sandbox's own version.
        earlier = {name: package for name, package in earlier.items() if name not in own}
    work.call.progress("Resolving PyPI packages")
    versions = _resolve(work, uv, requested, own | earlier)
    own_versions = {name: package.version for name, package in own.items()}
    added = {name: v for name, v in sorted(versions.items()) if own_versions.get(name) != v}
    found = {"requested": requested, "versions": added, "stack": own_versions}
    if before and (before.versions, before.python) == (added, python.minor_version):
        return before.model_copy(update=found)
    layer = work.new_layer("pypi")
    folder = layer / f"python{python.minor_version}"
    layer.mkdir()
    layer.chmod(0o755)
    if added:
        work.call.progress(f"Installing {len(added)} PyPI packages")
        pins = [f"{name}=={version}" for name, version in added.items()]
        uv.install(pins, folder, "--no-deps", "--link-mode=hardlink")
        _point_scripts_at_the_box(folder / "bin")
    return PypiLayer.model_validate({"name": layer.name, "python": python.minor_version, **found})


def _resolve(
    work: Work, uv: Uv, requested: dict[str, str], present: dict[str, PythonPackage]
) -> dict[str, str]:
    """The stack is resolved along with them, so that its packages still fit together."""
    rest = [name for name in (*stack.LIBRARIES, *stack.UNNAMED_LIBRARIES) if name in present]

    def resolve(pins: list[str]) -> dict[str, str]:
        wanted = [*requested.values(), *pins]
        needed = uv.resolve(wanted, present)
        more = [then for need, then in UNDECLARED.items() if _is_among(Requirement(need), needed)]
        return uv.resolve([*wanted, *rest, *more], present)

    if new := {name: text for name, text in requested.items() if name not in present}:
        # Left to itself, uv would go back years to a version whose dependencies all have wheels.
        latest = _latest(work, uv, new)
        try:
            return _with_builds(work, uv, partial(resolve, latest))
        except (Unresolvable, ExecutionFailed) as failure:
            why = shorten(failure.message, MAX_REASON)
            work.notes.append(f"The latest versions could not all be taken. {why}")
    return _with_builds(work, uv, partial(resolve, []))


def _is_among(need: Requirement, versions: dict[str, str]) -> bool:
    return need.name in versions and versions[need.name] in need.specifier


def _latest(work: Work, uv: Uv, requested: dict[str, str]) -> list[str]:
    """Pins of the latest version of each, also where that is published only as source."""
    latest = partial(uv.latest, requested.values())
    versions, has_built = _with_builds(work, uv, latest), False
    for name, version in versions.items():
        later = Requirement(requested[name]).specifier & f">{version.partition('+')[0]}"
        try:
            has_built |= build_wheel(work, uv, name, later, unless=".whl")
        except ExecutionFailed as failure:
            work.notes.append(f"An earlier version was taken. {failure.message}")
    return [f"{name}=={v}" for name, v in (latest() if has_built else versions).items()]


def _with_builds(work: Work, uv: Uv, resolve: Callable[[], T]) -> T:
    for _ in range(MAX_BUILDS):
        try:
            return resolve()
        except Unresolvable as failure:
            sources = ((name, SpecifierSet(text)) for name, text in failure.sources_only.items())
            if not any(build_wheel(work, uv, *each, unless="-any.whl") for each in sources):
                raise
    return resolve()


def _stack_of(python: Python) -> dict[str, PythonPackage]:
    """The stack with what it needs. Other packages of labrack's may be missing in another image."""
    found: dict[str, PythonPackage] = {}
    waiting = [*stack.LIBRARIES, *stack.UNNAMED_LIBRARIES]
    markers = {"python_version": python.minor_version, "sys_platform": "linux", "extra": ""}
    while waiting:
        name = canonicalize_name(waiting.pop())
        if name in python.packages and name not in found:
            found[name] = python.packages[name]
            needs = map(Requirement, found[name].requires)
            waiting += [n.name for n in needs if not n.marker or n.marker.evaluate(markers)]
    return found


def _packages_of(work: Work, layer: PypiLayer) -> dict[str, PythonPackage]:
    folder = work.call.session.environment.layers / layer.name / f"python{layer.python}"
    requires = {
        canonicalize_name(each.name): each.requires or []
        for each in map(metadata.PathDistribution, folder.glob("*.dist-info"))
    }
    return {
        name: PythonPackage(version=version, requires=requires.get(canonicalize_name(name), []))
        for name, version in layer.versions.items()
    }


def _point_scripts_at_the_box(folder: Path) -> None:
    for script in filter(Path.is_file, folder.glob("*")):
        with script.open("rb") as file:
            shebang = SHEBANG.match(head := file.read(2000))
            rest = shebang and head[shebang.end() :] + file.read()
        if rest:
            script.unlink()  # It may be a link to the cache.
            script.write_bytes(b"#!/usr/bin/env python3\n" + rest)
            script.chmod(0o755)
