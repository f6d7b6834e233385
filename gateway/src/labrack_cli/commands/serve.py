"""`labrack up` and `labrack-gateway`."""

import asyncio
import logging
import shlex
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import uvloop

from labrack_cli.local_lab import claim_data_folder, owner, owner_token
from labrack_cli.options import Installation
from labrack_cli.own_folders import Folders, with_own_folders
from labrack_cli.serving import local_url, serving_gateway, serving_lab
from labrack_gateway.settings import GatewaySettings
from labrack_portal.client_setups import setups
from labrack_shared.errors import InvalidInput
from labrack_shared.monitoring.logs import configure_logging
from labrack_shared.paths import LAB
from labrack_shared.protocol.listening import listen
from labrack_shared.workspace.lab_folders import LabFolders
from labrack_shared.workspace.layout import DataFolder

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ServeOptions(Installation):
    host: str | None = None
    """The address to listen on. The default is 127.0.0.1."""
    port: int | None = None
    """The port to listen on. The default is 8000."""


DEFAULT_OPTIONS = ServeOptions()


def up(*, folders: Folders = (), options: ServeOptions = DEFAULT_OPTIONS) -> None:
    """Start the gateway and the three servers, and say how to connect.

    Args:
        folders: DIR or NAME=DIR, which you alone may read as /lab/NAME. Repeat it for more.
    """
    settings = options.settings(host=options.host, port=options.port)
    if folders and settings.oidc:
        raise InvalidInput(
            "--folder is for one person, and this labrack has an identity provider.",
            "List the folder in files.folders, with the groups that may read it.",
        )
    uvloop.run(_up(with_own_folders(settings, folders), options))


def gateway(*, options: ServeOptions = DEFAULT_OPTIONS) -> None:
    """Run the gateway alone, in front of the servers that the `servers` setting names."""
    uvloop.run(_gateway(options.settings(host=options.host, port=options.port)))


async def _up(settings: GatewaySettings, options: Installation) -> None:
    with _service(settings) as listener, claim_data_folder(settings.data_dir, local_url(listener)):
        async with serving_lab(settings, options.config, listener) as public_url:
            token = None if settings.oidc else owner_token(settings.data_dir)
            print(_welcome(public_url, token, settings, options), flush=True)
            await asyncio.Event().wait()


async def _gateway(settings: GatewaySettings) -> None:
    with _service(settings) as listener:
        async with serving_gateway(settings, listener, wait_for_servers=False) as public_url:
            log.info("Serving %s/mcp", public_url)
            await asyncio.Event().wait()


@contextmanager
def _service(settings: GatewaySettings) -> Iterator[socket.socket]:
    """Log and listen. Leave the block in good order at Ctrl-C, SIGTERM or a closed terminal."""
    configure_logging("gateway")
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, SIGHUP must stay ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            task.get_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    with suppress(asyncio.CancelledError), listen(settings.host, settings.port) as listener:
        yield listener


def _welcome(
    public_url: str, token: str | None, settings: GatewaySettings, options: Installation
) -> str:
    """Without a token, people log in at the identity provider."""
    url = f"{public_url}/mcp"
    labrack = str(Path(sys.executable).with_name("labrack"))
    if token:
        flags = [f"--data-dir={options.data_dir}"] if options.data_dir else []
        flags += [f"--config={options.config}"] if options.config else []
        others = f"A token for a colleague: {shlex.join([labrack, 'token', 'NAME', *flags])}"
    else:
        others = "Each client asks its user to log in."
    lab = LabFolders(settings, owner().groups)
    paragraphs = [
        "\nlabrack is ready.",
        f"  Page:  {public_url}/\n  URL:   {url}" + (f"\n  Token: {token}" if token else ""),
        *([_places(settings, lab)] if token and lab.is_on_own_machine else []),
        *(f"{s.client}, {s.where}:\n{s.text}" for s in setups(url, token, labrack)),
        f"{others}\nCtrl-C stops labrack. Running jobs go on.",
    ]
    return "\n\n".join(paragraphs)


def _places(settings: GatewaySettings, lab: LabFolders) -> str:
    results = DataFolder(settings.data_dir).uploaded_files
    lines = [
        "With this token you can read:",
        *(f"  {LAB}/{name}  {path}" for name, path in lab.configured.items()),
        f"Your results are in {results / owner().mcp_session_id}",
        "Other sessions' are beside it: session_list gives each one's folder_on_disk.",
    ]
    return "\n".join(lines)
