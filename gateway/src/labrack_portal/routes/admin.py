"""Registrations and their lists of tools, for the group `admin`."""

from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import APIRouter, Body
from pydantic import BaseModel

from labrack_gateway.principal import Principal
from labrack_gateway.routes.dependencies import Admin
from labrack_gateway.routes.models import Status
from labrack_gateway.settings import AclRule
from labrack_gateway.upstreams.registration import Registration
from labrack_gateway.upstreams.source import Origin, ToolSource
from labrack_portal.services import Portal, PortalServices
from labrack_portal.tool_changes import ToolChange
from labrack_shared.errors import Unavailable
from labrack_shared.settings import Section

router = APIRouter(prefix="/v1/admin", tags=["admin"])

RegistrationBody = Annotated[Registration, Body()]
CHANGES_IN_OVERVIEW = 10


class Server(Status):
    origin: Origin
    allowed_groups: list[str]
    registration: dict[str, Any] | None
    """As it was given, but for an OpenAPI document given inline. None for a built-in server."""
    changes: list[ToolChange] = []
    """The latest few changes of its tools. `GET /v1/admin/tools/changes` gives more."""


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


class Removed(BaseModel):
    removed: str


@router.post("/tools/register", status_code=201)
async def register(
    registration: RegistrationBody, admin: Admin, portal: Portal, replace: bool = False
) -> Server:
    """Plug in an outside tool or server. One that is down is registered, and tried again."""
    with portal.audit.recording(admin.caller, "admin/register", registration.name) as record:
        record.details = _audited(registration) | {"replace": replace}
        source = await portal.registry.register(registration, replace=replace)
    if source.per_user:
        await portal.catalog.listed_view(admin)
    await portal.tool_changes.catch_up()  # Later changes are told from this first list.
    return _server(portal, source, admin)


@router.get("/tools/list")
async def list_tools(admin: Admin, portal: Portal) -> Overview:
    """Every server with its state and last error, and every tool with who may use it."""
    catalog = portal.catalog
    await catalog.listed_view(admin)
    servers = [_server(portal, source, admin) for source in catalog.sources.values()]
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
    """List anew every server or one, for every user or one, on all replicas."""
    which = which or Flush()
    with portal.audit.recording(admin.caller, "admin/refresh", which.server) as record:
        record.details = {"user": which.user[:100]} if which.user else None
        await portal.tool_changes.catch_up()
        caches = await portal.registry.flush(which.server, which.user)
    return Flushed(refreshed=[Status.of(portal.catalog, c.source, c.principal) for c in caches])


@router.delete("/tools/{name}")
async def remove(name: str, admin: Admin, portal: Portal) -> Removed:
    """Remove a registration, with its rules, its processes and users' tokens for it."""
    with portal.audit.recording(admin.caller, "admin/remove", name[:100]) as record:
        if was := portal.registry.registrations.get(name):
            record.details = _audited(was)
        await portal.registry.remove(name)
        await portal.tool_changes.forget_server(name)
    return Removed(removed=name)


def _server(portal: PortalServices, source: ToolSource, admin: Principal) -> Server:
    registration = portal.registry.registrations.get(source.name)
    given = registration.model_dump(exclude_none=True) if registration else None
    if given and isinstance(given.get("openapi"), dict):
        given["openapi"] = "(inline)"
    tool = source.stem + source.name if registration and registration.is_one_tool else None
    groups = sorted(portal.catalog.acl.groups_for(source.name, tool))
    status = dict(Status.of(portal.catalog, source, admin))
    return Server(**status, origin=source.origin, allowed_groups=groups, registration=given)


def _audited(registration: Registration) -> dict[str, Any]:
    """A URL's path and query, a command's arguments and other fields' values may be secret."""
    if registration.type == "stdio":
        where = registration.command[0]
    else:
        url = urlsplit(registration.endpoint)
        where = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
    shown = registration.model_dump(include={"type", "allowed_groups", "prefix"}, exclude_none=True)
    shown |= {"endpoint": where, "auth": registration.auth.mode}
    others = registration.model_dump(exclude_defaults=True).keys() - {"name", *shown}
    return shown | ({"other_fields": sorted(others)} if others else {})
