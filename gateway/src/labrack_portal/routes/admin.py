"""Registrations and their lists of tools, for the group `admin`."""

import asyncio
import re
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import APIRouter, Body
from pydantic import BaseModel, Field

from labrack_gateway.principal import Principal
from labrack_gateway.routes.dependencies import Admin
from labrack_gateway.routes.models import Status
from labrack_gateway.settings import AclRule
from labrack_gateway.upstreams.registration import Registration
from labrack_gateway.upstreams.source import Origin
from labrack_portal.health import Watch
from labrack_portal.known_names import doubt, groups_seen
from labrack_portal.routes.upstream_states import UpstreamState, state_of
from labrack_portal.services import Portal, PortalServices
from labrack_portal.tool_changes import ToolChange
from labrack_shared.errors import Conflict, Unavailable
from labrack_shared.settings import Section

router = APIRouter(prefix="/v1/admin", tags=["admin"])

RegistrationBody = Annotated[Registration, Body()]
CHANGES_IN_OVERVIEW = 10


class Server(UpstreamState):
    origin: Origin
    allowed_groups: list[str]
    registration: dict[str, Any] | None
    """As it was given, but for an OpenAPI document given inline. None for a built-in server."""
    changes: list[ToolChange] = []
    """The latest few changes of its tools. `GET /v1/admin/tools/changes` gives more."""


class Registered(Server):
    warnings: list[str] = []


class Tool(BaseModel):
    name: str
    server: str
    allowed_groups: list[str]
    """By the rule that decides for this tool."""


class Overview(BaseModel):
    servers: list[Server]
    tools: list[Tool]
    """Of servers that list for each user, the tools that they list for you."""
    rules: list[AclRule]
    """Those that were set through this API."""


class Changes(BaseModel):
    changes: list[ToolChange]


class Flush(Section):
    server: str | None = None
    user: str | None = None
    """A user's name or subject: only the listings that are theirs alone."""


class Flushed(BaseModel):
    refreshed: list[Status]
    """Each listing: everybody's, or one user's."""
    servers: list[UpstreamState] = []
    """Each server, also if nobody has a listing of it."""


class Removed(BaseModel):
    removed: str
    warning: str | None = Field(default=None, exclude_if=lambda text: text is None)


# Generated clients know this reply by the name Server.
@router.post(
    "/tools/register", status_code=201, response_model=None, responses={201: {"model": Server}}
)
async def register(
    registration: RegistrationBody, admin: Admin, portal: Portal, replace: bool = False
) -> Registered:
    """Plug in an outside tool or server. One that is down is registered, and tried again.

    The reply also has `warnings`, of unknown groups.
    """
    warnings = await doubts_of_groups(portal, registration.allowed_groups or [])
    server = await put_registration(registration, admin, portal, replace=replace)
    return Registered(**dict(server), warnings=warnings)


async def doubts_of_groups(portal: PortalServices, groups: list[str]) -> list[str]:
    """To be asked before they are set, since a group that a rule names is known."""
    known = await asyncio.to_thread(groups_seen, portal, portal.workspaces)
    return [doubt("group", group, known) for group in groups if group not in known]


async def put_registration(
    registration: Registration,
    admin: Principal,
    portal: PortalServices,
    *,
    replace: bool = False,
    was: Registration | None = None,
) -> Server:
    with portal.audit.recording(admin.caller, "admin/register", registration.name) as record:
        record.details = _audited(registration) | {"replace": replace or was is not None}
        source = await portal.registry.register(registration, replace=replace, was=was)
    if source.per_user:
        await portal.catalog.listed_view(admin)
    await portal.tool_changes.catch_up()  # Later changes are told from this first list.
    for watch in await portal.health.current([source]):
        return _server(portal, watch, admin)
    raise Conflict(f"{source.name} was changed again at once.", "Look at the list of servers.")


