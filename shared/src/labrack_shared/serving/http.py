"""A server behind the gateway: HTTP for calls that the gateway has signed, and for no others."""

import gc
import os
import signal
import socket
import threading

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from labrack_shared.errors import Unauthenticated
from labrack_shared.protocol.assertions import AssertionVerifier

STOP_SECONDS = 2


class RequireAssertion:
    def __init__(self, app: ASGIApp, verifier: AssertionVerifier) -> None:
        self._app = app
        self._verifier = verifier

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan":
            token = Headers(scope=scope).get("authorization", "").removeprefix("Bearer ")
            if scope["path"] == "/healthz":
                app = JSONResponse({"status": "ok"})
            else:
                try:
                    scope.setdefault("state", {})["assertion"] = self._verifier.verify(token)
                except Unauthenticated as error:
                    app = JSONResponse(error.as_json(), 401, {"WWW-Authenticate": "Bearer"})
        await app(scope, receive, send)


def serve(app: ASGIApp, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        ws="none",
        # Longer than the gateway keeps a connection, so that it never reuses one being closed.
        timeout_keep_alive=600,
        timeout_graceful_shutdown=STOP_SECONDS,
    )
    gc.freeze()  # Otherwise a call that makes many objects waits while all the imports are scanned.
    uvicorn.Server(config).run([listener])


def stop_with_parent() -> None:
    """Stop when stdin closes, as it does however the supervisor ends, SIGKILL included."""

    def watch() -> None:
        while os.read(0, 1024):
            pass
        os.kill(os.getpid(), signal.SIGTERM)
        threading.Event().wait(3 * STOP_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
