"""A web page's main text."""

import io
from email.message import Message
from typing import Any

from labrack_research.net.sites import open_url
from labrack_research.net.transport import chunks
from labrack_research.results import room_beside, save_text
from labrack_shared.call import Call
from labrack_shared.errors import InvalidInput
from labrack_shared.formatting import shorten, timestamp, without_empty
from labrack_shared.replies import head_of
from labrack_shared.text import read_text

HTML = ("text/html", "application/xhtml+xml")
NEXT_STEP = "Save it with file_fetch; document_index reads PDFs, and table_preview tables."


def read(call: Call, url: str) -> dict[str, Any]:
    with open_url(call, url) as (response, host):
        declared = Message()
        declared["Content-Type"] = response.headers.get("Content-Type", "text/html")
        kind = declared.get_content_type()
        if not kind.startswith("text/") and not kind.endswith(("/json", "+json", "/xml", "+xml")):
            raise InvalidInput(f"That is not a page but a file ({kind}).", NEXT_STEP)
        body = b"".join(chunks(call, response, host, call.settings.web.max_page))
    charset = declared.get_content_charset()
    if kind in HTML:
        title, text = _main_text(_decoded(body, charset) or body, response.url)
    else:
        title, text = None, _decoded(body, charset) or _undeclared(body)
    reply = without_empty(
        {"url": shorten(response.url, 1000), "title": title and shorten(title, 300)}
    )
    reply |= {"characters": len(text), "source": host, "fetched_at": timestamp()}
    if not text.strip():
        note = "The page holds no text. It may need JavaScript, which labrack does not run."
        return {**reply, "text": "", "note": note}
    reply["text_file"] = save_text(call, "page.md" if kind in HTML else "page.txt", text)
    head = head_of(text, room_beside(reply))
    if head != text:
        reply["shown"] = f"The first {len(head)} characters; text_file has them all."
    return {**reply, "text": head}


def _main_text(page: str | bytes, url: str) -> tuple[str | None, str]:
    import trafilatura

    if (tree := trafilatura.load_html(page)) is None:
        return None, ""
    title = " ".join(tree.findtext(".//title", "").split())
    text = trafilatura.extract(tree, url, output_format="markdown", include_comments=False)
    return title, text or ""


def _decoded(body: bytes, charset: str | None) -> str | None:
    try:
        return body.decode(charset) if charset else None
    except (LookupError, UnicodeError):
        return None


def _undeclared(body: bytes) -> str:
    with read_text(io.BytesIO(body), "The page") as text:
        return text.read()
