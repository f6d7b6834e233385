"""`labrack up` and `labrack-gateway`."""

import asyncio
import logging
import signal
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import uvicorn
import uvloop

from labrack_gateway.cli.options import HERE, Installation
from labrack_gateway.cli.running import announced
from labrack_gateway.cli.token import owner_token
from labrack_gateway.cli.welcome import welcome
from labrack_gateway.supervisor import supervised_servers
from labrack_shared.errors import Unavailable
from labrack_shared.monitoring.logs import configure_logging
from labrack_shared.protocol.listening import listen
from labrack_shared.settings import Settings

log = logging.getLogger(__name__)

READY_SECONDS = 120
DRAIN_SECONDS = 3
EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def up(
    *, host: str | None = None, port: int | None = None, installation: Installation = HERE
) -> None:
    """Start the gateway and the three servers, and say how to connect.

    Args:
        host: The address to listen on. The default is 127.0.0.1.
        port: The port to listen on. The default is 8000.
    """
    uvloop.run(_up(installation.settings(host=host, port=port), installation))


async def _up(settings: Settings, installation: Installation) -> None:
    configure_logging("gateway")
    with (
        _until_signalled(),
        listen(settings.host, settings.port) as listener,
        announced(settings.data_dir, local_url(listener)),
    ):
        async with whole_lab(settings, installation.config, listener) as public_url:
            token = None if settings.oidc else owner_token(settings.data_dir)
            print(welcome(public_url, token, installation), flush=True)
            await asyncio.Event().wait()


def gateway(
    *, host: str | None = None, port: int | None = None, installation: Installation = HERE
) -> None:
    """Run the gateway alone, in front of the servers that the `servers` setting names.

    Args:
        host: The address to listen on. The default is 127.0.0.1.
        port: The port to listen on. The default is 8000.
    """
    uvloop.run(_gateway(installation.settings(host=host, port=port)))


async def _gateway(settings: Settings) -> None:
    configure_logging("gateway")
    with _until_signalled(), listen(settings.host, settings.port) as listener:
        async with _serving(settings, listener, wait_for_servers=False) as public_url:
            log.info("Serving %s/mcp", public_url)
            await asyncio.Event().wait()


@asynccontextmanager
async def whole_lab(
    settings: Settings, config: Path | None, listener: socket.socket
) -> AsyncIterator[str]:
    """The servers and the gateway, ready for calls. Gives the public URL."""
    with supervised_servers(settings, config) as servers:
        settings = settings.model_copy(update={"servers": servers})
        async with _serving(settings, listener, wait_for_servers=True) as public_url:
            yield public_url


@asynccontextmanager
async def private_lab(settings: Settings, config: Path | None) -> AsyncIterator[str]:
    """A lab for this process alone: on a free loopback port, with local tokens."""
    configure_logging("gateway")
    logging.getLogger("labrack_gateway").setLevel(logging.WARNING)
    private = {"host": "127.0.0.1", "oidc": None, "public_url": None, "inner_url": None}
    settings = settings.model_copy(update=private)
    with listen(settings.host, 0) as listener:
        async with whole_lab(settings, config, listener) as url:
            yield url


def local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return _url(EVERY_ADDRESS.get(host, host), port)


@asynccontextmanager
async def _serving(
    settings: Settings, listener: socket.socket, *, wait_for_servers: bool
) -> AsyncIterator[str]:
    # Imported only now, while the servers do their own importing.
    from labrack_gateway.app import Gateway

    host = socket.getfqdn() if settings.host in EVERY_ADDRESS else settings.host
    public_url = settings.public_url or _url(host, listener.getsockname()[1])
    urls = {"public_url": public_url, "inner_url": settings.inner_url or local_url(listener)}
    instance = Gateway(settings.model_copy(update=urls))
    config = uvicorn.Config(
        instance.app,
        log_config=None,
        access_log=False,
        ws="none",
        lifespan="off",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    server = _Server(config)
    # The lifespan runs here, so that a failure to start reaches the user as one line.
    async with instance.app.router.lifespan_context(instance.app):
        serving = asyncio.create_task(server.serve([listener]))
        try:
            if wait_for_servers:
                waiting = asyncio.create_task(instance.wait_ready())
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


@contextmanager
def _until_signalled() -> Iterator[None]:
    """Leave the block in good order at Ctrl-C, SIGTERM or a closed terminal."""
    task = asyncio.current_task()
    assert task
    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            task.get_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    with suppress(asyncio.CancelledError):
        yield


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
