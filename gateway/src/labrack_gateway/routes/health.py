"""What load balancers ask."""

from typing import Any

from fastapi import APIRouter

from labrack_gateway.routes.dependencies import Services
from labrack_shared.errors import Unavailable

router = APIRouter(tags=["service"])
OPEN: dict[str, Any] = {"security": []}


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", openapi_extra=OPEN)
async def health() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz", openapi_extra=OPEN)
async def readiness(gateway: Services) -> dict[str, str]:
    """The store has been read and the built-in tools are listed."""
    if missing := gateway.waiting_for():
        raise Unavailable(f"Waiting for {', '.join(missing)}.", "Try again in a moment.")
    return {"status": "ready"}
