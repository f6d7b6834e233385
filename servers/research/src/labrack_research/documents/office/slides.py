"""A PowerPoint file's slides as Markdown, each with its speaker's notes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pptx

from labrack_research.documents.equations import local_name
from labrack_research.documents.notation import in_one_cell, markdown_table, no_heading
from labrack_research.documents.office.charts import graphic_text, related
from labrack_research.documents.office.drawing_text import paragraph_text
from labrack_research.documents.office.numbering import written
from labrack_research.documents.office.package import open_package
from labrack_research.documents.pages import Page, Pictures

TITLES = ("title", "ctrTitle")
SHAPES = ("sp", "pic", "graphicFrame", "grpSp", "AlternateContent")


def slide_pages(file: Path) -> list[Page]:
    slides = open_package(pptx.Presentation, file).slides
    pictures, pages = Pictures(), []
    for number, slide in enumerate(slides, 1):
        # Placeholders take their places from the layout, which python-pptx looks up.
        places = {shape.element: (shape.top or 0, shape.left or 0) for shape in slide.placeholders}
        blocks = ["[Hidden slide]"] if slide.element.get("show") in ("0", "false") else []
        blocks += _shapes(slide.shapes.element, slide.part, places, pictures)
        notes = slide.notes_slide.notes_placeholder if slide.has_notes_slide else None
        if notes is not None and (said := _text(notes.element)):
            blocks.append(f"Speaker notes: {said}")
        text = "\n\n".join(filter(None, blocks))
        pages.append(Page(text, {"page": number}, pictures=pictures.named_in(text)))
    return pages


def _shapes(group: Any, part: Any, places: dict[Any, Any], pictures: Pictures) -> Iterator[str]:
    """The title, then the others from top to bottom. An equation's shape is a `Choice`."""
    shapes = [child for child in group if local_name(child) in SHAPES]
    for shape in sorted(shapes, key=lambda s: (not _is_title(s), places.get(s) or _place(s))):
        match local_name(shape):
            case "grpSp":
                yield from _shapes(shape, part, places, pictures)
            case "AlternateContent":
                yield from _shapes(shape[0], part, places, pictures)
            case "sp" if _is_title(shape):
                yield (title := " ".join(_text(shape).split())) and f"# {title}"
            case "sp":
                yield no_heading(_text(shape))
            case _:
                yield from _graphics(shape, part, pictures)


def _graphics(shape: Any, part: Any, pictures: Pictures) -> Iterator[str]:
    for item in shape.iter("{*}tbl", "{*}blip", "{*}chart", "{*}relIds"):
        kind = local_name(item)
        target = related(part, item)
        if kind == "tbl":
            yield _table(item)
        elif kind == "blip":
            yield pictures.mark(target and target.blob, shape.find(".//{*}cNvPr").get("descr"))
        elif target:
            yield graphic_text(item, target)


def _is_title(shape: Any) -> bool:
    placeholder = shape.find("{*}nvSpPr/{*}nvPr/{*}ph")
    return placeholder is not None and placeholder.get("type") in TITLES


def _place(shape: Any) -> tuple[int, int]:
    corner = shape.find(".//{*}off")
    return (0, 0) if corner is None else (int(corner.get("y")), int(corner.get("x")))


def _table(table: Any) -> str:
    """A merged cell's text is in each place that it covers."""
    rows: list[list[str]] = []
    for row in table.iterfind("{*}tr"):
        cells: list[str] = []
        for cell in row.iterfind("{*}tc"):
            if cell.get("hMerge") in ("1", "true"):
                cells.append(cells[-1])
            elif cell.get("vMerge") in ("1", "true"):
                cells.append(rows[-1][len(cells)])
            else:
                cells.append(in_one_cell(_text(cell)))
        rows.append(cells)
    return markdown_table(rows)


def _text(shape: Any) -> str:
    lines, counts = [], dict[int, int]()
    for paragraph in shape.iterfind("{*}txBody/{*}p"):
        if not (text := paragraph_text(paragraph)):
            continue
        settings = paragraph.find("{*}pPr")
        depth = 0 if settings is None else min(int(settings.get("lvl", 0)), 8)
        numbered = paragraph.find("{*}pPr/{*}buAutoNum")
        counts = {at: count for at, count in counts.items() if at < depth + (numbered is not None)}
        if numbered is not None:
            counts[depth] = counts.get(depth, int(numbered.get("startAt", 1)) - 1) + 1
            text = f"{written(counts[depth], numbered.get('type', ''))}. {text}"
        lines.append("  " * depth + text)
    return "\n".join(lines)
