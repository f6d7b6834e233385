"""Gateways and upstreams in the test's process, each on a real loopback socket."""

import asyncio
import json
import socket
import time
from contextlib import ExitStack, asynccontextmanager

import httpx2
import toy_server
import uvicorn
from anyio.from_thread import start_blocking_portal
from lxml import html

from labrack_cli.application import build_gateway
from labrack_cli.http_protocol import LimitedHead
from labrack_gateway.auth.local import LocalTokens
from labrack_gateway.settings import GatewaySettings
from labrack_shared.protocol.listening import listen
from labrack_shared.serving import ToolServer
from labrack_shared.workspace import links
from labrack_shared.workspace.workspaces import Workspaces
from labrack_testkit.gateway_user import GatewayUser


class Rig:
    def __init__(self, folder):
        self.folder = folder
        self.data_dir = folder / "data"
        self.stack = ExitStack()

    def __enter__(self):
        # The loop that `labrack up` runs on.
        portal = start_blocking_portal(backend_options={"use_uvloop": True})
        self.portal = self.stack.enter_context(portal)
        return self

    def __exit__(self, *_):
        self.stack.close()

    def serve(self, app, port=0):
        return self.stack.enter_context(Served(self.portal, app, listen("127.0.0.1", port)))

    def built_in(self, **settings):
        """The `servers` setting for a real built-in server, with toy tools and the common ones."""
        server = ToolServer("toy", toy_server, hosts_common_tools=True)
        app = server.http_app(server.settings_class(data_dir=self.data_dir, **settings))
        return {"toy": f"{self.serve(app).url}/mcp"}

    def frozen_url(self):
        """Where connections are taken and never answered."""
        listener = self.stack.enter_context(listen("127.0.0.1", 0))
        return f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"

    def dead_url(self):
        """Where connections are refused. The port is held, so nothing else can come to have it."""
        holder = self.stack.enter_context(socket.socket())
        holder.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{holder.getsockname()[1]}/mcp"

    def settings(self, **settings):
        defaults = {"data_dir": self.data_dir, "outbound": {"allowed_hosts": ["127.0.0.1"]}}
        return GatewaySettings.model_validate(defaults | settings)

    def gateway(self, *, ready=True, port=0, host_name="127.0.0.1", **settings):
        listener = listen("127.0.0.1", port)
        url = f"http://{host_name}:{listener.getsockname()[1]}"
        gateway = build_gateway(self.settings(public_url=url, **settings))
        running = self.stack.enter_context(RunningGateway(self.portal, gateway, listener))
        if ready:
            self.portal.call(asyncio.wait_for, gateway.wait_ready(), 30)
        return running


class Served:
    def __init__(self, portal, app, listener):
        self.portal = portal
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._stack = ExitStack()
        self.keep_open(_serving(app, listener))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._stack.close()

    def keep_open(self, context):
        return self._stack.enter_context(self.portal.wrap_async_context_manager(context))


class RunningGateway(Served):
    def __init__(self, portal, gateway, listener):
        super().__init__(portal, gateway.app, listener)
        self.data_dir, self.pacing = gateway.services.settings.data_dir, gateway.services.pacing
        self.admin = self.http(self.token("root", ["admin"]))

    def token(self, name, groups=("scientists",), seconds=3600):
        return LocalTokens(self.data_dir).issue(name, groups, seconds)

    def http(self, token=None, **options):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        headers |= options.pop("headers", {})
        client = httpx2.Client(
            base_url=self.url, headers=headers, verify=False, timeout=60, **options
        )
        return self._stack.enter_context(client)

    def browser(self, token=None, **headers):
        """A client that keeps cookies and follows redirects; logged in if given a local token."""
        browser = self.http(headers={"accept": "text/html", **headers}, follow_redirects=True)
        if token:
            browser.post("/login", data={"token": token}).raise_for_status()
        return browser

    def user(self, name="alice", groups=("scientists",), *, token=None, headers=None, **options):
        bearer = {"authorization": f"Bearer {token or self.token(name, groups)}"}
        return User(self.url, bearer | (headers or {}), self.portal, self._stack, **options)

    def link(self, caller, action, path, seconds=60):
        """A link's token, signed as a server would, whatever the rules allow its maker."""
        workspaces = Workspaces(GatewaySettings(data_dir=self.data_dir))
        instance = workspaces.open(caller, "write").session.instance
        made = links.new_link(
            action, path, caller, time.time() + seconds, instance=instance, issued=0, token_id=""
        )
        return links.sign_link(self.data_dir, made)

    def try_to_register(self, name, endpoint, *, replace=False, **fields):
        defaults = {"type": "mcp", "allowed_groups": ["scientists"]}
        body = {"name": name, "endpoint": endpoint} | defaults | fields
        return self.admin.post("/v1/admin/tools/register", json=body, params={"replace": replace})

    def register(self, name, endpoint, **fields):
        response = self.try_to_register(name, endpoint, **fields)
        assert response.status_code == 201, response.text
        return response.json()

    def allow(self, name, *groups):
        rule = {"allowed_groups": groups}
        self.admin.put(f"/v1/admin/tools/{name}/acl", json=rule).raise_for_status()

    def refresh(self, **which):
        return self.admin.post("/v1/admin/tools/refresh", json=which).raise_for_status().json()

    def servers(self):
        listed = self.admin.get("/v1/admin/tools/list").raise_for_status().json()
        return {server["name"]: server for server in listed["servers"]}

    def audit(self):
        files = sorted((self.data_dir / "audit").iterdir())
        return [json.loads(line) for file in files for line in file.read_text().splitlines()]


class User(GatewayUser):
    def do(self, method, *arguments, **options):
        """Any method of the MCP client."""
        return self.portal.call(lambda: getattr(self.client, method)(*arguments, **options))

    def start(self, tool, /, **arguments):
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)


def as_drawn(page):
    """The query with which a page's script names the login that the page was drawn for."""
    return {"login": html.fromstring(page.text).body.get("data-login")}


def error_of(response):
    """The status, code and message of an HTTP error."""
    error = response.json()["error"]
    return response.status_code, error["code"], error["message"]


@asynccontextmanager
async def _serving(app, listener):
    """uvicorn without its main loop, whose pauses would be most of a test's time."""
    config = uvicorn.Config(
        app, log_config=None, access_log=False, http=LimitedHead, ws="none", lifespan="on"
    )
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])
    try:
        yield
    finally:
        # As when a process ends: open streams break.
        for listening in server.servers:
            listening.close()
        await asyncio.sleep(0.005)
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        await asyncio.gather(*server.server_state.tasks)
        await server.lifespan.shutdown()
