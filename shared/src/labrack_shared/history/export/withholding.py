"""Keeping out of an export what sharing does not lend: lab folders, and connected accounts."""

import json
import re
from collections.abc import Iterator
from functools import cache

from labrack_shared.call import Call
from labrack_shared.errors import LabrackError
from labrack_shared.paths import LAB, in_lab
from labrack_shared.workspace.history import History
from labrack_shared.workspace.lab_folders import LabFolders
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
    audience = _audience(call)

    @cache
    def all_may_read(path: str) -> bool:
        try:
            return all(lab.on_disk(path) for lab in audience)
        except (LabrackError, UnicodeError):
            return False

    met: dict[str, set[str]] = {}
    for step in history.steps:
        paths = (file.path for file in step.inputs if in_lab(file.path))
        met.setdefault(step.called_by or step.id, set()).update(paths)
    interpreters, withheld = set(), set()
    for step in history.steps:
        if step.code and not step.ran_in:
            if not all(map(all_may_read, {*met.get(step.id, ()), *_named_in_calls(call, step.id)})):
                interpreters.add(step.code.interpreter)
            if step.code.interpreter in interpreters:
                withheld.add(step.id)
    return withheld


def _audience(call: Call) -> list[LabFolders]:
    """The caller's folders, and those of each member of the session that gets the zip."""
    groups: set[tuple[str, ...]] = set()
    for share in call.session.members.all():
        kind, _, name = share.member.partition(":")
        person = call.workspace.people.get(name) if kind == "user" else None
        groups.add((name,) if kind == "group" else person.groups if person else ())
    return [call.workspace.lab, *(LabFolders(call.settings, each) for each in groups)]


def _named_in_calls(call: Call, step_id: str) -> Iterator[str]:
    """Listing a folder gives no input."""
    if names := "|".join(re.escape(folder.name) for folder in call.settings.files.folders):
        path = re.compile(rf"""(?<![\w.]){LAB}/(?:{names})(?![^/"'\s\\])[^"'\s\\]*""")
        for each in ToolCallLog(call.workspace.viewed, step_id):
            call.raise_if_cancelled()
            yield from path.findall(json.dumps([each.arguments, each.reply], ensure_ascii=False))
