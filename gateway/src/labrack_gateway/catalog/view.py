"""The listings of all upstreams as one, and the part of it that a user's groups allow."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile

from labrack_gateway.access.acl import Acl
from labrack_gateway.catalog.listing import (
    ALIAS_SCHEME,
    ITEM_KINDS,
    RESOURCES,
    TEMPLATES,
    TOOLS,
    Item,
    ItemKind,
    Listing,
)
from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.source import ToolSource

Items = dict[ItemKind, dict[str, Item]]


def merge(listings: Iterable[Listing]) -> Items:
    """Where two upstreams want one name, the earlier keeps it and the later is renamed."""
    merged: Items = {kind: {} for kind in ITEM_KINDS}
    for listing in listings:
        for item in listing.items:
            named = merged[item.kind]
            distinct = item.under_unique_name() if item.name in named else item
            named.setdefault(distinct.name, distinct)
    return merged


@dataclass(frozen=True)
class CatalogView:
    items: Items

    @classmethod
    def of(cls, unfiltered: Items, acl: Acl, principal: Principal) -> "CatalogView":
        def allowed(item: Item) -> bool:
            tool = item.name if item.kind is TOOLS else None
            return acl.permits(principal, item.source.name, tool)

        return cls(
            {
                kind: {name: item for name, item in named.items() if allowed(item)}
                for kind, named in unfiltered.items()
            }
        )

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
