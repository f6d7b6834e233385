"""How long a run's pass lasts."""

from functools import partial

import pytest

from labrack_gateway.auth.run_passes import RunPasses
from labrack_gateway.principal import Principal
from labrack_portal.job_ends import job_has_ended
from labrack_shared import as_job
from labrack_shared.errors import TimedOut, Unauthenticated
from labrack_shared.identity import Caller
from labrack_shared.settings import Settings
from labrack_shared.workspace.jobs import Job, JobSpec
from labrack_shared.workspace.workspaces import Workspaces

pytestmark = pytest.mark.anyio

ALICE = Principal(Caller("labrack", "alice"), bearer="her own token")


@pytest.fixture
def workspaces(tmp_path):
    return Workspaces(Settings(data_dir=tmp_path))


@pytest.fixture
def runs(workspaces):
    return RunPasses("http://127.0.0.1:9", partial(job_has_ended, workspaces))


async def secret_after(runs, reply):
    given = []

    async def run(run_pass):
        given.append(run_pass.secret)
        code = runs.principal_of(run_pass.secret)
        assert (code.caller, code.bearer, code.is_code) == (ALICE.caller, ALICE.bearer, True)
        if reply is None:
            raise TimedOut("No answer.")
        return {"structuredContent": reply}

    try:
        await runs.with_pass(ALICE, run)
    except TimedOut:
        assert reply is None
    return given[0]


@pytest.mark.parametrize("reply", [{"stdout": ""}, None])
async def test_it_ends_with_its_call(runs, reply):
    secret = await secret_after(runs, reply)
    with pytest.raises(Unauthenticated):
        runs.principal_of(secret)


@pytest.mark.parametrize("end", [lambda job: job.finish("succeeded", {}), Job.request_cancel])
async def test_it_ends_with_the_job_that_its_call_became(runs, workspaces, end):
    jobs = workspaces.open(ALICE.caller, "write").jobs
    job = jobs.create(JobSpec("run_python", "sandbox", ALICE.caller, as_job(print, {}), 0))
    secret = await secret_after(runs, {"job_id": job.id, "state": "running"})
    assert runs.principal_of(secret).caller == ALICE.caller
    end(job)
    with pytest.raises(Unauthenticated):
        runs.principal_of(secret)
