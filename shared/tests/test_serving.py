import json
from functools import partial
from types import MappingProxyType

import pytest
from mcp_types import CLIENT_CAPABILITIES_META_KEY, PROTOCOL_VERSION_META_KEY
from starlette.testclient import TestClient

from labrack_shared.identity import Caller
from labrack_shared.protocol.assertions import Assertion, AssertionSigner
from labrack_shared.settings import Settings
from labrack_shared.testing import eventually

ACCEPT = "application/json, text/event-stream"
DIRECT = {"mcp-protocol-version": "2026-07-28"}
BY_SDK = DIRECT | {"accept": "text/event-stream, application/json"}


def test_the_schema_is_flat_and_holds_only_the_users_arguments(harness):
    tools = {tool.name: tool for tool in harness.tools()}
    echo = tools["echo"]
    assert echo.description == "Say it back, unchanged."
    assert echo.annotations.read_only_hint
    properties = echo.input_schema["properties"]
    assert properties["text"] == {"type": "string", "description": "What to say."}
    assert properties["ids"] == {"type": "array", "items": {"type": "string"}}
    assert properties["window"]["properties"]["end"] == {"type": "integer"}
    assert list(tools["whoami"].input_schema["properties"]) == ["session"]


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ({"ids": '["P1", "P2"]'}, {"ids": ["P1", "P2"]}),
        ({"ids": "P1"}, {"ids": ["P1"]}),
        ({"ids": [2244]}, {"ids": ["2244"]}),
        ({"window": '{"start": 1}'}, {"window": {"start": 1, "end": None}}),
        ({"organism": "", "kind": None, "ids": ""}, {"organism": None, "kind": "dna", "ids": None}),
        ({"organism": 1423}, {"organism": "1423"}),
        ({"text": '["text"]'}, {"text": '["text"]'}),
        ({"text": ""}, {"text": ""}),
    ],
)
def test_arguments_are_read_as_clients_send_them(alice, sent, received):
    assert alice.call("echo", **{"text": "x", **sent}).items() >= received.items()


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ({"text": "x", "user_id": ""}, "Unknown argument 'user_id'"),
        ({}, "'text' is missing"),
        ({"text": "x", "kind": "rna"}, "'dna' or 'protein'"),
        ({"text": "x", "ids": '["P1",'}, "valid list"),
        ({"text": "x", "session": "a\nb"}, "session's name"),
    ],
)
def test_bad_arguments_are_refused_by_name(alice, sent, cause):
    failure = alice.fails("echo", **sent)
    assert failure.code == "invalid_input"
    assert cause in failure.message


def test_a_tool_gets_the_ids_and_one_collaborator_for_the_servers_life(harness):
    user = harness.user("alice", "from-meta", team="crew")
    assert user.call("whoami") == {**user.caller.ids, "calls": 1}
    assert user.call("whoami", session="b") == {**user.in_session("b").caller.ids, "calls": 2}


def test_a_bug_is_logged_and_not_shown(alice, caplog):
    failure = alice.fails("crash")
    assert failure.code == "internal_error"
    assert "/secret" not in str(failure.reply)
    assert "/secret" in caplog.text


def test_a_long_result_is_cut_alike_in_text_and_structure_and_saved_whole(alice):
    result = alice.raw("many", count=5000)
    reply = result.structured_content
    assert json.loads(result.content[0].text) == reply
    assert reply["truncated"]["cut"] == [f"hits: {len(reply['hits'])} of 5000 items shown"]
    with alice.files.open(reply["truncated"]["full_result"]) as file:
        assert len(json.load(file)["hits"]) == reply["total"] == 5000


def test_a_long_result_still_answers_when_it_cannot_be_saved(serve, toy_server):
    reply = serve(toy_server, files={"quota": "50kB"}).user().call("many", count=5000)
    assert "quota" in reply["truncated"]["not_saved"]
    assert reply["hits"][0] == {"id": "P00000"}


def test_check_names_what_is_missing_and_for_which_tools(toy_server):
    missing = [need for need in toy_server.check(Settings()) if need["problem"]]
    problem = "Not installed: apt install nothing"
    assert missing == [{"name": "no-such-program", "problem": problem, "tools": ["whoami"]}]


