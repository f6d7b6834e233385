"""Which files a copy takes, and where each goes. Nothing is changed here."""

import posixpath
import stat
from collections.abc import Callable
from dataclasses import dataclass, field

from labrack_shared.entries import Entry
from labrack_shared.errors import Conflict, InvalidInput, LabrackError, LimitExceeded, NotFound
from labrack_shared.files import SessionFiles
from labrack_shared.formatting import to_json_value
from labrack_shared.paths import StoredPath, split_path
from labrack_shared.workspace.changes import is_within
from labrack_shared.workspace.stored_files import status_of_each

MAX_ENTRIES = 200_000
NOT_COPIED = {
    "link": "It is a link that labrack does not follow: in a session, dangling, or out of reach.",
    "special": "It is a pipe, a socket or a device.",
    "unreadable": "The disk's permissions keep labrack from reading it.",
}


@dataclass
class Plan:
    source: str
    target: str
    files: list[Entry] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    """Each before those in it."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Paths at the source, each with the reason."""

    def target_of(self, path: str) -> str:
        below = path.removeprefix(self.source).lstrip("/")
        return "/".join(filter(None, (self.target, below)))


def target_path(files: SessionFiles, source: str, to: str, *, into: bool) -> str:
    """Where the source goes. As for `cp`, that is inside `to` if `to` is a folder."""
    try:
        kind = files.stat(to).kind
    except NotFound:
        kind = None
    if into and kind not in (None, "folder"):
        raise InvalidInput(f"{to!r} is a file, not a folder.")
    is_inside = into or kind == "folder"
    return posixpath.join(to, posixpath.basename(source)).strip("/") if is_inside else to


def make_plan(files: SessionFiles, top: Entry, target: str, check: Callable[[], None]) -> Plan:
    """`check` raises if the work must stop."""
    plan = Plan(top.path, target)
    waiting: list[tuple[Entry, tuple[int, ...]]] = [(top, ())]
    while waiting:
        check()
        entry, above = waiting.pop()
        try:
            split_path(StoredPath(plan.target_of(entry.path)))
            if entry.kind == "file":
                plan.files.append(entry)
            elif entry.kind != "folder":
                raise InvalidInput(NOT_COPIED[entry.kind])
            elif entry.version[0] in above:
                raise InvalidInput("It is a link to a folder that it is in.")
            else:
                inside = files.entries(StoredPath(entry.path), MAX_ENTRIES + 1)
                plan.folders.append(entry.path)
                waiting += [(each, (*above, entry.version[0])) for each in reversed(inside)]
        except LabrackError as error:
            if entry is top:
                raise type(error)(f"{top.path!r} cannot be copied. {error.message}") from None
            plan.skipped[entry.path] = error.message
        if len(plan.files) + len(plan.folders) + len(waiting) > MAX_ENTRIES:
            message = f"{top.path or '.'!r} holds more than {MAX_ENTRIES:,} files and folders."
            raise LimitExceeded(message, "Copy one folder in it at a time.")
    return plan


def require_apart(plan: Plan, top: Entry, files: SessionFiles) -> None:
    """Within one session, nothing may be written where it is read."""
    source = plan.source or "."
    # Not only by name, since the disk may ignore case.
    is_same = files.exists(plan.target) and files.stat(plan.target).version == top.version
    if is_same or plan.source == plan.target:
        raise InvalidInput(f"{source!r} would be copied onto itself.", "Give another `to`.")
    if plan.folders and is_within(plan.target, plan.source):
        raise InvalidInput(f"{source!r} would be copied into itself.", "Give another `to`.")
    for path in (*plan.folders, *(entry.path for entry in plan.files)):
        if is_within(plan.target_of(path), plan.source):
            message = f"{to_json_value(path)!r} would be copied into {source!r} itself."
            raise InvalidInput(message, "Give another `to`.")


def require_free(plan: Plan, files: SessionFiles) -> None:
    """At the target only a file is replaced, and only by a file."""
    files.exists(StoredPath(plan.target))  # It raises if a file stands for one of its folders.
    wanted = {plan.target_of(path): stat.S_IFDIR for path in plan.folders}
    wanted |= {plan.target_of(entry.path): stat.S_IFREG for entry in plan.files}
    for path, status in status_of_each(files.root, filter(None, wanted)):
        if stat.S_IFMT(status.st_mode) != wanted[path]:
            kind = "folder" if wanted[path] == stat.S_IFDIR else "file"
            message = f"{to_json_value(path)!r} exists at the target, and is no {kind}."
            raise Conflict(message, "Delete it first, or give another `to`.")
