"""IPython's shell, for the cells that use its syntax.

IPython translates such a cell and runs its magics. The worker still runs the cell, so that values,
errors and interrupts are the same with and without it.
"""

# Some of IPython has no annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

import ast
import importlib
import linecache
import os
import re
import shlex
import signal
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from IPython.core.compilerop import CachingCompiler
from IPython.core.inputtransformer2 import TransformerManager
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell
from IPython.utils.text import LSString, SList
from traitlets.config import Config

installs = importlib.import_module("labrack_installs")
commands = importlib.import_module("labrack_shell")
display = importlib.import_module("labrack_display").display

INSTALLERS = ("pip", "uv", "conda", "mamba", "micromamba")
TIMED_CODE = ("<timed ", "<magic-timeit")
LEADING_COMMENTS = re.compile(r"(?:[ \t]*(?:#.*)?\n)*")
"""IPython takes no comment above a cell magic, and code is often written with one."""


class CommandError(Exception):
    """The script of a `%%bash` cell failed."""


class LineKeepingTransformer(TransformerManager):
    """Puts a blank line for each that IPython drops or joins, so that line numbers stay."""

    def __init__(self) -> None:
        super().__init__()
        # IPython's own also drop `>>> `, `... ` and lines of tabs, even from a text or a file.
        self.cleanup_transforms = [_without_indent]

    def transform_cell(self, cell: str) -> str:
        code = LEADING_COMMENTS.sub("", cell, count=1)
        return "\n" * (cell.count("\n") - code.count("\n")) + super().transform_cell(code)

    def do_one_token_transform(self, lines: list[str]) -> tuple[bool, list[str]]:
        changed, new = super().do_one_token_transform(lines)
        if len(new) < len(lines):
            after = next(at for at, line in enumerate(new) if line != lines[at]) + 1
            new[after:after] = ["\n"] * (len(lines) - len(new))
        return changed, new


def _without_indent(lines: list[str]) -> list[str]:
    first = "".join(lines[:1])
    indent = first[: len(first) - len(first.lstrip(" \t"))]
    return [line.removeprefix(indent) for line in lines]


class CellCompiler(CachingCompiler):
    """Gives the code that a magic runs its place in the cell."""

    def ast_parse(self, source: str, filename: str = "<unknown>", symbol: str = "exec") -> Any:
        cell, lines_above = _place_of_magic()
        return ast.parse("\n" * lines_above + source, cell, symbol)

    def __call__(self, source: Any, filename: str, symbol: str, **options: Any) -> Any:
        cell = _place_of_magic()[0] if filename.startswith(TIMED_CODE) else filename
        return super().__call__(source, cell, symbol, **options)


