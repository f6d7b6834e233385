"""Where a box has its user's lab folders, so that the links in them lead where they do on the host.

Each is mounted at `/lab/NAME`, and at its path on the host for absolute links. A relative link that
climbs out of `/lab/NAME` arrives in `/lab` or `/`, so the name that it asks for there is made to
lead to the host's path. All of this blocks, for as long as a network disk does.
"""

import os
from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from labrack_shared.boxes.backends.contract import Mount
from labrack_shared.paths import LAB, OWN, SANDBOX_MOUNT
from labrack_shared.workspace.environments import MOUNT
from labrack_shared.workspace.lab_folders import LabFolders

RESERVED = [*map(Path, (SANDBOX_MOUNT, OWN, MOUNT, "/proc", "/sys", "/tmp/.labrack"))]
"""No lab folder is mounted at, above or below these."""
SYSTEM = [
    *map(Path, ("/etc/fonts", "/var/cache", "/usr/bin", "/usr/lib", "/usr/share")),
    *map(Path, ("/usr/local/bin", "/usr/local/lib", "/bin", "/sbin", "/lib", "/lib64")),
]
MADE = [Path(LAB), Path("/dev/shm")]
"""Nor at or above these two lists, of which only the second may hold a link."""
IMAGE_FOLDERS = [Path("/", name) for name in ("home", "media", "mnt", "opt", "root", "run", "srv")]
"""An image has these, so no link can take their place."""
SEARCHED_ENTRIES, SEARCHED_FOLDERS = 20_000, 500
"""How much of a folder is searched for links that climb out of it, from its top down."""


class LabMounts:
    def __init__(self, lab: LabFolders, others: Sequence[Mount], makes_links: bool) -> None:
        """`others` are the box's other mounts. Without `makes_links`, mounts stand for links."""
        self._lab, self._others, self._makes_links = lab, others, makes_links
        self._roots = {
            Path(LAB, name): root for name, root in lab.roots.items() if _can_mount(root, lab)
        }
        self.missing = [path for path in lab.paths if Path(path) not in self._roots]
        self.links: dict[Path, Path] = {}
        self._places = {at: (root, at) for at, root in self._roots.items()}
        """By the place of each mount: its source, and what tools call that."""
        for at, root in self._roots.items():
            if self._is_free(root):
                self._places.setdefault(root, (root, at))
        self._mount_through_masks()
        for at, root in self._roots.items():
            if self._can_link(configured := lab.configured[at.name]):
                self._link(configured, root)
        for at, root in self._roots.items():
            self._keep_climbs(at, root)

    @property
    def mounts(self) -> list[Mount]:
        return [Mount(source, at) for at, (source, _) in self._places.items()]

    def for_supervisor(self, programs: Iterable[Mount]) -> dict[str, tuple[str, str] | None]:
        """A Python that is installed in a lab folder is no input, so it is listed as None."""
        inside = (mount.target for mount in programs if self._holder_of(mount.target))
        places = {str(at): (str(source), str(name)) for at, (source, name) in self._places.items()}
        return {**dict.fromkeys(map(str, inside)), **places}

    def _mount_through_masks(self) -> None:
        """A folder of the user's may lie in a hidden one, which lies in another of theirs."""
        for at, outer in self._roots.items():
            for inner in self._roots.values():
                hidden = (h for h in self._lab.hidden if h.is_relative_to(outer))
                if inner.is_relative_to(outer) and any(map(inner.is_relative_to, hidden)):
                    place = at / inner.relative_to(outer)
                    self._places[place] = inner, place

    def _keep_climbs(self, at: Path, root: Path) -> None:
        found, is_whole = _climbs_from(root)
        # A name in /lab is listed, so it is made only where a link needs it, or may.
        others = (other for other in self._roots.values() if not other.is_relative_to(root))
        likely = {Path(os.path.relpath(other, root)) for other in others}
        for climb in sorted(found) + sorted(likely - found):
            ups = climb.parts.count("..")
            if ups == len(climb.parts) or (ups == 1 and is_whole and climb not in found):
                continue
            arrives, meant = (Path(os.path.normpath(start / climb)) for start in (at, root))
            if self._on_host(arrives) == meant:
                continue
            first = Path(*climb.parts[: ups + 1])
            place, to = (Path(os.path.normpath(start / first)) for start in (at, root))
            is_readable = self._lab.may_read(Path(os.path.realpath(meant)))
            if self._can_link(place) and place not in IMAGE_FOLDERS:
                if is_readable:
                    self._link(place, to)
            elif climb in found and (is_readable or self._holder_of(arrives)):
                self._make_link_of(at, root)  # The name is taken, so nothing else would be right.

    def _make_link_of(self, at: Path, root: Path) -> None:
        if self._makes_links and root in self._places and at != root:
            self._places = {p: v for p, v in self._places.items() if not p.is_relative_to(at)}
            self.links[at] = root

    def _link(self, place: Path, to: Path) -> None:
        if self._makes_links:
            self.links[place] = to
            return
        for at, known in list(self._places.items()):
            if at.is_relative_to(to):
                self._places[place / at.relative_to(to)] = known
        if (holder := self._holder_of(to)) and place not in self._places and os.path.isdir(to):
            source, name = (path / to.relative_to(holder) for path in self._places[holder])
            if self._lab.may_read(source := Path(os.path.realpath(source))):
                self._places[place] = source, name

    def _on_host(self, path: Path) -> Path | None:
        for place, to in self.links.items():
            if path.is_relative_to(place):
                return to / path.relative_to(place)
        holder = self._holder_of(path)
        return holder and self._places[holder][0] / path.relative_to(holder)

    def _holder_of(self, path: Path) -> Path | None:
        return next((at for at in (path, *path.parents) if at in self._places), None)

    def _is_free(self, path: Path) -> bool:
        """Whether a mount there would leave the box all that it has of its own."""
        is_above = any(own.is_relative_to(path) for own in (*RESERVED, *SYSTEM, *MADE))
        return not is_above and not any(map(path.is_relative_to, (*RESERVED, *self._roots)))

    def _can_link(self, path: Path) -> bool:
        used = (*self._places, *self.links, *SYSTEM, *(m.target for m in self._others))
        overlaps = (path.is_relative_to(other) or other.is_relative_to(path) for other in used)
        return self._is_free(path) and not any(overlaps)


