"""The job that runs a pipeline."""

import posixpath
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from labrack_hpc import slurm
from labrack_hpc.pipelines import configuration, lab_guards, parameters
from labrack_hpc.pipelines.catalog import Pipeline
from labrack_hpc.pipelines.environment import environment
from labrack_hpc.pipelines.inputs import RunInputs
from labrack_hpc.pipelines.lab_inputs import START_AGAIN, LabInputs
from labrack_hpc.pipelines.nextflow import Launch
from labrack_hpc.pipelines.outputs import links_to_lab, publish
from labrack_hpc.pipelines.schema import OUTDIR
from labrack_hpc.pipelines.tasks import TaskTracker
from labrack_shared import Call, Job, Rows, locked, normal_path, remove_tree
from labrack_shared.errors import Conflict, ExecutionFailed, Unavailable

POLL_SECONDS = 0.5
INFO_FOLDER = "pipeline_info"
LEFT_OUT = (
    "The run did not get these: they lead nowhere or out of your lab folders, cannot be read, or "
    "have one of $ * ? [ { \\ in their path."
)


def run_folder(first_job: Job) -> Path:
    return first_job.work_folder.resolve() / "run"


def run_pipeline(
    call: Call,
    pipeline: Pipeline,
    params: dict[str, Any],
    first_job: str | None,
    lab_version: str | None = None,
) -> dict[str, Any]:
    """When resuming, `first_job` is the job that began the run, and so holds its work folder."""
    assert call.job
    owner = call.session.jobs.find(first_job) if first_job else call.job
    launch = Launch(pipeline, run_folder(owner), call.job.work_folder.resolve())
    outdir = normal_path(params.get(OUTDIR, f"pipelines/{pipeline.name}/{call.job.id}"))
    result: dict[str, Any] = {"pipeline": pipeline.name}
    if pipeline.commit:
        result["commit"] = pipeline.commit
        call.step.used(pipeline.name, pipeline.commit)
    if first_job and not launch.is_resumable:
        result["note"] = "The earlier job left nothing to reuse, so every task ran."

    launch.run.mkdir(exist_ok=True)
    in_use = Conflict("Another job is resuming the same run.", "Wait for it, or cancel it.")
    with locked(launch.run / ".in-use", busy=in_use), ExitStack() as tidy_up:
        _cancel_cluster_jobs(launch)  # An earlier start that was killed could not cancel its own.
        inputs = RunInputs(call.files, call.workspace.lab, launch.inputs)
        tidy_up.callback(inputs.unstage)  # A resume stages them anew.
        checked = parameters.check(pipeline, params, inputs)
        _admit_lab_inputs(call, launch, inputs.lab, lab_version)
        inputs.stage()
        succeeded, tasks = _run_until_tasks_fit(call, launch, checked)

        result["tasks"] = tasks.counts()
        if left_out := sorted(inputs.lab.listing.left_out):
            result["left_out"] = {"count": len(left_out), "paths": left_out[:5], "note": LEFT_OUT}
        outputs = []
        if succeeded:
            inputs.lab.require_unchanged()
            if links := list(links_to_lab(launch, outdir)):
                result["lab_outputs"] = Rows(links, max_bytes=800, when_cut=lambda _: {})
            outputs = list(publish(launch, call.files, outdir))
        for key, path in (("report", launch.report), ("trace", launch.trace)):
            if path.exists():
                target = posixpath.join(outdir, INFO_FOLDER, path.name)
                result[key] = call.files.move_in(path, target)
    if not succeeded:
        raise _failure(tasks, launch, call.job.id, result)
    if tasks.failed:
        result["ignored_failures"] = Rows(tasks.failed, max_bytes=800, when_cut=lambda _: {})
    first_outputs = Rows(outputs, max_bytes=2500, when_cut=lambda _: {})
    return result | {"outdir": outdir, "output_count": len(outputs), "outputs": first_outputs}


def _admit_lab_inputs(call: Call, launch: Launch, inputs: LabInputs, submitted: str | None) -> None:
    lab, listing = call.workspace.lab, inputs.listing
    # Again, since another member may have resumed the run while this job was queued.
    used = lab_guards.require_access(launch.run, lab) | listing.used
    if inputs.version != submitted:
        raise Conflict("Its lab files were changed after the run was submitted.", START_AGAIN)
    lab_guards.note_used(launch.run, used)
    launch.lab_roots = {name: lab.roots[name] for name in used}
    launch.has_lab_folder = inputs.has_folder
    if listing.is_writable:
        roots = launch.lab_roots.values()
        launch.wrapper = lab_guards.read_only_wrapper(roots, call.settings.data_dir)


def _run_until_tasks_fit(
    call: Call, launch: Launch, params: dict[str, Any]
) -> tuple[bool, TaskTracker]:
    """Only Nextflow knows which tasks a profile runs locally, so it is left to refuse one first."""
    while True:
        remove_tree(launch.outputs)
        tasks = TaskTracker(launch)
        succeeded = _run_nextflow(call, launch.prepare(params, call.settings), launch, tasks)
        limit = {} if succeeded else configuration.limit_that_fits(tasks.error())
        if limit.keys() <= launch.fitted.keys():
            return succeeded, tasks
        launch.fitted |= limit
        call.log(f"A task does not fit this machine. Resuming with the limit {limit}.\n")


def _run_nextflow(call: Call, command: list[str], launch: Launch, tasks: TaskTracker) -> bool:
    def report() -> None:
        call.log(launch.without_host_paths(tasks.update()))
        call.step.used("nextflow", tasks.nextflow_version)
        counts = tasks.counts()
        if counts != (call.last_progress or {}).get("tasks"):
            message = "Tasks: " + ", ".join(f"{n} {status}" for status, n in counts.items())
            call.progress(message, tasks=counts, processes=tasks.by_process())

    def check() -> None:
        report()
        call.files.quota.require()

    status, env = None, environment(call.settings)
    try:
        with launch.console.open("wb") as log:
            options: dict[str, Any] = {"cwd": launch.run, "env": env, "stdout": log, "stderr": log}
            # On SIGTERM, Nextflow ends its tasks and saves its cache.
            grace = call.settings.jobs.stop_seconds / 2
            options |= {"every": POLL_SECONDS, "stop_seconds": grace}
            status = lab_guards.run_wrapped(launch.wrapper, command, check, **options)
    finally:
        if status != 0:
            _cancel_cluster_jobs(launch)
        report()
    return status == 0


def _cancel_cluster_jobs(launch: Launch) -> None:
    """Nextflow misses a job that it was submitting when it was stopped, and all if it is killed."""
    scripts = launch.work.glob("*/*/.command.run")
    if any(b"#SBATCH" in script.read_bytes()[:4096] for script in scripts):
        with suppress(Unavailable):
            slurm.cancel_jobs_below(launch.work)


def _failure(
    tasks: TaskTracker, launch: Launch, job_id: str, details: dict[str, Any]
) -> ExecutionFailed:
    next_step = f"Mend the cause, then call pipeline_run with resume={job_id!r}."
    reason = launch.without_host_paths(tasks.error())
    task = tasks.fatal_task()
    if task is None:
        return ExecutionFailed(f"Nextflow stopped: {reason}", next_step, details=details)
    stderr = launch.without_host_paths(tasks.stderr_of(task))
    cause = " ".join(reason.rpartition("Caused by:")[2].split())
    last_line = stderr.rpartition("\n")[2][:300]
    failed = {"process": task.process, "task": task.name, "exit_code": task.exit_code}
    details = details | failed | {"stderr": stderr}
    return ExecutionFailed(f"{cause}. {last_line}".strip(), next_step, details=details)
