"""From the gateway's 401 to a list of tools, through a real Keycloak."""

import html
import json
import os
import re
import subprocess
from functools import partial

import anyio
import httpx2
import jwt
import pytest
from judges.keycloak_server import ADMIN_ONLY, Browser, Form
from judges.outside_programs import inspector
from lab import free_port
from mcp import Client
from mcp.client.oauth import InMemoryOAuthStore, OAuthApp, RegisteredClient, ServerSettings
from mcp.client.streamable_http import streamable_http_client

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("keycloak")]


@pytest.fixture
def lab(lab_with_login):
    return lab_with_login


@pytest.fixture
def http(lab):
    with httpx2.Client(base_url=lab.url, timeout=60, verify=False) as client:
        yield client


def tokens_of(keycloak, name):
    with Browser(name) as browser:
        return keycloak.log_in(browser)


def status_with(http, token):
    headers = {"authorization": f"Bearer {token}"}
    return http.put("/v1/files/probe.txt", content=b"1", headers=headers).status_code


async def tools_after_login(url, browser, client=None):
    """The SDK's OAuth client is given the gateway's URL, and finds the rest."""

    async def authorize(auth, challenge):
        request = await auth.start_authorization(challenge)
        await auth.finish_authorization(await anyio.to_thread.run_sync(browser.log_in, request.url))

    app = OAuthApp(
        "A test client",
        store=InMemoryOAuthStore(),
        redirect_uri="http://127.0.0.1:53682/{issuer_hash}/callback",
        authorization_handler=authorize,
        server_settings={url: ServerSettings(client=client)},
        http_client_factory=partial(httpx2.AsyncClient, timeout=60, verify=False),
    )
    auth = app.auth(url, user_id=browser.name)
    async with (
        httpx2.AsyncClient(auth=auth, timeout=60, verify=False) as http,
        Client(streamable_http_client(url, http_client=http)) as mcp,
    ):
        return {tool.name for tool in (await mcp.list_tools()).tools}


def test_the_401_leads_to_keycloak(lab, keycloak, http):
    refused = http.post("/mcp", json={})
    address = f"{lab.url}/.well-known/oauth-protected-resource/mcp"
    assert refused.status_code == 401
    assert f'resource_metadata="{address}"' in refused.headers["www-authenticate"]
    metadata = http.get(address).json()
    assert metadata["resource"] == f"{lab.url}/mcp"
    assert metadata["authorization_servers"] == [keycloak.issuer]


@pytest.mark.parametrize("client_id", ["labrack", None], ids=["shipped id", "self-registered"])
def test_two_users_log_in_and_see_different_tools(lab, keycloak, client_id):
    client = client_id and RegisteredClient(issuer=keycloak.issuer, client_id=client_id)
    tools = {}
    for name in ("alice", "bob"):
        with Browser(name) as browser:
            tools[name] = lab.portal.call(tools_after_login, f"{lab.url}/mcp", browser, client)
            assert browser.asked == (["password"] if client_id else ["password", "consent"])

    assert tools["alice"] >= {"file_read", "blast_search", "run_python"}
    assert tools["bob"] ^ tools["alice"] == {ADMIN_ONLY} <= tools["bob"]


