"""Giving a pipeline a session's files, in a folder that sandboxed code cannot reach."""

import fnmatch
import os
import posixpath
import re
from pathlib import Path, PurePosixPath

from labrack_shared import (
    Entry,
    InvalidInput,
    LimitExceeded,
    NotFound,
    SessionFiles,
    normal_path,
    remove_tree,
)
from labrack_shared.paths import MAX_NAME_BYTES, SANDBOX_MOUNT

MAX_FILES = 100_000
MAX_ALTERNATIVES = 100
WILDCARD = re.compile(r"[*?{]")
BRACES = re.compile(r"\{([^{}]*)\}")


def safe_name(path: str, keep: str = "") -> str:
    """Percent-encode a path so that a shell reads it as one word. `unquote` reverses it."""
    safe = re.sub(
        rf"[^\w./+{re.escape(keep)}-]|(?<![^/])-",
        lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()),
        path,
    )
    if any(len(part.encode()) > MAX_NAME_BYTES for part in safe.split("/")):
        raise InvalidInput(f"The name of {path!r} is too long.", "Rename it.")
    return safe


class RunInputs:
    """The files that one run reads. `add` checks a user's path and returns the staged one.

    Nothing is written until `stage`, so a submission can be checked at no cost.
    """

    def __init__(self, files: SessionFiles, folder: Path) -> None:
        self.files = files
        self.folder = folder
        self.entries: dict[str, Entry] = {}
        self._rewritten: dict[str, str] = {}

    def add(self, path: str, path_kind: str) -> str:
        """`path_kind` is the schema's `format`."""
        if path_kind == "file-path-pattern" and not self.files.exists(path):
            return self._add_matches(normal_path(path))
        entry = self._stat_visible(path)
        if entry.kind != "folder" or path_kind == "file-path":
            if path_kind == "directory-path":
                raise InvalidInput(f"{path!r} is not a folder.")
            return self._add_file(entry)
        if path_kind == "file-path-pattern":
            self._add_files(
                [e for e in self.files.entries(entry.path) if _is_visible_file(e)], path
            )
            return f"{self.folder / safe_name(entry.path)}/*"
        self._add_files([e for e in self.files.walk(entry.path) if e.kind != "folder"], path)
        return str(self.folder / safe_name(entry.path))

    def add_rewritten(self, path: str, content: str) -> str:
        """Stage `content` in the file's place, so that later edits cannot bypass the checks."""
        entry = self._stat_visible(path)
        self._rewritten[entry.path] = content
        return self._add_file(entry)

    def as_session_path(self, staged: str) -> str:
        """A staged path as the user knows it, for messages."""
        return staged.replace(str(self.folder), SANDBOX_MOUNT)

    def stage(self) -> None:
        """Nextflow's cache compares path, size and time, so all three are kept for a resume."""
        remove_tree(self.folder)
        for path, entry in self.entries.items():
            target = self.folder / safe_name(path)
            target.parent.mkdir(parents=True, exist_ok=True)
            if path in self._rewritten:
                target.write_text(self._rewritten[path], "utf-8")
                os.utime(target, (entry.modified, entry.modified))
            else:
                self.files.pin(path, target)
        for folder, moment in self._folder_times().items():
            os.utime(self.folder / safe_name(str(folder)), (moment, moment))

    def _folder_times(self) -> dict[PurePosixPath, float]:
        """When anything below each folder last changed: Nextflow looks at a folder's time alone."""
        times = {PurePosixPath(path): entry.modified for path, entry in self.entries.items()}
        folders = {folder for path in times for folder in path.parents}
        newest = {folder: self.files.stat(str(folder)).modified for folder in folders}
        for path, moment in (times | newest).items():
            for folder in path.parents:
                newest[folder] = max(newest[folder], moment)
        return newest

    def _stat_visible(self, path: str) -> Entry:
        """Refuse a dot file: linked into a task's folder, .command.sh or .Rprofile would run."""
        entry = self.files.stat(path)
        if _is_hidden(entry.path):
            raise InvalidInput(f"The name of {path!r} starts with a dot.", "Rename it.")
        return entry

    def _add_file(self, entry: Entry) -> str:
        self.files.open(entry.path).close()  # Refuses a link, a pipe or a folder.
        self.entries[entry.path] = entry
        if len(self.entries) > MAX_FILES:
            raise LimitExceeded(f"A run reads at most {MAX_FILES} files.")
        return str(self.folder / safe_name(entry.path))

    def _add_files(self, entries: list[Entry], asked: str) -> None:
        if not entries:
            raise NotFound(
                f"There is no file at {asked!r}.", "file_list shows the session's files."
            )
        for entry in entries:
            self._add_file(entry)

    def _add_matches(self, pattern: str) -> str:
        alternatives = _expand_braces(pattern)
        # A shell may get the pattern. There `.?` can match `..`, `{Z..a}` spans a backquote, and
        # odd braces pair up differently.
        if ".." in pattern or any(re.search(r"(^|/)\.|[{}]", a) for a in alternatives):
            raise InvalidInput(
                f"{pattern!r} is not a pattern inside the session.",
                "Write it without .., nested braces or names that start with a dot.",
            )
        top = posixpath.dirname(WILDCARD.split(pattern)[0])
        found = [
            entry
            for entry in self.files.walk(top)
            if _is_visible_file(entry) and any(_matches(entry.path, a) for a in alternatives)
        ]
        self._add_files(found, pattern)
        staged = safe_name(pattern, keep="*?{,}" if "{" in pattern else "*?")
        staged_alternatives = _expand_braces(staged)
        for entry in found:  # `?` matches one character, and %XX is three.
            if not any(_matches(safe_name(entry.path), a) for a in staged_alternatives):
                raise InvalidInput(
                    f"A pipeline would miss {entry.path!r} with the pattern {pattern!r}.",
                    "Put * in the place of its unusual characters, or rename it.",
                )
        return str(self.folder / staged)


def _is_hidden(path: str) -> bool:
    return posixpath.basename(path).startswith(".")


def _is_visible_file(entry: Entry) -> bool:
    return entry.kind != "folder" and not _is_hidden(entry.path)


def _matches(path: str, pattern: str) -> bool:
    """As in Nextflow, only `**` crosses folders."""
    same_depth = "**" in pattern or path.count("/") == pattern.count("/")
    return same_depth and fnmatch.fnmatchcase(path, pattern.replace("[", "[[]"))


def _expand_braces(pattern: str) -> list[str]:
    patterns = [""]
    for index, piece in enumerate(BRACES.split(pattern)):
        choices = piece.split(",") if index % 2 else [piece]
        patterns = [start + choice for start in patterns for choice in choices]
        if len(patterns) > MAX_ALTERNATIVES:
            raise LimitExceeded(f"A pattern has at most {MAX_ALTERNATIVES} alternatives.")
    return patterns
