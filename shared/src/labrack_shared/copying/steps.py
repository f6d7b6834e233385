"""The steps that come along with a copy, so that its history outlasts the session it came from."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass

from labrack_shared.history.current_files import CurrentFiles
from labrack_shared.history.lineage import as_shared
from labrack_shared.history.successions import Successions
from labrack_shared.identity import ADDRESS
from labrack_shared.paths import SESSIONS, in_lab, in_other_session, is_outside, other_session
from labrack_shared.workspace.ancestry import Ancestry
from labrack_shared.workspace.changes import is_within
from labrack_shared.workspace.history import History
from labrack_shared.workspace.people import People
from labrack_shared.workspace.reader_files import shared_mount
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.step_index import StepIndex
from labrack_shared.workspace.steps import FileState, Step


@dataclass(frozen=True)
class Provenance:
    files: list[FileState]
    """The copied files, as the target's history names them."""
    steps: list[Step]
    """What that history lacks of the steps behind them, in their order."""
    changed: dict[str, FileState]
    """For `Step.changed_there`."""


def provenance(
    source: Session,
    files: list[FileState],
    target: Session,
    people: People,
    cancelled: threading.Event,
) -> Provenance:
    known = StepIndex(target.history.file)
    copies = map(known.step, known.numbers_where("copies_in"))
    once_changed = {place for step in copies for place in step.changed_there}
    here = SourceHistory(source, target, people, cancelled)
    for file in files:
        here.history.link(file)
    steps, changed = here.behind(files, once_changed)
    if shared := shared_mount(source.files):
        # A reader's results go back to the shared session's files, and so to its steps.
        there, at = SourceHistory(shared.session, target, people, cancelled), here.path(shared.at)
        inputs = (file for step in steps for file in step.inputs)
        read = [file for file in inputs if not file.maker_id and is_within(file.path, at)]
        mounted = (f.model_copy(update={"path": shared.at + f.path.removeprefix(at)}) for f in read)
        originals = [as_shared(shared, file, there.history) for file in mounted]
        for file, original in zip(read, originals, strict=True):
            file.maker_id = there.file(original).maker_id
        earlier, changed_earlier = there.behind(originals, once_changed)
        steps, changed = earlier + steps, changed_earlier | changed
    new = [step for step in steps if _adds_to(step, known)]
    return Provenance(list(map(here.file, files)), new, changed)


class SourceHistory:
    """A session's history, in the names that the target's owner has for sessions."""

    def __init__(
        self, session: Session, target: Session, people: People, cancelled: threading.Event
    ) -> None:
        self.history = History(session)
        self._current = CurrentFiles(session, self.history, cancelled)
        owner = session.owner
        is_anothers = owner and session.user_id != target.user_id
        self._owner = f"@{people.claim_handle(owner)}/" if owner and is_anothers else ""
        self._name = f"{self._owner}{owner.session_id if owner else ''}"
        self._folder = other_session(self._name)
        self._homes = {"": _home_of(session)}
        if shared := shared_mount(session.files):
            self._homes[f"{shared.at}/"] = _home_of(shared.session)

    def behind(
        self, files: Iterable[FileState], once_changed: set[str]
    ) -> tuple[list[Step], dict[str, FileState]]:
        """The steps, and what stands for each input that has changed or was once said to have."""
        numbers = Ancestry(self.history, files, all_code=True).numbers()
        steps = list(numbers.steps(self.history))[::-1]
        successions, changed = Successions(self.history, self._current), {}
        for step in steps:
            for file in (file for file in step.read if not in_lab(file.path)):
                now, place = successions.latest(file, step.number), self.file(file).place
                if now and (place in once_changed or not file.is_same_as(now)):
                    changed[place] = self.file(now)
        return list(map(self._step, steps)), changed

    def file(self, file: FileState) -> FileState:
        maker = self.history.maker_of(file)
        named = {"path": self.path(file.path), "maker_id": maker.id if maker else file.maker_id}
        folder = "/".join(file.path.split("/")[:3]) + "/" if is_outside(file.path) else ""
        return file.model_copy(update=named | {"home": file.home or self._homes.get(folder)})

    def path(self, path: str) -> str:
        if not path.startswith("/"):
            return f"{self._folder}/{path}"
        if not in_other_session(path) or path.startswith(f"{SESSIONS}/@"):
            return path
        name, slash, rest = path.removeprefix(f"{SESSIONS}/").partition("/")
        return f"{other_session(self._owner + name)}{slash}{rest}"

    def _step(self, step: Step) -> Step:
        def written(files: list[FileState]) -> list[FileState]:
            return [file.model_copy(update={"path": self.path(file.path)}) for file in files]

        ran_in = step.ran_in
        if ran_in and not ADDRESS.fullmatch(ran_in):
            ran_in = self._owner + ran_in
        renamed = {
            "ran_in": ran_in or self._name,
            "inputs": list(map(self.file, step.inputs)),
            "outputs": written(step.outputs),
            "earlier_outputs": written(step.earlier_outputs),
            "unread": list(map(self.path, step.unread)),
            "deleted": list(map(self.path, step.deleted)),
            "copied": {self.path(to): self.path(source) for to, source in step.copied.items()},
            "changed_there": {},
            "moved_out": False,
        }
        return step.model_copy(update=renamed)


def _home_of(session: Session) -> str | None:
    return StepIndex(session.history.file).first_own_id() or session.instance


def _adds_to(step: Step, index: StepIndex) -> bool:
    """A step that is there already may have come with only some of its files, or have gone on."""
    if (number := index.number_of(step.id)) is None:
        return True
    known = index.step(number)
    versions = {file.version for file in known.written}
    return bool(known.ran_in) and any(file.version not in versions for file in step.written)
