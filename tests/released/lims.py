"""A test double of a lab's own service: a REST API, an MCP server and an authorization server.

It keeps nothing between runs, so it accepts the tokens that it gave to `write.py`.
"""

import errno
import socket
import threading
import time
from contextlib import contextmanager
from urllib.parse import urlencode

import uvicorn
from fastmcp import FastMCP
from starlette.responses import JSONResponse, RedirectResponse, Response

# A stored account is encrypted together with its server's URL, so the port cannot change.
PORT = 18731
URL = f"http://127.0.0.1:{PORT}"
CLIENT_ID = "synthetic-client"
FIRST_TOKEN, REFRESH_TOKEN, NEXT_TOKEN = "synthetic-first", "synthetic-refresh", "synthetic-next"

# What a gateway needs in order to use it, and the command of the `stdio` registration.
CONFIG = {
    "outbound": {"allowed_hosts": ["127.0.0.1"]},
    "stdio": {"allowed_commands": ["/usr/bin/printenv"]},
}
SECRETS = {"TOOL_LIMS_KEY": "synthetic-api-key", "TOOL_LICENCE": "synthetic-licence"}


class Lims:
    def __init__(self):
        self.accepted_token = FIRST_TOKEN
        self.last_headers = {}
        server = FastMCP("lims")
        server.tool(self.double)
        for path, method, answer in (
            ("/plates/{plate}", "GET", self.plate),
            ("/notebook", "POST", self.notebook),
            ("/about-notebook", "GET", self.about_notebook),
            ("/.well-known/oauth-authorization-server", "GET", self.about_authorization),
            ("/register", "POST", self.register),
            ("/authorize", "GET", self.authorize),
            ("/token", "POST", self.token),
        ):
            server.custom_route(path, [method])(answer)
        self.app = server.http_app("/mcp", stateless_http=True, json_response=True)

    def double(self, number: int) -> dict[str, int]:
        return {"doubled": 2 * number}

    async def plate(self, request):
        self.last_headers = dict(request.headers)
        return JSONResponse({"plate": request.path_params["plate"]})

    async def notebook(self, request):
        if request.headers.get("authorization") == f"Bearer {self.accepted_token}":
            return JSONResponse({"pages": 3})
        challenge = f'Bearer resource_metadata="{URL}/about-notebook"'
        return Response(None, 401, {"www-authenticate": challenge})

    async def about_notebook(self, request):
        return JSONResponse({"resource": f"{URL}/notebook", "authorization_servers": [URL]})

    async def about_authorization(self, request):
        return JSONResponse(
            {
                "issuer": URL,
                "registration_endpoint": f"{URL}/register",
                "authorization_endpoint": f"{URL}/authorize",
                "token_endpoint": f"{URL}/token",
                "response_types_supported": ["code"],
                "grant_types_supported": ["authorization_code", "refresh_token"],
                "code_challenge_methods_supported": ["S256"],
                "token_endpoint_auth_methods_supported": ["none"],
            }
        )

    async def register(self, request):
        client = {"client_id": CLIENT_ID, "token_endpoint_auth_method": "none"}
        return JSONResponse(await request.json() | client, 201)

    async def authorize(self, request):
        answer = urlencode({"code": "synthetic-code", "state": request.query_params["state"]})
        return RedirectResponse(f"{request.query_params['redirect_uri']}?{answer}", 303)

    async def token(self, request):
        form = await request.form()
        if form["grant_type"] == "authorization_code":
            token = FIRST_TOKEN
        elif (form.get("refresh_token"), form.get("client_id")) == (REFRESH_TOKEN, CLIENT_ID):
            token = NEXT_TOKEN
        else:
            return JSONResponse({"error": "invalid_grant"}, 400)
        tokens = {"access_token": token, "refresh_token": REFRESH_TOKEN}
        return JSONResponse({"token_type": "Bearer", **tokens})


@contextmanager
def running_lims():
    lims = Lims()
    server = uvicorn.Server(uvicorn.Config(lims.app, log_config=None, ws="none"))
    with _listen() as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield lims
        finally:
            server.should_exit = True
            thread.join()


def _listen():
    """Another run of these tests on this machine may hold the port, so wait for it."""
    deadline = time.monotonic() + 200
    while True:
        try:
            return socket.create_server(("127.0.0.1", PORT))
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                raise
            time.sleep(0.5)
