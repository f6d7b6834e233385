"""What the portal's routes work with: the gateway's services, and the sessions."""

import asyncio
from functools import partial
from typing import Annotated

from fastapi import Depends

from labrack_gateway.routes.dependencies import services_of
from labrack_gateway.services import GatewayServices
from labrack_gateway.settings import GatewaySettings
from labrack_portal.browser_logins import BrowserLogins
from labrack_portal.job_ends import job_has_ended
from labrack_portal.outgoing_files import open_parts
from labrack_shared.workspace.workspaces import Workspaces


class PortalServices(GatewayServices):
    def __init__(self, settings: GatewaySettings) -> None:
        self.workspaces = Workspaces(settings)
        has_ended = partial(job_has_ended, self.workspaces)
        parts = partial(open_parts, self, self.workspaces)
        super().__init__(settings, has_ended, self._stop_code, parts)
        self.logins = BrowserLogins(self)

    async def _stop_code(self, user_id: str) -> None:
        await asyncio.to_thread(self.workspaces.people.stop_code, user_id)


Portal = Annotated[PortalServices, Depends(services_of)]
