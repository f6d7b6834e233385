"""One page of a preview. All HTML passes through `PreviewPage.add`, which makes it harmless."""

import base64
import html
import posixpath
import re
import secrets
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar
from urllib.parse import unquote

import nh3

from labrack_research.documents.viewing import decoded, encoded
from labrack_shared.paths import LAB

Item = TypeVar("Item")
Kind = Literal["prose", "typed", "code", "output", "error"]
"""In "typed" text, line breaks and spaces count."""

PAGE_CHARACTERS = 150_000
PICTURE_CHARACTERS = 10_000
"""What a picture counts for when a document is divided into pages."""
PICTURE_BYTES = 250_000
MAX_BYTES = 5_000_000
"""Of one page's HTML with its pictures, which must fit in a tool's result."""
MAX_FILES = 500
TAGS = {
    *("p", "div", "span", "br", "hr", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "pre"),
    *("a", "img", "b", "strong", "i", "em", "u", "s", "strike", "del", "ins", "mark", "sub", "sup"),
    *("code", "kbd", "samp", "tt", "var", "q", "cite", "abbr", "center", "details", "summary"),
    *("table", "caption", "thead", "tbody", "tfoot", "tr", "th", "td", "figure", "figcaption"),
    *("ul", "ol", "li", "dl", "dt", "dd"),
}
CELL = {"align", "colspan", "rowspan"}
ATTRIBUTES = {"*": {"id"}, "a": {"href", "name", "title"}, "img": {"src", "alt", "width"}}
ATTRIBUTES |= {"th": CELL, "td": CELL, "ol": {"start", "type"}, "li": {"value"}}
ACTIVE = ("script", "iframe", "object", "svg", "math", "canvas", "video", "audio", "select")
HAS_ACTIVE = re.compile(rf"<({'|'.join(ACTIVE)}|embed|input|button)\b", re.IGNORECASE)
# So that no name in a document can stand for a part of the page around it.
ID_PREFIX = "in-file-"
WEB_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
EMBEDDED = re.compile(r"data:image/(png|jpeg|gif|webp|svg\+xml)[;,]", re.IGNORECASE)
NOT_A_PATH = re.compile(r"[a-z][a-z\d+.-]*:|//", re.IGNORECASE)


class PreviewPage:
    def __init__(self, path: str, number: int) -> None:
        self.path, self.number, self.count, self.unit = path, number, 1, "Page"
        self.image: str | None = None
        self.attachments: dict[str, str] = {}
        """The pictures of a notebook's cell, by name."""
        self._blocks: list[dict[str, Any]] = []
        self._notes: dict[str, None] = {}
        self._files: list[dict[str, str]] = []
        self._room = MAX_BYTES
        # Stands for a file's address, which only the portal knows. No document can guess it.
        self._mark = secrets.token_hex(16)
        self._cleaner = nh3.Cleaner(
            tags=TAGS,
            clean_content_tags={*ACTIVE, "style", "title", "noscript", "button"},
            attributes=ATTRIBUTES,
            attribute_filter=self._attribute,
            url_schemes={"http", "https", "mailto", "data", "attachment"},
            # A table keeps its columns on a phone, and scrolls, by keyboard too.
            set_tag_attribute_values={"table": {"class": "data", "tabindex": "0"}},
        )

    def index_among(self, count: int) -> int:
        """Past the end it is the last page, since a file can be replaced while it is read."""
        self.count = max(count, 1)
        self.number = min(self.number, self.count)
        return self.number - 1

    def share_of(self, items: Sequence[Item], size: Callable[[Item], int]) -> list[Item]:
        """The items of this page, for a document that has no pages of its own."""
        parts: list[list[Item]] = [[]]
        used, self.unit = 0, "Part"
        for item in items:
            if (used := used + (own := size(item))) > PAGE_CHARACTERS and parts[-1]:
                parts.append([])
                used = own
            parts[-1].append(item)
        return parts[self.index_among(len(parts))]

    def add(self, markup: str, kind: Kind = "prose", label: str = "") -> bool:
        """False if nothing of it can be seen."""
        if HAS_ACTIVE.search(markup):
            self.note("Scripts, controls and embedded content are left out.")
        # A browser may nest the cleaned HTML differently, and so find an end tag to spare. That of
        # a `div` would end the preview's frame; no other element of `TAGS` is open around it.
        clean = re.sub(r"(</?)div\b", r"\1section", self._cleaner.clean(markup))
        if not re.search(r"<(img|hr)\b|(^|>)\s*[^<\s]", clean):
            return False
        if (size := len(clean.encode())) > self._room:
            self.note("Something is too large to show, and is marked where it is left out.")
            clean, size = "<p>[Too large to show]</p>", 0
        self._room -= size
        pieces = re.split(rf"{self._mark}(\d+)", clean)
        mixed = [self._files[int(piece)] if at % 2 else piece for at, piece in enumerate(pieces)]
        self._blocks.append({"kind": kind, "label": label, "html": mixed})
        return True

    def note(self, text: str) -> None:
        self._notes[text] = None

    def result(self) -> dict[str, Any]:
        place = {"unit": self.unit, "page": self.number, "page_count": self.count}
        return place | {"image": self.image, "blocks": self._blocks, "notes": list(self._notes)}

    def _attribute(self, tag: str, name: str, value: str) -> str | None:
        """Only the forms of address that are named here are kept."""
        value = value.strip()
        if name in ("id", "name"):
            return ID_PREFIX + value
        if name == "href" and value.startswith("#"):
            return f"#{ID_PREFIX}{value[1:]}"
        if name == "href":
            return value if WEB_LINK.match(value) else self._file("link", value)
        if name != "src" or EMBEDDED.match(value):
            return value
        found = self.attachments.get(unquote(value)) or self._file("figure", value)
        if not found:
            self.note("Images from outside the session and the lab folders are not loaded.")
        return found

    def _file(self, use: str, address: str) -> str | None:
        """What stands for a file of the same session, or of a lab folder."""
        given = unquote(re.split("[?#]", address)[0]).replace("\\", "/")
        if not given or NOT_A_PATH.match(given):
            return None
        path = posixpath.normpath(posixpath.join(posixpath.dirname(self.path), given))
        if _root_of(path) not in (_root_of(self.path), LAB):
            return None
        if len(self._files) == MAX_FILES:
            self.note(f"Only the first {MAX_FILES} links to files and their images work.")
            return None
        self._files.append({use: path})
        return f"{self._mark}{len(self._files) - 1}"


def _root_of(path: str) -> str:
    """Empty within the session, and else such as `/lab` or `..`."""
    return "".join(re.findall(r"^/[^/]*|^\.\.(?=/|$)", path))


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def picture_url(content: bytes | None) -> str | None:
    """Drawn anew, so that its size is bounded and a browser can show a TIFF too."""
    image = decoded(content) if content else None
    return data_url(*encoded(image, PICTURE_BYTES, may_shrink=True)) if image else None


def picture(url: str | None, description: str) -> str:
    said = html.escape(description)
    return f'<img src="{url}" alt="{said}">' if url else f"[{said}: it cannot be shown here]"
