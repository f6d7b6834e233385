"""The environment variables that Nextflow and its tasks get."""

import os
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from labrack_hpc.settings import Pipelines
from labrack_shared import DataFolder, Job, LocalBackend, Settings, child_environment

BACKEND = "nextflow"
SOFTWARE_VARIABLES = (
    *("APPTAINER_*", "APPTAINERENV_*", "SINGULARITY_*", "SINGULARITYENV_*"),
    *("CONDA_*", "MAMBA_*", "SPACK_*"),
    # Environment Modules and Lmod. `module` is a shell function, which Bash exports as a variable.
    *("MODULEPATH*", "MODULESHOME", "MODULES_*", "__MODULES_*", "LOADEDMODULES", "_LMFILES_"),
    *("LMOD_*", "__LMOD_*", "_ModuleTable*", "BASH_ENV"),
    *("BASH_FUNC_module*", "BASH_FUNC__module_raw*", "BASH_FUNC_ml%%"),
)
# Without a cache, Nextflow pulls images and builds environments in each run's own work folder.
CACHES = {
    "SINGULARITY": "images",
    "APPTAINER": "images",
    "CHARLIECLOUD": "charliecloud",
    "CONDA": "conda",
    "SPACK": "spack",
}


class NextflowBackend(LocalBackend):
    """A local job that also inherits the variables for Nextflow, which other jobs do not.

    They are not among the job's arguments, since those are stored and a value may be a password.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def start(self, job: Job, command: Sequence[str], env: Mapping[str, str]) -> dict[str, Any]:
        return super().start(job, command, {**_passed_on(self._settings), **env})


def environment(settings: Settings) -> dict[str, str]:
    inherited = _passed_on(settings) | child_environment()
    store = DataFolder(settings.data_dir).server_folder("pipelines").resolve()
    caches = {
        f"NXF_{tool}_CACHEDIR": str(store / "cache" / folder)
        for tool, folder in CACHES.items()
        if f"{tool}_PULLFOLDER" not in inherited  # The site's cache, which ours would outrank.
    }
    # Java reads file names in the locale's encoding.
    return caches | inherited | {"LC_ALL": "C.UTF-8"}


def _passed_on(settings: Settings) -> dict[str, str]:
    patterns = (*SOFTWARE_VARIABLES, *settings[Pipelines].variables)
    return {
        name: value
        for name, value in os.environ.items()
        if any(fnmatchcase(name, pattern) for pattern in patterns)
    }
