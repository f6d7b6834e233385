"""`ro-crate-metadata.json`, by RO-Crate 1.1 and its Process Run Crate profile."""

import hashlib
import json
import mimetypes
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import quote

from labrack_shared.formatting import timestamp
from labrack_shared.history.export.contents import (
    METADATA,
    METHODS,
    Contents,
    PackedFile,
)
from labrack_shared.history.export.documents import Document
from labrack_shared.history.export.replay import recording_name
from labrack_shared.history.export.software import home_page
from labrack_shared.paths import in_lab, is_outside
from labrack_shared.workspace.steps import FileState, Step

RO_CRATE = "https://w3id.org/ro/crate/1.1"
PROFILE = "https://w3id.org/ro/wfrun/process/0.5"
CONTEXT = [f"{RO_CRATE}/context", {"sha256": "https://w3id.org/ro/terms/workflow-run#sha256"}]
BINARY = "application/octet-stream"

Reference = dict[str, str]


class PackedDocument(NamedTuple):
    document: Document
    size: int
    sha256: str


class Graph:
    def __init__(self) -> None:
        self.entities: dict[str, dict[str, Any]] = {}

    def add(self, identifier: str, kind: str, /, **properties: Any) -> Reference:
        given = {
            key: value[0] if isinstance(value, list) and len(value) == 1 else value
            for key, value in properties.items()
            if value not in (None, [])
        }
        self.entities[identifier] = {"@id": identifier, "@type": kind, **given}
        return {"@id": identifier}

    def shared(self, prefix: str, kind: str, **properties: Any) -> Reference:
        """An entity named by what it says, so that steps which say the same share it."""
        digest = hashlib.sha256(json.dumps(properties).encode()).hexdigest()
        return self.add(f"#{prefix}-{digest[:16]}", kind, **properties)


def metadata_of(contents: Contents, documents: list[PackedDocument]) -> Iterator[str]:
    """The text in parts, with a line for each entity."""
    yield f'{{"@context": {json.dumps(CONTEXT)},\n"@graph": ['
    for place, entity in enumerate(_graph(contents, documents).entities.values()):
        yield (",\n" if place else "\n") + json.dumps(entity, ensure_ascii=False)
    yield "\n]}\n"


def _graph(contents: Contents, documents: list[PackedDocument]) -> Graph:
    graph, owner = Graph(), contents.owner
    graph.add(METADATA, "CreativeWork", conformsTo={"@id": RO_CRATE}, about={"@id": "./"})
    graph.add("./", "Dataset")  # Filled in below, and near the top for those who read the file.
    parts = [_document(graph, *each) for each in documents]
    parts += [_present_file(graph, contents, packed) for packed in contents.packed.values()]
    parts += [_version(graph, contents, packed) for packed in contents.versions.values()]
    graph.add(
        "./",
        "Dataset",
        name=f"labrack session {owner.session_id}",
        description=f"The files of a session, and the steps that made them. {METHODS} sums up.",
        identifier=owner.mcp_session_id,
        datePublished=_time(contents.created),
        conformsTo=graph.add(PROFILE, "CreativeWork", name="Process Run Crate", version="0.5"),
        license=graph.add(
            "#licence",
            "CreativeWork",
            name="No licence is granted",
            description="The author has not chosen one. Data from databases keeps their terms.",
        ),
        author=_person(graph, owner.name or owner.subject, owner.user_id),
        hasPart=parts,
        mentions=[_action(graph, contents, step) for step in contents.steps],
    )
    return graph


def _document(graph: Graph, document: Document, size: int, sha256: str) -> Reference:
    name, about = document.name, _content(document.media_type, size, sha256)
    return graph.add(name, "File", name=name, description=document.description, **about)


def _present_file(graph: Graph, contents: Contents, packed: PackedFile) -> Reference:
    about: dict[str, Any] = {}
    if original := contents.original_of(packed.file):
        about["isBasedOn"] = _file(graph, contents, original)
    if changed := contents.out_of_date.get(packed.file.path):
        about |= {"creativeWorkStatus": "out of date", "description": f"It {changed.sentence()}"}
    return _packed(graph, packed, **about)


def _version(graph: Graph, contents: Contents, packed: PackedFile) -> Reference:
    fate = contents.fate_of(packed.file)
    description = f"{packed.file.path} as a step read it. It has since been {fate}."
    return _packed(graph, packed, creativeWorkStatus=fate, description=description)


def _packed(graph: Graph, packed: PackedFile, **more: Any) -> Reference:
    file, (guess, compression) = packed.file, mimetypes.guess_type(packed.name)
    about = _content((not compression and guess) or BINARY, file.size, file.sha256)
    return graph.add(quote(packed.name), "File", name=file.path, **about, **more)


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
        softwareRequirements=[_program(graph, name, version) for name, version in programs.items()],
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
        result=[_file(graph, contents, file) for file in step.outputs] or _effect(graph, step),
        subjectOf={"@id": recording_name(step)} if step.id in contents.recordings else None,
    )


def _program(graph: Graph, name: str, version: str | None) -> Reference:
    about = {"name": name, "softwareVersion": version}
    if not (url := home_page(name, version)):
        return graph.shared("program", "SoftwareApplication", **about)
    identifier = f"{url.partition('#')[0]}#{quote(f'{name}-{version}')}"
    return graph.add(identifier, "SoftwareApplication", url=url, **about)


def _effect(graph: Graph, step: Step) -> Reference:
    """The result of a step that wrote no file."""
    if step.deleted:
        return graph.shared("deletion", "PropertyValue", name="deleted", value=step.deleted)
    what = "variables and reply" if step.code else "reply"
    name, description = f"The {what} of step {step.number}", "This was not saved as a file."
    return graph.add(f"#result-{step.number}", "CreativeWork", name=name, description=description)


def _description(step: Step) -> str:
    sentences = [f"A call of {step.tool} in the session {step.ran_in or step.session_id}."]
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
    if copy and packed and copy.file.path == file.path:
        return packed
    where = "The crate has the same content under another name." if copy else "It is not included."
    about = {"contentSize": str(file.size), "sha256": file.sha256, "sameAs": packed}
    if is_outside(file.path):
        place = "a lab folder" if in_lab(file.path) else "another session"
        about |= {
            "description": f"A file in {place}. {where}",
            "dateModified": timestamp(file.modified),
        }
        return graph.shared("outside-file", "CreativeWork", name=file.path, **about)
    return graph.shared(
        "former-file",
        "CreativeWork",
        name=file.path,
        description=f"This file has since been {fate}. {where}",
        creativeWorkStatus=fate,
        **about,
    )


def _person(graph: Graph, name: str, user_id: str) -> Reference:
    return graph.add(f"#user-{user_id}", "Person", name=name, identifier=user_id)


def _literal(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
