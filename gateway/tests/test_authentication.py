"""Tokens, origins and the browser login. tests/judges repeats the login against a real Keycloak."""

import base64
import hashlib
import time
from urllib.parse import parse_qsl, urlencode

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from gateway_rig import as_drawn, error_of
from lxml import html
from starlette.applications import Starlette
from starlette.responses import JSONResponse, RedirectResponse
from starlette.routing import Route

from labrack_gateway.auth.local import LocalTokens

pytestmark = pytest.mark.xdist_group("gateway-authentication")
ANY = "/v1/connections"
WELL_KNOWN = [
    "/realms/x/.well-known/openid-configuration",
    "/.well-known/openid-configuration/realms/x",
    "/.well-known/oauth-authorization-server/realms/x",
]


class ProviderDouble:
    """A test double of an OIDC provider, at which alice is always logged in."""

    def __init__(self, rig, metadata_at=WELL_KNOWN[0]):
        self.rotate("first")
        routes = [
            Route(metadata_at, self._metadata),
            Route("/keys", self._keys),
            Route("/authorize", self._authorize),
            Route("/token", self._token, methods=["POST"]),
        ]
        self.served = rig.serve(Starlette(routes=routes))
        self.issuer = f"{self.served.url}/realms/x"
        self.id_claims = {}

    def rotate(self, name):
        self._name, self._key = name, ec.generate_private_key(ec.SECP256R1())

    def token(self, **changes):
        claims = {"iss": self.issuer, "aud": "labrack", "sub": "u-1", "exp": time.time() + 600}
        claims |= {"preferred_username": "alice", "groups": ["/scientists"]} | changes
        present = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(present, self._key, "ES256", {"kid": self._name})

    async def _metadata(self, request):
        paths = {
            "jwks_uri": "keys",
            "authorization_endpoint": "authorize",
            "token_endpoint": "token",
        }
        urls = {name: f"{self.served.url}/{path}" for name, path in paths.items()}
        return JSONResponse({"issuer": self.issuer, **urls})

    async def _keys(self, request):
        key = jwt.algorithms.ECAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
        return JSONResponse({"keys": [key | {"kid": self._name}]})

    async def _authorize(self, request):
        self._asked = asked = request.query_params
        answer = urlencode({"code": "c", "state": asked["state"]})
        return RedirectResponse(f"{asked['redirect_uri']}?{answer}")

    async def _token(self, request):
        verifier = dict(parse_qsl((await request.body()).decode()))["code_verifier"]
        digest = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
        assert digest.decode().rstrip("=") == self._asked["code_challenge"]
        identity = self.token(**{"nonce": self._asked["nonce"], "typ": "ID"} | self.id_claims)
        return JSONResponse({"id_token": identity, "access_token": self.token()})


@pytest.fixture(scope="module")
def provider(module_rig):
    return ProviderDouble(module_rig)


@pytest.fixture(scope="module")
def sso(module_rig, provider):
    return module_rig.gateway(oidc={"issuer": provider.issuer})


@pytest.fixture(scope="module")
def local(module_rig):
    return module_rig.gateway(login={"allowed_origins": ["https://notebook.example"]})


def test_nothing_is_anonymous_and_the_401_starts_a_login(sso, provider):
    nobody = sso.http()
    for path in ("/mcp", "/metrics", "/openapi.json", "/v1/files/a", "/session/warm", "/unknown"):
        response = nobody.post(path)
        assert response.status_code == 401
    address = response.headers["www-authenticate"].removeprefix("Bearer resource_metadata=")
    metadata = nobody.get(address.strip('"')).json()
    assert metadata["resource"] == f"{sso.url}/mcp"
    assert metadata["authorization_servers"] == [provider.issuer]


@pytest.mark.parametrize(
    ("path", "given", "named"),
    [
        ("/realms/lab", {}, None),
        ("/realms/lab", {"scopes": ["openid", "groups"]}, ["openid", "groups"]),
        ("/oauth2", {}, ["openid", "profile"]),
    ],
)
def test_clients_are_told_scopes_unless_keycloak_needs_none(rig, provider, path, given, named):
    gateway = rig.gateway(oidc={"issuer": provider.served.url + path, **given})
    metadata = gateway.http().get("/.well-known/oauth-protected-resource/mcp").json()
    assert metadata.get("scopes_supported") == named


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"exp": time.time() - 1}, "has expired"),
        ({"exp": None}, "no 'exp'"),
        ({"sub": None}, "no 'sub'"),
        ({"sub": ""}, "no 'sub'"),
        ({"aud": None}, "no 'aud'"),
        ({"aud": "account"}, "another audience"),
        ({"iss": "https://sso.example"}, "another issuer"),
        ({"iss": None}, "another issuer"),
        ({"nbf": time.time() + 3600}, "not valid yet"),
        ({"typ": "ID"}, "ID token"),
    ],
)
def test_a_token_with_a_wrong_claim_is_refused_by_name(sso, provider, changes, reason):
    response = sso.http(provider.token(**changes)).post("/mcp")
    assert (response.status_code, reason in error_of(response)[2]) == (401, True)
    assert response.headers["www-authenticate"].startswith('Bearer error="invalid_token"')


def test_a_token_without_the_right_signature_is_refused(sso, local, provider, tmp_path):
    claims = jwt.decode(provider.token(), options={"verify_signature": False})
    other = ec.generate_private_key(ec.SECP256R1())
    for token in (
        jwt.encode(claims, None, "none"),
        jwt.encode(claims, b"k" * 32, "HS256", {"kid": "first"}),
        jwt.encode(claims, other, "ES256", {"kid": "first"}),
        sso.token("alice"),
        "garbage",
    ):
        assert sso.http(token).get(ANY).status_code == 401
    for token in (LocalTokens(tmp_path).issue("alice", [], 60), local.token("alice", seconds=-1)):
        assert local.http(token).get(ANY).status_code == 401


