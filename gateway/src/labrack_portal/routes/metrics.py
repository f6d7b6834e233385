"""What Prometheus asks."""

import shutil
from functools import partial

from fastapi import APIRouter
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from starlette.responses import Response

from labrack_gateway.routes.dependencies import Admin, Services
from labrack_gateway.services import GatewayServices

router = APIRouter(tags=["service"])


@router.get("/metrics", response_class=Response)
async def metrics(_: Admin, gateway: Services) -> Response:
    """Prometheus metrics. They name tools, so they are for administrators."""
    text = generate_latest(gateway.audit.metrics) + generate_latest(_gauges(gateway))
    return Response(text, media_type=CONTENT_TYPE_LATEST)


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
