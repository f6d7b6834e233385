"""Giving a pipeline its input files, in a folder that sandboxed code cannot reach."""

import os
import posixpath
import re
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from labrack_hpc.pipelines.lab_inputs import LabInputs
from labrack_hpc.pipelines.lab_paths import links_folder, without_links_folder
from labrack_hpc.pipelines.names import WILDCARD, expand_braces, matches, safe_name
from labrack_shared import (
    Entry,
    InvalidInput,
    LabFolders,
    LimitExceeded,
    NotFound,
    QuotaExceeded,
    SessionFiles,
    format_bytes,
    remove_tree,
)
from labrack_shared.paths import SANDBOX_MOUNT, is_outside, normal_path

MAX_FILES = 100_000


class RunInputs:
    """The files that one run reads. `add` checks a user's path and returns the staged one.

    Nothing is written until `stage`, so a submission can be checked at no cost.
    """

    def __init__(self, files: SessionFiles, lab: LabFolders, folder: Path) -> None:
        self.files = files
        self.folder = folder
        self.lab = LabInputs(files, lab, links_folder(folder))
        self.entries: dict[str, Entry] = {}
        self._rewritten: dict[str, str] = {}

    def add(self, path: str, path_kind: str) -> str:
        """`path_kind` is the schema's `format`."""
        is_pattern = path_kind == "file-path-pattern"
        if is_pattern and not self.files.exists(path):
            return self._add_matches(normal_path(path))
        entry = self.files.stat(path)
        # Linked into a task's folder, a .command.sh or an .Rprofile would run.
        if _is_hidden(entry.path):
            raise InvalidInput(f"The name of {path!r} starts with a dot.", "Rename it.")
        if entry.kind != "folder" and path_kind == "directory-path":
            raise InvalidInput(f"{path!r} is not a folder.")
        if entry.kind != "folder" or path_kind == "file-path":
            self._add_files([entry], path)
        elif is_pattern:
            self._add_files(list(filter(_is_visible_file, self.files.entries(entry.path))), path)
            return f"{self._staged(entry.path)}/*"
        elif is_outside(entry.path):
            return self.lab.add_folder(entry.path)
        else:
            self._add_files([e for e in self.files.walk(entry.path) if e.kind != "folder"], path)
        return self._staged(entry.path)

    def add_rewritten(self, path: str, content: str) -> str:
        """Stage `content` in the file's place, so that later edits cannot bypass the checks."""
        self._rewritten[normal_path(path)] = content
        return self.add(path, "file-path")

    def as_session_path(self, staged: str) -> str:
        """A staged path as the user knows it, for messages."""
        in_session = staged.replace(str(self.folder), SANDBOX_MOUNT)
        return without_links_folder(in_session, self.lab.folder)

    def require_room(self) -> None:
        size = sum(entry.size for entry in self._copied.values())
        try:
            self.files.quota.require(size)
        except QuotaExceeded as refusal:
            why = f"The run needs a copy of its inputs, {format_bytes(size)}. {refusal.message}"
            raise QuotaExceeded(why) from None

    def stage(self) -> None:
        """Nextflow's cache compares path, size and time, so all three are kept for a resume."""
        self.unstage()
        self.lab.stage()
        for path, entry in self._copied.items():
            target = self.folder / safe_name(path)
            target.parent.mkdir(parents=True, exist_ok=True)
            if path in self._rewritten:
                target.write_text(self._rewritten[path], "utf-8")
                os.utime(target, (entry.modified, entry.modified))
            else:
                self._copy(path, target)
        for folder, moment in self._folder_times().items():
            os.utime(self.folder / safe_name(str(folder)), (moment, moment))

    def unstage(self) -> None:
        for folder in (self.folder, self.lab.folder):
            remove_tree(folder)

    @property
    def _copied(self) -> dict[str, Entry]:
        return {path: entry for path, entry in self.entries.items() if not is_outside(path)}

    def _staged(self, path: str, keep: str = "") -> str:
        if is_outside(path):
            return self.lab.staged(path, keep)
        return str(self.folder / safe_name(path, keep))

    def _copy(self, path: str, target: Path) -> None:
        """Not a link, through which a task that writes to its input would alter the user's file."""
        with self.files.pinned(path) as original:
            self.files.quota.charge(original.stat().st_size)
            shutil.copy2(original, target)

    def _folder_times(self) -> dict[PurePosixPath, float]:
        """When anything below each folder last changed: Nextflow looks at a folder's time alone."""
        times = {PurePosixPath(path): entry.modified for path, entry in self._copied.items()}
        folders = {folder for path in times for folder in path.parents}
        newest = {folder: self.files.stat(str(folder)).modified for folder in folders}
        for path, moment in (times | newest).items():
            for folder in path.parents:
                newest[folder] = max(newest[folder], moment)
        return newest

    def _add_files(self, entries: list[Entry], asked: str) -> None:
        if not entries:
            advice = "file_list shows the session's files."
            raise NotFound(f"There is no file at {asked!r}.", advice)
        self.entries |= {entry.path: entry for entry in entries}
        if len(self.entries) > MAX_FILES:
            raise LimitExceeded(f"A run reads at most {MAX_FILES} files.")
        for entry in entries:
            self.files.open(entry.path).close()  # Refuses a link, a pipe or a folder.
            safe_name(entry.path)  # Refuses a name that is too long once it is encoded.
            if is_outside(entry.path) and entry.path in self._rewritten:
                self.lab.add_sheet(entry, self._rewritten[entry.path])
            elif is_outside(entry.path):
                self.lab.add_file(entry.path)

    def _add_matches(self, pattern: str) -> str:
        alternatives = expand_braces(pattern)
        # A shell may get the pattern. There `.?` can match `..`, `{Z..a}` spans a backquote, and
        # odd braces pair up differently.
        if ".." in pattern or any(re.search(r"(^|/)\.|[{}]", a) for a in alternatives):
            raise InvalidInput(
                f"{pattern!r} is not a pattern inside the session.",
                "Write it without .., nested braces or names that start with a dot.",
            )
        found = list(filter(_is_visible_file, self._matching(pattern, alternatives)))
        self._add_files(found, pattern)
        keep = "*?{,}" if "{" in pattern else "*?"
        staged_alternatives = expand_braces(safe_name(pattern, keep))
        for entry in found:  # `?` matches one character, and %XX is three.
            if not matches(safe_name(entry.path), staged_alternatives):
                raise InvalidInput(
                    f"A pipeline would miss {entry.path!r} with the pattern {pattern!r}.",
                    "Put * in the place of its unusual characters, or rename it.",
                )
        return self._staged(pattern, keep)

    def _matching(self, pattern: str, alternatives: list[str]) -> Iterator[Entry]:
        top = posixpath.dirname(WILDCARD.split(pattern)[0])
        if not is_outside(pattern):
            return (entry for entry in self.files.walk(top) if matches(entry.path, alternatives))
        self.files.stat(top)  # Says what is wrong, if it cannot be listed.
        found = {e.path: e for one in alternatives for e in self.lab.listing.matching(one)}
        return (found[path] for path in sorted(found))


def _is_hidden(path: str) -> bool:
    return posixpath.basename(path).startswith(".")


def _is_visible_file(entry: Entry) -> bool:
    return entry.kind not in ("folder", "unreadable") and not _is_hidden(entry.path)
