"""Searching the audit, and totals of use, for the group `admin`."""

from typing import Annotated

from fastapi import APIRouter, Query

from labrack_gateway.routes.dependencies import Admin, Services
from labrack_portal import audit_search
from labrack_portal.audit_search import MAX_DAYS, Found, Search, Usage

router = APIRouter(prefix="/v1/admin", tags=["admin"])

Days = Annotated[int, Query(ge=1, le=MAX_DAYS)]


@router.get("/audit")
def search_audit(wanted: Annotated[Search, Query()], _: Admin, gateway: Services) -> Found:
    """Search the audit log by user, tool, action, outcome and time."""
    return audit_search.search(gateway.audit.folder, wanted)


@router.get("/usage")
def usage(_: Admin, gateway: Services, days: Days = 30) -> Usage:
    """Count the tool calls of the last days, by day, by tool and by user."""
    return audit_search.usage(gateway.audit.folder, days)
