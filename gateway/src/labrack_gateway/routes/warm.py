"""For agent frameworks: listing a user's own upstreams ahead of their first call."""

from fastapi import APIRouter
from pydantic import BaseModel

from labrack_gateway.catalog.catalog import wait_for_listings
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
    caches = [
        cache
        for cache in catalog.caches_for(user)
        if catalog.acl.allows(user.caller.groups, cache.source.name) or cache.source.per_user
    ]
    own = [cache for cache in caches if cache.source.per_user]
    await wait_for_listings(own, gateway.settings.discovery.timeout_seconds)
    return Warmed(servers=[Status.of(catalog, cache.source, user) for cache in caches])
