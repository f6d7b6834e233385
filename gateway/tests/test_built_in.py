"""Calls to a built-in server: sessions, ACLs, worker tokens and the audit."""

import json

import pytest
from gateway_rig import error_of

from labrack_shared.identity import LOCAL_ISSUER, SESSION_META, TEAM_META, Caller
from labrack_shared.testing import eventually

pytestmark = pytest.mark.xdist_group("gateway-built-in")
RULES = [
    {"tool": "job_*", "allowed_groups": ["operators"]},
    {"tool": "job_list", "allowed_groups": ["scientists"]},
]


@pytest.fixture(scope="module")
def gateway(module_rig):
    return module_rig.gateway(servers=module_rig.built_in(), acl=RULES)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_argument_wins_over_meta_and_meta_over_the_header(gateway, mode):
    def ids(arguments, meta):
        return alice.do("call_tool", "whoami", arguments, meta=meta).structured_content

    headers = {"x-session-id": "header", "x-multi-agent-session-id": "crew"}
    alice = gateway.user(mode=mode, headers=headers)
    assert ids({}, {})["session_id"] == "header"
    assert ids({}, {SESSION_META: "meta"})["session_id"] == "meta"
    named = ids({"session": "named"}, {SESSION_META: "meta", "io.labrack/mcp_session_id": "0" * 32})
    derived = Caller(LOCAL_ISSUER, "alice", session_id="named").mcp_session_id
    assert (named["mcp_session_id"], named["multi_agent_session_id"]) == (derived, "crew")
    assert ids({}, {TEAM_META: "other"})["multi_agent_session_id"] == "other"
    assert alice.fails("whoami", session="a\nb").code == "invalid_input"


def test_a_denied_tool_looks_exactly_like_an_unknown_one(gateway):
    alice = gateway.user()
    assert [name for name in alice.tools() if name.startswith("job_")] == ["job_list"]
    denied, unknown = (
        alice.raw(name, job_id="x").model_dump_json() for name in ("job_cancel", "job_absent")
    )
    assert denied.replace("job_cancel", "job_absent") == unknown
    assert [record["outcome"] for record in gateway.audit()[-2:]] == ["denied", "not_found"]
    assert list(gateway.user("olga", ["operators"]).tools()) == ["job_cancel", "job_status"]
    assert gateway.user("nemo", []).tools() == {}


def test_a_rule_set_at_run_time_holds_until_it_is_removed(gateway):
    alice = gateway.user()
    gateway.allow("whoami", "admin")
    assert alice.fails("whoami").code == "not_found"
    gateway.admin.delete("/v1/admin/tools/whoami/acl").raise_for_status()
    assert alice.call("whoami")["user"] == "alice"


def test_the_audit_has_the_ids_and_the_outcome_and_no_values(gateway):
    token = gateway.token("carol")
    carol = gateway.user(token=token)
    carol.call("file_write", path="secret-name.txt", content="secret text", session="s1")
    carol.fails("file_read", path="secret-other.txt")
    carol.fails("secret_tool")
    carol.put("secret-upload.txt", b"x")
    records = [record for record in gateway.audit() if record["user"] == "carol"]
    assert [(r["action"], r["target"], r["session_id"], r["outcome"]) for r in records] == [
        ("tools/call", "file_write", "s1", "ok"),
        ("tools/call", "file_read", "default", "not_found"),
        ("tools/call", None, "default", "not_found"),
        ("files/put", None, "default", "ok"),
    ]
    assert (
        records[0]["mcp_session_id"] == Caller(LOCAL_ISSUER, "carol", "", (), "s1").mcp_session_id
    )
    assert "secret" not in json.dumps(records)
    assert token not in json.dumps(records)
    metrics = gateway.admin.get("/metrics").text
    assert 'labrack_tool_calls_total{outcome="not_found",tool="file_read"} 1.0' in metrics
    assert carol.http.get("/metrics").status_code == 403


