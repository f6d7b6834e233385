"""What a call passes on to its job: its step in the history, and its input files."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager

from labrack_shared.call import Call
from labrack_shared.errors import Cancelled, LabrackError
from labrack_shared.storage.full_disk import unless_full
from labrack_shared.storage.records import read_record, write_record
from labrack_shared.workspace.job_inputs import JobInputs
from labrack_shared.workspace.jobs import Job, JobRequest
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import Step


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


def end_own_part(call: Call, job: Job) -> None:
    """For a call that has answered with a job. That goes on with its step, unless it is reused."""
    if not job.spec.same_as and (read_record(job.step_file) or {}).get("id") == call.step.id:
        call.step.changer.end()
    elif job.spec.same_as or call.step.changer.has_begun:
        call.step.finish()


def record_unfinished_step(job: Job, session: Session, why: LabrackError) -> None:
    """Credit what its call had written, which a job that never ran or was killed cannot do."""
    record = read_record(job.step_file)
    if record and (record["outputs"] or record["deleted"]) and job.spec.request.entry:
        state = "cancelled" if isinstance(why, Cancelled) else "failed"
        ending = {"ended": time.time(), "state": state, "error": why.message, "partial": True}
        step = Step.model_validate(record | ending)
        step.drop_contents()
        with unless_full():
            session.history.append(step)


def renew_step(job: Job) -> None:
    """A job's next attempt is a step of its own, since the last may be recorded as stopped."""
    if step := read_record(job.step_file):
        write_record(job.step_file, step | {"id": secrets.token_hex(6)})
