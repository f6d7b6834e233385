"""Connecting clients."""

from fastapi import APIRouter
from starlette.responses import Response

from labrack_gateway.routes.paths import MCP
from labrack_portal.client_setups import setups
from labrack_portal.page.visitor import LoggedIn

router = APIRouter()


@router.get("/")
async def home(visitor: LoggedIn) -> Response:
    portal = visitor.portal
    mcp_url = portal.public_url + MCP
    # A browser login must not be a way to get a token that outlasts it.
    token = None if portal.settings.oidc else "YOUR_TOKEN"
    tools: dict[str, list[str]] = {}
    for name, tool in portal.catalog.view(visitor.user).tools.items():
        tools.setdefault(tool.source.name, []).append(name)
    clients = setups(mcp_url, token)
    return visitor.show("home.html", mcp_url=mcp_url, token=token, setups=clients, tools=tools)
