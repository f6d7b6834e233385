"""The form that registers an upstream, or edits one."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase

from anyio import to_thread
from fastapi import APIRouter
from starlette.responses import Response
from yarl import URL

from labrack_gateway.access.acl import DEFAULT_GROUPS, WILDCARD
from labrack_gateway.catalog.listing import public_name
from labrack_gateway.upstreams.registration import Registration
from labrack_gateway.upstreams.secrets import read_secret
from labrack_portal.page import forms, names
from labrack_portal.page.registration_form import (
    KINDS,
    Kind,
    changed,
    fields_of,
    kind_of,
    mark,
    texts_of,
    tidy,
)
from labrack_portal.page.visitor import Administrator, Visitor
from labrack_portal.routes import access, admin
from labrack_portal.services import PortalServices
from labrack_shared.errors import Conflict, Forbidden, InvalidInput, LabrackError, NotFound
from labrack_shared.formatting import shorten

router = APIRouter(prefix="/admin/upstream")

FIXED = {
    "built_in": "Built in, so it cannot be edited.",
    "configured": "It is set in the settings file. Edit it there, and restart labrack.",
}
GROUPS, WHOLE = "groups", "whole"


@router.get("")
async def show(visitor: Administrator, kind: Kind = "mcp", server: str = "") -> Response:
    portal = visitor.portal
    old = await _registered(portal, server)
    kind = kind_of(old) if old else kind
    patterns = portal.settings.upstreams.secret_variables
    return visitor.show(
        "registration.html",
        kind=kind,
        kinds=KINDS,
        server=server,
        old=old,
        fields=fields_of(kind),
        texts=texts_of(kind, old),
        drawn=json.dumps(_marks(_shown(portal, old))) if old else "",
        chosen=_groups(portal, old) if old else sorted(DEFAULT_GROUPS),
        known_groups=await to_thread.run_sync(names.groups_seen, portal),
        variables=sorted(v for v in os.environ if any(fnmatchcase(v, p) for p in patterns)),
    )


@router.post("/add")
async def add(
    visitor: Administrator, groups: names.Groups, kind: Kind = "mcp", name: forms.Text = ""
) -> Response:
    if not (name := name.strip()):
        raise forms.Mistake("name", "This is needed.")
    if source := visitor.portal.catalog.sources.get(name):
        advice = "Edit that one, or choose" if source.origin == "registered" else "Choose"
        raise forms.Mistake("name", f"There is an upstream “{name}”. {advice} another name.")
    new = changed(kind, None, await _typed(visitor, kind), name=name, allowed_groups=groups)
    await _save(visitor, new, None)
    return forms.done(visitor.url("/admin"), f"Registered {name}.")


@router.post("/save")
async def save(
    visitor: Administrator,
    groups: names.Groups,
    server: str,
    kind: Kind = "mcp",
    drawn: forms.Text = "",
    agreed: forms.Text = "",
) -> Response:
    """Only the fields that this form has changed are applied, to the registration as it is now."""
    portal = visitor.portal
    if (old := await _registered(portal, server)) is None:
        raise NotFound(f"{server[:100]} has been removed meanwhile.", "You can register it anew.")
    present, marks = _shown(portal, old), _read_marks(drawn)
    if kind_of(old) != kind or marks.keys() != present.keys():
        raise Conflict(f"{server} has been registered anew.", "Open it again from Upstreams.")
    typed = await _typed(visitor, kind)
    edits = {name: text for name, text in typed.items() if mark(text) != marks[name]}
    regrouped = mark(", ".join(sorted(groups))) != marks[GROUPS]
    new = changed(kind, old, edits, **({"allowed_groups": groups} if regrouped else {}))
    questions = [*_changed_meanwhile(kind, marks, present), *_consequences(portal, old, new)]
    # Agreeing holds only for what was asked, and for the registration as it then was.
    if questions and agreed != (token := mark(json.dumps([questions, _marks(present)]))):
        raise forms.Mistake("agreed", " ".join(questions), confirm=token)
    source = portal.registry.source(server)
    await _save(visitor, new, old)
    if regrouped:  # A rule from the Access tab would overrule the groups that were just chosen.
        for name in {server, public_name(source, server)} if old.is_one_tool else {server}:
            if any(name in (rule.server, rule.tool) for rule in portal.registry.rules()):
                await access.unset_acl(name, visitor.user, portal)
    return forms.done(visitor.url("/admin"), f"Saved {server}.")


async def _registered(portal: PortalServices, server: str) -> Registration | None:
    await portal.store_cache.poll()  # Another replica may have changed it just now.
    source = portal.catalog.sources.get(server)
    if source and source.origin in FIXED:
        raise Conflict(f"{server} is not registered on this page.", FIXED[source.origin])
    return portal.registry.registrations.get(server)


async def _typed(visitor: Visitor, kind: Kind) -> dict[str, str]:
    form = await visitor.request.form()
    return {field.name: str(form.get(field.name, "")) for field in fields_of(kind)}


def _groups(portal: PortalServices, registration: Registration) -> list[str]:
    """Those that hold, which a rule may have made other than the registration's own."""
    return sorted(portal.catalog.acl.groups_for(registration.name))


