"""A file's history as pages that fit a reply."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from labrack_shared.formatting import timestamp
from labrack_shared.history.lineage import FileHistory
from labrack_shared.history.staleness import ChangedInput
from labrack_shared.paths import in_lab, is_outside
from labrack_shared.replies import head_of, items_within, size_of
from labrack_shared.results import Rows
from labrack_shared.workspace.steps import FileState, Step

T = TypeVar("T")

PART_BYTES = 900
"""For each list or text, so that the longest step fits a page by itself."""

Naming = Callable[[str], str]
"""Gives the caller's path for a recorded one."""


def page_of(history: FileHistory, offset: int) -> dict[str, Any]:
    file, steps, named = history.file, history.steps, history.callers_path

    def origin(each: FileState) -> dict[str, Any]:
        maker = history.maker_of(each)
        return _file(each, named) | {"tool": maker.tool if maker else None}

    origins = _some("origins", history.origins, origin, 2 * PART_BYTES)
    reply = {**_file(file, named), "size": file.size, **origins}
    reply["out_of_date"] = history.out_of_date
    if history.out_of_date:
        change = partial(_change, named=named)
        reply |= _some("changed_inputs", history.changed_inputs, change, PART_BYTES // 2)
    reply["total_steps"] = len(steps)
    if in_lab(file.path):
        reply["note"] = "It is in a lab folder, and labrack does not know how it was made."
    elif not steps:
        reply["note"] = "No recorded step wrote this file as it is now."
    rows = _described(steps[offset:], named)
    return reply | {"steps": Rows(rows, offset=offset, total=len(steps))}


def _described(steps: Iterable[Step], named: Naming) -> Iterator[dict[str, Any]]:
    told: set[tuple[str, str | None]] = set()
    for step in steps:
        # An interpreter's packages are many, and much the same from call to call.
        programs = [pair for pair in step.programs.items() if not step.code or pair not in told]
        told.update(programs)
        described = {
            "step": step.number,
            "tool": step.tool,
            "at": timestamp(step.ended),
            "user": step.user,
            "ran_in": step.ran_in,
            "multi_agent_session_id": step.multi_agent_session_id,
            "job_id": step.job_id,
            "interpreter": step.code and step.code.interpreter,
            "arguments": _arguments(step),
            "error": step.error and _cut(step.error, PART_BYTES // 3),
            **_some("inputs", step.inputs, partial(_file, named=named)),
            "inputs_incomplete": step.code and not step.code.complete,
            **_some("outputs", step.outputs, lambda f: {"path": named(f.path), "sha256": f.sha256}),
            "programs": dict(items_within(programs, PART_BYTES)),
            "source": {key: _cut(value, 100) for key, value in step.source.items()},
        }
        yield {key: value for key, value in described.items() if value}


def _file(file: FileState, named: Naming) -> dict[str, Any]:
    described = {"path": named(file.path), "sha256": file.sha256, "made_by": file.made_by}
    if in_lab(file.path) or (is_outside(file.path) and not file.sha256):
        return described | {"size": file.size, "modified": timestamp(file.modified)}
    return described


def _change(change: ChangedInput, named: Naming) -> dict[str, Any]:
    now = change.now
    return {"path": named(now.path), "read_by": change.read_by, "changed_by": now.made_by}


def _some(
    key: str, items: Sequence[T], describe: Callable[[T], Any], budget: int = PART_BYTES
) -> dict[str, Any]:
    kept = items_within(map(describe, items), budget)
    return {key: kept, **({f"more_{key}": more} if (more := len(items) - len(kept)) else {})}


def _arguments(step: Step) -> dict[str, Any]:
    given = {name: value for name, value in step.arguments.items() if value is not None}
    share = PART_BYTES if size_of(given) <= PART_BYTES else PART_BYTES // len(given)
    return {name: _cut(value, share) for name, value in given.items()}


def _cut(value: Any, budget: int) -> Any:
    if size_of(value) <= budget:
        return value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    head = head_of(text, budget)
    return f"{head}[... {len(text) - len(head)} characters cut]"
