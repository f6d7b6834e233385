"""Finding the control groups that this process is in."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PROC = Path("/proc")


class Cgroup(NamedTuple):
    folder: Path
    mount: Path
    """The highest one that can be seen from here."""
    version: int

    def with_ancestors(self) -> list[Path]:
        return [f for f in (self.folder, *self.folder.parents) if f.is_relative_to(self.mount)]


def own_cgroup(controller: str, proc: Path = PROC) -> Cgroup | None:
    """In the version 1 hierarchy of this controller, or else in that of version 2."""
    paths: dict[str, str] = {}
    with suppress(OSError):
        for row in (proc / "self/cgroup").read_text().splitlines():
            _, controllers, path = row.split(":", 2)
            paths |= dict.fromkeys(controllers.split(","), path)
        version = 1 if controller in paths else 2
        own = Path(paths.get(controller) or paths.get("", "/"))
        for row in (proc / "self/mountinfo").read_text(errors="replace").splitlines():
            fields = row.split(" ")
            kind, options = fields[-3], fields[-1].split(",")
            is_v1 = kind == "cgroup" and controller in options
            root, mount = map(_unescaped, fields[3:5])
            if (is_v1 if version == 1 else kind == "cgroup2") and own.is_relative_to(root):
                return (
                    None
                    if ".." in own.parts
                    else Cgroup(mount / own.relative_to(root), mount, version)
                )
    return None


def words_in(file: Path) -> list[str]:
    """None at all if the kernel has no such file."""
    try:
        return file.read_text().split()
    except OSError:
        return []


def _unescaped(path: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda digits: chr(int(digits[1], 8)), path))
