"""`notebook.ipynb`: the Python steps as cells, each after a cell that lays out its files."""

import re
from collections.abc import Iterator
from typing import Any

from labrack_shared.history.export.contents import METHODS, REPLAY, Contents
from labrack_shared.history.export.markdown import block, bullets, span
from labrack_shared.history.export.replay import Plan, PlannedStep
from labrack_shared.history.variables.magics import CELL_MAGIC

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
EXITS = re.compile(r"\b(?:exit|quit)\(|SystemExit")
"""In the sandbox that ends a call quietly, where Jupyter sees an error."""


def notebook_of(contents: Contents, plan: Plan) -> dict[str, Any]:
    versions = ", ".join(span(f"{name} {version}") for name, version in plan.versions.items())
    opening = (
        f"# The Python steps of the session {span(contents.owner.session_id)}\n\n"
        f"Run all cells, from the unpacked export. They work in a new folder, on copies of its "
        f"files. What other tools and R made is copied, not made again: see `{METHODS}`. "
        f"The last cell compares what was written with the session's own results.\n\n"
        f"The session used {versions}.{plan.lab_note}"
    )
    module = REPLAY.removesuffix(".py")
    every = [
        _text(opening),
        _code(f"import {module} as _replay\n\n_replay = _replay.Replay()"),
        *(cell for planned in plan.steps for cell in _cells(planned)),
        _text("## Are the results the same?"),
        _code("_replay.compare()"),
    ]
    return {
        "cells": [{"id": f"cell-{number}", **cell} for number, cell in enumerate(every, 1)],
        "metadata": {"kernelspec": KERNEL, "language_info": {"name": "python"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }


def _cells(planned: PlannedStep) -> Iterator[dict[str, Any]]:
    step = planned.step
    heading = f"## Step {step.number}\n\n{bullets(planned.notes)}".rstrip()
    if not planned.runs:
        yield _text(f"{heading}\n\n{block(planned.source, 'python')}")
        return
    source = planned.source.removeprefix("\ufeff")
    if magic := CELL_MAGIC.match(source):  # Jupyter takes nothing above it.
        comments, source = source[: magic.start(1) - 2].strip(), source[magic.start(1) - 2 :]
        heading += f"\n\n{block(comments, 'python')}" if comments else ""
    yield _text(heading)
    yield _code(f"_replay.step({step.number})")
    # What ran before the error may have set variables that later cells use.
    may_raise = step.error or EXITS.search(planned.source)
    yield _code(source, ["raises-exception"] if may_raise else [])


def _text(source: str) -> dict[str, Any]:
    return {"cell_type": "markdown", "metadata": {}, "source": source}


def _code(source: str, tags: list[str] | None = None) -> dict[str, Any]:
    blank: dict[str, Any] = {"execution_count": None, "outputs": []}
    metadata = {"tags": tags} if tags else {}
    return {"cell_type": "code", "metadata": metadata, "source": source, **blank}
