"""Giving a pipeline lab files in place, as symbolic links whose names are safe in a shell."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from labrack_hpc.pipelines.lab_listing import FEW_FILES, Item, LabListing
from labrack_hpc.pipelines.lab_paths import lab_path
from labrack_hpc.pipelines.names import safe_name
from labrack_shared import (
    Conflict,
    Entry,
    InvalidInput,
    LabFolders,
    LabrackError,
    LimitExceeded,
    NotFound,
    SessionFiles,
)
from labrack_shared.paths import LAB

MAX_LINKS = 100_000
START_AGAIN = "Start the run again, or resume it, once nothing writes there."


class LabInputs:
    """A run's inputs from lab folders. Nothing is written until `stage`."""

    def __init__(self, files: SessionFiles, lab: LabFolders, folder: Path) -> None:
        self.folders, self.folder, self._files = lab, folder, files
        self.listing = LabListing(lab)
        self.has_folder = False
        self._given: dict[str, Item] = {}
        self._links: dict[str, Item] = {}
        self._made_folders: dict[str, Item] = {}
        self._sheets: dict[str, tuple[Entry, str]] = {}

    @property
    def version(self) -> str | None:
        """Of them all. None if there are none."""
        versions = sorted((path, item.version) for path, item in self._given.items())
        return hashlib.sha256(repr(versions).encode()).hexdigest() if versions else None

    def staged(self, path: str, keep: str = "") -> str:
        return f"{self.folder}{safe_name(path.removeprefix(LAB), keep)}"

    def as_lab_path(self, text: str) -> str:
        """A sheet on the lab's disk often names its files by where they are there."""
        places = [*self.folders.configured.items(), *self.folders.roots.items()]
        return lab_path(Path(_without_climbs(text)), places) or text

    def add_sheet(self, entry: Entry, content: str) -> None:
        self._sheets[self.staged(entry.path)] = entry, content
        self.listing.used.add(self.as_lab_path(str(self.folders.on_disk(entry.path))).split("/")[2])

    def add_file(self, path: str) -> None:
        self._given[path] = item = self.listing.item(path)
        self._link(self.staged(path), item)

    def add_folder(self, path: str) -> str:
        """A small folder is made anew, with a link for each file. A large one is linked whole, or
        in as few parts as what must be left out of it allows."""
        if path == LAB:
            raise InvalidInput(f"{LAB} only lists the lab folders.", "Give one of them.")
        self._given[path] = top = self._given.get(path) or self.listing.item(path)
        if not top.files:
            raise NotFound(f"There is no file at {path!r}.", "file_list shows what it holds.")
        self.has_folder, is_large = True, top.files > FEW_FILES
        # Nextflow's cache knows a folder by its path and its own time, which a link cannot set. And
        # under a name of its own, no other input is staged below the link, inside the lab folder.
        base = f"{LAB}/+{top.version[:16]}" if is_large else LAB
        for item, is_link in _parts(top, is_large):
            staged = self.staged(base + item.path.removeprefix(LAB))
            if not is_link:
                self._made_folders[staged] = item
                continue
            self._link(staged, item)
            if not is_large:
                self._files.stat(item.path)  # For the history.
        if is_large and self._files.watcher:
            self._files.watcher.examined(self.folders.whole(path))
        return self.staged(base + path.removeprefix(LAB))

    def stage(self) -> None:
        parents = map(os.path.dirname, (*self._links, *self._sheets))
        for folder in {*self._made_folders, *parents}:
            os.makedirs(folder, exist_ok=True)
        for staged, (entry, content) in self._sheets.items():
            Path(staged).write_text(content, "utf-8")
            os.utime(staged, (entry.modified, entry.modified))
        for staged in self._links.keys() - self._sheets.keys():
            os.symlink(self._links[staged].real, staged)
        for staged, item in self._made_folders.items():
            os.utime(staged, (item.modified, item.modified))

    def require_unchanged(self) -> None:
        """After the run. A result from a file that was being written would be wrong."""
        listing = LabListing(self.folders)
        for item in self._links.values():
            with suppress(LabrackError):
                if listing.item(item.path).version == item.version:
                    continue
            raise Conflict(f"{item.path!r} was changed during the run.", START_AGAIN)

    def _link(self, staged: str, item: Item) -> None:
        self._links[staged] = item
        if len(self._links) > MAX_LINKS:
            raise LimitExceeded(f"A run links at most {MAX_LINKS} lab files one by one.")


def _without_climbs(path: str) -> str:
    """As on the disk, where `..` leaves the folder that a link leads to."""
    before, climbs, after = path.rpartition("/../")
    return os.path.normpath(f"{os.path.realpath(f'{before}/..')}/{after}" if climbs else path)


def _parts(item: Item, link_folders: bool) -> Iterator[tuple[Item, bool]]:
    """Each with whether it is to be a link, or else a folder of the run's own."""
    is_link = item.content is None or (link_folders and item.is_whole)
    yield item, is_link
    for inner in () if is_link else item.content or ():
        yield from _parts(inner, link_folders)
