"""For agent frameworks: listing a user's own upstreams ahead of their first call."""

from fastapi import APIRouter
from pydantic import BaseModel

from labrack_gateway.catalog.catalog import settle
from labrack_gateway.routes.dependencies import Services, User
from labrack_gateway.routes.models import Status

router = APIRouter(tags=["sessions"])


class Warmed(BaseModel):
    servers: list[Status]


@router.post("/session/warm")
async def warm(user: User, gateway: Services) -> Warmed:
    """List your `passthrough` and `oauth` servers, unless their listings are current."""
    catalog = gateway.catalog
    catalog.warm(user)
    shelves = [
        shelf
        for shelf in catalog.shelves(user)
        if catalog.acl.allows(user.caller.groups, shelf.source.name) or shelf.source.per_user
    ]
    own = [shelf for shelf in shelves if shelf.source.per_user]
    await settle(own, gateway.settings.discovery.timeout_seconds)
    return Warmed(servers=[Status.of(catalog, shelf.source, user) for shelf in shelves])
