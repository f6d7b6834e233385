"""Each client's requests, from client_logins.py, sent to a real Keycloak with the shipped realm."""

import time

import httpx2
import pytest
from judges.client_logins import (
    CHATGPT,
    CHATGPT_ID,
    CHATGPT_KEYS,
    DOCUMENTS,
    REGISTRATIONS,
    ChatGptKey,
    document,
)
from judges.keycloak_server import ADMIN_ONLY, Browser

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("keycloak")]

FOREIGN = "https://elsewhere.example.org"
LOOPBACK = "http://127.0.0.1:33418/"


@pytest.fixture(scope="module")
def lab(lab_with_login):
    return lab_with_login


@pytest.fixture(scope="module")
def resource(lab):
    return httpx2.get(f"{lab.url}/.well-known/oauth-protected-resource/mcp", verify=False).json()


@pytest.fixture(scope="module")
def browser(keycloak):
    keycloak.add_user("frank", "scientists")
    with Browser("frank") as opened:
        yield opened


@pytest.fixture
def connect(keycloak, lab, resource, browser):
    """Logs in, renews the token and lists tools with it. Returns whether consent was asked."""

    def connect(client_id, callback, scope=None, credentials=dict):
        browser.asked.clear()
        target = {"resource": resource["resource"]}
        first = keycloak.log_in(browser, client_id, callback, scope, **target, **credentials())
        renewal = {"refresh_token": first["refresh_token"], **target, **credentials()}
        renewed = keycloak.grant("refresh_token", client_id, **renewal)
        assert renewed.is_success, renewed.text
        tools = lab.user(token=renewed.json()["access_token"]).tools()
        assert "run_python" in tools
        assert ADMIN_ONLY not in tools
        return "consent" in browser.asked

    return connect


@pytest.fixture
def scopes(keycloak, resource):
    """The ways in which clients choose: what one registers with, and what it then asks for."""
    ours = resource.get("scopes_supported", [])
    every = " ".join(keycloak.metadata["scopes_supported"])
    return [
        (" ".join(ours), " ".join(ours)),
        (" ".join(ours), " ".join([*ours, "offline_access"])),
        (every, every),
    ]


@pytest.mark.parametrize("client", REGISTRATIONS)
def test_a_client_registers_itself_and_logs_in(keycloak, connect, scopes, client):
    callbacks = REGISTRATIONS[client].callbacks
    for turn, (registered_with, asked) in enumerate(scopes):
        given = REGISTRATIONS[client].send(keycloak, registered_with)
        secret = {"client_secret": given.get("client_secret")}
        assert connect(given["client_id"], callbacks[turn % len(callbacks)], asked, secret.copy)


@pytest.mark.parametrize("client_id", DOCUMENTS)
def test_a_known_document_is_not_fetched(keycloak, connect, scopes, sites, client_id):
    key, callbacks = ChatGptKey(), DOCUMENTS[client_id]
    sites.pages[CHATGPT_KEYS] = key.published
    sites.asked.clear()
    audiences = iter([keycloak.issuer, keycloak.metadata["token_endpoint"]] * len(scopes))

    def credentials():
        return key.credentials(next(audiences)) if client_id == CHATGPT_ID else {}

    consents = [
        connect(client_id, callbacks[turn % len(callbacks)], asked, credentials)
        for turn, (_, asked) in enumerate(scopes)
    ]

    assert consents[0]
    assert sites.asked == ([CHATGPT_KEYS] if client_id == CHATGPT_ID else [])
    for callback in (f"{FOREIGN}/callback", "https://claude.ai/other", "http://127.0.0.1/other"):
        reply = keycloak.http.get(keycloak.authorization_url(client_id, redirect_uri=callback))
        assert (reply.status_code, "redirect_uri" in reply.text) == (400, True)


def test_chatgpts_id_is_of_no_use_without_its_key(keycloak, browser):
    for credentials in ({}, ChatGptKey().credentials(keycloak.issuer)):
        with pytest.raises(AssertionError, match=r"(invalid|unauthorized)_client"):
            keycloak.log_in(browser, CHATGPT_ID, CHATGPT, **credentials)


