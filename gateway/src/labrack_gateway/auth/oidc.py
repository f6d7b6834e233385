"""The lab's identity provider: its metadata, its keys and its tokens."""

import asyncio
import logging
import math
import time
from typing import Any

import aiohttp
import jwt
from mcp.client.auth.utils import build_oauth_authorization_server_metadata_discovery_urls

from labrack_gateway.auth.local import REQUIRED_CLAIMS, refusing_bad_tokens
from labrack_gateway.background import Background
from labrack_gateway.principal import Principal
from labrack_gateway.settings import Oidc
from labrack_gateway.upstreams.network import HttpPool
from labrack_shared.errors import Unauthenticated, Unavailable
from labrack_shared.identity import Caller, group_name

log = logging.getLogger(__name__)

ALGORITHMS = [kind + bits for kind in ("RS", "PS", "ES") for bits in ("256", "384", "512")]
ALGORITHMS += ["EdDSA"]
KEYS_SECONDS = 300
"""How long a key that the provider has withdrawn is still accepted."""
FETCH_GAP_SECONDS = 1
"""Anybody can send a token with an unknown key, so the provider is asked no more often."""
CLOCK_SKEW_SECONDS = 30
TIMEOUT_SECONDS = 10


class IdentityProvider:
    def __init__(self, settings: Oidc, network: HttpPool, background: Background) -> None:
        self.settings = settings
        self._network = network
        self._background = background
        self._metadata: dict[str, Any] | None = None
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._problem: Unavailable | None = None
        self._fetched_at = -math.inf
        self._fetching: asyncio.Task[None] | None = None

    async def verify(self, token: str) -> Principal:
        """The user of an access token."""
        claims = await self.claims(token, self.settings.audience)
        if claims.get("typ") == "ID":
            raise Unauthenticated("That is an ID token.", "Send the access token.")
        return self.principal(claims, token)

    async def claims(self, token: str, audience: str) -> dict[str, Any]:
        with refusing_bad_tokens():
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in ALGORITHMS:
                raise jwt.InvalidAlgorithmError
            claims = jwt.decode(
                token,
                await self._key(header.get("kid")),
                ALGORITHMS,
                audience=audience,
                issuer=self.settings.issuer,
                leeway=CLOCK_SKEW_SECONDS,
                options={"require": REQUIRED_CLAIMS},
            )
            # The leeway is for a provider whose clock runs ahead, not for old tokens.
            if float(claims["exp"]) <= time.time():
                raise jwt.ExpiredSignatureError
            if not claims["sub"]:
                raise jwt.MissingRequiredClaimError("sub")
        return claims

    def principal(self, claims: dict[str, Any], bearer: str | None) -> Principal:
        claimed = claims.get(self.settings.groups_claim)
        listed = claimed if isinstance(claimed, list) else [claimed]
        groups = tuple(group_name(group) for group in listed if isinstance(group, str))
        name = str(claims.get("preferred_username") or claims.get("email") or claims["sub"])
        caller = Caller(self.settings.issuer, claims["sub"], name, groups)
        issued, login, expires = (float(claims.get(k) or 0) for k in ("iat", "auth_time", "exp"))
        return Principal(caller, bearer, issued=issued, expires=expires, logged_in=login)

    async def endpoint(self, name: str) -> str:
        """A URL from the provider's metadata, such as `token_endpoint`."""
        self._metadata = self._metadata or await self._discover()
        if not isinstance(url := self._metadata.get(name), str):
            raise Unavailable(f"The identity provider's metadata has no {name}.")
        return url

    async def fetch(self, url: str, form: dict[str, str] | None = None) -> dict[str, Any] | None:
        """The JSON object at a URL of the provider, or None if it answers with anything else."""
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                response = await self._network.request("POST" if form else "GET", url, body=form)
                async with response:
                    document = await response.json(content_type=None) if response.ok else None
        except (aiohttp.ClientError, TimeoutError):
            raise Unavailable("The identity provider cannot be reached.") from None
        except ValueError:
            return None
        return document if isinstance(document, dict) else None

    async def _discover(self) -> dict[str, Any]:
        issuer, given = self.settings.issuer, self.settings.metadata_url
        forms = build_oauth_authorization_server_metadata_discovery_urls(issuer, issuer)
        # OpenID's own form, the last, comes first: it is the one that must name the keys.
        for url in [given] if given else reversed(forms):
            if (metadata := await self.fetch(url)) and "issuer" in metadata:
                if metadata["issuer"] != issuer:
                    raise Unavailable(
                        f"The identity provider calls itself {metadata['issuer']!r}.",
                        "The administrator must set oidc.issuer to exactly that.",
                    )
                return metadata
        raise Unavailable(
            "The identity provider publishes no metadata.",
            "The administrator must check oidc.issuer.",
        )

    async def _key(self, key_id: str | None) -> jwt.PyJWK:
        if key_id not in self._keys or time.monotonic() > self._fetched_at + KEYS_SECONDS:
            if self._fetching is None or self._fetching.done():
                self._fetching = self._background.start(self._fetch_keys())
            if key_id not in self._keys:
                await asyncio.wait([self._fetching])
        if key_id in self._keys:
            return self._keys[key_id]
        if self._problem:
            raise Unavailable(self._problem.message, self._problem.next_step)
        raise Unauthenticated("The token is not signed by a key of the identity provider.")

    async def _fetch_keys(self) -> None:
        await asyncio.sleep(max(0, self._fetched_at + FETCH_GAP_SECONDS - time.monotonic()))
        try:
            document = await self.fetch(self.settings.jwks_url or await self.endpoint("jwks_uri"))
            keys = jwt.PyJWKSet.from_dict(document or {}).keys
        except (Unavailable, jwt.PyJWTError) as error:
            no_keys = Unavailable("The identity provider publishes no usable keys.")
            self._problem = error if isinstance(error, Unavailable) else no_keys
            log.error(self._problem.message)
        else:
            signing = [key for key in keys if key.public_key_use in (None, "sig")]
            self._keys, self._problem = {key.key_id: key for key in signing}, None
            if len(signing) == 1:
                self._keys[None] = signing[0]
        self._fetched_at = time.monotonic()