def test_inspector_logs_in(lab, tmp_path):
    """Its OAuth client is the TypeScript SDK's."""
    callback = f"http://127.0.0.1:{free_port()}/oauth/callback"
    options = ["--client-id", "labrack", "--callback-url", callback]
    # It logs in only for a person at a terminal.
    keyboard, terminal = os.openpty()
    with (
        open(keyboard, "wb"),
        open(terminal, "rb") as stdin,
        Browser("alice") as browser,
        subprocess.Popen(
            **inspector(f"{lab.url}/mcp", tmp_path, *options),
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process,
    ):
        try:
            prompt = next(line for line in process.stderr if "navigate to" in line)
            browser.get(browser.log_in(prompt.split()[-1]))
            printed, errors = process.communicate(timeout=120)
        finally:
            process.kill()

    assert process.returncode == 0, errors
    tools = {tool["name"] for tool in json.loads(printed)["tools"]}
    assert "file_read" in tools
    assert ADMIN_ONLY not in tools


def test_files_follow_the_person_and_not_the_client(lab, keycloak):
    client_id = keycloak.register(redirect_uris=["http://localhost/"]).json()["client_id"]
    with Browser("alice") as browser:
        first, second = keycloak.log_in(browser), keycloak.log_in(browser, client_id)
    lab.user(token=first["access_token"]).call("file_write", path="notes.txt", content="hers")

    assert lab.user(token=second["access_token"]).get("notes.txt") == b"hers"
    bob = lab.user(token=tokens_of(keycloak, "bob")["access_token"])
    assert bob.fails("file_read", path="notes.txt").code == "not_found"


def test_a_subgroup_named_admin_grants_nothing(lab, keycloak):
    visitors = keycloak.admin("POST", "/groups", {"name": "visitors"}).headers["location"]
    keycloak.admin("POST", f"/groups/{visitors.rpartition('/')[2]}/children", {"name": "admin"})
    keycloak.add_user("dave", "/visitors/admin")

    dave = lab.user(token=tokens_of(keycloak, "dave")["access_token"])

    assert dave.tools() == {}
    assert dave.http.get("/v1/admin/tools/list").status_code == 403
    assert dave.http.put("/v1/files/a.txt", content=b"1").status_code == 403


def test_a_new_group_comes_with_the_next_token(lab, keycloak):
    erin = keycloak.add_user("erin")
    before = tokens_of(keycloak, "erin")
    scientists = keycloak.admin("GET", "/group-by-path/scientists").json()["id"]
    keycloak.admin("PUT", f"/users/{erin}/groups/{scientists}")
    after = keycloak.grant("refresh_token", refresh_token=before["refresh_token"]).json()

    assert lab.user(token=before["access_token"]).tools() == {}
    assert "file_read" in lab.user(token=after["access_token"]).tools()


def test_only_an_access_token_for_labrack_is_accepted(lab, keycloak, http):
    with Browser("alice") as browser:
        tokens = keycloak.log_in(browser)
        account = keycloak.log_in(browser, "account-console", f"{keycloak.issuer}/account/")
    statuses = {
        "access": status_with(http, tokens["access_token"]),
        "id": status_with(http, tokens["id_token"]),
        "refresh": status_with(http, tokens["refresh_token"]),
        "another audience": status_with(http, account["access_token"]),
        "local": status_with(http, lab.token("alice")),
    }
    assert statuses.pop("access") < 300
    assert statuses == dict.fromkeys(statuses, 401)


def test_the_browser_login(lab, keycloak):
    lab.user(token=tokens_of(keycloak, "alice")["access_token"]).put("seen.txt", b"by alice")
    file = f"{lab.url}/v1/files/seen.txt"
    with Browser("alice") as alice, Browser("bob") as bob:
        assert alice.get(file).status_code == 401
        for browser in (alice, bob):
            start = browser.get(f"{lab.url}/login", params={"next": "/v1/files/seen.txt"})
            callback = browser.log_in(start.headers["location"])
            assert callback.startswith(f"{lab.url}/login/callback?")
            landing = browser.get(callback)
            assert landing.url.join(landing.headers["location"]) == file

        assert alice.get(file).content == b"by alice"
        assert bob.get(file).status_code == 404
        assert alice.get(f"{lab.url}/v1/admin/tools/list").status_code == 403
        assert bob.get(f"{lab.url}/v1/admin/tools/list").status_code == 200


def test_a_login_ends_only_in_the_browser_that_began_it(lab):
    with Browser("alice") as alice, Browser("bob") as bob:
        callback = bob.log_in(bob.get(f"{lab.url}/login").headers["location"])
        alice.get(f"{lab.url}/login")

        assert alice.get(callback).is_client_error
        assert alice.get(f"{lab.url}/v1/admin/tools/list").status_code == 401


def test_logging_out(lab):
    with Browser("alice") as alice:
        alice.get(alice.log_in(alice.get(f"{lab.url}/login").headers["location"]))
        assert "alice" in alice.get(lab.url).text

        drawn = {"login": re.search(r'data-login="([^"]*)"', alice.get(lab.url).text)[1]}
        page = alice.post(f"{lab.url}/logout", params=drawn, headers={"origin": lab.url}).text
        assert alice.get(lab.url).status_code == 401
        link = re.search(r'href="([^"]*/openid-connect/logout[^"]*)"', page)
        assert link, page
        question = alice.get(html.unescape(link[1]))
        form = Form(question.text)
        alice.post(question.url.join(form.action), data=form.hidden)

        alice.log_in(alice.get(f"{lab.url}/login").headers["location"])
        assert alice.asked == ["password", "password"]


def test_key_rotation_needs_no_restart(lab, keycloak, http):
    def rotate(priority):
        provider = {
            "name": f"rsa-{priority}",
            "providerId": "rsa-generated",
            "providerType": "org.keycloak.keys.KeyProvider",
            "config": {"priority": [str(priority)], "keySize": ["2048"]},
        }
        address = keycloak.admin("POST", "/components", provider).headers["location"]
        return address.rpartition("/")[2], tokens_of(keycloak, "alice")["access_token"]

    def key_of(token):
        return jwt.get_unverified_header(token)["kid"]

    # The gateway remembers a token for a minute, so each question is asked with a new one.
    first, also_first = (tokens_of(keycloak, "alice")["access_token"] for _ in range(2))
    assert status_with(http, first) < 300

    provider, second = rotate(200)
    also_second = tokens_of(keycloak, "alice")["access_token"]
    assert key_of(first) != key_of(second) == key_of(also_second)
    assert status_with(http, second) < 300
    assert status_with(http, also_first) < 300

    keycloak.admin("DELETE", f"/components/{provider}")
    _, third = rotate(300)
    assert status_with(http, third) < 300
    assert status_with(http, also_second) == 401
