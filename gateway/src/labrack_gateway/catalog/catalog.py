"""Every upstream's listing, kept current off the path of requests."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from cachetools import LRUCache

from labrack_gateway.access.acl import Acl
from labrack_gateway.background import Background
from labrack_gateway.catalog.listing_cache import ListingCache
from labrack_gateway.catalog.view import Items, View, merge
from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.source import ToolSource
from labrack_shared.settings.gateway import Discovery

TICK_SECONDS = 0.25
FIRST_LISTING_SECONDS = 2
"""A list waits for an upstream's first listing, but only until this long after that began."""


class Catalog:
    def __init__(self, settings: Discovery, background: Background) -> None:
        self.acl = Acl((), ())
        self.sources: dict[str, ToolSource] = {}
        self.observers: list[Callable[[], None]] = []
        self._settings, self._background = settings, background
        self._personal_sources: list[ToolSource] = []
        self._shared: dict[ToolSource, ListingCache] = {}
        self._personal: dict[str, dict[ToolSource, ListingCache]] = {}
        self._views: LRUCache[object, View] = LRUCache(256)

    def arrange(self, sources: Sequence[ToolSource], acl: Acl) -> None:
        """Serve these upstreams, the senior ones first, under these rules."""
        known = set(self.sources.values())
        for source in known.difference(sources):
            for shelves in (self._shared, *self._personal.values()):
                if shelf := shelves.pop(source, None):
                    shelf.close()
            source.upstream.close()
        self.sources, self.acl = {source.name: source for source in sources}, acl
        self._personal_sources = [source for source in sources if source.per_user]
        for shelves in self._personal.values():
            for source, shelf in list(shelves.items()):
                if shelf.principal and not self._may_list(source, shelf.principal):
                    shelves.pop(source).close()
        for source in sources:
            if source not in known:
                if self._settings.ttl_seconds:
                    source.upstream.on_change = partial(self.recheck, source)
                if not source.per_user:
                    self._shared[source] = self._new_shelf(source, None)
        self._changed()

    async def keep_current(self) -> None:
        """Users' own listings are not renewed here: that takes a token, which a request brings."""
        while True:
            await asyncio.sleep(TICK_SECONDS)
            now = time.monotonic()
            for shelf in self._shared.values():
                shelf.refresh_if_due(now)

    def warm(self, principal: Principal) -> None:
        """Start to list what the user has no current listing of."""
        now = time.monotonic()
        for source in self._personal_sources:
            if self._may_list(source, principal):
                shelves = self._personal.setdefault(principal.caller.user_id, {})
                if source not in shelves:
                    shelves[source] = self._new_shelf(source, principal)
                shelves[source].adopt(principal)
                shelves[source].refresh_if_due(now)

    def recheck(self, source: ToolSource, principal: Principal | None) -> None:
        if shelf := self.shelf(source, principal):
            shelf.refresh()

    def flush(self, server: str | None, user: str | None) -> None:
        for shelf in self.matching(server, user):
            shelf.refresh()

    def matching(self, server: str | None, user: str | None) -> list[ListingCache]:
        """The shelves of one upstream or all, for one user or all."""
        return [
            shelf
            for shelves in (self._shared, *self._personal.values())
            for shelf in shelves.values()
            if server in (None, shelf.source.name) and (user is None or _is_for(shelf, user))
        ]

    def shelf(self, source: ToolSource, principal: Principal | None) -> ListingCache | None:
        own = self._personal.get(principal.caller.user_id, {}) if principal else {}
        return self._shared.get(source) or own.get(source)

    def shelves(self, principal: Principal | None) -> list[ListingCache]:
        """The shelves that make up a user's catalogue, in order."""
        found = (self.shelf(source, principal) for source in self.sources.values())
        return [shelf for shelf in found if shelf]

    def everything(self, principal: Principal | None) -> Items:
        """A user's catalogue before the ACL."""
        return merge(shelf.listing for shelf in self.shelves(principal))

    def view(self, principal: Principal) -> View:
        """What the user may use, as it is known now."""
        caller = principal.caller
        owner = caller.user_id if self._personal.get(caller.user_id) else None
        key = (owner, caller.groups, principal.tools)
        if (view := self._views.get(key)) is None:
            view = self._views[key] = View.of(self.everything(principal), self.acl, principal)
        return view

    async def settled_view(self, principal: Principal) -> View:
        """The same, after a moment for upstreams that are being listed for the first time."""
        self.warm(principal)
        if new := [shelf for shelf in self.shelves(principal) if shelf.state == "pending"]:
            until = max(shelf.made_at for shelf in new) + FIRST_LISTING_SECONDS
            await settle(new, until - time.monotonic())
        return self.view(principal)

    def unlisted_built_ins(self) -> list[str]:
        shelves = (s for s in self._shared.values() if s.source.origin == "built_in")
        return [shelf.source.name for shelf in shelves if shelf.listed_at is None]

    def _may_list(self, source: ToolSource, principal: Principal) -> bool:
        """An upstream that the user may not use is not shown their token either."""
        if source.sees_token and principal.bearer is None:
            return False  # A browser has none, and that is no fault of the upstream's.
        return self.acl.may_reach(principal.caller.groups, source.name, source.stem)

    def _new_shelf(self, source: ToolSource, principal: Principal | None) -> ListingCache:
        shelf = ListingCache(source, principal, self._settings, self._background, self._changed)
        shelf.refresh()
        return shelf

    def _changed(self) -> None:
        self._views.clear()
        for observe in self.observers:
            observe()


async def settle(shelves: Iterable[ListingCache], seconds: float) -> None:
    """Wait, for so long at most, until none of these is being read."""
    if seconds > 0 and (readings := [shelf.reading for shelf in shelves if shelf.reading]):
        await asyncio.wait(readings, timeout=seconds)


def _is_for(shelf: ListingCache, user: str) -> bool:
    caller = shelf.principal.caller if shelf.principal else None
    return caller is not None and user in (caller.name, caller.subject, caller.user_id)
