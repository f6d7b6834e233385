"""`labrack up` and `labrack-gateway`."""

import asyncio
import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvloop

from labrack_cli.local_tokens import owner_token
from labrack_cli.options import DEFAULT_INSTALLATION, Installation
from labrack_cli.running_lab import claim_data_folder
from labrack_cli.serving import local_url, serving_gateway, serving_lab
from labrack_cli.welcome import welcome
from labrack_gateway.settings import GatewaySettings
from labrack_shared.monitoring.logs import configure_logging
from labrack_shared.protocol.listening import listen

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def up(
    *,
    host: str | None = None,
    port: int | None = None,
    installation: Installation = DEFAULT_INSTALLATION,
) -> None:
    """Start the gateway and the three servers, and say how to connect.

    Args:
        host: The address to listen on. The default is 127.0.0.1.
        port: The port to listen on. The default is 8000.
    """
    uvloop.run(_up(installation.settings(host=host, port=port), installation))


async def _up(settings: GatewaySettings, installation: Installation) -> None:
    configure_logging("gateway")
    with (
        _until_signalled(),
        listen(settings.host, settings.port) as listener,
        claim_data_folder(settings.data_dir, local_url(listener)),
    ):
        async with serving_lab(settings, installation.config, listener) as public_url:
            token = None if settings.oidc else owner_token(settings.data_dir)
            print(welcome(public_url, token, installation), flush=True)
            await asyncio.Event().wait()


def gateway(
    *,
    host: str | None = None,
    port: int | None = None,
    installation: Installation = DEFAULT_INSTALLATION,
) -> None:
    """Run the gateway alone, in front of the servers that the `servers` setting names.

    Args:
        host: The address to listen on. The default is 127.0.0.1.
        port: The port to listen on. The default is 8000.
    """
    uvloop.run(_gateway(installation.settings(host=host, port=port)))


async def _gateway(settings: GatewaySettings) -> None:
    configure_logging("gateway")
    with _until_signalled(), listen(settings.host, settings.port) as listener:
        async with serving_gateway(settings, listener, wait_for_servers=False) as public_url:
            log.info("Serving %s/mcp", public_url)
            await asyncio.Event().wait()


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
