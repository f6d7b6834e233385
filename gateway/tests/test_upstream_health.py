"""An upstream's state rests on its real calls and checks, for every kind and at every replica."""

import asyncio
import shlex
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import toy_command
from page_reader import Reader
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, RedirectResponse, Response
from toy_upstream import Toy

from labrack_cli.client import GatewayClient
from labrack_cli.commands import admin as commands
from labrack_shared.testing import eventually

pytestmark = pytest.mark.xdist_group("gateway-health")
KEY, PRIVATE = "synthetic-key-0123456789", "patient-4711"
ANY = {"properties": {"id": {"type": "string"}}}
DOCUMENT = {"openapi": "3.0.3", "paths": {"/plates": {"get": {"operationId": "echo"}}}}
KINDS = {
    "mcp": {},
    "passthrough": {"auth": {"mode": "passthrough"}},
    "oauth": {"auth": {"mode": "oauth"}},
    "rest": {"type": "http", "input_schema": ANY},
    "openapi": {"type": "http", "openapi": DOCUMENT},
}
heavy = pytest.mark.heavy


class Service:
    """A test double: an MCP server or an HTTP service, which can be frozen, stopped and started."""

    def __init__(self, rig, kind):
        self._rig, self._is_http = rig, "type" in KINDS[kind]
        self.seen, self.is_frozen, self.answer, self.port = [], False, None, 0
        self.start()

    def start(self):
        mcp = Toy(tools=["echo", "fail", "wait"]).app()

        async def serve(scope, receive, send):
            if scope["type"] == "lifespan":
                return await mcp(scope, receive, send)
            self.seen.append(scope)
            while self.is_frozen:
                await asyncio.sleep(0.02)
            answer = self.answer and self.answer(scope)
            return await (answer or (JSONResponse({}) if self._is_http else mcp))(
                scope, receive, send
            )

        served = self._rig.serve(serve, self.port)
        self._rig.stack.callback(setattr, self, "is_frozen", False)
        self.url, self.port, self.stop = served.url, served.port, served.stop


def set_up(rig, kind, settings=None, path="/api/run", **fields):
    gateway, service = rig.gateway(**settings or {}), Service(rig, kind)
    gateway.register("lims", service.url + path, **KINDS[kind] | fields)
    return gateway, service, "lims" if kind == "rest" else "lims_echo"


async def never(scope, receive, send):
    while (await receive())["type"] != "http.disconnect":
        pass


def health(gateway, name="lims"):
    return gateway.servers()[name]


def state(gateway, name="lims"):
    server = health(gateway, name)
    return server["state"], server["basis"]


def on_page(gateway):
    root = Reader(gateway, "root", ["admin"])
    with closing(root.http):
        return root.open("/admin").rows()[0][1]


@pytest.mark.parametrize(
    "kind",
    ["passthrough", "rest", *(pytest.param(k, marks=heavy) for k in ("mcp", "oauth", "openapi"))],
)
def test_a_stopped_one_has_failed_after_a_call_or_a_refresh_and_its_error_stays(rig, kind):
    gateway, service, tool = set_up(rig, kind)
    assert state(gateway) == ("ready", "listing" if kind == "mcp" else "check")
    alice = gateway.user()
    alice.call(tool)
    assert state(gateway) == ("ready", "call")
    for notice in (lambda: alice.fails(tool), gateway.refresh):
        service.stop()
        notice()
        down = health(gateway)
        assert (down["state"], down["error"]["code"]) == ("failed", "unavailable")
        assert on_page(gateway).startswith("failed")
        assert 'labrack_server_up{server="lims"} 0' in gateway.admin.get("/metrics").text
        service.start()
        assert gateway.refresh()["servers"][0]["state"] == "ready"
        up = health(gateway)
        assert (up["state"], up["error"], up["last_error"]["code"]) == (
            "ready",
            None,
            "unavailable",
        )
        assert down["state_at"] <= up["last_error_at"] <= up["state_at"]
    assert "Last error" in on_page(gateway)


@heavy
@pytest.mark.parametrize("kind", ["mcp", "passthrough", "rest"])
def test_a_frozen_one_has_failed_after_a_call_or_a_refresh(rig, kind):
    settings = {"discovery": {"timeout_seconds": 2}}
    gateway, service, tool = set_up(rig, kind, settings, timeout_seconds=1)
    alice = gateway.user()
    eventually(alice.tools)
    for notice in (lambda: alice.fails(tool), gateway.refresh):
        service.is_frozen = True
        notice()
        eventually(lambda: state(gateway)[0] == "failed")
        assert health(gateway)["error"]["code"] == "timed_out"
        service.is_frozen = False
        eventually(lambda: gateway.refresh()["servers"][0]["state"] == "ready")


@heavy
def test_a_refresh_that_has_no_answer_yet_does_not_say_ready(rig):
    gateway, service, _ = set_up(rig, "mcp", {"discovery": {"timeout_seconds": 600}})
    service.is_frozen = True
    assert gateway.refresh()["refreshed"][0]["state"] == "pending"
    assert on_page(gateway).startswith("pending It has been asked")
    service.is_frozen = False
    eventually(lambda: state(gateway) == ("ready", "listing"))


