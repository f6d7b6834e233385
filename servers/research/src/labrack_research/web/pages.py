"""A web page's main text."""

from email.message import Message
from typing import Any

from labrack_research.net.sites import open_url
from labrack_research.net.transport import read_chunks
from labrack_research.settings import Web
from labrack_shared import Call, InvalidInput, Text, decode_text, shorten, timestamp, without_empty

HTML = ("text/html", "application/xhtml+xml")
NEXT_STEP = "Save it with file_fetch; document_index reads PDFs, and table_preview tables."


def read(call: Call, url: str) -> dict[str, Any]:
    with open_url(call, url) as (response, host):
        declared = Message()
        declared["Content-Type"] = response.headers.get("Content-Type", "text/html")
        kind = declared.get_content_type()
        if not kind.startswith("text/") and not kind.endswith(("/json", "+json", "/xml", "+xml")):
            raise InvalidInput(f"That is not a page but a file ({kind}).", NEXT_STEP)
        body = b"".join(read_chunks(call, response, host, call.settings[Web].max_page))
    charset = declared.get_content_charset()
    if kind in HTML and not charset:  # HTML names its own, which its parser reads.
        title, text = _main_text(body, response.url)
    elif (page := decode_text(body, charset)) is not None:
        title, text = _main_text(page, response.url) if kind in HTML else (None, page)
    else:
        raise InvalidInput("That is not a page but a binary file.", NEXT_STEP)
    title = title and shorten(title, 300)
    reply = without_empty({"url": shorten(response.url, 1000), "title": title})
    reply |= {"characters": len(text), "source": host, "fetched_at": timestamp()}
    if not text.strip():
        note = "The page holds no text. It may need JavaScript, which labrack does not run."
        return {**reply, "text": "", "note": note}
    return {**reply, "text": Text(text, "page.md" if kind in HTML else "page.txt")}


def _main_text(page: str | bytes, url: str) -> tuple[str | None, str]:
    import trafilatura

    if (tree := trafilatura.load_html(page)) is None:
        return None, ""
    title = " ".join(tree.findtext(".//title", "").split())
    text = trafilatura.extract(tree, url, output_format="markdown", include_comments=False)
    return title, text or ""
