"""Access rules and revocation, for the group `admin`."""

import asyncio
import re
from typing import Self

from fastapi import APIRouter
from pydantic import BaseModel, Field, field_validator, model_validator

from labrack_gateway.routes.dependencies import Admin
from labrack_gateway.settings import AclRule
from labrack_portal.known_names import near_matches
from labrack_portal.routes.admin import Removed, doubts_of_groups
from labrack_portal.rule_effects import RuleEffects
from labrack_portal.services import Portal
from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.settings import Group, Section
from labrack_shared.spelling import letters_of
from labrack_shared.workspace.people import Person

router = APIRouter(prefix="/v1/admin", tags=["admin"])

NO_EFFECT = "The rule has no effect now."
TOKEN = re.compile(r"eyJ[\w-]+\.[\w-]+\.|labrack_(worker|browser)_[\w-]{40}")


class Access(Section):
    allowed_groups: list[Group]


class RuleSet(AclRule):
    warnings: list[str] = []


class Revocation(Section):
    user: str | None = Field(default=None, min_length=1)
    """End every local token that this user has now, and their interpreters. A name or an id."""
    token: str | None = Field(default=None, min_length=1)
    """End this one."""

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        if (self.user is None) == (self.token is None):
            raise ValueError("give either a user or a token")
        return self

    @field_validator("user")
    @classmethod
    def _is_no_token(cls, user: str | None) -> str | None:
        if TOKEN.search(user or ""):  # A user's name goes into the audit.
            raise ValueError("that is a token, not a user's name")
        return user


class Revoked(BaseModel):
    user: str
    warnings: list[str] = []
    """That no such user has been seen, or who of a similar name keeps their access."""


# Generated clients know this reply by the name AclRule.
@router.put("/tools/{name}/acl", response_model=None, responses={200: {"model": AclRule}})
async def set_acl(name: str, access: Access, admin: Admin, portal: Portal) -> RuleSet:
    """Say who may use a server, one tool, or the tools that match a glob.

    The reply also has `warnings`: of unknown groups, and of a rule that decides for no tool.
    """
    warnings = await doubts_of_groups(portal, access.allowed_groups)
    with portal.audit.recording(admin.caller, "admin/set_acl", name[:100]) as record:
        record.details = {"allowed_groups": access.allowed_groups}
        rule = await portal.registry.set_rule(name, access.allowed_groups)
    for effect in await asyncio.to_thread(RuleEffects(portal, admin).all):
        is_this = effect.origin == "run time" and effect.rule == rule
        if is_this and effect.state in ("overridden", "no_match"):
            warnings.append(f"{NO_EFFECT} {effect.text}")
    return RuleSet(**dict(rule), warnings=warnings)


@router.delete("/tools/{name}/acl")
async def unset_acl(name: str, admin: Admin, portal: Portal) -> Removed:
    """Remove a rule that was set here, so that the next most specific one decides."""
    with portal.audit.recording(admin.caller, "admin/unset_acl", name[:100]) as record:
        for rule in portal.registry.rules():
            if name in (rule.tool, rule.server):
                record.details = {"was": rule.allowed_groups}
        await portal.registry.unset_rule(name)
    return Removed(removed=name)


@router.post("/tokens/revoke")
async def revoke(which: Revocation, admin: Admin, portal: Portal) -> Revoked:
    """End local tokens, and the worker tokens and browser logins that came from them.

    A name that has not been seen is revoked too, since its token may be unused so far. `warnings`
    then say so, and who of a similar name keeps their access.
    """
    with portal.audit.recording(admin.caller, "admin/revoke") as record:
        record.details = {"tokens": "all" if which.user else "one"}
        if not which.user:
            record.target = await portal.authenticator.revoke_token(which.token or "")
            return Revoked(user=record.target)
        people = await asyncio.to_thread(portal.workspaces.people.all)
        found = local_user(people, which.user)
        user = found.subject if found else which.user
        record.target = user[:100]
        await portal.authenticator.revoke_user(user)
        await portal.stop_code(Caller(LOCAL_ISSUER, user).user_id)
    unseen = [] if found else [f"labrack has seen no local user “{user[:100]}”."]
    return Revoked(user=user, warnings=unseen + keeping_access(people, user, is_seen=bool(found)))


def local_user(people: list[Person], wanted: str) -> Person | None:
    """By id, or else by name."""
    local = [person for person in people if person.issuer == LOCAL_ISSUER]
    found = [p for p in local if p.user_id == wanted] or [p for p in local if p.subject == wanted]
    return found[0] if found else None


def keeping_access(people: list[Person], user: str, *, is_seen: bool) -> list[str]:
    """A sentence on each person who may be meant by a local user's name, and is somebody else."""
    others = [p for p in people if (p.issuer, p.subject) != (LOCAL_ISSUER, user)]
    near = [] if is_seen else near_matches(user, {person.name for person in others})
    said = []
    for person in others:
        is_alike = person.name in near or letters_of(person.name) == letters_of(user)
        if person.issuer == LOCAL_ISSUER and is_alike:
            said.append(f"“{person.name}” is another user, and keeps their access.")
        elif is_alike or user in (person.user_id, person.subject):
            where = f"logs in at {person.issuer}, and keeps their access until disabled there"
            said.append(f"“{person.name}” {where}.")
    return said
