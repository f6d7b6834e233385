"""A Jupyter notebook's cells, with their outputs."""

import json
import re
from collections.abc import Iterator
from typing import Any

import nbformat

from labrack_research.documents.notation import inline_scripts
from labrack_research.documents.pages import Page, Pictures, from_base64
from labrack_research.documents.passages import clean_text
from labrack_research.documents.web_pages import html_text

# A progress bar draws its line again and again.
REDRAWN = re.compile(r"^[^\n]*\r(?=[^\r\n])", re.MULTILINE)
EMBEDDED = re.compile(r"!\[([^\]\n]*)\]\(data:image/[\w+]+;base64,([^)]*)\)")
IMAGES = ("image/png", "image/jpeg", "image/gif")


def read_notebook(source: str) -> Any:
    return nbformat.convert(nbformat.reader.reads(source), 4)  # type: ignore[no-untyped-call]


def notebook_pages(source: str) -> list[Page]:
    notebook = read_notebook(source)
    language = notebook.metadata.get("kernelspec", {}).get("language", "")
    pictures, pages = Pictures(), []
    for number, cell in enumerate(notebook.cells, 1):
        text = "\n\n".join(filter(None, _blocks(cell, language, pictures)))
        pages.append(Page(text, {"cell": number}, pictures=pictures.named_in(text)))
    return pages


def _blocks(cell: Any, language: str, pictures: Pictures) -> Iterator[str]:
    if cell.cell_type == "code":
        yield _fenced(cell.source, language)
    else:
        yield _markdown(cell.source, pictures)
    for bundle in cell.get("attachments", {}).values():
        yield _shown(bundle, pictures)
    outputs = [_output(output, pictures) for output in cell.get("outputs", [])]
    if any(outputs):
        yield from ["Output:", *outputs]


def _output(output: Any, pictures: Pictures) -> str:
    if output.output_type == "stream":
        return _fenced(REDRAWN.sub("", output.text))
    if output.output_type == "error":
        return _fenced(f"{output.ename}: {output.evalue}")
    return _shown(output.get("data", {}), pictures)


def _shown(bundle: dict[str, Any], pictures: Pictures) -> str:
    """The form of a result that says the most."""
    if kind := next((kind for kind in IMAGES if kind in bundle), None):
        return pictures.mark(from_base64(bundle[kind]))
    value = bundle.get("application/json")
    return (
        html_text(bundle.get("text/html", ""), pictures)
        or _markdown(bundle.get("text/markdown", ""), pictures)
        or bundle.get("text/latex")
        or _fenced(json.dumps(value, ensure_ascii=False) if value else bundle.get("text/plain", ""))
    )


def _markdown(text: str, pictures: Pictures) -> str:
    text = EMBEDDED.sub(lambda found: pictures.mark(from_base64(found[2]), found[1]), text)
    return inline_scripts(text)


def _fenced(text: str, language: str = "") -> str:
    text = clean_text(text).strip("\r\n")
    return f"```{language}\n{text}\n```" if text.strip() else ""
