"""The Accounts tab: a user's own accounts at other services."""

from fastapi import APIRouter
from starlette.responses import Response

from labrack_portal.page.visitor import LoggedIn, go_to
from labrack_portal.routes import accounts as account_routes

router = APIRouter()


@router.get("/accounts")
async def accounts(visitor: LoggedIn) -> Response:
    listed = await account_routes.list_connections(visitor.user, visitor.portal)
    return visitor.show("accounts.html", accounts=listed.connections)


@router.post("/accounts/disconnect")
async def disconnect(visitor: LoggedIn, server: str) -> Response:
    await account_routes.disconnect(server, visitor.user, visitor.portal)
    return go_to(visitor.url("/accounts"))
