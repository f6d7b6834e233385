"""The paths that users give: relative to their session, or in one of three places outside it."""

import posixpath

from labrack_shared.errors import InvalidInput, OutsideSession

SANDBOX_MOUNT = "/session"
"""Where sandboxed code sees the session's files. Paths copied from its output start so."""
LAB = "/lab"
"""`/lab/NAME` is a lab folder."""
OWN = "/own"
"""To a reader of a shared session, the session of their own that takes their results."""
SESSIONS = "/sessions"
"""`/sessions/NAME` is how a history names another session, from which it has inputs."""
MAX_DEPTH = 64
MAX_NAME_BYTES = 255
MAX_PATH_LENGTH = 2048


class StoredPath(str):
    """A path as it was on the disk, where code can make names that a user may not give."""


def split_path(path: str) -> list[str]:
    """The parts of a path in the session; none for the session's folder itself."""
    mount, parts = split_mount(path)
    if mount:
        raise leaves_session(path)
    return parts


def split_mount(path: str) -> tuple[str, list[str]]:
    """`LAB`, `OWN`, `SESSIONS` or "" for the session, and the parts of the path below that."""
    if len(path) > MAX_PATH_LENGTH or path.count("/") > MAX_DEPTH:
        raise InvalidInput(f"A path has at most {MAX_PATH_LENGTH} characters in {MAX_DEPTH} parts.")
    has_control = any(c < " " or c == "\x7f" or "\ud800" <= c <= "\udfff" for c in path)
    if has_control and not isinstance(path, StoredPath):
        raise InvalidInput(f"The path {path!a} holds a control character.")
    relative = path
    if f"{path}/".startswith(f"{SANDBOX_MOUNT}/"):
        relative = "." + path.removeprefix(SANDBOX_MOUNT)
    mount, parts = "", posixpath.normpath(relative).split("/")
    if not parts[0] and f"/{parts[1]}" in (LAB, OWN, SESSIONS):
        mount, parts = f"/{parts[1]}", parts[2:]
        if mount == LAB and ".." in path.split("/"):
            message = f"{path!r} has two readings, since .. may come after a link."
            raise InvalidInput(message, "Give a path that has no `..`.")
    elif parts[0] in ("", ".."):
        raise leaves_session(path)
    if any(len(part.encode(errors="surrogateescape")) > MAX_NAME_BYTES for part in parts):
        raise InvalidInput(f"A file's name has at most {MAX_NAME_BYTES} bytes.")
    return mount, [] if parts == ["."] else parts


def normal_path(path: str) -> str:
    """The one spelling of a path that replies use. It starts with / if it `is_outside`."""
    mount, parts = split_mount(path)
    return "/".join([mount, *parts] if mount else parts)


def is_outside(path: str) -> bool:
    """Whether a path in its normal spelling is no file of the session, as a lab folder's is not."""
    return path.startswith("/")


def other_session(name: str) -> str:
    """The folder under which a history names the files of the session with this name."""
    part = name.replace("/", ":") if name.strip(".") else f"_{name}"
    return f"{SESSIONS}/{part.encode()[:MAX_NAME_BYTES].decode(errors='ignore')}"


def in_lab(path: str) -> bool:
    """For a path in its normal spelling."""
    return path.startswith(f"{LAB}/")


def in_other_session(path: str) -> bool:
    """For a path in a history."""
    return path.startswith(f"{SESSIONS}/")


def leaves_session(path: str) -> OutsideSession:
    return OutsideSession(f"The path {path!r} leaves the session.")


def is_hidden(path: str) -> bool:
    """Such files go last in a list, or a workflow's records in .snakemake would fill it."""
    return "/." in f"/{path}"
