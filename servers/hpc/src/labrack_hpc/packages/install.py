"""One install, which changes the session's environment whole or not at all."""

import asyncio
import sys
from pathlib import Path
from typing import Any

from labrack_hpc.packages import bytecode, conda, pypi, specs
from labrack_hpc.packages.work import Work, new_work
from labrack_shared import (
    Call,
    Environment,
    LabrackError,
    disk_usage,
    format_bytes,
    without_credentials,
)
from labrack_shared.boxes import inventory

R_CHANGED = (
    "run_r now runs {}, which has its own libraries. R's variables are gone at its next call."
)


def install(call: Call, added: list[specs.Spec], removed: list[specs.Spec]) -> dict[str, Any]:
    call.session.prepare()
    store, waiting = call.session.environment, call.waiting("another install in this session")
    try:
        with new_work(call) as work, store.changing(waiting, work.check):
            before = store.read()
            after = _change(work, before, added, removed)
            work.check()
            call.session.require_writable()
            store.replace(after)
    except LabrackError as error:
        message = f"{without_credentials(error.message)} The environment is as it was."
        raise type(error)(message, error.next_step) from None
    old, new = _versions(before), _versions(after)
    asked = {f"{spec.source}:{spec.name}" for spec in added}
    installed = {key: new[key] for key in sorted(new) if key in asked}
    changed = {key: version for key, version in new.items() if old.get(key) != version}
    call.step.installed({key.partition(":")[2]: v for key, v in (changed | installed).items()})
    if after.r_build != before.r_build:
        version = new.get("conda:r-base")
        work.notes.append(
            R_CHANGED.format(f"conda's R {version}" if version else "the sandbox's R")
        )
    stack = {f"pypi:{n}": v for n, v in after.pypi.stack.items()} if after.pypi else {}
    was = stack | old
    return {
        "installed": [f"{key}=={version}" for key, version in installed.items()],
        "dependencies": len(changed.keys() - asked),
        "changed": [f"{k} {was[k]} -> {v}" for k, v in changed.items() if was.get(k, v) != v],
        "removed": [f"{spec.source}:{spec.name}" for spec in removed],
        "size": format_bytes(disk_usage([store.layers])),
        "notes": without_credentials(work.notes),
    }


def _change(
    work: Work, before: Environment, added: list[specs.Spec], removed: list[specs.Spec]
) -> Environment:
    """Afterwards the session has the new layers, and does not use them yet."""
    call, after = work.call, before.model_copy()
    wanted = {
        source: specs.changed(layer.requested if layer else {}, source, added, removed)
        for source, layer in zip(specs.SOURCES, (before.pypi, before.conda), strict=True)
    }
    # With nothing named, both are resolved again, as they must be for another Python.
    sources = {spec.source for spec in (*added, *removed)} or set(specs.SOURCES)
    python = asyncio.run(inventory.python(call.settings))
    if "pypi" in sources:
        asked = wanted["pypi"]
        after.pypi = pypi.make_layer(work, python, asked, before.pypi) if asked else None
    if "conda" in sources:
        asked = wanted["conda"]
        after.conda = conda.make_layer(work, python, asked, before.conda) if asked else None
    made = [path for layer in after.layers if (path := work.folder / layer.name).exists()]
    for folder in made:
        _compile(work, folder, python.minor_version)
    if made and (added or not removed):  # Making room must work past the quota too.
        call.files.quota.require_for(made)
    for folder in made:
        folder.rename(call.session.environment.layers / folder.name)
    if after.conda and work.folder / after.conda.name in made:
        conda.activate(work, after.conda)
    return after


def _compile(work: Work, layer: Path, python: str) -> None:
    """Bytecode is for one version of Python, and labrack can run only its own."""
    if python == f"{sys.version_info.major}.{sys.version_info.minor}":
        cache = work.cache / "bytecode" / python
        for folder in (layer / f"python{python}", layer / f"lib/python{python}/site-packages"):
            if folder.is_dir() and folder.resolve() == folder:
                work.run([sys.executable, "-I", "-Wignore", bytecode.__file__, cache, folder])


def _versions(environment: Environment) -> dict[str, str]:
    pypi, conda = environment.pypi, environment.conda
    layers = {"pypi": pypi.chosen if pypi else {}, "conda": conda.versions if conda else {}}
    return {f"{source}:{name}": v for source, each in layers.items() for name, v in each.items()}
