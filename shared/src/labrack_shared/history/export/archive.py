"""Writing the zip."""

import hashlib
import os
import re
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from io import BufferedIOBase
from pathlib import PurePosixPath
from typing import Any, BinaryIO, cast

from labrack_shared.call import Call, with_progress
from labrack_shared.entries import Entry
from labrack_shared.errors import Conflict, InvalidInput, LabrackError, LimitExceeded, NotFound
from labrack_shared.files import CHUNK_BYTES, require_in_session
from labrack_shared.formatting import format_bytes, to_json_value
from labrack_shared.history.current_files import CurrentFiles
from labrack_shared.history.export.contents import (
    FILES,
    METADATA,
    VERSIONS,
    Contents,
    PackedFile,
    RecordedCall,
)
from labrack_shared.history.export.crate import PackedDocument, metadata_of
from labrack_shared.history.export.documents import documents_of
from labrack_shared.history.export.tables import read_tables_again, reading_of
from labrack_shared.history.export.withholding import withheld_steps
from labrack_shared.identity import Caller
from labrack_shared.paths import is_outside, normal_path
from labrack_shared.results import first_rows
from labrack_shared.spelling import folded
from labrack_shared.workspace.hashes import Hashes
from labrack_shared.workspace.history import History
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import EXPORT, FileState
from labrack_shared.workspace.tool_calls import ToolCallLog
from labrack_shared.workspace.versions import Versions

# Windows takes the first two for a folder and a drive, and refuses or drops the rest.
UNSAFE = re.compile(r'[\\:*?"<>|]|[. ]$')
DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)")
# Generous guesses at what describing the session takes in the zip.
DOCUMENT_BYTES, BYTES_PER_FILE = 500_000, 500


