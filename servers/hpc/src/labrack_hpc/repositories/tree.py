"""A repository's files, wherever they came from."""

import configparser
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from labrack_hpc.budget import RepositoryBudget
from labrack_shared import (
    Entry,
    Forbidden,
    InvalidInput,
    LabFolders,
    NotFound,
    OutsideSession,
    SessionFiles,
    format_bytes,
)
from labrack_shared.paths import LAB

MAX_PARSED_BYTES = 2_000_000
# What parsers raise, and what reading a document of an unexpected shape raises.
MALFORMED = (
    *(ValueError, SyntaxError, RecursionError, YAMLError, configparser.Error),
    *(AttributeError, LookupError, TypeError, OverflowError, MemoryError),
)
# Tools' caches and third-party code.
IGNORED_NAMES = {
    *(".git", ".hg", ".svn", ".venv", "venv", ".tox", "node_modules", "__pycache__"),
    *(".ipynb_checkpoints", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".Rproj.user"),
    *(".nextflow", ".snakemake", ".pixi"),
}


class Tree:
    """The regular files below `top`, by their paths from there."""

    def __init__(
        self, files: SessionFiles, top: str, budget: RepositoryBudget, lab: LabFolders | None = None
    ) -> None:
        self.files, self.top, self.budget, self._lab = files, top, budget, lab
        self.sizes: dict[str, int] = {}
        self.left_out: list[str] = []
        self.problems: dict[str, str] = {}
        """Why a path could not be read."""
        for count, entry in enumerate(self._walk(self.top), 1):
            self.budget.check(files=count)
            if entry.kind == "file":
                self.sizes[self._relative(entry)] = entry.size

    def full_path(self, path: str) -> str:
        return posixpath.join(self.top, path)

    def matching(self, pattern: str) -> list[str]:
        """The paths in which a pattern is found, whatever the case; shallow ones first."""
        found = filter(re.compile(pattern, re.IGNORECASE).search, self.sizes)
        return sorted(found, key=lambda path: (path.count("/"), path))

    def text(self, path: str, limit: int = MAX_PARSED_BYTES) -> str:
        self.budget.check()
        with self.files.open_text(self.full_path(path)) as file:
            text = file.read(limit + 1)
        if len(text) > limit:
            raise InvalidInput(f"It is over {format_bytes(limit)}.")
        return text

    @contextmanager
    def noting_problems(self, path: str) -> Iterator[None]:
        """One unreadable file is reported, and does not cost the rest of the report."""
        try:
            yield
        except (Forbidden, InvalidInput, NotFound, OutsideSession) as error:
            self.problems[path] = error.message
        except MALFORMED as error:
            self.problems[path] = "Malformed: " + " ".join(str(error).split())[:200]

    def _walk(self, folder: str) -> Iterator[Entry]:
        for entry in self.files.entries(folder):
            name = posixpath.basename(entry.path)
            foreign = name in IGNORED_NAMES or is_from_macos(name)
            if foreign or entry.kind not in ("file", "folder") or self._is_followed_link(entry):
                self.left_out.append(self._relative(entry))
                continue
            yield entry
            if entry.kind == "folder":
                with self.noting_problems(self._relative(entry)):
                    yield from self._walk(entry.path)

    def _is_followed_link(self, entry: Entry) -> bool:
        """A lab folder's links are listed as what they lead to, which would be counted twice."""
        folder, name = posixpath.split(entry.path)
        if not (self._lab and folder.startswith(f"{LAB}/")):
            return False
        return (self._lab.on_disk(folder) / name).is_symlink()

    def _relative(self, entry: Entry) -> str:
        return entry.path.removeprefix(self.top).lstrip("/")


def is_from_macos(name: str) -> bool:
    """Its Finder, zip and tar put these beside the files that the user packed."""
    return name in ("__MACOSX", ".DS_Store") or name.startswith("._")


def parse_yaml(text: str) -> Any:
    """Every scalar is text, so 1.10 is not 1.1. Merge keys, which can explode, are not expanded."""
    parser = YAML(typ="base", pure=True)
    parser.allow_duplicate_keys = True
    return parser.load(text)


def scalar(value: object) -> str:
    """A parsed value as short text. YAML's aliases can make a list too large to print."""
    return "" if value is None or isinstance(value, list | dict) else str(value).strip()[:300]
