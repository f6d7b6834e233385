"""`notebook.ipynb`: the Python steps as cells, each after a cell that copies in its inputs."""

import posixpath
import re
from typing import Any

from labrack_shared.history.export.contents import FILES, METHODS, REPLAY, Contents
from labrack_shared.history.export.markdown import block, bullets, span
from labrack_shared.paths import SANDBOX_MOUNT
from labrack_shared.workspace.steps import Code, FileState, Step

# The sandbox saves these for `plt.show()`, where a notebook shows the figure instead.
SHOWN_FIGURE = re.compile(r"figures/figure-\d+\.png")
MOUNTED_PATH = re.compile(rf"""(?<=["']){SANDBOX_MOUNT}(?=[/"'])""")
IMPORTS_LABRACK = re.compile(r"(?m)(?:^|;)[ \t]*(?:from|import|import [\w., ]+,) *labrack\b")
CALLS_TOOLS = re.compile(r"\btools[.\[]")
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def notebook_of(contents: Contents) -> dict[str, Any] | None:
    """None for a session that ran no Python."""
    cells = Cells(contents)
    for step in contents.work:
        if step.code and step.code.language == "python":
            cells.add_python(step, step.code)
        else:
            cells.skip(step)
    if not cells.versions:
        return None
    versions = ", ".join(span(f"{name} {version}") for name, version in cells.versions.items())
    opening = (
        f"# The Python steps of the session {span(contents.caller.session_id)}\n\n"
        f"Run all cells, from the unpacked export. They work in a new folder, on copies from "
        f"`{FILES}/`. What other tools and R made is copied, not made again: see `{METHODS}`. "
        f"The last cell compares what was written with the session's own results.\n\n"
        f"The session used {versions}."
    )
    made = "".join(f"    {path!r}: {digest!r},\n" for path, digest in cells.made.items())
    every = [
        _text(opening),
        _code(f"import {REPLAY.removesuffix('.py')} as _replay\n\n_replay.start()"),
        *cells.cells,
        _text("## Are the results the same?"),
        _code(f"_replay.compare({{\n{made}}})"),
    ]
    return {
        "cells": [{"id": f"cell-{number}", **cell} for number, cell in enumerate(every, 1)],
        "metadata": {"kernelspec": KERNEL, "language_info": {"name": "python"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }


class Cells:
    """Follows what the notebook's folder will hold, to copy in only what no cell has made."""

    def __init__(self, contents: Contents) -> None:
        self.cells: list[dict[str, Any]] = []
        self.versions: dict[str, str | None] = {}
        self.made: dict[str, str] = {}
        """The hashes of the files that the cells should leave."""
        self._contents = contents
        self._present: dict[str, str] = {}
        self._others_folders: set[str] = set()
        self._interpreter: str | None = None
        self._with_labrack: set[str] = set()

    def skip(self, step: Step) -> None:
        for file in step.outputs:
            self._others_folders |= _folders_above(file)

    def add_python(self, step: Step, code: Code) -> None:
        self.versions |= step.programs
        heading, source = f"## Step {step.number}", step.arguments.get("code", "")
        if why := self._why_not_run(step, code, source):
            self.cells.append(_text(f"{heading}\n\n{why}\n\n{block(source, 'python')}"))
            self.skip(step)
            return
        notes: list[str] = []
        preparation = self._prepare(step, code, notes)
        source, moved = MOUNTED_PATH.subn(".", source)
        if moved:
            notes.append(f"Paths that began with `{SANDBOX_MOUNT}` begin with `.` here.")
        if not code.complete:
            notes.append("It may have read more files than were recorded.")
        if step.error:
            notes.append(f"It failed in the session too: {span(step.error)}")
        self.cells.append(_text(f"{heading}\n\n{bullets(notes)}".rstrip()))
        if preparation:
            self.cells.append(_code("\n".join(preparation)))
        # What ran before the error may have set variables that later cells use.
        self.cells.append(_code(source, ["raises-exception"] if step.error else []))
        for path in step.deleted:
            self._forget(path)
        for file in step.outputs:
            if SHOWN_FIGURE.fullmatch(file.path):
                self._others_folders |= _folders_above(file)
            else:
                self._present[file.path] = file.content
                self.made |= {file.path: file.sha256} if file.sha256 else {}

    def _why_not_run(self, step: Step, code: Code, source: str) -> str | None:
        if imports := IMPORTS_LABRACK.search(source):
            self._with_labrack.add(code.interpreter)
        if code.interrupted:
            return f"This code is not run, since it was stopped: {span(step.error or '')}"
        if imports or (code.interpreter in self._with_labrack and CALLS_TOOLS.search(source)):
            return (
                "This code needs labrack, whose tools it calls, so it is not run here. Later cells "
                "get copies of the files that it wrote, but not its variables."
            )
        return None

    def _prepare(self, step: Step, code: Code, notes: list[str]) -> list[str]:
        """The lines that give a cell its variables, its folders and its inputs."""
        lines = []
        if code.interpreter != (self._interpreter or code.interpreter):
            notes.append("It ran in another interpreter than the last, with its own variables.")
            lines.append(f"_replay.switch({self._interpreter!r}, {code.interpreter!r})")
        self._interpreter = code.interpreter
        needed = {folder for file in step.outputs for folder in _folders_above(file)}
        lines += [f"_replay.folder({path!r})" for path in sorted(needed & self._others_folders)]
        self._others_folders -= needed
        for file in step.inputs:
            if self._present.get(file.path) == file.content:
                continue
            self._forget(file.path)
            if copy := self._contents.copy_of(file):
                lines.append(f"_replay.bring({copy.name!r}, {file.path!r})")
                self._present[file.path] = file.content
            else:
                lines.append(f"_replay.lack({file.path!r}, {file.sha256!r})")
                fate = self._contents.fate_of(file)
                notes.append(f"**Missing:** it read {span(file.path)}, which was later {fate}.")
        return lines

    def _forget(self, path: str) -> None:
        self._present.pop(path, None)
        self.made.pop(path, None)


def _folders_above(file: FileState) -> set[str]:
    folders, path = set(), file.path
    while path := posixpath.dirname(path):
        folders.add(path)
    return folders


def _text(source: str) -> dict[str, Any]:
    return {"cell_type": "markdown", "metadata": {}, "source": source}


def _code(source: str, tags: list[str] | None = None) -> dict[str, Any]:
    blank: dict[str, Any] = {"execution_count": None, "outputs": []}
    metadata = {"tags": tags} if tags else {}
    return {"cell_type": "code", "metadata": metadata, "source": source, **blank}
