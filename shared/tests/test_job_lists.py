"""A session's jobs are listed from an index, which follows their folders."""

import os
import shutil
from dataclasses import replace

import pytest

from labrack_shared.workspace.jobs import JobRequest, JobSpec
from labrack_shared.workspace.workspaces import Workspaces


@pytest.fixture
def jobs(harness, alice):
    return Workspaces(harness.settings).open(alice.caller, "write").jobs


def store(jobs, user, times):
    spec = JobSpec("start", "toy", user.caller, JobRequest("", {}, "local", True, None), 0)
    stored = [jobs.create(replace(spec, created=moment)) for moment in times]
    for job in stored:
        job.finish("succeeded", {})
    return stored


def listed(user):
    ids, page = [], {"next_offset": 0}
    while "next_offset" in page:
        page = user.call("job_list", offset=page["next_offset"])
        ids += [job["job_id"] for job in page["jobs"]]
    assert page["total"] == len(ids)
    return ids


def test_pages_hold_every_job_once_and_newest_first(jobs, alice):
    stored = store(jobs, alice, [(37 * n) % 130 * 10**7 + 0.5 for n in range(130)])
    stored.sort(key=lambda job: -job.spec.created)
    assert listed(alice) == [job.id for job in stored]


def test_a_page_reads_no_job_beyond_it(jobs, alice):
    oldest, *others = store(jobs, alice, range(1, 131))
    (oldest.folder / "job.json").write_text("not to be read")
    page = alice.call("job_list")
    assert (page["total"], page["jobs"][0]["job_id"]) == (130, others[-1].id)


@pytest.mark.parametrize("damage", ["missing", "older", "torn", "empty", "job removed"])
def test_the_list_follows_the_folders(jobs, alice, damage):
    first, second = store(jobs, alice, [1, 2])
    index, expected = first.folder.parent.with_suffix(".index"), [second.id, first.id]
    lines = index.read_text()
    if damage == "missing":
        index.unlink()
    elif damage == "job removed":
        shutil.rmtree(second.folder)
        expected.remove(second.id)
    else:
        index.write_text({"older": lines.splitlines(True)[0], "torn": lines[:-5]}.get(damage, ""))
    if damage in ("older", "job removed"):
        os.utime(index, (1, 1))
    assert listed(alice) == expected
    (third,) = store(jobs, alice, [3])
    assert listed(alice) == [third.id, *expected]
