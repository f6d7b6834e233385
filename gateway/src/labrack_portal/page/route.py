"""What every route of the page does round its own work: outcomes of forms, and errors."""

import json
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from anyio import to_thread
from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.datastructures import URL
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import Response

from labrack_gateway.routes.guard import origin_of
from labrack_gateway.stores.vault import Vault
from labrack_portal.browser_logins import DRAWN_FOR, login_id
from labrack_portal.page.forms import Done, Mistake, Outcome, in_words, problem_in_words
from labrack_portal.page.visitor import Visitor
from labrack_shared.errors import InvalidInput, LabrackError, Unauthenticated, Unavailable, explain

OUTCOME = "done"
"""The query parameter that names an outcome. Its text is in the store, so no link can forge it."""
OUTCOME_SECONDS = 120

Handler = Callable[[Request], Awaitable[Response]]


def add_pages(api: FastAPI, router: APIRouter) -> None:
    for route in router.routes:
        assert isinstance(route, APIRoute)
        api.router.add_api_route(
            route.path,
            route.endpoint,
            methods=route.methods,
            dependencies=route.dependencies,
            include_in_schema=False,
            route_class_override=PageRoute,
        )


class PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Any]:
        handle = super().get_route_handler()

        async def handle_page(request: Request) -> Response:
            if not hasattr(request.state, "principal"):  # It is open to those with no login.
                return await handle(request)
            try:
                return await (_post if request.method == "POST" else _get)(handle, request)
            except (Unauthenticated, ClientDisconnect):
                raise
            except Exception as cause:
                if "text/html" not in request.headers.get("accept", ""):
                    raise
                return await _refuse(request, _translate(cause))

        return handle_page


async def _get(handle: Handler, request: Request) -> Response:
    if id_ := request.query_params.get(OUTCOME):
        vault, key = _vault(request), _key(request, id_[:50])
        with suppress(Unavailable):  # On a full disk, the pages that delete must still open.
            if (stored := await vault.get(key)) and await vault.compare_and_set(key, stored, None):
                request.state.outcome = Outcome(**json.loads(stored))
    return await handle(request)


async def _post(handle: Handler, request: Request) -> Response:
    response = await handle(request)
    if isinstance(response, Done) and response.outcome != Outcome():
        with suppress(Unavailable):  # It is done, so it must not be reported as a failure.
            await _keep(request, response)
    return response


async def _refuse(request: Request, error: LabrackError) -> Response:
    if request.method == "POST" and (back := page_of_form(request)):
        response = Done(back, Outcome.refused(error, await _typed(request)))
        with suppress(Unavailable):
            await _keep(request, response)
            return response
    # In the user's own default session, since the one in the address may be what is wrong.
    visitor = Visitor(request.state.principal, request.app.state.services, request)
    problem = in_words(error)
    return await to_thread.run_sync(
        lambda: visitor.show("problem.html", error.status, problem=problem)
    )


async def _keep(request: Request, response: Done) -> None:
    """In the store, since another replica may draw the next page."""
    # Not pydantic's JSON, which refuses the name of a file that is not UTF-8.
    id_, text = secrets.token_urlsafe(12), json.dumps(response.outcome.model_dump())
    await _vault(request).put(_key(request, id_), text, OUTCOME_SECONDS)
    location = URL(response.headers["location"]).include_query_params(**{OUTCOME: id_})
    response.headers["location"] = str(location)


def page_of_form(request: HTTPConnection) -> str | None:
    """Our pages have browsers send their whole address to us, and to nobody else."""
    with suppress(ValueError):
        referer = request.headers.get("referer", "")
        is_ours = origin_of(referer) == origin_of(request.app.state.services.public_url)
        if is_ours and urlsplit(referer).path:
            return str(URL(referer).remove_query_params(DRAWN_FOR))
    return None


async def _typed(request: Request) -> dict[str, list[str]]:
    # A body that is past a limit, or no form, has nothing to put back.
    with suppress(HTTPException, LabrackError, RuntimeError):
        form = await request.form()
        return {name: [v for v in form.getlist(name) if isinstance(v, str)] for name in form}
    return {}


def _translate(cause: Exception) -> LabrackError:
    match cause:
        case RequestValidationError():
            problem = cause.errors()[0]
            place, *keys = problem["loc"]
            if place == "body" and keys:
                return Mistake(str(keys[0]), problem_in_words(problem))
            message = "The page's address is incomplete or mistyped."
            return InvalidInput(message, "Use the page's own links and buttons.")
        case HTTPException(__cause__=LabrackError() as error):
            return error
        case HTTPException():
            return InvalidInput("The form is too large, or could not be read.", "Send less.")
    return explain(cause)


def _vault(request: Request) -> Vault:
    vault: Vault = request.app.state.services.vault
    return vault


def _key(request: Request, id_: str) -> str:
    return f"outcome/{request.state.principal.caller.user_id}/{login_id(request)}/{id_}"
