"""Sessions that were deleted, and can be brought back for as long as versions are kept."""

import itertools
import json
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from labrack_shared.errors import LabrackError, NotFound
from labrack_shared.formatting import to_json_value
from labrack_shared.identity import MAX_NAME_LENGTH
from labrack_shared.storage.confine import remove_tree, unlink_file, unlock_tree
from labrack_shared.storage.full_disk import unless_full
from labrack_shared.storage.records import FORMAT, append_lines, read_lines
from labrack_shared.storage.sizes import disk_usage
from labrack_shared.workspace.sessions import Session

DROPPED = "dropped.jsonl"


@dataclass(frozen=True)
class DeletedSession:
    folder: Path
    """Named `{nanoseconds}.{mcp_session_id}`, and laid out as a data folder with one session."""
    session: Session

    @staticmethod
    def new_name(session: Session) -> str:
        return f"{time.time_ns()}.{session.id}"

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def deleted_at(self) -> float:
        return int(self.id.partition(".")[0]) / 1e9

    @property
    def size(self) -> int:
        return disk_usage([self.folder])

    @property
    def dropped(self) -> list[str]:
        """The files that were removed from it to make room."""
        return [record["path"] for record in read_lines(f"{self.folder}/{DROPPED}")[0]]

    def drop(self, paths: Iterable[str]) -> None:
        root = self.session.files.root
        for path in paths:
            try:
                unlink_file(root, path.split("/"))
            except LabrackError:
                unlock_tree(root)  # Code may have made a folder read-only.
                with suppress(NotFound):
                    unlink_file(root, path.split("/"))
            with unless_full():
                line = json.dumps({"format": FORMAT, "path": to_json_value(path)})
                append_lines(f"{self.folder}/{DROPPED}", line.encode() + b"\n")

    def take(self, session: Session) -> None:
        # Files go last and come back first. A crash between the two leaves them in their place,
        # where the next session of that name finds them.
        for source, target in reversed(list(self._folders(session))):
            target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with session.files.quota.changing():
                rename_folder(source, target)

    def give_back(self, session: Session) -> None:
        for target, source in self._folders(session):
            with session.files.quota.changing():
                rename_folder(source, target)
        remove_tree(self.folder)

    def _folders(self, session: Session) -> Iterator[tuple[Path, Path]]:
        return zip(session.stored_in, self.session.stored_in, strict=True)

    def remove(self) -> None:
        self.session.remove()
        remove_tree(self.folder)


def names_for(name: str, suffix: str = "-restored") -> Iterator[str]:
    """For a session that comes back or is passed on, whose own name may be taken."""
    yield name
    for count in itertools.count(1):
        ending = suffix + (f"-{count}" if count > 1 else "")
        yield name[: MAX_NAME_LENGTH - len(ending)] + ending


def rename_folder(source: Path, target: Path) -> None:
    with suppress(FileNotFoundError):
        source.chmod(source.stat().st_mode | 0o700)  # Code may have closed its folder.
        source.rename(target)
