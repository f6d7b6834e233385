"""Serving the gateway on a socket, alone or with the built-in servers."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import uvicorn

from labrack_cli.http_protocol import LimitedHead
from labrack_cli.supervisor import supervised_servers
from labrack_gateway.settings import GatewaySettings
from labrack_shared.errors import Unavailable
from labrack_shared.monitoring.logs import configure_logging
from labrack_shared.protocol.listening import listen, prepare_to_serve

READY_SECONDS = 120
DRAIN_SECONDS = 3
EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@asynccontextmanager
async def serving_lab(
    settings: GatewaySettings, config: Path | None, listener: socket.socket
) -> AsyncIterator[str]:
    """The servers and the gateway, ready for calls. Gives the public URL.

    A server that runs apart is not waited for: its tools appear when it answers.
    """
    apart = set(settings.servers)
    with supervised_servers(settings, config) as servers:
        settings = settings.model_copy(update={"servers": servers})
        async with serving_gateway(settings, listener, wait_for_servers=True, but=apart) as url:
            yield url


@asynccontextmanager
async def private_lab(settings: GatewaySettings, config: Path | None) -> AsyncIterator[str]:
    """A lab for this process alone: on a free loopback port, with local tokens."""
    configure_logging("gateway")
    logging.getLogger("labrack_gateway").setLevel(logging.WARNING)
    private = {"host": "127.0.0.1", "oidc": None, "public_url": None, "inner_url": None}
    settings = settings.model_copy(update=private)
    with listen(settings.host, 0) as listener:
        async with serving_lab(settings, config, listener) as url:
            yield url


def local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return _url(EVERY_ADDRESS.get(host, host), port)


@asynccontextmanager
async def serving_gateway(
    settings: GatewaySettings,
    listener: socket.socket,
    *,
    wait_for_servers: bool,
    but: Collection[str] = (),
) -> AsyncIterator[str]:
    # Imported only now, while the servers do their own importing.
    from labrack_cli.application import build_gateway

    host = socket.getfqdn() if settings.host in EVERY_ADDRESS else settings.host
    public_url = settings.public_url or _url(host, listener.getsockname()[1])
    urls = {"public_url": public_url, "inner_url": settings.inner_url or local_url(listener)}
    instance = build_gateway(settings.model_copy(update=urls))
    config = uvicorn.Config(
        instance.app,
        log_config=None,
        access_log=False,
        http=LimitedHead,
        ws="none",
        proxy_headers=False,  # Nothing reads the address or the scheme of a request.
        lifespan="off",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    server = _Server(config)
    prepare_to_serve()
    # The lifespan runs here, so that a failure to start reaches the user as one line.
    async with instance.app.router.lifespan_context(instance.app):
        serving = asyncio.create_task(server.serve([listener]))
        try:
            if wait_for_servers:
                waiting = asyncio.create_task(instance.wait_ready(without=but))
                await asyncio.wait([waiting], timeout=READY_SECONDS)
                if waiting.cancel():
                    raise Unavailable("A server did not start.", "Its log is above.")
            yield public_url
        finally:
            server.should_exit = True
            await serving


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would end the process before the servers are stopped."""
        yield


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
