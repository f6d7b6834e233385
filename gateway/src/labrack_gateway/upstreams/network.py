"""The gateway's HTTP client: one pool, with the outbound guard on every hop."""

import asyncio
import socket
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import cached_property, lru_cache
from http.cookies import BaseCookie
from io import BytesIO
from urllib.parse import quote, urlsplit

import aiohttp
import httpx2
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.helpers import is_ip_address
from yarl import URL

from labrack_gateway.upstreams.replies import read_within, too_large
from labrack_shared.errors import InvalidInput, Unavailable
from labrack_shared.outbound import check_host, host_of
from labrack_shared.version import VERSION

MAX_REDIRECTS = 5
ONE_WRITE = 2**20  # A longer body is sent in pieces, so that it does not hold the event loop.
PATH_CHARACTERS = "%/:@!$&'()*+,;="
# Under the 5 s after which uvicorn and Node close theirs: a POST that meets a closing connection
# cannot be sent again, since it may have run.
KEEP_ALIVE_SECONDS = 4
CONNECT_SECONDS = 10
EVENTS = "text/event-stream"
PLACEHOLDER_REQUEST = httpx2.Request("GET", "/")


class HttpPool:
    def __init__(self, allowed_hosts: Sequence[str] | None, max_bytes: int) -> None:
        """`allowed_hosts` is None for labrack's own parts, whose addresses need no guard."""
        self.max_bytes = max_bytes
        self._allowed_hosts = allowed_hosts
        self._checked = lru_cache(1024)(self._check)

    async def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str] | None = None,
        body: bytes | aiohttp.Payload | Mapping[str, str] | None = None,
        *,
        follow: bool = True,
        jar: aiohttp.CookieJar | None = None,
    ) -> aiohttp.ClientResponse:
        """Send a request, and return once the headers of its response are in."""
        target = self._checked(url)
        for _ in range(MAX_REDIRECTS + 1):
            sent = _with_cookies(headers or {}, jar.filter_cookies(target)) if jar else headers
            data = BytesIO(body) if isinstance(body, bytes) and len(body) > ONE_WRITE else body
            response = await self._session.request(
                method, target, headers=sent, data=data, allow_redirects=False
            )
            if jar is not None:
                jar.update_cookies_from_headers(response.headers.getall("set-cookie", ()), target)
            is_redirect = response.status in (301, 302, 303, 307, 308)
            if not (follow and is_redirect and "location" in response.headers):
                return response
            response.release()
            previous, target = target, self.resolve(target, response.headers["location"])
            if response.status == 303:
                method, body = "GET", None
            if target.origin() != previous.origin():
                if body is not None:
                    raise Unavailable(
                        f"{previous.host} redirects to {target.origin()}, "
                        "and a call's arguments are not sent on to another site.",
                        "The administrator must register the new address.",
                    )
                headers = {k: v for k, v in (headers or {}).items() if k.lower() == "accept"}
        raise Unavailable(f"{target.host} redirects more than {MAX_REDIRECTS} times.")

    def resolve(self, base: URL, reference: str) -> URL:
        """The absolute, checked form of a URL that a server gave."""
        try:
            return self._checked(str(base.join(URL(reference))))
        except ValueError:
            raise Unavailable(f"{base.host} gave an address that is not valid.") from None

    async def read(self, response: aiohttp.ClientResponse) -> bytes:
        """The whole body. The response is released."""
        async with response:
            return await read_within(self.max_bytes, response.content.read)

    async def events(
        self, response: aiohttp.ClientResponse
    ) -> AsyncIterator[httpx2.ServerSentEvent]:
        """The server-sent events of a response. aiohttp has no parser for them, httpx2 has."""
        headers, chunks = {"content-type": EVENTS}, response.content.iter_any()
        stream = httpx2.Response(200, headers=headers, content=chunks, request=PLACEHOLDER_REQUEST)
        try:
            async for event in httpx2.EventSource(stream, self.max_bytes):
                yield event
        except httpx2.SSEError:
            raise too_large(self.max_bytes) from None

    async def close(self) -> None:
        if "_session" in vars(self):
            await self._session.close()

    def _check(self, url: str) -> URL:
        host_of(url)
        try:
            # The path keeps its escapes: yarl would undo some that servers give meaning to.
            path = quote(urlsplit(url).path, safe=PATH_CHARACTERS)
            target = URL(url).with_path(path, encoded=True, keep_query=True)
        except ValueError:
            raise InvalidInput("That is not a valid URL.") from None
        # GuardedResolver checks host names, but aiohttp does not pass it IP addresses.
        if self._allowed_hosts is not None and is_ip_address(target.raw_host):
            check_host(target.raw_host or "", self._allowed_hosts)
        return target

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        allowed = self._allowed_hosts
        connector = aiohttp.TCPConnector(
            limit=0,
            keepalive_timeout=KEEP_ALIVE_SECONDS,
            resolver=None if allowed is None else GuardedResolver(allowed),
            ttl_dns_cache=1,
        )
        return aiohttp.ClientSession(
            connector=connector,
            # A cookie set for one user must not go out with another's call.
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"user-agent": f"labrack/{VERSION}"},
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        )


def _with_cookies(headers: Mapping[str, str], cookies: BaseCookie[str]) -> Mapping[str, str]:
    """Not by aiohttp's `cookies`, which would put quotes round a balancer's base64."""
    pairs = [headers.get("cookie"), *(f"{c.key}={c.coded_value}" for c in cookies.values())]
    return {**headers, "cookie": "; ".join(filter(None, pairs))} if cookies else headers


class GuardedResolver(AbstractResolver):
    """Gives aiohttp the addresses that the guard checked, so a name is not looked up twice."""

    def __init__(self, allowed_hosts: Sequence[str]) -> None:
        self._allowed_hosts = allowed_hosts

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in await asyncio.to_thread(check_host, host, self._allowed_hosts)
        ]

    async def close(self) -> None:
        pass