def test_a_legacy_session_is_its_openers_alone(gateway):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    headers = {"accept": "application/json, text/event-stream"}
    alice, bob = (gateway.http(gateway.token(name), headers=headers) for name in ("alice", "bob"))
    opening = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    session = {"mcp-session-id": alice.post("/mcp", json=opening).headers["mcp-session-id"]}
    ping = {"jsonrpc": "2.0", "id": 2, "method": "ping"}
    assert bob.post("/mcp", json=ping, headers=session).status_code == 404
    assert alice.post("/mcp", json=ping, headers=session).status_code == 200


@pytest.mark.parametrize("version", ["2026-07-28", "2025-11-25"])
def test_malformed_json_is_a_parse_error(gateway, version):
    headers = {
        "accept": "application/json, text/event-stream",
        "content-type": "application/json",
        "mcp-protocol-version": version,
    }
    response = gateway.admin.post("/mcp", content=b'{"jsonrpc": ', headers=headers)
    assert (response.status_code, response.json()["error"]["code"]) == (400, -32700)


def test_it_is_not_ready_until_every_built_in_server_is_listed(rig):
    gateway = rig.gateway(servers={"hpc": rig.dead_url()}, ready=False)
    assert gateway.http().get("/healthz").status_code == 200
    assert error_of(gateway.http().get("/readyz")) == (503, "unavailable", "Waiting for hpc.")


class TestWorkers:
    def test_a_worker_has_its_session_its_team_and_only_the_chosen_tools(self, gateway):
        alice = gateway.user()
        alice.call("file_write", path="plan.txt", content="step 1", session="screen")
        wanted = {"session_id": "screen", "tools": ["whoami", "file_read"]}
        opened = alice.http.post("/v1/sessions", json=wanted).json()
        assert [tool["name"] for tool in opened["built_in_tools"]] == list(alice.tools())
        worker = gateway.user(token=opened["worker_token"])
        assert list(worker.tools()) == opened["worker_tools"] == ["file_read", "whoami"]
        ids = worker.call("whoami")
        for key in ("session_id", "mcp_session_id", "multi_agent_session_id"):
            assert ids[key] == opened[key]
        assert worker.get("plan.txt") == b"step 1"
        assert worker.fails("file_delete", path="plan.txt").code == "not_found"
        for method in ("PUT", "DELETE"):
            assert worker.http.request(method, "/v1/files/plan.txt").status_code == 403
        assert worker.get("plan.txt") == b"step 1"
        assert worker.fails("whoami", session="default").code == "forbidden"
        elsewhere = worker.http.get("/v1/files/plan.txt", headers={"x-session-id": "default"})
        assert elsewhere.status_code == 403

    def test_an_administrators_worker_neither_administers_nor_makes_workers(self, gateway):
        worker = gateway.http(gateway.admin.post("/v1/sessions").json()["worker_token"])
        assert worker.get("/v1/admin/tools/list").status_code == 403
        assert worker.post("/v1/sessions").status_code == 403

    def test_a_worker_gets_no_more_than_its_user_has(self, gateway):
        http = gateway.http(gateway.token("alice"))
        assert http.post("/v1/sessions", json={"tools": ["job_cancel"]}).status_code == 404
        assert http.post("/v1/sessions", json={"ttl_seconds": 10**6}).status_code == 400

    def test_a_worker_token_expires_and_dies_with_the_token_it_came_from(self, gateway):
        token = gateway.token("dave")
        brief, lasting = (
            gateway.http(gateway.http(token).post("/v1/sessions", json=body).json()["worker_token"])
            for body in ({"ttl_seconds": 0.2}, {})
        )
        eventually(lambda: brief.get("/v1/files/a").status_code == 401)
        assert lasting.get("/v1/files/a").status_code == 404
        gateway.admin.post("/v1/admin/tokens/revoke", json={"token": token}).raise_for_status()
        assert error_of(lasting.get("/v1/files/a"))[2] == "The token has been revoked."
