"""The Accounts tab: a user's own accounts at other services."""

from fastapi import APIRouter
from starlette.responses import Response

from labrack_portal.page import forms
from labrack_portal.page.visitor import LoggedIn
from labrack_portal.routes import accounts as account_routes

router = APIRouter()


@router.get("/accounts")
async def accounts(visitor: LoggedIn) -> Response:
    listed = await account_routes.list_connections(visitor.user, visitor.portal)
    return visitor.show("accounts.html", accounts=listed.connections)


@router.post("/accounts/disconnect")
async def disconnect(visitor: LoggedIn, server: str) -> Response:
    # A token that still lives is reported by the list, for as long as the user wants.
    warning = (await account_routes.disconnect(server, visitor.user, visitor.portal)).warning
    return forms.done(visitor.url("/accounts"), "" if warning else f"Disconnected {server}.")


@router.post("/accounts/dismiss")
async def dismiss(visitor: LoggedIn, server: str) -> Response:
    await visitor.portal.accounts.dismiss(visitor.user.caller.user_id, server[:100])
    return forms.done(visitor.url("/accounts"))
