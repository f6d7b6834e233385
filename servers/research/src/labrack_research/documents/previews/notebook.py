"""A notebook's cells, with the outputs that were saved in it. Nothing is run."""

import html
import json
from itertools import groupby
from pathlib import Path
from typing import Any

from labrack_research.documents.formats import MAX_SOURCE_CHARACTERS, text_of
from labrack_research.documents.notebooks import IMAGES, REDRAWN, read_notebook
from labrack_research.documents.pages import from_base64
from labrack_research.documents.passages import clean_text
from labrack_research.documents.previews.markdown import MAX_CHARACTERS, markdown_html, start_of
from labrack_research.documents.previews.page import (
    PICTURE_CHARACTERS,
    PreviewPage,
    data_url,
    picture,
    picture_url,
)

SVG = "image/svg+xml"
OUTPUT_CHARACTERS = 20_000
CELL_CHARACTERS = 300
"""What a cell or an output counts for besides its text, so that a part has at most 500."""
MAX_OUTPUTS = 200
INTERACTIVE = ("application/vnd.", "application/javascript")


def show_notebook(file: Path, page: PreviewPage) -> None:
    cells = read_notebook(text_of(file, page.path, MAX_SOURCE_CHARACTERS)).cells
    for cell in page.share_of(cells, _size):
        source = clean_text(start_of(cell.source, MAX_CHARACTERS, page))
        attached = cell.get("attachments", {}).items()
        page.attachments = {f"attachment:{name}": _image(data) or "" for name, data in attached}
        if cell.cell_type == "markdown":
            page.add(markdown_html(source))
        else:
            count = cell.get("execution_count") or " "
            page.add(_pre(source), "code", f"[{count}]" if cell.cell_type == "code" else "")
        outputs = _joined(cell.get("outputs", []))
        for output in outputs[:MAX_OUTPUTS]:
            _show_output(output, page)
        if rest := outputs[MAX_OUTPUTS:]:
            page.add(f"[{len(rest):,} more outputs are left out]", "output")


def _size(cell: Any) -> int:
    size = CELL_CHARACTERS + len(cell.source)
    outputs = _joined(cell.get("outputs", []))
    for data in (*cell.get("attachments", {}).values(), *(o.get("data", {}) for o in outputs)):
        is_figure = data.keys() & {SVG, *IMAGES}
        size += (
            PICTURE_CHARACTERS if is_figure else CELL_CHARACTERS + len(data.get("text/html", ""))
        )
    return size + sum(min(len(output.get("text", "")), OUTPUT_CHARACTERS) for output in outputs)


def _joined(outputs: list[Any]) -> list[Any]:
    """A loop that prints can leave an output for each line."""
    joined: list[Any] = []
    for stream, alike in groupby(outputs, lambda output: output.get("name")):
        if stream:
            joined.append({"output_type": "stream", "text": "".join(each.text for each in alike)})
        else:
            joined += alike
    return joined


def _show_output(output: Any, page: PreviewPage) -> None:
    if output["output_type"] == "stream":
        page.add(_printed(REDRAWN.sub("", output["text"])), "output")
    elif output["output_type"] == "error":
        traceback = clean_text("\n".join(output.get("traceback", [])))
        summary = clean_text(f"{output.ename}: {output.evalue}")
        is_named = output.evalue.strip() and clean_text(output.evalue).strip() in traceback
        page.add(_printed(traceback if is_named else f"{traceback}\n{summary}"), "error")
    else:
        _show_data(output.get("data", {}), page)


def _show_data(data: dict[str, Any], page: PreviewPage) -> None:
    """The first of a result's forms of which anything can be seen."""
    if data.keys() & {SVG, *IMAGES}:
        page.add(picture(_image(data), "Figure"), "output")
        return
    if page.add(clean_text(data.get("text/html", "")), "output"):
        return
    if "text/html" in data or any(kind.startswith(INTERACTIVE) for kind in data):
        page.add("[An interactive output, which needs Jupyter]", "output")
    markdown = start_of(data.get("text/markdown", ""), MAX_CHARACTERS, page)
    if not page.add(markdown_html(markdown), "output"):
        value = data.get("application/json")
        text = json.dumps(value, ensure_ascii=False, indent=2) if value else data.get("text/latex")
        page.add(_printed(text or data.get("text/plain", "")), "output")


def _image(data: dict[str, Any]) -> str | None:
    """An SVG in an `<img>` can neither run a script nor load anything."""
    if kind := next((kind for kind in IMAGES if kind in data), None):
        return picture_url(from_base64(data[kind]))
    if not (drawing := data.get(SVG)):
        return None
    # An output holds the drawing itself, and an attachment its Base64.
    content = drawing.encode(errors="replace") if "<" in drawing else from_base64(drawing)
    return data_url(content, SVG) if content else None


def _printed(text: str) -> str:
    """Of a long output the start and the end, where a result or an error's cause is."""
    text, half = clean_text(text), OUTPUT_CHARACTERS // 2
    if len(text) > OUTPUT_CHARACTERS:
        head = text[:half].rpartition("\n")[0] or text[:half]
        tail = text[-half:].partition("\n")[2] or text[-half:]
        text = f"{head}\n[{len(text) - len(head) - len(tail):,} characters are left out]\n{tail}"
    return _pre(text)


def _pre(text: str) -> str:
    return f"<pre>{html.escape(text.strip(chr(10)))}</pre>"
