"""What the portal's routes work with."""

from typing import Annotated

from fastapi import Depends, Request

from labrack_gateway.services import GatewayServices
from labrack_portal.browser_logins import BrowserLogins
from labrack_shared.workspace.workspaces import Workspaces


class PortalServices:
    def __init__(self, gateway: GatewayServices, workspaces: Workspaces) -> None:
        self.gateway, self.workspaces = gateway, workspaces
        self.logins = BrowserLogins(gateway)


async def _portal(request: Request) -> PortalServices:
    portal: PortalServices = request.app.state.portal
    return portal


Portal = Annotated[PortalServices, Depends(_portal)]
