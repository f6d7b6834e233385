"""What load balancers, and clients about to log in, ask."""

from typing import Any

from fastapi import APIRouter

from labrack_gateway.routes.dependencies import Services
from labrack_gateway.routes.paths import MCP, RESOURCE_METADATA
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


@router.get(RESOURCE_METADATA, include_in_schema=False)
@router.get(RESOURCE_METADATA + MCP, openapi_extra=OPEN)
async def resource_metadata(gateway: Services) -> dict[str, Any]:
    """Where a client gets a token (RFC 9728)."""
    metadata: dict[str, Any] = {"resource": gateway.public_url + MCP, "resource_name": "labrack"}
    metadata["bearer_methods_supported"] = ["header"]
    if oidc := gateway.settings.oidc:
        metadata |= {"authorization_servers": [oidc.issuer], "scopes_supported": oidc.scopes}
    return metadata
