"""A real `labrack up` on loopback, for tests and benchmarks that go through the gateway.

with Lab(folder, {"discovery": {"ttl_seconds": 1}}) as lab:
    alice = lab.user("alice")
    alice.put("a.txt", b"...")
    alice.call("file_read", path="a.txt")
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import httpx2
import psutil
from anyio.from_thread import start_blocking_portal

from labrack_gateway.auth.local import LocalTokens
from labrack_research.settings import ResearchSettings
from labrack_shared import Section
from labrack_shared.identity import SESSION_HEADER, TEAM_HEADER
from labrack_testkit.gateway_user import GatewayUser

BIN = Path(sys.executable).parent
# Nothing listens here, so a test that forgets to name a service reaches no real one.
NOWHERE = "http://127.0.0.1:9"
SERVICES = [
    f"{section}_{key}".upper()
    for section, values in ResearchSettings()
    if isinstance(values, Section)
    for key, default in values
    if str(default).startswith("https://") and key.endswith("url")
]


def environment(**extra):
    kept = {key: value for key, value in os.environ.items() if not key.startswith("LABRACK_")}
    services = {f"LABRACK_{name}": NOWHERE for name in (*SERVICES, "SEARXNG_URL")}
    return kept | services | extra


class Lab:
    """`config` is the content of labrack.yaml. `command=["labrack-gateway"]` starts no servers."""

    ready_path = "/readyz"

    def __init__(self, folder, config=None, *, env=None, port=0, command=("labrack", "up")):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data_dir = self.folder / "data"
        self.log_file = self.folder / "labrack.log"
        self.env = environment(**env or {})
        self.port = port
        self._command = [str(BIN / command[0]), *command[1:]]
        self._stack = ExitStack()
        # No embedding model is downloaded unless the test has a `documents` block of its own.
        no_registry = {"indexes": [NOWHERE], "channels": [NOWHERE]}
        config = {"documents": {"model": "none"}, "packages": no_registry, **(config or {})}
        (self.folder / "labrack.yaml").write_text(json.dumps(config))

    def __enter__(self):
        self.start()
        self._stack.callback(self.stop)
        self.portal = self._stack.enter_context(start_blocking_portal())
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start(self):
        """Start it, on the port that it had before if it has run already."""
        self.port = self.port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        with self.log_file.open("a") as log, (self.folder / "printed.txt").open("w") as printed:
            self.process = subprocess.Popen(
                [*self._command, "--port", str(self.port)],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=log,
            )
        with httpx2.Client(verify=False) as http:
            for _ in range(2400):
                assert self.process.poll() is None, self.log_file.read_text()
                try:
                    if http.get(self.url + self.ready_path).status_code == 200:
                        return
                except httpx2.TransportError:
                    pass
                time.sleep(0.05)
        self.stop()
        raise AssertionError(f"Not ready:\n{self.log_file.read_text()}")

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    @property
    def printed(self):
        return (self.folder / "printed.txt").read_text()

    def servers(self):
        """The server processes, by name."""
        return {
            word.removeprefix("labrack_"): child
            for child in psutil.Process(self.process.pid).children()
            for word in _command_line(child)
            if word.startswith("labrack_")
        }

    def token(self, name, groups=("scientists",)):
        return LocalTokens(self.data_dir).issue(name, list(groups), 3600)

    def user(self, name="alice", groups=("scientists",), *, session=None, team=None, **options):
        """`token=` replaces the local token, and `mode="legacy"` speaks an earlier revision."""
        headers = {
            "authorization": f"Bearer {options.pop('token', '') or self.token(name, groups)}"
        }
        headers |= {k: v for k, v in ((SESSION_HEADER, session), (TEAM_HEADER, team)) if v}
        return GatewayUser(self.url, headers, self.portal, self._stack, **options)

    def run(self, *arguments, **options):
        """Run a `labrack` command in the lab's folder."""
        options = {"cwd": self.folder, "env": self.env, "timeout": 120, **options}
        return subprocess.run(
            [BIN / "labrack", *arguments], capture_output=True, text=True, **options
        )

    def keep_open(self, context):
        return self._stack.enter_context(self.portal.wrap_async_context_manager(context))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _command_line(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []
