"""What every server does to the data folder now and then."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from labrack_shared.storage.confine import remove_tree
from labrack_shared.storage.full_disk import unless_full
from labrack_shared.storage.usage import Usage
from labrack_shared.workspace.layout import names_in
from labrack_shared.workspace.workspaces import Workspaces

log = logging.getLogger(__name__)

SWEEP_SECONDS = 3600
ABANDONED_SCRATCH_SECONDS = 7 * 24 * 3600


class Housekeeping:
    """Its methods block."""

    def __init__(self, workspaces: Workspaces) -> None:
        self._workspaces, self._settings = workspaces, workspaces.settings
        self._data = workspaces.data

    def close_idle(self) -> None:
        """Close the sessions that have had no call and no job for `sessions.idle_seconds`."""
        workspaces, cutoff = self._workspaces, time.time() - self._settings.sessions.idle_seconds
        for name in names_in(self._data.open_sessions):
            marker = self._data.open_sessions / name
            with suppress(FileNotFoundError):
                if marker.stat().st_mtime >= cutoff:
                    continue
                session = workspaces.by_id(name)
                if session and session.last_used >= cutoff:
                    continue
                if session is None:  # A member's marker.
                    marker.unlink()
                elif workspaces.active_jobs.unfinished(session=name):
                    session.marker.touch()
                else:
                    session.close()
        for folder in self._data.scratch.iterdir():  # What a crash has left.
            with suppress(FileNotFoundError):
                if folder.lstat().st_mtime < time.time() - ABANDONED_SCRATCH_SECONDS:
                    remove_tree(folder)

    def sweep_versions(self) -> None:
        """Remove the versions and deleted sessions that are too old, unless that was just done."""
        interval = min(SWEEP_SECONDS, self._settings.versions.days * 24 * 3600 / 2)
        for user_id in self._workspaces.user_ids():
            retention = self._workspaces.retention_of(user_id)
            if retention.store.is_due(interval):
                for session in self._workspaces.sessions_of(user_id):
                    session.remove_abandoned_copies()
                retention.read_ahead()
                with unless_full(), retention.store.locked():
                    retention.sweep()

    def reconcile_usage(self) -> None:
        """Measure the sessions that have changed."""
        self._for_each(names_in(self._data.unmeasured), Usage.reconcile)

    def audit_usage(self) -> None:
        """Measure all sessions of the users for whom that has not been done for a day."""
        self._for_each(self._workspaces.user_ids(), Usage.audit)

    def _for_each(self, user_ids: Iterable[str], work: Callable[[Usage], None]) -> None:
        for user_id in user_ids:
            try:
                work(self._workspaces.quota(user_id).usage)
            except OSError:  # The other users' figures must still heal.
                log.exception("The files of user %s could not be measured", user_id)
