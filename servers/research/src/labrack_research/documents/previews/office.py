"""Word files and slides, from the text that their readers write.

That text is not passed to a Markdown parser, since the readers leave what was typed as it is:
`2*3*4` and `<LOD` would lose signs, and lists would be numbered anew.
"""

import html
import re
from collections.abc import Mapping
from pathlib import Path

import docx

from labrack_research.documents.formats import check_office_file
from labrack_research.documents.notation import TABLE_HEAD
from labrack_research.documents.office.package import open_package
from labrack_research.documents.office.slides import slide_pages
from labrack_research.documents.office.word import WordReader
from labrack_research.documents.pages import PAGE_BREAK, PICTURE
from labrack_research.documents.passages import clean_text
from labrack_research.documents.previews.markdown import start_of
from labrack_research.documents.previews.page import (
    PAGE_CHARACTERS,
    PICTURE_CHARACTERS,
    PreviewPage,
    picture,
    picture_url,
)

HEADING = re.compile(r"(#{1,6}) (.*)", re.DOTALL)
NO_HEADING = re.compile(r"^\\(?=#{1,6} )", re.MULTILINE)
MARKED_PICTURE = re.compile(r"\[Picture (\d{1,6})(?:: ([^\[\]]*))?\]")
INLINE = {
    "sup": re.compile(r"\^\{([^{}<]{1,200})\}"),
    "sub": re.compile(r"_\{([^{}<]{1,200})\}"),
    "del": re.compile(r"~~((?:[^~<]|</?su[bp]>)+)~~"),
}
BLOCK_CHARACTERS = 20
WITHOUT_LAYOUT = "This is the text with its tables and pictures, without the layout."


def show_word(file: Path, page: PreviewPage) -> None:
    check_office_file(file, page.path)
    reader = WordReader(open_package(docx.Document, file))
    blocks = page.share_of(_blocks_of(reader.text()), _size)
    _show(blocks, dict(enumerate(reader.pictures, 1)), page)
    page.note(f"{WITHOUT_LAYOUT} Tracked changes are shown as accepted.")


def show_slides(file: Path, page: PreviewPage) -> None:
    check_office_file(file, page.path)
    slides, page.unit = slide_pages(file), "Slide"
    if slides:
        slide = slides[page.index_among(len(slides))]
        numbers = dict.fromkeys(map(int, PICTURE.findall(slide.text)))
        # They differ only if someone has typed what looks like a picture's mark.
        pictures = slide.pictures if len(numbers) == len(slide.pictures) else ()
        _show(_blocks_of(slide.text), dict(zip(numbers, pictures, strict=False)), page)
    page.note(WITHOUT_LAYOUT)


def _blocks_of(text: str) -> list[str]:
    blocks = clean_text(text).replace(PAGE_BREAK, "\n\n").split("\n\n")
    return [block.strip("\n") for block in blocks if block.strip()]


def _size(block: str) -> int:
    return BLOCK_CHARACTERS + len(block) + PICTURE_CHARACTERS * len(PICTURE.findall(block))


def _show(blocks: list[str], pictures: Mapping[int, bytes], page: PreviewPage) -> None:
    def drawn(mark: re.Match[str]) -> str:
        if (number := int(mark[1])) not in pictures:
            return mark[0]
        description = html.unescape(mark[2] or f"Picture {number}")
        return picture(picture_url(pictures[number]), description)

    shown = _blocks_of("\n\n".join(start_of(block, PAGE_CHARACTERS, page) for block in blocks))
    markup = MARKED_PICTURE.sub(drawn, "".join(map(_block, shown)))
    for tag, pattern in INLINE.items():
        markup = pattern.sub(rf"<{tag}>\1</{tag}>", markup)
    page.add(markup, "typed")


def _block(text: str) -> str:
    if heading := HEADING.fullmatch(text):
        return f"<h{len(heading[1])}>{html.escape(heading[2])}</h{len(heading[1])}>"
    if TABLE_HEAD.match(f"{text}\n"):
        head, _, *rows = text.split("\n")
        return f"<table>{_row(head, 'th')}{''.join(_row(row, 'td') for row in rows)}</table>"
    return f"<p>{html.escape(NO_HEADING.sub('', text))}</p>"


def _row(line: str, tag: str) -> str:
    cells = (html.escape(cell.replace(r"\|", "|")) for cell in line[2:-2].split(" | "))
    row = "".join(f"<{tag}>{cell}</{tag}>" for cell in cells)
    return f"<tr>{row.replace('&lt;br&gt;', '<br>')}</tr>"
