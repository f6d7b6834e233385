"""Tokens that labrack signs itself, for a lab without an identity provider."""

import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import jwt

from labrack_gateway.principal import Principal
from labrack_shared.errors import InvalidInput, Unauthenticated
from labrack_shared.identity import LOCAL_ISSUER, Caller, group_name
from labrack_shared.storage.records import key_bytes
from labrack_shared.workspace.layout import DataFolder

AUDIENCE = "labrack"
REQUIRED_CLAIMS = ["iss", "aud", "exp", "sub"]


class LocalTokens:
    def __init__(self, data_dir: Path) -> None:
        DataFolder(data_dir).make()
        self._key = key_bytes(DataFolder(data_dir).keys, "tokens")

    def issue(self, user: str, groups: Sequence[str], seconds: float) -> str:
        if not user or user != user.strip() or not user.isprintable():
            raise InvalidInput("A user's name is printable text, with no space at either end.")
        now = time.time()
        claims = {
            "iss": LOCAL_ISSUER,
            "aud": AUDIENCE,
            "sub": user,
            "groups": list(groups),
            "jti": secrets.token_urlsafe(12),
            # With its fraction, so that a token issued just after a revocation is good.
            "iat": now,
            "exp": int(now + seconds),
        }
        return jwt.encode(claims, self._key, "HS256")

    def verify(self, token: str) -> Principal:
        with refusing_bad_tokens():
            claims = jwt.decode(
                token,
                self._key,
                ["HS256"],
                audience=AUDIENCE,
                issuer=LOCAL_ISSUER,
                options={"require": [*REQUIRED_CLAIMS, "jti", "iat", "groups"]},
            )
        groups = tuple(map(group_name, claims["groups"]))
        caller = Caller(LOCAL_ISSUER, claims["sub"], claims["sub"], groups)
        return Principal(caller, token, claims["jti"], claims["iat"], claims["exp"])


@contextmanager
def refusing_bad_tokens() -> Iterator[None]:
    """Say what is wrong with a JWT, without quoting any of it."""
    try:
        yield
    except jwt.MissingRequiredClaimError as error:
        raise Unauthenticated(f"The token has no {error.claim!r} claim.") from None
    except jwt.PyJWTError as error:
        reasons = {
            jwt.ExpiredSignatureError: "has expired",
            jwt.ImmatureSignatureError: "is not valid yet",
            jwt.InvalidAudienceError: "is for another audience",
            jwt.InvalidIssuerError: "is from another issuer",
            jwt.InvalidSignatureError: "has a wrong signature",
        }
        reason = next((text for kind, text in reasons.items() if isinstance(error, kind)), None)
        raise Unauthenticated(f"The token {reason or 'is not valid'}.") from None
