"""The packages that a session has installed, in its folder `environment/`.

    environment.json    what is installed now
    layers/NAME/        all PyPI packages, or all conda ones; boxes see it as /environment/NAME
    locks/NAME          held by each box that uses the layer

A layer never changes. An install makes a new one and then replaces the record, so it happens whole
or not at all, and running code keeps the files that it started with.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel

from labrack_shared.storage.confine import remove_tree
from labrack_shared.storage.records import locked, read_record, write_record
from labrack_shared.workspace.running_work import RunningWork

MOUNT = "/environment"
POLL_SECONDS = 0.1


class Layer(BaseModel):
    name: str
    requested: dict[str, str]
    """What the user asked for, by each package's name."""
    versions: dict[str, str] = {}
    """Of every package in it."""

    @property
    def prefix(self) -> str:
        """Its path in a box."""
        return f"{MOUNT}/{self.name}"


class PypiLayer(Layer):
    """A session's packages from PyPI, without those that the sandbox has at the same version."""

    python: str
    """The version that it is for, such as 3.11."""
    stack: dict[str, str]
    """The versions of the sandbox's own packages, beside which it was resolved."""

    @property
    def chosen(self) -> dict[str, str]:
        """The versions of its own packages, and of those asked for that the sandbox has."""
        return {
            name: self.stack[name] for name in self.requested if name in self.stack
        } | self.versions


class CondaLayer(Layer):
    """A session's packages from conda."""

    builds: dict[str, str] = {}
    channels: list[str] = []
    variables: dict[str, str] = {}
    """What its packages' activation scripts set, such as JAVA_HOME."""
    path: list[str] = []
    """The folders that those add to the PATH."""


class Environment(BaseModel):
    """What a session has installed with `package_install`."""

    pypi: PypiLayer | None = None
    conda: CondaLayer | None = None

    @property
    def layers(self) -> list[Layer]:
        return [layer for layer in (self.pypi, self.conda) if layer]

    @property
    def program_folders(self) -> list[str]:
        """Below `layers/`, in the order of the PATH."""
        pypi = [f"{self.pypi.name}/python{self.pypi.python}/bin"] if self.pypi else []
        return pypi + ([f"{self.conda.name}/bin"] if self.conda else [])

    @property
    def r_build(self) -> str | None:
        """Of conda's R, which takes the place of the sandbox's own."""
        conda = self.conda
        if conda and "r-base" in conda.versions:
            return f"{conda.versions['r-base']}={conda.builds['r-base']}"
        return None

    @property
    def requested_versions(self) -> dict[str, str]:
        stack = self.pypi.stack if self.pypi else {}
        return {
            name: layer.versions.get(name) or stack[name]
            for layer in reversed(self.layers)
            for name in layer.requested
        }


class EnvironmentStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._record, self._locks = folder / "environment.json", folder / "locks"
        self.layers = folder / "layers"

    def make_folders(self) -> None:
        # One by one: making their parents too would bring a deleted session back.
        for folder in (self._folder, self._locks, self.layers):
            folder.mkdir(exist_ok=True)
        if self.layers.stat().st_mode & 0o777 != 0o755:  # Else a reader's box would change it.
            self.layers.chmod(0o755)

    @property
    def version(self) -> tuple[int, int] | None:
        """Differs after each install."""
        with suppress(FileNotFoundError):
            status = self._record.stat()
            return status.st_ino, status.st_mtime_ns
        return None

    def read(self) -> Environment:
        return Environment.model_validate(read_record(self._record) or {})

    def hold(self, until: ExitStack) -> Environment:
        """The present environment, whose layers stay on disk for as long as `until` is open."""
        while True:
            environment = self.read()
            for layer in environment.layers:
                until.enter_context(self._users_of(layer.name).joined())
            if self.read() == environment:
                return environment

    @contextmanager
    def changing(
        self, waiting: AbstractContextManager[None], check: Callable[[], object]
    ) -> Iterator[None]:
        """For one install at a time. Afterwards the layers that nothing needs are removed.

        A wait for another takes place within `waiting`, and `check` may raise to end it.
        """
        self.make_folders()
        with ExitStack() as stack:
            if not self._lock(stack):
                with waiting:
                    while not self._lock(stack):
                        check()
                        time.sleep(POLL_SECONDS)
            stack.callback(self._remove_unused)
            yield

    def replace(self, environment: Environment) -> None:
        write_record(self._record, environment.model_dump())

    def _lock(self, until: ExitStack) -> bool:
        with suppress(BlockingIOError):
            until.enter_context(locked(self._folder / "lock", busy=BlockingIOError()))
            return True
        return False

    def _users_of(self, name: str) -> RunningWork:
        return RunningWork(self._locks / name)

    def _remove_unused(self) -> None:
        current = {layer.name for layer in self.read().layers}
        for layer in self.layers.glob("*"):
            if layer.name not in current and self._users_of(layer.name).is_quiet:
                remove_tree(layer)
                (self._locks / layer.name).unlink(missing_ok=True)
