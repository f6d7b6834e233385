"""One file as raw bytes, by a signed link. The rules in force apply to the link's maker."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.responses import Response
from starlette.types import Message

from labrack_gateway.principal import Principal
from labrack_portal.rendering import is_update, render
from labrack_portal.routes.transfers import BYTES, Download, Stored, receive_upload
from labrack_portal.services import Portal, PortalServices, denial_in
from labrack_shared import Entry
from labrack_shared.errors import Conflict, Forbidden, NotFound, Unauthenticated
from labrack_shared.paths import is_outside
from labrack_shared.workspace.links import ASK_AGAIN, ROUTE, Link, verify_link

router = APIRouter(prefix=ROUTE, tags=["files"])

Replaces = Annotated[str | None, Query(include_in_schema=False)]
"""From the drop box: the tag of what its user has agreed to replace."""


@router.put("/{token}", openapi_extra={"requestBody": BYTES, "security": []})
async def put_by_link(
    token: str, request: Request, response: Response, portal: Portal, replaces: Replaces = None
) -> Stored:
    """Store the file that an upload link names."""
    link = _verified(portal, token)

    def check() -> None:
        portal.entitled(_maker(portal, link, "upload"), "upload files")
        if replaces is not None and replaces != _tag(_present(portal, link)):
            raise Conflict(
                f"{link.path} has changed in the meantime, so it was not replaced.",
                "Send your file again if it should replace that one.",
            )

    with _audited(portal, link, "upload", "links/put"):
        check()
        checked = _at_its_end(request, check)
        stored = await receive_upload(portal, link.caller, link.path, checked, create=False)
    response.headers["etag"] = f'"{_tag(_present(portal, link))}"'
    return stored


@router.head("/{token}", include_in_schema=False)
@router.get(
    "/{token}", response_class=Response, responses={200: BYTES}, openapi_extra={"security": []}
)
async def get_by_link(token: str, request: Request, portal: Portal) -> Response:
    """Download the file that a download link names. In a browser, an upload link is a drop box."""
    link = _verified(portal, token)
    is_for_page = "text/html" in request.headers.get("accept", "") or is_update(request)
    if link.action == "upload" and is_for_page:
        portal.entitled(_maker(portal, link, "upload"), "upload files")
        present, limit = _present(portal, link), portal.settings.files.max_upload
        values = {"link": link, "max_upload": limit, "present": present, "tag": _tag(present)}
        return render("drop_box.html", values | {"is_update": is_update(request)})
    with _audited(portal, link, "download", "links/get"):
        return await Download.of(portal, link.caller, link.path)


def _verified(portal: PortalServices, token: str) -> Link:
    of_folders = (folder.allowed_groups for folder in portal.settings.files.folders)
    groups = portal.catalog.acl.named_groups.union(*of_folders)
    return verify_link(portal.settings.data_dir, token, groups)


@contextmanager
def _audited(portal: PortalServices, link: Link, action: str, audit_action: str) -> Iterator[None]:
    with portal.audit.recording(link.caller, audit_action) as record:
        with denial_in(record):
            portal.entitled(_maker(portal, link, action), f"{action} files")
        yield


def _maker(portal: PortalServices, link: Link, action: str) -> Principal:
    """Who made the link, if it is for this action and neither its token nor its session is gone."""
    if link.action != action:
        how = "curl -T FILE URL" if link.action == "upload" else "curl -OJ URL"
        raise Forbidden(f"This link is only for one {link.action}.", f"Use it with `{how}`.")
    maker = Principal(link.caller, token_id=link.token_id, issued=link.issued)
    try:
        portal.authenticator.refuse_if_revoked(maker)
    except Unauthenticated:
        raise Forbidden("The token that made this link has been revoked.", ASK_AGAIN) from None
    try:
        workspace = portal.workspaces.open(link.caller, "read")
    except NotFound:
        raise Forbidden("This link ended with its maker's share.", ASK_AGAIN) from None
    session, path = workspace.holder_of(link.path)
    if not is_outside(path) and session.instance != link.instance:
        raise Forbidden("This link's session has been deleted.", ASK_AGAIN)
    return maker


def _present(portal: PortalServices, link: Link) -> Entry | None:
    try:
        return portal.workspaces.open(link.caller, "read").files.stat(link.path)
    except NotFound:
        return None


def _tag(entry: Entry | None) -> str:
    """Differs once the file is made, changed or deleted, and tells nothing of its content."""
    return hashlib.sha256(repr(entry and entry.version).encode()).hexdigest()[:16]


def _at_its_end(request: Request, check: Callable[[], None]) -> Request:
    """The request, checked again when its body has arrived, which may take hours."""

    async def receive() -> Message:
        message = await request.receive()
        if message["type"] == "http.request" and not message.get("more_body"):
            check()
        return message

    return Request(request.scope, receive)
