"""A job's own process: `python -m labrack_shared.jobs.process JOB_FOLDER`."""

import logging
import os
import pkgutil
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from labrack_shared.call import Call
from labrack_shared.capacity.monitor import monitoring_process, process_monitor, watched
from labrack_shared.capacity.work import Work
from labrack_shared.errors import Cancelled, LabrackError, explain
from labrack_shared.jobs.backends import LOCAL_VARIABLE
from labrack_shared.monitoring.logs import configure_logging, current_caller
from labrack_shared.programs import programs_run
from labrack_shared.replies import whole_limit
from labrack_shared.results import make_reply, with_undo_note
from labrack_shared.settings.parts import settings_of
from labrack_shared.storage.full_disk import RETRY_SECONDS, blame_disk, unless_full
from labrack_shared.storage.records import read_record
from labrack_shared.workspace.job_files import JobFiles
from labrack_shared.workspace.job_inputs import JobInputs
from labrack_shared.workspace.jobs import Job, JobState
from labrack_shared.workspace.reader_files import ReaderFiles
from labrack_shared.workspace.workspace import Workspace
from labrack_shared.workspace.workspaces import Workspaces


def run(job: Job) -> None:
    spec = job.spec
    # The release that queued the job may have had other settings.
    stored = job.settings_file.read_bytes()
    settings = settings_of(spec.server).model_validate_json(stored, extra="ignore")
    workspace = Workspaces(settings).open(spec.caller, "work", tool=spec.tool, create=False)
    if spec.request.files != "current":
        workspace = _with_inputs(workspace, job)
    call = Call(spec.tool, spec.caller, workspace, settings, job=job)
    current_caller.set(spec.caller)
    call.step.take_over(read_record(job.step_file))
    programs_run.set(call.step.programs_run)
    whole_limit.set(settings.limits.max_result if call.step.called_by else None)

    def stop(*_: object) -> None:
        # Leaving by an exception runs the function's `finally` blocks, where it tidies up.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        call.cancelled.set()
        raise SystemExit(128 + signal.SIGTERM)

    signal.signal(signal.SIGTERM, stop)
    is_local = os.environ.pop(LOCAL_VARIABLE, None)
    try:
        with monitoring_process(settings) if is_local else nullcontext(), workspace.at_work():
            call.files.quota.note_change()
            _run_and_record(call, job)
            call.session.marker.note_use()
    finally:
        call.session.remove_temporary()  # If it was closed meanwhile.


def _with_inputs(workspace: Workspace, job: Job) -> Workspace:
    """As they were when the job was submitted."""
    inputs, only = JobInputs(job.inputs_folder), job.spec.request.files == "only_submitted"
    workspace.step.expected = inputs.in_place
    if isinstance(files := workspace.files, ReaderFiles):
        own = JobFiles.over(files.own, inputs, only)
        return replace(workspace, files=ReaderFiles.over(own, files.shared))
    return replace(workspace, files=JobFiles.over(files, inputs, only))


def _run_and_record(call: Call, job: Job) -> None:
    try:
        with _while_there_is_room(call.caller.user_id):
            result = _result_of(call, job)
        call.step.finish(result)
        _finish(job, call, "succeeded", result)
    except Exception as error:  # noqa: BLE001 - this is the edge
        # The scheduler records a cancel, once nothing of the job is left.
        if not job.cancel_requested:
            failure = with_undo_note(call, blame_disk(explain(error), call.settings.data_dir))
            call.step.finish(failure.as_json())
            _finish(job, call, "failed", failure)
    finally:
        call.step.finish(Cancelled("The job was stopped.").as_json())  # Unless it has ended above.
        call.remove_scratch()


@contextmanager
def _while_there_is_room(user: str) -> Iterator[None]:
    """A job that must give way is stopped as a cancelled one is, but fails with the reason."""
    work = Work(user, os.getpid())
    work.must_end.add_done_callback(lambda _: os.killpg(os.getpid(), signal.SIGTERM))
    try:
        with watched(work, process_monitor()):
            yield
    except BaseException:
        if work.must_end.done():
            raise work.must_end.result() from None
        raise


def _finish(job: Job, call: Call, state: JobState, ending: dict[str, Any] | LabrackError) -> None:
    while True:
        with unless_full():
            return job.finish(state, ending, call.images)
        time.sleep(RETRY_SECONDS)  # To end now would lose the result.


def _result_of(call: Call, job: Job) -> dict[str, Any]:
    request = job.spec.request
    function = pkgutil.resolve_name(request.entry)
    hints = get_type_hints(function)
    adapters = {name: TypeAdapter(hints.get(name, Any)) for name in request.arguments}
    arguments = {name: adapters[name].validate_python(v) for name, v in request.arguments.items()}
    return make_reply(call, function(call, **arguments))


def main() -> None:
    job = Job(Path(sys.argv[1]))
    # The local backend passes the job's lock as stdin. Keep it, but out of children's reach.
    os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.chdir(job.folder)
    # `job_status` shows stderr to the user, so tracebacks go to a file beside it.
    configure_logging(job.id, logging.FileHandler(job.debug_file, delay=True))
    run(job)


if __name__ == "__main__":
    main()
