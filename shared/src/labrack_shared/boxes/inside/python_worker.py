"""Runs each call's code in one namespace, as a notebook runs its cells."""

from __future__ import annotations

import ast
import builtins
import ctypes
import importlib
import io
import linecache
import os
import signal
import sys
import time
import traceback
import types
import warnings
from contextlib import suppress
from typing import Any

MAX_VALUE_CHARACTERS = 20_000
MAX_TRACEBACK_CHARACTERS = 4000
SPARE_BYTES = 8 << 20
TOP_LEVEL_AWAIT = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
OWN_FOLDER = os.path.dirname(__file__)
CO_COROUTINE = 0x80


def shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    cut = f"\n[... {len(text) - limit} characters cut ...]\n"
    return text[: limit // 2] + cut + text[-limit // 2 :]


def describe(value: object) -> str:
    """A value as a notebook shows it. Libraries are looked for, never imported."""
    if (figure := sys.modules.get("matplotlib.figure")) and isinstance(value, figure.Figure):
        importlib.import_module("labrack_figures").save(value)
    if (pandas := sys.modules.get("pandas")) and isinstance(value, pandas.DataFrame):
        short = {"max_rows": 20, "min_rows": 10, "max_cols": 20, "max_colwidth": 60}
        return str(value.to_string(show_dimensions=True, **short))
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.number):
        return str(value)
    return repr(value)


def display(*values: object) -> None:
    for value in values:
        print(describe(value))


def error_report(error: BaseException, cell: str) -> dict[str, object]:
    report = traceback.TracebackException.from_exception(error)
    chained: traceback.TracebackException | None = report
    while chained:
        chained.stack[:] = [f for f in chained.stack if not f.filename.startswith(OWN_FOLDER)]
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


def parse(lines: list[str], cell: str) -> ast.Module:
    """Skips `%matplotlib` lines, which notebooks need and which would change nothing here."""
    while True:
        try:
            return ast.parse("".join(lines), cell)
        except SyntaxError as error:
            at = (error.lineno or 1) - 1
            if not "".join(lines[at : at + 1]).startswith("%matplotlib"):
                raise
            lines[at] = "\n"


def is_hidden(last: ast.stmt, lines: list[str]) -> bool:
    """As in a notebook, a semicolon after the last expression hides its value."""
    rest = lines[(last.end_lineno or 1) - 1].encode()[last.end_col_offset :]
    return rest.lstrip().startswith(b";")


class Evaluator:
    def __init__(self) -> None:
        # A real __main__, so that pickle and multiprocessing find the user's functions.
        self.module = sys.modules["__main__"] = types.ModuleType("__main__")
        self.calls = 0
        self.running = False
        self.spare_memory = b""

    def interrupt(self, *_: object) -> None:
        if self.running:
            raise KeyboardInterrupt

    def run(self, request: dict[str, Any]) -> dict[str, object]:
        self.calls += 1
        cell, code = f"<call {self.calls}>", request["code"]
        signal.signal(signal.SIGINT, self.interrupt)
        with suppress(MemoryError):
            self.spare_memory = self.spare_memory or bytes(SPARE_BYTES)
        try:
            try:
                self.running = True
                if request["language"] == "bash":
                    shell = importlib.import_module("labrack_shell")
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
        lines = io.StringIO(code, newline=None).readlines()
        linecache.cache[cell] = (len(code), None, lines, cell)
        importlib.invalidate_caches()  # A module may have been uploaded since the last call.
        tree = parse(lines, cell)
        last = tree.body[-1] if tree.body and not is_hidden(tree.body[-1], lines) else None
        steps = []
        if isinstance(last, ast.Expr):
            tree.body.pop()
            steps = [compile(ast.Expression(last.value), cell, "eval", TOP_LEVEL_AWAIT, True)]
        value = None
        try:
            for step in [compile(tree, cell, "exec", TOP_LEVEL_AWAIT, True), *steps]:
                value = eval(step, vars(self.module))
                if step.co_flags & CO_COROUTINE:
                    value = importlib.import_module("asyncio").run(value)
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


def reap_children() -> None:
    """Collect the children that the supervisor killed, which count toward the limit until then."""
    with suppress(ChildProcessError):
        for _ in range(20):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            time.sleep(0.05)


def main() -> None:
    channel = importlib.import_module("labrack_channel").channel
    loaded_versions = importlib.import_module("labrack_packages").loaded_versions
    channel.connect(int(sys.argv[1]), int(sys.argv[2]))
    sys.argv[:] = [""]
    sys.path.append(os.getcwd())  # Last, so that a user's random.py does not break the libraries.
    vars(builtins).update(display=display, exit=sys.exit, quit=sys.exit)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    # pandas says these at every plain read_excel, of defaults that the user did not choose.
    warnings.filterwarnings("ignore", "The (default|xlrd) engine ", DeprecationWarning)
    evaluator, pid, libc = Evaluator(), os.getpid(), ctypes.CDLL(None)
    reply: dict[str, object] = {"type": "ready"}
    modules = 0
    while True:
        if modules != len(sys.modules):
            modules, reply["versions"] = len(sys.modules), loaded_versions()
        request = channel.next_run(reply)
        if request["reap"]:
            reap_children()
        reply = {"type": "done", **evaluator.run(request)}
        with suppress(AttributeError, OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        libc.fflush(None)
        if os.getpid() != pid:
            os._exit(0)  # This is a child that the code forked, and it has reached the code's end.


if __name__ == "__main__":
    main()
