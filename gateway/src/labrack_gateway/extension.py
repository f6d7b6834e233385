"""How another package serves routes of its own behind the gateway's login."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from fastapi import FastAPI
from starlette.requests import HTTPConnection
from starlette.responses import Response

from labrack_gateway.principal import Principal
from labrack_shared.errors import LabrackError


class Extension(Protocol):
    """A path not named here needs a login, refuses worker tokens and takes only a small body."""

    open_paths: Sequence[str]
    open_prefixes: Sequence[str]
    worker_prefixes: Sequence[str]
    streamed_prefixes: Sequence[str]

    def add_routes(self, api: FastAPI) -> None: ...

    async def run(self) -> None:
        """Its background work, which is cancelled when the gateway stops."""

    async def identify(self, request: HTTPConnection) -> Principal | None:
        """The user of a request that has no bearer token. It is never asked about `/mcp`."""

    async def admit(self, principal: Principal) -> None:
        """Is told of each request's user, and raises if what their token is bound to has ended."""

    def instructions(self, request: HTTPConnection) -> str:
        """What a model is told when its client connects."""

    def error_page(
        self, request: HTTPConnection, error: LabrackError, headers: Mapping[str, str]
    ) -> Response:
        """The answer to a browser whose request failed."""
