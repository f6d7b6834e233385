"""Reading a request's body: within the limits, and with no long step on the event loop."""

from contextlib import AsyncExitStack
from functools import partial

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.types import Message, Receive

from labrack_gateway.access.pacing import Pacing
from labrack_gateway.principal import ADMIN, Principal
from labrack_gateway.routes.paths import MCP
from labrack_shared.errors import LabrackError, LimitExceeded
from labrack_shared.protocol import code_runs, json_limits
from labrack_shared.queues import FairQueue

MAX_BODY_BYTES = 16 * 10**6
MAX_FORM_BYTES = 64_000
FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")
LARGE_AT_ONCE = 4
"""How many of one user's large bodies are in memory before their turn."""
STALL_SECONDS = 60


class Bodies:
    def __init__(self, pacing: Pacing) -> None:
        self._pacing, self._places = pacing, FairQueue(per_user=LARGE_AT_ONCE)

    def when_asked(self, request: HTTPConnection, receive: Receive) -> Receive:
        """For a route, which may take no body or may first check a credential of its own."""
        is_read = False

        async def checked() -> Message:
            nonlocal is_read
            if is_read:
                return await receive()
            is_read = True
            try:
                return {"type": "http.request", "body": await self.read(request, receive)}
            except LabrackError as error:  # FastAPI would call any other error a parsing error.
                raise HTTPException(error.status) from error

        return checked

    async def read(self, request: HTTPConnection, receive: Receive) -> bytes:
        message = await receive()
        chunk: bytes = message.get("body", b"")
        if 0 < len(chunk) <= json_limits.MAX_DIGITS and not message.get("more_body"):
            return chunk  # Too short to pass any limit.
        user: Principal | None = request.scope["state"].get("principal")
        user_id, path = user.caller.user_id if user else "", request.scope["path"]
        is_call = path.startswith((MCP, code_runs.ROUTE))
        is_form = not is_call and request.headers.get("content-type", "").lower().startswith(FORMS)
        # A registration may hold a whole OpenAPI document.
        is_exempt = not is_call and user is not None and ADMIN in user.caller.groups
        limit = json_limits.MAX_MCP_BYTES if path.startswith(MCP) else MAX_BODY_BYTES
        if user is None or (is_form and not is_exempt):
            limit = MAX_FORM_BYTES
        declared = int(request.headers.get("content-length", 0))
        chunks, count = list[bytes](), json_limits.JsonCount()
        async with AsyncExitStack() as stack:
            while message["type"] == "http.request":
                chunks.append(chunk := message.get("body", b""))
                size = count.size + len(chunk)
                if count.size <= MAX_FORM_BYTES < size and declared <= limit:
                    await stack.enter_async_context(self._places.turn(user_id))
                try:
                    json_limits.require_size(max(declared, size), limit)
                    await count.add_slowly(chunk)
                    if not (is_form or is_exempt):
                        count.require_within_limits()
                except LimitExceeded:  # The rest is still read, at a tenth of the cost.
                    cost = count.size + min(declared, 10**8) // 10
                    await self._pacing.wait(f"refused {user_id}", cost)
                    raise
                if not message.get("more_body"):
                    values = min(size if is_form else count.most_values, json_limits.MAX_VALUES)
                    sleep = partial(_sleep_while_connected, receive)
                    await self._pacing.wait(user_id, size, values, count.keys, sleep)
                    return b"".join(chunks)
                message = {"type": "http.disconnect"}
                with anyio.move_on_after(STALL_SECONDS):
                    message = await receive()
        raise ClientDisconnect


async def _sleep_while_connected(receive: Receive, seconds: float) -> None:
    """A write that its client has given up must not land later, over what was written since."""
    with anyio.move_on_after(seconds):
        await receive()  # After the body, only a disconnection can come.
        raise ClientDisconnect
