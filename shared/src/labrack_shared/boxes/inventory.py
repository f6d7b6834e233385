"""What every sandbox has before its session installs anything, as a box itself reports it."""

import json
import time
from typing import Any

from pydantic import BaseModel

from labrack_shared.boxes import stack
from labrack_shared.boxes.launch import Language
from labrack_shared.boxes.probes import stdout_of
from labrack_shared.settings import Settings

REUSE_SECONDS = 300
R_PACKAGES = """
found <- installed.packages()[, c("Version", "Priority"), drop = FALSE]
added <- found[!duplicated(rownames(found)) & !found[, "Priority"] %in% "base", "Version"]
cat(jsonlite::toJSON(c(list(R = as.character(getRversion())), added), auto_unbox = TRUE))
"""

_answers: dict[tuple[str, str], tuple[float, Any]] = {}


class PythonPackage(BaseModel):
    version: str
    requires: list[str]


class Python(BaseModel):
    version: str
    machine: str
    glibc: str
    packages: dict[str, PythonPackage]

    @property
    def minor_version(self) -> str:
        return self.version.rpartition(".")[0]


async def python(settings: Settings) -> Python:
    code = "import labrack_inventory; labrack_inventory.python()"
    return Python.model_validate(await _ask("python", code, settings))


async def r_packages(settings: Settings) -> dict[str, str]:
    return dict(await _ask("r", R_PACKAGES, settings))


async def programs(settings: Settings) -> dict[str, str | None]:
    """All on the PATH. Those of the default stack have a version."""
    code = f"import labrack_inventory; labrack_inventory.programs({stack.PROGRAMS})"
    return dict(await _ask("python", code, settings))


async def _ask(language: Language, code: str, settings: Settings) -> Any:
    key = code, settings.sandbox.model_dump_json()
    if key not in _answers or _answers[key][0] < time.monotonic():
        answer = json.loads(await stdout_of(language, code, settings))
        _answers[key] = time.monotonic() + REUSE_SECONDS, answer
    return _answers[key][1]
