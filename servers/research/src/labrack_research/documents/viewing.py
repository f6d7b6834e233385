"""Chosen pages of a file, as text or as images. This runs in a worker, as `readers` does."""

import base64
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from labrack_research.documents.formats import PDF, Pages, format_of
from labrack_research.documents.pages import NEEDS_OCR, Page
from labrack_research.documents.passages import clean_text
from labrack_research.documents.readers import plain_pages
from labrack_research.documents.words import dehyphenate, vocabulary_of
from labrack_shared import InvalidInput

RANGE = re.compile(r"\s*(\d{1,9})\s*(?:([-–—])\s*(\d{1,9})?\s*)?")
# The longer side. Models scale a larger image down.
PIXELS = 1568
JPEG_QUALITIES = (85, 60, 40)
MAX_IMAGES = 4


def page_range(pages: str | None) -> tuple[int, int | None]:
    """The first page, and the last if there is one."""
    found = RANGE.fullmatch(pages or "1-")
    if found and (first := int(found[1])):
        last = int(found[3]) if found[3] else None if found[2] else first
        if last is None or first <= last:
            return first, last
    raise InvalidInput(
        f"{pages!r} is no page or range of pages.",
        'Give one such as "3" or "3-5", counting from 1.',
    )


def view_text(file: str, name: str, pages: str | None, characters: int) -> dict[str, Any]:
    """The first of these pages, until they hold more than so many characters."""
    document, numbers, facts = _open(file, name, pages)
    read = []
    for number in numbers:
        page = document[number - 1]
        read.append(_entry(page, number, facts["unit"] == PDF.unit))
        # A page counts for something, so that a long scan is not gone through to its end.
        characters -= max(len(page.text), 500 if page.problem in NEEDS_OCR else 20)
        if characters < 0:
            break
    return facts | {"pages": read}


def view_recognized(file: str, name: str, number: int, tesseract: list[Any]) -> dict[str, Any]:
    from labrack_research.documents.pdf.pages import Pdf

    return _entry(Pdf(Path(file), name).recognized(number - 1, tesseract), number, True)


def view_images(file: str, name: str, pages: str | None, skip: int, room: int) -> dict[str, Any]:
    """A PDF's pages as drawn, or else the pictures on the pages, as many as fit in `room` bytes."""
    document, numbers, facts = _open(file, name, pages)
    images: list[dict[str, Any]] = []
    for number, at, picture in _pictures(document, numbers, skip):
        if len(images) == MAX_IMAGES:
            return facts | {"images": images, "next": (number, at)}
        data, kind = encoded(picture(), room, may_shrink=not images) if picture else (b"", "")
        if len(data) > room:
            return facts | {"images": images, "next": (number, at)}
        room -= len(data)
        images.append({"page": number, "data": base64.b64encode(data).decode(), "type": kind})
    return facts | {"images": images, "next": None}


def _open(file: str, name: str, pages: str | None) -> tuple[Pages, range, dict[str, Any]]:
    kind = format_of(Path(file), name)
    document = kind.open(Path(file), name) if kind else plain_pages(Path(file), name)
    unit, count = kind.unit if kind else "part", len(document)
    first, last = page_range(pages)
    if not count:
        raise InvalidInput(f"{name} is empty.", details={"reason": "empty"})
    if first > count:
        raise InvalidInput(
            f"{name} has {count} {unit}{'s' * (count > 1)}, so there is no {unit} {first}.",
            f'Give pages within "1-{count}".',
        )
    last = min(last or count, count)
    return document, range(first, last + 1), {"unit": unit, "page_count": count, "last": last}


def _entry(page: Page, number: int, has_line_ends: bool) -> dict[str, Any]:
    text = clean_text(page.text)
    if has_line_ends:
        text, _ = dehyphenate(text, vocabulary_of(text))
    return {"page": number, "text": text, "ocr": "ocr" in page.place, "problem": page.problem}


def _pictures(document: Any, numbers: Iterable[int], skip: int) -> Iterator[tuple[int, int, Any]]:
    """Each picture's page, its place there, and what draws it: None if nothing here can."""
    for number in numbers:
        if hasattr(document, "image"):
            yield number, 0, lambda index=number - 1: document.image(index, PIXELS)
            continue
        for at, content in list(enumerate(document[number - 1].pictures))[skip:]:
            image = decoded(content)
            yield number, at, image and image.copy
        skip = 0


def decoded(content: bytes) -> Any:
    """A picture, no larger than it is shown. None if it cannot be read."""
    from PIL import Image

    try:
        image = Image.open(io.BytesIO(content))
        image.thumbnail((PIXELS, PIXELS))
        image.load()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    return image


def encoded(image: Any, room: int, may_shrink: bool) -> tuple[bytes, str]:
    """As a PNG if that fits, and else as a JPEG. A transparent picture is put on white."""
    from PIL import Image

    if image.mode.startswith(("I", "F")):  # A microscope's 16 bits would all clip to white.
        image = image.convert("F")
        scale = 255 / (image.getextrema()[1] or 1)
        image = image.point(lambda value: value * scale)
    white = Image.new("RGBA", image.size, "white")
    image = Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    forms: list[tuple[str, dict[str, int]]] = [("png", {})]
    forms += [("jpeg", {"quality": q}) for q in JPEG_QUALITIES[: None if may_shrink else 1]]
    for kind, options in forms:
        image.save(content := io.BytesIO(), kind, **options)
        if content.tell() <= room:
            break
    if content.tell() > room and may_shrink:
        return encoded(image.reduce(2), room, may_shrink)
    return content.getvalue(), f"image/{kind}"
