"""Ways to confine a process. Each starts a `BoxSpec`, whatever program that names."""

import sys

from labrack_sandbox.backends.bubblewrap import Bubblewrap
from labrack_sandbox.backends.contract import Backend
from labrack_sandbox.settings import Sandbox


def backend_for(settings: Sandbox) -> Backend:
    if settings.backend == "bubblewrap" or (settings.backend == "auto" and sys.platform == "linux"):
        return Bubblewrap()
    from labrack_sandbox.backends.docker import Docker

    return Docker(settings.docker_url, settings.docker_image, settings.docker_runtime)
