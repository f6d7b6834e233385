"""One call's conversation with one service: its cache, its errors and where its facts came from."""

import json
import logging
import math
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree.ElementTree import ParseError

from requests import Response

from labrack_research.net.pace import Pace
from labrack_research.net.transport import Peer, Transport, raise_for_outage, reaching
from labrack_shared.call import Call
from labrack_shared.errors import InvalidInput, Unavailable
from labrack_shared.formatting import shorten, timestamp

log = logging.getLogger(__name__)

# What reading a reply of another shape than the documented one raises.
MISREAD = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, ParseError)


class Service:
    """Get one from `connect`, which turns a failure to read its replies into an error."""

    def __init__(
        self,
        call: Call,
        name: str,
        url: str,
        gap: float,
        *,
        complaint: Callable[[Any], str] | None = None,
        cached: bool = True,
        repeatable: bool = True,
    ) -> None:
        """`complaint` finds the reason in the JSON of a 400."""
        from requests_cache import CachedSession

        self.call, self.name, self.url = call, name, url
        self.pace = Pace(call, name, gap)
        self.release: str | None = None
        self._complaint = complaint
        self._oldest = math.inf
        self._last_key: str | None = None
        seconds = call.settings.services.cache_seconds
        self._cached = cached and seconds > 0
        # A cache for the whole lab would show, by `fetched_at`, what others had asked for.
        self._session = CachedSession(
            call.session.temporary("replies") / "1.sqlite",
            backend="sqlite" if self._cached else "memory",
            expire_after=seconds,
            allowable_methods=("GET", "POST"),
            busy_timeout=30_000,
        )
        Transport(call, Peer(name, url, self.pace, repeatable)).serve(self._session)

    def request(
        self, path: str, *, also: Collection[int] = (), fresh: bool = False, **options: Any
    ) -> Response:
        """A reply with status 200 or one of `also`. With `data` or `json` it is a POST."""
        url = path if path.startswith(("http://", "https://")) else self.url + path
        method = "POST" if options.keys() & {"data", "json"} else "GET"
        self._session.settings.disabled = fresh or not self._cached
        with reaching(self.name):
            response = self._session.request(method, url, **options)
        self._last_key = response.cache_key
        if self._cached and not fresh:
            self._oldest = min(self._oldest, response.created_at.timestamp())
        if response.status_code == 200 or response.status_code in also:
            return response
        raise_for_outage(response, self.name)
        if response.status_code in (400, 422) and self._complaint:
            try:
                reason = self._complaint(json.loads(response.content))
            except MISREAD:
                reason = response.text
            raise InvalidInput(f"{self.name} refused the request: {shorten(reason, 500)}")
        raise Unavailable(f"{self.name} answered HTTP {response.status_code}.")

    def json(self, path: str, **options: Any) -> Any:
        return self.request(path, **options).json()

    def local(self, link: str, public_url: str) -> str:
        """A link in a reply, kept on the configured mirror where it names the public service."""
        on_public = link.startswith(f"{public_url}/")
        return self.url + link.removeprefix(public_url) if on_public else link

    def provenance(self) -> dict[str, Any]:
        release = {"release": self.release} if self.release else {}
        fetched = timestamp(min(self._oldest, time.time()))
        return {"source": self.name, "fetched_at": fetched, **release}

    def forget_last(self) -> None:
        """Keep the last reply out of the cache: it had status 200, but it was no answer."""
        if self._last_key:
            self._session.cache.delete(self._last_key)

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except MISREAD as error:
            log.error("Unexpected reply from %s", self.name, exc_info=error)
            self.forget_last()
            raise Unavailable(
                f"{self.name} sent a reply in a form that labrack does not know.",
                "Try again later; if it persists, the service has changed: tell the administrator.",
            ) from None

    def close(self) -> None:
        self._session.close()  # type: ignore[no-untyped-call]


@contextmanager
def connect(call: Call, name: str, url: str, gap: float, **options: Any) -> Iterator[Service]:
    service = Service(call, name, url, gap, **options)
    try:
        with service.reading():
            yield service
    finally:
        service.close()
