"""The Access tab: the rules, who may use each tool under them, and revoking."""

from fnmatch import fnmatchcase

from anyio import to_thread
from fastapi import APIRouter
from starlette.responses import Response

from labrack_portal.known_names import did_you_mean
from labrack_portal.page import forms, names
from labrack_portal.page.visitor import Administrator, Offset
from labrack_portal.routes import access as access_routes
from labrack_portal.rule_effects import RuleEffects
from labrack_shared.errors import NotFound
from labrack_shared.identity import LOCAL_ISSUER

router = APIRouter(prefix="/admin/access")

ROWS_SHOWN = 50
MAX_NAME = 200


@router.get("")
async def access(
    visitor: Administrator,
    edit: str = "",
    find: str = "",
    server: str = "",
    offset: Offset = 0,
    start: Offset = 0,
) -> Response:
    """Rules are shown from `start` on, and the tools that `find` matches from `offset`."""
    portal = visitor.portal
    await portal.catalog.listed_view(visitor.user)
    effects = RuleEffects(portal, visitor.user)

    def draw() -> Response:
        glob, people = f"*{find.strip().lower()[:MAX_NAME]}*", portal.workspaces.people.all()
        tools = map(effects.decision, (t for t in effects.tools if fnmatchcase(t.lower(), glob)))
        return visitor.show(
            "access.html",
            effects=effects,
            tools=[tool for tool in tools if server in ("", tool.server)],
            known_groups=names.groups_seen(portal),
            held_groups={group for person in people for group in person.groups},
            users=[person.subject for person in people if person.issuer == LOCAL_ISSUER],
            servers={"": "Any"} | {name: name for name in effects.servers},
            edit=edit,
            place={"find": find, "server": server, "offset": offset, "start": start},
            shown=ROWS_SHOWN,
        )

    return await to_thread.run_sync(draw)


@router.post("/set")
async def set_rule(visitor: Administrator, groups: names.Groups, name: forms.Text = "") -> Response:
    if not (name := name.strip()):
        raise forms.Mistake("name", "Give a tool, a glob or a server.")
    if len(name) > MAX_NAME or not name.isprintable() or {" ", ","} & set(name):
        raise forms.Mistake("name", "A rule is for one tool, glob or server. Give just one name.")
    allowed = access_routes.Access(allowed_groups=groups)
    try:
        rule = await access_routes.set_acl(name, allowed, visitor.user, visitor.portal)
    except NotFound:
        effects = RuleEffects(visitor.portal, visitor.user)
        near = await to_thread.run_sync(did_you_mean, name, [*effects.servers, *effects.tools])
        raise forms.Mistake("name", f"There is no tool or server “{name}”.{near}") from None
    said = f"“{name}” is now for {', '.join(groups) or 'nobody'}."
    # Unknown groups have been confirmed.
    notes = (text for text in rule.warnings if text.startswith(access_routes.NO_EFFECT))
    return forms.done(visitor.url("/admin/access"), said, *notes)


@router.post("/unset")
async def unset_rule(visitor: Administrator, name: str) -> Response:
    try:
        await access_routes.unset_acl(name, visitor.user, visitor.portal)
    except NotFound:
        message = f"There is no rule for “{name[:MAX_NAME]}” to remove."
        raise NotFound(message, "It may have been removed already.") from None
    return forms.done(visitor.url("/admin/access"), f"The rule for “{name}” is removed.")


@router.post("/revoke")
async def revoke(
    visitor: Administrator, user: forms.Text = "", confirmed: forms.Text = ""
) -> Response:
    if not (user := user.strip()):
        raise forms.Mistake("user", "Give the user's name.")
    which = forms.validated(access_routes.Revocation, {"user": user})
    people = await to_thread.run_sync(visitor.portal.workspaces.people.all)
    if confirmed != user and not access_routes.local_user(people, user):
        spared = access_routes.keeping_access(people, user, is_seen=False)
        unseen = f"Nothing was revoked: labrack has seen no local user “{user[:100]}”."
        raise forms.Mistake("user", " ".join([unseen, *spared]), confirm=user)
    done = await access_routes.revoke(which, visitor.user, visitor.portal)
    said = f"Every local token of “{done.user}” is revoked."
    return forms.done(visitor.url("/admin/access"), said, *done.warnings)
