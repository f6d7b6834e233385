"""One page of a session's folder."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from labrack_shared.entries import Entry
from labrack_shared.errors import InvalidInput, LabrackError
from labrack_shared.paths import split_path
from labrack_shared.storage.confine import open_folder
from labrack_shared.storage.listings import Listings

LISTINGS = Listings()


def page_of(
    root: Path, parts: list[str], offset: int, recursive: bool, folders_first: bool
) -> tuple[Iterator[Entry], int]:
    """See `SessionFiles.page`."""
    if not parts and not root.exists():
        return iter(()), 0
    prefix = "".join(f"{part}/" for part in parts)
    with open_folder(root, parts) as folder:
        listing = LISTINGS.of(folder, prefix, _can_be_named if recursive else None)
    paths = listing.paths(prefix, offset)
    if folders_first:
        paths = (prefix + name for name in listing.folders_first[offset:])
    return _entries(root, paths), listing.total


def _can_be_named(path: str) -> bool:
    try:
        return bool(split_path(path))
    except InvalidInput:
        return False


def _entries(root: Path, paths: Iterable[str]) -> Iterator[Entry]:
    """Those that are still there."""
    for parent, inside in groupby(paths, lambda path: path[: path.rfind("/") + 1]):
        with suppress(LabrackError), open_folder(root, parent.split("/")[:-1]) as folder:
            for path in inside:
                try:
                    yield Entry.of(path, os.lstat(path[len(parent) :], dir_fd=folder))
                except (FileNotFoundError, PermissionError):
                    continue
