"""Giving a pipeline a session's files, in a folder that sandboxed code cannot reach."""

import fnmatch
import os
import posixpath
import re
import shutil
from pathlib import Path, PurePosixPath

from labrack_shared import (
    Entry,
    InvalidInput,
    LimitExceeded,
    NotFound,
    QuotaExceeded,
    SessionFiles,
    format_bytes,
    remove_tree,
)
from labrack_shared.paths import MAX_NAME_BYTES, SANDBOX_MOUNT, normal_path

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
            return f"{self.folder / safe_name(entry.path)}/*"
        else:
            self._add_files([e for e in self.files.walk(entry.path) if e.kind != "folder"], path)
        return str(self.folder / safe_name(entry.path))

    def add_rewritten(self, path: str, content: str) -> str:
        """Stage `content` in the file's place, so that later edits cannot bypass the checks."""
        self._rewritten[normal_path(path)] = content
        return self.add(path, "file-path")

    def as_session_path(self, staged: str) -> str:
        """A staged path as the user knows it, for messages."""
        return staged.replace(str(self.folder), SANDBOX_MOUNT)

    def require_room(self) -> None:
        size = sum(entry.size for entry in self.entries.values())
        try:
            self.files.quota.require(size)
        except QuotaExceeded as refusal:
            why = f"The run needs a copy of its inputs, {format_bytes(size)}. {refusal.message}"
            raise QuotaExceeded(why) from None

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
                self._copy(path, target)
        for folder, moment in self._folder_times().items():
            os.utime(self.folder / safe_name(str(folder)), (moment, moment))

    def _copy(self, path: str, target: Path) -> None:
        """Not a link, through which a task that writes to its input would alter the user's file."""
        with self.files.pinned(path) as original:
            self.files.quota.charge(original.stat().st_size)
            shutil.copy2(original, target)

    def _folder_times(self) -> dict[PurePosixPath, float]:
        """When anything below each folder last changed: Nextflow looks at a folder's time alone."""
        times = {PurePosixPath(path): entry.modified for path, entry in self.entries.items()}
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
        visible = filter(_is_visible_file, self.files.walk(top))
        found = [entry for entry in visible if _matches(entry.path, alternatives)]
        self._add_files(found, pattern)
        staged = safe_name(pattern, keep="*?{,}" if "{" in pattern else "*?")
        staged_alternatives = _expand_braces(staged)
        for entry in found:  # `?` matches one character, and %XX is three.
            if not _matches(safe_name(entry.path), staged_alternatives):
                raise InvalidInput(
                    f"A pipeline would miss {entry.path!r} with the pattern {pattern!r}.",
                    "Put * in the place of its unusual characters, or rename it.",
                )
        return str(self.folder / staged)


def _is_hidden(path: str) -> bool:
    return posixpath.basename(path).startswith(".")


def _is_visible_file(entry: Entry) -> bool:
    return entry.kind != "folder" and not _is_hidden(entry.path)


def _matches(path: str, patterns: list[str]) -> bool:
    """Whether any pattern fits. As in Nextflow, only `**` crosses folders."""
    same_depth = (p for p in patterns if "**" in p or p.count("/") == path.count("/"))
    return any(fnmatch.fnmatchcase(path, pattern.replace("[", "[[]")) for pattern in same_depth)


def _expand_braces(pattern: str) -> list[str]:
    patterns = [""]
    for index, piece in enumerate(BRACES.split(pattern)):
        choices = piece.split(",") if index % 2 else [piece]
        patterns = [start + choice for start in patterns for choice in choices]
        if len(patterns) > MAX_ALTERNATIVES:
            raise LimitExceeded(f"A pattern has at most {MAX_ALTERNATIVES} alternatives.")
    return patterns