class TestOverHttp:
    ASSERTION = Assertion(Caller("issuer", "alice", "Alice", ("scientists",), "assay", "crew"))
    MODERN = MappingProxyType(
        {PROTOCOL_VERSION_META_KEY: "2026-07-28", CLIENT_CAPABILITIES_META_KEY: {}}
    )

    @pytest.fixture
    def post(self, toy_server, tmp_path):
        with TestClient(toy_server.http_app(Settings(data_dir=tmp_path))) as client:

            def post(token, tool="whoami", headers=None, **params):
                body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
                body["params"] = {"name": tool, **params}
                if headers:
                    body["params"]["_meta"] = params.get("_meta", {}) | self.MODERN
                    headers = {"mcp-method": "tools/call", "mcp-name": tool} | headers
                headers = {"accept": ACCEPT, "x-session-id": "no"} | (headers or {})
                headers |= {"authorization": f"Bearer {token}"} if token else {}
                return client.post("/mcp", json=body, headers=headers)

            yield post

    @staticmethod
    def events(response):
        lines = response.text.splitlines()
        return [json.loads(line[5:]) for line in lines if line.startswith("data:")]

    def test_only_the_assertion_says_who_calls(self, post, tmp_path):
        token = AssertionSigner(tmp_path).sign("toy", self.ASSERTION)
        (reply,) = self.events(post(token, _meta={"io.labrack/session_id": "no"}))
        assert reply["result"]["structuredContent"] == {**self.ASSERTION.caller.ids, "calls": 1}

    def test_progress_reaches_the_client(self, post, tmp_path):
        token = AssertionSigner(tmp_path).sign("toy", self.ASSERTION)
        *reports, _ = self.events(post(token, "steps", _meta={"progressToken": 7}))
        assert [report["params"]["message"] for report in reports] == ["step 1", "step 2"]

    def test_a_direct_call_is_answered_as_the_sdk_would(self, post, tmp_path):
        token = AssertionSigner(tmp_path).sign("toy", self.ASSERTION)

        def told(tool, headers, **params):
            response = post(token, tool, headers, **params)
            messages = self.events(response) or [response.json()]
            messages[-1].get("result", {}).pop("_meta", None)  # The gateway names itself there.
            return response.status_code, messages

        for tool, headers, params, status, count in [
            ("echo", {}, {"arguments": {"text": "é"}}, 200, 1),
            ("echo", {}, {"arguments": None}, 200, 1),
            ("crash", {}, {}, 200, 1),
            ("unknown", {}, {}, 200, 1),
            ("steps", {}, {}, 200, 1),
            ("steps", {}, {"_meta": {"progressToken": 0}}, 200, 3),
            ("echo", {}, {"arguments": []}, 200, 1),
            ("echo", {}, {"requestState": "made up"}, 200, 1),
            ("echo", {"mcp-name": "crash"}, {}, 400, 1),
        ]:
            direct = told(tool, DIRECT | headers, **params)
            assert direct == told(tool, BY_SDK | headers, **params)
            assert (direct[0], len(direct[1])) == (status, count)
        assert post("garbage", "echo", DIRECT).status_code == 401

    def test_an_assertion_that_was_accepted_still_expires(self, post, tmp_path):
        sign = partial(AssertionSigner(tmp_path).sign, "toy", self.ASSERTION, seconds=2)
        token = eventually(lambda: post(t := sign()).is_success and t)
        assert eventually(lambda: post(token).status_code == 401)

    def test_anything_else_is_refused(self, post, tmp_path):
        assert post("before there is a key").status_code == 401
        signer = AssertionSigner(tmp_path)
        tokens = [None, "garbage", signer.sign("another-server", self.ASSERTION)]
        tokens.append(AssertionSigner(tmp_path / "other-gateway").sign("toy", self.ASSERTION))
        tokens.append(signer.sign("toy", self.ASSERTION, seconds=-1))
        assert [post(token).status_code for token in tokens] == [401] * 5
