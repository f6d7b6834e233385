"""Finding changes by their path, step and time, without reading `changes.jsonl`."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from labrack_shared.workspace.changes import Change, Content, is_within
from labrack_shared.workspace.log_index import Line, LogIndex

FIRST_ROWS = 64
COLUMNS = "line, number, at, step, path, how, was, purged"
ENDS = "has_was AND +line <= :last AND (merged_by IS NULL OR merged_by > :last)"
"""The changes that ended a version: of several that took the same content away, the last."""
RESTORABLE = f"{ENDS} AND NOT purged AND +at >= :cutoff"
OTHERS = "line NOT IN (SELECT value FROM json_each(:without))"
LATEST_FIRST = "ORDER BY at DESC, path DESC, line DESC"


class Logged(NamedTuple):
    line: int
    """Its place among all the changes."""
    number: int
    """Of the version that it took away, if any."""
    change: Change


class Scope(NamedTuple):
    """One path, or also all below it."""

    path: str
    is_folder: bool = True

    @property
    def condition(self) -> str:
        if not self.is_folder:
            return "path = :path"
        return "path >= :path AND path < :after AND (path = :path OR path >= :inside)"

    @property
    def values(self) -> dict[str, bytes]:
        path = _key(self.path)
        inside, after = (path + b"/", path + b"0") if path else (b"", b"\xff")
        return {"path": path, "inside": inside, "after": after}


class ChangeIndex(LogIndex):
    # `seen` is the version store's `generation` when it was last found to have the content.
    SCHEMA = """
        CREATE TABLE changes (line INTEGER PRIMARY KEY, path, at, step, how, was, sha256, purged,
            number, merged_by, seen, has_was);
        CREATE INDEX by_path ON changes (path, at);
        CREATE INDEX states ON changes (path, at, line, merged_by, purged, seen, has_was)
            WHERE has_was;
        CREATE INDEX by_step ON changes (step);
        CREATE INDEX by_time ON changes (at);
        CREATE INDEX moves ON changes (at) WHERE how = 'move';
        CREATE TABLE purges (at, change);
        CREATE INDEX purge_times ON purges (at);
    """
    LAST = "SELECT max(line) FROM changes"

    def last_states(self, scope: Scope) -> list[Logged]:
        """For each path that has lost a content, in order, the last change that took one."""
        query = f"""SELECT {COLUMNS} FROM changes INDEXED BY states WHERE {scope.condition}
            AND {ENDS} ORDER BY path DESC, at DESC, line DESC LIMIT 1"""
        found, values = [], scope.values
        while rows := self._logged(query, **values):
            found += rows
            values["after"] = _key(rows[0].change.path)
            if not scope.is_folder:
                break
        return found[::-1]

    def last_ends(self, scope: Scope, without: list[int]) -> list[Logged]:
        """Where the step that last ended a version has ended any, latest first."""
        latest = self._ends(scope, without, ENDS, rows=1)
        steps = [each.change.step for each in latest]
        query = f"""SELECT {COLUMNS} FROM changes INDEXED BY by_step WHERE step = :step
            AND {scope.condition} AND {ENDS} AND {OTHERS} {LATEST_FIRST}"""
        values = {"without": json.dumps(without), **scope.values}
        return [each for step in steps for each in self._logged(query, step=step, **values)]

    def numbered(self, path: str, number: int) -> Logged | None:
        found = self._ends(Scope(path, False), [], f"{ENDS} AND number = :n", n=number, rows=1)
        return found[0] if found else None

    def restorable(
        self, scope: Scope, cutoff: float, without: list[int], start: int
    ) -> Iterator[Logged]:
        """Those that ended a version which is neither purged nor too old, latest first."""
        rows = FIRST_ROWS
        while found := self._ends(scope, without, RESTORABLE, start, rows, cutoff=cutoff):
            yield from found
            start, rows = start + rows, 4 * rows

    def count_restorable(
        self, scope: Scope, cutoff: float, generation: int
    ) -> tuple[int, dict[int, str | None]]:
        """Their number, and the hashes of those not seen in this generation of the store."""
        query = f"""SELECT count(*), json_group_array(line) FILTER (WHERE seen IS NOT :seen)
            FROM changes INDEXED BY states WHERE {scope.condition} AND {RESTORABLE}"""
        ((count, lines),) = self.rows(query, cutoff=cutoff, seen=generation, **scope.values)
        query = "SELECT line, sha256 FROM json_each(:lines) CROSS JOIN changes ON line = value"
        return count, dict(self.rows(query, lines=lines))

    def count_among(self, lines: list[int], cutoff: float) -> int:
        """How many of these are among them."""
        query = f"""SELECT count(*) FROM json_each(:lines) j
            CROSS JOIN changes ON line = j.value WHERE {RESTORABLE}"""
        return int(self.value(query, lines=json.dumps(lines), cutoff=cutoff))

    def mark_seen(self, lines: list[int], generation: int) -> None:
        query = (
            "UPDATE changes SET seen = :seen WHERE line IN (SELECT value FROM json_each(:lines))"
        )
        self.update(lambda: self.rows(query, seen=generation, lines=json.dumps(lines)))

    def following(self, logged: Logged) -> Change | None:
        """The next change of the same path."""
        query = f"""SELECT {COLUMNS} FROM changes INDEXED BY by_path
            WHERE path = :path AND at >= :at AND (at > :at OR +line > :line) AND +line <= :last
            ORDER BY at, line LIMIT 1"""
        path, at = _key(logged.change.path), logged.change.at
        return next((c for *_, c in self._logged(query, path=path, at=at, line=logged.line)), None)

    def within(self, folder: str) -> list[Change]:
        """By path, and then in order."""
        return self._changes("by_path", Scope(folder), "1")

    def of_steps(self, steps: Iterable[str], folder: str = "") -> list[Change]:
        condition = "step IN (SELECT value FROM json_each(:steps))"
        return self._changes("by_step", Scope(folder), condition, steps=json.dumps(list(steps)))

    def steps_since(self, moment: float) -> list[str]:
        query = "SELECT DISTINCT step FROM changes INDEXED BY by_time WHERE at >= :at"
        return [step for (step,) in self.rows(query, at=moment)]

    def has_step(self, step: str) -> bool:
        query = "SELECT 1 FROM changes WHERE step = :step AND +line <= :last LIMIT 1"
        return bool(self.rows(query, step=step))

    def moves_since(self, moment: float) -> list[Change]:
        return self._changes("moves", Scope(""), "how = 'move' AND at >= :at", at=moment)

    def paths(self) -> list[str]:
        return [_path(path) for (path,) in self.rows("SELECT DISTINCT path FROM changes")]

    def add(self, lines: Iterable[Line]) -> None:
        for at, step, path, how, was in (row for line in lines for row in line.record["changes"]):
            change = Change(at, step, path, how, was and Content(*was))
            if how == "purge":
                self.insert("purges", [(at, json.dumps(change))])
                self._purge(change)
            else:
                self._add_change(change)

    def _add_change(self, change: Change) -> None:
        was, path = change.was, _key(change.path)
        row = (
            path,
            change.at,
            change.step,
            change.how,
            was and json.dumps(was),
            was and was.sha256,
        )
        query = """SELECT line, at, sha256, number FROM changes INDEXED BY states
            WHERE path = :path AND has_was ORDER BY at DESC, line DESC LIMIT :rows"""
        latest = self.rows(query, path=path, rows=1) if was else []
        self.insert("changes", [(None, *row, bool(was and was.purged), 1, None, None, bool(was))])
        if not was:
            return
        # Hosts' clocks differ, so the lines are not quite in order.
        if latest:
            is_in_order = latest[0][1] <= change.at
            states = self.rows(query, path=path, rows=2 if is_in_order else -1)[::-1]
            self._number(states, latest[0][3] if is_in_order else 1)
        for (stored,) in self.rows("SELECT change FROM purges WHERE at > :at", at=change.at):
            at, step, folder, how, only = json.loads(stored)
            if is_within(change.path, folder):
                self._purge(Change(at, step, folder, how, only and Content(*only)))

    def _number(self, states: list[Any], number: int) -> None:
        """Changes in a row that took the same content from a path have one version's number."""
        query = "UPDATE changes SET number = :number, merged_by = :by WHERE line = :line"
        for (line, _, sha256, _), later in zip(states, [*states[1:], None], strict=True):
            merged_by = later[0] if later and sha256 and later[2] == sha256 else None
            self.rows(query, number=number, by=merged_by, line=line)
            number += merged_by is None

    def _purge(self, purge: Change) -> None:
        scope, only = Scope(purge.path, is_folder=not purge.was), purge.was and purge.was.sha256
        query = f"""UPDATE changes INDEXED BY states SET purged = 1
            WHERE {scope.condition} AND has_was AND +at <= :at AND NOT purged"""
        query += " AND sha256 IS :only" if purge.was else ""
        self.rows(query, at=purge.at, only=only, **scope.values)

    def _ends(
        self,
        scope: Scope,
        without: list[int],
        condition: str,
        start: int = 0,
        rows: int = -1,
        **values: object,
    ) -> list[Logged]:
        query = f"""SELECT {COLUMNS} FROM changes INDEXED BY states WHERE {scope.condition}
            AND {condition} AND {OTHERS} {LATEST_FIRST} LIMIT :rows OFFSET :start"""
        page = {"without": json.dumps(without), "start": start, "rows": rows}
        return self._logged(query, **page, **values, **scope.values)

    def _changes(self, index: str, scope: Scope, condition: str, **values: object) -> list[Change]:
        query = f"""SELECT {COLUMNS} FROM changes INDEXED BY {index} WHERE {scope.condition}
            AND {condition} AND +line <= :last ORDER BY path, at, line"""
        return [each.change for each in self._logged(query, **values, **scope.values)]

    def _logged(self, query: str, **values: object) -> list[Logged]:
        found = []
        for line, number, at, step, path, how, was, purged in self.rows(query, **values):
            content = Content(*json.loads(was))._replace(purged=bool(purged)) if was else None
            found.append(Logged(line, number, Change(at, step, _path(path), how, content)))
        return found


def _key(path: str) -> bytes:
    """A file's name need not be valid text."""
    return path.encode(errors="surrogatepass")


def _path(key: bytes) -> str:
    return key.decode(errors="surrogatepass")
