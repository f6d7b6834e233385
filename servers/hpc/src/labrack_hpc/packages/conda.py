"""The layer of conda packages: programs, R with its libraries, and Python libraries."""

import asyncio
import json
import re
import sys
from pathlib import Path

from labrack_hpc.packages.work import Work
from labrack_shared import CondaLayer, Forbidden, InvalidInput, Unavailable, remove_tree, shorten
from labrack_shared.boxes import stack
from labrack_shared.boxes.inventory import Python
from labrack_shared.boxes.probes import stdout_of
from labrack_shared.boxes.selftest import verify_isolation
from labrack_shared.formatting import first_few
from labrack_shared.protocol.jobs import Json

SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
OLDEST_LINUX = "5.14"
MAX_MESSAGE = 1200
ACTIVATE = """
exec env -i HOME=/tmp CONDA_PREFIX={prefix} PATH={prefix}/bin:/usr/bin:/bin bash -c '
for script in $CONDA_PREFIX/etc/conda/activate.d/*.sh; do . $script; done >/dev/null 2>&1; env -0'
"""
NOT_TAKEN = re.compile(r"HOME|PATH|PYTHON\w+|(OLD)?PWD|SHLVL|_|CONDA_(PREFIX|BACKUP_\w+)")


def make_layer(
    work: Work, python: Python, requested: dict[str, str], before: CondaLayer | None
) -> CondaLayer:
    """In `work.folder`, unless `before` has the right packages already."""
    channels, quota = work.call.settings.packages.channels, work.call.files.quota
    if not channels:
        raise Forbidden("The administrator has set no conda channel.", "Use pypi: packages.")
    folder = work.new_layer("conda")
    layer = CondaLayer(name=folder.name, requested=requested)
    work.call.progress("Resolving and installing conda packages")
    request = {
        "specs": list(requested.values()),
        "present": {n: [v, before.builds[n]] for n, v in before.versions.items()} if before else {},
        "channels": channels,
        "subdir": SUBDIRS[python.machine],
        "system": {"__unix": "0", "__linux": OLDEST_LINUX, "__glibc": python.glibc},
        "python": python.minor_version,
        "stack": {n: p.version for n, p in python.packages.items() if n in stack.LIBRARIES},
        "cache": str(work.cache / "conda"),
        "folder": str(folder),
        "prefix": layer.prefix,
        "max_download": quota.limit,
    }
    reply = _rattler(work, request)
    if before and reply["is_same"]:
        return before.model_copy(update={"requested": requested})
    if reply["download"] > quota.limit:
        quota.require(reply["download"])
    for name, (version, build) in sorted(reply["packages"].items()):
        layer.versions[name], layer.builds[name] = version, build
    layer.channels = [_name_of(channel) for channel in channels]
    # Its records hold the channels' addresses, and so any password in those.
    remove_tree(folder / "conda-meta")
    work.notes += _notes(folder, layer, python)
    if clashes := reply["clashes"]:
        work.notes.append(
            f"Cells have other versions than these need: {first_few(clashes, 3)}. To import them "
            "there, install them from PyPI."
        )
    return layer


def activate(work: Work, layer: CondaLayer) -> None:
    """Find what its activation scripts set. They run in a box, so the layer must be in place."""
    store = work.call.session.environment
    if any((store.layers / layer.name).glob("etc/conda/activate.d/*.sh")):
        asyncio.run(verify_isolation(work.call.settings))
        code = ACTIVATE.format(prefix=layer.prefix)
        printed = asyncio.run(stdout_of("bash", code, work.call.settings, store))
        pairs = re.findall(r"(?:^|(?<=\0))([A-Za-z_]\w*)=([^\0]*)", printed)
        layer.variables = {name: value for name, value in pairs if not NOT_TAKEN.fullmatch(name)}
        folders = dict(pairs).get("PATH", "").split(":")
        layer.path = [folder for folder in folders if folder.startswith(layer.prefix)]


def _rattler(work: Work, request: Json) -> Json:
    command = [sys.executable, "-P", "-m", "labrack_hpc.packages.conda_process"]
    done = work.run(command, stdin=json.dumps(request))
    reply: Json = json.loads(done.stdout or json.dumps({"error": f"status {done.returncode}"}))
    if "error" not in reply:
        return reply
    reason = shorten(" ".join(re.sub("[│├└─]", "", reply["error"]).split()), MAX_MESSAGE)
    if reply.get("has_no_solution"):
        advice = "Check the name (R's are r-NAME or bioconductor-NAME), or loosen a version."
        raise InvalidInput(reason, advice)
    raise Unavailable(f"conda packages could not be fetched: {reason}")


def _name_of(channel: str) -> str:
    """Without a login or a token, since it goes into exports."""
    return re.sub(r"(?<=://)[^/]*@|/t/[^/]+", "", channel)


def _notes(folder: Path, layer: CondaLayer, python: Python) -> list[str]:
    notes = []
    scripts = sorted(folder.glob("bin/.*-post-link.sh"))
    if names := [script.name[1:].removesuffix("-post-link.sh") for script in scripts]:
        notes.append(
            f"The link scripts of {first_few(names, 5)} were not run. A package that downloads "
            "its data in one, as Bioconductor's data packages do, will not load."
        )
    libraries = [name for name in layer.requested if _is_library(folder, name)]
    theirs = layer.versions.get("python", python.version)
    if libraries and not theirs.startswith(f"{python.minor_version}."):
        notes.append(
            f"These packages need Python {theirs}, so their programs run, but cells cannot "
            f"import {first_few(libraries, 5)}."
        )
    for name in layer.requested.keys() & python.packages.keys():
        if (own := python.packages[name].version) != layer.versions[name]:
            notes.append(f"Cells still import {name} {own}. For another, install pypi:{name}.")
    return notes


def _is_library(folder: Path, name: str) -> bool:
    pattern = f"lib/python*/site-packages/{name.replace('-', '_')}-*-info"
    return any(folder.glob(pattern))
