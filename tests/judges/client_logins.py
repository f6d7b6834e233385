"""The requests with which each client logs in, and where their shape comes from.

Keycloak only names the makers' addresses in its replies, or asks `MakersSites` for them.

- Claude Code 2.1 and Codex 0.177: seen on the wire. test_real_clients.py runs the programs too.
  That Claude Code adds `offline_access` to a login's scopes is its users' report.
- VS Code: `fetchDynamicRegistration` in its src/vs/base/common/oauth.ts.
- The documents' ids and callbacks: Keycloak's guide to MCP, and a third party's copies of the
  published documents, dated 2026-10-06. Those of Cursor and the id of VS Code Insiders: servers'
  authors' reports. Insiders' callbacks are those that it registers.
- claude.ai, ChatGPT and Cursor publish no source, and no registration of theirs was found in their
  makers' docs. The callbacks and ways to authenticate are those that servers' authors report.

Only Claude Code and Codex were seen choosing scopes, so each registration is tried every way.
"""

import secrets
import time
from dataclasses import dataclass, field

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

GRANTS = ["authorization_code", "refresh_token"]
CLAUDE = "https://claude.ai/api/mcp/auth_callback"
CHATGPT = "https://chatgpt.com/connector_platform_oauth_redirect"
CHATGPT_KEYS = "https://chatgpt.com/oauth/jwks.json"
CURSOR = [
    "cursor://anysphere.cursor-mcp/oauth/callback",
    "https://www.cursor.com/agents/mcp/oauth/callback",
    "http://localhost:8787/callback",
]
NATIVE = {"application_type": "native"}
WITH_SECRET = {"token_endpoint_auth_method": "client_secret_post"}


@dataclass
class Registration:
    callbacks: list[str]
    """Those that its logins use."""
    metadata: dict = field(default_factory=dict)

    def send(self, keycloak, scope=None):
        body = {"redirect_uris": self.callbacks, "response_types": ["code"], **self.metadata}
        reply = keycloak.register(**body, **({"scope": scope} if scope else {}))
        assert reply.status_code == 201, reply.text
        return reply.json()


REGISTRATIONS = {
    "Claude Code": Registration(["http://localhost:51975/callback"], NATIVE),
    "claude.ai": Registration([CLAUDE]),
    "claude.ai with a secret": Registration([CLAUDE], WITH_SECRET),
    "VS Code": Registration(
        ["http://127.0.0.1:33418/", "http://127.0.0.1:50123/", "https://vscode.dev/redirect"],
        {
            "client_uri": "https://code.visualstudio.com",
            "grant_types": [*GRANTS, "urn:ietf:params:oauth:grant-type:device_code"],
            "redirect_uris": [
                "https://insiders.vscode.dev/redirect",
                "https://vscode.dev/redirect",
                "http://127.0.0.1/",
                "http://127.0.0.1:33418/",
            ],
            **NATIVE,
        },
    ),
    "Cursor": Registration(CURSOR),
    "ChatGPT": Registration([CHATGPT, "https://chatgpt.com/connector/oauth/a1B2c3D4e5F6"]),
    "ChatGPT with a secret": Registration([CHATGPT], WITH_SECRET),
    "Codex": Registration(["http://127.0.0.1:35353/callback"], NATIVE),
}
CHATGPT_ID = "https://chatgpt.com/oauth/client.json"
DOCUMENTS = {
    "https://claude.ai/oauth/claude-code-client-metadata": ["http://localhost:51284/callback"],
    "https://claude.ai/oauth/mcp-oauth-client-metadata": [CLAUDE],
    "https://vscode.dev/oauth/client-metadata.json": REGISTRATIONS["VS Code"].callbacks,
    "https://insiders.vscode.dev/oauth/client-metadata.json": ["http://127.0.0.1:33418/"],
    "https://cursor.com/oauth/mcp-client.json": CURSOR[1:],
    "https://chatgpt.com/oauth/codex/client.json": ["http://127.0.0.1:45901/callback"],
    CHATGPT_ID: [CHATGPT],
}
"""The callbacks that logins use, by the address of the client's metadata document."""


def document(address, **changes):
    """A synthetic client id metadata document, with the fields that VS Code's has."""
    return {
        "client_id": address,
        "client_name": "A test client",
        "client_uri": "https://vscode.dev/product",
        "logo_uri": "https://code.visualstudio.com/logo.png",
        "grant_types": REGISTRATIONS["VS Code"].metadata["grant_types"],
        "response_types": ["code"],
        "redirect_uris": ["http://127.0.0.1:33418/", "https://insiders.vscode.dev/redirect"],
        "token_endpoint_auth_method": "none",
        **NATIVE,
        **changes,
    }


class ChatGptKey:
    """Stands in for the key with which ChatGPT signs its token requests (RFC 7523)."""

    def __init__(self):
        self._key = rsa.generate_private_key(65537, 2048)
        public = jwt.algorithms.RSAAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
        self.published = {"keys": [public | {"kid": "test", "use": "sig", "alg": "RS256"}]}

    def credentials(self, audience):
        claims = {"iss": CHATGPT_ID, "sub": CHATGPT_ID, "aud": audience, "jti": secrets.token_hex()}
        claims |= {"iat": int(time.time()), "exp": int(time.time()) + 60}
        return {
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "client_assertion": jwt.encode(claims, self._key, "RS256", {"kid": "test"}),
        }