@pytest.mark.parametrize(
    ("groups", "status"),
    [(["admin"], 200), (["/admin"], 200), ("admin", 200), (["/lab/admin"], 403), (None, 403)],
)
def test_a_group_may_come_as_its_path(sso, provider, groups, status):
    token = provider.token(groups=groups, aud=["account", "labrack"])
    assert sso.http(token).get("/v1/admin/tools/list").status_code == status


@pytest.mark.parametrize("path", WELL_KNOWN)
def test_an_issuer_with_a_path_is_found_in_each_well_known_form(rig, path):
    provider = ProviderDouble(rig, path)
    gateway = rig.gateway(oidc={"issuer": provider.issuer})
    assert gateway.http(provider.token()).get(ANY).status_code == 200


def test_keys_rotate_and_outlast_an_outage(rig):
    provider = ProviderDouble(rig, "/no-metadata")
    gateway = rig.gateway(
        oidc={"issuer": provider.issuer, "jwks_url": f"{provider.served.url}/keys"}
    )
    withdrawn = provider.token(jti="unused")
    assert gateway.http(provider.token()).get(ANY).status_code == 200
    provider.rotate("second")
    assert gateway.http(provider.token()).get(ANY).status_code == 200
    assert gateway.http(withdrawn).get(ANY).status_code == 401
    provider.served.stop()
    assert gateway.http(provider.token(jti="new")).get(ANY).status_code == 200
    provider.rotate("third")
    assert error_of(gateway.http(provider.token()).get(ANY))[:2] == (503, "unavailable")


def test_one_token_or_all_of_a_users_can_be_revoked(local):
    def statuses():
        return [client.get(ANY).status_code for client in clients]

    tokens = [local.token(name) for name in ("erin", "erin", "frank")]
    clients = [local.http(token) for token in tokens] + [local.browser(tokens[1], accept="*/*")]
    assert statuses() == [200, 200, 200, 200]
    local.admin.post("/v1/admin/tokens/revoke", json={"token": tokens[0]})
    assert statuses() == [401, 200, 200, 200]
    local.admin.post("/v1/admin/tokens/revoke", json={"user": "erin"})
    assert statuses() == [401, 401, 200, 401]
    assert local.http(local.token("erin")).get(ANY).status_code == 200


@pytest.mark.parametrize("origin", ["https://evil.example", "null", "http://127.0.0.1.example"])
def test_a_foreign_origin_is_refused(local, origin):
    for path in ("/mcp", "/v1/sessions", "/login"):
        response = local.admin.post(path, headers={"origin": origin})
        assert error_of(response)[:2] == (403, "forbidden")


def test_a_listed_origin_may_call_with_a_token(local):
    response = local.admin.get(ANY, headers={"origin": "https://notebook.example"})
    assert response.headers["access-control-allow-origin"] == "https://notebook.example"
    assert response.status_code == 200


@pytest.mark.parametrize("id_claims", [{}, {"groups": None}])
def test_a_browser_logs_in_at_the_provider_and_comes_back(sso, provider, id_claims):
    provider.id_claims = id_claims
    browser = sso.browser()
    assert browser.get(f"{ANY}?a=b%26c").url == f"{sso.url}{ANY}?a=b%26c"
    assert "logged in as alice, in the groups: scientists" in browser.get("/").text
    cookie = browser.cookies["labrack_login"]
    login = as_drawn(browser.get("/"))
    browser.post("/logout", params=login, headers={"origin": sso.url}).raise_for_status()
    assert sso.http(headers={"cookie": f"labrack_login={cookie}"}).get(ANY).status_code == 401


def test_a_form_sent_with_no_login_leads_through_the_provider_and_back(sso):
    browser = sso.browser(origin=sso.url)
    page = browser.post("/sessions/close", headers={"referer": f"{sso.url}/accounts"})
    assert (page.status_code, "Nothing was done." in page.text) == (401, True)
    (link,) = html.fromstring(page.text).xpath("//main//@href")
    assert browser.get(link).url == f"{sso.url}/accounts"


def test_a_login_counts_only_in_the_browser_and_attempt_that_began_it(sso, provider):
    first = sso.http()
    callback = first.get(first.get("/login").headers["location"]).headers["location"]
    assert sso.browser().get(callback).status_code == 403
    provider.id_claims = {"nonce": "of another attempt"}
    assert first.get(callback).status_code == 401


@pytest.mark.parametrize("back", ["//evil.example", "https://evil.example", "@evil.example"])
def test_a_login_leads_only_to_the_gateway(local, back):
    response = local.http().post("/login", data={"token": local.token("alice"), "next": back})
    assert response.headers["location"].startswith(f"{local.url}/")


def test_a_cookie_changes_things_only_from_the_gateways_own_pages(local):
    browser = local.browser(local.token("<b>alice</b>"))
    page = browser.get("/")
    assert "&lt;b&gt;alice" in page.text
    browser.params = as_drawn(page)
    for origin, status in ((local.url, 200), ("https://notebook.example", 403), (None, 403)):
        headers = {"origin": origin} if origin else {}
        assert browser.put("/v1/files/a", content=b"x", headers=headers).status_code == status
    assert browser.post("/mcp", headers={"origin": local.url}).status_code == 401
