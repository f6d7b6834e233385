"""A PDF's page as a picture, so that the browser never opens the file itself."""

from pathlib import Path

from labrack_research.documents.pdf.pages import Pdf
from labrack_research.documents.previews.page import PreviewPage, data_url
from labrack_research.documents.viewing import PIXELS, encoded
from labrack_shared import InvalidInput

MAX_BYTES = 1_500_000


def show_pdf(file: Path, page: PreviewPage) -> None:
    document = Pdf(file, page.path)
    try:
        image = document.image(page.index_among(len(document)), PIXELS)
    except InvalidInput as error:  # The other pages may be whole.
        page.note(error.message)
    else:
        page.image = data_url(*encoded(image, MAX_BYTES, may_shrink=True))
