"""uvicorn writes a reply's headers and its body apart, which wakes the reader twice."""

import asyncio
from typing import Any

from uvicorn.protocols.http.auto import AutoHTTPProtocol

STATUS_LINE = b"HTTP/1.1 200 "
MAX_JOINED = 2**16


class JoiningTransport:
    """Holds headers back until the next write, or the event loop's next turn."""

    def __init__(self, transport: Any) -> None:
        self._transport, self._held = transport, b""
        self._loop = asyncio.get_running_loop()
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if len(data) > MAX_JOINED:
            self._flush()
        elif self._held:
            data, self._held = self._held + data, b""
        elif data.startswith(STATUS_LINE):
            self._held = data
            self._loop.call_soon(self._flush)
            return
        self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def _flush(self) -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.write(held)


class JoinedWrites(AutoHTTPProtocol):  # type: ignore[valid-type, misc]
    def connection_made(self, transport: Any) -> None:
        super().connection_made(JoiningTransport(transport))
