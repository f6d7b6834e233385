"""A session's steps, linked by the files that they share."""

from collections.abc import Iterable, Iterator

from labrack_shared.paths import in_other_session
from labrack_shared.workspace.running_steps import record_lost_steps
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import FileState, Step


class History:
    """A session's steps, numbered, with each file linked to the step that wrote it."""

    def __init__(self, session: Session) -> None:
        record_lost_steps(session)
        self.steps = session.history.steps()
        files = [file for step in self.steps for file in (*step.inputs, *step.written)]
        # A file that a step read and then overwrote was hashed only when it was written.
        hashes = {file.version: file.sha256 for file in files if file.sha256}
        for file in files:
            file.sha256 = file.sha256 or hashes.get(file.version)
        for number, step in enumerate(self.steps, 1):
            step.number = number
        self.numbers = {step.id: step.number for step in self.steps}
        # A step of code from labrack 0.1 also names what other calls wrote meanwhile. Their own
        # records are exact, so they come first.
        self._by_version: dict[tuple[str, str, str | None], int] = {}
        self._by_content: dict[tuple[str, str], list[int]] = {}
        for step in sorted(self.steps, key=lambda step: step.code is not None):
            for file in step.written:
                key = (file.path, file.version, file.sha256)
                file.made_by = self._by_version.setdefault(key, step.number)
            step.outputs = [file for file in step.outputs if file.made_by == step.number]
            for file in step.written:
                self._by_content.setdefault((file.path, file.content), []).append(step.number)
        self._calls: dict[str | None, list[Step]] = {}
        for step in self.steps:
            self._calls.setdefault(step.called_by, []).append(step)
        for step in self.steps:
            # Code may take a call's data from its files or from its result: they hold the same.
            known = {(file.path, file.version) for file in step.inputs}
            handed = (file for call in self._calls.get(step.id, []) for file in call.outputs)
            step.inputs += [f.model_copy() for f in handed if (f.path, f.version) not in known]
            for file in step.inputs:
                self.link(file, before=step.number)
        self._carried = {key: file for step in self.steps for key, file in _carried_by(step)}

    def link(self, file: FileState, before: int | None = None) -> Step | None:
        """The step that wrote a file. Its content decides where a restore has changed versions."""
        same = self._by_content.get((file.path, file.content), [])
        earlier = (number for number in same if before is None or number < before)
        exact = self._by_version.get((file.path, file.version, file.sha256))
        unhashed = self._by_version.get((file.path, file.version, None))
        named = self.numbers.get(file.maker_id or "")
        file.made_by = named or exact or unhashed or max(earlier, default=None)
        return self.maker_of(file)

    def maker_of(self, file: FileState) -> Step | None:
        return self.steps[file.made_by - 1] if file.made_by else None

    def carried_from(self, file: FileState) -> FileState | None:
        """The input that a file's maker only appended to, renamed, copied or restored."""
        return self._carried.get((file.made_by or 0, _in_its_session(file.path)))

    def originals(self, file: FileState) -> Iterator[tuple[FileState, Step]]:
        """The same content under each earlier name, with the step that took it from there."""
        passed: set[int] = set()
        while (step := self.maker_of(file)) and step.number not in passed:
            earlier = self.carried_from(file)
            if not (earlier and earlier.content == file.content):
                return
            passed.add(step.number)
            yield (file := earlier), step

    def behind(
        self, files: Iterable[FileState], *, all_code: bool = False
    ) -> tuple[list[Step], list[FileState]]:
        """Every step that any of the files may depend on, and every input.

        Code can use any variable of its interpreter, so it depends on all that ran there before.
        A step of `file_copy` is given with only the files that matter here.

        Args:
            all_code: Also what lies behind code that only renamed a file.
        """
        previous: dict[int, Step | None] = {}
        latest: dict[str, Step] = {}
        for step in self.steps:
            if step.code:
                previous[step.number] = latest.get(step.code.interpreter)
                latest[step.code.interpreter] = step
        found: set[int] = set()
        passed: dict[int, set[str]] = {}
        """Copies, renames and restores, through which a file depends only on its earlier self."""
        inputs: list[FileState] = []
        waiting: list[Step | FileState | None] = list(files)
        while waiting:
            met = waiting.pop()
            if isinstance(met, Step) and met.number not in found:
                found.add(met.number)
                inputs += met.inputs
                waiting += [previous.get(met.number), *met.inputs, *self._calls.get(met.id, [])]
            elif isinstance(met, FileState) and met.made_by:
                earlier, maker = self.carried_from(met), self.steps[met.made_by - 1]
                if not (earlier and earlier.content == met.content) or (all_code and maker.code):
                    waiting.append(maker)
                elif (path := _in_its_session(met.path)) not in passed.get(maker.number, ()):
                    passed.setdefault(maker.number, set()).add(path)
                    inputs.append(earlier)
                    waiting.append(earlier)
        parts = [_part_of(self.steps[n - 1], passed[n]) for n in passed if n not in found]
        return [*(self.steps[n - 1] for n in found), *parts], inputs

    def is_origin(self, file: FileState) -> bool:
        """Whether a file came from outside: uploaded, typed, fetched, or of unknown origin."""
        maker = self.maker_of(file)
        return maker is None or not (maker.inputs or maker.code)


def _in_its_session(path: str) -> str:
    """Sessions go by different names in different histories. A step's outputs are all in one."""
    return path.split("/", 3)[-1] if in_other_session(path) else path


def _part_of(step: Step, paths: set[str]) -> Step:
    if not step.copied:
        return step
    copied = {to: source for to, source in step.copied.items() if _in_its_session(to) in paths}
    sources = set(copied.values())
    files = {
        "copied": copied,
        "inputs": [file for file in step.inputs if file.path in sources],
        "outputs": [file for file in step.outputs if file.path in copied],
        "deleted": [path for path in step.deleted if path in sources],
    }
    return step.model_copy(update=files)


def _carried_by(step: Step) -> Iterator[tuple[tuple[int, str], FileState]]:
    if step.copied:
        inputs = {file.path: file for file in step.inputs}
        for path, source in step.copied.items():
            if source in inputs:
                yield (step.number, _in_its_session(path)), inputs[source]
        return
    unread = set(step.unread)
    renamed_to = {file.version: file.path for file in step.outputs if unread}
    for file in step.inputs:
        if file.path in unread:
            yield (step.number, _in_its_session(renamed_to.get(file.version, file.path))), file
