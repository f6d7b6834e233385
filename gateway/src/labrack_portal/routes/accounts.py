"""A user's own accounts at `oauth` upstreams. Connecting one takes a browser."""

import hashlib
from typing import Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel
from starlette.responses import RedirectResponse, Response

from labrack_gateway.principal import Principal
from labrack_gateway.routes.dependencies import User
from labrack_gateway.upstreams.oauth import CALLBACK
from labrack_portal.browser_logins import COOKIE
from labrack_portal.rendering import message_page
from labrack_portal.services import Portal, PortalServices
from labrack_shared.errors import Forbidden, NotFound

router = APIRouter()


AccountState = Literal["not_connected", "connected", "expired"]
STATES: dict[str, AccountState] = {"authorized": "connected", "expired": "expired"}


class Connection(BaseModel):
    server: str
    state: AccountState
    """By the tokens that labrack holds. The service is not asked."""
    connect_url: str
    usable: bool = True
    """False if you may no longer use the server, or it is gone. You can still disconnect."""
    warning: str | None = None
    """That a token which labrack has deleted still lives at the service."""


class Connections(BaseModel):
    connections: list[Connection]


@router.get("/v1/connections", tags=["connections"])
async def list_connections(user: User, portal: Portal) -> Connections:
    """The servers at which you have an account of your own, or can have one."""
    user_id, offered = user.caller.user_id, portal.accounts.offered(user)
    held = await portal.accounts.held(user_id=user_id)
    unrevoked = await portal.accounts.unrevoked(user_id)
    found = []
    for server in dict.fromkeys([*offered, *(str(s.context.account) for s in held), *unrevoked]):
        connection, account = _not_connected(portal, user, server), offered.get(server)
        for stored in (stored for stored in held if stored.context.account == server):
            if account is None or stored.context.server_url == account.url:
                connection.state = STATES[stored.status.state]
            elif connection.state == "not_connected":
                connection.state = "expired"  # It is for an address that the server had before.
        if server in unrevoked:
            connection.warning = _still_lives(server, unrevoked[server])
        found.append(connection)
    return Connections(connections=found)


@router.delete("/v1/connections/{server}", tags=["connections"])
async def disconnect(server: str, user: User, portal: Portal) -> Connection:
    """Delete your tokens for a server, and revoke them there. A `warning` says if that failed."""
    user_id, connection = user.caller.user_id, _not_connected(portal, user, server)
    held = [s for s in await portal.accounts.held(user_id=user_id) if s.context.account == server]
    if not (held or connection.usable or server in await portal.accounts.unrevoked(user_id)):
        raise NotFound(f"You have no account at {server[:100]!r}.")
    with portal.audit.recording(user.caller, "accounts/disconnect", server):
        await portal.accounts.disconnect(held)
        if server in portal.catalog.sources:
            await portal.health.refresh(server, user_id)
    if since := (await portal.accounts.unrevoked(user_id)).get(server):
        connection.warning = _still_lives(server, since)
    return connection


@router.get("/connect/{server}", include_in_schema=False)
async def connect(server: str, request: Request, user: User, portal: Portal) -> Response:
    user_id = user.caller.user_id
    if request.query_params.get("user", user_id) != user_id:
        raise Forbidden(
            f"This link is for another user, and you are logged in as {user.caller.name}.",
            "Ask your own client for a link. Nothing was connected.",
        )
    if (account := portal.accounts.offered(user).get(server)) is None:
        raise NotFound(f"There is no server {server[:100]!r} to connect an account to.")
    return RedirectResponse(await account.begin(user_id, _browser(request)), 303)


@router.get(CALLBACK, include_in_schema=False)
async def connected(request: Request, user: User, portal: Portal) -> Response:
    user_id, url = user.caller.user_id, f"{portal.public_url}{request.scope['path']}"
    with portal.audit.recording(user.caller, "accounts/connect") as record:
        server = record.target = await portal.factory.accounts.finish(
            f"{url}?{request.url.query}", user_id, _browser(request)
        )
    portal.catalog.warm(user)
    await portal.health.refresh(server, user_id)
    text = f"Your {server} account is connected. You can close this page."
    return message_page("Connected", text, home=portal.public_url)


def _not_connected(portal: PortalServices, user: Principal, server: str) -> Connection:
    account = portal.accounts.offered(user).get(server)
    link = account.link(user.caller.user_id) if account else ""
    return Connection(server=server, state="not_connected", connect_url=link, usable=bool(account))


def _still_lives(server: str, since: str) -> str:
    return (
        f"labrack deleted its token for {server} on {since[:10]}, but the service did not confirm "
        "that it has revoked it, so the token may still be valid there. To end it, withdraw "
        "labrack's access in your account at that service."
    )


def _browser(request: Request) -> str:
    """Only the login that began connecting may finish."""
    login = request.headers.get("authorization") or request.cookies.get(COOKIE, "")
    return hashlib.sha256(login.encode()).hexdigest()
