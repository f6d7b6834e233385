"""The tool that runs a user's own command as a job."""

import hashlib
from typing import Annotated

from pydantic import Field

from labrack_hpc import slurm
from labrack_hpc.resources import Resources
from labrack_hpc.settings import Commands
from labrack_shared import Call, InvalidInput, JobRequest, Need, Settings, Toolset, as_job

mcp = Toolset()


# The modules for boxes are imported at their first use, so that an idle server does not hold them.
def _sandbox_problem(settings: Settings) -> str | None:
    from labrack_shared.boxes.selftest import problem_with

    return problem_with("python", settings)


SANDBOX = Need("Sandbox for jobs", _sandbox_problem)


@mcp.tool(destructive=True, needs=[SANDBOX, slurm.needed_by("commands.backend")])
def job_submit(
    call: Call,
    command: str,
    cpus: Annotated[int, Field(ge=1)] = 1,
    memory_gb: Annotated[float, Field(ge=0.1, le=1e6)] | None = None,
    hours: Annotated[float, Field(gt=0)] | None = None,
    gpus: Annotated[int, Field(ge=0)] = 0,
) -> JobRequest:
    """Run a bash command, such as a script or a Snakemake workflow, as a durable job: on the
    cluster, if the lab has one. It has run_shell's files, packages and result, and no network.
    """
    from labrack_hpc.command_job import run_command
    from labrack_shared.boxes.replies import checked_command

    if not (command := checked_command(command)).strip():
        raise InvalidInput("The command is empty.")
    resources = Resources.asked(call.settings, cpus, memory_gb, hours, gpus)
    arguments = {"command": command, "resources": resources}
    backend = call.settings[Commands].backend
    # With the key, a retry does not start a second job on the same files.
    key = hashlib.sha256(repr(arguments).encode(errors="replace")).hexdigest()
    return as_job(run_command, arguments, backend=backend, wait=False, key=key, files="current")
