"""Opening the documents that are not plain text. Each library is imported when it is needed."""

import codecs
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from labrack_research.documents.pages import Page, Pictures, broken, parts_of
from labrack_research.documents.passages import clean_text
from labrack_shared import InvalidInput, LabrackError, LimitExceeded, format_bytes
from labrack_shared.text import SAMPLE_BYTES, read_text

MAX_CHARACTERS = 30_000_000
# A notebook or a web page holds its pictures as text.
MAX_SOURCE_CHARACTERS = 200_000_000
MAX_UNPACKED = 500 * 10**6
# lxml reports a lack of memory as a syntax error with this code.
XML_ERR_NO_MEMORY = 2
# The container of Office's formats before 2007, and of any file with a password.
COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
ZIP_FILE = b"PK\x03\x04"
SAVE_AS = {
    **dict.fromkeys((".doc", ".docm", ".dotx", ".odt", ".pages"), ".docx"),
    **dict.fromkeys((".ppt", ".pptm", ".ppsx", ".odp", ".key"), ".pptx"),
}
DETECTED = re.compile("ascii|utf.*|cp1252|iso8859-1")
META_CHARSET = re.compile(
    rb"<(?:meta|\?xml)[^<>]*(?:charset|encoding)=[\"']?([\w-]+)", re.IGNORECASE
)


class Pages(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Page: ...


class Format(NamedTuple):
    description: str
    unit: str
    """What one of its pages is."""
    read: Callable[[Path, str], Pages]

    def open(self, file: Path, name: str) -> Pages:
        with self.reading(name):
            return self.read(file, name)

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except (LabrackError, MemoryError, ImportError):
            raise
        except Exception as error:  # noqa: BLE001 - a library raises anything for a damaged file
            if isinstance(error, SyntaxError) and getattr(error, "code", None) == XML_ERR_NO_MEMORY:
                raise MemoryError from None
            raise broken(name, self.description) from None


def suffix_of(path: str) -> str:
    return posixpath.splitext(path.lower().removesuffix(".gz"))[1]


def format_of(file: Path, name: str) -> Format | None:
    """None for plain text and tables."""
    with file.open("rb") as content:
        start = content.read(5)
    suffix = suffix_of(name)
    if start.startswith((COMPOUND_FILE, ZIP_FILE)) and suffix in SAVE_AS:
        raise InvalidInput(
            f"{name} is in a format that is not read.", f"Save it as {SAVE_AS[suffix]} or as a PDF."
        )
    return PDF if start == b"%PDF-" else FORMATS.get(suffix)


def text_of(file: Path, name: str, limit: int = MAX_CHARACTERS, encoding: str | None = None) -> str:
    with file.open("rb") as content, read_text(content, name, encoding=encoding) as text:
        whole = text.read(limit + 1)
    if len(whole) > limit:
        raise too_long(name, limit)
    return clean_text(whole)


def check_size(path: str, size: int, limit: int) -> None:
    if size > limit:
        raise LimitExceeded(f"{path} is over {format_bytes(limit)}, the limit.", "Split it.")


def too_long(name: str, limit: int = MAX_CHARACTERS) -> LimitExceeded:
    return LimitExceeded(f"{name} has more than {limit:,} characters.", "Split it.")


def _pdf(file: Path, name: str) -> Pages:
    from labrack_research.documents.pdf.pages import Pdf

    return Pdf(file, name)


def _word(file: Path, name: str) -> Pages:
    from labrack_research.documents.office.word import word_pages

    check_office_file(file, name)
    return word_pages(file)


def _slides(file: Path, name: str) -> Pages:
    from labrack_research.documents.office.slides import slide_pages

    check_office_file(file, name)
    return slide_pages(file)


def _html(file: Path, name: str) -> Pages:
    from labrack_research.documents.web_pages import html_text

    pictures = Pictures()
    source = text_of(file, name, MAX_SOURCE_CHARACTERS, _declared_encoding(file))
    return list(parts_of(html_text(source, pictures), pictures))


def _declared_encoding(file: Path) -> str | None:
    """A page's own word for it, unless it is one that is detected or has since become UTF-8."""
    with file.open("rb") as content:
        start = content.read(SAMPLE_BYTES)
    with suppress(LookupError):
        found = META_CHARSET.search(start)
        declared = codecs.lookup(found[1].decode()).name if found else "ascii"
        is_utf8 = not start.isascii() and "\ufffd" not in start.decode(errors="replace")[:-1]
        if not is_utf8 and not DETECTED.fullmatch(declared):
            return declared
    return None


def _notebook(file: Path, name: str) -> Pages:
    from labrack_research.documents.notebooks import notebook_pages

    return notebook_pages(text_of(file, name, MAX_SOURCE_CHARACTERS))


def check_office_file(file: Path, name: str) -> None:
    with file.open("rb") as content:
        if content.read(4) == COMPOUND_FILE:
            raise InvalidInput(
                f"{name} is encrypted with a password, or is in the format from before 2007.",
                "Save a copy in the present format, without a password.",
                details={"reason": "encrypted"},
            )
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
            limit = format_bytes(MAX_UNPACKED)
            raise LimitExceeded(f"{name} unpacks to over {limit}, the limit.", "Split it.")


PDF = Format("a PDF", "page", _pdf)
FORMATS = {
    ".pdf": PDF,
    ".docx": Format("a Word document", "part", _word),
    ".pptx": Format("a PowerPoint presentation", "slide", _slides),
    **dict.fromkeys((".html", ".htm", ".xhtml"), Format("a web page", "part", _html)),
    ".ipynb": Format("a notebook", "cell", _notebook),
}
