"""What load balancers, Prometheus and clients about to log in ask."""

import shutil
from functools import partial
from typing import Any

from fastapi import APIRouter
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from starlette.responses import Response

from labrack_gateway.routes.dependencies import Admin, Services
from labrack_gateway.routes.paths import MCP, RESOURCE_METADATA
from labrack_gateway.services import GatewayServices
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
    text = generate_latest(gateway.audit.metrics) + generate_latest(_gauges(gateway))
    return Response(text, media_type=CONTENT_TYPE_LATEST)


@router.get(RESOURCE_METADATA, include_in_schema=False)
@router.get(RESOURCE_METADATA + MCP, openapi_extra=OPEN)
async def resource_metadata(gateway: Services) -> dict[str, Any]:
    """Where a client gets a token (RFC 9728)."""
    metadata: dict[str, Any] = {"resource": gateway.public_url + MCP, "resource_name": "labrack"}
    metadata["bearer_methods_supported"] = ["header"]
    if oidc := gateway.settings.oidc:
        metadata |= {"authorization_servers": [oidc.issuer], "scopes_supported": oidc.scopes}
    return metadata


def _gauges(gateway: GatewayServices) -> CollectorRegistry:
    """The state at this moment, made anew so that a removed server is no longer in it."""
    now, store = CollectorRegistry(), gateway.store_cache
    gauge = partial(Gauge, registry=now)
    servers = gauge("labrack_server_up", "Whether a server answered when last listed", ["server"])
    for cache in gateway.catalog.caches_for(None):
        servers.labels(cache.source.name).set(cache.state == "ready")
    answers = store.loaded.is_set() and store.problem is None
    gauge("labrack_store_up", "Whether SQLite or Redis answers").set(answers)
    free = shutil.disk_usage(gateway.settings.data_dir).free
    gauge("labrack_disk_free_bytes", "Room on the data disk").set(free)
    return now
