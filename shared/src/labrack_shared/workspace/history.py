"""A session's steps, linked by the files that they share."""

from collections.abc import Iterable, Iterator, Sequence

from labrack_shared.paths import in_other_session
from labrack_shared.workspace.lazy_list import LazyList
from labrack_shared.workspace.running_steps import record_lost_steps
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.step_index import FileRole, StepIndex
from labrack_shared.workspace.steps import FileState, Step

RUN = 16


class History:
    """A session's steps, numbered, with each file linked to the step that wrote it.

    It has those that had ended when it was made, and reads each only when it is asked for.
    """

    def __init__(self, session: Session) -> None:
        record_lost_steps(session)
        self.index = StepIndex(session.history.file)
        self._stored: dict[int, Step] = {}
        """Steps whose written files are linked."""
        self._linked: set[int] = set()
        """Those of them whose inputs are too."""
        self._calls: dict[str, list[int]] = {}
        self._by_version: dict[str, dict[tuple[str, str | None], int]] = {}
        self._carried: dict[int, dict[str, FileState]] = {}

    @property
    def steps(self) -> Sequence[Step]:
        end = self.index.last + 1
        return LazyList(end - 1, lambda start: map(self.step, range(start + 1, end)))

    def step(self, number: int) -> Step:
        self.index.work.give_way()
        step = self._with_outputs(number)
        if number not in self._linked:
            self._linked.add(number)
            # Code may take a call's data from its files or from its result: they hold the same.
            known = {(file.path, file.version) for file in step.inputs}
            handed = (f for call in self.calls_of(step) for f in self._with_outputs(call).outputs)
            step.inputs += [f.model_copy() for f in handed if (f.path, f.version) not in known]
            for file in step.inputs:
                self._link(file, before=number)
        return step

    def number_of(self, step_id: str | None) -> int | None:
        return self.index.number_of(step_id)

    def calls_of(self, step: Step) -> list[int]:
        """The numbers of the steps that its code has called."""
        return self._calls[step.id]

    def link(self, file: FileState) -> Step | None:
        """The step that wrote a file. Its content decides where a restore has changed versions."""
        self._link(file)
        return self.maker_of(file)

    def writer_of(self, file: FileState) -> int | None:
        """The number of that step, which takes no reading of it."""
        self._link(file)
        return file.made_by

    def maker_of(self, file: FileState) -> Step | None:
        return self.step(file.made_by) if file.made_by else None

    def carried_from(self, file: FileState) -> FileState | None:
        """The input that a file's maker only appended to, renamed, copied or restored."""
        if not file.made_by:
            return None
        if file.made_by not in self._carried:
            self._carried[file.made_by] = dict(_carried_by(self.step(file.made_by)))
        return self._carried[file.made_by].get(in_its_session(file.path))

    def originals(self, file: FileState) -> Iterator[tuple[FileState, Step]]:
        """The same content under each earlier name, with the step that took it from there."""
        passed: set[int] = set()
        while (step := self.maker_of(file)) and step.number not in passed:
            earlier = self.carried_from(file)
            if not (earlier and earlier.content == file.content):
                return
            passed.add(step.number)
            yield (file := earlier), step

    def is_origin(self, file: FileState) -> bool:
        """Whether a file came from outside: uploaded, typed, fetched, or of unknown origin."""
        maker = self.maker_of(file)
        return maker is None or not (maker.inputs or maker.code)

    def _with_outputs(self, number: int) -> Step:
        if number not in self._stored:
            # Whoever has gone through many steps in a row will want the next ones too.
            ways = (range(number + way, number + way * RUN, way) for way in (1, -1))
            is_run = any(all(n in self._stored for n in way) for way in ways)
            near = range(max(number - RUN, 1), min(number + RUN, self.index.last) + 1)
            self._load([n for n in near if n not in self._stored] if is_run else [number])
        return self._stored[number]

    def _load(self, numbers: list[int]) -> None:
        steps = self.index.steps(numbers)
        self._calls |= {step.id: calls for step, calls in steps}
        files = [file for step, _ in steps for file in (*step.inputs, *step.written)]
        if unhashed := [file for file in files if not file.sha256]:
            hashes = self.index.hashes({file.version for file in unhashed})
            for file in unhashed:
                file.sha256 = hashes[file.version]
        self._find_writers(file.version for file in files)
        for step, _ in steps:
            for file in step.written:
                # A further line of the step may have come since its versions were looked up.
                writers = self._by_version[file.version]
                file.made_by = writers.setdefault((file.path, file.sha256), step.number)
            step.outputs = [file for file in step.outputs if file.made_by == step.number]
            self._stored[step.number] = step

    def _find_writers(self, versions: Iterable[str]) -> None:
        if new := set(versions).difference(self._by_version):
            rows = self.index.writers(new)
            self._by_version |= {version: {} for version in new}
            # A step of code from before changes were logged also names what other calls wrote
            # meanwhile. Their own records are exact, so they come first.
            for path, version, sha256, number in rows:
                self._by_version[version].setdefault((path, sha256), number)

    def _writer(self, path: str, version: str, sha256: str | None) -> int | None:
        if version not in self._by_version:
            self._find_writers([version])
        return self._by_version[version].get((path, sha256))

    def _link(self, file: FileState, before: int | None = None) -> None:
        file.made_by = (
            self.number_of(file.maker_id)
            or self._writer(file.path, file.version, file.sha256)
            or self._writer(file.path, file.version, None)
            or self._last_with_content(file, before)
        )

    def _last_with_content(self, file: FileState, before: int | None) -> int | None:
        outputs = self.index.holding(file, FileRole.OUTPUT, before)
        own = (n for n, version, sha in outputs if self._writer(file.path, version, sha) == n)
        earlier = (n for n, _, _ in self.index.holding(file, FileRole.EARLIER_OUTPUT, before))
        return max(next(own, 0), next(earlier, 0)) or None


def in_its_session(path: str) -> str:
    """Sessions go by different names in different histories. A step's outputs are all in one."""
    return path.split("/", 3)[-1] if in_other_session(path) else path


def _carried_by(step: Step) -> Iterator[tuple[str, FileState]]:
    if step.copied:
        inputs = {file.path: file for file in step.inputs}
        for path, source in step.copied.items():
            if source in inputs:
                yield in_its_session(path), inputs[source]
        return
    unread = set(step.unread)
    renamed_to = {file.version: file.path for file in step.outputs if unread}
    for file in step.inputs:
        if file.path in unread:
            yield in_its_session(renamed_to.get(file.version, file.path)), file
