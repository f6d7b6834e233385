"""deploy/update-realm, run as the manual shows it, on the realm of the release 3f16c3e."""

import os
import re
import shlex

import jwt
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
from judges.keycloak_server import PASSWORD, PUBLIC_URL, REALM_FILE, Browser, Keycloak
from judges.outside_programs import ROOT, run
from lab import free_port

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("keycloak")]

RELEASED = ROOT / "tests/released/keycloak-realm.json"
REGISTRATION = "org.keycloak.services.clientregistration.policy.ClientRegistrationPolicy"


def update(issuer, *options, password=PASSWORD, **variables):
    manual = (ROOT / "docs/hosting/keycloak.md").read_text()
    shown = re.search(r"^ *(deploy/update-realm) \S+/realms/labrack(.*)$", manual, re.M)
    command = [shown[1], issuer, *shlex.split(shown[2]), *options]
    environment = {"PATH": os.environ["PATH"], **variables}
    return run(command, input=f"{password}\n", cwd=ROOT, env=environment)


def claims(tokens):
    return jwt.decode(tokens["access_token"], options={"verify_signature": False})


def hosts_policy(realm):
    policies = realm.admin("GET", f"/components?type={REGISTRATION}").json()
    return next(policy for policy in policies if policy["providerId"] == "trusted-hosts")


def test_a_released_realm_gains_the_new_clients_and_keeps_all_it_had(keycloak):
    old = keycloak.import_realm(RELEASED, "released")
    grace = old.add_user("grace", "scientists")
    policy = hosts_policy(old)
    policy["config"]["trusted-hosts"].append("notebook.example.org")
    old.admin("PUT", f"/components/{policy['id']}", policy)
    (callback,) = REGISTRATIONS["Claude Code"].callbacks
    earlier = REGISTRATIONS["Claude Code"].send(old, "openid profile")["client_id"]
    with Browser("grace") as browser:
        before = old.log_in(browser, earlier, callback)
        with pytest.raises(AssertionError, match="invalid_scope"):
            old.log_in(browser, earlier, callback, "openid profile offline_access")
    with pytest.raises(AssertionError, match="Trusted Hosts"):
        REGISTRATIONS["VS Code"].send(old)

    finished = update(old.issuer)

    assert finished.returncode == 0, finished.stderr
    assert update(old.issuer).stdout == "The realm is up to date.\n"
    renewed = old.grant("refresh_token", earlier, refresh_token=before["refresh_token"]).json()
    assert (claims(renewed)["sub"], "auth_time" in claims(renewed)) == (grace, True)
    assert set(hosts_policy(old)["config"]["trusted-hosts"]) == {
        "notebook.example.org",
        *hosts_policy(keycloak)["config"]["trusted-hosts"],
    }
    for path in ("/client-policies/profiles", "/client-policies/policies"):
        assert old.admin("GET", path).json() == keycloak.admin("GET", path).json()
    logins = {earlier: callback}
    logins |= {id_: callbacks[0] for id_, callbacks in DOCUMENTS.items() if id_ != CHATGPT_ID}
    for registration in (REGISTRATIONS["VS Code"], REGISTRATIONS["ChatGPT"]):
        logins[registration.send(old)["client_id"]] = registration.callbacks[0]
    with Browser("grace") as browser:
        for client_id, callback in logins.items():
            token = claims(old.log_in(browser, client_id, callback, "profile offline_access"))
            assert (token["sub"], token["aud"], token["groups"]) == (
                grace,
                "labrack",
                ["/scientists"],
            )
        assert browser.asked.count("consent") == len(logins)


def test_it_makes_a_realm_only_when_told_the_gateways_address(keycloak):
    issuer = keycloak.issuer.replace("/labrack", "/new")
    assert "set LABRACK_PUBLIC_URL" in update(issuer).stderr
    assert keycloak.http.get(issuer).status_code == 404

    assert update(issuer, LABRACK_PUBLIC_URL=PUBLIC_URL).stdout == "Made the realm 'new'.\n"

    new = Keycloak(keycloak.http, "new")
    heidi = new.add_user("heidi", "scientists")
    with Browser("heidi") as browser:
        assert claims(new.log_in(browser, callback=f"{PUBLIC_URL}/login/callback"))["sub"] == heidi