def test_keycloak_fetches_no_document_for_a_stranger(keycloak, sites):
    address = "https://claude.ai/other.json"
    sites.pages[address] = document(address)
    sites.asked.clear()

    reply = keycloak.http.get(keycloak.authorization_url(address, redirect_uri=LOOPBACK))

    assert (reply.status_code, sites.asked) == (400, [])


@pytest.mark.parametrize(
    "field",
    [
        "sector_identifier_uri",
        "jwks_uri",
        "request_uris",
        "backchannel_logout_uri",
        "backchannel_client_notification_endpoint",
    ],
)
def test_a_client_cannot_name_an_address_for_keycloak_to_call(keycloak, sites, field):
    address = f"{FOREIGN}/called"
    named = {"redirect_uris": [LOOPBACK], field: [address] if field.endswith("s") else address}
    made = keycloak.register(redirect_uris=[LOOPBACK]).json()
    sites.asked.clear()

    at_first = keycloak.register(**named)
    later = keycloak.http.put(
        made["registration_client_uri"],
        json=named | {"client_id": made["client_id"]},
        headers={"authorization": f"Bearer {made['registration_access_token']}"},
    )

    assert sites.asked == []
    for reply in (at_first, later):
        assert (reply.status_code, "invalid_client_metadata" in reply.text) == (403, True)


def test_nor_can_it_in_keycloaks_own_format(keycloak, sites):
    address = f"http://localhost:{sites.server_port}/called"
    for named in (
        {"adminUrl": address},
        {"protocol": "saml", "attributes": {"saml.metadataDescriptorUrl": address}},
    ):
        reply = keycloak.http.post(f"{keycloak.issuer}/clients-registrations/default", json=named)
        assert (reply.status_code, "invalid_client_metadata" in reply.text) == (403, True)


def test_chatgpt_may_register_with_its_keys(keycloak):
    signs = {"token_endpoint_auth_method": "private_key_jwt", "jwks_uri": CHATGPT_KEYS}
    assert keycloak.register(redirect_uris=[CHATGPT], **signs).status_code == 201


@pytest.mark.parametrize(
    "metadata",
    [
        {"redirect_uris": [CHATGPT, f"{FOREIGN}/callback"]},
        {"redirect_uris": ["https://chatgpt.com.example.org/callback"]},
        {"redirect_uris": ["cursor://elsewhere.example.org/callback"]},
        {"redirect_uris": [LOOPBACK], "client_uri": FOREIGN},
    ],
)
def test_a_client_cannot_register_a_strangers_host(keycloak, metadata):
    reply = keycloak.register(**metadata)
    assert reply.status_code == 403
    assert "Trusted Hosts" in reply.text


class TestAnOfflineToken:
    @pytest.fixture
    def leaver(self, keycloak, lab, request):
        """The id of a user who has the test's name, and a way to renew their offline token."""
        user = keycloak.add_user(name := request.node.originalname, "scientists")
        registration = REGISTRATIONS["Claude Code"]
        client_id = registration.send(keycloak)["client_id"]
        with Browser(name) as browser:
            tokens = keycloak.log_in(browser, client_id, *registration.callbacks, "offline_access")

        def renew():
            return keycloak.grant("refresh_token", client_id, refresh_token=tokens["refresh_token"])

        assert "offline_access" in tokens["scope"]
        assert "run_python" in lab.user(token=renew().json()["access_token"]).tools()
        return user, renew

    def test_ends_when_its_user_is_disabled(self, keycloak, leaver):
        user, renew = leaver
        keycloak.admin("PUT", f"/users/{user}", {"enabled": False})
        assert renew().json()["error"] == "invalid_grant"

    def test_ends_when_labrack_removes_its_user(self, keycloak, lab, leaver, request):
        _, renew = leaver
        with Browser("bob") as browser:
            admin = lab.user(token=keycloak.log_in(browser)["access_token"]).http
        admin.delete(f"/v1/admin/users/{request.node.originalname}").raise_for_status()
        time.sleep(1)  # A token's times are whole seconds, and this one must be the later.

        headers = {"authorization": f"Bearer {renew().json()['access_token']}"}
        refusal = admin.post("/mcp", json={}, headers=headers)

        assert (refusal.status_code, "has been removed" in refusal.text) == (401, True)
