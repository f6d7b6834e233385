"""Builds a wheel in the working folder from source.tar.gz, with the packages in tools/."""

from __future__ import annotations

import os
import pkgutil
import subprocess
import sys
from pathlib import Path


def build_wheel(backend: str, backend_path: list[str]) -> None:
    here = os.getcwd()
    os.mkdir("source")
    subprocess.run(["tar", "-xf", "source.tar.gz", "-C", "source"], check=True)
    (source,) = Path(here, "source").iterdir()
    os.chdir(source)
    sys.path[:0] = [*map(os.path.abspath, backend_path), f"{here}/tools"]
    os.environ["PYTHONPATH"] = f"{here}/tools"
    pkgutil.resolve_name(backend).build_wheel(here)
