"""The Upstreams tab, over the admin routes."""

from fastapi import APIRouter
from starlette.responses import Response

from labrack_portal.page import forms
from labrack_portal.page.registration_form import KINDS, kind_of
from labrack_portal.page.registrations import FIXED
from labrack_portal.page.visitor import Administrator
from labrack_portal.routes import admin

router = APIRouter(prefix="/admin")


@router.get("")
async def upstreams(visitor: Administrator) -> Response:
    servers = (await admin.list_tools(visitor.user, visitor.portal)).servers
    registrations = visitor.portal.registry.registrations
    kinds = {name: kind_of(registration) for name, registration in registrations.items()}
    return visitor.show("upstreams.html", servers=servers, kind_of=kinds, kinds=KINDS, fixed=FIXED)


@router.post("/refresh")
async def refresh(visitor: Administrator, server: str | None = None) -> Response:
    await admin.refresh(visitor.user, visitor.portal, admin.Flush(server=server))
    return forms.done(visitor.url("/admin"), f"Checked {server or 'every upstream'}.")


@router.post("/remove")
async def remove(visitor: Administrator, server: str) -> Response:
    warning = (await admin.remove(server, visitor.user, visitor.portal)).warning
    return forms.done(visitor.url("/admin"), f"Removed {server}.", *filter(None, [warning]))


@router.get("/changes")
async def changes(visitor: Administrator, server: str | None = None) -> Response:
    found = await admin.list_changes(visitor.user, visitor.portal, server)
    return visitor.show("tool_changes.html", server=server, changes=found.changes)