def _shown(portal: PortalServices, registration: Registration) -> dict[str, str]:
    more = {GROUPS: ", ".join(_groups(portal, registration)), WHOLE: registration.model_dump_json()}
    return texts_of(kind_of(registration), registration) | more


def _marks(texts: Mapping[str, str]) -> dict[str, str]:
    return {name: mark(text) for name, text in texts.items()}


def _read_marks(drawn: str) -> dict[str, object]:
    with suppress(ValueError, RecursionError):
        if isinstance(marks := json.loads(drawn), dict):
            return marks
    return {}


def _changed_meanwhile(
    kind: Kind, marks: Mapping[str, object], present: Mapping[str, str]
) -> Iterator[str]:
    if marks == _marks(present):
        return
    yield "It has been changed since you opened this form."
    labels = {field.name: field.label for field in fields_of(kind)} | {GROUPS: "Groups"}
    for name, label in labels.items():
        if mark(text := tidy(present[name])) != marks[name]:
            yield f"“{label}” is now {f'“{shorten(text, 200)}”' if text else 'empty'}."
    yield "Saving replaces only the fields that you have changed."


def _consequences(portal: PortalServices, old: Registration, new: Registration) -> Iterator[str]:
    """What an edit would do that its author may not mean."""
    if old.type == "stdio" and new.type == "stdio":
        kept = sorted(set(old.env.values()) & set(new.env.values()))
        if kept and old.command != new.command:
            yield f"The changed command would be given the secrets in {', '.join(kept)}."
    elif old.type != "stdio" and new.type != "stdio":
        if (site := _site(new.endpoint)) != _site(old.endpoint):
            if old.api_key and new.api_key and old.api_key.env == new.api_key.env:
                yield f"The key in {new.api_key.env} would now be sent to {site}."
            if old.headers.items() & new.headers.items():
                yield f"The fixed headers would now be sent to {site}."
            if new.auth.mode == "passthrough":
                yield f"Users' own tokens would now be sent to {site}."
        if old.auth.mode == "oauth":
            addresses = {portal.factory.account(each).url for each in (old, new)}
            if new.auth.mode != "oauth" or len(addresses) > 1:
                yield "The accounts that users have connected would no longer be used."
    if new.prefix != old.prefix and (rules := _rules_by_name(portal, old)):
        yield f"The rules for {', '.join(rules)} may not match its tools' new names."


def _site(url: str) -> str:
    with suppress(ValueError):
        return str(URL(url).origin())
    return url


def _rules_by_name(portal: PortalServices, registration: Registration) -> list[str]:
    source = portal.registry.source(registration.name)
    tools = {
        name for c in portal.catalog.matching(source.name, None) for name in c.listing.tool_names
    }
    rules = (rule.tool for rule in [*portal.settings.acl, *portal.registry.rules()] if rule.tool)
    return sorted(
        rule
        for rule in set(rules)
        if (source.stem and WILDCARD.split(rule)[0].startswith(source.stem))
        or any(fnmatchcase(tool, rule) for tool in tools)
    )


async def _save(visitor: Visitor, new: Registration, old: Registration | None) -> None:
    """What this gateway does not allow, or cannot find, is marked at the field that names it."""
    portal = visitor.portal
    if new.type == "stdio":
        field, variables = "env", list(new.env.values())
    else:
        field, variables = "api_key.env", [new.api_key.env] if new.api_key else []
    try:
        for variable in variables:
            read_secret(variable, portal.settings.upstreams.secret_variables)
        field = "endpoint"
        await admin.put_registration(new, visitor.user, portal, was=old)
    except Conflict as error:
        if old:
            raise
        raise forms.Mistake("name", f"{error.message} Choose another name.") from None
    except (Forbidden, InvalidInput) as error:
        if kind_of(new) == "openapi" and field == "endpoint":
            field = "endpoint" if str(URL(new.endpoint).host) in error.message else "openapi"
        raise forms.Mistake(field, _with_advice(error)) from None


def _with_advice(error: LabrackError) -> str:
    """Here the advice names a setting, which an administrator needs to know."""
    return error.message if error.next_step == error.default_next_step else str(error)