def state_of(lab: LabFolders) -> Hashable:
    """A box that was started with another value has mounts that are no longer right."""
    return tuple(lab.roots.items()), tuple(_hidden_in(root, lab) for root in lab.roots.values())


def _hidden_in(root: Path, lab: LabFolders) -> frozenset[tuple[Path, int | None]]:
    """Each with its inode, since a mask stays with that. None: it cannot be examined."""
    found: dict[Path, int | None] = {}
    for path in (path for path in lab.hidden if path.is_relative_to(root)):
        try:
            found[path] = path.stat().st_ino
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            found[path] = None
    return frozenset(found.items())


def _can_mount(root: Path, lab: LabFolders) -> bool:
    """On a network disk, root may be unable to mask a folder that a box's user could enter."""
    can_mask = os.geteuid() != 0 or all(inode is not None for _, inode in _hidden_in(root, lab))
    return os.path.isdir(root) and can_mask


def _climbs_from(root: Path) -> tuple[set[Path], bool]:
    """Where links that climb out of a folder lead, relative to it; and whether those are all."""
    climbs, waiting, entries = set[Path](), deque([""]), 0
    for _ in range(SEARCHED_FOLDERS):
        folder = waiting.popleft()
        with suppress(OSError), os.scandir(root / folder) as listing:
            for entry in listing:
                if (entries := entries + 1) > SEARCHED_ENTRIES:
                    return climbs, False
                if entry.is_symlink():
                    to = os.path.normpath(os.path.join(folder, os.readlink(entry)))
                    climbs.update([Path(to)] if to.startswith("../") else [])
                elif entry.is_dir():
                    waiting.append(os.path.join(folder, entry.name))
        if not waiting:
            return climbs, True
    return climbs, False
