"""The files from which pip and conda install a session's packages again."""

import json

from labrack_shared.workspace.environments import Environment

REQUIREMENTS = "requirements.txt"
CONDA_ENVIRONMENT = "environment.yml"


def environment_files(environment: Environment) -> dict[str, str]:
    files: dict[str, list[str]] = {}
    if pypi := environment.pypi:
        files[REQUIREMENTS] = [
            f"# With Python {pypi.python}: pip install -r {REQUIREMENTS}",
            *(
                f"{name}=={version}"
                for name, version in sorted((pypi.stack | pypi.versions).items())
            ),
        ]
    if conda := environment.conda:
        files[CONDA_ENVIRONMENT] = [
            f"# On Linux: conda env create --name replay --file {CONDA_ENVIRONMENT}",
            "channels:",
            *(f"  - {json.dumps(channel)}" for channel in conda.channels),
            "dependencies:",
            *(
                f"  - {name}={version}={conda.builds[name]}"
                for name, version in conda.versions.items()
            ),
        ]
    return {name: "\n".join([*lines, ""]) for name, lines in files.items()}
