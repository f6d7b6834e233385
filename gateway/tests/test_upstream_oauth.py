"""Mode `oauth`, against a real authorization server: npm's oidc-provider."""

import json
import subprocess
from pathlib import Path

import httpx2
import jwt
import pytest
from page_reader import Reader
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from toy_upstream import Toy

from labrack_shared.identity import SESSION_HEADER
from labrack_shared.testing import eventually

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("gateway-oauth")]
CACHE = Path(__file__).parents[2] / ".cache"


@pytest.fixture(scope="module")
def authority():
    """A client of the authorization server, with its `issuer`."""
    assert (CACHE / "oidc-provider").exists(), "Run scripts/heavy/oidc-provider.sh"
    script = Path(__file__).with_name("authorization_server.mjs")
    command = [CACHE / "node/bin/node", script, CACHE / "oidc-provider"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:
        issuer = next(line for line in node.stdout if line.startswith("issuer ")).split()[1]
        with httpx2.Client(base_url=issuer.removesuffix("/realms/x"), verify=False) as client:
            client.issuer = issuer
            yield client
        node.kill()


class Notebook:
    """An MCP server that takes only that authority's tokens, and only those meant for it."""

    def __init__(self, rig, authority, dialect="modern"):
        self.issuer, self.scope = authority.issuer, "read"
        self.shown, self.expired = set(), set()
        self._key = jwt.PyJWK(authority.get(f"{authority.issuer}/jwks").json()["keys"][0])
        self.toy = Toy(dialect=dialect, tools=["echo"])
        self.toy.gate = self._gate
        self._root = rig.serve(self.toy.app()).url
        self.url = f"{self._root}/mcp"

    def claims(self, headers):
        token = headers.get("authorization", "").removeprefix("Bearer ")
        return jwt.decode(token, self._key, ["RS256"], audience=self.url)

    def expire_tokens(self):
        self.expired |= self.shown

    def _gate(self, scope):
        if scope["path"] == "/about":
            return JSONResponse({"resource": self.url, "authorization_servers": [self.issuer]})
        challenge = f'Bearer resource_metadata="{self._root}/about", scope="{self.scope}"'
        try:
            claims = self.claims(Headers(scope=scope))
        except jwt.PyJWTError:
            claims = None
        if claims is None or claims["jti"] in self.expired:
            return Response(None, 401, {"www-authenticate": challenge})
        self.shown.add(claims["jti"])
        if self.scope not in claims["scope"].split():
            challenge += ', error="insufficient_scope"'
            return Response(None, 403, {"www-authenticate": challenge})
        return None


@pytest.fixture
def notebook(request, rig, authority):
    return Notebook(rig, authority, getattr(request, "param", "modern"))


@pytest.fixture
def gateway(rig, notebook):
    gateway = rig.gateway()
    gateway.register("eln", notebook.url, auth={"mode": "oauth"})
    return gateway


def link_for(user, tool="eln_echo"):
    result = user.raw(tool)
    reply = json.loads(result.content[0].text)
    assert (result.is_error, reply["error"]["code"]) == (True, "authorization_required")
    assert reply["connect_url"] in reply["error"]["next_step"]
    return reply["connect_url"]


def connect(gateway, name, **options):
    user = gateway.user(name, **options)
    browser = gateway.browser(gateway.token(name), **{"x-account": f"{name}@eln"})
    page = browser.get(link_for(user))
    assert "Your eln account is connected" in page.text
    return user


def account(notebook, user):
    return notebook.claims(user.call("eln_echo")["headers"])["sub"]


@pytest.mark.parametrize("notebook", ["modern", "legacy", "sse"], indirect=True)
def test_each_user_connects_and_calls_as_themselves(gateway, notebook):
    async def note(message):
        heard.append(message.method)

    heard = []
    alice = gateway.user("alice", mode="legacy", message_handler=note)
    assert list(eventually(alice.tools)) == ["eln_connect"]
    bob = connect(gateway, "bob")
    assert notebook.toy.methods.count("tools/list") == 1, "the callback warms"
    assert (list(bob.tools()), account(notebook, bob)) == (["eln_echo"], "bob@eln")
    assert link_for(alice) == link_for(alice, "eln_connect")
    assert (notebook.toy.methods.count("tools/call"), heard) == (1, [])
    connect(gateway, "alice")
    eventually(lambda: "notifications/tools/list_changed" in heard)
    assert [account(notebook, user) for user in (alice, bob)] == ["alice@eln", "bob@eln"]


def test_sharing_a_session_lends_no_account(rig, notebook):
    gateway = rig.gateway(servers=rig.built_in())
    gateway.register("eln", notebook.url, auth={"mode": "oauth"})
    olga = connect(gateway, "olga")
    gateway.user("will").call("session_list")
    shared = olga.call("session_share", member="user:will", role="writer")["address"]
    will = gateway.user("will", headers={SESSION_HEADER: shared})
    will.call("file_write", path="a.txt", content="his")
    assert (olga.get("a.txt"), account(notebook, olga)) == (b"his", "olga@eln")
    assert will.fails("eln_echo").code == "authorization_required"
    connect(gateway, "will")
    assert [account(notebook, user) for user in (will, olga)] == ["will@eln", "olga@eln"]


def test_only_the_user_who_asked_can_follow_the_link_or_its_callback(gateway):
    alice = gateway.user("alice")
    link = link_for(alice)
    assert "Paste your labrack token" in gateway.browser().get(link).text
    bobs = gateway.browser(gateway.token("bob"), **{"x-account": "bob@eln"})
    refused = bobs.get(link)
    assert (refused.status_code, "for another user" in refused.text) == (403, True)
    alices = gateway.browser(gateway.token("alice"))
    refused = bobs.get(alices.get(link, follow_redirects=False).headers["location"])
    assert (refused.status_code, "different user" in refused.text) == (403, True)
    declined = alices.get(link)
    assert (declined.status_code, "not connected" in declined.text) == (403, True)
    assert link_for(alice) == link != link_for(gateway.user("bob"))
    guest = gateway.user("guest", ["guests"])
    assert guest.fails("eln_echo").code == "not_found"
    assert guest.http.get("/connect/eln").status_code == 404


def test_parallel_calls_on_two_replicas_refresh_once(rig, gateway, notebook, authority):
    users = [connect(gateway, "alice"), rig.gateway().user("alice")]
    sent = users[1].call("eln_echo")["headers"]["authorization"].split(".")[-1]
    assert sent.encode() not in (gateway.data_dir / "gateway" / "state.sqlite3").read_bytes()
    for _ in range(2):
        before = authority.get("/control").json()["refreshes"]
        notebook.expire_tokens()
        calls = [user.start("eln_echo") for user in users * 6]
        assert [call.result(60).is_error for call in calls] == [False] * 12
        assert authority.get("/control").json()["refreshes"] == before + 1


def test_a_token_that_cannot_be_refreshed_asks_to_reconnect(gateway, notebook, authority):
    alice = connect(gateway, "alice")
    authority.delete("/control")
    notebook.expire_tokens()
    assert "to reconnect" in alice.fails("eln_echo").next_step
    assert alice.http.get("/v1/connections").json()["connections"][0]["state"] == "expired"
    assert account(notebook, connect(gateway, "alice")) == "alice@eln"


def test_a_call_that_needs_more_scope_asks_for_it(gateway, notebook):
    alice = connect(gateway, "alice")
    notebook.scope = "write"
    assert "more permission" in alice.fails("eln_echo").message
    assert account(notebook, connect(gateway, "alice")) == "alice@eln"


def test_disconnecting_and_removal_forget_the_tokens(gateway, notebook, authority):
    alice, bob = connect(gateway, "alice"), connect(gateway, "bob")
    before = authority.get("/control").json()["revocations"]
    assert alice.http.delete("/v1/connections/eln").json()["state"] == "not_connected"
    assert authority.get("/control").json()["revocations"] > before
    assert (list(alice.tools()), account(notebook, bob)) == (["eln_connect"], "bob@eln")
    gateway.admin.delete("/v1/admin/tools/eln")
    gateway.register("eln", notebook.url, auth={"mode": "oauth"})
    assert bob.fails("eln_echo").code == "authorization_required"


@pytest.fixture
def page(gateway):
    reader = Reader(gateway, "alice")
    yield reader
    reader.http.close()


@pytest.fixture
def revocation(authority):
    """Says how the authorization server takes a revocation: it `works`, `fails` or `hangs`.

    Those that hang go on once it works again.
    """
    yield lambda how: authority.put(f"/control/revocation/{how}")
    authority.put("/control/revocation/works")


def revocations(authority):
    return authority.get("/control").json()["revocations"]


@pytest.mark.parametrize("how", ["fails", "hangs"])
def test_disconnecting_while_the_service_fails_says_that_the_token_lives(
    gateway, page, revocation, how
):
    alice = connect(gateway, "alice")
    revocation(how)
    page.follow("Accounts").press("Disconnect", "eln")
    assert "may still be valid there" in page.text and "Disconnected" not in page.text
    assert alice.fails("eln_echo").code == "authorization_required"
    assert "may still be valid there" in alice.http.delete("/v1/connections/eln").json()["warning"]
    assert "may still be valid" not in page.open("/accounts").press("Dismiss").text


@pytest.mark.parametrize("loss", ["access", "address", "login"])
def test_an_account_that_is_no_longer_used_can_be_disconnected(
    gateway, notebook, authority, page, loss
):
    connect(gateway, "alice")
    if loss == "access":
        gateway.allow("eln")
    else:
        fields = {"auth": {"mode": "oauth"}} if loss == "address" else {}
        gateway.register("eln", f"{notebook.url}/v2", replace=True, **fields)
    before, (row,) = revocations(authority), page.follow("Accounts").rows()
    assert row[1:] == (
        ["expired", "Connect Disconnect"] if loss == "address" else ["connected", "Disconnect"]
    )
    assert gateway.user("bob", ["guests"]).http.delete("/v1/connections/eln").status_code == 404
    assert "Disconnected eln." in page.press("Disconnect", "eln").text
    assert revocations(authority) == before + 1
    assert not page.page.xpath("//button[.='Disconnect']")


def test_an_account_outlasts_its_entry_in_the_settings_until_it_is_disconnected(
    rig, notebook, authority
):
    server = {"name": "eln", "url": notebook.url, "auth": {"mode": "oauth"}}
    rule = {"server": "eln", "allowed_groups": ["scientists"]}
    connect(rig.gateway(mcp_servers=[server], acl=[rule]), "alice")
    alice, before = rig.gateway().user("alice").http, revocations(authority)
    (listed,) = alice.get("/v1/connections").json()["connections"]
    assert (listed["state"], listed["usable"]) == ("connected", False)
    assert alice.delete("/v1/connections/eln").json()["warning"] is None
    assert revocations(authority) == before + 1
    assert alice.get("/v1/connections").json() == {"connections": []}


def test_removal_revokes_every_token_or_tells_its_user(
    gateway, notebook, authority, page, revocation
):
    connect(gateway, "alice")
    connect(gateway, "bob")
    before = revocations(authority)
    assert gateway.admin.delete("/v1/admin/tools/eln").json() == {"removed": "eln"}
    assert (revocations(authority), page.follow("Accounts").rows()) == (before + 2, [])
    gateway.register("eln", notebook.url, auth={"mode": "oauth"})
    connect(gateway, "alice")
    revocation("fails")
    assert "1 of the users' tokens" in gateway.admin.delete("/v1/admin/tools/eln").json()["warning"]
    assert "may still be valid there" in page.open("/accounts").text


def test_removal_ends_while_the_service_hangs_and_a_late_revocation_counts(
    gateway, notebook, authority, page, revocation
):
    users = [connect(gateway, name) for name in ("alice", "bob")]
    before = revocations(authority)
    revocation("hangs")
    assert "2 of the users' tokens" in gateway.admin.delete("/v1/admin/tools/eln").json()["warning"]
    assert "may still be valid there" in page.open("/accounts").text
    gateway.register("eln", notebook.url, auth={"mode": "oauth"})
    assert {user.fails("eln_echo").code for user in users} == {"authorization_required"}
    revocation("works")
    eventually(lambda: "may still be valid" not in page.open("/accounts").text)
    eventually(lambda: revocations(authority) == before + 2)


@pytest.mark.parametrize("path", ["", "/plates/{plate}?v=2"])
def test_an_http_tool_takes_each_users_account(rig, notebook, path):
    def answer(scope):
        return refuse(scope) or JSONResponse({"headers": dict(Headers(scope=scope))})

    refuse, notebook.toy.gate = notebook.toy.gate, answer
    gateway = rig.gateway()
    schema = {"properties": {"plate": {"type": "string"}}}
    fields = {"type": "http", "auth": {"mode": "oauth"}, "input_schema": schema}
    if path:
        gateway.register("wells", notebook.url + path, **fields)
        assert "set “resource”" in gateway.browser(gateway.token("bob")).get("/connect/wells").text
        fields |= {"resource": notebook.url, "replace": True}
    gateway.register("wells", notebook.url + path, **fields)
    for name in ("alice", "bob"):
        user = gateway.user(name)
        link = user.fails("wells", plate="p1").reply["connect_url"]
        page = gateway.browser(gateway.token(name), **{"x-account": f"{name}@eln"}).get(link)
        assert "Your wells account is connected" in page.text
        notebook.expire_tokens()
        assert notebook.claims(user.call("wells", plate="p1")["headers"])["sub"] == f"{name}@eln"


def test_a_token_does_not_follow_its_registration_to_another_address(rig, gateway):
    alice, other = connect(gateway, "alice"), Toy(tools=["echo"])
    gateway.register("eln", rig.serve(other.app()).url, auth={"mode": "oauth"}, replace=True)
    assert "authorization" not in alice.call("eln_echo")["headers"]


def test_a_discovered_address_passes_the_guard(rig, notebook):
    # The same listener, by a name that resolves to an address which this gateway may not call.
    gateway = rig.gateway(outbound={"allowed_hosts": ["localhost"]})
    gateway.register("eln", notebook.url.replace("127.0.0.1", "localhost"), auth={"mode": "oauth"})
    page = gateway.browser(gateway.token("alice")).get(link_for(gateway.user("alice")))
    assert (page.status_code, "127.0.0.1 is a private address" in page.text) == (503, True)
