"""Requests to a public service take users in turn."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from service_replay import Reply

from labrack_research.net.rate_limit import HEAD_START, RequestQueue
from labrack_shared.testing import eventually


def order_of(queue, arrivals):
    for ticket in arrivals.split():
        queue.position_of(ticket, ticket[0])
    return sorted(queue.waiting, key=lambda ticket: queue.position_of(ticket, ticket[0]))


def test_each_user_has_one_request_in_a_round():
    assert " ".join(order_of(RequestQueue(), "a1 a2 a3 b1 b2 c1")) == "a1 b1 c1 a2 b2 a3"


def test_a_newcomer_has_a_head_start_and_no_more():
    queue = RequestQueue()
    for number in range(50):
        queue.position_of(str(number), "a")
        queue.serve(str(number))
    order = order_of(queue, "a1 a2 " + " ".join(f"b{n}" for n in range(9)))
    assert (order.index("a1"), order.index("a2")) == (HEAD_START + 1, HEAD_START + 3)


def test_the_request_of_a_killed_process_loses_its_place():
    queue = RequestQueue(waiting={"dead": (-9, time.time() - 60), "alive": (-8, time.time())})
    assert queue.position_of("new", "a") == 1


@pytest.mark.heavy
def test_a_look_up_goes_before_the_batches_of_another_user(scientist_with, replay):
    alice = scientist_with(alphafold={"requests_per_second": 10}, jobs={"after_seconds": 0.2})
    bob = alice.harness.user("bob")
    replay.on("/alphafold/api/prediction/.*", Reply({}, 404))
    batches = [[f"Q{batch:02}{n:03}" for n in range(500)] for batch in range(12)]
    with ThreadPoolExecutor(12) as pool:
        jobs = list(pool.map(lambda ids: alice.call("alphafold_get", accessions=ids), batches))
    eventually(lambda: len(replay.requests) > 8)
    bob.result("alphafold_get", accessions=["P00001", "P00002", "P00003"])
    paths = [request.path for request in replay.requests]
    his = [number for number, path in enumerate(paths) if "/P0" in path]
    # A slow machine can make him miss a turn. With no queue he would get one in five.
    assert his[2] - his[0] <= 8
    assert len({path[-6:-3] for path in paths if "/Q" in path}) <= 4
    for job in jobs:
        alice.call("job_cancel", job_id=job["job_id"])


def test_a_pause_that_an_earlier_release_stored_holds(scientist_with, replay):
    alice = scientist_with()
    folder = alice.harness.settings.data_dir / "rate_limits"
    folder.mkdir(exist_ok=True)
    stored = {"format": 1, "from": time.time(), "seconds": 600}
    (folder / "Europe_PMC").write_text(json.dumps(stored))
    assert alice.fails("literature_search", query="x").code == "rate_limited"
    assert replay.requests == []
