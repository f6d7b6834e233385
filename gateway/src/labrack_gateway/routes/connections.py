"""A user's own connections to upstreams: opening them early, and their `oauth` accounts."""

from fastapi import APIRouter
from pydantic import BaseModel

from labrack_gateway.catalog.catalog import wait_for_listings
from labrack_gateway.principal import Principal
from labrack_gateway.routes.dependencies import Services, User
from labrack_gateway.routes.models import Status
from labrack_gateway.services import GatewayServices
from labrack_gateway.upstreams.oauth import AccountState, OAuthCredentials
from labrack_shared.errors import NotFound

router = APIRouter()


class Connection(BaseModel):
    server: str
    state: AccountState
    connect_url: str


class Connections(BaseModel):
    connections: list[Connection]


class Warmed(BaseModel):
    servers: list[Status]


@router.post("/session/warm", tags=["sessions"])
async def warm(user: User, gateway: Services) -> Warmed:
    """List your `passthrough` and `oauth` servers, unless their listings are current."""
    catalog = gateway.catalog
    catalog.warm(user)
    known = catalog.caches_for(user)
    caches = [c for c in known if c.source.per_user or catalog.acl.permits(user, c.source.name)]
    own = [cache for cache in caches if cache.source.per_user]
    await wait_for_listings(own, gateway.settings.discovery.timeout_seconds)
    return Warmed(servers=[Status.of(catalog, cache.source, user) for cache in caches])


@router.get("/v1/connections", tags=["connections"])
async def list_connections(user: User, gateway: Services) -> Connections:
    """The servers at which you can have an account of your own."""
    accounts = gateway.registry.accounts(user).items()
    return Connections(connections=[await _describe(*named, user) for named in accounts])


@router.delete("/v1/connections/{server}", tags=["connections"])
async def disconnect(server: str, user: User, gateway: Services) -> Connection:
    """Delete your tokens for a server, and revoke them there."""
    account = account_at(gateway, user, server)
    with gateway.audit.recording(user.caller, "accounts/disconnect", server):
        await account.disconnect(user.caller.user_id)
        await gateway.registry.flush(server, user.caller.user_id)
    return await _describe(server, account, user)


def account_at(gateway: GatewayServices, user: Principal, server: str) -> OAuthCredentials:
    if account := gateway.registry.accounts(user).get(server):
        return account
    raise NotFound(f"There is no server {server[:100]!r} to connect an account to.")


async def _describe(server: str, account: OAuthCredentials, user: Principal) -> Connection:
    user_id = user.caller.user_id
    state = await account.state(user_id)
    return Connection(server=server, state=state, connect_url=account.link(user_id))
