"""The administrators' pages, over the admin routes: access, the audit and usage."""

from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Form, Request
from pydantic import TypeAdapter, ValidationError
from starlette.responses import Response

from labrack_gateway.routes.errors import invalid
from labrack_portal.audit_search import Search, Total
from labrack_portal.page.visitor import Administrator, Visitor, go_to
from labrack_portal.routes import admin
from labrack_portal.routes import audit as audit_routes

router = APIRouter(prefix="/admin")

Field = Annotated[str, Form()]
T = TypeVar("T")


@router.get("/access")
async def access(visitor: Administrator) -> Response:
    return await _access(visitor)


@router.post("/access/set")
async def set_rule(visitor: Administrator, name: Field, groups: Field = "") -> Response:
    allowed = _validated(TypeAdapter(admin.Access), {"allowed_groups": _groups(groups)})
    await admin.set_acl(name.strip(), allowed, visitor.user, visitor.portal)
    return go_to(visitor.url("/admin/access"))


@router.post("/access/unset")
async def unset_rule(visitor: Administrator, name: str) -> Response:
    await admin.unset_acl(name, visitor.user, visitor.portal)
    return go_to(visitor.url("/admin/access"))


@router.post("/access/revoke")
async def revoke(visitor: Administrator, user: Field) -> Response:
    which = _validated(TypeAdapter(admin.Revocation), {"user": user.strip()})
    return await _access(visitor, (await admin.revoke(which, visitor.user, visitor.portal)).user)


@router.get("/audit")
def search(visitor: Administrator, request: Request) -> Response:
    typed = {name: text.strip() for name, text in request.query_params.items() if text.strip()}
    wanted = _validated(TypeAdapter(Search), typed)
    found = audit_routes.search_audit(wanted, visitor.user, visitor.portal)
    return visitor.show("audit.html", typed=typed, found=found)


@router.get("/usage")
def usage(visitor: Administrator, days: audit_routes.Days = 30) -> Response:
    workspaces = visitor.portal.workspaces
    used = audit_routes.usage(visitor.user, visitor.portal, days)
    # Whoever fills the disk may not have called anything for months.
    for user_id in workspaces.user_ids():
        for session in workspaces.sessions_of(user_id)[:1]:
            if owner := session.owner:
                used.users.setdefault(user_id, Total(name=owner.subject))
    quotas = {user_id: workspaces.quota(user_id) for user_id in used.users}
    return visitor.show("usage.html", days=days, usage=used, quotas=quotas)


async def _access(visitor: Visitor, revoked: str | None = None) -> Response:
    overview = await admin.list_tools(visitor.user, visitor.portal)
    return visitor.show("access.html", overview=overview, revoked=revoked)


def _groups(typed: str) -> list[str]:
    """A group's name may hold spaces, so only commas separate them."""
    return [group.strip() for group in typed.split(",") if group.strip()]


def _validated(model: TypeAdapter[T], fields: dict[str, Any]) -> T:
    """What was typed into a form, as the model that the route behind it takes."""
    try:
        return model.validate_python(fields)
    except ValidationError as error:
        problems = [{**each, "loc": ("form", *each["loc"])} for each in error.errors()]
        raise invalid(problems) from None
