"""The pages that need no login: a message, and the drop box of an upload link."""

from collections.abc import Mapping

from markupsafe import Markup
from starlette.responses import HTMLResponse

from labrack_portal.rendering import render
from labrack_shared.workspace.links import Link


def message_page(
    title: str,
    text: str,
    *,
    markup: str = "",
    status: int = 200,
    headers: Mapping[str, str] | None = None,
    home: str | None = None,
) -> HTMLResponse:
    """`title` and `text` are escaped; `markup` is not. `home` is the public URL, to go back to."""
    values = {"title": title, "text": text, "markup": Markup(markup), "home": home}
    # A login's form may end at another site, where the user connects an account.
    return render("message.html", values, status, headers, forms_may_leave=True)


def drop_box(link: Link, max_upload: int) -> HTMLResponse:
    return render("drop_box.html", {"link": link, "max_upload": max_upload})
