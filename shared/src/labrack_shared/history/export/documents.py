"""The files of an export that labrack writes itself, apart from the crate's metadata."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from labrack_shared.history.export import shipped
from labrack_shared.history.export.contents import (
    METHODS,
    NOTEBOOK,
    R_REPLAY,
    R_SCRIPT,
    REPLAY,
    REPLAY_DATA,
    Contents,
)
from labrack_shared.history.export.environment import environment_files
from labrack_shared.history.export.methods import methods_of
from labrack_shared.history.export.notebook import notebook_of
from labrack_shared.history.export.r_script import script_of
from labrack_shared.history.export.replay import Plan, recording_name
from labrack_shared.protocol import code_clients
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.tool_calls import ToolCallLog

JSON, PYTHON, R = "application/json", "text/x-python", "text/x-r"


@dataclass(frozen=True)
class Document:
    name: str
    media_type: str
    description: str
    parts: Iterable[str]
    """Its text, which can be read once. Recordings may not fit in memory."""


def documents_of(contents: Contents, session: Session) -> Iterator[Document]:
    methods = methods_of(contents)
    yield Document(METHODS, "text/markdown", "What was done, for people to read.", [methods])
    for name, text in environment_files(contents.environment).items():
        about = "The exact versions of the session's packages, to install them again."
        yield Document(name, "application/yaml" if ".yml" in name else "text/plain", about, [text])
    if (plan := Plan(contents, "python")).steps:
        notebook = json.dumps(notebook_of(contents, plan), ensure_ascii=False, indent=1)
        about = "The Python steps, to run again."
        yield Document(NOTEBOOK, "application/x-ipynb+json", about, [notebook, "\n"])
        yield _shipped(REPLAY, PYTHON, f"Lays out the inputs of {NOTEBOOK} and checks its outputs.")
        yield _code_client("labrack.py", PYTHON)
        yield _plan(f"{REPLAY_DATA}/python.json", plan)
    if (plan := Plan(contents, "r")).steps:
        yield Document(R_SCRIPT, R, "The R steps, to run again.", [script_of(contents, plan)])
        yield _shipped(R_REPLAY, R, f"Lays out the inputs of {R_SCRIPT} and checks its outputs.")
        yield _code_client("labrack.R", R)
        yield _plan(f"{REPLAY_DATA}/r.json", plan)
    for step in contents.steps:
        if step.id in contents.recordings:
            about = f"The tool calls of step {step.number}, each with its reply."
            calls = (
                json.dumps({"tool": call.tool, "arguments": call.arguments, "reply": call.reply})
                for call in ToolCallLog(session, step.id)
            )
            lines = (f"{call}\n" for call in calls)
            yield Document(recording_name(step), "application/jsonl", about, lines)
    for reading, table in contents.tables.items():
        name, about = f"{REPLAY_DATA}/tables/{reading}.jsonl", "A table as `read_table` gave it."
        yield Document(name, "application/jsonl", about, _lines_of(table.file))


def _lines_of(file: Path) -> Iterator[str]:
    with file.open(encoding="ascii") as lines:
        yield from lines


def _shipped(name: str, media_type: str, description: str) -> Document:
    file = resources.files(shipped).joinpath(name)
    return Document(name, media_type, description, [file.read_text("utf-8")])


def _code_client(name: str, media_type: str) -> Document:
    about = "Gives code `tools` and `read_table`, as in the sandbox."
    return Document(f"{REPLAY_DATA}/{name}", media_type, about, [code_clients.source_of(name)])


def _plan(name: str, plan: Plan) -> Document:
    about = "The files that each step finds, and the hashes of those that it should write."
    return Document(name, JSON, about, [json.dumps(plan.as_json()), "\n"])
