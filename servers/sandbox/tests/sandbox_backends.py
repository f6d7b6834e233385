"""The backends as test parameters, and sandbox servers on them."""

import uuid

import psutil
import pytest
from docker_engine import RUNTIME_IMAGE

from labrack_sandbox.server import server
from labrack_shared.testing import Harness, eventually

IN_DOCKER = (pytest.mark.heavy, pytest.mark.xdist_group("docker"))
BACKENDS = [
    # Root starts a box through a second bwrap, as another user, who must own the session's files.
    pytest.param("bubblewrap", marks=(pytest.mark.as_root, pytest.mark.xdist_group("bubblewrap"))),
    pytest.param("docker", marks=IN_DOCKER),
]


def sandbox_settings(request, backend):
    if backend == "bubblewrap":
        return {"backend": "bubblewrap"}
    engine = request.getfixturevalue("docker_engine")
    return {"backend": "docker", "docker_url": engine.url, "docker_image": RUNTIME_IMAGE}


def harness(folder, sandbox, **settings):
    return Harness(server, data_dir=folder / "data", sandbox=sandbox, **settings)


def new_user(running):
    """A user whom no other test of this server shares."""
    return running.user(uuid.uuid4().hex)


def python(user, code, **options):
    return user.result("run_python", code=code, **options)


def r(user, code, **options):
    return user.result("run_r", code=code, **options)


class BackgroundProcess:
    """A background process of the sandbox's that the test can find from outside."""

    def __init__(self):
        self._seconds = f"120.{uuid.uuid4().int % 10**9}"
        self.code = (
            f"import subprocess\nsubprocess.Popen(['sleep', '{self._seconds}'], "
            "start_new_session=True)"
        )

    def alive(self):
        commands = (process.info["cmdline"] for process in psutil.process_iter(["cmdline"]))
        return ["sleep", self._seconds] in commands

    def start(self, user):
        python(user, self.code)
        eventually(self.alive)
        return self

    def wait_for_end(self):
        assert eventually(lambda: not self.alive())
