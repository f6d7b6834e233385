"""Reaching a running gateway from the command line."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import httpx2
from cyclopts import Parameter

from labrack_cli.local_lab import owner_token, running_url
from labrack_cli.options import Installation
from labrack_shared.errors import LabrackError, Unauthenticated, Unavailable
from labrack_shared.identity import SESSION_HEADER
from labrack_shared.outbound import host_of

if TYPE_CHECKING:
    from mcp import Client

TIMEOUT = httpx2.Timeout(300, connect=10)


@dataclass(frozen=True, kw_only=True)
class GatewayClient(Installation):
    url: Annotated[str | None, Parameter(env_var="LABRACK_URL")] = None
    """The gateway. The default is the `labrack up` that is using the data folder."""
    token: Annotated[str | None, Parameter(env_var="LABRACK_TOKEN")] = None
    """Your token. Not needed for a `labrack up` whose data folder you can read."""
    session: str | None = None
    """The session to work in."""

    @contextmanager
    def http(self) -> Iterator[httpx2.Client]:
        options = self._client_options()
        with _translating_errors(options["base_url"]), httpx2.Client(**options) as client:
            yield client

    @asynccontextmanager
    async def mcp_transports(self) -> AsyncIterator[Callable[..., Any]]:
        """Makes transports to the MCP endpoint, once the gateway has accepted the token."""
        from mcp.client.streamable_http import streamable_http_client

        options = self._client_options()
        async with httpx2.AsyncClient(**options) as http:
            # The MCP client would report a refused token as just "an error response".
            with _translating_errors(options["base_url"]):
                probe = await http.post("/mcp", json={})
            if probe.status_code in (401, 403, 404):
                raise_for_error(probe)
            url = f"{options['base_url']}/mcp"
            yield partial(streamable_http_client, url, http_client=http, max_sse_event_size=None)

    @asynccontextmanager
    async def mcp(self) -> AsyncIterator["Client"]:
        from mcp import Client

        async with self.mcp_transports() as new_transport, Client(new_transport()) as client:
            yield client

    def _client_options(self) -> dict[str, Any]:
        url, token = self.url, self.token
        if url is not None:
            host_of(url)
            url = url.rstrip("/").removesuffix("/mcp")
        if not url or not token:
            settings = self.settings()
            local = running_url(settings.data_dir)
            url = url or local
            if not url:
                raise Unavailable(
                    f"No labrack is running on {settings.data_dir}.",
                    "Start one with `labrack up`, or pass --url and --token.",
                )
            # A token is made only for our own gateway, and so is never sent to another.
            if not token and url == local and settings.accepts_local_tokens:
                token = owner_token(settings.data_dir)
        if not token or not token.isascii():
            raise Unauthenticated(f"{url} needs a token.", "Pass --token, or set LABRACK_TOKEN.")
        headers = {b"authorization": f"Bearer {token.strip()}".encode()}
        if self.session:
            headers[SESSION_HEADER.encode()] = self.session.strip().encode()
        return {"base_url": url, "headers": headers, "timeout": TIMEOUT}


DEFAULT_CLIENT = GatewayClient()


def raise_for_error(response: httpx2.Response) -> httpx2.Response:
    """The response, or the error that it carries."""
    if response.is_success:
        return response
    response.read()
    try:
        error = LabrackError.from_json(response.json())
    except (ValueError, KeyError, TypeError):
        error = Unavailable(
            f"{response.url.host} answered {response.status_code} {response.reason_phrase}.",
            "Check that the URL is labrack's.",
        )
    raise error


@contextmanager
def _translating_errors(url: str) -> Iterator[None]:
    try:
        yield
    except httpx2.TransportError as error:
        raise Unavailable(
            f"The connection to {url} failed: {str(error) or type(error).__name__}.",
            "Check the URL, and that labrack is running.",
        ) from None
