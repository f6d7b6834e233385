"""Runs each call's code in one namespace, as a notebook runs its cells."""

from __future__ import annotations

import ast
import builtins
import ctypes
import importlib
import io
import linecache
import os
import re
import signal
import sys
import time
import traceback
import types
import warnings
from collections.abc import Callable
from contextlib import nullcontext, suppress
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

MAX_VALUE_CHARACTERS = 20_000
MAX_TRACEBACK_CHARACTERS = 4000
SPARE_BYTES = 8 << 20
TOP_LEVEL_AWAIT = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
OWN_FOLDER = os.path.dirname(__file__)
CO_COROUTINE = 0x80
IPYTHON_SYNTAX = r"(?m)^[ \t]*[!%?]|=[ \t]*(?:!(?!=)|%)|^[ \t]*[\w.*]+\?\??[ \t]*$"
RUNS_A_LOOP = r"(?m)^[^#\n]*(?:\basyncio\.run|\.run_until_complete|\.run_forever)\("
NO_IPYTHON = (
    "`!command`, `%magic` and get_ipython() need IPython, which this Python lacks. "
    'Use run_shell or subprocess, or call package_install(packages=["pypi:ipython"]).'
)
load = importlib.import_module


def shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    cut = f"\n[... {len(text) - limit} characters cut ...]\n"
    return text[: limit // 2] + cut + text[-limit // 2 :]


def describe(value: object) -> str:
    """Python's own types need no module to be loaded."""
    is_plain = getattr(builtins, type(value).__name__, None) is type(value)
    return repr(value) if is_plain else str(load("labrack_display").describe(value))


def display(*values: object, **options: object) -> object:
    return load("labrack_display").display(*values, **options)


def is_runner_code(file: str) -> bool:
    return file.startswith(OWN_FOLDER) or "/IPython/" in file or "/asyncio/base_events" in file


def error_report(error: BaseException, cell: str) -> dict[str, object]:
    report = traceback.TracebackException.from_exception(error)
    chained: traceback.TracebackException | None = report
    while chained:
        chained.stack[:] = [f for f in chained.stack if not is_runner_code(f.filename)]
        for frame in chained.stack:
            if re.search(IPYTHON_SYNTAX, frame.line or "") and hasattr(frame, "colno"):
                frame.colno = None  # The columns are those of the line's translation.
        chained = chained.__cause__ or chained.__context__
    lines = [frame.lineno for frame in report.stack if frame.filename == cell]
    # The frames inside a library are many, and say little about the user's mistake.
    report.stack[:-1] = [frame for frame in report.stack[:-1] if "-packages/" not in frame.filename]
    name = "MemoryError" if isinstance(error, MemoryError) else type(error).__name__
    summary = f"{name}: {error}".removesuffix(": ")
    if isinstance(error, SyntaxError) and error.filename == cell:
        lines, summary = [error.lineno], f"{name}: {error.msg}"
        report.stack.clear()
    return {
        "message": shorten(summary, 500),
        "line": lines[-1] if lines else None,
        "traceback": shorten("".join(report.format()), MAX_TRACEBACK_CHARACTERS),
    }


def show_figures() -> None:
    if figures := sys.modules.get("labrack_figures"):
        figures.show()


def parse_plain(lines: list[str], cell: str) -> ast.Module:
    """Skips `%matplotlib` lines, which change nothing here and so are no reason to load IPython."""
    while True:
        try:
            return ast.parse("".join(lines), cell)
        except SyntaxError as error:
            at = (error.lineno or 1) - 1
            if not "".join(lines[at : at + 1]).startswith("%matplotlib"):
                raise
            lines[at] = "\n"


def lines_of(code: str) -> list[str]:
    return io.StringIO(code, newline=None).readlines()


def is_hidden(last: ast.stmt, lines: list[str]) -> bool:
    """As in a notebook, a semicolon after the last expression hides its value."""
    rest = lines[(last.end_lineno or 1) - 1].encode()[last.end_col_offset :]
    return rest.lstrip().startswith(b";")


class AfterImport:
    """Adapts modules to the sandbox as code imports them, so that other code does not pay."""

    def __init__(self, adapters: dict[str, Callable[[Any], object]]) -> None:
        self._adapters = adapters

    def find_spec(self, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name in self._adapters else None
        if spec:
            execute = spec.loader.exec_module

            def execute_and_adapt(module: types.ModuleType) -> None:
                execute(module)
                self._adapters[name](module)

            spec.loader.exec_module = execute_and_adapt
        return spec  # type: ignore[no-any-return]


class Evaluator:
    def __init__(self) -> None:
        # A real __main__, so that pickle and multiprocessing find the user's functions.
        self.module = sys.modules["__main__"] = types.ModuleType("__main__")
        self.calls = 0
        self.running = False
        self.spare_memory = b""
        self.code = ""
        self.stop_seconds = 0.0
        self.shell: Any = None

    def get_ipython(self) -> Any:
        """Loaded for the first cell that needs it, as it takes 0.1 s and 10 MB."""
        if self.shell is None:
            # Code that tests for a notebook, as pandas does at its import, expects a NameError.
            caller = sys._getframe(1).f_code.co_filename
            if "-packages/" in caller and not caller.startswith(OWN_FOLDER):
                raise NameError("name 'get_ipython' is not defined")
            if not PathFinder.find_spec("IPython"):
                raise NameError(NO_IPYTHON)
            self.shell = load("labrack_magics").start(self)
        return self.shell

    def interrupt(self, *_: object) -> None:
        if self.running:
            raise KeyboardInterrupt

    def run(self, request: dict[str, Any]) -> dict[str, object]:
        self.calls += 1
        cell, code = f"<call {self.calls}>", request["code"]
        self.code, self.stop_seconds = code, request["stop_seconds"]
        signal.signal(signal.SIGINT, self.interrupt)
        with suppress(MemoryError):
            self.spare_memory = self.spare_memory or bytes(SPARE_BYTES)
        try:
            try:
                self.running = True
                if request["language"] == "bash":
                    shell = load("labrack_shell")
                    return {"exit_code": shell.run(code, request["stop_seconds"])}
                return {"value": self.evaluate(code, cell)}
            finally:
                self.running = False
        except BaseException as error:  # noqa: BLE001 - whatever the user's code raised
            self.spare_memory = b""  # The report needs memory, and the code may have taken it all.
            if isinstance(error, SystemExit) and not error.code:
                return {}
            return {"error": error_report(error, cell)}

    def evaluate(self, code: str, cell: str) -> str | None:
        linecache.cache[cell] = (len(code), None, lines_of(code), cell)
        importlib.invalidate_caches()  # A module may have been uploaded since the last call.
        if loop := sys.modules.get("labrack_loop"):
            loop.make_current()
        try:
            with self.shell.cell_events(code) if self.shell else nullcontext():
                value = self.value_of(code, cell)
            if value is None:
                return None
            vars(builtins)["_"] = value
            return shorten(describe(value), MAX_VALUE_CHARACTERS)
        except BaseException:
            with suppress(Exception):  # A half-made figure's error would hide the code's own.
                show_figures()
            raise
        finally:
            show_figures()

    def value_of(self, code: str, cell: str) -> Any:
        tree, lines = self.parse(code, cell)
        last = tree.body[-1] if tree.body and not is_hidden(tree.body[-1], lines) else None
        steps = []
        if isinstance(last, ast.Expr):
            tree.body.pop()
            steps = [compile(ast.Expression(last.value), cell, "eval", TOP_LEVEL_AWAIT, True)]
        steps.insert(0, compile(tree, cell, "exec", TOP_LEVEL_AWAIT, True))
        needs_loop = any(s.co_flags & CO_COROUTINE or "create_task" in s.co_names for s in steps)
        all_in_loop = needs_loop and not re.search(RUNS_A_LOOP, code)
        for step in steps:
            run = load("labrack_loop").run if all_in_loop or step.co_flags & CO_COROUTINE else eval
            value = run(step, vars(self.module))
        return value

    def parse(self, code: str, cell: str) -> tuple[ast.Module, list[str]]:
        lines = lines_of(code)
        try:
            return parse_plain(lines, cell), lines
        except SyntaxError as error:
            if not re.search(IPYTHON_SYNTAX, "".join(lines)):
                raise
            if not self.shell and not PathFinder.find_spec("IPython"):
                if re.search(IPYTHON_SYNTAX, error.text or ""):
                    error.msg = NO_IPYTHON
                raise
        translator = self.get_ipython().input_transformer_manager
        lines = lines_of(translator.transform_cell("".join(lines)))
        return ast.parse("".join(lines), cell), lines


def draw_bars_as_text(notebook: types.ModuleType) -> None:
    """tqdm's bars for notebooks need a browser."""
    plain = load("tqdm.std")
    vars(notebook).update(tqdm=plain.tqdm, tqdm_notebook=plain.tqdm, trange=plain.trange)


def adapt_libraries(evaluator: Evaluator) -> None:
    vars(builtins).update(display=display, get_ipython=evaluator.get_ipython)
    adapters: dict[str, Callable[[Any], object]] = {
        "IPython.core.display_functions": lambda module: setattr(module, "display", display),
        "matplotlib.figure": lambda _: load("labrack_fonts").use_fallback_fonts(),
        "multiprocessing.pool": lambda pools: load("labrack_processes").fail_when_workers_do(pools),
        "multiprocessing.spawn": lambda spawn: load("labrack_processes").send_definitions(
            spawn, lambda: evaluator.code
        ),
        "tqdm.notebook": draw_bars_as_text,
    }
    sys.meta_path.insert(0, AfterImport(adapters))


def reap_children() -> None:
    """Collect the children that the supervisor killed, which count toward the limit until then."""
    with suppress(ChildProcessError):
        for _ in range(20):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            time.sleep(0.05)


def main() -> None:
    channel = load("labrack_channel").channel
    packages = load("labrack_packages")
    channel.connect(int(sys.argv[1]), int(sys.argv[2]))
    sys.argv[:] = [""]
    sys.path.append(os.getcwd())  # Last, so that a user's random.py does not break the libraries.
    vars(builtins).update(exit=sys.exit, quit=sys.exit)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    # pandas says these at every plain read_excel, of defaults that the user did not choose.
    warnings.filterwarnings("ignore", "The (default|xlrd) engine ", DeprecationWarning)
    evaluator, pid, libc = Evaluator(), os.getpid(), ctypes.CDLL(None)
    adapt_libraries(evaluator)
    reply: dict[str, object] = {"type": "ready"}
    modules = 0
    while True:
        if modules != len(sys.modules):
            modules, reply["versions"] = len(sys.modules), packages.loaded_versions()
        request = channel.next_run(reply)
        if request["reap"]:
            reap_children()
        reply = {"type": "done", **evaluator.run(request), "used": packages.take_reports()}
        with suppress(AttributeError, OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        libc.fflush(None)
        if os.getpid() != pid:
            os._exit(0)  # This is a child that the code forked, and it has reached the code's end.


if __name__ == "__main__":
    main()
