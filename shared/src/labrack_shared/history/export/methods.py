"""`methods.md`: what was done, in the order and the words that a methods section needs."""

import json
from collections.abc import Iterator
from typing import Any

from labrack_shared.formatting import first_few, format_bytes, timestamp
from labrack_shared.history.export.contents import (
    FILES,
    METADATA,
    NOTEBOOK,
    R_SCRIPT,
    WITHHELD,
    Contents,
)
from labrack_shared.history.export.environment import environment_files
from labrack_shared.history.export.markdown import block, bullets, span
from labrack_shared.paths import is_outside
from labrack_shared.workspace.steps import UPLOAD, FileState, Step

MAX_ARGUMENT_CHARACTERS = 300
MAX_NAMED_FILES = 20


def methods_of(contents: Contents) -> str:
    working = {step.number for step in contents.work}
    others = [step for step in contents.steps if step.number not in working]
    told = [step for step in contents.work if step.tool != UPLOAD]  # Data lists uploads.
    sections = {
        "What this export lacks": bullets(list(_gaps(contents))),
        "Results that are out of date": bullets(list(_out_of_date(contents))),
        "Data": bullets(_data(contents)),
        "Inputs in lab folders, which are not included": _outside(contents.lab_inputs),
        "Inputs in other sessions, which are not included": _outside(contents.inputs_elsewhere),
        "Software": bullets(_software(contents)),
        "Steps": "\n\n".join(part for step in told for part in _step(contents, step)),
        "Steps that wrote no file": bullets([_brief(contents, step) for step in others]),
        "Files": bullets(list(_files(contents))),
        "Earlier versions that steps read": bullets(list(_versions(contents))),
    }
    parts = [f"# Methods of the session {span(contents.owner.session_id)}", _opening(contents)]
    parts += [f"## {title}\n\n{text}" for title, text in sections.items() if text]
    return "\n\n".join(parts) + "\n"


def _opening(contents: Contents) -> str:
    caller, owner, steps = contents.caller, contents.owner, contents.own_steps
    text = f"{span(caller.name or caller.subject)} exported it at {timestamp(contents.created)}."
    if owner.user_id != caller.user_id:
        text += f" It belongs to {span(owner.name)}."
    if steps:
        first, last = min(step.started for step in steps), max(step.ended for step in steps)
        text += f" labrack recorded its steps from {timestamp(first)} to {timestamp(last)}."
    text += f" The files are in `{FILES}/`, and `{METADATA}` has every step in full."
    languages = {step.code.language for step in steps if step.code}
    if "python" in languages:
        text += f" `{NOTEBOOK}` runs the Python steps again."
    if "r" in languages:
        text += f" `{R_SCRIPT}` runs the R steps again."
    if names := " and ".join(f"`{name}`" for name in environment_files(contents.environment)):
        text += f" The packages that the session installed can be installed again from {names}."
    return text


def _gaps(contents: Contents) -> Iterator[str]:
    for step, file in contents.missing_inputs:
        why = ": the quota had no room for it" if file.sha256 in contents.too_large else ""
        yield (
            f"Step {step.number} read {span(file.path)} ({_hash(file)}), which has since been "
            f"{contents.fate_of(file)}. That content is not included{why}."
        )
    for step in contents.work:
        if step.code and not step.code.complete:
            yield f"Step {step.number} may have used more files than were recorded."
        if step.id in contents.withheld:
            yield f"The tool calls of step {step.number} are left out: {WITHHELD}."
    for path, reason in contents.left_out.items():
        yield f"{span(path)} is left out: {span(reason)}"


def _out_of_date(contents: Contents) -> Iterator[str]:
    for path, changed in contents.out_of_date.items():
        yield f"{span(path)} {changed.sentence(span)}"


def _outside(files: list[FileState]) -> str:
    facts = ((f, f"{f.size:,} bytes, modified at {timestamp(f.modified)}") for f in files)
    return bullets([f"{span(file.path)}: {fact}, {_hash(file)}" for file, fact in facts])


def _versions(contents: Contents) -> Iterator[str]:
    for packed in contents.versions.values():
        yield f"{span(packed.file.path)}, packed as {span(packed.name)}: {_facts(packed.file)}"


