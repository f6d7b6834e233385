"""The tool that lists and searches sessions."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import Field

from labrack_shared.call import Call
from labrack_shared.formatting import shorten, timestamp, to_json_value, without_empty
from labrack_shared.paths import is_hidden
from labrack_shared.results import Rows, first_rows
from labrack_shared.serving.common_tools.members import members_of
from labrack_shared.spelling import folded, letters_of
from labrack_shared.tools import Toolset
from labrack_shared.workspace.file_totals import totals_of
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.sharing import Visible
from labrack_shared.workspace.stored_files import files_at
from labrack_shared.workspace.workspaces import Workspaces

mcp = Toolset()

MATCHES_SHOWN, MEMBERS_SHOWN = 10, 10
PATH_LENGTH = 200


# As a job, its reply would be shown to the members of the current session.
@mcp.tool(read_only=True, becomes_job=False, needs_session=False)
def session_list(
    call: Call,
    workspaces: Workspaces,
    query: Annotated[str, Field(max_length=200)] = "",
    offset: Annotated[int, Field(ge=0)] = 0,
) -> dict[str, Any]:
    """List your sessions and those shared with you, latest first, and your disk use.

    A session is a private workspace of files, jobs and interpreters. Pass `session` to any tool to
    work in one; a new name starts a new one.

    Args:
        query: Words to find in sessions' names, descriptions and file names; or a glob, as *.bam.
    """
    caller, words = call.caller, folded(query).split()
    visible = workspaces.visible_to(caller)
    if call.token.one_session:
        visible = [v for v in visible if v.role == "owner" or _may_look_into(call, v.session)]
    visible.sort(key=lambda each: each.session.last_used, reverse=True)
    found = list(_search(call, visible, words)) if words else [(each, []) for each in visible]
    rows = (_describe(call, workspaces, *each) for each in found[offset:])
    quota, store = workspaces.quota(caller.user_id), workspaces.versions_of(caller.user_id)
    reply: dict[str, Any] = {
        "current": caller.session_id,
        "used_bytes": quota.used(),
        "quota_bytes": quota.limit,
        "versions_bytes": store.used,
        "versions_allowance_bytes": store.limits.allowance,
        "total": len(found),
        "sessions": Rows(rows, offset=offset, total=len(found)),
    }
    deleted = [
        {"session_id": each.session.name, "deleted_at": timestamp(each.deleted_at)}
        for each in workspaces.deleted_sessions_of(caller.user_id)
        if all(_has(each.session.name or "", word) for word in words)
    ]
    if deleted and not offset:
        reply["deleted_sessions"] = first_rows("deleted_sessions", deleted)
    return reply


def _may_look_into(call: Call, session: Session) -> bool:
    """Code and worker tokens learn only the names of their user's other sessions."""
    return not call.token.one_session or session.id == call.workspace.viewed.id


def _search(
    call: Call, visible: Sequence[Visible], words: Sequence[str]
) -> Iterator[tuple[Visible, list[str]]]:
    """The sessions that have each word in their name, their description or one file's path."""
    for each in visible:
        call.raise_if_cancelled()
        session = each.session
        looks_inside = _may_look_into(call, session)
        texts = (each.name, session.description if looks_inside else "")
        left = [word for word in words if not any(_has(text, word) for text in texts)]
        paths = files_at(session.files.root, "")[0] if looks_inside else []
        matches = [path for path in paths if all(_has(path, word) for word in left or words)]
        if matches or not left:
            yield each, sorted(matches, key=lambda path: (is_hidden(path), path))


def _has(text: str, word: str) -> bool:
    """Case and punctuation do not count, so `rnaseq` finds `RNA-seq`."""
    text = folded(text)
    if re.search(r"[*?]", word):
        return fnmatchcase(text, word) or fnmatchcase(os.path.basename(text), word)
    if word.startswith("."):  # An ending, such as .R
        return re.search(rf"{re.escape(word)}\b", text) is not None
    return letters_of(word) in letters_of(text) or word in text


def _describe(
    call: Call, workspaces: Workspaces, visible: Visible, matches: list[str]
) -> dict[str, Any]:
    session = visible.session
    row: dict[str, Any] = {"session_id": visible.name, "mcp_session_id": session.id}
    row |= {"open": session.marker.exists, "last_used": timestamp(session.last_used)}
    if not _may_look_into(call, session):
        return row
    totals = totals_of(session.files.root)
    members, is_own = members_of(workspaces, session), visible.role == "owner"
    details = {
        "role": visible.role,
        "owner": None if is_own else workspaces.people.name_of(session.user_id),
        "description": session.description,
        "file_count": totals.files,
        "size_bytes": totals.size,
        "latest_files": _names(totals.latest),
        "folder_on_disk": call.workspace.folder_on_disk(session),
        "address": workspaces.sharing.address_of(session) if is_own and members else None,
        "members": members[:MEMBERS_SHOWN],
        "more_members": len(members[MEMBERS_SHOWN:]) or None,
        "matching_files": _names(matches[:MATCHES_SHOWN]),
        "more_matching_files": len(matches[MATCHES_SHOWN:]) or None,
    }
    return row | without_empty(details)


def _names(paths: Sequence[str]) -> list[str]:
    return [shorten(to_json_value(path), PATH_LENGTH) for path in paths]
