"""The browser login: through the identity provider or, without one, by pasting a local token."""

import re
import secrets
import time
from contextlib import suppress
from dataclasses import replace
from html import escape
from http import HTTPStatus
from typing import Annotated
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from fastapi import APIRouter, Form, Query, Request
from mcp.client.auth import PKCEParameters
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from yarl import URL

from labrack_gateway.auth.oidc import IdentityProvider
from labrack_gateway.principal import Principal
from labrack_gateway.routes.dependencies import User
from labrack_gateway.routes.guard import LOOPBACK, origin_of
from labrack_portal.browser_logins import COOKIE, DRAWN_FOR, login_id
from labrack_portal.page.forms import FORM_NAME, Mistake, Outcome
from labrack_portal.page.route import page_of_form
from labrack_portal.rendering import message_page, render
from labrack_portal.services import Portal, PortalServices
from labrack_shared.errors import Forbidden, Unauthenticated, Unavailable

router = APIRouter(include_in_schema=False)

CALLBACK = "/login/callback"
# The browser keeps the attempt, so that nobody can fill the store without logging in.
ATTEMPT_COOKIE = "labrack_attempt"
ATTEMPT_SECONDS = 900
AGAIN = "Open the page that you wanted again."
NextField = Annotated[str, Form(alias="next")]
NOTHING_DONE = "Your login has ended. Nothing was done. Log in to go back and try again."


@router.get("/login")
async def begin(
    request: Request,
    portal: Portal,
    back: Annotated[str, Query(alias="next")] = "/",
    led: bool = False,
) -> Response:
    """With `led`, the browser was sent to our address, whatever a proxy has made of `Host`."""
    if not led and _origin_used(request, portal) != portal.logins.own_origin:
        return _lead_to_login(request, portal, back)
    provider = portal.authenticator.provider
    if provider is None:
        return _login_page(portal, back)
    pkce = PKCEParameters.generate()
    attempt = {name: secrets.token_urlsafe(32) for name in ("state", "nonce")}
    url = URL(await provider.endpoint("authorization_endpoint")).update_query(
        response_type="code",
        client_id=provider.settings.client_id,
        redirect_uri=portal.public_url + CALLBACK,
        scope=" ".join(dict.fromkeys(["openid", *provider.settings.scopes])),
        code_challenge=pkce.code_challenge,
        code_challenge_method="S256",
        **attempt,
    )
    response = RedirectResponse(str(url), 303)
    kept = urlencode(attempt | {"verifier": pkce.code_verifier, "next": back})
    _set_cookie(response, portal, ATTEMPT_COOKIE, kept, ATTEMPT_SECONDS)
    return response


@router.get(CALLBACK)
async def finish(request: Request, portal: Portal, state: str = "", code: str = "") -> Response:
    provider = portal.authenticator.provider
    attempt = dict(parse_qsl(request.cookies.get(ATTEMPT_COOKIE, "")))
    if provider is None or not state or state != attempt.get("state"):
        raise Forbidden("This login was not started in this browser, or took too long.", AGAIN)
    if not code:
        raise Forbidden("The identity provider refused the login.", AGAIN)
    form = {
        "grant_type": "authorization_code",
        "code": code,
        "client_id": provider.settings.client_id,
        "redirect_uri": portal.public_url + CALLBACK,
        "code_verifier": attempt.get("verifier", ""),
    }
    user = await _redeem(provider, form, attempt.get("nonce"))
    seconds = portal.settings.login.browser_seconds
    response = await _log_in(portal, user, seconds, attempt.get("next", "/"))
    _set_cookie(response, portal, ATTEMPT_COOKIE, "", 0)
    return response


@router.post("/login")
async def with_token(
    request: Request, portal: Portal, token: Annotated[str, Form()] = "", back: NextField = "/"
) -> Response:
    own = portal.logins.own_origin
    # Otherwise another site could log a visitor in as somebody else.
    if request.headers.get("origin", own) != own:
        raise Forbidden("Only labrack's own page can log you in.", AGAIN)
    try:
        user = await portal.authenticator.by_token(token.strip())
        if user.is_worker:
            raise Forbidden("A worker token is for tools and files.", "Use your own token.")
    except (Unauthenticated, Forbidden) as error:
        if "text/html" not in request.headers.get("accept", ""):
            raise
        # Drawn at once: an outcome would be kept in the store for somebody who has no login.
        outcome = Outcome.refused(Mistake("token", error.message), {FORM_NAME: ["login"]})
        return _login_page(portal, back, error.status, outcome=outcome)
    seconds = min(portal.settings.login.browser_seconds, user.expires - time.time())
    return await _log_in(portal, user, seconds, back)


@router.get("/login/status")
async def status(request: Request, user: User) -> Response:
    """For an open page, to learn that the gateway answers and whose login the browser has."""
    whose = {"user": user.caller.user_id, "login": login_id(request)}
    return JSONResponse(whose, headers={"cache-control": "no-store"})


