"""Which earlier steps a step's code takes its variables from, as the text of the code shows."""

from collections import defaultdict
from collections.abc import Iterable

from labrack_shared.history.variables import python, r
from labrack_shared.history.variables.names import ANY, Names
from labrack_shared.workspace.steps import Step

MAX_CHARACTERS = 200_000
READERS = {"python": python.names_in, "r": r.names_in}


def variable_sources(steps: Iterable[Step]) -> dict[int, set[int]]:
    """For each step of code, the numbers of the steps that last set the variables that it uses."""
    interpreters: dict[str, Variables] = defaultdict(Variables)
    return {
        step.number: interpreters[step.code.interpreter].run(
            step, _names_in(step, step.code.language)
        )
        for step in steps
        if step.code
    }


class Variables:
    """Of one interpreter."""

    def __init__(self) -> None:
        self._set_by: dict[str, int] = {}
        self._functions: dict[str, Names] = {}
        """What calling each variable may do: what the functions of the step that bound it do."""

    def run(self, step: Step, names: Names) -> set[int]:
        uses, changes = self._with_calls(names)
        # A library holds none of the session's data, but a module of the session may.
        if any(file.path.endswith((".py", ".pyc")) for file in step.inputs):
            changes |= names.imports
        changes |= (names.receivers & self._set_by.keys()) | (names.binds if step.error else set())
        used = self._set_by.keys() if ANY in uses else {ANY, *uses, *changes} & self._set_by.keys()
        sources = {self._set_by[name] for name in used}
        self._set_by |= dict.fromkeys(names.binds | changes, step.number)
        self._functions |= dict.fromkeys(names.binds, names.functions or Names())
        return sources

    def _with_calls(self, names: Names) -> tuple[set[str], set[str]]:
        """What the code uses and changes, itself or through functions."""
        uses, changes = set(), set(names.changes)
        waiting = [*names.uses]
        while waiting:
            if (name := waiting.pop()) not in uses:
                uses.add(name)
                if called := self._functions.get(name):
                    waiting += called.uses
                    changes |= called.changes | (called.receivers & self._set_by.keys())
        return uses, changes


def _names_in(step: Step, language: str) -> Names:
    if language not in READERS:
        return Names()  # A command leaves no variables.
    code = str(step.arguments.get("code", ""))
    try:
        if len(code) <= MAX_CHARACTERS:
            return READERS[language](code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        if step.error and not step.inputs:
            return Names()  # The interpreter could not read it either.
    return Names(uses={ANY}, changes={ANY})
