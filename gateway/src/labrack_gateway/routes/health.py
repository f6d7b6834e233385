"""What load balancers, Prometheus and clients about to log in ask."""

from typing import Any

from fastapi import APIRouter
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import Response

from labrack_gateway.routes.dependencies import Admin, Services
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


@router.get("/metrics", response_class=Response)
async def metrics(_: Admin, gateway: Services) -> Response:
    """Prometheus metrics. They name tools, so they are for administrators."""
    return Response(generate_latest(gateway.audit.metrics), media_type=CONTENT_TYPE_LATEST)


@router.get(RESOURCE_METADATA, include_in_schema=False)
@router.get(RESOURCE_METADATA + MCP, openapi_extra=OPEN)
async def resource_metadata(gateway: Services) -> dict[str, Any]:
    """Where a client gets a token (RFC 9728)."""
    oidc = gateway.settings.oidc
    provider = (
        {"authorization_servers": [oidc.issuer], "scopes_supported": oidc.scopes} if oidc else {}
    )
    return {
        "resource": gateway.public_url + MCP,
        "resource_name": "labrack",
        "bearer_methods_supported": ["header"],
    } | provider