@router.get("/tools/list")
async def list_tools(admin: Admin, portal: Portal) -> Overview:
    """Every server with its state and last error, and every tool with who may use it."""
    catalog = portal.catalog
    await catalog.listed_view(admin)
    watches = await portal.health.current(list(catalog.sources.values()))
    servers = [_server(portal, watch, admin) for watch in watches]
    with suppress(Unavailable):  # The servers' states matter most while the store is down.
        await portal.tool_changes.catch_up()
        for server in servers:
            server.changes = (await portal.tool_changes.of(server.name))[:CHANGES_IN_OVERVIEW]
    tools = []
    for name, tool in catalog.unfiltered(admin).tools.items():
        groups = sorted(catalog.acl.groups_for(tool.source.name, name))
        tools.append(Tool(name=name, server=tool.source.name, allowed_groups=groups))
    return Overview(servers=servers, tools=tools, rules=portal.registry.rules())


@router.get("/tools/changes")
async def list_changes(_: Admin, portal: Portal, server: str | None = None) -> Changes:
    """What external servers have changed in their tools' descriptions and schemas, latest first."""
    names = [portal.registry.source(server).name] if server else list(portal.catalog.sources)
    await portal.tool_changes.catch_up()
    changes = [change for name in names for change in await portal.tool_changes.of(name)]
    return Changes(changes=sorted(changes, key=lambda change: change.time, reverse=True))


@router.post("/tools/refresh")
async def refresh(admin: Admin, portal: Portal, which: Flush | None = None) -> Flushed:
    """Check and list anew every server or one, for every user or one, on all replicas."""
    which = which or Flush()
    with portal.audit.recording(admin.caller, "admin/refresh", which.server) as record:
        record.details = {"user": which.user[:100]} if which.user else None
        await portal.tool_changes.catch_up()
        caches = await portal.health.refresh(which.server, which.user)
    sources = [s for name, s in portal.catalog.sources.items() if which.server in (None, name)]
    watches = {watch.source: watch for watch in await portal.health.current(sources)}
    refreshed: list[Status] = []
    for cache in (cache for cache in caches if cache.source in watches):
        refreshed.append(shown := state_of(portal, watches[cache.source], cache.principal))
        if cache.principal and shown.state == "ready":
            shown.state = cache.state
    servers = [state_of(portal, watch, None) for watch in watches.values()]
    return Flushed(refreshed=refreshed, servers=servers)


@router.delete("/tools/{name}")
async def remove(name: str, admin: Admin, portal: Portal) -> Removed:
    """Remove a registration, with its rules and its processes. Users' tokens for it are revoked."""
    with portal.audit.recording(admin.caller, "admin/remove", name[:100]) as record:
        if was := portal.registry.registrations.get(name):
            record.details = _audited(was)
        await portal.registry.remove(name)
        await portal.tool_changes.forget_server(name)
        await portal.health.forget(name)
        unrevoked = await portal.accounts.forget_server(name)
    warning = (
        f"The service did not confirm that it has revoked {unrevoked} of the users' tokens, which "
        "may still be valid there. Those users are told under Accounts."
    )
    return Removed(removed=name, warning=warning if unrevoked else None)


def _server(portal: PortalServices, watch: Watch, admin: Principal) -> Server:
    source, registration = watch.source, watch.registration
    given = registration.model_dump(exclude_none=True) if registration else None
    if given and isinstance(given.get("openapi"), dict):
        given["openapi"] = "(inline)"
    tool = source.stem + source.name if registration and registration.is_one_tool else None
    groups = sorted(portal.catalog.acl.groups_for(source.name, tool))
    status = dict(state_of(portal, watch, admin))
    return Server(**status, origin=source.origin, allowed_groups=groups, registration=given)


def _audited(registration: Registration) -> dict[str, Any]:
    """A URL's path and query, a command's arguments and other fields' values may be secret."""
    if registration.type == "stdio":
        # The first word may be mistyped as `KEY=value`, or as a whole command in quotes.
        where = re.split(r"[=\s]", registration.command[0])[0]
    else:
        url = urlsplit(registration.endpoint)
        where = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
    shown = registration.model_dump(include={"type", "allowed_groups", "prefix"}, exclude_none=True)
    shown |= {"endpoint": where, "auth": registration.auth.mode}
    others = registration.model_dump(exclude_defaults=True).keys() - {"name", *shown}
    return shown | ({"other_fields": sorted(others)} if others else {})
