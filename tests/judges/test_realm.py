"""What deploy/keycloak/labrack-realm.json lets a client do, asked of a real Keycloak."""

import json

import httpx2
import jwt
import pytest
from judges.client_logins import CURSOR, DOCUMENTS
from judges.keycloak_server import PASSWORD, PUBLIC_URL, REALM_FILE, Browser

# Keycloak only names these addresses in its replies. Nothing is sent to them.
CALLBACKS = {
    "Claude Code": ["http://localhost:53682/callback"],
    "Claude Desktop": [
        "https://claude.ai/api/mcp/auth_callback",
        "https://claude.com/api/mcp/auth_callback",
    ],
    "Cursor": CURSOR,
    "VS Code": ["http://127.0.0.1:33418/"],
    "Codex": ["http://127.0.0.1:45901/callback"],
}
LOOPBACK = CALLBACKS["Claude Code"][0]
FOREIGN = "https://elsewhere.example.org/callback"


def claims(token):
    return jwt.decode(token, options={"verify_signature": False})


def test_the_file_holds_no_user_and_no_secret():
    keys = set()
    json.loads(REALM_FILE.read_text(), object_hook=keys.update)
    assert "clients" in keys
    assert not keys & {"users", "credentials", "secret", "privateKey", "password"}


def test_the_file_needs_no_optional_feature():
    """Keycloak does not start if a realm names these and the feature `cimd` is off."""
    for provider in ('"client-id-uri"', '"client-id-metadata-document"'):
        assert provider not in REALM_FILE.read_text()


@pytest.mark.heavy
@pytest.mark.xdist_group("keycloak")
class TestImportedRealm:
    @pytest.fixture(scope="class")
    @staticmethod
    def carol(keycloak):
        return keycloak.add_user("carol", "scientists")

    @pytest.fixture(scope="class")
    @staticmethod
    def browser(carol):
        with Browser("carol") as opened:
            yield opened

    @pytest.mark.parametrize("client", CALLBACKS)
    def test_each_client_can_use_the_shipped_id(self, keycloak, carol, browser, client):
        for callback in CALLBACKS[client]:
            token = claims(keycloak.log_in(browser, callback=callback)["access_token"])
            assert token["sub"] == carol
            assert token["aud"] == "labrack"
            assert token["groups"] == ["/scientists"]
            assert token["preferred_username"] == "carol"

    def test_the_public_url_comes_from_the_environment(self, keycloak, browser):
        assert "id_token" in keycloak.log_in(browser, callback=f"{PUBLIC_URL}/login/callback")

    @pytest.mark.parametrize("callback", [FOREIGN, f"{PUBLIC_URL}/v1/files/page.html"])
    def test_a_code_goes_to_no_other_address(self, keycloak, browser, callback):
        reply = browser.get(keycloak.authorization_url(redirect_uri=callback))
        assert reply.status_code == 400
        assert "redirect_uri" in reply.text

    def test_every_login_needs_pkce(self, keycloak, browser):
        registered = keycloak.register(redirect_uris=[LOOPBACK]).json()
        for client_id in ("labrack", registered["client_id"], next(iter(DOCUMENTS))):
            url = keycloak.authorization_url(client_id=client_id, redirect_uri=LOOPBACK)
            answer = httpx2.URL(browser.log_in(url)).params
            assert "code" not in answer
            assert "code_challenge" in answer["error_description"]

    def test_a_registered_client_gets_no_token_of_its_own(self, keycloak):
        client = keycloak.register(
            grant_types=["client_credentials"], token_endpoint_auth_method="client_secret_post"
        ).json()
        reply = keycloak.grant(
            "client_credentials", client["client_id"], client_secret=client["client_secret"]
        )
        assert reply.json()["error_description"] == "Request not allowed"

    def test_a_password_alone_gets_no_token(self, keycloak, carol):
        reply = keycloak.grant("password", "admin-cli", username="carol", password=PASSWORD)
        assert reply.json()["error_description"] == "Request not allowed"

    def test_a_registered_client_cannot_write_its_own_claims(self, keycloak):
        # Keycloak's default allows this mapper, and people can edit their own first name.
        mapper = {
            "name": "first name",
            "protocol": "openid-connect",
            "protocolMapper": "oidc-usermodel-property-mapper",
            "config": {"user.attribute": "firstName", "claim.name": "groups"},
        }
        reply = keycloak.http.post(
            f"{keycloak.issuer}/clients-registrations/default",
            json={"redirectUris": [LOOPBACK], "protocolMappers": [mapper]},
        )
        assert reply.status_code == 403
        assert "No Protocol Mappers" in reply.text

    def test_people_can_open_their_account(self, keycloak, browser):
        account = f"{keycloak.issuer}/account/"
        token = keycloak.log_in(browser, "account-console", account)["access_token"]
        headers = {"authorization": f"Bearer {token}", "accept": "application/json"}
        assert keycloak.http.get(account, headers=headers).json()["username"] == "carol"
