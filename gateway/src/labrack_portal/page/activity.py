"""The audit log, and who uses how much."""

from fastapi import APIRouter, Request
from pydantic import TypeAdapter
from starlette.responses import Response

from labrack_gateway.audit.search import Search, Total
from labrack_gateway.routes import admin
from labrack_gateway.routes.validation import validate_form
from labrack_portal.page.visitor import Administrator

router = APIRouter(prefix="/admin")


@router.get("/audit")
def search(visitor: Administrator, request: Request) -> Response:
    typed = {name: text.strip() for name, text in request.query_params.items() if text.strip()}
    found = admin.search_audit(
        validate_form(TypeAdapter(Search), typed), visitor.user, visitor.gateway
    )
    return visitor.show("audit.html", typed=typed, found=found)


@router.get("/usage")
def usage(visitor: Administrator, days: admin.Days = 30) -> Response:
    workspaces = visitor.portal.workspaces
    used = admin.usage(visitor.user, visitor.gateway, days)
    # Whoever fills the disk may not have called anything for months.
    for user_id in workspaces.user_ids():
        for session in workspaces.sessions_of(user_id)[:1]:
            if owner := session.owner:
                used.users.setdefault(user_id, Total(name=owner.subject))
    quotas = {user_id: workspaces.quota(user_id) for user_id in used.users}
    return visitor.show("usage.html", days=days, usage=used, quotas=quotas)
