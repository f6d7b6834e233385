"""`replay.R`: the R steps as a script. Each one's code is a text, so that it can fail alone."""

import re

from labrack_shared.history.export.contents import METHODS, R_REPLAY, R_SCRIPT, Contents
from labrack_shared.history.export.markdown import span
from labrack_shared.history.export.replay import Plan, PlannedStep

# Rscript reads a line in parts of 4,096 bytes, and fails if that divides a character.
MAX_LINE_CHARACTERS = 900


def script_of(contents: Contents, plan: Plan) -> str:
    versions = ", ".join(span(f"{name} {version}") for name, version in plan.versions.items())
    opening = (
        f"The R steps of the session {span(contents.owner.session_id)}.\n\n"
        f"Run `Rscript {R_SCRIPT}` in the unpacked export. It works in a new folder, on copies of\n"
        f"its files. What other tools and Python made is copied, not made again: see {METHODS}.\n"
        f"At the end it compares what was written with the session's own results.\n\n"
        f"The session used {versions}.{plan.lab_note}"
    )
    start = f'{_comment(opening)}\nsource("{R_REPLAY}")'
    return "\n\n".join([start, *map(_step, plan.steps), ".replay_compare()\n"])


def _step(planned: PlannedStep) -> str:
    number = planned.step.number
    heading = _comment("\n".join([f"Step {number} ----", *planned.notes]))
    if not planned.runs:
        return f"{heading}\n{_comment(planned.source)}"
    source = planned.source.removeprefix("\ufeff").replace("\r\n", "\n")
    # More dashes than follow any bracket of the code, so that it cannot close the text.
    dashes = "-" * max((len(run) for run in re.findall(r"\)-*", source)), default=1)
    start, end = f'r"{dashes}(', f'){dashes}"'
    code = "\n".join(f"{end},\n{start}".join(_parts(line)) for line in source.split("\n"))
    return f"{heading}\n.replay_step({number}, {start}\n{code}\n{end})"


def _comment(text: str) -> str:
    return "\n".join(f"# {part}".rstrip() for line in text.splitlines() for part in _parts(line))


def _parts(line: str) -> list[str]:
    starts = range(0, len(line) or 1, MAX_LINE_CHARACTERS)
    return [line[start : start + MAX_LINE_CHARACTERS] for start in starts]
