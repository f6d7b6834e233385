"""Discovery, names, warming, and what one upstream's faults may not do to the rest."""

import asyncio
import json
import re

import jwt
import pytest
from mcp.shared.subscriptions import ResourceUpdated, ToolsListChanged
from mcp_types import ElicitResult
from starlette.responses import JSONResponse, Response
from toy_upstream import Toy, tool

from labrack_shared.testing import eventually

EVERYONE = [{"tool": "*", "allowed_groups": ["scientists"]}]


def configured(**urls):
    return {"mcp_servers": [{"name": n, "url": url} for n, url in urls.items()], "acl": EVERYONE}


def subject(headers):
    token = headers["authorization"].removeprefix("Bearer ")
    return jwt.decode(token, options={"verify_signature": False})["sub"]


def test_dead_frozen_and_refusing_upstreams_leave_the_rest_alone(rig):
    locked = Toy()
    locked.gate = lambda scope: Response(status_code=401)
    good, refusing = rig.serve(Toy(tools=["echo"]).app()).url, rig.serve(locked.app()).url
    urls = {"dead": rig.dead_url(), "frozen": rig.frozen_url(), "locked": refusing, "good": good}
    gateway = rig.gateway(**configured(**urls), discovery={"timeout_seconds": 600})
    alice = gateway.user()
    assert list(eventually(alice.tools)) == ["good_echo"]
    assert alice.call("good_echo")["tool"] == "echo"
    servers = gateway.servers()
    assert [servers[name]["state"] for name in urls] == ["failed", "pending", "failed", "ready"]
    assert servers["dead"]["error"]["message"] == "The server dead cannot be reached."
    assert "HTTP 401" in servers["locked"]["error"]["message"]
    assert "dead cannot be reached" in alice.fails("dead_echo").next_step


def test_a_time_out_says_what_timed_out(rig):
    toy = Toy()
    gateway = rig.gateway(**configured(frozen=rig.frozen_url()), discovery={"timeout_seconds": 1})
    gateway.register("toy", rig.serve(toy.app()).url, timeout_seconds=0.5)
    alice = gateway.user()
    eventually(alice.tools)
    failure = alice.fails("toy_wait")
    assert failure.code == "timed_out"
    assert "toy timed out: it did not answer toy_wait within 0.5 s" in failure.message
    eventually(lambda: toy.cancelled == toy.waiting)
    error = eventually(lambda: gateway.servers()["frozen"]["error"])
    assert "did not list its tools within 1 s" in error["message"]


@pytest.mark.parametrize("dialect", ["modern", "legacy"])
def test_a_persons_time_to_answer_is_not_the_upstreams(rig, dialect):
    async def ponder(context, params):
        await asyncio.sleep(1.6)
        return ElicitResult(action="accept", content={"strain": "K-12"})

    gateway = rig.gateway()
    gateway.register("toy", rig.serve(Toy(dialect=dialect).app()).url, timeout_seconds=1.5)
    alice = gateway.user(mode="legacy", elicitation_callback=ponder)
    assert alice.call("toy_ask") == {"strain": "K-12"}


@pytest.mark.parametrize(
    ("before", "after"),
    [("modern",) * 2, ("legacy",) * 2, ("sse",) * 2, ("modern", "legacy"), ("sse", "modern")],
)
def test_the_next_call_works_after_an_upstream_restarts(rig, before, after):
    first = rig.serve(Toy("first", before).app())
    gateway = rig.gateway(**configured(toy=f"{first.url}/mcp"))
    alice = gateway.user()
    assert alice.call("toy_echo")["server"] == "first"
    first.stop()
    rig.serve(Toy("second", after).app(), first.port)
    assert alice.call("toy_echo")["server"] == "second"


