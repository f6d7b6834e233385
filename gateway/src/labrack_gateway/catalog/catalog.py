"""Every upstream's listing, refreshed in the background so that no request waits for it."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from cachetools import LRUCache
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS

from labrack_gateway.access.acl import ANY_BUILT_IN, Acl
from labrack_gateway.background import Background
from labrack_gateway.catalog.listing_cache import ListingCache
from labrack_gateway.catalog.view import CatalogView
from labrack_gateway.principal import Principal
from labrack_gateway.settings import Discovery
from labrack_gateway.upstreams.source import ToolSource

TICK_SECONDS = 0.25
FIRST_LISTING_SECONDS = 2
"""A list waits for an upstream's first listing, but only until this long after that began."""


class Catalog:
    def __init__(self, settings: Discovery, background: Background) -> None:
        self.acl = Acl((), ())
        self.sources: dict[str, ToolSource] = {}
        self.observers: list[Callable[[], object]] = []
        self._settings, self._background = settings, background
        self._personal_sources: list[ToolSource] = []
        self._shared: dict[ToolSource, ListingCache] = {}
        self._personal: dict[str, dict[ToolSource, ListingCache]] = {}
        self._views: LRUCache[object, CatalogView] = LRUCache(256)

    def configure(self, sources: Sequence[ToolSource], acl: Acl) -> None:
        """Serve these upstreams, under these rules. An earlier one wins a contested name."""
        known = set(self.sources.values())
        removed = known.difference(sources)
        self.sources, self.acl = {source.name: source for source in sources}, acl
        self._personal_sources = [source for source in sources if source.per_user]
        for cache in self.matching(None, None):
            source, owner = cache.source, cache.principal
            if source in removed or (owner and not self._may_list(source, owner)):
                caches = self._personal[owner.caller.user_id] if owner else self._shared
                caches.pop(source).close()
        for source in removed:
            source.close()
        for source in sources:
            if source not in known:
                if self._settings.ttl_seconds:
                    source.upstream.on_change = partial(self.recheck, source)
                if not source.per_user:
                    self._shared[source] = self._new_cache(source, None)
        self._changed()

    async def keep_current(self) -> None:
        """Refresh shared listings. A user's own need their token, so `warm` refreshes those."""
        while True:
            await asyncio.sleep(TICK_SECONDS)
            now = time.monotonic()
            for cache in self._shared.values():
                cache.refresh_if_due(now)

    def warm(self, principal: Principal) -> None:
        """Start to list what the user has no current listing of."""
        now = time.monotonic()
        for source in self._personal_sources:
            if self._may_list(source, principal):
                caches = self._personal.setdefault(principal.caller.user_id, {})
                if source not in caches:
                    caches[source] = self._new_cache(source, principal)
                caches[source].use_token_of(principal)
                caches[source].refresh_if_due(now)

    def recheck(self, source: ToolSource, principal: Principal | None) -> None:
        if cache := self.cache_of(source, principal):
            cache.refresh()

    def matching(self, server: str | None, user: str | None) -> list[ListingCache]:
        """The caches of one upstream or all, for one user or all."""
        caches = (c for group in (self._shared, *self._personal.values()) for c in group.values())
        return [c for c in caches if server in (None, c.source.name) and _is_for(c, user)]

    def cache_of(self, source: ToolSource, principal: Principal | None) -> ListingCache | None:
        own = self._personal.get(principal.caller.user_id, {}) if principal else {}
        return self._shared.get(source) or own.get(source)

    def caches_for(self, principal: Principal | None) -> list[ListingCache]:
        """The caches that make up a user's catalogue, in order."""
        found = (self.cache_of(source, principal) for source in self.sources.values())
        return [cache for cache in found if cache]

    def unfiltered(self, principal: Principal | None) -> CatalogView:
        """A user's catalogue before the ACL."""
        return CatalogView(cache.listing for cache in self.caches_for(principal))

    def view(self, principal: Principal) -> CatalogView:
        """What the user may use, as it is known now."""
        caller = principal.caller
        owner = caller.user_id if self._personal.get(caller.user_id) else None
        key = (owner, caller.groups, principal.tools)
        if (view := self._views.get(key)) is None:
            view = self.unfiltered(principal)
            view.keep_permitted(self.acl, principal)
            view.keep_list_within(self._settings.max_tools)
            self._views[key] = view
        return view

    async def listed_view(self, principal: Principal) -> CatalogView:
        """`view`, after a short wait for upstreams that are being listed for the first time."""
        self.warm(principal)
        if new := [cache for cache in self.caches_for(principal) if cache.state == "pending"]:
            until = max(cache.created_at for cache in new) + FIRST_LISTING_SECONDS
            await wait_for_listings(new, until - time.monotonic())
        return self.view(principal)

    async def locate(self, principal: Principal, uri: str) -> tuple[ToolSource, str]:
        if found := (await self.listed_view(principal)).locate(uri):
            return found
        raise MCPError(INVALID_PARAMS, "Resource not found", {"uri": uri})

    def permits_built_in(self, principal: Principal, tool: str) -> bool:
        """Whether the user may call a built-in tool, also while its server is down.

        If no listing has the tool, any server that is not listed yet could, so each must permit it.
        """
        # Asked first: pages ask from other threads, so a listing may arrive between these lines.
        unlisted = self.unlisted_built_ins()
        servers = self.built_ins_offering(tool)[:1] or unlisted or [ANY_BUILT_IN]
        return all(self.acl.permits(principal, server, tool) for server in servers)

    def built_ins_offering(self, tool: str) -> list[str]:
        return [c.source.name for c in self._built_ins() if tool in c.listing.tool_names]

    def unlisted_built_ins(self) -> list[str]:
        return [cache.source.name for cache in self._built_ins() if cache.listed_at is None]

    def _built_ins(self) -> list[ListingCache]:
        caches = list(self._shared.values())  # A copy, since pages ask from other threads.
        return [cache for cache in caches if cache.source.origin == "built_in"]

    def _may_list(self, source: ToolSource, principal: Principal) -> bool:
        """An upstream that the user may not use is not shown their token either."""
        if source.sees_token and principal.bearer is None:
            return False  # A browser has none, and that is no fault of the upstream's.
        return self.acl.may_reach(principal, source.name, source.stem)

    def _new_cache(self, source: ToolSource, principal: Principal | None) -> ListingCache:
        cache = ListingCache(source, principal, self._settings, self._background, self._changed)
        cache.refresh()
        return cache

    def _changed(self) -> None:
        self._views.clear()
        for observe in self.observers:
            observe()


async def wait_for_listings(caches: Iterable[ListingCache], seconds: float) -> None:
    """Wait up to `seconds` until none of these caches is being refreshed."""
    if seconds > 0 and (tasks := [cache.refreshing for cache in caches if cache.refreshing]):
        await asyncio.wait(tasks, timeout=seconds)


def _is_for(cache: ListingCache, user: str | None) -> bool:
    caller = cache.principal.caller if cache.principal else None
    return user is None or bool(caller and user in (caller.name, caller.subject, caller.user_id))