@heavy
@pytest.mark.parametrize(("kind", "after"), [("mcp", "ready"), ("rest", "unknown")])
def test_one_slow_tool_is_no_outage(rig, kind, after):
    gateway, service, tool = set_up(rig, kind, timeout_seconds=0.2)
    if kind == "rest":
        service.answer = lambda scope: scope["method"] == "POST" and never
    assert gateway.user().fails(tool.replace("echo", "wait")).code == "timed_out"
    eventually(lambda: state(gateway)[0] == after)
    assert health(gateway)["last_error"]["code"] == "timed_out"


@heavy
@pytest.mark.parametrize("how", ["closes", "is silent", "refuses", "has no route"])
def test_a_firewall_that_keeps_checks_out_is_no_outage(rig, how):
    class Firewall(BaseHTTPRequestHandler):
        """A test double, before a service that works."""

        def do_POST(self, status=204):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            self.send_response(status)
            self.end_headers()

        def do_OPTIONS(self):
            if how == "is silent":
                self.rfile.read()
            elif how != "closes":
                self.do_POST(403 if how == "refuses" else 503)

    with ThreadingHTTPServer(("127.0.0.1", 0), Firewall) as firewall:
        threading.Thread(target=firewall.serve_forever, args=[0.02], daemon=True).start()
        gateway = rig.gateway(discovery={"timeout_seconds": 1})
        url = f"http://127.0.0.1:{firewall.server_port}/run"
        first = gateway.register("lims", url, type="http")["state"]
        assert first == {"refuses": "ready", "has no route": "failed"}.get(how, "unknown")
        gateway.user().call("lims")
        assert state(gateway) == ("ready", "call")
        gateway.refresh()
        assert state(gateway) == ("ready" if how == "refuses" else "unknown", "check")
        firewall.shutdown()
    gateway.refresh()
    assert state(gateway) == ("failed", "check")


@heavy
@pytest.mark.parametrize("status", [401, 504])
def test_a_wrong_password_or_a_proxys_time_out_in_one_call_is_no_outage(rig, status):
    gateway, service, tool = set_up(rig, "rest")
    service.answer = lambda scope: scope["method"] == "POST" and Response(status_code=status)
    gateway.user().fails(tool)
    assert state(gateway) == ("unknown", "call")
    assert f"HTTP {status}" in on_page(gateway)


@heavy
@pytest.mark.parametrize("status", [400, 500])
def test_a_listing_that_fails_is_an_outage_only_if_nobodys_works(rig, status):
    gateway, service, tool = set_up(rig, "passthrough")
    gateway.user().call(tool)
    token, answer = gateway.token("bob"), Response(status_code=status)
    service.answer = lambda s: Headers(scope=s).get("authorization") == f"Bearer {token}" and answer
    gateway.user(token=token).fails(tool)
    assert state(gateway) == ("unknown", "listing")
    service.answer = lambda scope: scope["method"] != "OPTIONS" and answer
    gateway.refresh()
    assert state(gateway) == ("failed", "listing")


@heavy
def test_it_is_found_down_and_up_again_with_nobody_asking(rig):
    gateway, service, _ = set_up(rig, "rest", {"discovery": {"ttl_seconds": 0.2}})
    service.stop()
    eventually(lambda: state(gateway) == ("failed", "check"))
    service.start()
    eventually(lambda: state(gateway) == ("ready", "check"), 60)


def test_which_answers_of_a_service_are_an_outage(rig, monkeypatch):
    monkeypatch.setenv("TOOL_KEY", KEY)
    gateway, service, tool = set_up(rig, "rest", api_key={"env": "TOOL_KEY", "query": "key"})
    alice = gateway.user()
    for status, expected in {404: "ready", 500: "ready", 503: "failed", 401: "failed"}.items():
        answer = Response(f"{KEY} {PRIVATE}", status)
        service.answer = lambda scope, answer=answer: scope["method"] == "POST" and answer
        alice.fails(tool, id=PRIVATE)
        gateway.refresh()  # The address answers, which says nothing of these failures.
        assert state(gateway) == (expected, "call" if expected == "failed" else "check")
        assert (health(gateway)["last_error"] is None) == (status == 404)
        assert not any(text in str(health(gateway)) for text in (KEY, PRIVATE))
    service.answer = None
    alice.call(tool)
    assert state(gateway) == ("ready", "call")
    service.answer = lambda scope: Response(status_code=502)  # A proxy, with nothing behind it.
    assert gateway.refresh()["servers"][0]["error"]["message"] == "lims answered HTTP 502."


def test_a_tools_error_and_one_users_refusal_are_no_outage(rig):
    gateway, service, tool = set_up(rig, "passthrough")
    tokens = [gateway.token("bob"), gateway.admin.headers["authorization"].split()[1]]
    gateway.allow("lims", "scientists", "admin")
    bob, alice = gateway.user(token=tokens[0]), gateway.user()
    bob.call(tool)
    refused = [f"Bearer {token}" for token in tokens]
    service.answer = lambda s: (
        Headers(scope=s).get("authorization") in refused and Response("", 401)
    )
    assert bob.fails(tool).code == "forbidden"
    with pytest.raises(Exception, match="No such plate"):
        alice.raw("lims_fail")
    listings = {each["user"]: each["state"] for each in gateway.refresh()["refreshed"]}
    assert (listings["alice"], listings["bob"]) == ("ready", "failed")
    assert (state(gateway)[0], health(gateway)["last_error"]) == ("ready", None)


