"""Deleting sessions, bringing them back, and purging what is kept. All of it blocks."""

from contextlib import suppress
from dataclasses import replace

from labrack_shared.errors import NotFound
from labrack_shared.files import require_in_session
from labrack_shared.identity import Caller
from labrack_shared.paths import normal_path
from labrack_shared.storage.confine import remove_tree
from labrack_shared.storage.full_disk import unless_full
from labrack_shared.workspace.deleted_sessions import DeletedSession, names_for
from labrack_shared.workspace.hashes import Hashes
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.stored_files import files_at, open_each
from labrack_shared.workspace.workspaces import Workspaces, results_name


def require_room(workspaces: Workspaces, session: Session) -> None:
    """Refuse as `delete_session` would, before the session's work is stopped for nothing."""
    if workspaces.settings.versions.allowance and not session.is_empty:
        retention = workspaces.retention_of(session.user_id)
        with retention.store.locked():
            retention.require_room(session)


def delete_session(workspaces: Workspaces, session: Session) -> DeletedSession | None:
    """Take a session away, with its files. Gives what can be brought back, if anything can."""
    retention = workspaces.retention_of(session.user_id)
    with retention.store.locked():  # Or its first file could arrive after this test.
        if session.is_empty:
            _require_not_deleted(session)
            _remove(workspaces, session)
            return None
    if workspaces.settings.versions.allowance:
        workspaces.unaudited_jobs.keep_outcomes(session.id)
        session.close()
        session.remove_work_folders()
        with retention.store.locked():
            _require_not_deleted(session)
            if (left_out := retention.admit(session)) is not None:
                name = DeletedSession.new_name(session)
                deleted = workspaces.deleted_session(session.user_id, name)
                deleted.take(session)
                deleted.drop(left_out)
                workspaces.unregister(session)
                return deleted
    _require_not_deleted(session)
    purge_session(workspaces, session)
    return None


def restore_session(workspaces: Workspaces, caller: Caller, deleted: DeletedSession) -> str:
    """Bring one of the caller's deleted sessions back. Gives its name, which may be new."""
    retention = workspaces.retention_of(caller.user_id)
    with retention.store.locked():
        if (name := deleted.session.name) is None:
            raise NotFound("That session is no longer among the deleted ones.")
        deleted.session.require_settled()
        deleted.session.files.quota.charge(deleted.size)
        for free in names_for(name):
            owner = replace(caller, session_id=free, membership=None)
            if (session := workspaces.session_of(owner.user_id, owner.mcp_session_id)).is_empty:
                break
        if not session.exists:
            workspaces.register(session)
        session.remove()
        deleted.session.members.clear()  # Who had it then may be somebody else by now.
        deleted.give_back(session)
        session.create(owner, renew=True)
        retention.sweep()
    return owner.session_id


def purge_path(workspaces: Workspaces, caller: Caller, path: str, *, delete: bool = False) -> None:
    """Remove for good the earlier versions of a file, or of all in a folder. No tool does this.

    Args:
        delete: Also delete the file or folder itself, if it is there.
    """
    require_in_session(path)
    path, retention = normal_path(path), workspaces.retention_of(caller.user_id)
    arguments = {"path": path}
    workspace = workspaces.open(
        caller, "write", tool="file_delete", arguments=arguments, create=False
    )
    workspace.require("owner")
    session = workspace.session
    root, hashes = session.files.root, Hashes(session)
    going = open_each(root, files_at(root, path)[0] if delete else ())
    present = [file.content(hashes) for file in going]
    if delete and workspace.files.exists(path):
        workspace.step.changer.keeps_versions = False
        workspace.files.delete(path)
        workspace.step.finish()
    with retention.store.locked():
        purge = session.changes.purge_of(path, present)
        retention.sweep({session.id: purge})  # First, since the disk may be full.
        if session.changes.end:
            with unless_full():
                session.changes.append(purge)
    session.remove_temporary(even_if_open=True)  # A cache can hold a file's content.
    _remove_copies_elsewhere(workspaces, session)


def purge_session(workspaces: Workspaces, wanted: Session | DeletedSession) -> None:
    """Remove a session for good, with its files and their versions."""
    session = wanted if isinstance(wanted, Session) else wanted.session
    _remove_copies_elsewhere(workspaces, session)
    if wanted is session:
        _remove(workspaces, session)
    else:
        wanted.remove()
    retention = workspaces.retention_of(session.user_id)
    with unless_full(), retention.store.locked():
        retention.sweep()


def delete_user(workspaces: Workspaces, user_id: str) -> None:
    """Remove all that is stored for a user, for good."""
    for session in workspaces.sessions_of(user_id):
        _remove(workspaces, session)
    workspaces.sharing.remove_member(user_id)
    workspaces.people.forget(user_id)
    for folder in (workspaces.data.deleted_sessions, workspaces.data.versions):
        remove_tree(folder / user_id)
    workspaces.quota(user_id).usage.remove()
    with suppress(OSError):  # A call that was under way may have begun a session.
        (workspaces.data.users / user_id).rmdir()


def _remove(workspaces: Workspaces, session: Session) -> None:
    workspaces.unaudited_jobs.keep_outcomes(session.id)
    session.remove()
    workspaces.unregister(session)


def _remove_copies_elsewhere(workspaces: Workspaces, session: Session) -> None:
    """For a purge: its readers' caches, and what a killed move has left in another session."""
    for sibling in workspaces.sessions_of(session.user_id):
        sibling.remove_abandoned_copies()
    name = results_name(workspaces.sharing.address_of(session))
    for person in workspaces.people.all():
        if results := workspaces.by_id(replace(person.caller, session_id=name).mcp_session_id):
            results.remove_temporary(even_if_open=True)


def _require_not_deleted(session: Session) -> None:
    if session.was_deleted:
        advice = "session_list shows whether it can be brought back."
        raise NotFound("Another call has just deleted the session.", advice)
