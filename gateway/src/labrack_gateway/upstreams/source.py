"""An upstream as the catalogue knows it: its name, its tools' prefix and its time-out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

import aiohttp
import anyio

from labrack_gateway.principal import Principal
from labrack_gateway.settings import ListingMode
from labrack_gateway.upstreams.base import Outage, Unreachable, Upstream
from labrack_shared.errors import TimedOut, Unavailable

Origin = Literal["built_in", "configured", "registered"]
Asked = Literal["call", "listing"]


@dataclass(eq=False)
class ToolSource:
    name: str
    origin: Origin
    upstream: Upstream
    timeout: float
    prefix: str = ""
    per_user: bool = False
    """Whether what it offers depends on who asks."""
    sees_token: bool = False
    """Whether it is shown the caller's own token."""
    listing: ListingMode = "always"
    description: str = ""
    on_outcome: Callable[[Asked, Principal | None, Exception | None], None] = lambda *_: None
    """Is told how each request ended. The portal keeps the upstream's health by it."""
    _in_flight: set[anyio.CancelScope] = field(default_factory=set, init=False)
    _closed: bool = field(default=False, init=False)

    @property
    def stem(self) -> str:
        """What all its tools' names start with."""
        return f"{self.prefix}_" if self.prefix else ""

    def secrets_for(self, principal: Principal | None) -> Sequence[str]:
        """What to hide in its replies. A worker must not learn its user's own, wider token."""
        if self.sees_token and principal and principal.is_worker and principal.bearer:
            return [*self.upstream.secrets, principal.bearer]
        return self.upstream.secrets

    @contextmanager
    def deadline(
        self, principal: Principal | None, task: str, seconds: float
    ) -> Iterator[anyio.CancelScope]:
        """Limit the time of a request, and name this upstream in whatever goes wrong."""
        try:
            with anyio.move_on_after(seconds) as scope:
                self._in_flight.add(scope)
                yield scope
        except aiohttp.ClientError as error:
            raise _outage(self.name, error) from None
        finally:
            self._in_flight.discard(scope)
        if scope.cancelled_caught:
            if self._closed:
                raise Unavailable(f"The server {self.name} was removed before it answered.")
            self.upstream.reset(principal)
            raise TimedOut(
                f"The server {self.name} timed out: it did not {task} within {seconds:g} s.",
                "It may still have done the work. Try again later, or with less.",
            )

    def close(self) -> None:
        """End its requests, connections and processes."""
        self._closed = True
        for scope in self._in_flight:
            scope.cancel()
        self.upstream.close()


def _outage(name: str, error: aiohttp.ClientError) -> Outage:
    """Not with the error's own text: it may quote a URL, with an API key in it."""
    if isinstance(error, aiohttp.ClientSSLError):
        return Unreachable(f"The server {name} has no TLS certificate that the gateway trusts.")
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return Unreachable(f"The server {name} cannot be reached.")
    return Outage(f"The server {name} broke off the connection.")