def test_the_last_good_list_outlives_its_server(rig):
    toy = Toy(tools=["echo"])
    served = rig.serve(toy.app())
    gateway = rig.gateway(**configured(toy=served.url), discovery={"ttl_seconds": 0.1})
    alice = gateway.user()
    eventually(alice.tools)
    toy.tools.append(tool("unannounced"))
    eventually(lambda: "toy_unannounced" in alice.tools())
    served.stop()
    eventually(lambda: gateway.servers()["toy"]["state"] == "failed")
    assert list(alice.tools()) == ["toy_echo", "toy_unannounced"]
    assert alice.fails("toy_echo").message == "The server toy cannot be reached."


def test_with_no_ttl_a_list_changes_only_by_hand(rig):
    toy = Toy(tools=["echo"])
    gateway = rig.gateway(discovery={"ttl_seconds": 0})
    gateway.register("toy", rig.serve(toy.app()).url)
    rig.portal.call(toy.add_tool, "late")
    assert list(gateway.user().tools()) == ["toy_echo"]
    assert gateway.refresh(server="toy")["refreshed"][0]["tool_count"] == 2
    assert toy.methods.count("tools/list") == 2


@pytest.mark.parametrize("dialect", ["modern", "legacy"])
def test_clients_of_both_eras_hear_that_their_list_changed(rig, dialect):
    async def note(message):
        heard.append(message.method)

    heard, toy = [], Toy(dialect=dialect, tools=["echo"])
    gateway = rig.gateway()
    gateway.register("toy", rig.serve(toy.app()).url)
    old = gateway.user(mode="legacy", message_handler=note)
    old.tools()
    events = gateway.keep_open(gateway.user().client.listen(tools_list_changed=True))
    eventually(lambda: dialect == "legacy" or "subscriptions/listen" in toy.methods)
    rig.portal.call(toy.add_tool, "late")
    assert rig.portal.call(asyncio.wait_for, anext(events), 30) == ToolsListChanged()
    assert eventually(lambda: heard) == ["notifications/tools/list_changed"]
    assert list(old.tools()) == ["toy_echo", "toy_late"]


@pytest.mark.parametrize("dialect", ["modern", "legacy"])
def test_a_subscription_outlives_a_restart_of_its_upstream(rig, dialect):
    first, second = rig.serve(Toy(dialect=dialect).app()), Toy(dialect=dialect)
    gateway = rig.gateway()
    gateway.register("toy", first.url)
    events = gateway.keep_open(gateway.user().client.listen(resource_subscriptions=["toy://notes"]))
    first.stop()
    rig.serve(second.app(), first.port)
    heard = rig.portal.start_task_soon(events.__anext__)
    eventually(lambda: rig.portal.call(second.update, "toy://notes") or heard.done())
    assert heard.result() == ResourceUpdated("toy://notes")


def test_names_are_distinct_stable_and_short(rig):
    long = "x" * 69
    first = rig.serve(Toy("first", tools=["b_c", f"{long}1", f"{long}2", "a.b", "a_b"]).app())
    second = rig.serve(Toy("second", tools=["c"]).app())
    gateway = rig.gateway()
    gateway.register("z", first.url, prefix="a")
    gateway.register("a_b", second.url)
    alice = gateway.user()
    names = list(alice.tools())
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,60}", name) for name in names)
    reached = {name: alice.call(name) for name in names}
    assert len({(reply["server"], reply["tool"]) for reply in reached.values()}) == 6
    assert reached["a_b_c"]["server"] == "first"
    gateway.stop()
    restarted = rig.gateway().user()
    eventually(lambda: list(restarted.tools()) == names)


def test_one_malformed_tool_is_left_out_and_reported(rig):
    async def careless(scope, receive, send):
        if scope["type"] == "http":
            tools = [{"name": "bare"}, {"name": "odd", "description": 7}, {"title": "no name"}]
            result = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
            number = json.loads((await receive())["body"])["id"]
            await JSONResponse({"id": number, "result": result | {"tools": tools}})(
                scope, receive, send
            )

    gateway = rig.gateway()
    status = gateway.register("careless", rig.serve(careless).url)
    assert list(gateway.user().tools()) == ["careless_bare"]
    assert status["skipped"][1] == "odd: description: Input should be a valid string"


