"""Wheels for packages that are published only as source. A build runs their code, so it is done in
a box, which has no network and no session's files."""

import asyncio
import json
import tarfile
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import requests
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version
from pypi_simple import PYPI_SIMPLE_ENDPOINT, DistributionPackage, NoSuchProjectError, PyPISimple

from labrack_hpc.packages.uv import Uv
from labrack_hpc.packages.work import Work
from labrack_shared import ExecutionFailed, Unavailable, write_record
from labrack_shared.boxes.probes import probe_folder, run_once
from labrack_shared.boxes.selftest import verify_isolation

HTTP_SECONDS = 60
BUILD_SECONDS = 600
MAX_PYPROJECT_BYTES = 1 << 20
MAX_WHEEL_BYTES = 500 * 10**6
WITHOUT_PYPROJECT = {
    "requires": ["setuptools"],
    "build-backend": "setuptools.build_meta:__legacy__",
}


def build_wheel(work: Work, uv: Uv, name: str, versions: SpecifierSet, unless: str) -> bool:
    """Build the latest of these versions for the whole lab. False if there is nothing to build.

    Args:
        unless: It is not built if one of its files ends like this.
    """
    settings = work.call.settings
    with probe_folder(settings) as folder:
        if not (version := _download(uv, name, versions, unless, folder / "source.tar.gz")):
            return False
        asyncio.run(verify_isolation(settings))
        work.call.progress(f"Building {name} {version}")
        system = _build_system(folder / "source.tar.gz")
        # Copies, since the build could change the lab's cache through a hard link.
        uv.install(system["requires"], folder / "tools", "--link-mode=copy")
        arguments = json.dumps([system["build-backend"], system.get("backend-path", [])])
        code = f"import labrack_build; labrack_build.build_wheel(*{arguments})"
        try:
            asyncio.run(run_once("python", code, folder, settings, None, BUILD_SECONDS, work.check))
            _keep(folder, name, version, uv.built_wheels)
        except (Unavailable, OSError, ValueError) as error:
            raise ExecutionFailed(
                f"{name} {version} has no wheel, and building one failed: "
                f"{getattr(error, 'message', 'it made no wheel of that name and version.')}",
                f"Try conda:{name}.",
            ) from None
    return True


def _download(
    uv: Uv, name: str, versions: SpecifierSet, unless: str, target: Path
) -> Version | None:
    for index in uv.indexes or [PYPI_SIMPLE_ENDPOINT]:
        if not index.startswith("http"):
            return None
        try:
            with PyPISimple(index) as client:
                files = client.get_project_page(name, timeout=HTTP_SECONDS).packages
                sources = {_version(f): f for f in files if _is_usable_source(f, uv.python.version)}
                fitting = versions.filter(filter(None, sources), bool(versions.prereleases))
                if not (version := max(fitting, default=None)) or _is_built(uv, name, version):
                    return None
                if any(f.filename.endswith(unless) and _version(f) == version for f in files):
                    return None
                source = sources[version]
                client.download_package(source, target, bool(source.digests), timeout=HTTP_SECONDS)
                target.chmod(0o644)
                return version
        except NoSuchProjectError:
            continue
        except (requests.RequestException, ValueError) as error:
            cause = type(error).__name__
            raise Unavailable(f"The source of {name} could not be fetched ({cause}).") from None
    return None


def _is_usable_source(file: DistributionPackage, python: str) -> bool:
    with suppress(InvalidSpecifier):
        return file.filename.endswith(".tar.gz") and python in SpecifierSet(
            file.requires_python or ""
        )
    return False


def _is_built(uv: Uv, name: str, version: Version) -> bool:
    wheels = (parse_wheel_filename(file.name) for file in uv.built_wheels.glob("*.whl"))
    return any(wheel[0] == name and wheel[1] == version for wheel in wheels)


def _version(file: DistributionPackage) -> Version | None:
    with suppress(InvalidVersion):
        return None if file.is_yanked else Version(file.version or "")
    return None


def _build_system(source: Path) -> dict[str, Any]:
    try:
        declared = {}
        with tarfile.open(source) as archive:
            for member in archive:
                is_wanted = member.name.partition("/")[2] == "pyproject.toml" and member.isfile()
                if is_wanted and (file := archive.extractfile(member)):
                    text = file.read(MAX_PYPROJECT_BYTES).decode()
                    declared = tomllib.loads(text).get("build-system", {})
        system = WITHOUT_PYPROJECT | declared
        needs = [Requirement(each) for each in system["requires"]]
    except (tarfile.TarError, EOFError, ValueError, TypeError) as error:
        raise ExecutionFailed(f"A package's source cannot be read: {error}") from None
    if any(need.url or need.name.endswith((".whl", ".gz", ".zip")) for need in needs):
        raise ExecutionFailed("A package's build needs something that is not on the index.")
    return system | {"requires": list(map(str, needs))}


def _keep(folder: Path, name: str, version: Version, wheels: Path) -> None:
    """Only a wheel of that package: one of another name would reach every user."""
    (wheel,) = folder.glob("*.whl")
    if wheel.is_symlink() or not wheel.is_file() or wheel.stat().st_size > MAX_WHEEL_BYTES:
        raise ValueError(wheel)
    if parse_wheel_filename(wheel.name)[:2] != (canonicalize_name(name), version):
        raise ValueError(wheel)
    write_record(wheels / wheel.name, wheel.read_bytes())
