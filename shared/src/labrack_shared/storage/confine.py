"""Opening paths below a folder that untrusted code can change at any moment.

Each part of a path is opened relative to the one before and never through a link, so there is no
gap between a check and a use for that code to race.
"""

import errno
import os
import posixpath
import stat
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from labrack_shared.errors import InvalidInput, LabrackError, NotFound, OutsideSession

FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


@contextmanager
def open_folder(
    root: Path,
    parts: Sequence[str],
    *,
    create: bool = False,
    owner: int | None = None,
    wanted: str = "",
) -> Iterator[int]:
    """A descriptor of the folder `parts` below `root`, which is opened for the path `wanted`."""
    if any(part in ("", "..") or "/" in part for part in parts):
        raise OutsideSession(f"The path {'/'.join(parts)!r} leaves the session.")
    with translating_errors(wanted or "/".join(parts) or "."):
        folder = os.open(root, FOLDER_FLAGS)
    try:
        for depth, part in enumerate(parts, 1):
            with translating_errors("/".join(parts[:depth]), folder):
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=folder)
                        if owner is not None:
                            os.chown(part, owner, owner, dir_fd=folder, follow_symlinks=False)
                folder, parent = os.open(part, FOLDER_FLAGS, dir_fd=folder), folder
            os.close(parent)
        yield folder
    finally:
        os.close(folder)


def unlink_file(root: Path, parts: Sequence[str]) -> None:
    with open_folder(root, parts[:-1]) as folder, translating_errors("/".join(parts)):
        os.unlink(parts[-1], dir_fd=folder)


@contextmanager
def translating_errors(path: str, parent: int | None = None) -> Iterator[None]:
    """Say what the system refused about `path` in the user's terms, without the host's paths."""
    try:
        yield
    except FileNotFoundError:
        raise NotFound(
            f"There is no {path!r} in this session.", "file_list shows the session's files."
        ) from None
    except IsADirectoryError:
        raise InvalidInput(f"{path!r} is a folder, not a file.") from None
    except PermissionError:
        raise InvalidInput(
            f"The permissions of {path!r} forbid that.", "Change them back with run_python."
        ) from None
    except OSError as error:
        if error.errno not in (errno.ELOOP, errno.ENOTDIR, errno.ENXIO):
            raise
        mode = stat.S_IFREG
        with suppress(OSError):
            mode = os.lstat(posixpath.basename(path), dir_fd=parent).st_mode
        require_file(path, stat.S_IFLNK if error.errno == errno.ELOOP else mode)
        raise InvalidInput(f"{path!r} is a file, not a folder.") from None


def require_file(path: str, mode: int) -> None:
    if stat.S_ISLNK(mode):
        raise OutsideSession(
            f"{path!r} is a link, which could leave the session.", "Use the file itself, or a copy."
        )
    if not stat.S_ISREG(mode):
        kind = "a folder" if stat.S_ISDIR(mode) else "a pipe or a socket"
        raise InvalidInput(f"{path!r} is {kind}, not a file.")


def run_system(*command: str | Path) -> subprocess.CompletedProcess[bytes]:
    """One of the system's own commands, in English, whatever PATH labrack was started with."""
    env = {"PATH": os.defpath}
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=env)


def remove_tree(path: Path) -> None:
    """Remove a folder that untrusted code filled: `rm` copes with any depth, `shutil` does not."""
    remove = ["rm", "-rf", "--", str(path)]
    if run_system(*remove).returncode:
        unlock_tree(path)
        run_system(*remove).check_returncode()


def unlock_tree(*roots: Path) -> None:
    """Give the owner back the folders that code has closed with chmod. No link is followed."""
    for root in roots:
        _unlock_below(root, root.parent)


def unlock_to_remove(root: Path, path: str) -> None:
    """Like `unlock_tree`, for the folder at a path below `root` and for the one that holds it."""
    if not os.access((root / path).parent, os.W_OK):
        unlock_folder((root / path).parent, root.parent)
    _unlock_below(root / path, root.parent)


def _unlock_below(top: Path, base: Path) -> None:
    # Opening one level may show closed folders below it.
    while sum(unlock_folder(path, base) for path in _closed_folders(top)):
        pass


def _closed_folders(root: Path) -> list[Path]:
    find = ["find", str(root), "-type", "d", "!", "-perm", "-700", "-prune", "-print0"]
    found = run_system(*find).stdout
    return [Path(os.fsdecode(path)) for path in found.split(b"\0") if path]


def unlock_folder(path: Path, base: Path) -> bool:
    """False if it is gone, or has been swapped for a link."""
    *parts, name = path.relative_to(base).parts
    try:
        with open_folder(base, parts) as parent:
            os.chmod(name, 0o755, dir_fd=parent, follow_symlinks=False)
    except (LabrackError, OSError, ValueError):  # Python reports a link here as a ValueError.
        return False
    return True
