"""deploy/update-realm, run as the manual shows it, on the realm of the release 3f16c3e."""

import os
import re
import shlex

import jwt
import pytest
from judges.client_logins import CHATGPT_ID, DOCUMENTS, REGISTRATIONS, document
from judges.keycloak_server import PASSWORD, PUBLIC_URL, Browser, Keycloak
from judges.outside_programs import ROOT, run
from lab import free_port

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("keycloak")]

RELEASED = ROOT / "tests/released/keycloak-realm.json"
REGISTRATION = "org.keycloak.services.clientregistration.policy.ClientRegistrationPolicy"


def update(issuer, password=PASSWORD, **variables):
    manual = (ROOT / "docs/hosting/keycloak.md").read_text()
    shown = re.search(r"^ *(deploy/update-realm) \S+/realms/labrack(.*)$", manual, re.M)
    command = [shown[1], issuer, *shlex.split(shown[2])]
    environment = {"PATH": os.environ["PATH"], **variables}
    return run(command, input=f"{password}\n", cwd=ROOT, env=environment)


def claims(tokens):
    return jwt.decode(tokens["access_token"], options={"verify_signature": False})


def hosts_policy(realm):
    policies = realm.admin("GET", f"/components?type={REGISTRATION}").json()
    return next(policy for policy in policies if policy["providerId"] == "trusted-hosts")


def test_a_released_realm_gains_the_new_clients_and_keeps_all_it_had(keycloak, sites):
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
    fetched = "https://vscode.dev/another.json"
    sites.pages[fetched] = document(fetched)
    logins = {earlier: callback, fetched: "http://127.0.0.1:33418/"}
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
        (update(keycloak.issuer, "wrong"), "Invalid user credentials"),
        (update(str(keycloak.http.base_url)), "as in oidc.issuer"),
        (update(keycloak.issuer.replace("/labrack", "/master")), "as in oidc.issuer"),
        (update(f"http://127.0.0.1:{free_port()}/realms/labrack"), "cannot be reached"),
    ):
        assert finished.returncode
        assert message in finished.stderr
