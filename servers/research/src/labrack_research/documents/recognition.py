"""Whether scanned pages can be read, and what replies say about it."""

from typing import Any

from labrack_research.settings import Documents
from labrack_shared import Call, Program, find_program

TESSERACT = Program(
    "tesseract", "run `labrack setup`, or apt install tesseract-ocr. Only scanned pages need it."
)
NO_OCR = "OCR would read them, but Tesseract is not installed on the server."
OCR_NOTE = (
    "Text with ocr: true was recognized in a picture, and may be misread; ? marks a doubt. "
    "Check numbers, exponents, ± and Greek letters with document_read(image=true)."
)


def has_ocr() -> bool:
    return find_program(TESSERACT.name) is not None


def tesseract_for(call: Call) -> list[Any] | None:
    """What a worker needs to run it, or None if it is not installed."""
    limits = call.settings[Documents]
    return [TESSERACT.path(), limits.ocr_languages, limits.seconds] if has_ocr() else None
