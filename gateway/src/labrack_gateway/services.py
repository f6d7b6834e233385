"""The objects that the gateway's routes and endpoint share, each made once."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Protocol

from labrack_gateway.access.pacing import Pacing
from labrack_gateway.access.rate_limit import RateLimit
from labrack_gateway.audit.log import Audit
from labrack_gateway.auth.authenticator import Authenticator
from labrack_gateway.auth.oidc import IdentityProvider
from labrack_gateway.auth.run_passes import JobProbe, RunPasses
from labrack_gateway.background import Background
from labrack_gateway.catalog.catalog import Catalog
from labrack_gateway.catalog.view import CatalogView
from labrack_gateway.registry import Registry
from labrack_gateway.relay import ClientRequest, Relay
from labrack_gateway.settings import GatewaySettings
from labrack_gateway.stores import open_store
from labrack_gateway.stores.cache import StoreCache
from labrack_gateway.stores.vault import Vault
from labrack_gateway.upstreams.base import Json
from labrack_gateway.upstreams.factory import UpstreamFactory
from labrack_gateway.upstreams.network import HttpPool
from labrack_gateway.upstreams.operation import PartsOpener
from labrack_shared.monitoring.tracing import Tracer
from labrack_shared.workspace.layout import DataFolder

MIN_READ_BYTES = 16 * 10**6
"""However small results must be, a list of tools or an OpenAPI document may be this large."""


class Search(Protocol):
    """Stands before the relay, and answers the two tools of `catalog.search_tools`."""

    async def call_tool(self, incoming: ClientRequest) -> Json: ...

    def prepare(self, view: CatalogView) -> None: ...


class GatewayServices:
    def __init__(
        self,
        settings: GatewaySettings,
        job_has_ended: JobProbe,
        open_parts: PartsOpener,
        search_over: Callable[[Relay], Search],
    ) -> None:
        self.settings = settings
        self.public_url = settings.public_url or _listening_url(settings)
        self.background = Background()
        self._tracer = Tracer("gateway", settings.tracing.url)
        self.audit = Audit(DataFolder(settings.data_dir).audit, self._tracer)

        self._store = open_store(settings)
        self.store_cache = StoreCache(self._store)
        self.vault = Vault(self._store, settings.data_dir)

        max_bytes = max(settings.limits.max_result, MIN_READ_BYTES)
        self._inside = HttpPool(None, max_bytes)
        self._outside = HttpPool(settings.upstream_hosts, max_bytes)

        oidc = settings.oidc
        provider = IdentityProvider(oidc, self._inside, self.background) if oidc else None
        self.authenticator = Authenticator(settings, provider, self.store_cache, self.vault)
        self.factory = UpstreamFactory(
            settings,
            self.public_url,
            self._inside,
            self._outside,
            self.vault,
            self.background,
            open_parts,
        )
        self.catalog = Catalog(settings.discovery, self.background)
        self.registry = Registry(settings, self.store_cache, self.catalog, self.factory)
        self.rate_limit = RateLimit(settings.limits.calls_per_minute)
        self.runs = RunPasses(settings.inner_url or _listening_url(settings), job_has_ended)
        self.pacing = pacing = Pacing()
        self.relay = Relay(settings, self.catalog, self.audit, self.rate_limit, pacing, self.runs)
        self.search = search_over(self.relay)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(self._tracer.close)
            stack.callback(self.audit.close)
            for part in (self._store, self._inside, self._outside, self.background):
                stack.push_async_callback(part.close)
            stack.callback(lambda: self.catalog.configure([], self.catalog.acl))
            stack.callback(self.store_cache.observers.clear)
            self.registry.apply()
            await self.store_cache.poll()
            self.background.start(self.store_cache.follow())
            self.background.start(self.catalog.keep_current())
            self.background.start(self.audit.keep_trimmed(self.settings.audit.keep_days))
            yield

    def waiting_for(self) -> list[str]:
        """What the gateway still lacks to be ready."""
        store = [] if self.store_cache.loaded.is_set() else ["the store"]
        return store + self.catalog.unlisted_built_ins()


def _listening_url(settings: GatewaySettings) -> str:
    host = "127.0.0.1" if settings.host in ("0.0.0.0", "::", "") else settings.host
    return f"http://{f'[{host}]' if ':' in host else host}:{settings.port}"
