"""A session's changes on disk: `history/changes.jsonl`, each written before it is made.

A change names what its path held until then. So the next change of a path shows what a step left
there, whichever processes made the two, and even if the step's own was killed.
"""

import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from labrack_shared.formatting import to_json_value
from labrack_shared.storage.records import FORMAT, append_lines, read_lines, size_of_file
from labrack_shared.workspace.steps import FileState

How = Literal["create", "replace", "delete", "move", "truncate", "edit", "hold", "purge"]
"""`hold`: the file was open for writing when the step began. `purge`: a person removed the earlier
versions of the path and of all below it, or with `was` only that one."""


class Content(NamedTuple):
    size: int
    version: str
    sha256: str | None
    executable: bool = False
    purged: bool = False

    def at(self, path: str) -> FileState:
        named = to_json_value(path)
        return FileState(path=named, size=self.size, version=self.version, sha256=self.sha256)


class Change(NamedTuple):
    at: float
    step: str
    path: str
    how: How
    was: Content | None = None
    """None if there was no file."""


class ChangeLog:
    def __init__(self, folder: Path) -> None:
        self.file = f"{folder}/changes.jsonl"

    @property
    def end(self) -> int:
        return size_of_file(self.file)

    def append(self, changes: Iterable[Change]) -> None:
        line = json.dumps({"format": FORMAT, "changes": list(changes)}, separators=(",", ":"))
        append_lines(self.file, line.encode() + b"\n")

    def since(self, offset: int) -> tuple[list[Change], int]:
        """The changes from an `end` on, and where they end."""
        if offset == self.end:
            return [], offset
        records, offset = read_lines(self.file, offset)
        rows = (row for record in records for row in record["changes"])
        changes = [Change(at, s, p, how, was and Content(*was)) for at, s, p, how, was in rows]
        return changes, offset

    def by_path(self, coming: Iterable[Change] = ()) -> dict[str, list[Change]]:
        """Each path's changes in order, as they will be once `coming` is appended."""
        found: dict[str, list[Change]] = {}
        # Code reports its new files in batches, so the lines are not quite in order.
        for change in sorted([*self.since(0)[0], *coming], key=lambda change: change.at):
            if change.how != "purge":
                found.setdefault(change.path, []).append(change)
            elif only := change.was:
                earlier = found.get(change.path, [])
                earlier[:] = [_purged(c) if _held(c) == only.sha256 else c for c in earlier]
            else:
                for path in (path for path in found if is_within(path, change.path)):
                    found[path] = list(map(_purged, found[path]))
        return found

    def kept_since(self, cutoff: float, coming: Iterable[Change] = ()) -> dict[str, float]:
        """The contents that the version store owes this session, and when each last left a file."""
        times: dict[str, float] = {}
        for changes in self.by_path(coming).values():
            for at, was in ((c.at, c.was) for c in changes if c.was and c.at >= cutoff):
                if was.sha256 and not was.purged:
                    times[was.sha256] = max(at, times.get(was.sha256, 0))
        return times

    def purge_of(self, path: str, present: Iterable[Content]) -> list[Change]:
        """What purges a path's versions, also where a rename left one under an earlier name."""
        now, by_path = time.time(), self.by_path()
        changes = [change for of_path in by_path.values() for change in of_path]
        held = {_held(change) for change in changes if is_within(change.path, path)}
        held |= {content.sha256 for content in present}
        purges = [Change(now, "", path, "purge")]
        steps = {change.step for change in changes if is_within(change.path, path)}
        moves = [c for c in changes if c.how == "move" and c.was and c.was.sha256 in held]
        # From the latest rename back: each was made by a step that changed the name after it.
        for move in sorted(moves, key=lambda move: -move.at):
            if move.step in steps:
                purges.append(purges[0]._replace(path=move.path, was=move.was))
                steps.update(change.step for change in by_path[move.path])
        return purges


def is_within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")


def _held(change: Change) -> str | None:
    return change.was.sha256 if change.was else None


def _purged(change: Change) -> Change:
    return change._replace(was=change.was and change.was._replace(purged=True))
