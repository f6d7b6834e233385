"""Gives the session's packages to the sandbox's Python, also where a command or code starts it."""

import atexit
import importlib
import os
import site
import sys
from contextlib import suppress

ENVIRONMENT = "/environment/"
SYSTEM_LIBRARIES = ("libgcc_s.so.1", "libstdc++.so.6", "libcrypto.so.3", "libssl.so.3")
"""A process gets one copy of each, and conda's packages need conda's newer one."""


def activate() -> None:
    """PyPI's packages go before the sandbox's own, and conda's after them."""
    python = f"python{sys.version_info[0]}.{sys.version_info[1]}"
    sys.path[:] = [entry for entry in sys.path if not entry.startswith(ENVIRONMENT)]
    if pypi := os.environ.get("PYPI_PREFIX"):
        own = (at for at, entry in enumerate(sys.path) if entry.endswith("-packages"))
        sys.path.insert(next(own, len(sys.path)), f"{pypi}/{python}")
        site.addsitedir(f"{pypi}/{python}")
    conda = os.environ.get("CONDA_PREFIX")
    if conda and os.path.isdir(packages := f"{conda}/lib/{python}/site-packages"):
        for name in SYSTEM_LIBRARIES:
            with suppress(OSError):  # conda has none, or the system's is loaded already.
                importlib.import_module("ctypes").CDLL(f"{conda}/lib/{name}")
        site.addsitedir(packages)
    importlib.invalidate_caches()


# Not for another Python, such as conda's, for which the packages were not chosen.
if os.path.dirname(sys.executable) == os.environ.get("SANDBOX_PYTHON_FOLDER"):
    activate()
    atexit.register(importlib.import_module("labrack_packages").report_at_exit)
