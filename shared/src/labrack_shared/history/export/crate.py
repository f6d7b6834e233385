"""`ro-crate-metadata.json`, by RO-Crate 1.1 and its Process Run Crate profile."""

import hashlib
import json
import mimetypes
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib import resources
from typing import Any
from urllib.parse import quote

from labrack_shared.history.export.contents import METADATA, METHODS, NOTEBOOK, REPLAY, Contents
from labrack_shared.history.export.methods import methods_of
from labrack_shared.history.export.notebook import notebook_of
from labrack_shared.workspace.steps import FileState, Step

RO_CRATE = "https://w3id.org/ro/crate/1.1"
PROFILE = "https://w3id.org/ro/wfrun/process/0.5"
CONTEXT = [f"{RO_CRATE}/context", {"sha256": "https://w3id.org/ro/terms/workflow-run#sha256"}]
BINARY = "application/octet-stream"
DOCUMENTS = {
    METHODS: ("text/markdown", "What was done, for people to read."),
    NOTEBOOK: ("application/x-ipynb+json", "The Python steps, to run again."),
    REPLAY: ("text/x-python", "Lays out the notebook's inputs and checks its outputs."),
}

Reference = dict[str, str]


class Graph:
    def __init__(self) -> None:
        self.entities: dict[str, dict[str, Any]] = {}

    def add(self, identifier: str, kind: str, /, **properties: Any) -> Reference:
        given = {key: value for key, value in properties.items() if value not in (None, [])}
        self.entities[identifier] = {"@id": identifier, "@type": kind, **given}
        return {"@id": identifier}

    def shared(self, prefix: str, kind: str, **properties: Any) -> Reference:
        """An entity named by what it says, so that steps which say the same share it."""
        digest = hashlib.sha256(json.dumps(properties).encode()).hexdigest()
        return self.add(f"#{prefix}-{digest[:16]}", kind, **properties)


def documents_of(contents: Contents) -> dict[str, str]:
    """The files that describe an export, by name."""
    documents = {METHODS: methods_of(contents)}
    if notebook := notebook_of(contents):
        documents[NOTEBOOK] = _as_json(notebook)
        documents[REPLAY] = resources.files(__package__).joinpath(REPLAY).read_text("utf-8")
    return documents | {METADATA: _as_json(_metadata(contents, documents))}


def _metadata(contents: Contents, documents: Mapping[str, str]) -> dict[str, Any]:
    graph, caller = Graph(), contents.caller
    graph.add(METADATA, "CreativeWork", conformsTo={"@id": RO_CRATE}, about={"@id": "./"})
    graph.add("./", "Dataset")  # Filled in below, and near the top for those who read the file.
    parts = [_document(graph, name, text.encode()) for name, text in documents.items()]
    for packed in contents.packed.values():
        file, (guess, compression) = packed.file, mimetypes.guess_type(packed.name)
        about = _content((not compression and guess) or BINARY, file.size, file.sha256)
        parts.append(graph.add(quote(packed.name), "File", name=file.path, **about))
    graph.add(
        "./",
        "Dataset",
        name=f"labrack session {caller.session_id}",
        description=f"The files of a session, and the steps that made them. {METHODS} sums up.",
        identifier=caller.mcp_session_id,
        datePublished=_time(contents.created),
        conformsTo=graph.add(PROFILE, "CreativeWork", name="Process Run Crate", version="0.5"),
        license=graph.add(
            "#licence",
            "CreativeWork",
            name="No licence is granted",
            description="The author has not chosen one. Data from databases keeps their terms.",
        ),
        author=_person(graph, caller.name or caller.subject, caller.user_id),
        hasPart=parts,
        mentions=[_action(graph, contents, step) for step in contents.steps],
    )
    return {"@context": CONTEXT, "@graph": list(graph.entities.values())}


def _document(graph: Graph, name: str, content: bytes) -> Reference:
    media_type, description = DOCUMENTS[name]
    about = _content(media_type, len(content), hashlib.sha256(content).hexdigest())
    return graph.add(name, "File", name=name, description=description, **about)


def _content(media_type: str, size: int, sha256: str | None) -> dict[str, Any]:
    return {"encodingFormat": media_type, "contentSize": str(size), "sha256": sha256}


def _action(graph: Graph, contents: Contents, step: Step) -> Reference:
    used = [_file(graph, contents, file) for file in step.inputs]
    used += [
        graph.shared("argument", "PropertyValue", name=name, value=_literal(value))
        for name, value in step.arguments.items()
        if value is not None
    ]
    if source := step.source:
        about = {"version": source.get("release"), "sdDatePublished": source.get("fetched_at")}
        name = source.get("name", step.tool)
        used.append(graph.shared("source", "CreativeWork", name=name, **about))
    programs = dict(step.programs)
    instrument = graph.shared(
        "tool",
        "SoftwareApplication",
        name=f"labrack {step.tool}",
        softwareVersion=programs.pop("labrack", None),
        softwareRequirements=[
            graph.shared("program", "SoftwareApplication", name=name, softwareVersion=version)
            for name, version in programs.items()
        ],
    )
    status = "Completed" if step.state == "succeeded" else "Failed"
    return graph.add(
        f"#step-{step.number}",
        "CreateAction",
        name=f"Step {step.number}: {step.tool}",
        description=_description(step),
        identifier=step.id,
        instrument=instrument,
        agent=_person(graph, step.user, step.user_id),
        startTime=_time(step.started),
        endTime=_time(step.ended),
        actionStatus=f"http://schema.org/{status}ActionStatus",
        error=step.error,
        object=used,
        result=[_file(graph, contents, file) for file in step.outputs],
    )


def _description(step: Step) -> str:
    sentences = [f"A call of {step.tool} in the session {step.session_id}."]
    if step.multi_agent_session_id:
        sentences.append(f"The team {step.multi_agent_session_id} made it.")
    if step.job_id:
        sentences.append(f"It ran as {step.job_id}.")
    if step.code:
        sentences.append(f"It shares its variables with the interpreter {step.code.interpreter}.")
        if not step.code.complete:
            sentences.append("It may have used more files than are named here.")
    if step.deleted:
        sentences.append(f"It deleted {', '.join(step.deleted)}.")
    return " ".join(sentences)


def _file(graph: Graph, contents: Contents, file: FileState) -> Reference:
    """A file that has changed since is an entity of its own, and not the one that has its name."""
    copy = contents.copy_of(file)
    packed = {"@id": quote(copy.name)} if copy else None
    fate = contents.fate_of(file)
    if packed and not fate:
        return packed
    where = "The crate has the same content under another name." if copy else "It is not included."
    return graph.shared(
        "former-file",
        "CreativeWork",
        name=file.path,
        description=f"This file has since been {fate}. {where}",
        creativeWorkStatus=fate,
        contentSize=str(file.size),
        sha256=file.sha256,
        sameAs=packed,
    )


def _person(graph: Graph, name: str, user_id: str) -> Reference:
    return graph.add(f"#user-{user_id}", "Person", name=name, identifier=user_id)


def _literal(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _as_json(document: dict[str, Any]) -> str:
    return json.dumps(document, ensure_ascii=False, indent=1) + "\n"
