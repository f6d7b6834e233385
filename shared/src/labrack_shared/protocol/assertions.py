"""What the gateway tells a server about a caller: a short-lived JWT for that server alone."""

import time
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from labrack_shared.errors import Unauthenticated
from labrack_shared.identity import Caller
from labrack_shared.protocol.token_terms import TokenTerms
from labrack_shared.storage.records import key_bytes, write_record
from labrack_shared.workspace.layout import DataFolder

ISSUER = "labrack-gateway"
LIFETIME_SECONDS = 60
PUBLIC_KEY_FILE = "gateway.pub"


@dataclass(frozen=True)
class Assertion:
    caller: Caller
    public_url: str | None = None
    """Where the caller reaches the gateway, for links. None where there is no such address."""
    token: TokenTerms = field(default_factory=TokenTerms)
    """Of the token that the caller showed the gateway, which the server never sees."""


class AssertionSigner:
    """The gateway's side. Makes the key pair at first use and publishes its public half."""

    def __init__(self, data_dir: Path) -> None:
        data = DataFolder(data_dir)
        self._key = Ed25519PrivateKey.from_private_bytes(key_bytes(data.keys, "assertions"))
        public = self._key.public_key().public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        data.trust.mkdir(mode=0o700, exist_ok=True)
        published = data.trust / PUBLIC_KEY_FILE
        # Only when it differs, so that the gateway also starts on a full disk.
        if not published.exists() or published.read_bytes() != public:
            write_record(published, public)

    def sign(self, server: str, assertion: Assertion, seconds: int = LIFETIME_SECONDS) -> str:
        """The bearer token for the server of that name."""
        claims = {"iss": ISSUER, "aud": f"labrack-{server}", "exp": int(time.time()) + seconds}
        return jwt.encode(claims | asdict(assertion), self._key, "EdDSA")


class AssertionVerifier:
    """A server's side. The server may start before the gateway has made its key."""

    def __init__(self, data_dir: Path, server: str) -> None:
        self._key_file = DataFolder(data_dir).trust / PUBLIC_KEY_FILE
        self._audience = f"labrack-{server}"
        # The gateway reuses a token for some seconds, and its signature is slow to check.
        self._known = lru_cache(1024)(self._decode)

    def verify(self, token: str) -> Assertion:
        assertion, expiry = self._known(token)
        return assertion if time.time() < expiry else self._decode(token)[0]

    def _decode(self, token: str) -> tuple[Assertion, int]:
        try:
            claims = jwt.decode(
                token,
                self._public_key,
                ["EdDSA"],
                audience=self._audience,
                issuer=ISSUER,
                options={"require": ["exp", "caller"]},
            )
        except (jwt.InvalidTokenError, FileNotFoundError):
            raise Unauthenticated(
                "This server accepts only calls signed by its gateway.",
                "Connect to the gateway's URL.",
            ) from None
        caller, terms = Caller.from_json(claims["caller"]), TokenTerms(**claims["token"])
        return Assertion(caller, claims["public_url"], terms), claims["exp"]

    @cached_property
    def _public_key(self) -> Ed25519PublicKey:
        key = serialization.load_pem_public_key(self._key_file.read_bytes())
        assert isinstance(key, Ed25519PublicKey)
        return key
