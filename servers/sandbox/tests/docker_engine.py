"""A real Docker engine in its own network namespace, with the images of scripts/heavy/images.sh.

In a test, import the `docker_engine` fixture and mark it `heavy` and `xdist_group("docker")`.
From a shell, as root, `python docker_engine.py COMMAND...` runs a command beside the engine.
"""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import docker
import pytest

STORE = Path(__file__).parents[3] / ".cache" / "docker"
BASE_IMAGE = "labrack-test/base"
"""Debian with Python, R and bubblewrap."""
RUNTIME_IMAGE = "labrack-test/runtime"
"""deploy/sandbox/Dockerfile, built on it."""


class Engine:
    """Images last from one run to the next. A second `Engine` waits for the first to stop."""

    def __enter__(self):
        assert os.geteuid() == 0, "A Docker engine needs root."
        assert shutil.which("dockerd"), "Run scripts/heavy/docker.sh first."
        with ExitStack() as stack:
            STORE.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context((STORE / "lock").open("w")), fcntl.LOCK_EX)
            # Not in the store: a socket's path has at most 108 bytes.
            self._run = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/run")))
            self.url = f"unix://{self._run}/docker.sock"
            self.env = {**os.environ, "DOCKER_HOST": self.url, "DOCKER_BUILDKIT": "0"}
            self._start()
            stack.callback(self._stop)
            self.client = docker.DockerClient(self.url, version="1.41", timeout=300)
            stack.callback(self.client.close)
            self._wait()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    @property
    def in_network(self):
        """The start of a command that can reach the containers' published ports."""
        return ["nsenter", f"--net=/proc/{self.process.pid}/ns/net"]

    def _start(self):
        settings = {
            "data-root": str(STORE.resolve() / "data"),
            "exec-root": str(self._run / "exec"),
            "pidfile": str(self._run / "pid"),
            "hosts": [self.url],
            "dns": ["127.0.0.1"],
            "shutdown-timeout": 2,
            "runtimes": {"runsc": {"path": "runsc", "runtimeArgs": ["--network=none"]}},
        }
        (self._run / "daemon.json").write_text(json.dumps(settings))
        # Its mounts go with its mount namespace, and it stops if the tests are killed.
        apart = [
            "unshare",
            "--net",
            "--mount",
            "--propagation=slave",
            "setpriv",
            "--pdeathsig=TERM",
        ]
        start = 'ip link set lo up && exec dockerd --config-file "$0"'
        with (STORE / "log").open("w") as log:
            self.process = subprocess.Popen(
                [*apart, "sh", "-c", start, self._run / "daemon.json"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _wait(self):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline and self.process.poll() is None:
            if (self._run / "docker.sock").exists():
                with suppress(OSError):
                    return self.client.ping()
            time.sleep(0.1)
        raise AssertionError(f"The engine did not start:\n{(STORE / 'log').read_text()}")

    def _stop(self):
        self.process.terminate()
        self.process.wait(120)


RUNNING = pytest.StashKey[Engine]()


@pytest.fixture(scope="session")
def docker_engine(pytestconfig):
    # Each module that imports this gets a fixture of its own, and all must share one engine.
    if RUNNING not in pytestconfig.stash:
        pytestconfig.stash[RUNNING] = engine = Engine().__enter__()
        pytestconfig.add_cleanup(engine.__exit__)
    engine = pytestconfig.stash[RUNNING]
    assert engine.client.images.list(RUNTIME_IMAGE), "Run scripts/heavy/images.sh first."
    return engine


if __name__ == "__main__":
    with Engine() as engine:
        sys.exit(subprocess.run(sys.argv[1:], env=engine.env).returncode)
