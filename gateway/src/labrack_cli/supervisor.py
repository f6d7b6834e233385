"""Running the built-in servers as child processes, for `labrack up`."""

import importlib.util
import json
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from labrack_gateway.settings import GatewaySettings
from labrack_shared.errors import ConfigError
from labrack_shared.protocol.listening import listen
from labrack_shared.settings.loading import config_file, variable_for

log = logging.getLogger(__name__)

STOP_SECONDS = 8
# A server that lived this long had started properly, so it is started again at once.
STEADY_SECONDS = 10
MAX_PAUSE_SECONDS = 10


def local_servers(settings: GatewaySettings) -> list[str]:
    """The built-in servers that run on this machine: those that `servers` gives no URL for."""
    return [name for name in ("research", "hpc", "sandbox") if name not in settings.servers]


def server_command(name: str, settings: GatewaySettings, config: Path | None) -> list[str]:
    # A container image has the other servers' settings, but not the servers.
    if not all(map(importlib.util.find_spec, (f"labrack_{name}", f"labrack_{name}.server"))):
        raise ConfigError(
            f"The {name} server is not installed here.",
            f"Install labrack-{name}, or give its URL in the `servers` setting.",
        )
    command = [sys.executable, "-P", "-m", f"labrack_{name}", f"--data-dir={settings.data_dir}"]
    return command + ([f"--config={file}"] if (file := config_file(config)) else [])


class SupervisedServer:
    """One server, started again whenever it ends.

    We hold its listening socket, so its URL never changes and calls wait out a restart. It stops
    when the pipe to its stdin closes, so it cannot outlive us however we end.
    """

    def __init__(self, name: str, command: Sequence[str], **variables: str) -> None:
        self.name = name
        self._env = {k: v for k, v in os.environ.items() if k != "LABRACK_TOKEN"} | variables
        self._listener = listen("127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/mcp"
        self._command = [*command, f"--supervised-fd={self._listener.fileno()}"]
        # One pipe for all its starts, so that a start just after `ask_to_stop` stops too.
        self._stdin, self._stdin_writer = os.pipe()
        self._stopping = threading.Event()
        self._process = self._spawn()
        self._watcher = threading.Thread(target=self._keep_running, daemon=True)
        self._watcher.start()

    def ask_to_stop(self) -> None:
        self._stopping.set()
        os.close(self._stdin_writer)

    def wait_stopped(self) -> None:
        self._watcher.join(STOP_SECONDS)
        if self._watcher.is_alive():
            self._kill_group()
            self._watcher.join()
        self._listener.close()
        os.close(self._stdin)

    def _spawn(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            self._command,
            stdin=self._stdin,
            stdout=sys.stderr,
            pass_fds=[self._listener.fileno()],
            env=self._env,
            start_new_session=True,
        )

    def _keep_running(self) -> None:
        self._wait_for_end()
        pause = 0.0
        while not self._stopping.wait(pause):
            began = time.monotonic()
            try:
                self._process = self._spawn()
                self._wait_for_end()
            except OSError as error:  # The cause, such as a lack of memory, may persist.
                log.warning("The %s server could not be started: %s", self.name, error)
            was_steady = time.monotonic() - began > STEADY_SECONDS
            pause = 0 if was_steady else min(2 * pause + 0.1, MAX_PAUSE_SECONDS)

    def _wait_for_end(self) -> None:
        code = self._process.wait()
        self._kill_group()  # Jobs have groups of their own, and go on.
        if not self._stopping.is_set():
            log.warning("The %s server ended with status %s; starting it again", self.name, code)

    def _kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)


@contextmanager
def supervised_servers(settings: GatewaySettings, config: Path | None) -> Iterator[dict[str, str]]:
    """The URL of every built-in server, with the local ones started."""
    commands = {name: server_command(name, settings, config) for name in local_servers(settings)}
    # Those of --folder are in no settings file.
    folders = json.dumps([folder.model_dump(mode="json") for folder in settings.files.folders])
    variables = {variable_for("files.folders"): folders}
    with ExitStack() as stack:
        servers = [SupervisedServer(name, words, **variables) for name, words in commands.items()]
        for server in servers:
            stack.callback(server.wait_stopped)
        for server in servers:
            stack.callback(server.ask_to_stop)
        yield {server.name: server.url for server in servers} | settings.servers
