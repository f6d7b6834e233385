"""What Prometheus asks."""

import shutil
from functools import partial

from fastapi import APIRouter
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from starlette.responses import Response

from labrack_gateway.routes.dependencies import Admin
from labrack_portal.services import Portal, PortalServices

router = APIRouter(tags=["service"])


@router.get("/metrics", response_class=Response)
async def metrics(_: Admin, gateway: Portal) -> Response:
    """Prometheus metrics. They name tools, so they are for administrators."""
    text = generate_latest(gateway.audit.metrics) + generate_latest(_gauges(gateway))
    return Response(text, media_type=CONTENT_TYPE_LATEST)


def _gauges(gateway: PortalServices) -> CollectorRegistry:
    """The state at this moment, made anew so that a removed server is no longer in it."""
    now, store = CollectorRegistry(), gateway.store_cache
    gauge = partial(Gauge, registry=now)
    servers = gauge("labrack_server_up", "Whether a server answers", ["server"])
    for name, is_up in gateway.health.are_up().items():
        servers.labels(name).set(is_up)
    answers = store.loaded.is_set() and store.problem is None
    gauge("labrack_store_up", "Whether SQLite or Redis answers").set(answers)
    free = shutil.disk_usage(gateway.settings.data_dir).free
    gauge("labrack_disk_free_bytes", "Room on the data disk").set(free)
    return now
