"""What the portal's routes work with: the gateway's services, and the sessions."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Annotated

from fastapi import Depends

from labrack_gateway.audit.log import AuditRecord
from labrack_gateway.principal import Principal
from labrack_gateway.routes.dependencies import services_of
from labrack_gateway.services import GatewayServices
from labrack_gateway.settings import GatewaySettings
from labrack_portal import access
from labrack_portal.browser_logins import BrowserLogins
from labrack_portal.health import Health
from labrack_portal.job_ends import job_has_ended
from labrack_portal.outgoing_files import open_parts
from labrack_portal.tool_changes import ToolChanges
from labrack_portal.tool_search.long_results import LongResults
from labrack_portal.tool_search.tools import ToolSearch
from labrack_portal.upstream_accounts import UpstreamAccounts
from labrack_shared.errors import Forbidden, NotFound
from labrack_shared.workspace.workspace import require_role
from labrack_shared.workspace.workspaces import Workspaces


class PortalServices(GatewayServices):
    def __init__(self, settings: GatewaySettings) -> None:
        self.workspaces = Workspaces(settings)
        has_ended = partial(job_has_ended, self.workspaces)
        parts = partial(open_parts, self, self.workspaces)
        long_results = LongResults(self.workspaces, partial(access.may, self, action="read files"))
        search = partial(ToolSearch, long_results=long_results)
        super().__init__(settings, has_ended, parts, search)
        self.tool_changes = ToolChanges(self.catalog, self.vault)
        self.health = Health(self, self._outside)
        self.accounts = UpstreamAccounts(self)
        self.logins = BrowserLogins(self)

    def entitled(self, user: Principal, action: str) -> Principal:
        """The user as they are in the session, if the rules and their role allow the action."""
        access.require(self, user, action)
        caller = self.workspaces.locate(user.caller)
        require_role(caller, access.least_role(action))
        return replace(user, caller=caller)

    @contextmanager
    def audited(self, user: Principal, action: str, audit_action: str) -> Iterator[Principal]:
        """`entitled`, with a line in the audit."""
        with self.audit.recording(user.caller, audit_action) as record:
            with denial_in(record):
                user = self.entitled(user, action)
            yield user

    async def stop_code(self, user_id: str) -> None:
        """End the interpreters of this user, on whichever server."""
        await asyncio.to_thread(self.workspaces.people.stop_code, user_id)


@contextmanager
def denial_in(record: AuditRecord) -> Iterator[None]:
    """Round a check of access. Its refusal is `denied` in the audit, as that of a tool is."""
    try:
        yield
    except (Forbidden, NotFound):  # To a stranger a session looks as if it did not exist.
        record.outcome = "denied"
        raise


Portal = Annotated[PortalServices, Depends(services_of)]
