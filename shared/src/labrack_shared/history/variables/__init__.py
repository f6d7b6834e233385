"""Which earlier steps a step's code takes its variables from, as the text of the code shows."""

from collections.abc import MutableMapping

from labrack_shared.history.variables import python, r
from labrack_shared.history.variables.names import ANY, Names
from labrack_shared.workspace.steps import Step

MAX_CHARACTERS = 200_000
READERS = {"python": python.names_in, "r": r.names_in}


class Variables:
    """Of one interpreter."""

    def __init__(
        self, set_by: MutableMapping[str, int], functions: MutableMapping[str, Names]
    ) -> None:
        self._set_by = set_by
        self._functions = functions
        """What calling each variable may do: what the functions of the step that bound it do."""

    def run(self, step: Step) -> set[int]:
        """The numbers of the steps that last set the variables that its code uses."""
        names = _names_in(step, step.code.language) if step.code else Names()
        uses, changes = self._with_calls(names)
        # A library holds none of the session's data, but a module of the session may.
        if any(file.path.endswith((".py", ".pyc")) for file in step.inputs):
            changes |= names.imports
        changes |= self._known(names.receivers) | (names.binds if step.error else set())
        used = list(self._set_by) if ANY in uses else self._known({ANY, *uses, *changes})
        sources = {self._set_by[name] for name in used}
        self._set_by.update(dict.fromkeys(names.binds | changes, step.number))
        self._functions.update(dict.fromkeys(names.binds, names.functions or Names()))
        return sources

    def _known(self, names: set[str]) -> set[str]:
        return {name for name in names if name in self._set_by}

    def _with_calls(self, names: Names) -> tuple[set[str], set[str]]:
        """What the code uses and changes, itself or through functions."""
        uses, changes = set(), set(names.changes)
        waiting = [*names.uses]
        while waiting:
            if (name := waiting.pop()) not in uses:
                uses.add(name)
                if called := self._functions.get(name):
                    waiting += called.uses
                    changes |= called.changes | self._known(called.receivers)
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
