"""uvicorn's HTTP, which by itself would take a request's address and headers of any size."""

from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from labrack_shared.protocol.joined_writes import JoiningTransport

MAX_HEAD_BYTES = 64_000
MAX_FIELDS = 1000
"""Headers, cookies and parameters of the query together."""
REFUSAL = (
    f"A request's address and headers have at most {MAX_HEAD_BYTES // 1000} KB "
    f"and {MAX_FIELDS:,} fields."
)


class LimitedHead(HttpToolsProtocol):
    """An error in one of the parser's callbacks makes uvicorn answer 400 and hang up."""

    _size = _fields = _unparsed = 0
    _in_head = _in_body = False

    def connection_made(self, transport: Any) -> None:
        joining: Any = JoiningTransport(transport)
        super().connection_made(joining)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._in_head, self._size, self._fields, self._unparsed = True, 0, 0, 0

    def data_received(self, data: bytes) -> None:
        # The parser gathers a header before it tells of it, so an endless one must be caught here.
        is_first = not self._in_body
        super().data_received(data)
        if self._in_head and not self.transport.is_closing():
            # Data that begins with an earlier request's body is not all this one's head.
            self._unparsed += len(data) if is_first or self._unparsed else 1
            if self._unparsed > MAX_HEAD_BYTES:
                self.send_400_response(REFUSAL)

    def on_url(self, url: bytes) -> None:
        self._count(len(url), url.count(b"&"))
        super().on_url(url)

    def on_header(self, name: bytes, value: bytes) -> None:
        self._count(len(name) + len(value), 1 + value.count(b";"))
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        self._in_head, self._in_body = False, True
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._in_body = False
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        is_over = self._size > MAX_HEAD_BYTES or self._fields > MAX_FIELDS
        super().send_400_response(REFUSAL if is_over else msg)

    def _count(self, size: int, fields: int) -> None:
        self._size += size
        self._fields += fields
        if self._size > MAX_HEAD_BYTES or self._fields > MAX_FIELDS:
            raise ValueError(REFUSAL)
