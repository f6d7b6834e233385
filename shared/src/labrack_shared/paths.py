"""The paths that users give, which are relative to their session."""

import posixpath

from labrack_shared.errors import InvalidInput, OutsideSession

SANDBOX_MOUNT = "/session"
"""Where sandboxed code sees the session's files. Paths copied from its output start so."""
MAX_DEPTH = 64
MAX_NAME_BYTES = 255
MAX_PATH_LENGTH = 2048


class StoredPath(str):
    """A path as it was on the disk, where code can make names that a user may not give."""


def split_path(path: str) -> list[str]:
    """The parts of a user's path; none for the session's folder itself."""
    if len(path) > MAX_PATH_LENGTH or path.count("/") > MAX_DEPTH:
        raise InvalidInput(f"A path has at most {MAX_PATH_LENGTH} characters in {MAX_DEPTH} parts.")
    has_control = any(c < " " or c == "\x7f" or "\ud800" <= c <= "\udfff" for c in path)
    if has_control and not isinstance(path, StoredPath):
        raise InvalidInput(f"The path {path!a} holds a control character.")
    relative = path
    if f"{path}/".startswith(f"{SANDBOX_MOUNT}/"):
        relative = "." + path.removeprefix(SANDBOX_MOUNT)
    parts = posixpath.normpath(relative).split("/")
    if parts[0] in ("", ".."):
        raise OutsideSession(f"The path {path!r} leaves the session.")
    if any(len(part.encode(errors="surrogateescape")) > MAX_NAME_BYTES for part in parts):
        raise InvalidInput(f"A file's name has at most {MAX_NAME_BYTES} bytes.")
    return [] if parts == ["."] else parts


def normal_path(path: str) -> str:
    """The one spelling of a path that replies use."""
    return "/".join(split_path(path))


def is_hidden(path: str) -> bool:
    """Such files go last in a list, or a workflow's records in .snakemake would fill it."""
    return "/." in f"/{path}"
