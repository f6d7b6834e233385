"""Connecting a user's own account at an `oauth` upstream, which takes a browser."""

import hashlib

from fastapi import APIRouter, Request
from starlette.responses import RedirectResponse, Response

from labrack_gateway.routes.connections import account_at
from labrack_gateway.routes.dependencies import Services, User
from labrack_gateway.upstreams.oauth import CALLBACK
from labrack_portal.browser_logins import COOKIE
from labrack_portal.rendering import message_page
from labrack_shared.errors import Forbidden

router = APIRouter(include_in_schema=False)


@router.get("/connect/{server}")
async def connect(server: str, request: Request, user: User, gateway: Services) -> Response:
    user_id = user.caller.user_id
    if request.query_params.get("user", user_id) != user_id:
        raise Forbidden(
            f"This link is for another user, and you are logged in as {user.caller.name}.",
            "Ask your own client for a link. Nothing was connected.",
        )
    url = await account_at(gateway, user, server).begin(user_id, _browser(request))
    return RedirectResponse(url, 303)


@router.get(CALLBACK)
async def connected(request: Request, user: User, gateway: Services) -> Response:
    user_id, url = user.caller.user_id, f"{gateway.public_url}{request.scope['path']}"
    with gateway.audit.recording(user.caller, "accounts/connect") as record:
        server = record.target = await gateway.factory.accounts.finish(
            f"{url}?{request.url.query}", user_id, _browser(request)
        )
    gateway.catalog.warm(user)
    await gateway.registry.flush(server, user_id)
    text = f"Your {server} account is connected. You can close this page."
    return message_page("Connected", text, home=gateway.public_url)


def _browser(request: Request) -> str:
    """Only the login that began connecting may finish."""
    login = request.headers.get("authorization") or request.cookies.get(COOKIE, "")
    return hashlib.sha256(login.encode()).hexdigest()
