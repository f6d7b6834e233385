"""What a call passes on to its job: its step in the history, and its input files."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from labrack_shared.call import Call
from labrack_shared.storage.records import read_record, write_record
from labrack_shared.workspace.job_inputs import JobInputs
from labrack_shared.workspace.jobs import Job, JobRequest


def keep_inputs(call: Call, request: JobRequest) -> JobInputs | None:
    """The files that the call has used so far, if the job is to see them as they are now."""
    if request.files == "current":
        return None
    step = call.step.hand_over(call.job.id if call.job else "")
    paths = dict.fromkeys(file["path"] for file in (*step["inputs"], *step["outputs"]))
    return JobInputs.keep(call.session, paths, call.cancelled)


@contextmanager
def released_afterwards(inputs: JobInputs | None) -> Iterator[JobInputs | None]:
    """Unless `hand_over` has given them to a job."""
    try:
        yield inputs
    finally:
        if inputs:
            inputs.release()


def hand_over(call: Call, job: Job, inputs: JobInputs | None) -> None:
    step = call.step.hand_over(job.id)
    if inputs:
        step = inputs.add_to(step)
        inputs.move_to(job.inputs_folder)
    write_record(job.step_file, step, sync=False)


def renew_step(job: Job) -> None:
    """A job's next attempt is a step of its own, since the last may be recorded as stopped."""
    if step := read_record(job.step_file):
        write_record(job.step_file, step | {"id": secrets.token_hex(6)})