@router.post("/logout")
async def log_out(request: Request, portal: Portal) -> Response:
    await portal.logins.end(request.cookies.get(COOKIE, ""))
    text, link = "You are logged out of labrack.", ""
    if provider := portal.authenticator.provider:
        text += " You are still logged in at the lab's identity provider."
        # Offered and not done, since it also logs out the user's MCP clients.
        with suppress(Unavailable):
            url = URL(await provider.endpoint("end_session_endpoint"))
            url = url.update_query(client_id=provider.settings.client_id)
            link = f'<p><a href="{escape(str(url))}">Log out there too</a></p>'
    response = message_page("Logged out", text, markup=link, home=portal.public_url)
    _set_cookie(response, portal, COOKIE, "", 0)
    return response


def ask_to_log_in(request: HTTPConnection, portal: PortalServices) -> Response:
    """For a browser that has no login. Afterwards it comes back to the page that it was on."""
    path = request.scope["path"]
    if request.scope["method"] == "GET":
        query = [pair for pair in request.query_params.multi_items() if pair[0] != DRAWN_FOR]
        back = quote(path) + (f"?{urlencode(query, safe='/')}" if query else "")
        return _lead_to_login(request, portal, back)
    page = URL(page_of_form(request) or portal.public_url, encoded=True).raw_path_qs
    back = page.removeprefix(urlsplit(portal.public_url).path)
    # A page, since no redirect may take a form to the identity provider.
    link = _login_url(request, portal, back) if portal.authenticator.provider else ""
    why = "Your login had already ended." if path == "/logout" else NOTHING_DONE
    return _login_page(portal, back, Unauthenticated.status, why=why, link=link)


def _lead_to_login(request: HTTPConnection, portal: PortalServices, back: str) -> Response:
    """A login works only at the public address, since cookies and forms are bound to it."""
    own, link = URL(portal.public_url), _login_url(request, portal, back)
    other_names = {origin_of(str(own.with_host(name))) for name in LOOPBACK}
    if own.host not in LOOPBACK or _origin_used(request, portal) in other_names:
        return RedirectResponse(link, 303)
    # From another computer, or through a tunnel, a redirect to loopback would lead nowhere.
    why = (
        f"This labrack's address is {portal.public_url}, and a login works only there. "
        "To use another address, an administrator must set public_url to it."
    )
    return _login_page(portal, back, HTTPStatus.MISDIRECTED_REQUEST, why=why, link=link)


def _login_url(request: HTTPConnection, portal: PortalServices, back: str) -> str:
    led = {} if _origin_used(request, portal) == portal.logins.own_origin else {"led": "true"}
    return f"{portal.public_url}/login?{urlencode({'next': back} | led)}"


def _origin_used(request: HTTPConnection, portal: PortalServices) -> str:
    """With our scheme, since a proxy may have ended TLS."""
    return f"{urlsplit(portal.public_url).scheme}://{request.headers.get('host', '').lower()}"


def _login_page(portal: PortalServices, back: str, status: int = 200, **given: object) -> Response:
    """With the form for a token, or with a `link` to the login."""
    values = {"action": f"{portal.public_url}/login", "back": back, "outcome": Outcome()}
    # The form may end at another site, where the user connects an account.
    return render(
        "login.html", values | {"why": "", "link": ""} | given, status, forms_may_leave=True
    )


async def _redeem(provider: IdentityProvider, form: dict[str, str], nonce: str | None) -> Principal:
    tokens = await provider.fetch(await provider.endpoint("token_endpoint"), form) or {}
    if not isinstance(tokens.get("id_token"), str):
        raise Unauthenticated("The identity provider did not confirm the login.", AGAIN)
    claims = await provider.claims(tokens["id_token"], provider.settings.client_id)
    if nonce is None or claims.get("nonce") != nonce:
        raise Unauthenticated("The identity provider confirmed another login.", AGAIN)
    if provider.settings.groups_claim not in claims:
        # Some providers put the groups in the access token alone.
        with suppress(Unauthenticated):
            user = await provider.verify(str(tokens.get("access_token")))
            if user.caller.subject == claims["sub"]:
                return user
    return provider.principal(claims, None)


async def _log_in(portal: PortalServices, user: Principal, seconds: float, back: str) -> Response:
    with portal.audit.recording(user.caller, "login"):
        cookie = await portal.logins.issue(replace(user, bearer=None), seconds)
    # Only a path is appended to our own URL, so `next` leads to no other site or application.
    is_ours = back.startswith("/") and ".." not in unquote(re.split("[?#]", back)[0]).split("/")
    response = RedirectResponse(portal.public_url + (back if is_ours else "/"), 303)
    _set_cookie(response, portal, COOKIE, cookie, seconds)
    return response


def _set_cookie(
    response: Response, portal: PortalServices, name: str, value: str, seconds: float
) -> None:
    # If labrack is served under a path, the host's other applications must not get the cookie.
    url = urlsplit(portal.public_url)
    path, secure = url.path or "/", url.scheme == "https"
    response.set_cookie(
        name, value, int(seconds), path=path, secure=secure, httponly=True, samesite="lax"
    )
