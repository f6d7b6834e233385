"""The listings of all upstreams as one, and the part of it that a user's groups allow."""

from collections.abc import Iterable
from itertools import takewhile

from labrack_gateway.access.acl import Acl
from labrack_gateway.catalog.listing import ALIAS_SCHEME, Item, Listing
from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.base import ITEM_KINDS, RESOURCES, TEMPLATES, TOOLS, ItemKind
from labrack_gateway.upstreams.source import ToolSource


class CatalogView:
    def __init__(self, listings: Iterable[Listing]) -> None:
        """Where two upstreams want one name, the earlier keeps it and the later is renamed."""
        self.items: dict[ItemKind, dict[str, Item]] = {kind: {} for kind in ITEM_KINDS}
        self.tools = self.items[TOOLS]
        for listing in listings:
            for item in listing.items:
                named = self.items[item.kind]
                distinct = item.under_unique_name() if item.name in named else item
                named.setdefault(distinct.name, distinct)

    def keep_permitted(self, acl: Acl, principal: Principal) -> None:
        for kind, named in self.items.items():
            for name, item in list(named.items()):
                if not acl.permits(principal, item.source.name, name if kind is TOOLS else None):
                    del named[name]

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
