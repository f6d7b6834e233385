"""Pointing out that a name is nearly that of a session, or a path that of a lab folder."""

import re
from typing import Any

from labrack_shared.errors import NotFound, OutsideSession
from labrack_shared.identity import ADDRESS, Caller
from labrack_shared.paths import LAB
from labrack_shared.spelling import near_miss
from labrack_shared.workspace.lab_folders import LabFolders
from labrack_shared.workspace.workspaces import Workspaces


def with_near_miss(workspaces: Workspaces, caller: Caller, reply: dict[str, Any]) -> dict[str, Any]:
    """For a call whose session did not exist. It blocks."""
    if (meant := session_meant(workspaces, caller)) is None:
        return reply
    is_made = workspaces.by_id(caller.mcp_session_id) is not None
    fact = "This made the new session" if is_made else "There is no session"
    note = f"{fact} {caller.session_id!r}. Did you mean {meant!r}?"
    if isinstance(error := reply.get("error"), dict):
        return reply | {"error": error | {"next_step": f"{note} {error['next_step']}"}}
    return reply | {"session_note": note}


def session_meant(workspaces: Workspaces, caller: Caller) -> str | None:
    """Another that they may see. A shared one is also found without its `@owner/`."""
    names = [name for name in workspaces.names_visible_to(caller) if name != caller.session_id]
    bare = {address[2]: name for name in names if (address := ADDRESS.fullmatch(name))}
    spellings = bare | {name: name for name in names}
    near = near_miss(caller.session_id, spellings)
    return near and spellings[near]


def with_lab_path(lab: LabFolders, reply: dict[str, Any]) -> dict[str, Any]:
    """For an error about a lab folder's place on the disk, or about `lab/...` with no slash."""
    error, hint = reply["error"], None
    code, message = error["code"], error["message"]
    for name, path in lab.configured.items() if code == OutsideSession.code else ():
        if f"'{path}/" in message or f"'{path}'" in message:
            hint = f"{path} is {LAB}/{name} here."
    if lab.paths and code == NotFound.code and re.search("no 'lab[/']", message):
        hint = f"A lab folder's path starts with a slash: {LAB}/NAME."
    return reply | {"error": error | {"next_step": hint}} if hint else reply
