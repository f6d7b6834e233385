"""A verified user, and what their credential allows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from labrack_shared.errors import Forbidden
from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.protocol.token_terms import TokenTerms

ADMIN = "admin"
SCIENTISTS = "scientists"


@dataclass(frozen=True)
class Principal:
    caller: Caller
    bearer: str | None = field(default=None, repr=False)
    """The user's own token. Only `passthrough` upstreams are shown it."""
    token_id: str = ""
    issued: float = 0
    """Revocation checks this and `token_id`. Worker tokens, logins and links inherit both."""
    expires: float = math.inf
    tools: frozenset[str] | None = None
    """For a worker: the only tools that it may use, and only in the caller's session."""
    granted: float = 0
    """For a worker: when its own token was made."""
    is_code: bool = False
    """For sandboxed code, which keeps to the caller's session and cannot start more code."""
    logged_in: float = 0
    """When the user logged in at the provider, if it says so. Renewing a token keeps this."""

    @property
    def is_worker(self) -> bool:
        return self.tools is not None

    @property
    def terms(self) -> TokenTerms:
        # A provider's access token is renewed every few minutes, so its expiry ends no login.
        is_renewed = self.caller.issuer != LOCAL_ISSUER and not self.is_worker
        ends = None if is_renewed or math.isinf(self.expires) else self.expires
        return TokenTerms(self.token_id, self.issued, ends, self.is_worker or self.is_code)

    def in_session(
        self,
        arguments: dict[str, Any] | None = None,
        meta: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Self:
        """The same user in the session that a request names; see `Caller.in_session`."""
        caller = self.caller.in_session(arguments, meta, headers)
        if caller == self.caller:
            return self
        if self.is_code:
            raise Forbidden(
                f"Code calls tools in its own session, which is {self.caller.session_id!r}.",
                "Leave the session out.",
            )
        if self.is_worker:
            raise Forbidden(
                f"This worker token is bound to the session {self.caller.session_id!r} "
                "and to its team.",
                "Leave the session out.",
            )
        return replace(self, caller=caller)
