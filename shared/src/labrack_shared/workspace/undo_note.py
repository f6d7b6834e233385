"""What a reply says about the files that its call replaced or deleted."""

from collections.abc import Mapping, Sequence

from labrack_shared.formatting import first_few, shorten, to_json_value
from labrack_shared.paths import is_hidden
from labrack_shared.workspace.changes import Content
from labrack_shared.workspace.deleted_sessions import DeletedSession
from labrack_shared.workspace.steps import FileState
from labrack_shared.workspace.version_store import VersionStore

NAMED_FILES = 3
NAME_LENGTH = 80


def undo_note(
    contents: Mapping[str, Content],
    outputs: Mapping[str, FileState],
    deleted: Sequence[str],
    unkept: list[str],
    store: VersionStore,
) -> str:
    """`contents` is what the changed paths held before. Empty if none of that is gone."""
    before = {to_json_value(path): was for path, was in contents.items()}
    if not before and not unkept:
        return ""
    gone = set(deleted)
    # Renaming a file loses nothing.
    present = {(file.version, file.sha256) for file in outputs.values()}
    moved = {was.sha256 for was in before.values() if (was.version, was.sha256) in present} - {None}
    replaced = [
        path
        for path, was in before.items()
        if path in outputs and was.size and (not was.sha256 or was.sha256 != outputs[path].sha256)
    ]
    removed = [
        path
        for path, was in before.items()
        if path not in outputs and was.sha256 not in moved and _is_among(path, gone)
    ]
    hashes = ((path, before[path].sha256) for path in replaced + removed)
    lost = [path for path, sha256 in hashes if sha256 not in moved and not store.has(sha256)]
    sentences = [
        f"{verb} {_named(paths)}."
        for verb, paths in (("Replaced", replaced), ("Deleted", removed))
        if paths
    ]
    if len(lost) < len(replaced + removed):
        sentences.append(
            "file_restore(path) brings a file or a folder back; "
            f"versions are kept for {store.limits.days:g} days."
        )
    if lost := lost + to_json_value(unkept):
        sentences.append(_loss(lost))
    return " ".join(sentences)


def session_undo_note(deleted: DeletedSession | None) -> str:
    if deleted is None:
        return "Deleted the session. It could not be kept: that cannot be undone."
    days = deleted.session.store.limits.days
    note = f"Deleted the session. session_restore brings it back for {days:g} days."
    return f"{note} {_loss(lost)}" if (lost := deleted.dropped) else note


def _loss(paths: Sequence[str]) -> str:
    return f"No version of {_named(paths)} could be kept: that cannot be undone."


def _is_among(path: str, deleted: set[str]) -> bool:
    """A tool names a folder that it has deleted, and not each file in it."""
    while path and path not in deleted:
        path = path.rpartition("/")[0]
    return bool(path)


def _named(paths: Sequence[str]) -> str:
    ordered = sorted(paths, key=is_hidden)
    return first_few(ordered, NAMED_FILES, lambda path: repr(shorten(path, NAME_LENGTH)))
