"""What every route of the page does round its own work: outcomes of forms, and errors."""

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
from starlette.responses import RedirectResponse, Response

from labrack_gateway.routes.guard import origin_of
from labrack_portal.browser_logins import DRAWN_FOR
from labrack_portal.page.forms import DRAWN_AT, Done, Mistake, Outcome, in_words, problem_in_words
from labrack_portal.page.outcomes import Outcomes
from labrack_portal.page.visitor import Visitor, go_to
from labrack_shared.errors import InvalidInput, LabrackError, Unauthenticated, explain

OUTCOME = "done"
"""The query parameter with an outcome's ticket."""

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
    page = URL(path=request.scope["path"], query=request.url.query)
    request.state.address = str(page.remove_query_params([OUTCOME, DRAWN_FOR]))
    outcomes, ticket = Outcomes(request), request.query_params.get(OUTCOME)
    if not (ticket and (outcome := await outcomes.find(ticket))):
        return await handle(request)
    await outcomes.forget()
    request.state.outcome = outcome
    response = await handle(request)
    is_onward = isinstance(response, RedirectResponse)
    return await _with_outcome(request, response, outcome) if is_onward else response


async def _post(handle: Handler, request: Request) -> Response:
    response = await handle(request)
    if isinstance(response, Done) and response.outcome != Outcome():
        return await _with_outcome(request, response, response.outcome)
    return response


async def _refuse(request: Request, error: LabrackError) -> Response:
    if request.method == "POST":
        typed = await _typed(request)
        if back := _drawn_at(request, typed) or page_of_form(request):
            return await _with_outcome(request, go_to(back), Outcome.refused(error, typed))
    # In the user's own default session, since the one in the address may be what is wrong.
    visitor = Visitor(request.state.principal, request.app.state.services, request)
    problem = in_words(error)
    return await to_thread.run_sync(
        lambda: visitor.show("problem.html", error.status, problem=problem)
    )


async def _with_outcome(request: Request, redirect: Response, outcome: Outcome) -> Response:
    ticket = {OUTCOME: await Outcomes(request).keep(outcome)}
    location = URL(redirect.headers["location"]).include_query_params(**ticket)
    redirect.headers["location"] = str(location)
    return redirect


def _drawn_at(request: Request, typed: dict[str, list[str]]) -> str | None:
    """A form with fields names its page itself, since a proxy may cut or drop `Referer`."""
    page = "".join(typed.get(DRAWN_AT, []))
    return request.app.state.services.public_url + page if page.startswith("/") else None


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
