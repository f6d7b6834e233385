"""How a job ends reaches the audit, Usage and the metrics, though nobody asks for its status."""

import pytest

from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.testing import eventually
from labrack_shared.workspace.workspaces import Workspaces


def ends(gateway, count):
    def found():
        records = [record for record in gateway.audit() if record["action"] == "jobs/end"]
        return len(records) >= count and records

    return [(r["job_id"], r["target"], r["outcome"]) for r in eventually(found)]


@pytest.fixture
def servers(rig):
    return rig.built_in(jobs={"after_seconds": 0.3})


def test_a_call_that_fails_as_a_job_is_one_call_and_one_failure(rig, servers):
    gateway = rig.gateway(servers=servers)
    alice = gateway.user(headers={"x-session-id": "night"})
    job_id = alice.call("fail_late")["job_id"]
    alice.put("go", b"")
    assert ends(gateway, 1) == [(job_id, "fail_late", "invalid_input")]
    lines = [record for record in gateway.audit() if record.get("job_id") == job_id]
    assert [(r["action"], r["user"], r["session_id"], r["outcome"]) for r in lines] == [
        ("tools/call", "alice", "night", "ok"),
        ("jobs/end", "alice", "night", "invalid_input"),
    ]
    assert [record["server"] for record in lines] == ["toy", "toy"]
    (total,) = gateway.admin.get("/v1/admin/usage").json()["tools"]
    assert (total["name"], total["calls"], total["failures"]) == ("fail_late", 1, 1)
    metrics = gateway.admin.get("/metrics").text
    assert 'labrack_jobs_total{outcome="invalid_input",tool="fail_late"} 1.0' in metrics
    page = gateway.admin.get("/admin/audit", params={"tool": "jobs/end"})
    assert job_id in page.text


def test_ends_during_a_restart_are_recorded_once_by_several_replicas(rig, servers):
    first = rig.gateway(servers=servers)
    alice = first.user()
    failing, passing = alice.call("fail_late")["job_id"], alice.call("start")["job_id"]
    first.stop()
    workspace = Workspaces(rig.settings()).open(Caller(LOCAL_ISSUER, "alice"), "write")
    workspace.files.save("go", "")
    eventually(lambda: all(job.finished for job in workspace.jobs.all()))
    replicas = [rig.gateway(servers=servers) for _ in range(3)]
    expected = [(failing, "fail_late", "invalid_input"), (passing, "start", "ok")]
    assert sorted(ends(replicas[0], 2)) == sorted(expected)

    # Once a later end is there, any repeat of the earlier ones would be too.
    bob = replicas[1].user("bob")
    cancelled = bob.call("fail_late")["job_id"]
    bob.call("job_cancel", job_id=cancelled)
    assert ends(replicas[2], 3)[2:] == [(cancelled, "fail_late", "cancelled")]
    totals = {t["name"]: t for t in replicas[0].admin.get("/v1/admin/usage").json()["tools"]}
    assert (totals["start"]["calls"], totals["start"]["failures"]) == (1, 0)
