"""Gives each cell of the notebook beside this file its files and its tools' replies, as it had
them in the session, and checks its outputs. `replay/python.json` says what they were.

It is copied into each export, and needs only the standard library of Python 3.9.
"""

from __future__ import annotations

import ast
import hashlib
import importlib
import json
import os
import re
import shutil
import sys
import tempfile
import threading
import types
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

EXPORT = Path(__file__).absolute().parent
PLAIN_PATH = re.compile(r"[A-Za-z0-9_./:-]+")
"""A path that needs no quotes in a command, a query or a URL."""
LAB = "/lab"
READ_TABLE, NEXT_LINE = "labrack read_table", "labrack next_line"
PIP = r"(?:\S*/)?(?:pip[\d.]*|uv +pip)|\S+ +-m +(?:uv +)?pip"
INSTALL = re.compile(
    rf"\s*(?:(?P<pip>{PIP})|conda|mamba|micromamba)(?: +-[-\w]+)* +install\b"
    r"""(?P<arguments>(?:"[^"]*"|'[^']*'|(?!\s\d?>)[^;&|\n])*)"""
    r"(?:(?!&&)[^;\n])*(?:&&|;|\n)?(?P<rest>(?s:.*))"
)
"""The commands that the sandbox turns into calls of `package_install`."""


class ReplayError(Exception):
    """The replay has left the path that the session took."""


class Folder:
    """Stands for the session's folder. Its public methods are the changes that a plan can name."""

    def __init__(self) -> None:
        places = [EXPORT.resolve(), Path(tempfile.gettempdir()).resolve()]
        place = next((each for each in places if PLAIN_PATH.fullmatch(each.as_posix())), places[0])
        self.root = Path(tempfile.mkdtemp(prefix="replay-", dir=place))
        if place != places[0]:
            with suppress(OSError):  # Windows lets few users make links.
                (EXPORT / self.root.name).symlink_to(self.root, target_is_directory=True)
        self.matched: set[str] = set()
        """The paths that have held the hash which the running step should give them."""

    def apply(self, changes: list[list[Any]]) -> None:
        for name, path, *details in changes:
            getattr(self, name)(path, *details)
        importlib.invalidate_caches()

    def check(self, path: str, sha256: str | None) -> None:
        if (self.root / path).is_file() and _hash(self.root / path) == sha256:
            self.matched.add(path)

    def remove(self, path: str) -> None:
        target = self.root / path
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
        elif os.path.lexists(target):
            target.unlink()

    def folder(self, path: str) -> None:
        (self.root / path).mkdir(parents=True, exist_ok=True)

    def copy(self, path: str, packed: str) -> None:
        """The reader may have taken results or large files out, which most steps do not need."""
        target = self._cleared(path)
        if (EXPORT / packed).exists():
            shutil.copyfile(EXPORT / packed, target)
        else:
            print(packed, "has been taken out of the export.", file=sys.stderr)

    def placeholder(self, path: str, size: int) -> None:
        """For a file that code may list or delete, but that no step read."""
        with self._cleared(path).open("wb") as file:
            file.truncate(size)

    def missing(self, path: str, sha256: str | None) -> None:
        """Stop, unless the reader has found the input that the export could not include."""
        found = EXPORT / "missing" / path
        if not found.is_file() or sha256 not in (None, _hash(found)):
            raise ReplayError(
                f"The export lacks {path} as this step had it (SHA-256 {sha256}). "
                f"If you have that file, put it at {found}."
            )
        self.copy(path, str(found))

    def _cleared(self, path: str) -> Path:
        self.remove(path)
        self.folder(os.path.dirname(path))
        return self.root / path


class LabFolders:
    """They are read in place: at /lab, or in the folder that `LAB_DIR` names."""

    def __init__(self) -> None:
        given = os.environ.get("LAB_DIR")
        self.root = (EXPORT / os.path.expanduser(given)).as_posix() if given else LAB
        self._checked: set[tuple[str, int, str | None]] = set()

    def require(self, path: str, size: int, sha256: str | None) -> None:
        file = Path(self.root + path[len(LAB) :])
        if not file.is_file():
            raise ReplayError(
                f"This step read {path}, which the export does not hold, and there is no {file}. "
                f"Set the environment variable LAB_DIR to a folder that stands for {LAB}."
            )
        if (path, size, sha256) not in self._checked:
            if file.stat().st_size != size or (sha256 and _hash(file) != sha256):
                known = f"{size} bytes" + (f", SHA-256 {sha256}" if sha256 else "")
                raise ReplayError(f"{file} is not {path} as this step read it ({known}).")
            self._checked.add((path, size, sha256))


