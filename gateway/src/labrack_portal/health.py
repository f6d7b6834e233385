"""Follows each upstream's calls and listings, checks the quiet ones, and shares what it finds."""

import asyncio
import hashlib
import json
import secrets
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urljoin

from pydantic import ValidationError

from labrack_gateway.catalog.catalog import wait_for_listings
from labrack_gateway.catalog.listing_cache import ListingCache
from labrack_gateway.principal import Principal
from labrack_gateway.registry import SETTLE_SECONDS
from labrack_gateway.services import GatewayServices
from labrack_gateway.upstreams.base import Outage, Unreachable
from labrack_gateway.upstreams.factory import UnusableUpstream
from labrack_gateway.upstreams.mcp.upstream import McpUpstream
from labrack_gateway.upstreams.network import HttpPool
from labrack_gateway.upstreams.registration import Registration, UrlRegistration
from labrack_gateway.upstreams.source import Asked, ToolSource
from labrack_portal.health_records import (
    DOWN_STATUSES,
    PROXY_TIMED_OUT,
    HealthRecord,
    Observation,
    judged,
    problem_of,
    replica_name,
)
from labrack_shared.errors import Forbidden, LabrackError, TimedOut, Unavailable

TICK_SECONDS = 1
SHARE_SECONDS = 5
"""How often the store is told that calls go on working."""
RETRY_SECONDS = 15
OVERDUE_SECONDS = 2
"""A check that has had no answer for this long puts an earlier `ready` in doubt."""
FLUSH_SECONDS = 60
"""How long a request to refresh stays in the store for the other replicas to see."""
CHECK_NAME = "labrack-health-check"
RECORDS = "upstream_health"
NO_BEARING = {"description", "allowed_groups", "prefix", "listing", "timeout_seconds"}
"""The fields of a registration whose change leaves its health as it was."""


@dataclass(eq=False)
class Watch:
    """One upstream, as this replica sees it."""

    source: ToolSource
    registration: Registration | None
    record: HealthRecord
    unshared: dict[object, Observation] = field(default_factory=dict)
    """The latest of each kind, so that they stay few while the store is down."""
    answered_at: float | None = None
    """When a call last worked, if that is not in the record yet."""
    shared_at: float = 0
    checking: asyncio.Task[None] | None = None
    checked_at: float = 0
    sharing: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def is_checked_by_listing(self) -> bool:
        """A listing reaches only an MCP server, and one for each user needs that user's token."""
        return isinstance(self.source.upstream, McpUpstream) and not self.source.per_user

    @property
    def state(self) -> str:
        return self.record.latest.state if self.record.latest else "unknown"


