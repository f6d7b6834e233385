"""The logged-in user of the page, in the session that the URL names."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from http import HTTPStatus
from typing import Annotated, Any
from urllib.parse import urlencode, urlsplit

from fastapi import Depends, Query, Request
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Match

from labrack_gateway.audit.log import TOOL_CALL
from labrack_gateway.principal import ADMIN, Principal
from labrack_gateway.relay import ClientRequest
from labrack_gateway.routes.dependencies import Admin, User
from labrack_gateway.upstreams.base import Json
from labrack_portal import access
from labrack_portal.browser_logins import DRAWN_FOR, login_id
from labrack_portal.page import forms
from labrack_portal.rendering import is_update, render
from labrack_portal.services import Portal, PortalServices, denial_in
from labrack_shared import Caller, LabrackError
from labrack_shared.identity import SESSION_META, Role, includes
from labrack_shared.paths import LAB
from labrack_shared.protocol.code_runs import LOOK_ONLY_META, WHOLE_META
from labrack_shared.workspace.changes import is_within
from labrack_shared.workspace.sharing import Visible
from labrack_shared.workspace.workspace import Workspace

IRREVERSIBLE = "cannot be undone"
"""What a reply's `undo` says if no version could be kept."""

Offset = Annotated[int, Query(ge=0)]


@dataclass(frozen=True)
class Visitor:
    user: Principal
    portal: PortalServices
    request: Request

    @property
    def is_admin(self) -> bool:
        return ADMIN in self.user.caller.groups

    @cached_property
    def caller(self) -> Caller:
        """With their role in the session. It raises for one that is not shared with them."""
        return self.portal.workspaces.locate(self.user.caller)

    def may(self, action: str, role: Role | None = None) -> bool:
        """In their session, or in one in which they have this role."""
        has_role = includes(role or self.caller.role, access.least_role(action))
        return has_role and access.may(self.portal, self.user, action)

    def audited(self, action: str, audit_action: str) -> AbstractContextManager[Principal]:
        return self.portal.audited(self.user, action, audit_action)

    def read(self, action: str) -> Workspace:
        """The visitor's session. Looking at it neither makes it nor keeps it open."""
        return self.portal.workspaces.open(self.portal.entitled(self.user, action).caller, "read")

    def sessions(self, action: str) -> list[Visible]:
        """Their own, and those that are shared with them."""
        access.require(self.portal, self.user, action)
        return self.portal.workspaces.visible_to(self.user.caller)

    def require_tool(self, action: str) -> str:
        """The action's tool. A refusal is audited as a call of it that was denied."""
        (tool,) = access.ACTIONS[action]
        try:
            self.portal.entitled(self.user, action)
        except LabrackError:
            recording = self.portal.audit.recording(self.user.caller, TOOL_CALL, tool)
            with recording as record, denial_in(record):
                raise
        return tool

    async def call(self, action: str, **arguments: Any) -> Json:
        """Call the action's tool as any client would: under the ACL, the limits and the audit.

        For a GET the tool can only look: it opens no session, writes no file and is no step.
        """
        tool = self.require_tool(action)
        meta = {WHOLE_META: True} | ({LOOK_ONLY_META: True} if self.request.method == "GET" else {})
        params = {"name": tool, "arguments": arguments}
        request = ClientRequest(self.user, params, for_built_in=meta)
        result = await self.portal.relay.call_tool(request)
        body: Json = result["structuredContent"]
        if result.get("isError"):
            raise LabrackError.from_json(body)
        return body

    def url(self, route: str, /, **query: object) -> str:
        """The address of a route. That of a form names the login, without which it is refused."""
        if _takes_forms(self.request.app, route):
            query[DRAWN_FOR] = login_id(self.request)
        given = {key: value for key, value in query.items() if value}
        base = urlsplit(self.portal.public_url).path
        # A name that is not UTF-8 must lead to no file, rather than to another.
        encoded = urlencode(given, safe="/", errors="backslashreplace")
        return base + route + (f"?{encoded}" if encoded else "")

    def here(self, route: str, /, **query: object) -> str:
        """The same, in the visitor's session."""
        return self.url(route, session=self.caller.session_id, **query)

    def file_url(self, route: str, path: str, /, **query: object) -> str:
        """The same, for a path. A lab folder is in no session, so its links outlast any share."""
        return (self.url if is_within(path, LAB) else self.here)(route, path=path, **query)

    def show(self, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
        common = {"visitor": self, "caller": self.caller, "settings": self.portal.settings}
        common |= {"login": login_id(self.request), "is_update": is_update(self.request)}
        functions = {"may": cache(self.may), "url": self.url, "here": self.here}
        functions["file_url"] = self.file_url
        common["outcome"] = outcome = getattr(self.request.state, "outcome", forms.Outcome())
        outcome.address = getattr(self.request.state, "address", "")
        status = outcome.status if status == HTTPStatus.OK else status
        return render(template, common | functions | values, status)

    def go_on(self, url: str, reply: Json, *notes: str, said: str = "") -> Response:
        """`forms.done` after a tool's change, with a warning if its reply tells of a loss."""
        if IRREVERSIBLE in (undo := reply.get("undo") or ""):
            notes = (*notes, undo)
        return forms.done(url, said, *notes)


def go_to(url: str) -> RedirectResponse:
    return RedirectResponse(url, 303)


@lru_cache(256)
def _takes_forms(app: Starlette, route: str) -> bool:
    scope = {"type": "http", "method": "POST", "path": route}
    return any(known.matches(dict(scope))[0] is Match.FULL for known in app.routes)


async def _logged_in(user: User, portal: Portal, request: Request, session: str = "") -> Visitor:
    return Visitor(user.in_session(meta={SESSION_META: session}), portal, request)


async def _administrator(user: Admin, portal: Portal, request: Request) -> Visitor:
    return Visitor(user, portal, request)


LoggedIn = Annotated[Visitor, Depends(_logged_in)]
Administrator = Annotated[Visitor, Depends(_administrator)]