def test_mistakes_are_named(keycloak):
    for finished, message in (
        (update(keycloak.issuer, password="wrong"), "Invalid user credentials"),
        (update(str(keycloak.http.base_url)), "as in oidc.issuer"),
        (update(keycloak.issuer.replace("/labrack", "/master")), "as in oidc.issuer"),
        (update(f"http://127.0.0.1:{free_port()}/realms/labrack"), "cannot be reached"),
    ):
        assert finished.returncode
        assert message in finished.stderr


class TestADocument:
    ADDRESS = "https://elsewhere.example.org/client.json"

    @pytest.fixture(scope="class")
    @staticmethod
    def realm(keycloak):
        realm = keycloak.import_realm(REALM_FILE, "documents")
        realm.add_user("ivan", "scientists")
        return realm

    @pytest.fixture
    def enter(self, realm, sites):
        def enter(address, page):
            sites.pages[address] = page
            double = {"https_proxy": sites.proxy_url, "SSL_CERT_FILE": str(sites.certificate)}
            return update(realm.issuer, "--document", address, **double)

        return enter

    def test_is_entered_and_follows_its_makers_changes(self, realm, enter):
        assert enter(self.ADDRESS, document(self.ADDRESS)).returncode == 0
        with Browser("ivan") as browser:
            tokens = realm.log_in(
                browser, self.ADDRESS, "http://127.0.0.1:50123/", "offline_access"
            )
            assert (claims(tokens)["groups"], "consent" in browser.asked) == (["/scientists"], True)

            moved = "https://elsewhere.example.org/callback"
            finished = enter(self.ADDRESS, document(self.ADDRESS, redirect_uris=[moved]))

            assert finished.stdout.endswith(f"may return logins to {moved}\n")
            assert realm.log_in(browser, self.ADDRESS, moved)
        old = realm.authorization_url(self.ADDRESS, redirect_uri="http://127.0.0.1:50123/")
        assert realm.http.get(old).status_code == 400
        renewal = {"refresh_token": tokens["refresh_token"]}
        assert realm.grant("refresh_token", self.ADDRESS, **renewal).is_success

    def test_may_name_keys_that_its_client_must_then_sign_with(self, realm, enter, sites):
        key, keys = ChatGptKey(), CHATGPT_KEYS.replace("jwks", "new")
        sites.pages[keys] = key.published
        signs = {"token_endpoint_auth_method": "private_key_jwt", "jwks_uri": keys}
        assert enter(CHATGPT_ID, document(CHATGPT_ID, redirect_uris=[CHATGPT], **signs)).stdout
        with Browser("ivan") as browser:
            assert realm.log_in(browser, CHATGPT_ID, CHATGPT, **key.credentials(realm.issuer))
            with pytest.raises(AssertionError, match=r"(invalid|unauthorized)_client"):
                realm.log_in(browser, CHATGPT_ID, CHATGPT)

    def test_is_refused_if_it_would_weaken_the_realm(self, realm, enter, sites):
        address, other = "https://claude.ai/bad.json", "https://vscode.dev/bad.json"
        sites.pages[other] = document(address)
        signs = {"token_endpoint_auth_method": "private_key_jwt", "jwks_uri": other}
        for page, message in (
            (None, "404"),
            (other, "has moved"),
            ([], "client_id"),
            (document("labrack"), "client_id"),
            (document(address, redirect_uris=["https://claude.ai/*"]), "no wildcard"),
            (document(address, redirect_uris=["/relative"]), "whole addresses"),
            (document(address, **signs), "on its host"),
            (document(address, token_endpoint_auth_method="client_secret_post"), "no secret"),
        ):
            assert message in enter(address, page).stderr
        assert address not in realm.admin("GET", "/clients").text
