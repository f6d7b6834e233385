"""How many files a session has, how large they are, and which are the latest."""

import heapq
import stat
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from labrack_shared.errors import LabrackError
from labrack_shared.paths import MAX_DEPTH, is_hidden
from labrack_shared.storage.confine import open_folder
from labrack_shared.storage.listings import Listing, Listings
from labrack_shared.workspace.stored_files import status_of_each

LATEST = 3


class Totals(NamedTuple):
    files: int = 0
    size: int = 0
    ranked: tuple[tuple[bool, int, str], ...] = ()

    @property
    def latest(self) -> list[str]:
        """Hidden files come last."""
        return [path for _, _, path in self.ranked]


_listings = Listings(of_contents=True)
_totals = WeakKeyDictionary[Listing, Totals]()


def totals_of(root: Path) -> Totals:
    """In a large session, only the folders in which something has changed are examined."""
    try:
        with open_folder(root, []) as folder:
            return _totals_of(root, _listings.of(folder, "", _is_within_reach), "")
    except LabrackError:
        return Totals()


def _is_within_reach(path: str) -> bool:
    return path.count("/") < MAX_DEPTH


def _totals_of(root: Path, listing: Listing, prefix: str) -> Totals:
    if (known := _totals.get(listing)) is not None:
        return known
    paths = (prefix + name for name in listing.names if name not in listing.folders)
    own = [(path, s) for path, s in status_of_each(root, paths) if stat.S_ISREG(s.st_mode)]
    below = [_totals_of(root, inner, f"{prefix}{name}/") for name, inner in listing.below.items()]
    ranked = [(is_hidden(path), -status.st_mtime_ns, path) for path, status in own]
    ranked += (file for each in below for file in each.ranked)
    _totals[listing] = totals = Totals(
        len(own) + sum(each.files for each in below),
        sum(status.st_size for _, status in own) + sum(each.size for each in below),
        tuple(heapq.nsmallest(LATEST, ranked)),
    )
    return totals
