"""The Audit and Usage tabs, over the routes of the same names."""

from datetime import UTC

from fastapi import APIRouter, Request
from starlette.responses import Response

from labrack_gateway.audit.log import JOB_END, TOOL_CALL
from labrack_portal.audit_search import FAILED, OUTCOMES, SUCCESSES, Search, Total
from labrack_portal.known_names import doubt
from labrack_portal.page import forms
from labrack_portal.page.visitor import Administrator
from labrack_portal.routes import audit as audit_routes

router = APIRouter(prefix="/admin")


@router.get("/audit")
def search(visitor: Administrator, request: Request) -> Response:
    given = {name: request.query_params.get(name, "").strip() for name in Search.model_fields}
    typed = {name: text for name, text in given.items() if text}
    people = visitor.portal.workspaces.people.all()
    users, found, doubts = sorted({person.name for person in people}), None, []
    try:
        wanted = forms.validated(Search, typed)
    except forms.Mistake as mistake:
        kept = {name: [text] for name, text in typed.items()} | {forms.FORM_NAME: ["search"]}
        request.state.outcome = forms.Outcome.refused(mistake, kept)
    else:
        found = audit_routes.search_audit(wanted, visitor.user, visitor.portal)
        # The form's fields hold a time only if it is whole, and has no zone.
        for name, moment in {"since": wanted.since, "until": wanted.until}.items():
            if moment:
                typed[name] = f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S}".removesuffix(":00")
        # A removed user's records stay, so any name is searched for before it is questioned.
        known = {*users, *(person.user_id for person in people)}
        if wanted.user and not found.records and wanted.user not in known:
            doubts.append(doubt("user", wanted.user, users))
    codes = [*OUTCOMES, *filter(None, [typed.get("outcome")])]
    outcomes = {"": "Any", FAILED: "Any failure"}
    outcomes |= {code: code.replace("_", " ") for code in codes if code not in outcomes}
    values = {"typed": typed, "found": found, "doubts": doubts, "successes": SUCCESSES}
    return visitor.show("audit.html", users=users, outcomes=outcomes, **values)


@router.get("/usage")
def usage(visitor: Administrator, days: audit_routes.Days = 30) -> Response:
    workspaces = visitor.portal.workspaces
    used = audit_routes.usage(visitor.user, visitor.portal, days)
    # Whoever fills the disk may not have called anything for months.
    for user_id in workspaces.user_ids():
        for session in workspaces.sessions_of(user_id)[:1]:
            if owner := session.owner:
                person = workspaces.people.get(user_id)
                used.users.setdefault(user_id, Total(name=person.name if person else owner.subject))
    quotas = {user_id: workspaces.quota(user_id) for user_id in used.users}
    calls = {"since": used.days[0].name, "action": TOOL_CALL}
    failures = calls | {"action": f"{TOOL_CALL},{JOB_END}", "outcome": FAILED}
    searches = {"calls": calls, "failures": failures}
    return visitor.show("usage.html", days=days, usage=used, quotas=quotas, **searches)
