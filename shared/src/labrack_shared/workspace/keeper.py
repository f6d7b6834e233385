"""Keeping what a file holds, just before it is replaced, edited, renamed or deleted."""

import os
import shutil
import stat
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from labrack_shared.files import CHUNK_BYTES
from labrack_shared.storage.open_files import is_being_written, shows_writers
from labrack_shared.workspace.changes import Content, How
from labrack_shared.workspace.hashes import Hashes
from labrack_shared.workspace.ranks import Ranks
from labrack_shared.workspace.retention import Item, Retention
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import version_of_status
from labrack_shared.workspace.stored_files import OpenFile, open_each
from labrack_shared.workspace.version_store import room_of

IN_PLACE: tuple[How, ...] = ("truncate", "edit", "hold")


class Found(NamedTuple):
    content: Content
    how: How
    room: int
    """What keeping it would add to the store."""


class Keeper:
    """For one step. The store gets a hard link wherever nothing will write to that inode again."""

    def __init__(self, session: Session, retention: Retention, hashes: Hashes) -> None:
        self._session, self._retention, self._hashes = session, retention, hashes
        self._store, self._root = session.store, session.files.root
        self._ranks: Ranks | None = None
        self._left_out: Item | None = None
        """The smallest version for which there was no room, when room was last made."""

    def inspect(self, paths: Mapping[str, How]) -> dict[str, Found]:
        """Those of the paths that are files. It changes nothing, and needs no lock."""
        found = {}
        for file in open_each(self._root, paths):
            content, how = file.content(self._hashes), paths[file.path]
            found[file.path] = Found(content, how, self._room_for(file, content, how))
        return found

    def keep(self, found: Mapping[str, Found]) -> dict[str, Content]:
        """What each file holds. The store then has it too, unless there was no room."""
        contents = {path: each.content for path, each in found.items()}
        names = {path: content.sha256 or path for path, content in contents.items()}
        # Equal contents need their room once.
        needs = {names[path]: (path, each.room) for path, each in found.items() if each.room}
        admitted = self._admit(dict(needs.values()), contents)
        wanted = [path for path in found if path in admitted or names[path] not in needs]
        for file in open_each(self._root, wanted):
            content = contents[file.path]
            if version_of_status(file.status) != content.version:
                content = file.content(self._hashes)
            contents[file.path] = self._store_content(file, content, found[file.path].how)
        self._retention.just_kept.update(content.sha256 for content in contents.values())
        if admitted:
            self._store.used += sum(admitted.values())
        return contents

    def unshare(self, path: str, how: How) -> None:
        """Give a path an inode of its own, so that writing there alters no version or job's input.

        Whoever has the file open for writing must keep it, and so its versions are copies.
        """
        for file in open_each(self._root, [path]):
            if file.status.st_nlink == 1 or self._has_writers(file, how):
                return
            status, staging = file.status, self._session.files.staging
            descriptor, draft = tempfile.mkstemp(dir=staging)
            try:
                with open(descriptor, "wb") as copy:
                    if how != "truncate":
                        with open(file.descriptor, "rb", closefd=False) as original:
                            shutil.copyfileobj(original, copy, CHUNK_BYTES)
                        copy.flush()
                        os.fsync(descriptor)
                        os.utime(descriptor, ns=(status.st_atime_ns, status.st_mtime_ns))
                    if self._session.files.owner is not None:
                        os.fchown(descriptor, status.st_uid, status.st_gid)
                    os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
                os.replace(draft, file.name, dst_dir_fd=file.folder)
            except BaseException:
                os.unlink(draft)
                raise

    def _room_for(self, file: OpenFile, content: Content, how: How) -> int:
        kept = self._store.status(content.sha256)
        if kept and not os.path.samestat(kept, file.status):
            return 0
        return 0 if self._lives_on(file, how) else room_of(content.size)

    def _admit(self, sizes: Mapping[str, int], found: Mapping[str, Content]) -> dict[str, int]:
        """Those of these paths whose content there is room for."""
        if self._retention.fits(sum(sizes.values())):
            return dict(sizes)
        if not self._store.limits.allowance:
            return {}
        ranks = self._ranks = self._ranks or Ranks(self._session)
        items = {
            path: Item(size, ranks.of(found[path].sha256, found[path].version), repr(path))
            for path, size in sizes.items()
        }
        if self._is_futile(list(items.values())):
            return {}
        kept = set(self._retention.make_room(list(items.values())))
        if left := [item for item in items.values() if item not in kept]:
            self._left_out = min(left, key=lambda item: item.size)
        return {path: item.size for path, item in items.items() if item in kept}

    def _is_futile(self, items: Sequence[Item]) -> bool:
        """Making room reads every history, which code that rewrites many files cannot wait for."""
        last = self._left_out
        return bool(last and all(i.rank <= last.rank and i.size >= last.size for i in items))

    def _store_content(self, file: OpenFile, content: Content, how: How) -> Content:
        kept = self._store.status(content.sha256)
        is_kept = kept and not os.path.samestat(kept, file.status)
        if is_kept or not content.size or self._lives_on(file, how):
            return content
        if content.sha256 and self._can_link(file, how):
            with suppress(PermissionError):  # Such as another user's file, placed here by hand.
                if kept or self._store.link(file.folder, file.name, content.sha256, file.status):
                    return content
        return content._replace(sha256=self._store.copy(file.descriptor, content.size))

    def _lives_on(self, file: OpenFile, how: How) -> bool:
        """A renamed file is its own version. With a second link, gzip would refuse it."""
        return how == "move" and not self._has_writers(file, how)

    def _can_link(self, file: OpenFile, how: How) -> bool:
        # To edit a file, there must be a copy. With no other link, the path keeps its inode.
        stays = how in ("edit", "hold") and file.status.st_nlink == 1
        return not stays and not self._has_writers(file, how)

    def _has_writers(self, file: OpenFile, how: How) -> bool:
        if not is_being_written(file.descriptor):
            return False
        is_known = shows_writers(self._store.folder.parent)
        return is_known or how == "hold" or (how in IN_PLACE and file.status.st_nlink == 1)
