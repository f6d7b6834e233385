"""One file as raw bytes, by a signed link. The rules in force apply to the link's maker."""

from fastapi import APIRouter, Request
from starlette.responses import Response

from labrack_gateway.principal import Principal
from labrack_portal.access import audited, require
from labrack_portal.rendering import render
from labrack_portal.routes.transfers import BYTES, Download, Stored, receive_upload
from labrack_portal.services import Portal, PortalServices
from labrack_shared.errors import Forbidden, Unauthenticated
from labrack_shared.workspace.links import ROUTE, Link, verify_link

router = APIRouter(prefix=ROUTE, tags=["files"])


@router.put("/{token}", openapi_extra={"requestBody": BYTES, "security": []})
async def put_by_link(token: str, request: Request, portal: Portal) -> Stored:
    """Store the file that an upload link names."""
    link = verify_link(portal.settings.data_dir, token, portal.catalog.acl.named_groups)
    with audited(portal, _maker(portal, link, "upload"), "upload files", "links/put"):
        return await receive_upload(portal, link.caller, link.path, request)


@router.head("/{token}", include_in_schema=False)
@router.get(
    "/{token}", response_class=Response, responses={200: BYTES}, openapi_extra={"security": []}
)
async def get_by_link(token: str, request: Request, portal: Portal) -> Response:
    """Download the file that a download link names. In a browser, an upload link is a drop box."""
    link = verify_link(portal.settings.data_dir, token, portal.catalog.acl.named_groups)
    if link.action == "upload" and "text/html" in request.headers.get("accept", ""):
        require(portal, _maker(portal, link, "upload"), "upload files")
        values = {"link": link, "max_upload": portal.settings.files.max_upload}
        return render("drop_box.html", values)
    with audited(portal, _maker(portal, link, "download"), "download files", "links/get"):
        return Download(portal, link.caller, link.path)


def _maker(portal: PortalServices, link: Link, action: str) -> Principal:
    if link.action != action:
        how = "curl -T FILE URL" if link.action == "upload" else "curl -OJ URL"
        raise Forbidden(f"This link is only for one {link.action}.", f"Use it with `{how}`.")
    maker = Principal(link.caller, issued=link.issued)
    try:
        portal.authenticator.refuse_if_revoked(maker)
    except Unauthenticated:
        raise Forbidden("This link's user has been revoked.") from None
    return maker
