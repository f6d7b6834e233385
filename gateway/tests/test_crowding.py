"""One user's large requests and slow work, and another user's call."""

import asyncio
import json
import socket
import threading

import anyio.to_thread
import pytest
from gateway_rig import error_of
from mcp.shared.exceptions import MCPError
from starlette.requests import ClientDisconnect, HTTPConnection

from labrack_gateway.access.pacing import Pacing
from labrack_gateway.principal import Principal
from labrack_gateway.routes.bodies import Bodies
from labrack_portal.threads import THREADS_PER_USER, share_threads_by_user
from labrack_shared.identity import Caller
from labrack_shared.monitoring.logs import current_caller
from labrack_shared.testing import eventually
from labrack_shared.workspace.layout import RUNNING, DataFolder
from labrack_shared.workspace.running_work import RunningWork

pytestmark = pytest.mark.xdist_group("gateway-crowding")
JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module")
def gateway(module_rig):
    return module_rig.gateway(servers=module_rig.built_in())


def keys(count):
    return {f"k{number}": 1 for number in range(count)}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_client_is_told_which_limit_its_call_has_passed_and_goes_on(gateway, mode):
    user = gateway.user(f"many-{mode}", mode=mode)
    with pytest.raises(MCPError, match="at most 50,000 keys"):
        user.do("call_tool", "whoami", keys(50_001))
    assert user.call("whoami")["user"] == f"many-{mode}"


@pytest.mark.parametrize("path", ["/mcp", "/v1/sessions", "/v1/admin/tools/register"])
def test_every_route_counts_before_it_parses(gateway, path):
    http = gateway.http(gateway.token("lister"))
    unfinished = b"[" + b"1," * 200_000
    refused = http.post(path, content=iter([unfinished]), headers=JSON)
    assert refused.status_code == 413
    assert "at most 200,000 values" in refused.json()["error"]["message"]


def test_a_body_of_undeclared_size_is_refused_at_the_limit(gateway):
    pieces = iter([b" " * 2**20] * 4 + [b" "])
    refused = gateway.http(gateway.token("streamer")).post("/mcp", content=pieces, headers=JSON)
    assert (refused.status_code, refused.json()["error"]["code"]) == (413, -32600)
    assert "at most 4.2 MB" in refused.json()["error"]["message"]


def test_an_administrator_may_send_a_larger_document(gateway):
    answer = gateway.admin.post("/v1/admin/tools/register", json={"openapi": [1] * 200_001})
    assert error_of(answer)[:2] == (400, "invalid_input")


def test_a_text_may_hold_any_number_of_commas_and_colons(gateway):
    user, content = gateway.user("writer"), '{"a":[1,2],"b\\":3},\n' * 100_000
    user.call("file_write", path="rows.txt", content=content)
    assert user.get("rows.txt").decode() == content


def test_a_few_of_many_unknown_arguments_are_named(gateway):
    message = gateway.user("misspeller").fails("whoami", **keys(1000)).message
    assert message == " ".join(f"Unknown argument 'k{number}'." for number in range(5))


def test_arguments_that_come_as_a_text_are_counted_too(gateway):
    inside = json.dumps(keys(50_001))
    refusal = gateway.user("wrapper").fails("tool_call", name="whoami", arguments=inside)
    assert refusal.message == "A request has at most 50,000 keys."


def test_a_client_that_hangs_up_stops_its_built_in_call(gateway, module_rig):
    user = gateway.user("impatient")
    user.call("file_write", path="begin", content="")
    session = DataFolder(module_rig.data_dir).sessions / user.call("whoami")["mcp_session_id"]
    work, call = RunningWork(session / RUNNING), user.start("fail_late")
    eventually(lambda: not work.is_quiet)
    call.cancel()
    eventually(lambda: work.is_quiet)
    records = eventually(lambda: [r for r in gateway.audit() if "fail_late" in r.values()])
    assert [record["outcome"] for record in records] == ["cancelled"]


def test_a_form_is_small(gateway):
    refused = gateway.http().post("/login", data={"token": "a" * 64_000})
    assert error_of(refused) == (413, "limit_exceeded", "This request is at most 64.0 KB.")


@pytest.mark.parametrize(
    "head",
    [
        b"GET /healthz?" + b"a&" * 1001 + b" HTTP/1.1\r\n\r\n",
        b"GET /healthz HTTP/1.1\r\n" + b"a: b\r\n" * 1001 + b"\r\n",
        b"GET /healthz HTTP/1.1\r\na: " + b"b" * 64_001 + b"\r\n\r\n",
        b"GET /healthz HTTP/1.1\r\nunfinished: " + b"b" * 64_001,
    ],
    ids=["query", "headers", "long header", "endless header"],
)
def test_an_address_and_headers_are_limited(gateway, head):
    with socket.create_connection(("127.0.0.1", gateway.port), 30) as connection:
        connection.sendall(head)
        answer = connection.recv(1000)
    assert answer.startswith(b"HTTP/1.1 400") and answer.endswith(b"64 KB and 1,000 fields.")


def test_only_a_users_further_large_messages_wait_and_only_while_others_work():
    async def waits(pacing, user, size):
        waiting = asyncio.create_task(pacing.wait(user, size))
        for _ in range(3):
            await asyncio.sleep(0)
        return waiting.cancel()

    async def main():
        pacing, large = Pacing(), 10**9
        pacing.note_request("alice")
        assert not await waits(pacing, "alice", large) and not await waits(pacing, "alice", large)
        pacing.note_request("bob")
        pacing.note_request("alice")
        assert not await waits(pacing, "alice", large)
        assert await waits(pacing, "alice", large)
        assert not await waits(pacing, "alice", 200_000)
        assert not await waits(pacing, "bob", large)

    asyncio.run(main())


def test_a_request_that_is_given_up_while_it_waits_is_never_run():
    """Or a cancelled write would land later, over what was written since."""
    user = Principal(Caller("labrack", "alice"))
    scope = {"type": "http", "path": "/mcp", "headers": [], "state": {"principal": user}}
    messages = [{"type": "http.disconnect"}, {"type": "http.request", "body": b" " * 10**6}]

    async def receive():
        return messages.pop()

    async def main():
        pacing = Pacing()
        pacing.note_request("bob")
        await pacing.wait(user.caller.user_id, 10**8)
        await Bodies(pacing).read(HTTPConnection(scope), receive)

    with pytest.raises(ClientDisconnect):
        asyncio.run(main())


@pytest.mark.parametrize("in_thread", [asyncio.to_thread, anyio.to_thread.run_sync])
def test_one_users_blocked_threads_leave_another_theirs(in_thread):
    go, begun = threading.Event(), []

    def block():
        begun.append(1)
        go.wait(30)

    async def run_as(name, work):
        current_caller.set(Caller("labrack", name))
        return await in_thread(work)

    async def main():
        share_threads_by_user()
        blocked = [asyncio.create_task(run_as("alice", block)) for _ in range(50)]
        while len(begun) < THREADS_PER_USER:
            await asyncio.sleep(0.001)
        seen = await asyncio.create_task(run_as("bob", lambda: len(begun)))
        go.set()
        await asyncio.gather(*blocked)
        assert (seen, len(begun)) == (THREADS_PER_USER, 50)

    asyncio.run(main())
