"""Keeping one box up to date with its session's environment."""

from contextlib import ExitStack

from labrack_shared.boxes.launch import INSIDE
from labrack_shared.workspace.environments import MOUNT, Environment, EnvironmentStore


class SessionPackages:
    """A box sees all of its session's layers, and its variables say which it uses."""

    def __init__(self, store: EnvironmentStore) -> None:
        store.make_folders()
        self.store = store
        self._held = ExitStack()
        self._version = store.version
        self.environment = store.hold(self._held)
        self.r_build = self.environment.r_build
        """A running R cannot change to another."""
        conda = self.environment.conda
        self.rscript = f"{conda.prefix}/bin/Rscript" if conda and self.r_build else None
        self.replaced: set[tuple[str, str]] = set()
        """The names and versions that the box has been given, and that the session has no more."""
        self._told: dict[str, str] = {}

    def changes(self) -> dict[str, dict[str, str]]:
        """What the next message must hold for the worker to find the present packages."""
        if (version := self.store.version) != self._version:
            self._version, before = version, self.environment
            self.environment = self.store.hold(self._held)
            self.replaced = (self.replaced | _pins(before)) - _pins(self.environment)
        elif self._told:
            return {}
        self._told = dict.fromkeys(self._told, "") | self._variables(self.environment)
        return {"variables": self._told}

    def release(self) -> None:
        self._held.close()

    def _variables(self, environment: Environment) -> dict[str, str]:
        """The worker puts PATH before the one that it started with, and unsets what is empty."""
        pypi, conda = environment.pypi, environment.conda
        # In INSIDE/bin, `python` is the sandbox's own, which conda's must not hide.
        path = [f"{INSIDE}/bin", *(f"{MOUNT}/{folder}" for folder in environment.program_folders)]
        has_same_r = conda and environment.r_build and environment.r_build == self.r_build
        return {
            **(conda.variables if conda else {}),
            "PATH": ":".join([*path, *(conda.path if conda else ())]),
            "PYPI_PREFIX": pypi.prefix if pypi else "",
            "CONDA_PREFIX": conda.prefix if conda else "",
            "R_LIBS": f"{conda.prefix}/lib/R/library" if conda and has_same_r else "",
        }


def _pins(environment: Environment) -> set[tuple[str, str]]:
    return {
        pin for layer in environment.layers for pin in layer.versions.items() if pin[0] != "python"
    }