class MountedPaths:
    """Puts a folder here for one of the sandbox's in a cell's strings, as IPython compiles it."""

    def __init__(self, pattern: str, root: str) -> None:
        self._pattern, self._root = pattern, root

    def visit(self, tree: ast.AST) -> ast.AST:
        nodes = list(ast.walk(tree))
        # In f"{base}/session", no path starts at the slash.
        later = {part for n in nodes if isinstance(n, ast.JoinedStr) for part in n.values[1:]}
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                start = "}" if node in later else ""
                node.value = self._moved(start + node.value).removeprefix(start)
            elif isinstance(node, ast.Constant) and isinstance(node.value, bytes):
                text = self._moved(node.value.decode(errors="surrogateescape"))
                node.value = text.encode(errors="surrogateescape")
        return tree

    def _moved(self, text: str) -> str:
        return re.sub(self._pattern, lambda _: self._root, text)


class RecordedInstalls:
    """Keeps `%pip install` and the like from changing the reader's own environment."""

    def visit(self, tree: ast.AST) -> ast.AST:
        for node in ast.walk(tree):
            if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
                continue
            method, texts = node.func.attr, [getattr(each, "value", None) for each in node.args]
            if method in ("system", "getoutput", "run_line_magic"):
                command = " ".join(map(str, texts))
                if ast.unparse(node.func.value) == "get_ipython()" and INSTALL.match(command):
                    node.func.attr = "getoutput" if method == "getoutput" else "system"
                    rest = ast.parse(f"_replay.install({command!r})", mode="eval").body
                    node.args = [ast.increment_lineno(rest, node.lineno - 1)]
        return tree


class Calls:
    """One step's recorded tool calls. They are found by their arguments, as threads take turns."""

    def __init__(self, number: int, plan: dict[str, Any], folder: Folder, lab: str) -> None:
        step = plan["steps"][str(number)]
        self._number, self._folder, self._lab = number, folder, lab
        self._ignored, self._mount = re.compile(plan["ignored"]), plan["mount"]
        self._lock = threading.Lock()
        self.error: ReplayError | None = None
        self.left: list[dict[str, Any]] = []
        self._table: Iterator[Any] = iter(())
        if step["calls"]:
            self.left = list(_lines(step["recording"]))
        for call, changes in zip(self.left, step["calls"]):
            call.update(changes=changes, key=self._key(call, ordered=True))

    def answer(self, request: str) -> dict[str, Any]:
        asked = json.loads(request)
        if asked["tool"] == NEXT_LINE:
            return {"result": next(self._table, None)}
        with self._lock:
            try:
                call = self.left.pop(self._place_of(asked))
                self._folder.apply(call["changes"])
            except ReplayError as error:
                self.error = error
                raise
        if call["tool"] == READ_TABLE and "result" in call["reply"]:
            self._table = _lines(f"replay/tables/{call['reply']['result']['reading']}.jsonl")
        return dict(call["reply"])

    def install(self, command: str) -> None:
        """Fails as it did in the session, where a refused command left no call."""
        call = next((each for each in self.left if each["tool"] == "package_install"), None)
        if call is None:
            raise RuntimeError(f"The session did not carry out: {command}")
        reply = self.answer(json.dumps({"tool": call["tool"], "arguments": call["arguments"]}))
        if "failure" in reply:
            raise RuntimeError(f"This failed in the session: {command}")
        print("The session installed:", ", ".join(reply["result"]["installed"]))

    def _place_of(self, request: dict[str, Any]) -> int:
        key = self._key(request, ordered=True)
        for place, call in enumerate(self.left):
            if call["key"] == key:
                return place
        # A set of texts has another order in each process.
        key = self._key(request, ordered=False)
        for place, call in enumerate(self.left):
            if self._key(call, ordered=False) == key:
                print(
                    f"A list for {call['tool']} had another order in the session.", file=sys.stderr
                )
                return place
        recorded = f"The next was {_shown(self.left[0])}." if self.left else "None is left."
        raise ReplayError(
            f"Step {self._number} calls {_shown(request)}, which is not among its recorded calls. "
            f"{recorded} To run a cell again, run the cell above it first."
        )

    def _key(self, call: dict[str, Any], ordered: bool) -> str:
        def normal(value: Any) -> Any:
            if isinstance(value, dict):
                return {normal(name): normal(item) for name, item in value.items()}
            if isinstance(value, list):
                items = list(map(normal, value))
                return items if ordered else sorted(items, key=repr)
            if isinstance(value, str):
                for root in (str(self._folder.root), self._folder.root.as_posix()):
                    value = value.replace(root, self._mount)
                return self._ignored.sub("", value.replace(f"{self._lab}/", f"{LAB}/"))
            return value

        return json.dumps([call["tool"], normal(call["arguments"])], sort_keys=True)


class Interpreters:
    """Keeps apart the variables, the working folders and the session's own modules of each."""

    def __init__(self, root: Path) -> None:
        self._root, self._variables = root, vars(sys.modules["__main__"])
        self._variables.update(exit=sys.exit, quit=sys.exit)  # Jupyter's would end the kernel.
        self._kernel_names = set(self._variables)
        self._current: str | None = None
        self._aside: dict[str | None, tuple[dict[str, Any], dict[str, Any], Path]] = {}

    def enter(self, interpreter: str) -> None:
        if self._current not in (None, interpreter):
            own = set(self._variables) - self._kernel_names
            variables = {name: self._variables.pop(name) for name in own}
            modules = {name: sys.modules.pop(name) for name in list(sys.modules) if self._has(name)}
            self._aside[self._current] = variables, modules, Path.cwd()
            variables, modules, place = self._aside.pop(interpreter, ({}, {}, self._root))
            self._variables.update(variables)
            sys.modules.update(modules)
            os.chdir(place)
        self._current = interpreter

    def _has(self, module: str) -> bool:
        file = getattr(sys.modules[module], "__dict__", {}).get("__file__")
        return str(file).startswith(f"{self._root}{os.sep}")


