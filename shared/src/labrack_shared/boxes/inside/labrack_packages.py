"""The versions of the packages that are loaded, from what their installer recorded.

`importlib.metadata` finds the same, but it is slow to import and reads every package's records.
"""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from functools import cache
from typing import NamedTuple

MAX_PACKAGES = 300
MAX_CHARACTERS = 100
REPORTS = os.path.join(os.path.dirname(__file__), "loaded")
RECORDS_FOLDER = re.compile(r"([^-]+)-([^-]+)(?:-.+)?\.(?:dist|egg)-info")
STANDARD_LIBRARY = os.path.dirname(os.__file__)
NO_PACKAGES = (STANDARD_LIBRARY, f"{STANDARD_LIBRARY}/lib-dynload", os.path.dirname(__file__))


class Distribution(NamedTuple):
    name: str
    version: str
    records: str


def loaded_versions() -> dict[str, str]:
    """By the names that install them, such as `pillow` for `PIL`."""
    found = {"python": sys.version.split()[0]}
    for name in list(sys.modules):
        # Code can put anything in sys.modules, and that must not end the interpreter.
        with suppress(Exception):
            if len(found) < MAX_PACKAGES and (package := _package_of(name)):
                found.setdefault(package[0][:MAX_CHARACTERS], package[1][:MAX_CHARACTERS])
    return found


def report_at_exit() -> None:
    """In a Python that a command or a cell has started."""
    with suppress(OSError), open(REPORTS, "a", encoding="utf-8", errors="replace") as reports:
        reports.write("".join(f"{name} {v}\n" for name, v in loaded_versions().items()))


def take_reports() -> dict[str, str]:
    """What those that have ended since the last call had loaded."""
    found: dict[str, str] = {}
    with suppress(OSError), open(REPORTS, encoding="utf-8", errors="replace") as reports:
        os.unlink(REPORTS)
        for name, _, version in (line.strip().partition(" ") for line in reports):
            if len(found) < MAX_PACKAGES:
                found[name[:MAX_CHARACTERS]] = version[:MAX_CHARACTERS]
    return found


def _package_of(name: str) -> tuple[str, str] | None:
    """None for a part of a package. One in a namespace, as `ruamel.yaml` is, is no such part."""
    parent = name.rpartition(".")[0]
    if name.startswith("_") or (parent and _file_of(parent)) or not (file := _file_of(name)):
        return None
    module = os.path.dirname(file) if os.path.basename(file).startswith("__init__.") else file
    folder, *parts = module.rsplit("/", name.count(".") + 1)
    if folder in NO_PACKAGES or [part.partition(".")[0] for part in parts] != name.split("."):
        return None
    if installed := _distribution_of(name, folder, file[len(folder) + 1 :]):
        return installed.name, installed.version
    version = getattr(sys.modules[name], "__version__", None)
    return (name, version) if isinstance(version, str) else None


def _file_of(name: str) -> str | None:
    # Not getattr, which would load a module that is imported lazily.
    file: str | None = object.__getattribute__(sys.modules[name], "__dict__").get("__file__")
    return file


@cache
def _distribution_of(module: str, folder: str, file: str) -> Distribution | None:
    installed = _installed_in(folder)
    if namesake := installed.get(normal_name(module)):
        return namesake
    lists = {"RECORD": f"\n{file},", "top_level.txt": f"\n{module}\n"}
    # The short lists first, which spares reading the long ones for most packages.
    for name in ("top_level.txt", "RECORD"):
        for each in installed.values():
            with suppress(OSError), open(f"{each.records}/{name}", "rb") as listed:
                if os.fsencode(lists[name]) in b"\n" + listed.read():
                    return each
    return None


def _installed_in(folder: str) -> dict[str, Distribution]:
    matches = filter(None, map(RECORDS_FOLDER.fullmatch, os.listdir(folder)))
    found = (Distribution(normal_name(m[1]), m[2], f"{folder}/{m[0]}") for m in matches)
    return {each.name: each for each in found}


def normal_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
