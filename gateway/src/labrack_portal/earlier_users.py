"""Making the users of an earlier release known, so that sessions can be shared with them."""

import logging
from dataclasses import replace
from pathlib import Path

from labrack_portal.audit_search import latest_names
from labrack_shared import LabrackError
from labrack_shared.workspace.workspaces import Workspaces

log = logging.getLogger(__name__)


def note_earlier_users(workspaces: Workspaces, audit_folder: Path) -> None:
    """Those who own a session and have no record. Their next request adds their groups."""
    people, names = workspaces.people, None
    for user_id in workspaces.user_ids():
        try:
            sessions = () if people.get(user_id) else workspaces.sessions_of(user_id)
            if owner := next(filter(None, (session.owner for session in sessions)), None):
                names = latest_names(audit_folder) if names is None else names
                if not people.get(user_id):  # They may have come while the audit was read.
                    people.note(replace(owner, name=names.get(user_id, "")))
        except (OSError, ValueError, KeyError, LabrackError) as error:
            log.error("The user %s must log in before being made a member: %r", user_id, error)
