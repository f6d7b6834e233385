"""The readings that code got from `read_table`, made again for a replay, which has no reader."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from labrack_shared.call import Call
from labrack_shared.errors import LabrackError
from labrack_shared.history.export.contents import PackedFile, RecordedCall, TableCopy
from labrack_shared.history.table_readings import TableReader, selection_of
from labrack_shared.protocol.code_runs import READ_TABLE
from labrack_shared.workspace.tool_calls import ToolCall, ToolCallLog
from labrack_shared.workspace.versions import Versions


def reading_of(call: ToolCall) -> str | None:
    """The hash of the reading that this call gave, if it was a `read_table` that succeeded."""
    result = (call.reply or {}).get("result") if call.tool == READ_TABLE else None
    return str(result["reading"]) if result else None


def read_tables_again(
    call: Call, recordings: dict[str, list[RecordedCall]], packed: dict[str, PackedFile], room: int
) -> dict[str, TableCopy]:
    """By `reading_of`, those whose file is still kept and that fit in `room`.

    A lab folder's table is not among them, since an export packs nothing from there.
    """
    reads = {key: each for each in _calls(call, recordings) if (key := reading_of(each))}
    if not reads:
        return {}
    # The store may hold for another session what has been purged from this one.
    kept = Versions(session := call.workspace.viewed, call.cancelled)
    openers: dict[Any, Callable[[], BinaryIO | None]] = {
        **{sha256: partial(kept.open, change) for sha256, change in kept.by_hash().items()},
        **{p.file.sha256: partial(session.files.open, path) for path, p in packed.items()},
    }
    copies = {}
    reader = TableReader(call.scratch / "tables", call.settings.tables, call.cancelled)
    with closing(reader):
        for done, (recorded, read) in enumerate(reads.items()):
            call.raise_if_cancelled()
            call.progress("Reading tables", done, len(reads))
            assert read.reply and read.arguments
            source = read.reply["result"]["source"]
            with suppress(LabrackError):  # The replay then says that it lacks the table.
                if source not in openers or not (content := openers[source]()):
                    continue
                with content:
                    selection = selection_of(read.arguments)
                    # Until the export ends, a reading takes room both here and in the zip.
                    reading = reader.read(selection, partial(_copy, content), room // 2)
                if reading.source_sha256 == source:
                    room -= 2 * reading.file.stat().st_size
                    file = reading.file.rename(call.scratch / f"{recorded}.jsonl")
                    copies[recorded] = TableCopy(file, is_same=reading.sha256 == recorded)
    call.raise_if_cancelled()
    return copies


def _calls(call: Call, recordings: dict[str, list[RecordedCall]]) -> Iterator[ToolCall]:
    """Those of the steps that read a table. The others' logs may be long."""
    for step_id, recorded in recordings.items():
        if any(each.reading for each in recorded):
            yield from ToolCallLog(call.workspace.viewed, step_id)


def _copy(content: BinaryIO, target: Path) -> None:
    with target.open("wb") as copy:
        shutil.copyfileobj(content, copy)