def _place_of_magic() -> tuple[str, int]:
    """The cell of the running magic, and how many of its lines are above that magic's code."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if (cell := frame.f_code.co_filename).startswith("<call "):
            return cell, line - (not linecache.getline(cell, line).lstrip().startswith("%%"))
    return "<magic>", 0


class Shell(InteractiveShell):
    evaluator: Any

    def init_virtualenv(self) -> None:
        """It would put the packages of `$VIRTUAL_ENV` before the session's."""

    def init_user_ns(self) -> None:
        """Without `In`, `Out` and IPython's `open` and `exit`, which would replace the user's."""
        self.user_ns_hidden["_dh"] = self.user_ns["_dh"] = [Path.cwd()]
        self.user_ns.setdefault("__spec__", None)  # %reset removes it, and `spawn` needs it.

    def enable_gui(self, gui: object = None) -> None:
        """There is no screen."""

    def set_next_input(self, s: str, replace: bool = False) -> None:
        """`%load` would put its file into the next cell, and so seem to have done nothing."""
        print(s)

    def showtraceback(self, *_: Any, **__: Any) -> None:
        """An error under `%run` is the cell's error, where IPython would print it and go on."""
        raise  # IPython calls this while it handles the error.

    def run_cell(self, raw_cell: str, *_: Any, **__: Any) -> ExecutionResult:
        """For `%%capture` and `%run notebook.ipynb`."""
        cell, lines_above = _place_of_magic()
        if not linecache.getline(cell, lines_above).lstrip().startswith("%%"):
            cell, lines_above = "<magic>", 0
        result = ExecutionResult(None)
        result.result = self.evaluator.value_of("\n" * lines_above + raw_cell, cell)
        if result.result is not None:
            display(result.result)
        return result

    @contextmanager
    def cell_events(self, code: str) -> Iterator[None]:
        """Extensions such as autoreload work through these."""
        info = ExecutionInfo(code, False, False, True, None)
        self.events.trigger("pre_execute")
        self.events.trigger("pre_run_cell", info)
        try:
            yield
        finally:
            self.events.trigger("post_execute")
            self.events.trigger("post_run_cell", ExecutionResult(info))

    def system(self, cmd: str) -> None:
        self.run_command(self.var_expand(cmd, depth=1))

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> Any:
        with tempfile.NamedTemporaryFile("r", errors="replace") as output:
            self.run_command(self.var_expand(cmd, depth=depth + 1), f"exec &>{output.name}; ")
            return SList(output.read().splitlines()) if split else LSString(output.read())

    def run_command(self, command: str, redirection: str = "") -> None:
        """As in a notebook, the cell goes on after a command that fails."""
        while install := installs.parse(command, lambda path: Path(path).read_text("utf-8-sig")):
            _install(install.packages)
            command = install.rest
        script = command
        if listing := installs.LISTING.match(command):
            script = f"{shlex.quote(sys.executable)} {installs.__file__}{command[listing.end() :]}"
        code = self.user_ns["_exit_code"] = self.run_script(redirection + script) if script else 0
        if code:
            # Past %%capture, which would make the failure look like success.
            print(f"Exit code {code}: {command.strip():.200}", file=sys.__stderr__)

    def run_script(self, script: str) -> int:
        setup = f"cd {shlex.quote(os.getcwd())}; "
        with ExitStack() as stack:
            stack.callback(_restore_interrupts, signal.getsignal(signal.SIGINT))
            streams = ((1, sys.stdout, sys.__stdout__), (2, sys.stderr, sys.__stderr__))
            for number, stream, own in streams:
                stream.flush()
                if stream is not own:  # As under %%capture.
                    file = stack.enter_context(tempfile.NamedTemporaryFile("r", errors="replace"))
                    stack.callback(lambda to, file: to.write(file.read()), stream, file)
                    setup += f"exec {number}>{file.name}; "
            return int(commands.run(setup + script, self.evaluator.stop_seconds))


def _restore_interrupts(handler: Any) -> None:
    """They are ignored while a command stops, and the cell may catch the interrupt and go on."""
    if signal.getsignal(signal.SIGINT) is not handler:
        signal.signal(signal.SIGINT, handler)


def _install(packages: list[str]) -> None:
    result = importlib.import_module("labrack").tools.package_install(packages=packages)
    print("Installed:", ", ".join(result["installed"]) or "nothing new")
    for note in result.get("notes", []):
        print(note)


def start(evaluator: Any) -> Shell:
    config = Config({"HistoryManager": {"enabled": False}})
    variables = vars(evaluator.module)
    before = dict(variables)
    shell: Shell = Shell.instance(
        config=config,
        user_module=evaluator.module,
        ipython_dir=tempfile.mkdtemp(prefix=".ipython-", dir="/tmp"),
        compiler_class=CellCompiler,
        input_transformer_manager=LineKeepingTransformer(),
    )
    for name in variables.keys() - before.keys() - {"_dh"}:
        del variables[name]  # IPython's `_` would hide the worker's.
    variables.update(before)
    shell.evaluator, shell.home_dir = evaluator, os.environ["SESSION_DIR"]
    shell.set_hook("show_in_pager", _print_page)
    _replace_magics(shell)
    return shell


def _print_page(_: Shell, data: str | dict[str, str], **__: object) -> None:
    print(data if isinstance(data, str) else data["text/plain"])


def _replace_magics(shell: Shell) -> None:
    def installer(name: str) -> Any:
        return lambda line: shell.run_command(f"{name} {line}")

    def bash(line: str, cell: str) -> None:
        """IPython's own interrupts only bash, and not the program that it is waiting for."""
        if line.strip():
            shell.run_cell_magic("script", f"bash {line}", cell)
        elif code := shell.run_script(cell):
            raise CommandError(f"The script ended with exit code {code}.")

    shell.find_cell_magic("script")  # Loaded later, it would bring its own %%bash.
    register: Any = shell.register_magic_function
    for name in INSTALLERS:
        register(installer(name), "line", name)
    for name in ("bash", "sh"):
        register(bash, "cell", name)
    register(lambda line: None, "line", "matplotlib")
