"""Who may do what with sessions, by the page, a route or a link: what they may do with tools."""

from dataclasses import replace

from labrack_gateway.principal import Principal
from labrack_gateway.services import GatewayServices
from labrack_shared.errors import Forbidden, Unavailable
from labrack_shared.identity import Role

ACTIONS = {
    "list sessions": ("session_list",),
    "export sessions": ("session_export",),
    "describe sessions": ("session_describe",),
    "share sessions": ("session_share",),
    "close sessions": ("session_close",),
    "delete sessions": ("session_close",),
    "restore sessions": ("session_restore",),
    "purge sessions": ("session_close",),
    "list files": ("file_list",),
    "read files": ("file_read",),
    "preview tables": ("table_preview",),
    "preview documents": ("document_read",),
    "upload files": ("file_write", "file_upload_link"),
    "download files": ("file_read", "file_download_link"),
    "delete files": ("file_delete",),
    "list versions": ("file_versions",),
    "download versions": ("file_read", "file_download_link", "file_versions"),
    "restore files": ("file_restore",),
    "purge files": ("file_delete",),
    "list jobs": ("job_list",),
    "follow jobs": ("job_status",),
    "cancel jobs": ("job_cancel",),
    "cancel the jobs of others": ("job_cancel",),
}
"""Each action, with the tools that do the same. A rule that denies one of them denies it."""
LEAST_ROLES: dict[str, Role] = {
    "describe sessions": "writer",
    "share sessions": "owner",
    "delete sessions": "owner",
    "restore sessions": "owner",
    "purge sessions": "owner",
    "upload files": "writer",
    "delete files": "writer",
    "restore files": "writer",
    "purge files": "owner",
    "cancel the jobs of others": "writer",
}
"""The actions that a reader of a shared session may not take."""
FOR_PEOPLE = ("purge files", "purge sessions")
"""No tool does these. They need the tool that deletes, and the user's own login."""


def may(gateway: GatewayServices, user: Principal, action: str) -> bool:
    """The user's groups must be allowed all the action's tools, and a worker must hold one."""
    if _needs_a_person(user, action):
        return False
    permits, tools = gateway.catalog.permits_built_in, ACTIONS[action]
    by_groups = all(permits(replace(user, tools=None), tool) for tool in tools)
    return by_groups and any(permits(user, tool) for tool in tools)


def require(gateway: GatewayServices, user: Principal, action: str) -> None:
    if may(gateway, user, action):
        return
    if _needs_a_person(user, action):
        raise Forbidden(f"Only a person may {action}.", "Use the page, or `labrack purge`.")
    tools = ACTIONS[action]
    if user.tools is not None and user.tools.isdisjoint(tools):
        raise Forbidden(
            f"This worker token was not given {' or '.join(tools)}.",
            "Ask for a token whose `tools` include it.",
        )
    # A server that has not answered matters only if it could be the one with these tools.
    is_decided = gateway.store_cache.loaded.is_set() and all(
        map(gateway.catalog.built_ins_offering, tools)
    )
    if not is_decided and (awaited := gateway.waiting_for()):
        raise Unavailable(f"labrack is waiting for {', '.join(awaited)}.", "Try again in a moment.")
    needed = " and ".join(tools)
    raise Forbidden(f"Your groups may not {action}.", f"Ask the administrator for {needed}.")


def least_role(action: str) -> Role:
    return LEAST_ROLES.get(action, "reader")


def _needs_a_person(user: Principal, action: str) -> bool:
    return action in FOR_PEOPLE and (user.is_worker or user.is_code)