class TestPassthrough:
    @pytest.fixture
    def toy(self):
        toy = Toy()
        toy.tools_for = lambda headers: [tool("echo"), tool(f"of_{subject(headers)}")]
        return toy

    @pytest.fixture
    def gateway(self, rig, toy):
        server = {"name": "lims", "url": rig.serve(toy.app()).url, "auth": {"mode": "passthrough"}}
        rule = {"server": "lims", "allowed_groups": ["scientists"]}
        return rig.gateway(mcp_servers=[server], acl=[rule])

    def test_each_user_has_their_own_list_and_sends_their_own_token(self, gateway):
        alice, bob = gateway.user("alice"), gateway.user("bob")
        assert list(eventually(alice.tools)) == ["lims_echo", "lims_of_alice"]
        assert list(eventually(bob.tools)) == ["lims_echo", "lims_of_bob"]
        assert bob.fails("lims_of_alice").code == "not_found"
        for token in (gateway.token("alice"), gateway.token("alice")):
            sent = gateway.user(token=token).call("lims_echo")["headers"]
            assert sent["authorization"] == f"Bearer {token}"

    def test_it_is_not_shown_the_token_of_one_who_may_not_use_it(self, gateway, toy):
        guest = gateway.user("guest", ["guests"])
        assert guest.tools() == {}
        assert guest.http.post("/session/warm").json() == {"servers": []}
        assert not any("authorization" in headers for headers in toy.requests)

    def test_warming_is_idempotent_and_spares_the_first_call(self, gateway, toy):
        http = gateway.http(gateway.token("alice"))
        first, second = (http.post("/session/warm").json() for _ in range(2))
        assert first == second
        assert (first["servers"][0]["state"], first["servers"][0]["tool_count"]) == ("ready", 2)
        assert gateway.user("alice").call("lims_echo")["tool"] == "echo"
        assert toy.methods.count("tools/list") == 1

    def test_the_first_request_warms(self, gateway, toy):
        gateway.user("alice")
        eventually(lambda: "tools/list" in toy.methods)

    def test_one_users_cache_can_be_flushed(self, gateway, toy):
        alice, bob = gateway.user("alice"), gateway.user("bob")
        eventually(lambda: alice.tools() and bob.tools())
        toy.tools_for = lambda headers: [tool("new")]
        assert [shelf["user"] for shelf in gateway.refresh(user="bob")["refreshed"]] == ["bob"]
        assert (list(alice.tools()), list(bob.tools())) == (
            ["lims_echo", "lims_of_alice"],
            ["lims_new"],
        )

    def test_it_is_no_longer_shown_the_token_of_one_who_lost_access(self, gateway, toy):
        gateway.http(gateway.token("alice")).post("/session/warm")
        gateway.allow("lims", "others")
        assert gateway.refresh()["refreshed"] == []
        assert toy.methods.count("tools/list") == 1

    def test_a_browser_login_does_not_make_it_look_broken(self, gateway):
        browser = gateway.browser(gateway.token("root", ["admin", "scientists"]))
        assert browser.get("/v1/admin/tools/list").json()["servers"][0]["state"] == "ready"

    def test_a_worker_calls_as_its_user_and_cannot_learn_their_token(self, gateway, toy):
        token = gateway.token("alice")
        http = gateway.http(token)
        http.post("/session/warm")
        worker = gateway.user(token=http.post("/v1/sessions").json()["worker_token"])
        assert worker.call("lims_echo")["headers"]["authorization"] == "Bearer [hidden]"
        assert toy.requests[-1]["authorization"] == f"Bearer {token}"


def test_the_rate_limit_is_for_each_user(rig):
    gateway = rig.gateway(limits={"calls_per_minute": 2})
    gateway.register("toy", rig.serve(Toy().app()).url)
    alice = gateway.user("alice")
    assert [alice.call("toy_echo")["tool"] for _ in range(2)] == ["echo", "echo"]
    refusal = alice.fails("toy_echo")
    assert (refusal.code, refusal.reply["retry_after_seconds"] <= 30) == ("rate_limited", True)
    assert gateway.user("bob").call("toy_echo")["tool"] == "echo"
