"""The cached listing of one upstream, for everybody or for one user."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from mcp.shared.exceptions import MCPError

from labrack_gateway.background import Background
from labrack_gateway.catalog.listing import Listing
from labrack_gateway.principal import Principal
from labrack_gateway.settings import Discovery
from labrack_gateway.upstreams.base import TOOLS, AuthorizationRequired, RawListing
from labrack_gateway.upstreams.secrets import hide
from labrack_gateway.upstreams.source import ToolSource
from labrack_shared.errors import LabrackError, Unavailable, explain

log = logging.getLogger(__name__)

ListingState = Literal["pending", "ready", "failed", "authorization_required"]

CONNECT = "connect"
"""The one tool of an upstream that the user has yet to connect an account to."""
FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = {"built_in": 1, "configured": 15, "registered": 15}
# A server that announces changes without end is listed no more often than this.
REPEAT_SECONDS = 0.25


@dataclass(eq=False)
class ListingCache:
    """A failure leaves the last good listing in place."""

    source: ToolSource
    principal: Principal | None
    settings: Discovery
    background: Background
    on_change: Callable[[], None]
    listing: Listing = field(default_factory=Listing)
    state: ListingState = "pending"
    error: LabrackError | None = None
    last_failure: tuple[float, LabrackError] | None = None
    """With its time. Unlike `error`, it stays when the upstream is back."""
    listed_at: float | None = None
    created_at: float = field(default_factory=time.monotonic)
    due: float = 0
    refreshing: asyncio.Task[None] | None = None
    _retry: float = FIRST_RETRY_SECONDS
    _is_stale: bool = False

    @property
    def why_missing(self) -> str:
        """A sentence to append, if the upstream has never been listed."""
        if self.error is None or self.listed_at is not None:
            return ""
        return f" The tools of {self.source.name} are missing: {self.error.message}"

    def refresh(self) -> None:
        """List again. A refresh that is under way may have missed the change, so one follows it."""
        self._is_stale = True
        if self.refreshing is None:
            self.refreshing = self.background.start(self._read_until_current())

    def refresh_if_due(self, now: float) -> None:
        if now >= self.due and self.refreshing is None:
            self.refresh()

    def use_token_of(self, principal: Principal) -> None:
        """List with the user's newest token from now on; a failure may have been the old one's."""
        if self.principal and principal.bearer not in (None, self.principal.bearer):
            self.principal = principal
            if self.state == "failed":
                self.due = 0

    def close(self) -> None:
        if self.refreshing:
            self.refreshing.cancel()

    async def _read_until_current(self) -> None:
        try:
            while self._is_stale:
                self._is_stale = False
                await self._read()
                if self._is_stale:
                    await asyncio.sleep(REPEAT_SECONDS)
        finally:
            self.refreshing = None

    async def _read(self) -> None:
        source = self.source
        try:
            with source.deadline(self.principal, "list its tools", self.settings.timeout_seconds):
                raw = await source.upstream.discover_all_tools(self.principal)
            tokens = source.upstream.tokens_of(self.principal)
            listing = await asyncio.to_thread(Listing.of, source, raw, tokens)
        except AuthorizationRequired as error:
            self._keep(Listing.of(source, _connect_only(source)))
            self.state, self.error = "authorization_required", error
        except Exception as error:  # noqa: BLE001 - one upstream's fault stays its own
            self._note_failure(error)
            source.on_outcome("listing", self.principal, error)
        else:
            self._keep(listing)  # Before `listed_at`, which tells other threads that it is there.
            self.state, self.error, self.listed_at = "ready", None, time.time()
            source.on_outcome("listing", self.principal, None)

    def _keep(self, listing: Listing) -> None:
        self.due = time.monotonic() + (self.settings.ttl_seconds or math.inf)
        self._retry = FIRST_RETRY_SECONDS
        if listing != self.listing:
            self.listing = listing
            self.on_change()

    def _note_failure(self, error: Exception) -> None:
        if isinstance(error, MCPError):
            said = hide(error.message, self.source.upstream.secrets)
            error = Unavailable(f"{self.source.name} answered: {said:.200}")
        failure = explain(error)
        if self.error is None or self.error.message != failure.message:
            log.warning("Cannot list the tools of %s. %s", self.source.name, failure.message)
        self.state, self.error = "failed", failure.with_traceback(None)
        self.last_failure = time.time(), self.error
        self.due = time.monotonic() + self._retry
        self._retry = min(2 * self._retry, LONGEST_RETRY_SECONDS[self.source.origin])


def _connect_only(source: ToolSource) -> RawListing:
    tool = {
        "name": CONNECT,
        "description": f"Get the link at which the user connects their {source.name} account. "
        f"Its tools are listed after that. {source.description}".strip(),
        "inputSchema": {"type": "object", "properties": {}},
        "annotations": {"readOnlyHint": True},
    }
    return RawListing({TOOLS: [tool]})
