"""Writing the zip."""

import hashlib
import os
import re
import time
import unicodedata
import zipfile
from pathlib import PurePosixPath
from typing import Any, BinaryIO

from labrack_shared.call import Call
from labrack_shared.errors import Conflict, InvalidInput, LabrackError, LimitExceeded
from labrack_shared.files import CHUNK_BYTES, Entry
from labrack_shared.formatting import format_bytes, to_json_value
from labrack_shared.history.export.contents import FILES, Contents, PackedFile
from labrack_shared.history.export.crate import documents_of
from labrack_shared.paths import normal_path
from labrack_shared.workspace.hashes import Hashes
from labrack_shared.workspace.history import History
from labrack_shared.workspace.steps import EXPORT, FileState

# Windows takes the first two for a folder and a drive, and refuses or drops the rest.
UNSAFE = re.compile(r'[\\:*?"<>|]|[. ]$')
DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)")


def export_session(call: Call, path: str) -> dict[str, Any]:
    path = normal_path(path)
    if not path.lower().endswith(".zip"):
        raise InvalidInput(f"{path!r} does not end in .zip.", "Name the zip, such as export.zip.")
    entries, left_out = _choose(call, path)
    # The fastest level, since a session can hold many gigabytes.
    with (
        call.files.write(path) as target,
        zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        packed = _pack(call, archive, entries, left_out)
        history = History(call.session)
        for each in packed.values():
            history.link(each.file)
        contents = Contents(call.caller, history, packed, left_out, time.time())
        documents = documents_of(contents)
        for name, text in documents.items():
            archive.writestr(name, text)
        for member in archive.infolist():
            member.external_attr = 0o100644 << 16
    missing = {(file.path, contents.fate_of(file)): None for _, file in contents.missing_inputs}
    return {
        "path": path,
        "size": call.files.stat(path).size,
        "files": len(packed),
        "steps": len(contents.steps),
        "documents": list(documents),
        "missing_inputs": [{"path": name, "was": fate} for name, fate in missing],
        "left_out": [{"path": name, "reason": reason} for name, reason in left_out.items()],
    }


def _choose(call: Call, target: str) -> tuple[list[Entry], dict[str, str]]:
    """The files to pack, and why any others are not."""
    history, hashes = History(call.session), Hashes(call.session, call.cancelled)
    exports = {file.path for step in history.steps if step.tool == EXPORT for file in step.outputs}

    def is_export(entry: Entry) -> bool:
        maker = entry.path in exports and history.link(hashes.fill(FileState.of(entry)))
        return bool(maker and maker.tool == EXPORT)

    chosen, left_out = [], {}
    for entry in call.files.walk():
        if entry.path == target:
            if not is_export(entry):
                raise Conflict(f"{target!r} exists, and is no export.", "Choose another name.")
        elif entry.kind == "file" and is_export(entry):
            left_out[entry.path] = "It is an earlier export."
        elif entry.kind != "folder":
            chosen.append(entry)
    if (total := sum(entry.size for entry in chosen)) > call.files.quota.limit:
        raise LimitExceeded(
            f"The files hold {format_bytes(total)}, which is more than your quota.",
            "Delete those that the export does not need.",
        )
    return chosen, left_out


def _pack(
    call: Call, archive: zipfile.ZipFile, entries: list[Entry], left_out: dict[str, str]
) -> dict[str, PackedFile]:
    files, names, packed = call.session.files, SafeNames(), {}
    told = time.monotonic()
    for done, entry in enumerate(entries):
        call.raise_if_cancelled()
        if time.monotonic() > told + 1:
            call.progress("Packing files", done, len(entries))
            told = time.monotonic()
        try:
            content = files.open(entry.path)
        except LabrackError as error:
            left_out[to_json_value(entry.path)] = error.message
            continue
        with content:
            name = names.of(entry.path)
            packed[entry.path] = PackedFile(_copy(call, entry.path, content, archive, name), name)
    return packed


def _copy(
    call: Call, path: str, content: BinaryIO, archive: zipfile.ZipFile, name: str
) -> FileState:
    entry, digest = Entry.of(path, os.fstat(content.fileno())), hashlib.sha256()
    with archive.open(name, "w", force_zip64=entry.size > zipfile.ZIP64_LIMIT // 2) as member:
        left = entry.size
        while chunk := content.read(min(left, CHUNK_BYTES)):
            call.raise_if_cancelled()
            digest.update(chunk)
            member.write(chunk)
            left -= len(chunk)
    if Entry.of(path, os.fstat(content.fileno())).version != entry.version:
        raise Conflict(f"{path!r} changed while it was being packed.", "Let running work end.")
    return FileState.of(entry, digest.hexdigest())


class SafeNames:
    """Names that unpack inside `files/` on any system, also one that ignores case."""

    def __init__(self) -> None:
        self._given = {"": FILES}
        self._taken: set[str] = set()

    def of(self, path: str) -> str:
        if path not in self._given:
            parent, _, part = path.rpartition("/")
            folder, part = self.of(parent), UNSAFE.sub("_", part)
            safe = PurePosixPath(f"_{part}" if DEVICE.match(part) else part)
            name, count = f"{folder}/{safe}", 1
            while (key := unicodedata.normalize("NFC", name).casefold()) in self._taken:
                count += 1
                name = f"{folder}/{safe.stem}~{count}{safe.suffix}"
            self._taken.add(key)
            self._given[path] = name
        return self._given[path]