def test_a_check_runs_no_tool_carries_nothing_and_follows_no_redirect(rig, monkeypatch):
    monkeypatch.setenv("TOOL_KEY", KEY)
    gateway, service = rig.gateway(), Service(rig, "rest")
    service.answer = lambda scope: RedirectResponse("/hooks/order")
    fields = {"type": "http", "api_key": {"env": "TOOL_KEY"}, "headers": {"X-Lab": "a"}}
    for path, asked in {
        "": "/",
        "/hooks/order?token=t": "/hooks/",
        "/hooks/order/": "/hooks/",
        "/plates/p{id}/wells": "/plates/",
    }.items():
        gateway.register("lims", service.url + path, input_schema=ANY, replace=True, **fields)
        (scope,) = service.seen
        service.seen.clear()
        assert (scope["method"], scope["path"]) == ("OPTIONS", f"{asked}labrack-health-check")
        assert not scope["query_string"]
        assert not {"authorization", "x-lab"} & set(Headers(scope=scope))


@heavy
def test_a_check_passes_the_outbound_guard(rig):
    gateway, service, _ = set_up(rig, "rest")
    gateway.stop()
    service.seen.clear()
    strict = rig.gateway(outbound={"allowed_hosts": []})
    assert "private address" in health(strict)["error"]["message"]
    assert (state(strict), service.seen) == (("failed", "check"), [])


@heavy
def test_a_command_is_checked_for_its_program(rig, monkeypatch):
    monkeypatch.setenv("TOOL_KEY", KEY)
    (python := rig.folder / "python").symlink_to(sys.executable)
    command = shlex.join([str(python), "-IS", toy_command.__file__])
    gateway = rig.gateway(stdio={"allowed_commands": [command]})
    gateway.register("lims", command, type="stdio", protocol="json", env={"KEY": "TOOL_KEY"})
    assert on_page(gateway).startswith("ready Its program is there.")
    assert 'labrack_server_up{server="lims"} 1' in gateway.admin.get("/metrics").text
    assert gateway.user().fails("lims", fail=True).code == "execution_failed"
    assert (state(gateway), health(gateway)["last_error"]) == (("ready", "call"), None)
    python.unlink()
    gateway.refresh()
    assert state(gateway) == ("failed", "check")
    python.symlink_to(sys.executable)
    gateway.refresh()
    assert state(gateway) == ("ready", "check")


def test_what_a_crashed_server_printed_of_a_call_is_not_shown(rig):
    command = shlex.join([sys.executable, "-IS", toy_command.__file__, "mcp"])
    gateway = rig.gateway(stdio={"allowed_commands": [command]})
    gateway.register("lims", command, type="stdio")
    crash = {"stdout": "", "stderr": PRIVATE.encode().hex(), "status": 3}
    assert PRIVATE in gateway.user().fails("lims_work", **crash).message
    assert health(gateway)["last_error"]["message"] == "lims ended with status 3."
    eventually(lambda: state(gateway) == ("ready", "listing"))


@heavy
def test_replicas_and_restarts_tell_the_same(rig):
    one, service, tool = set_up(rig, "rest")
    other = rig.gateway()
    service.answer = lambda scope: scope["method"] == "POST" and Response(status_code=503)
    one.user().fails(tool)
    eventually(lambda: state(other) == ("failed", "call"))
    other.refresh()
    assert state(other) == state(one) == ("failed", "call")
    service.answer = None
    other.user().call(tool)
    eventually(lambda: state(one)[0] == "ready")
    one.stop()
    other.stop()
    later = rig.gateway()
    assert health(later)["last_error"]["message"] == "lims answered HTTP 503."
    later.register("lims", f"{service.url}/other", type="http", replace=True)
    assert health(later)["last_error"] is None


@heavy
def test_a_failure_at_one_replica_alone_is_named_at_the_others(rig):
    one, _, tool = set_up(rig, "rest")
    assert state(rig.gateway(outbound={"allowed_hosts": []}))[0] == "failed"
    one.user().call(tool)
    assert (state(one), len(health(one)["failing_at"])) == (("ready", "call"), 1)
    assert "failed at another gateway" in on_page(one)


@heavy
def test_the_commands_tell_the_same(rig, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    gateway, service, _ = set_up(rig, "passthrough")
    client = GatewayClient(url=gateway.url, token=gateway.token("root", ["admin"]))
    service.stop()
    commands.refresh(gateway=client)
    assert "failed" in (said := capsys.readouterr().out) and "A check failed. 20" in said
    service.start()
    gateway.refresh()
    commands.list_tools(gateway=client)
    assert "ready" in (said := capsys.readouterr().out) and "Last error, 20" in said
