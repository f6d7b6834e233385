"""The listings of all upstreams as one, and the part of it that a user's groups allow."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import takewhile

from labrack_gateway.access.acl import Acl
from labrack_gateway.catalog.listing import ALIAS_SCHEME, Item, Listing
from labrack_gateway.catalog.search_tools import SEARCH_TOOLS, definitions
from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.base import ITEM_KINDS, RESOURCES, TEMPLATES, TOOLS, ItemKind, Json
from labrack_gateway.upstreams.source import ToolSource
from labrack_shared.protocol.guidance import USES_TOOLS_META


class CatalogView:
    def __init__(self, listings: Iterable[Listing]) -> None:
        """Where two upstreams want one name, the earlier keeps it and the later is renamed."""
        self.items: dict[ItemKind, dict[str, Item]] = {kind: {} for kind in ITEM_KINDS}
        self.tools = self.items[TOOLS]
        self.unlisted: dict[ToolSource, int] = {}
        """The upstreams whose tools are found by search alone, each with their number."""
        for listing in listings:
            for item in listing.items:
                named = self.items[item.kind]
                is_taken = item.name in named or (item.kind is TOOLS and item.name in SEARCH_TOOLS)
                distinct = item.under_unique_name() if is_taken else item
                named.setdefault(distinct.name, distinct)
        self.all_tools = tuple(self.tools.values())
        """Also those that `keep_permitted` removes, so that users can share a search index."""

    def keep_permitted(self, acl: Acl, principal: Principal) -> None:
        for kind, named in self.items.items():  # Tools are first.
            for name, item in list(named.items()):
                meta = item.definition.get("_meta") or {}
                if item.source.origin == "built_in" and USES_TOOLS_META in meta:
                    permitted = self.tools.keys() >= set(meta[USES_TOOLS_META])
                else:
                    tool = name if kind is TOOLS else None
                    permitted = acl.permits(principal, item.source.name, tool)
                if not permitted:
                    del named[name]

    def keep_list_within(self, max_tools: int) -> None:
        """Leave upstreams to search, the largest first, and of equal ones the latest."""
        counts = Counter(tool.source for tool in reversed(self.tools.values()))
        self.unlisted = {source: n for source, n in counts.items() if source.listing == "search"}
        length = len(self.tools) - sum(self.unlisted.values())
        for source, count in counts.most_common():
            room = max_tools - (len(SEARCH_TOOLS) if self.unlisted else 0)
            if length > room and source.listing == "auto":
                self.unlisted[source] = count
                length -= count

    def listed(self, kind: ItemKind) -> list[Json]:
        """The definitions in a client's list."""
        if kind is not TOOLS or not self.unlisted:
            return [item.definition for item in self.items[kind].values()]
        kept = [tool.definition for tool in self.tools.values() if tool.source not in self.unlisted]
        return kept + definitions(self.unlisted)

    @cached_property
    def all_tools_digest(self) -> bytes:
        return hashlib.sha256(b"".join(tool.digest for tool in self.all_tools)).digest()

    def locate(self, uri: str) -> tuple[ToolSource, str] | None:
        """The upstream of a resource or template, and its own URI for it.

        Tools link to resources that no list has. Such a URI goes to the upstream that lists the
        most similar one, of the same scheme.
        """
        if item := self.items[RESOURCES].get(uri) or self.items[TEMPLATES].get(uri):
            return item.source, item.original
        known = [*self.items[TEMPLATES].values(), *self.items[RESOURCES].values()]
        if uri.startswith(ALIAS_SCHEME):
            server, _, original = uri.removeprefix(ALIAS_SCHEME).partition("/")
            return next(((i.source, original) for i in known if i.source.name == server), None)
        scheme = uri.partition(":")[0] + ":"
        alike = [item for item in known if item.original.startswith(scheme)]
        nearest = max(alike, key=lambda item: _shared_length(item.original, uri), default=None)
        return (nearest.source, uri) if nearest else None


def _shared_length(one: str, other: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))
