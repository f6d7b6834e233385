"""The tools that make links."""

import math
import time
from typing import Any

from labrack_shared.call import Call
from labrack_shared.errors import Conflict, Forbidden, InvalidInput, Unavailable
from labrack_shared.formatting import timestamp
from labrack_shared.paths import is_outside, normal_path
from labrack_shared.tools import Toolset
from labrack_shared.workspace import links

mcp = Toolset()


@mcp.tool()
def file_upload_link(call: Call, path: str) -> dict[str, Any]:
    """Get an expiring link that stores a file of any kind at `path`: `curl -T FILE URL`."""
    call.files.prepare(path)
    if call.files.exists(path) and call.files.stat(path).kind == "folder":
        raise InvalidInput(f"{path!r} is a folder.", "Give the file's name too.")
    return _link(call, "upload", path) | {"method": "PUT"}


@mcp.tool(read_only=True)
def file_download_link(call: Call, path: str) -> dict[str, Any]:
    """Get an expiring link that downloads a file, with no login."""
    call.files.open(path).close()
    return _link(call, "download", path) | {"size": call.files.stat(path).size}


def _link(call: Call, action: links.Action, path: str) -> dict[str, Any]:
    if call.public_url is None:
        raise Unavailable(
            "Links need the gateway, and this server runs alone.",
            f"The session's files are in {call.files.root}.",
        )
    session, held = call.workspace.holder_of(path)
    if (instance := "" if is_outside(held) else session.instance) is None:
        raise Conflict("The session was deleted while the link was being made.")
    terms, path = call.token, normal_path(path)
    expires = min(time.time() + call.settings.files.link_seconds, terms.ends or math.inf)
    link = links.new_link(
        action,
        path,
        call.caller,
        expires,
        instance=instance,
        issued=terms.issued,
        token_id=terms.id,
    )
    # Code may run for longer than the token that started it.
    if terms.ends and terms.ends <= time.time():
        raise Forbidden(
            "A link ends with the token that asks for it, and this one has expired.",
            "Ask for the link with a current token.",
        )
    token = links.sign_link(call.settings.data_dir, link)
    url = f"{call.public_url}{links.ROUTE}/{token}"
    return {"path": link.path, "url": url, "expires_at": timestamp(link.exp)}