class Replay:
    """Works in a new folder, so that the exported files stay as they are."""

    def __init__(self) -> None:
        self._plan = json.loads((EXPORT / "replay/python.json").read_bytes())
        self._folder, self._lab = Folder(), LabFolders()
        self._interpreters = Interpreters(self._folder.root)
        self._running: tuple[int, Calls] | None = None
        self._verdicts: dict[str, str] = {}
        self._calls_not_made: dict[int, int] = {}
        self._shell = getattr(sys.modules["__main__"], "get_ipython", lambda: None)()
        if self._shell:
            # The notebook may have run before in this kernel, in another folder.
            ours = (MountedPaths, RecordedInstalls)
            kept = [each for each in self._shell.ast_transformers if not isinstance(each, ours)]
            lab = MountedPaths(self._plan["lab_path"], self._lab.root)
            paths = MountedPaths(self._plan["mounted_path"], self._folder.root.as_posix())
            self._shell.ast_transformers = [*kept, lab, paths, RecordedInstalls()]
        _format_as_in_sandbox(self._plan["programs"])
        os.chdir(self._folder.root)
        os.environ["SESSION_DIR"] = os.environ["SESSION_OUTPUT_DIR"] = str(self._folder.root)
        sys.dont_write_bytecode = True
        sys.path += [str(EXPORT / "replay"), str(self._folder.root)]
        # `labrack.py` is the sandbox's own, and sends its calls to this module.
        sys.modules["labrack_channel"] = types.ModuleType("labrack_channel")
        vars(sys.modules["labrack_channel"])["channel"] = self
        print("Working in", self._folder.root)

    def step(self, number: int) -> None:
        """Check the last step's outputs, and prepare for this one."""
        if self._running and self._running[0] != number:
            self._finish()
        step = self._plan["steps"][str(number)]
        if step["names_mount"] and not self._shell:
            raise ReplayError(
                f"Step {number} names {self._plan['mount']}, so run it with Jupyter or IPython."
            )
        if step["names_lab"] and self._lab.root != LAB and not self._shell:
            raise ReplayError(f"Step {number} names {LAB}, so run it with Jupyter or IPython.")
        for file in step["lab"]:
            self._lab.require(*file)
        self._interpreters.enter(step["interpreter"])
        self._folder.apply(step["before"])
        self._folder.matched.clear()
        self._running = number, Calls(number, self._plan, self._folder, self._lab.root)

    def call_tool(self, request: str) -> dict[str, Any]:
        return self._calls().answer(request)

    def install(self, command: str) -> str:
        """What is left of a command after the installs that it begins with."""
        while found := INSTALL.match(command):
            self._calls().install(command)
            command = found["rest"]
        return command or "exit 0"

    def compare(self) -> None:
        """Say of each file whether it came out as in the session, byte for byte."""
        self._finish()
        self._folder.apply(self._plan["after"])
        for path, verdict in self._verdicts.items():
            print(f"{verdict}: {path}")
        for number, count in self._calls_not_made.items():
            print(f"not made: {count} of the tool calls of step {number}")

    def _calls(self) -> Calls:
        if self._running is None:
            raise ReplayError("Only the session's own steps have recorded tool calls.")
        return self._running[1]

    def _finish(self) -> None:
        if self._running is None:
            return
        (number, calls), self._running = self._running, None
        if calls.error:
            raise calls.error  # The cell may have caught it, or was allowed to fail.
        for path, sha256 in self._plan["steps"][str(number)]["results"].items():
            if sha256 is None:
                self._verdicts.pop(path, None)
                continue
            self._folder.check(path, sha256)
            otherwise = "differs" if (self._folder.root / path).is_file() else "not written"
            self._verdicts[path] = "same" if path in self._folder.matched else otherwise
        for call in calls.left:
            self._calls_not_made[number] = len(calls.left)
            self._folder.apply(call["changes"])


def _format_as_in_sandbox(programs: list[str]) -> None:
    """pandas fits a table's text to the terminal, but under Jupyter shows 20 columns."""
    os.environ.update(COLUMNS="80", LINES="24")
    if "pandas" in programs:
        with suppress(ImportError):  # The step that needs it will say so.
            importlib.import_module("pandas").set_option("display.max_columns", 0)


def _lines(name: str) -> Iterator[Any]:
    with (EXPORT / name).open("rb") as lines:
        yield from map(json.loads, lines)


def _shown(call: dict[str, Any]) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in call["arguments"].items())
    return f"{call['tool']}({arguments:.500})" if call["tool"] else "dir(tools)"


def _hash(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()
