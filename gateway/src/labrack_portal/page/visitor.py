"""The user before the page, who may do there just what the ACL lets them do with tools."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self
from urllib.parse import urlencode, urlsplit

from fastapi import Depends
from starlette.responses import HTMLResponse, RedirectResponse

from labrack_gateway.catalog.listing import TOOLS
from labrack_gateway.principal import ADMIN, Principal
from labrack_gateway.relay import Incoming
from labrack_gateway.routes.dependencies import Admin, User
from labrack_gateway.services import GatewayServices
from labrack_portal.rendering import render
from labrack_portal.services import Portal, PortalServices
from labrack_shared.errors import Forbidden, LabrackError, Unavailable
from labrack_shared.identity import SESSION_META
from labrack_shared.protocol.code_runs import WHOLE_META
from labrack_shared.workspace.sessions import Session

TOOL_FOR = {
    "list sessions": "session_list",
    "export sessions": "session_export",
    "close sessions": "session_close",
    "list files": "file_list",
    "read files": "file_read",
    "preview tables": "table_preview",
    "upload files": "file_upload_link",
    "download files": "file_download_link",
    "delete files": "file_delete",
    "list jobs": "job_list",
    "follow jobs": "job_status",
    "cancel jobs": "job_cancel",
}
"""What the page can do, each with the tool whose rule decides."""


@dataclass(frozen=True)
class Visitor:
    user: Principal
    portal: PortalServices
    tools: frozenset[str]
    """The built-in tools that the user may call."""

    @property
    def gateway(self) -> GatewayServices:
        return self.portal.gateway

    @property
    def is_admin(self) -> bool:
        return ADMIN in self.user.caller.groups

    @property
    def session(self) -> Session:
        """Looking at a session neither makes it nor keeps it open."""
        return self.portal.sessions.get(self.user.caller)

    def in_session(self, name: str) -> Self:
        return replace(self, user=self.user.in_session(meta={SESSION_META: name}))

    def may(self, deed: str) -> bool:
        return TOOL_FOR[deed] in self.tools

    def require(self, deed: str) -> None:
        if self.may(deed):
            return
        if self.gateway.awaited():
            raise Unavailable("labrack is starting.", "Try again in a moment.")
        raise Forbidden(f"Your groups may not {deed}.")

    async def call(self, deed: str, **arguments: Any) -> dict[str, Any]:
        """Call the deed's tool as any client would: under the ACL, the limits and the audit."""
        params = {"name": TOOL_FOR[deed], "arguments": arguments}
        self.require(deed)
        incoming = Incoming(self.user, params, for_built_in={WHOLE_META: True})
        result = await self.gateway.relay.call_tool(incoming)
        body: dict[str, Any] = result["structuredContent"]
        if result.get("isError"):
            raise LabrackError.from_json(body)
        return body

    def url(self, route: str, /, **query: object) -> str:
        given = {key: value for key, value in query.items() if value}
        base = urlsplit(self.gateway.public_url).path
        return base + route + (f"?{urlencode(given, safe='/', errors='replace')}" if given else "")

    def here(self, route: str, /, **query: object) -> str:
        """The same, in the visitor's session."""
        return self.url(route, session=self.user.caller.session_id, **query)

    def show(self, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
        common = {"visitor": self, "caller": self.user.caller}
        functions = {"may": self.may, "url": self.url, "here": self.here}
        return render(template, common | functions | values, status)


def go_to(url: str) -> RedirectResponse:
    return RedirectResponse(url, 303)


async def _anyone(user: User, portal: Portal) -> Visitor:
    tools = portal.gateway.catalog.view(user).items[TOOLS].items()
    return Visitor(user, portal, frozenset(n for n, t in tools if t.source.origin == "built_in"))


Anyone = Annotated[Visitor, Depends(_anyone)]


async def _in_session(visitor: Anyone, session: str = "") -> Visitor:
    return visitor.in_session(session)


async def _administrator(visitor: Anyone, _: Admin) -> Visitor:
    return visitor


InSession = Annotated[Visitor, Depends(_in_session)]
Administrator = Annotated[Visitor, Depends(_administrator)]
