"""Gives the session's packages to the sandbox's Python, also where a command or code starts it."""

import importlib
import os
import site
import sys

ENVIRONMENT = "/environment/"


def activate() -> None:
    """PyPI's packages go before the sandbox's own, and conda's after them."""
    if os.environ.setdefault("SANDBOX_PYTHON_PREFIX", sys.prefix) != sys.prefix:
        return  # Another Python, such as conda's, for which they were not chosen.
    python = f"python{sys.version_info[0]}.{sys.version_info[1]}"
    sys.path[:] = [entry for entry in sys.path if not entry.startswith(ENVIRONMENT)]
    if pypi := os.environ.get("PYPI_PREFIX"):
        own = (at for at, entry in enumerate(sys.path) if entry.endswith("-packages"))
        sys.path.insert(next(own, len(sys.path)), f"{pypi}/{python}")
        site.addsitedir(f"{pypi}/{python}")
    if conda := os.environ.get("CONDA_PREFIX"):
        site.addsitedir(f"{conda}/lib/{python}/site-packages")
    importlib.invalidate_caches()


activate()
