"""What crosses the gateway, between each era of client and each dialect of upstream."""

import mcp_types as types
import pytest
from mcp.shared.exceptions import MCPError
from toy_upstream import TOOLS, Toy, tool

from labrack_gateway.endpoint.http import SESSIONS_PER_USER
from labrack_shared.testing import eventually

DIALECTS = ["modern", "legacy", "sse"]
pytestmark = [
    pytest.mark.xdist_group("gateway-relay"),
    pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning"),
]
by_dialect = pytest.mark.parametrize("dialect", DIALECTS)
REGIONAL = tool("regional")
REGIONAL["inputSchema"]["properties"] = {"region": {"type": "string", "x-mcp-header": "Region"}}


@pytest.fixture(scope="module")
def toys():
    return {name: Toy(name, name, [*TOOLS, REGIONAL], page_size=3) for name in DIALECTS}


@pytest.fixture(scope="module")
def gateway(module_rig, toys):
    urls = {name: f"{module_rig.serve(toy.app()).url}/mcp" for name, toy in toys.items()}
    gateway = module_rig.gateway(limits={"max_result": "3MB"})
    for name, url in urls.items():
        assert gateway.register(name, url)["state"] == "ready"
    return gateway


@pytest.fixture(scope="module", params=["auto", "legacy"])
def mode(request):
    return request.param


@pytest.fixture(scope="module")
def alice(gateway, mode):
    async def answer(context, params):
        assert params.message == "Which strain?"
        return types.ElicitResult(action="accept", content={"strain": "K-12"})

    async def note(params):
        logs.append(params.data)

    logs = []
    headers = {"cookie": "mine=1", "x-private": "1", "x-session-id": "plasmids"}
    user = gateway.user(
        mode=mode,
        headers=headers,
        elicitation_callback=answer,
        logging_callback=note,
        log_level="info",
    )
    user.logs = logs
    return user


def test_every_page_of_every_dialect_is_listed_in_a_stable_order(alice):
    names = [f"{d}_{name}" for d in DIALECTS for name in sorted([*TOOLS, "regional"])]
    assert list(alice.tools()) == names


def test_a_list_is_private_and_sends_nothing_upstream(gateway, toys):
    before = [len(toy.methods) for toy in toys.values()]
    assert gateway.user("lister").do("list_tools").cache_scope == "private"
    assert [len(toy.methods) for toy in toys.values()] == before


@by_dialect
def test_each_hop_negotiates_for_itself(alice, dialect):
    reply = alice.call(f"{dialect}_echo", gene="gyrÄ", session="its own")
    assert (reply["tool"], reply["arguments"]) == ("echo", {"gene": "gyrÄ", "session": "its own"})
    assert reply["version"] == ("2026-07-28" if dialect == "modern" else "2025-11-25")
    assert reply["meta"]["io.labrack/session_id"] == "plasmids"


@by_dialect
def test_no_header_of_the_caller_goes_on(alice, dialect):
    sent = alice.call(f"{dialect}_echo")["headers"]
    assert sent["user-agent"].startswith("labrack/")
    assert not {"authorization", "cookie", "x-private", "x-session-id"} & sent.keys()


def test_routing_headers_are_made_anew(alice):
    alice.tools()
    sent = alice.call("modern_regional", region="eu")["headers"]
    assert (sent["mcp-name"], sent["mcp-param-region"]) == ("regional", "eu")


@by_dialect
def test_structured_content_without_text_is_relayed_unchanged(alice, dialect):
    result = alice.raw(f"{dialect}_only_structured")
    assert (result.content, result.structured_content) == ([], {"mass": 18.015, "pI": None})


@by_dialect
def test_a_protocol_error_keeps_its_code_and_data(alice, dialect):
    with pytest.raises(MCPError, match="No such plate") as caught:
        alice.raw(f"{dialect}_fail")
    assert (caught.value.code, caught.value.data) == (-32602, {"plate": 7})


@by_dialect
def test_progress_and_logs(alice, dialect):
    async def note(*step):
        steps.append(step)

    steps = []
    alice.logs.clear()
    alice.do("call_tool", f"{dialect}_steps", {}, progress_callback=note)
    eventually(lambda: len(steps) == 2 and alice.logs)
    assert (steps, alice.logs) == ([(1, 2, "step 1"), (2, 2, "step 2")], ["hot"])


