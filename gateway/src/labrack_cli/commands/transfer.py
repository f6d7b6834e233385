"""`labrack put` and `labrack get`."""

import os
import posixpath
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import httpx2
from rich import progress
from rich.console import Console

from labrack_cli.client import DEFAULT_CLIENT, GatewayClient, raise_for_error
from labrack_cli.terminal import local_file_errors
from labrack_shared import InvalidInput, normal_path
from labrack_shared.paths import split_mount

CHUNK_BYTES = 1 << 20


def put(
    source: Path, path: str | None = None, /, *, gateway: GatewayClient = DEFAULT_CLIENT
) -> None:
    """Upload a file, or a folder with all that it holds, to a session.

    Args:
        source: The file or folder on this machine.
        path: Its path in the session, or a folder ending in /. The default is its own name.
    """
    if path is None or path == "." or path.endswith("/"):
        path = posixpath.join(path or "", source.resolve().name)
    if source.is_dir():
        found = sorted(file for file in source.rglob("*") if file.is_file())
        files = {f"{path}/{file.relative_to(source).as_posix()}": file for file in found}
    else:
        files = {path: source}
    routes = {target: _route(target) for target in files}
    with gateway.http() as http, _bars() as bars:
        for target, file in files.items():
            with local_file_errors(file):
                undo = _upload(http, routes[target], file, bars)
            print(normal_path(target))
            if undo:  # Not on stdout, which scripts read as a list of paths.
                print(undo, file=sys.stderr)


def get(
    path: str, target: Path | None = None, /, *, gateway: GatewayClient = DEFAULT_CLIENT
) -> None:
    """Download a file from a session or a lab folder.

    Args:
        path: Its path in the session, or /lab/NAME/...
        target: The file or folder to save it in. The default is its own name, here.
    """
    route = _route(path)
    if target is None or target.is_dir():
        target = (target or Path()) / split_mount(path)[1][-1]
    partial = target.with_name(f".labrack-{os.getpid()}.part")
    with gateway.http() as http, http.stream("GET", route) as response, _bars() as bars:
        size = raise_for_error(response).headers.get("content-length")
        bar = bars.add_task(target.name, total=int(size) if size else None)
        with local_file_errors(target):
            try:
                with partial.open("wb") as file:
                    for chunk in response.iter_bytes(CHUNK_BYTES):
                        bars.advance(bar, file.write(chunk))
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
    print(target)


def _upload(http: httpx2.Client, route: str, source: Path, bars: progress.Progress) -> str:
    """Gives what the reply says about a file that was replaced."""
    size = source.stat().st_size if source.is_file() else None  # A pipe has none.
    bar = bars.add_task(source.name, total=size)
    with source.open("rb") as file:

        def chunks() -> Iterator[bytes]:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk
                bars.advance(bar, len(chunk))

        headers = {} if size is None else {"content-length": str(size)}
        stored = raise_for_error(http.put(route, content=chunks(), headers=headers)).json()
    bars.remove_task(bar)
    return str(stored.get("undo", ""))


def _route(path: str) -> str:
    if not split_mount(path)[1]:
        raise InvalidInput("Name a file.")
    return f"/v1/files/{quote(normal_path(path))}"


def _bars() -> progress.Progress:
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        disable=not sys.stderr.isatty(),
        redirect_stdout=sys.stdout.isatty(),
        transient=True,
    )
