"""Keeping out of an export what sharing does not lend: lab folders, and connected accounts."""

import json
from collections.abc import Iterator

from labrack_shared.call import Call
from labrack_shared.paths import in_lab
from labrack_shared.workspace.history import History
from labrack_shared.workspace.lab_audience import LabAudience
from labrack_shared.workspace.tool_calls import ToolCallLog


def withheld_steps(call: Call, history: History) -> set[str]:
    """The ids of the steps whose recorded tool calls could show either."""
    others = (s.id for s in history.steps if s.code and s.user_id != call.caller.user_id)
    return {id_ for id_ in others if _has_personal_calls(call, id_)} | _showing_lab(call, history)


def _has_personal_calls(call: Call, step_id: str) -> bool:
    calls = ToolCallLog(call.workspace.viewed, step_id)
    return any(each.external or each.tool == "session_list" for each in calls)


def _showing_lab(call: Call, history: History) -> set[str]:
    """Variables carry content on, so it is each step of an interpreter from the first with any."""
    audience = LabAudience(call.workspace, call.settings)
    met: dict[str, set[str]] = {}
    for step in history.steps:
        paths = (file.path for file in step.inputs if in_lab(file.path))
        met.setdefault(step.called_by or step.id, set()).update(paths)
    interpreters, withheld = set(), set()
    for step in history.steps:
        if step.code and not step.ran_in:
            named = _named_in_calls(call, audience, step.id)
            if not audience.may_read({*met.get(step.id, ()), *named}):
                interpreters.add(step.code.interpreter)
            if step.code.interpreter in interpreters:
                withheld.add(step.id)
    return withheld


def _named_in_calls(call: Call, audience: LabAudience, step_id: str) -> Iterator[str]:
    """Listing a folder gives no input."""
    for each in ToolCallLog(call.workspace.viewed, step_id) if call.settings.files.folders else ():
        call.raise_if_cancelled()
        yield from audience.paths_in(json.dumps([each.arguments, each.reply], ensure_ascii=False))
