"""Checking a request to run a pipeline, and finding the job that it belongs to."""

import hashlib
import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from labrack_hpc.pipelines import lab_guards, parameters
from labrack_hpc.pipelines.catalog import Pipeline
from labrack_hpc.pipelines.environment import BACKEND
from labrack_hpc.pipelines.inputs import RunInputs
from labrack_hpc.pipelines.nextflow import NEXTFLOW
from labrack_hpc.pipelines.run import run_folder, run_pipeline
from labrack_shared import Call, Conflict, InvalidInput, Job, JobRequest, as_job

RETRY_SECONDS = 600


def submit(
    call: Call, pipeline: Pipeline, params: dict[str, Any], resume: str | None
) -> JobRequest | dict[str, Any]:
    first_job = None
    if resume:
        earlier = _resumable(call, resume, pipeline)
        params = earlier.spec.request.arguments["params"] | params
        first_job = (
            earlier.spec.request.arguments["first_job"] or earlier.spec.same_as or earlier.id
        )
        lab_guards.require_access(run_folder(call.session.jobs.find(first_job)), call.workspace.lab)
    params = {name: value for name, value in params.items() if value not in (None, "")}
    inputs = RunInputs(call.files, call.workspace.lab, Path("/run/inputs"))
    parameters.check(pipeline, params, inputs)

    versions = {path: entry.version for path, entry in inputs.entries.items()}
    request = [pipeline.name, pipeline.commit, params, resume, versions]
    request += [lab_version] if (lab_version := inputs.lab.version) else []
    key = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
    if job := _recent_success(call, key):
        next_step = "The same run has just succeeded. Call job_status with this job_id."
        return {"job_id": job.id, "state": job.state, "next_step": next_step}
    own = (job for job in _recent_jobs(call) if job.spec.caller.user_id == call.caller.user_id)
    if not any(job.spec.request.key == key and not job.finished for job in own):
        inputs.require_room()
    NEXTFLOW.path()
    call.step.used("nextflow", "unknown")  # The job fills it in. Asking now would start a JVM.
    arguments: dict[str, Any] = {"pipeline": pipeline, "params": params, "first_job": first_job}
    arguments["lab_version"] = lab_version
    # A folder, a pattern or a sheet must mean to the job the very files that it means now.
    return as_job(
        run_pipeline,
        arguments,
        backend=BACKEND,
        wait=False,
        key=key,
        files="only_submitted",
        restartable=True,
    )


def _resumable(call: Call, job_id: str, pipeline: Pipeline) -> Job:
    job = call.session.jobs.find(job_id.strip())
    if job.spec.request.arguments.get("pipeline", {}).get("name") != pipeline.name:
        raise InvalidInput(f"{job.id} is not a run of {pipeline.name}.", "job_list shows the jobs.")
    if not job.finished:
        raise Conflict(f"{job.id} is still {job.state}.", "Wait for it, or cancel it.")
    return job


def _recent_jobs(call: Call) -> Iterable[Job]:
    """As many as one user can have unfinished."""
    limits = call.settings.jobs
    return call.session.jobs.all()[: limits.max_running + limits.max_queued]


def _recent_success(call: Call, key: str) -> Job | None:
    """A short run can be over before its submission is retried."""
    files = call.files.unwatched()
    for job in _recent_jobs(call):
        outcome = job.outcome if job.spec.request.key == key else None
        if outcome and "result" in outcome and time.time() - outcome["finished"] < RETRY_SECONDS:
            outputs, end = outcome["result"]["outputs"], outcome["finished"]
            intact = (files.exists(path) and files.stat(path).modified <= end for path in outputs)
            return job if all(intact) else None
    return None