@by_dialect
def test_a_slow_call_blocks_no_other_and_is_cancelled_upstream(alice, toys, dialect):
    toy, before = toys[dialect], toys[dialect].waiting
    slow = alice.start(f"{dialect}_wait")
    eventually(lambda: toy.waiting > before)
    assert alice.call(f"{dialect}_echo")["server"] == dialect
    assert toy.cancelled == before
    slow.cancel()
    eventually(lambda: toy.cancelled > before)


@by_dialect
def test_elicitation(alice, mode, dialect):
    if mode == "legacy" or dialect == "modern":
        assert alice.call(f"{dialect}_ask") == {"strain": "K-12"}
    else:
        with pytest.raises(MCPError, match="cannot answer elicitation/create"):
            alice.call(f"{dialect}_ask")


@by_dialect
def test_prompts_and_their_completions(alice, dialect):
    name = f"{dialect}_review"
    assert name in [prompt.name for prompt in alice.do("list_prompts").prompts]
    prompt = alice.do("get_prompt", name, {"gene": "gyrA"})
    assert prompt.messages[0].content.text == f"{dialect} review gyrA"
    done = alice.do("complete", types.PromptReference(name=name), {"name": "gene", "value": "gyr"})
    assert done.completion.values == ["gyrA", "review"]


@by_dialect
def test_resources_of_the_same_uri_stay_apart(alice, dialect):
    head = "" if dialect == "modern" else f"labrack://{dialect}/"
    assert f"{head}toy://notes" in [item.uri for item in alice.do("list_resources").resources]
    for uri in ("toy://notes", "toy://genes/gyrA"):
        (content,) = alice.do("read_resource", head + uri).contents
        assert (content.uri, content.text) == (head + uri, f"{dialect} {uri}")
    template = types.ResourceTemplateReference(uri=head + "toy://genes/{gene}")
    done = alice.do("complete", template, {"name": "gene", "value": "rec"})
    assert done.completion.values == ["recA", "toy://genes/{gene}"]


def test_prompts_and_resources_follow_the_acl(gateway, mode):
    guest = gateway.user("guest", ["guests"], mode=mode)
    assert guest.do("list_prompts").prompts == guest.do("list_resources").resources == []
    for uri in ("toy://notes", "labrack://legacy/toy://notes"):
        with pytest.raises(MCPError, match="Resource not found"):
            guest.do("read_resource", uri)
    with pytest.raises(MCPError, match="Unknown prompt"):
        guest.do("get_prompt", "modern_review", {"gene": "gyrA"})


@by_dialect
def test_a_subscriber_hears_of_updates(gateway, toys, dialect):
    async def note(message):
        heard.append(message.params.uri)

    heard, toy = [], toys[dialect]
    uri = "toy://notes" if dialect == "modern" else f"labrack://{dialect}/toy://notes"
    user = gateway.user("watcher", mode="legacy", message_handler=note)
    user.do("subscribe_resource", uri)
    eventually(lambda: gateway.portal.call(toy.update, "toy://notes") or heard)
    assert heard[0] == uri
    user.do("unsubscribe_resource", uri)
    eventually(lambda: not toy.subscribed.get("toy://notes"))


@by_dialect
def test_a_large_result_passes_and_a_larger_one_is_refused(gateway, dialect):
    user = gateway.user()
    assert len(user.call(f"{dialect}_large", size=1_200_000)["text"]) == 1_200_000
    refusal = user.fails(f"{dialect}_large", size=1_600_000)
    assert (refusal.code, "3.0 MB" in refusal.message) == ("limit_exceeded", True)


def test_users_do_not_share_a_session_upstream(gateway):
    first, again, other = (
        gateway.user(name).call("legacy_echo")["headers"]["mcp-session-id"]
        for name in ("alice", "alice", "bob")
    )
    assert first == again != other


def test_a_client_that_never_closes_its_sessions_ends_only_its_own(gateway):
    def post(http, method, params=None, **headers):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
        accept = {"accept": "application/json, text/event-stream"}
        return http.post("/mcp", json=message, headers=accept | headers)

    client = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    careful, leaky = (gateway.http(gateway.token(name)) for name in ("careful", "leaky"))
    opened = [
        (http, {"mcp-session-id": post(http, "initialize", hello).headers["mcp-session-id"]})
        for http in (careful, *[leaky] * (SESSIONS_PER_USER + 1))
    ]
    statuses = [post(http, "ping", **session).status_code for http, session in opened]
    assert statuses == [200, 404, *[200] * SESSIONS_PER_USER]
