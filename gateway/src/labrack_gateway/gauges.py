"""Metrics of the current state, computed at each scrape."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from labrack_gateway.catalog.catalog import Catalog
from labrack_gateway.stores.cache import StoreCache


class Gauges(Collector):
    def __init__(self, catalog: Catalog, store_cache: StoreCache, data_dir: Path) -> None:
        self._catalog, self._store_cache, self._data_dir = catalog, store_cache, data_dir

    def collect(self) -> Iterator[GaugeMetricFamily]:
        servers = GaugeMetricFamily(
            "labrack_server_up", "Whether a server answered when last listed", labels=["server"]
        )
        for cache in self._catalog.caches_for(None):
            servers.add_metric([cache.source.name], cache.state == "ready")
        yield servers
        answers = self._store_cache.loaded.is_set() and self._store_cache.problem is None
        yield GaugeMetricFamily("labrack_store_up", "Whether SQLite or Redis answers", answers)
        free = shutil.disk_usage(self._data_dir).free
        yield GaugeMetricFamily("labrack_disk_free_bytes", "Room on the data disk", free)
