"""Says what a sandbox has, as JSON."""

from __future__ import annotations

import json
import os
import platform
import re
import shutil
import subprocess
from contextlib import suppress
from importlib import import_module, metadata

normal_name = import_module("labrack_packages").normal_name
VERSION_NUMBER = re.compile(r"\d+\.\d[\w.]*")


def python() -> None:
    packages: dict[str, object] = {}
    for distribution in metadata.distributions():
        fields = distribution.metadata
        if "Name" in fields and "Version" in fields:
            about = {"version": fields["Version"], "requires": distribution.requires or []}
            packages.setdefault(normal_name(fields["Name"]), about)
    system = {"machine": platform.machine(), "glibc": platform.libc_ver()[1]}
    print(json.dumps({"version": platform.python_version(), **system, "packages": packages}))


def programs(version_options: dict[str, str]) -> None:
    found: dict[str, str | None] = {}
    for folder in os.get_exec_path():
        with suppress(OSError):
            found.update(dict.fromkeys(filter(shutil.which, os.listdir(folder))))
    for name in found.keys() & version_options.keys():
        command = [name, version_options[name]]
        answer = subprocess.run(command, capture_output=True, text=True, errors="replace")
        number = VERSION_NUMBER.search(answer.stdout + answer.stderr)
        found[name] = number[0] if number else None
    print(json.dumps(found))