def export_session(call: Call, path: str) -> dict[str, Any]:
    """The zip is of the session that the caller sees. A reader's goes among their own results."""
    path, session = normal_path(path), call.workspace.viewed
    if not path.lower().endswith(".zip"):
        raise InvalidInput(f"{path!r} does not end in .zip.", "Name the zip, such as export.zip.")
    require_in_session(call.workspace.holder_of(path)[1])
    path = call.files.output_path(path)
    entries, left_out = _choose(call, path)
    room = call.files.quota.limit - call.files.quota.used(fresh=True)
    # The fastest level, since a session can hold many gigabytes.
    with (
        call.files.write(path) as target,
        zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        packed = _pack(call, archive, entries, left_out)
        history = History(session)
        for each in packed.values():
            history.link(each.file)
        recordings = _recordings(call, history)
        withheld = withheld_steps(call, history) & recordings.keys() if recordings else set()
        recordings = {key: calls for key, calls in recordings.items() if key not in withheld}
        room -= _room_for_documents(call, history, packed)
        versions, too_large = _pack_versions(call, archive, history, packed, room - _size(archive))
        tables = read_tables_again(call, recordings, packed, room - _size(archive))
        contents = Contents(
            call.caller,
            _owner(call),
            history,
            CurrentFiles(session, history, call.cancelled),
            packed,
            versions,
            too_large,
            recordings,
            withheld,
            tables,
            left_out,
            session.environment.read(),
            time.time(),
        )
        documents = [
            PackedDocument(each, *_write(call, archive, each.name, _encoded(history, each.parts)))
            for each in documents_of(contents, session)
        ]
        _write(call, archive, METADATA, _encoded(history, metadata_of(contents, documents)))
        for member in archive.infolist():
            member.external_attr = 0o100644 << 16
    names = [each.document.name for each in documents]
    missing = {(file.path, contents.fate_of(file)): None for _, file in contents.missing_inputs}
    lab = sorted({file.path for file in contents.lab_inputs})
    return {
        "path": path,
        "size": call.files.stat(path).size,
        "files": len(packed),
        "steps": len(contents.steps),
        "versions": len(versions),
        "documents": [*(name for name in names if "/" not in name), METADATA],
        "out_of_date": [
            {"path": name, "changed_inputs": changed.paths}
            for name, changed in contents.out_of_date.items()
        ],
        "missing_inputs": [{"path": name, "was": fate} for name, fate in missing],
        "left_out": [{"path": name, "reason": reason} for name, reason in left_out.items()],
        **({"lab_inputs": first_rows("lab_inputs", lab)} if lab else {}),
    }


def _encoded(history: History, parts: Iterable[str]) -> Iterator[bytes]:
    for part in parts:
        history.index.work.give_way()
        yield part.encode()


def _owner(call: Call) -> Caller:
    if not call.caller.membership:
        return call.caller
    if (owner := call.workspace.viewed.owner) is None:
        raise NotFound("The session has just been deleted.")
    return replace(owner, name=call.workspace.people.name_of(owner.user_id))


def _export_test(call: Call, session: Session) -> Callable[[Entry], bool]:
    """Tells whether a file of the session is an earlier export, as it was written."""
    history, hashes = History(session), Hashes(session, call.cancelled)
    exports = {file.path for step in history.steps if step.tool == EXPORT for file in step.outputs}

    def is_export(entry: Entry) -> bool:
        maker = entry.path in exports and history.link(hashes.fill(FileState.of(entry)))
        return bool(maker and maker.tool == EXPORT)

    return is_export


def _choose(call: Call, target: str) -> tuple[list[Entry], dict[str, str]]:
    """The files to pack, and why any others are not."""
    holder, held = call.workspace.holder_of(target)
    if holder.files.exists(held) and not _export_test(call, holder)(holder.files.stat(held)):
        raise Conflict(f"{target!r} exists, and is no export.", "Choose another name.")
    chosen, left_out, is_export = [], {}, _export_test(call, call.workspace.viewed)
    for entry in call.workspace.viewed.files.walk():
        if entry.path == target:
            continue
        if entry.kind == "file" and is_export(entry):
            left_out[entry.path] = "It is an earlier export."
        elif entry.kind != "folder":
            chosen.append(entry)
    if (total := sum(entry.size for entry in chosen)) > (quota := call.files.quota).limit:
        raise LimitExceeded(
            f"The files hold {format_bytes(total)}, which is more than {quota.whose} quota.",
            "Delete those that the export does not need.",
        )
    return chosen, left_out


def _pack(
    call: Call, archive: zipfile.ZipFile, entries: list[Entry], left_out: dict[str, str]
) -> dict[str, PackedFile]:
    files, names, packed = call.workspace.viewed.files, SafeNames(FILES), {}
    for entry in with_progress(call, "Packing files", entries):
        try:
            content = files.open(entry.path)
        except LabrackError as error:
            left_out[to_json_value(entry.path)] = error.message
            continue
        with content:
            name = names.of(entry.path)
            packed[entry.path] = PackedFile(_copy(call, entry.path, content, archive, name), name)
    return packed


def _pack_versions(
    call: Call, archive: zipfile.ZipFile, history: History, packed: dict[str, PackedFile], room: int
) -> tuple[dict[str, PackedFile], set[str]]:
    """What steps read and no file has now, and the hashes of what does not fit in `room`."""
    spared = {each.file.sha256 for each in packed.values()}
    spared |= {f.sha256 for step in history.steps if step.tool == EXPORT for f in step.outputs}
    # The store may hold for another session what has been purged from this one.
    kept = (earlier := Versions(call.workspace.viewed, call.cancelled)).by_hash()
    wanted: dict[str, FileState] = {}
    # What results were made from comes before what was only looked at.
    for step in sorted(history.steps, key=lambda step: not (step.outputs or step.code)):
        for file in (file for file in step.inputs if not is_outside(file.path)):
            if file.sha256 and file.sha256 in kept and file.sha256 not in spared:
                wanted.setdefault(file.sha256, file)
    names, versions, too_large = SafeNames(VERSIONS), {}, set()
    for sha256, file in with_progress(call, "Packing earlier versions", list(wanted.items())):
        if (content := earlier.open(kept[sha256])) is None:
            continue
        with content:
            if file.size > room:
                too_large.add(sha256)
            elif hashlib.file_digest(cast(BufferedIOBase, content), "sha256").hexdigest() == sha256:
                name = names.of(f"{sha256[:12]}/{file.path.rpartition('/')[2]}")
                _write(call, archive, name, _chunks(content), file.size)
                room -= archive.getinfo(name).compress_size
                versions[sha256] = PackedFile(file, name)
    return versions, too_large


def _room_for_documents(call: Call, history: History, packed: dict[str, PackedFile]) -> int:
    mentions = sum(len(step.inputs) + len(step.outputs) + 1 for step in history.steps)
    calls = sum(
        ToolCallLog(call.workspace.viewed, step.id).size for step in history.steps if step.code
    )
    return DOCUMENT_BYTES + BYTES_PER_FILE * (len(packed) + mentions) + calls


def _size(archive: zipfile.ZipFile) -> int:
    return sum(member.compress_size for member in archive.infolist())


def _chunks(content: BinaryIO) -> Iterator[bytes]:
    content.seek(0)
    return iter(partial(content.read, CHUNK_BYTES), b"")


def _recordings(call: Call, history: History) -> dict[str, list[RecordedCall]]:
    found: dict[str, list[RecordedCall]] = {}
    for step in history.steps:
        for each in ToolCallLog(call.workspace.viewed, step.id) if step.code else ():
            call.raise_if_cancelled()
            is_whole = each.reply is not None
            summary = RecordedCall(each.tool, each.started, each.ended, is_whole, reading_of(each))
            found.setdefault(step.id, []).append(summary)
    return found


def _write(
    call: Call,
    archive: zipfile.ZipFile,
    name: str,
    chunks: Iterable[bytes],
    expected: int | None = None,
) -> tuple[int, str]:
    """Add a member, and give its size and hash. `expected` is its size, where that is known."""
    size, digest = 0, hashlib.sha256()
    may_be_huge = expected is None or expected > zipfile.ZIP64_LIMIT // 2
    with archive.open(name, "w", force_zip64=may_be_huge) as member:
        for chunk in chunks:
            call.raise_if_cancelled()
            digest.update(chunk)
            size += member.write(chunk)
    return size, digest.hexdigest()


def _copy(
    call: Call, path: str, content: BinaryIO, archive: zipfile.ZipFile, name: str
) -> FileState:
    entry = Entry.of(path, os.fstat(content.fileno()))
    starts = range(0, entry.size, CHUNK_BYTES)
    chunks = (content.read(min(entry.size - start, CHUNK_BYTES)) for start in starts)
    _, sha256 = _write(call, archive, name, chunks, entry.size)
    if Entry.of(path, os.fstat(content.fileno())).version != entry.version:
        raise Conflict(f"{path!r} changed while it was being packed.", "Let running work end.")
    return FileState.of(entry, sha256)


class SafeNames:
    """Names that unpack inside one folder on any system, also one that ignores case."""

    def __init__(self, folder: str) -> None:
        self._given = {"": folder}
        self._taken: set[str] = set()

    def of(self, path: str) -> str:
        if path not in self._given:
            parent, _, part = path.rpartition("/")
            folder, part = self.of(parent), UNSAFE.sub("_", part)
            safe = PurePosixPath(f"_{part}" if DEVICE.match(part) else part)
            name, count = f"{folder}/{safe}", 1
            while (key := folded(name)) in self._taken:
                count += 1
                name = f"{folder}/{safe.stem}~{count}{safe.suffix}"
            self._taken.add(key)
            self._given[path] = name
        return self._given[path]
