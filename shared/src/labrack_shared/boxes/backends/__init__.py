"""Ways to confine a process. Each starts a `BoxSpec`, whatever program that names."""

import sys

from labrack_shared.boxes.backends.bubblewrap import Bubblewrap
from labrack_shared.boxes.backends.contract import Backend
from labrack_shared.settings import Sandbox


def backend_for(settings: Sandbox) -> Backend:
    if settings.backend == "bubblewrap" or (settings.backend == "auto" and sys.platform == "linux"):
        return Bubblewrap()
    from labrack_shared.boxes.backends.docker import Docker

    return Docker(settings.docker_url, settings.docker_image, settings.docker_runtime)
