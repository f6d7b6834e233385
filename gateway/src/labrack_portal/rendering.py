"""Templates as responses. Every value is escaped, and only our own style and script can run.

Those two are inlined and allowed by their hashes, so a page is whole in one response, also for a
visitor who has not logged in.
"""

import base64
import hashlib
import json
import textwrap
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse

from labrack_shared.formatting import format_bytes, timestamp
from labrack_shared.paths import LAB, is_outside
from labrack_shared.workspace.changes import is_within

PACKAGE = "labrack_portal"
STYLES = ("page.css", "narrow.css")
SCRIPTS = (
    *("page.js", "requests.js", "updates.js", "live.js"),
    *("upload_report.js", "uploads.js", "drafts.js"),
)
HEADERS = {
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    # A previewed file's links must tell no one that it has been opened.
    "x-dns-prefetch-control": "off",
}


def is_update(request: HTTPConnection) -> bool:
    """Whether an open page's script asks, and not its user. It takes errors as JSON."""
    return "live" in request.query_params and "text/html" not in request.headers.get("accept", "")


def render(
    template: str, values: Mapping[str, Any], status: int = 200, *, forms_may_leave: bool = False
) -> HTMLResponse:
    policy = _policy() + ("" if forms_may_leave else "; form-action 'self'")
    # Sandboxed code can give a file a name that is not UTF-8.
    content = _templates().get_template(template).render(values).encode(errors="replace")
    return HTMLResponse(content, status, HEADERS | {"content-security-policy": policy})


def message_page(
    title: str, text: str, *, markup: str = "", status: int = 200, home: str | None = None
) -> HTMLResponse:
    """`title` and `text` are escaped; `markup` is not. `home` is the public URL, to go back to."""
    values = {"title": title, "text": text, "markup": Markup(markup), "home": home}
    return render("message.html", values, status)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(PACKAGE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(style=_static(*STYLES), script=_static(*SCRIPTS), is_update=False)
    templates.filters.update(size=_size, utc=_utc, count="{:,}".format, shown=_shown)
    templates.filters.update(counted=_counted, as_text=_as_text)
    templates.tests.update(outside=is_outside, in_lab=lambda path: is_within(path, LAB))
    return templates


@cache
def _static(*names: str) -> Markup:
    folder = files(PACKAGE) / "static"
    return Markup("\n".join((folder / name).read_text(encoding="utf-8") for name in names))


@cache
def _policy() -> str:
    style, script = (
        base64.b64encode(hashlib.sha256(_static(*names).encode()).digest()).decode()
        for names in (STYLES, SCRIPTS)
    )
    return (
        f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; "
        "img-src 'self' data:; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'"
    )


def _size(size: int) -> str:
    return format_bytes(size).replace(".0 ", " ")


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _utc(moment: float | str) -> str:
    return moment if isinstance(moment, str) else timestamp(moment)


def _shown(value: object) -> str:
    """Text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _as_text(value: object) -> str:
    """Data for people to read: text keeps its lines, and what is nested is indented."""
    if isinstance(value, dict) and value:
        parts = ((key, _as_text(each)) for key, each in value.items())
        return "\n".join(
            f"{key}:\n{textwrap.indent(text, '  ')}" if "\n" in text else f"{key}: {text}"
            for key, text in parts
        )
    if isinstance(value, list) and any(isinstance(each, dict) for each in value):
        return "\n".join(f"- {textwrap.indent(_as_text(each), '  ')[2:]}" for each in value)
    if isinstance(value, list):  # An inner list, such as a table's row, is one line.
        return "\n".join(_shown(each).rstrip("\n") for each in value) if value else "none"
    return _shown(value).rstrip("\n")
