"""Defining tools: one typed function each, with a docstring."""

import importlib
import inspect
import pkgutil
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, TypeVar, get_args, get_type_hints

from labrack_shared.call_limits import CallLimit
from labrack_shared.identity import Role
from labrack_shared.jobs.backends import JobBackend
from labrack_shared.programs import Need, Program
from labrack_shared.settings import Settings

F = TypeVar("F", bound=Callable[..., Any])
Provider = Callable[[Settings], AsyncIterator[Any]]
P = TypeVar("P", bound=Provider)
BackendFactory = Callable[[Settings], JobBackend]


@dataclass(frozen=True)
class ToolDefinition:
    function: Callable[..., Any]
    read_only: bool
    destructive: bool
    open_world: bool
    needs: Sequence[Need | Program]
    becomes_job: bool
    runs_code: bool = False
    restartable: bool = False
    describe: Callable[[Settings], str] | None = None
    role: Role = "writer"
    needs_session: bool = True
    limit: CallLimit | None = None

    @property
    def name(self) -> str:
        return self.function.__name__


@dataclass
class Toolset:
    """The tools of one module, with the long-lived collaborators that they share."""

    tools: list[ToolDefinition] = field(default_factory=list)
    providers: dict[type, Provider] = field(default_factory=dict)
    job_backends: dict[str, BackendFactory] = field(default_factory=dict)
    """Further places for jobs to run, by the name that `as_job(backend=...)` gives."""

    def tool(
        self,
        *,
        read_only: bool = False,
        destructive: bool = False,
        open_world: bool = False,
        needs: Sequence[Need | Program] = (),
        becomes_job: bool = True,
        runs_code: bool = False,
        restartable: bool = False,
        describe: Callable[[Settings], str] | None = None,
        role: Role | None = None,
        needs_session: bool = True,
        limit: CallLimit | None = None,
    ) -> Callable[[F], F]:
        """Serve a function, plain or async, as a tool.

        Parameters annotated `Call`, `SessionFiles`, `Caller`, `Settings` or a provided type are
        injected; the others are the tool's arguments, described under `Args:` in the docstring.
        It returns a dict, a dataclass or a model, or `as_job(...)`, and raises a `LabrackError`.

        Args:
            read_only: It changes nothing, apart from saving its own results.
            destructive: It can overwrite or delete the user's files.
            open_world: It calls something beyond labrack.
            needs: What `labrack doctor` should check for it.
            becomes_job: A slow call goes on as a job. Off for tools that watch the time themselves.
            runs_code: It runs users' code, so it gets `call.run_pass`, and code cannot call it.
            restartable: It is safe to run twice, so a slow call's job starts again after a restart.
            describe: Gives a last sentence of its description, which depends on the installation.
            role: The least that a member of a shared session needs: by default `reader` if it is
                `read_only`, or else `writer`. What it writes for a reader goes to their `/own`.
            needs_session: If not, it runs in `default` when the named session is out of reach.
            limit: How many calls run at once. For a plain function it is 4 for each user.
        """

        def add(function: F) -> F:
            least = role or ("reader" if read_only else "writer")
            is_async = inspect.iscoroutinefunction(function)
            definition = ToolDefinition(
                function,
                *(read_only, destructive, open_world, needs, becomes_job, runs_code, restartable),
                describe=describe,
                role=least,
                needs_session=needs_session,
                limit=limit or (None if is_async else CallLimit.of_tool(function.__name__)),
            )
            self.tools.append(definition)
            return function

        return add

    def provide(self, provider: P) -> P:
        """Make one `T` for the server's life, from `async def (settings) -> AsyncIterator[T]`."""
        (kind,) = get_args(get_type_hints(provider)["return"])
        self.providers[kind] = provider
        return provider

    def include(self, package: ModuleType) -> None:
        """Add the `mcp` of a module or, for a package, of every module in it."""
        inside = pkgutil.iter_modules(getattr(package, "__path__", []), f"{package.__name__}.")
        for module in (package, *(importlib.import_module(found.name) for found in inside)):
            if other := getattr(module, "mcp", None):
                self.tools += other.tools
                self.providers |= other.providers
                self.job_backends |= other.job_backends