def _facts(file: FileState) -> str:
    maker = f"step {file.made_by}" if file.made_by else "no recorded step"
    return f"{format_bytes(file.size)}, from {maker}, {_hash(file)}"


def _data(contents: Contents) -> list[str]:
    """What came from outside."""
    lines = []
    for step in contents.work:
        made = _named(contents, step.outputs)
        if step.source:
            lines.append(f"{_source(step)}: step {step.number} wrote {made}.")
        elif step.tool == UPLOAD:
            when = f"by {span(step.user)} at {timestamp(step.ended)}"
            lines.append(f"{made} was uploaded {when} (step {step.number}).")
        elif not (step.inputs or step.code):
            lines.append(f"{made} came from {span(step.tool)} (step {step.number}).")
        unknown = (file for file in step.inputs if not (file.made_by or is_outside(file.path)))
        lines += [f"No recorded step wrote {span(file.path)} ({_hash(file)})." for file in unknown]
    return list(dict.fromkeys(lines))


def _software(contents: Contents) -> list[str]:
    versions: dict[str, dict[str, None]] = {}
    # Not an install's, which are hundreds and have files of their own.
    for step in (step for step in contents.steps if step.inputs or step.outputs or step.code):
        for name, version in step.programs.items():
            shown = span(version) if version else "(version unknown)"
            versions.setdefault(name, {})[shown] = None
    return [f"{span(name)} {', '.join(versions[name])}" for name in sorted(versions, key=str.lower)]


def _step(contents: Contents, step: Step) -> Iterator[str]:
    yield f"### Step {step.number}: {span(step.tool)}"
    team = f" (team {span(step.multi_agent_session_id)})" if step.multi_agent_session_id else ""
    facts = {
        "By": f"{span(step.user)}{team}, at {timestamp(step.ended)}",
        "In the session": step.ran_in and span(step.ran_in),
        "Interpreter": step.code and span(step.code.interpreter),
        "Arguments": _arguments(step),
        "Source": _source(step),
        "Read": _named(contents, step.inputs),
        "Wrote": _named(contents, step.outputs),
        "Deleted": first_few(step.deleted, MAX_NAMED_FILES, span),
        step.state.capitalize(): step.error and span(step.error),
    }
    yield bullets([f"{label}: {fact}" for label, fact in facts.items() if fact])
    if step.code:
        yield block(step.arguments.get(step.code_argument or "", ""), step.code.language)


def _brief(contents: Contents, step: Step) -> str:
    facts = [
        _arguments(step),
        step.inputs and f"read {_named(contents, step.inputs)}",
        step.error and f"{step.state}: {span(step.error)}",
    ]
    return f"Step {step.number}, {span(step.tool)}: {'; '.join(map(str, filter(None, facts)))}"


def _files(contents: Contents) -> Iterator[str]:
    for path, packed in contents.packed.items():
        renamed = "" if packed.name == f"{FILES}/{path}" else f", packed as {span(packed.name)}"
        original = contents.original_of(packed.file)
        copied = f", copied from {span(original.path)}" if original else ""
        yield f"{span(path)}{renamed}: {_facts(packed.file)}{copied}"


def _source(step: Step) -> str:
    labels = {"name": "", "release": "release ", "fetched_at": "fetched at "}
    return ", ".join(f"{labels[key]}{span(value)}" for key, value in step.source.items())


def _arguments(step: Step) -> str:
    return ", ".join(
        span(f"{name}={_value(value)}")
        for name, value in step.arguments.items()
        if value is not None and name != step.code_argument
    )


def _value(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= MAX_ARGUMENT_CHARACTERS else f"{text[:MAX_ARGUMENT_CHARACTERS]}…"


def _named(contents: Contents, files: list[FileState]) -> str:
    def show(file: FileState) -> str:
        return span(file.path) + (f" (since {fate})" if (fate := contents.fate_of(file)) else "")

    return first_few(files, MAX_NAMED_FILES, show)


def _hash(file: FileState) -> str:
    return f"SHA-256 `{file.sha256}`" if file.sha256 else "never hashed"
