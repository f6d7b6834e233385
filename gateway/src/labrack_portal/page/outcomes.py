"""Carrying a form's outcome to the next page, which another replica may draw.

It waits in the store, where a login has room for one. If the store takes no writes, as on a full
disk, its text goes encrypted in the address. Either way no link can forge it.
"""

import json
import secrets
from contextlib import suppress

from starlette.requests import Request

from labrack_gateway.stores.vault import Vault
from labrack_portal.browser_logins import login_id
from labrack_portal.page.forms import Outcome
from labrack_shared.errors import Unavailable
from labrack_shared.formatting import shorten

SECONDS = 120
MAX_IN_ADDRESS = 2500
"""Bytes before encryption. Proxies commonly take a redirect's headers only up to 4 KB."""


class Outcomes:
    """Those of one request's login."""

    def __init__(self, request: Request) -> None:
        self._vault: Vault = request.app.state.services.vault
        self._key = f"outcome/{request.state.principal.caller.user_id}/{login_id(request)}"

    async def keep(self, outcome: Outcome) -> str:
        """Gives the ticket for `find`."""
        ticket = secrets.token_urlsafe(12)
        try:
            await self._vault.put(self._key, f"{ticket} {_as_json(outcome)}", SECONDS)
        except Unavailable:
            return self._vault.encrypt(self._key, _brief(outcome)) or ""
        return ticket

    async def find(self, ticket: str) -> Outcome | None:
        if not (text := self._vault.decrypt(self._key, ticket)):
            with suppress(Unavailable):
                kept_for, _, kept = (await self._vault.get(self._key) or "").partition(" ")
                text = kept if kept_for == ticket else None
        return Outcome(**json.loads(text)) if text else None

    async def forget(self) -> None:
        with suppress(Unavailable):  # It expires.
            await self._vault.put(self._key, None)


def _as_json(outcome: Outcome) -> str:
    # Not pydantic's JSON, which refuses the name of a file that is not UTF-8.
    return json.dumps(outcome.model_dump(exclude_defaults=True))


def _brief(outcome: Outcome, length: int = MAX_IN_ADDRESS) -> str:
    """Without what was typed, which may be long or secret: addresses get into logs."""
    brief = Outcome(
        status=outcome.status,
        said=shorten(outcome.said, length),
        refusal=shorten(outcome.refusal, length),
        notes=[shorten(" ".join(outcome.notes), length)] if outcome.notes else [],
    )
    text = _as_json(brief)
    return text if len(text) <= MAX_IN_ADDRESS else _brief(outcome, length // 2)
