"""The metrics that say how things stand, which are read only when Prometheus asks."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from labrack_gateway.catalog.catalog import Catalog
from labrack_gateway.stores.cache import StoreCache


class Gauges(Collector):
    def __init__(self, catalog: Catalog, mirror: StoreCache, data_dir: Path) -> None:
        self._catalog, self._mirror, self._data_dir = catalog, mirror, data_dir

    def collect(self) -> Iterator[GaugeMetricFamily]:
        servers = GaugeMetricFamily(
            "labrack_server_up", "Whether a server answered when last listed", labels=["server"]
        )
        for shelf in self._catalog.shelves(None):
            servers.add_metric([shelf.source.name], shelf.state == "ready")
        yield servers
        answers = self._mirror.loaded.is_set() and self._mirror.problem is None
        yield GaugeMetricFamily("labrack_store_up", "Whether SQLite or Redis answers", answers)
        free = shutil.disk_usage(self._data_dir).free
        yield GaugeMetricFamily("labrack_disk_free_bytes", "Room on the data disk", free)
