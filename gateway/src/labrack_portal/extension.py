"""The portal as an extension of the gateway."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial
from html import escape

from anyio import to_thread
from cachetools import TTLCache
from fastapi import FastAPI
from starlette.requests import HTTPConnection
from starlette.responses import Response

from labrack_gateway.principal import Principal
from labrack_portal import page
from labrack_portal.earlier_users import note_earlier_users
from labrack_portal.job_ends import audit_job_ends
from labrack_portal.page import login
from labrack_portal.page.forms import in_words
from labrack_portal.page.route import add_pages, page_of_form
from labrack_portal.rendering import is_update, message_page
from labrack_portal.routes import (
    access,
    accounts,
    admin,
    audit,
    files,
    links,
    metrics,
    purge,
    resource_metadata,
    sessions,
    users,
)
from labrack_portal.services import PortalServices
from labrack_portal.threads import share_threads_by_user
from labrack_shared import Caller
from labrack_shared.errors import LabrackError, Unauthenticated
from labrack_shared.identity import SESSION_HEADER
from labrack_shared.protocol import guidance

ROUTES = (
    access,
    admin,
    audit,
    files,
    links,
    purge,
    sessions,
    accounts,
    login,
    users,
    metrics,
    resource_metadata,
)
NOTED_SECONDS = 60


class PortalExtension:
    open_paths: Sequence[str] = ("/login", login.CALLBACK)
    open_prefixes: Sequence[str] = (f"{links.router.prefix}/",)  # A link is its own credential.
    worker_prefixes: Sequence[str] = ("/v1/files/",)
    streamed_prefixes: Sequence[str] = ("/v1/files/", f"{links.router.prefix}/")

    def __init__(self, portal: PortalServices) -> None:
        self._portal = portal
        self._noted: TTLCache[tuple[Caller, float], bool] = TTLCache(4096, NOTED_SECONDS)

    def add_routes(self, api: FastAPI) -> None:
        for module in ROUTES:
            api.include_router(module.router)
        for module in page.MODULES:
            add_pages(api, module.router)

    async def run(self) -> None:
        share_threads_by_user()
        self._portal.background.start(self._portal.tool_changes.follow())
        self._portal.background.start(self._portal.health.follow())
        workspaces, log = self._portal.workspaces, self._portal.audit
        await asyncio.to_thread(note_earlier_users, workspaces, log.folder)
        await audit_job_ends(workspaces, log)

    async def identify(self, request: HTTPConnection) -> Principal | None:
        user = await self._portal.logins.identify(request)
        if user and not is_update(request):  # A page that is left open must slow nobody.
            self._portal.pacing.note_request(user.caller.user_id)
        return user

    async def admit(self, principal: Principal) -> None:
        workspaces, caller = self._portal.workspaces, principal.caller
        if caller.membership and not workspaces.sharing.holds(caller.membership):
            message = f"This worker token was for {caller.session_id!r}, whose share has ended."
            raise Unauthenticated(message, "Ask the session's owner.")
        if not principal.is_worker and (key := (caller, principal.issued)) not in self._noted:
            await to_thread.run_sync(workspaces.people.note, *key)
            self._noted[key] = True

    def instructions(self, request: HTTPConnection) -> str:
        user: Principal = request.state.principal
        # A `session` argument would win over the header, and take the work out of that session.
        is_set = user.is_worker or bool(request.headers.get(SESSION_HEADER))
        may_use = partial(self._portal.catalog.permits_built_in, user)
        return guidance.instructions(may_use, session_is_set=is_set)

    def error_page(
        self, request: HTTPConnection, error: LabrackError, headers: Mapping[str, str]
    ) -> Response:
        if isinstance(error, Unauthenticated) and not request.scope["path"].startswith("/login"):
            response = login.ask_to_log_in(request, self._portal)
        else:
            text, home = in_words(error), self._portal.public_url
            back = request.scope["method"] == "POST" and page_of_form(request)
            link = f'<p><a href="{escape(back)}">Go back to the page</a></p>' if back else ""
            response = message_page(
                "That did not work", text, markup=link, status=error.status, home=home
            )
        response.headers.update(headers)
        return response
