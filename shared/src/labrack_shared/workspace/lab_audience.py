"""Whether all who can open a session's files may read what came from a lab folder."""

import re
from collections.abc import Iterable

from labrack_shared.errors import LabrackError
from labrack_shared.paths import LAB
from labrack_shared.settings import Settings
from labrack_shared.workspace.lab_folders import LabFolders
from labrack_shared.workspace.workspace import Workspace

NOT_FOR_MEMBERS = (
    "It may show a lab folder that a member of this session may not read. Ask for less, or work in "
    "a private session."
)


class LabAudience:
    """The caller, and the owner and members of the session that takes their results. It blocks."""

    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        members = [share.member for share in workspace.session.members.all()]
        if workspace.role == "writer":
            members.append(f"user:{workspace.session.user_id}")
        groups: set[tuple[str, ...]] = set()
        for kind, _, name in (member.partition(":") for member in members):
            person = workspace.people.get(name) if kind == "user" else None
            groups.add((name,) if kind == "group" else person.groups if person else ())
        self.others = [LabFolders(settings, each) for each in groups]
        self._own = workspace.lab
        self._known: dict[str, bool] = {}
        names = "|".join(re.escape(folder.name) for folder in settings.files.folders) or "(?!)"
        self._path = re.compile(rf"""(?<![\w.]){LAB}/(?:{names})(?![^/"'\s\\])[^"'\s\\]*""")

    def may_read(self, paths: Iterable[str]) -> bool:
        return all(map(self._all_may_read, paths))

    def paths_in(self, text: str) -> list[str]:
        return self._path.findall(text)

    def _all_may_read(self, path: str) -> bool:
        if path not in self._known:
            try:
                self._known[path] = all(lab.on_disk(path) for lab in (self._own, *self.others))
            except (LabrackError, UnicodeError):
                self._known[path] = False
        return self._known[path]
