"""Finding steps by their files, callers and interpreters, without reading `steps.jsonl`.

It holds what each step says of itself. A later step can change what an earlier one's files are
linked to, so `History` links them as they are asked for.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import reduce
from typing import NamedTuple

from labrack_shared.paths import in_lab, in_other_session
from labrack_shared.workspace.log_index import Line, LogIndex
from labrack_shared.workspace.steps import FileState, Step

PAGE_ROWS = 64


class FileRole(IntEnum):
    INPUT = 0
    TAKEN = 1
    """An input that the step also deleted or replaced, as a rename does."""
    EARLIER_OUTPUT = 2
    OUTPUT = 3


class StepName(NamedTuple):
    number: int
    id: str
    changes: bool
    """It has written or deleted files of this session."""


def _hash_of(version: str) -> str:
    return f"""(SELECT h.sha256 FROM files h INDEXED BY hashed
        WHERE h.version = {version} AND h.sha256 IS NOT NULL AND h.step <= :last
        ORDER BY h.step DESC, h.position DESC LIMIT 1)"""


# A file that a step read and then overwrote was hashed only when it was written.
HASH = f"coalesce(f.sha256, {_hash_of('f.version')})"
HOLDING = f"""SELECT f.step, f.role, f.version, f.sha256 FROM files f INDEXED BY by_content
        WHERE f.path = :path AND f.sha256 = :content AND f.role = :role AND f.step < :before
    UNION ALL SELECT f.step, f.role, f.version, {HASH} FROM files f INDEXED BY by_content
        WHERE f.path = :path AND f.sha256 IS NULL AND f.role = :role AND f.step < :before
        AND coalesce({HASH}, f.version) = :content
    ORDER BY 1 DESC LIMIT {PAGE_ROWS}"""


class StepIndex(LogIndex):
    # `reads` is equal for steps with the same inputs and no calls, and null if there are neither.
    # The last three tables are filled by `history.traces` and `history.variables`.
    SCHEMA = """
        CREATE TABLE steps (number INTEGER PRIMARY KEY, id UNIQUE, lines, called_by, interpreter,
            reads, ran_in, moved_out, copies_in, changes);
        CREATE INDEX calls ON steps (called_by) WHERE called_by IS NOT NULL;
        CREATE INDEX cells ON steps (interpreter) WHERE interpreter IS NOT NULL;
        CREATE INDEX reading ON steps (interpreter, number, reads) WHERE reads IS NOT NULL;
        CREATE INDEX moves ON steps (moved_out) WHERE moved_out;
        CREATE INDEX copies ON steps (copies_in) WHERE copies_in;
        CREATE TABLE files (version, step, position, role, path, sha256, lab_time,
            PRIMARY KEY (version, step, position)) WITHOUT ROWID;
        CREATE INDEX hashed ON files (version, step, position) WHERE sha256 IS NOT NULL;
        CREATE INDEX written ON files (version) WHERE role >= 2;
        CREATE INDEX by_content ON files (path, sha256, role, step);
        CREATE INDEX outputs ON files (path, step, position) WHERE role = 3;
        CREATE INDEX in_lab ON files (path, lab_time, step, position) WHERE lab_time IS NOT NULL;
        CREATE TABLE further_lines (step);
        CREATE TABLE traces (file PRIMARY KEY, as_of, further_lines, seen, steps, origins, changes);
        CREATE TABLE variables (interpreter, kind, name, value,
            PRIMARY KEY (interpreter, kind, name)) WITHOUT ROWID;
        CREATE TABLE variable_sources (interpreter, step, sources, readers,
            PRIMARY KEY (interpreter, step)) WITHOUT ROWID;
    """
    LAST = "SELECT max(number) FROM steps"

    def step(self, number: int) -> Step:
        """As it is stored, with its number."""
        return self.steps([number])[0][0]

    def steps(self, numbers: list[int]) -> list[tuple[Step, list[int]]]:
        """Each with the numbers of the steps that its code has called."""
        query = """SELECT number, lines, (SELECT json_group_array(call.number) FROM steps call
                WHERE call.called_by = s.id AND +call.number <= :last)
            FROM json_each(:numbers) j CROSS JOIN steps s ON number = j.value"""
        found = []
        for number, lines, calls in self.rows(query, numbers=json.dumps(numbers)):
            step = self._read(json.loads(lines))
            step.number = number
            found.append((step, sorted(json.loads(calls))))
        return found

    def number_of(self, step_id: str | None) -> int | None:
        query = "SELECT number FROM steps WHERE id = :id AND number <= :last"
        return self.value(query, id=step_id) if step_id else None

    def first_own_id(self) -> str | None:
        """Of the first step that ran in this session."""
        query = "SELECT id FROM steps WHERE NOT ran_in ORDER BY number LIMIT 1"
        return self.value(query)  # type: ignore[no-any-return]

    def names_from(self, number: int) -> list[StepName]:
        query = "SELECT number, id, changes FROM steps WHERE number BETWEEN :n AND :last ORDER BY 1"
        return list(map(StepName._make, self.rows(query, n=number)))

    def hashes(self, versions: Iterable[str]) -> dict[str, str | None]:
        query = f"SELECT value, {_hash_of('value')} FROM json_each(:versions)"
        return dict(self.rows(query, versions=json.dumps(list(versions))))

    def writers(self, versions: Iterable[str]) -> list[tuple[str, str, str | None, int]]:
        """The path, version and hash of each written file, and its step. Code's come last."""
        query = f"""SELECT f.path, f.version, {HASH}, f.step FROM json_each(:versions)
            CROSS JOIN files f INDEXED BY written ON f.version = value AND f.role >= 2
            CROSS JOIN steps ON number = f.step
            WHERE f.step <= :last ORDER BY interpreter IS NOT NULL, f.step"""
        return self.rows(query, versions=json.dumps(list(versions)))

    def holding(
        self, file: FileState, role: FileRole, before: int | None = None
    ) -> Iterator[tuple[int, str, str | None]]:
        """The steps with this content at this path, latest first, with its version and hash."""
        wanted = {"path": file.path, "content": file.content, "role": int(role)}
        while rows := self.rows(HOLDING, before=before or self.last + 1, **wanted):
            yield from ((step, version, sha256) for step, _, version, sha256 in rows)
            if len(rows) < PAGE_ROWS:
                return
            before = rows[-1][0]

    def takers(self, path: str, content: str) -> list[int]:
        """The steps of this session that may have moved this content away from the path."""
        holders = f"""SELECT f.step FROM files f INDEXED BY by_content WHERE f.path = :path
                AND f.sha256 = :content AND f.role = {{0}}
            UNION SELECT f.step FROM files f INDEXED BY by_content WHERE f.path = :path
                AND f.sha256 IS NULL AND f.role = {{0}}
                AND coalesce({HASH}, f.version) = :content"""
        # What a call wrote is an input of the code that made the call.
        query = f"""SELECT number FROM steps WHERE number IN ({holders.format(int(FileRole.TAKEN))}
                UNION SELECT caller.number FROM steps call
                JOIN steps caller ON caller.id = call.called_by
                WHERE call.number IN ({holders.format(int(FileRole.OUTPUT))}))
            AND NOT ran_in AND +number <= :last ORDER BY 1"""
        return [number for (number,) in self.rows(query, path=path, content=content)]

    def is_written_without_reading(self, file: FileState) -> bool:
        """Whether a cell with no inputs and no calls has left this content at this path."""
        query = """SELECT 1 FROM steps WHERE interpreter IS NOT NULL AND reads IS NULL
            AND number IN (SELECT value FROM json_each(:numbers)) LIMIT 1"""
        states = {file.content: file, file.version: file.model_copy(update={"sha256": None})}
        numbers = [
            row[0] for each in states.values() for row in self.holding(each, FileRole.OUTPUT)
        ]
        return bool(self.value(query, numbers=json.dumps(numbers)))

    def last_output(self, path: str, before: int) -> int | None:
        """The latest step of this session that names the path as an output."""
        query = """SELECT step FROM files INDEXED BY outputs CROSS JOIN steps ON number = step
            WHERE path = :path AND role = 3 AND step < :before AND NOT ran_in
            ORDER BY step DESC LIMIT 1"""
        return self.value(query, path=path, before=before)  # type: ignore[no-any-return]

    def recorded(self, version: str) -> tuple[bool, str | None]:
        """Whether a step has read this version or left it behind, and its hash if that is known."""
        query = f"""SELECT {HASH} FROM files f WHERE f.version = :version AND f.role != 2
            AND f.step <= :last ORDER BY f.step DESC, f.position DESC LIMIT 1"""
        rows = self.rows(query, version=version)
        return bool(rows), rows[0][0] if rows else None

    def version_in_lab(self, file: FileState) -> str | None:
        """Under which a lab file of this path, size and time was last recorded."""
        query = """SELECT version FROM files INDEXED BY in_lab WHERE path = :path
            AND lab_time = :time AND step <= :last ORDER BY step DESC, position DESC LIMIT 1"""
        return self.value(query, path=file.path, time=file.size_and_time)  # type: ignore[no-any-return]

    def further_lines(self) -> int:
        """It grows whenever lines add to a step that was indexed before."""
        return self.value("SELECT max(rowid) FROM further_lines") or 0

    def tells_of_earlier(self, step: Step, until: int) -> bool:
        """Whether it names the maker or the hash of a file of the steps up to that number."""
        query = """SELECT 1 FROM json_each(:files) j CROSS JOIN files f ON f.version = j.key
            WHERE f.step <= :until AND (j.value = '' OR f.sha256 IS NOT j.value) LIMIT 1"""
        files = {file.version: file.sha256 for file in step.inputs if file.sha256}
        files |= {file.version: "" for file in step.written}
        return bool(self.rows(query, files=json.dumps(files), until=until))

    def numbers_where(self, flag: str) -> list[int]:
        query = f"SELECT number FROM steps WHERE {flag} AND +number <= :last"
        return sorted(number for (number,) in self.rows(query))

    def add(self, lines: Iterable[Line]) -> None:
        # A process in the background can give a step thousands of lines.
        by_step: dict[str, list[Line]] = defaultdict(list)
        for line in lines:
            by_step[line.record["id"]].append(line)
        for step_id, of_step in by_step.items():
            self._add_step(step_id, of_step)

    def _add_step(self, step_id: str, new: list[Line]) -> None:
        parts = [Step.model_validate(line.record) for line in new]
        number, earlier, lines = 0, None, [[line.start, line.length] for line in new]
        query = "SELECT number, lines FROM steps WHERE id = :id"
        for number, stored in self.rows(query, id=step_id):
            earlier, lines = self._read(json.loads(stored)), json.loads(stored) + lines
            parts.insert(0, earlier)
            self.insert("further_lines", [(number,)])
            for version in {file.version for file in (*earlier.inputs, *earlier.written)}:
                self.rows("DELETE FROM files WHERE version = :v AND step = :n", v=version, n=number)
        step = reduce(Step.followed_by, parts)
        number = number or (self.value(self.LAST) or 0) + 1
        if earlier and _for_variables(earlier) != _for_variables(step):
            for code in filter(None, (earlier.code, step.code)):
                self._forget_variables(number, code.interpreter)
        has_calls = self.value("SELECT 1 FROM steps WHERE called_by = :id LIMIT 1", id=step.id)
        reads = step.id if has_calls or step.called_by else _digest(step.inputs)
        copies_in = step.changed_there or any(map(in_other_session, step.copied.values()))
        flags = bool(step.ran_in), step.moved_out, bool(copies_in and not step.ran_in)
        changes = bool((step.outputs or step.deleted) and not step.ran_in)
        place = step.called_by, step.code.interpreter if step.code else None
        self.insert("steps", [(number, step.id, json.dumps(lines), *place, reads, *flags, changes)])
        self.insert("files", list(_file_rows(step, number)))
        if step.called_by:
            query = "SELECT number, interpreter FROM steps WHERE id = :id"
            for caller, interpreter in self.rows(query, id=step.called_by):
                self.rows("UPDATE steps SET reads = id WHERE number = :n", n=caller)
                self._forget_variables(caller, interpreter)

    def _forget_variables(self, number: int, interpreter: str | None) -> None:
        query = "SELECT 1 FROM variable_sources WHERE interpreter = :i AND step >= :n LIMIT 1"
        if self.value(query, i=interpreter, n=number):
            for table in ("variables", "variable_sources"):
                self.rows(f"DELETE FROM {table} WHERE interpreter = :i", i=interpreter)

    def _read(self, lines: list[list[int]]) -> Step:
        return reduce(Step.followed_by, (Step.model_validate(self.line(*at)) for at in lines))


def _for_variables(step: Step) -> object:
    paths = [file.path for file in step.inputs]
    return step.code, step.arguments.get("code"), step.error, step.called_by, paths


def _digest(inputs: list[FileState]) -> str | None:
    named = [(file.path, file.version, file.sha256, file.maker_id) for file in inputs]
    return hashlib.sha256(repr(named).encode()).hexdigest()[:32] if named else None


def _file_rows(step: Step, number: int) -> Iterator[tuple[object, ...]]:
    left = {*step.deleted, *(file.path for file in step.outputs)}
    files = [
        (FileRole.TAKEN if file.path in left else FileRole.INPUT, file) for file in step.inputs
    ]
    files += [(FileRole.EARLIER_OUTPUT, file) for file in step.earlier_outputs]
    files += [(FileRole.OUTPUT, file) for file in step.outputs]
    for position, (role, file) in enumerate(files):
        lab_time = file.size_and_time if in_lab(file.path) else None
        yield file.version, number, position, int(role), file.path, file.sha256, lab_time