class Health:
    def __init__(self, gateway: GatewayServices, outside: HttpPool) -> None:
        self.replica = replica_name()
        self._gateway, self._catalog, self._outside = gateway, gateway.catalog, outside
        self._discovery = gateway.settings.discovery
        self._watches: dict[ToolSource, Watch] = {}
        self._seen_flushes: set[str] = set()
        gateway.catalog.observers.append(self._watch_new)
        gateway.store_cache.observers.append(self._obey_flushes)

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            for watch in list(self._watches.values()):
                if self._is_due(watch):
                    self._check(watch)
                is_news = watch.state != "ready" or time.time() > watch.shared_at + SHARE_SECONDS
                if watch.unshared or (watch.answered_at and is_news):
                    await self._share(watch)

    async def current(self, sources: Sequence[ToolSource]) -> list[Watch]:
        """With what all replicas know, after a short wait for checks that have just begun."""
        watches = [self._watches[source] for source in sources if source in self._watches]
        begun = max((watch.checked_at for watch in watches if watch.checking), default=0)
        await _wait_for_checks(watches, begun + OVERDUE_SECONDS - time.time())
        await asyncio.gather(*map(self._share, watches))
        return watches

    async def refresh(self, server: str | None, user: str | None) -> list[ListingCache]:
        """Have every replica list anew and, unless for one user, check. Wait for this one."""
        if server is not None:
            self._gateway.registry.source(server)
        flush = json.dumps([server, user])
        await self._gateway.store_cache.put(f"flush/{secrets.token_hex(8)}", flush, FLUSH_SECONDS)
        caches = self._catalog.matching(server, user)
        await asyncio.gather(
            wait_for_listings(caches, SETTLE_SECONDS),
            _wait_for_checks(self._matching(server, user), SETTLE_SECONDS),
        )
        return caches

    async def forget(self, server: str) -> None:
        await self._gateway.vault.put(f"{RECORDS}/{server}", None)

    def are_up(self) -> dict[str, bool]:
        """For the upstreams of which that is known."""
        for watch in self._watches.values():
            self._note_answered(watch)
        return {
            s.name: w.state == "ready" for s, w in self._watches.items() if w.state != "unknown"
        }

    def _watch_new(self) -> None:
        known, self._watches = self._watches, {}
        for name, source in self._catalog.sources.items():
            if (watch := known.pop(source, None)) is None:
                registration = self._gateway.registry.registrations.get(name)
                watch = Watch(source, registration, HealthRecord(subject=_digest(registration)))
                source.on_outcome = partial(self._observe, watch)
                if not watch.is_checked_by_listing:
                    self._check(watch)
            self._watches[source] = watch
        for removed in known.values():
            if removed.checking:
                removed.checking.cancel()

    def _obey_flushes(self) -> None:
        flushes = self._gateway.store_cache.section("flush")
        for flush in flushes.keys() - self._seen_flushes:
            server, user = json.loads(flushes[flush])
            for cache in self._catalog.matching(server, user):
                cache.refresh()
            for watch in self._matching(server, user):
                self._check(watch)
        self._seen_flushes = set(flushes)

    def _matching(self, server: str | None, user: str | None) -> list[Watch]:
        return [w for s, w in self._watches.items() if server in (None, s.name) and user is None]

    def _observe(
        self, watch: Watch, asked: Asked, principal: Principal | None, error: Exception | None
    ) -> None:
        if error is None and asked == "call":
            watch.answered_at = time.time()  # All that a call which works has to pay.
        elif watch.source not in self._watches:
            return
        elif error is None:
            if isinstance(watch.source.upstream, McpUpstream):
                self._note(watch, Observation(state="ready", basis="listing"))
            elif watch.state == "failed":
                self._check(watch)
        elif principal is None:
            if (cache := self._catalog.cache_of(watch.source, None)) and cache.error:
                problem = problem_of(cache.error)
                self._note(watch, Observation(state="failed", basis="listing", error=problem))
        else:
            caches = self._catalog.matching(watch.source.name, None)
            lists_for_none = all(cache.state != "ready" for cache in caches)
            if seen := judged(asked, error, watch.registration, lists_for_none=lists_for_none):
                self._note(watch, seen)
            is_doubt = isinstance(error, Unavailable | TimedOut | Forbidden)
            if seen.state != "ready" if seen else is_doubt:
                self._look_again(watch, principal if asked == "call" and seen else None)

    def _look_again(self, watch: Watch, caller: Principal | None) -> None:
        """One request may have failed alone. A listing or a check tells."""
        source = watch.source
        if watch.is_checked_by_listing or (source.per_user and caller):
            cache = self._catalog.cache_of(source, caller)
            if cache and cache.state == "ready":  # A failed one is retried anyway.
                cache.refresh()
        self._check(watch)

    def _note(self, watch: Watch, seen: Observation) -> None:
        listing = self._catalog.cache_of(watch.source, None)
        if seen.state != "failed" and listing and listing.state == "failed":
            return  # It has failed for as long as its tools cannot be listed.
        watch.unshared[seen.state, seen.basis, seen.error is None] = seen
        watch.record.add(seen, self.replica)

    def _note_answered(self, watch: Watch) -> None:
        if at := watch.answered_at:
            watch.answered_at = None
            self._note(watch, Observation(state="ready", basis="call", time=at))

    async def _share(self, watch: Watch) -> None:
        """Add what is new to the stored record. While the store is down, our own serves."""
        vault, key = self._gateway.vault, f"{RECORDS}/{watch.source.name}"
        async with watch.sharing:
            with suppress(Unavailable):
                while watch.source in self._watches:
                    self._note_answered(watch)
                    news, stored = dict(watch.unshared), await vault.get(key)
                    record = self._merged(watch, stored, news)
                    text = record.model_dump_json()
                    if not news or await vault.compare_and_set(key, stored, text):
                        watch.unshared = {
                            kind: seen
                            for kind, seen in watch.unshared.items()
                            if seen is not news.get(kind)
                        }
                        watch.record = self._merged(watch, text, watch.unshared)
                        watch.shared_at = time.time()
                        return

    def _merged(
        self, watch: Watch, stored: str | None, news: dict[object, Observation]
    ) -> HealthRecord:
        record = watch.record.model_copy()
        with suppress(ValidationError):
            if (shared := HealthRecord.model_validate_json(stored or "")).subject == record.subject:
                record = shared
        for seen in sorted(news.values(), key=lambda seen: seen.time):
            record.add(seen, self.replica)
        return record

    def _is_due(self, watch: Watch) -> bool:
        if watch.is_checked_by_listing:
            return False
        if watch.state == "failed":
            return time.time() > watch.checked_at + RETRY_SECONDS
        known_at = max(watch.checked_at, watch.record.latest.time if watch.record.latest else 0)
        return 0 < self._discovery.ttl_seconds < time.time() - known_at

    def _check(self, watch: Watch) -> None:
        if watch.checking is None:
            watch.checked_at = time.time()
            watch.checking = self._gateway.background.start(self._run_check(watch))

    async def _run_check(self, watch: Watch) -> None:
        source, registration = watch.source, watch.registration
        seconds = self._discovery.timeout_seconds
        try:
            if registration is None or watch.is_checked_by_listing:
                await wait_for_listings(self._catalog.matching(source.name, None), 2 * seconds)
            elif isinstance(source.upstream, UnusableUpstream):
                await source.upstream.discover_all_tools(None)
            elif registration.type == "stdio":
                # Running a command could do anything, so it is only looked for.
                if not await asyncio.to_thread(shutil.which, registration.command[0]):
                    raise Outage(f"The program of {source.name} is missing, or cannot be run.")
                self._note(watch, Observation(state="ready", basis="check"))
            else:
                self._note(watch, await self._ask_address(source, registration))
        except LabrackError as error:
            self._note(watch, Observation(state="failed", basis="check", error=problem_of(error)))
        finally:
            watch.checking = None

    async def _ask_address(self, source: ToolSource, registration: UrlRegistration) -> Observation:
        """With no key, token, header or query of the registration's."""
        url = _address_to_check(registration)
        unanswered = partial(Observation, basis="check", may_be_filtered=True)
        try:
            with source.deadline(None, "answer a check", self._discovery.timeout_seconds):
                async with await self._outside.request("OPTIONS", url, follow=False) as response:
                    status = response.status
        except Unreachable:
            raise
        except (Outage, TimedOut) as error:
            return unanswered(state="unknown", error=problem_of(error))
        if status in (*DOWN_STATUSES, PROXY_TIMED_OUT):
            problem = problem_of(Outage(f"{source.name} answered HTTP {status}."))
            return unanswered(state="failed", error=problem)
        return Observation(state="ready", basis="check")


def _address_to_check(registration: UrlRegistration) -> str:
    url = registration.endpoint.partition("?")[0]
    if registration.type != "http":
        return url
    # A webhook may run for any method, so ask for a name beside it. That still passes through a
    # proxy to the same service, as a request for the root might not.
    url, is_pattern, _ = url.partition("{")
    if not is_pattern:
        url = url.rstrip("/") + ("" if registration.is_one_tool else "/")
    return urljoin(url, CHECK_NAME)


async def _wait_for_checks(watches: Sequence[Watch], seconds: float) -> None:
    if seconds > 0 and (tasks := [watch.checking for watch in watches if watch.checking]):
        await asyncio.wait(tasks, timeout=seconds)


def _digest(registration: Registration | None) -> str:
    text = registration.model_dump_json(exclude=NO_BEARING) if registration else ""
    return hashlib.sha256(text.encode()).hexdigest()
