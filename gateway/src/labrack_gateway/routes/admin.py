"""Registrations, ACLs, caches and revocation, for the group `admin`."""

from typing import Annotated, Any, Self

from fastapi import APIRouter, Body
from pydantic import BaseModel, Field, model_validator

from labrack_gateway.principal import Principal
from labrack_gateway.routes.dependencies import Admin, Services
from labrack_gateway.routes.models import Status
from labrack_gateway.services import GatewayServices
from labrack_gateway.settings import AclRule
from labrack_gateway.upstreams.registration import Registration
from labrack_gateway.upstreams.source import Origin, ToolSource
from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.settings import Group, Section

router = APIRouter(prefix="/v1/admin", tags=["admin"])

RegistrationBody = Annotated[Registration, Body()]


class Server(Status):
    origin: Origin
    allowed_groups: list[str]
    registration: dict[str, Any] | None
    """As it was given, but for an OpenAPI document given inline. None for a built-in server."""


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


class Access(Section):
    allowed_groups: list[Group]


class Flush(Section):
    server: str | None = None
    user: str | None = None
    """A user's name or subject: only the listings that are theirs alone."""


class Flushed(BaseModel):
    refreshed: list[Status]


class Removed(BaseModel):
    removed: str


class Revocation(Section):
    user: str | None = Field(default=None, min_length=1)
    """End every local token that this user has now, and their interpreters."""
    token: str | None = Field(default=None, min_length=1)
    """End this one."""

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        if (self.user is None) == (self.token is None):
            raise ValueError("give either a user or a token")
        return self


class Revoked(BaseModel):
    user: str


@router.post("/tools/register", status_code=201)
async def register(
    registration: RegistrationBody, admin: Admin, gateway: Services, replace: bool = False
) -> Server:
    """Plug in an outside tool or server. One that is down is registered, and tried again."""
    with gateway.audit.recording(admin.caller, "admin/register", registration.name):
        source = await gateway.registry.register(registration, replace=replace)
    if source.per_user:
        await gateway.catalog.listed_view(admin)
    return _server(gateway, source, admin)


@router.get("/tools/list")
async def list_tools(admin: Admin, gateway: Services) -> Overview:
    """Every server with its state and last error, and every tool with who may use it."""
    catalog = gateway.catalog
    await catalog.listed_view(admin)
    servers = [_server(gateway, source, admin) for source in catalog.sources.values()]
    tools = []
    for name, tool in catalog.unfiltered(admin).tools.items():
        groups = sorted(catalog.acl.groups_for(tool.source.name, name))
        tools.append(Tool(name=name, server=tool.source.name, allowed_groups=groups))
    return Overview(servers=servers, tools=tools, rules=gateway.registry.rules())


@router.post("/tools/refresh")
async def refresh(admin: Admin, gateway: Services, which: Flush | None = None) -> Flushed:
    """List anew every server or one, for every user or one, on all replicas."""
    which = which or Flush()
    with gateway.audit.recording(admin.caller, "admin/refresh", which.server):
        caches = await gateway.registry.flush(which.server, which.user)
    return Flushed(refreshed=[Status.of(gateway.catalog, c.source, c.principal) for c in caches])


@router.delete("/tools/{name}")
async def remove(name: str, admin: Admin, gateway: Services) -> Removed:
    """Remove a registration, with its rules, its processes and users' tokens for it."""
    with gateway.audit.recording(admin.caller, "admin/remove", name[:100]):
        await gateway.registry.remove(name)
    return Removed(removed=name)


@router.put("/tools/{name}/acl")
async def set_acl(name: str, access: Access, admin: Admin, gateway: Services) -> AclRule:
    """Say who may use a server, one tool, or the tools that match a glob."""
    with gateway.audit.recording(admin.caller, "admin/set_acl", name[:100]):
        return await gateway.registry.set_rule(name, access.allowed_groups)


@router.delete("/tools/{name}/acl")
async def unset_acl(name: str, admin: Admin, gateway: Services) -> Removed:
    """Remove a rule that was set here, so that the next most specific one decides."""
    with gateway.audit.recording(admin.caller, "admin/unset_acl", name[:100]):
        await gateway.registry.unset_rule(name)
    return Removed(removed=name)


@router.post("/tokens/revoke")
async def revoke(which: Revocation, admin: Admin, gateway: Services) -> Revoked:
    """End local tokens, and the worker tokens and browser logins that came from them."""
    with gateway.audit.recording(admin.caller, "admin/revoke", which.user) as record:
        if which.user:
            await gateway.authenticator.revoke_user(user := which.user)
            await gateway.stop_code(Caller(LOCAL_ISSUER, user).user_id)
        else:
            user = record.target = await gateway.authenticator.revoke_token(which.token or "")
    return Revoked(user=user)


def _server(gateway: GatewayServices, source: ToolSource, admin: Principal) -> Server:
    registration = gateway.registry.registrations.get(source.name)
    given = registration.model_dump(exclude_none=True) if registration else None
    if given and isinstance(given.get("openapi"), dict):
        given["openapi"] = "(inline)"
    tool = source.stem + source.name if registration and registration.is_one_tool else None
    groups = sorted(gateway.catalog.acl.groups_for(source.name, tool))
    status = dict(Status.of(gateway.catalog, source, admin))
    return Server(**status, origin=source.origin, allowed_groups=groups, registration=given)
