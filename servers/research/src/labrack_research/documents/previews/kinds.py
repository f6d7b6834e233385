"""One page of any document. Each library is imported when it is needed."""

from pathlib import Path
from typing import Any

from labrack_research.documents.formats import FORMATS, PDF, format_of


def preview(file: str, name: str, number: int) -> dict[str, Any]:
    from labrack_research.documents.previews.page import PreviewPage

    kind, page = format_of(Path(file), name), PreviewPage(name, number)
    if kind is None:
        from labrack_research.documents.previews.markdown import show_markdown

        show_markdown(Path(file), page)
        return page.result()
    if kind is PDF:
        from labrack_research.documents.previews.pdf import show_pdf as show
    elif kind is FORMATS[".ipynb"]:
        from labrack_research.documents.previews.notebook import show_notebook as show
    elif kind is FORMATS[".pptx"]:
        from labrack_research.documents.previews.office import show_slides as show
    else:
        from labrack_research.documents.previews.office import show_word as show
    with kind.reading(name):
        show(Path(file), page)
    return page.result()
