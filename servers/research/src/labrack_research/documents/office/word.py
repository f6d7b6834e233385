"""A Word document as Markdown, as it reads with its tracked changes accepted.

python-docx opens the file. Its own `text` leaves out insertions, text boxes, content controls,
equations and notes, so the elements are walked here.
"""

import re
from collections import ChainMap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docx

from labrack_research.documents.equations import linear, local_name
from labrack_research.documents.notation import (
    Piece,
    Script,
    in_one_cell,
    join_scripts,
    markdown_table,
    no_heading,
    scripted,
    struck,
)
from labrack_research.documents.office.charts import graphic_text, related, xml_of
from labrack_research.documents.office.numbering import Numbering, W, value_of
from labrack_research.documents.office.package import open_package
from labrack_research.documents.office.symbols import as_drawn
from labrack_research.documents.pages import PAGE_BREAK, Page, Pictures, parts_of

GONE = ("del", "moveFrom", "Fallback")
CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
SCRIPTS: dict[str | None, Script] = {"superscript": "^", "subscript": "_"}
NOTES = {"footnote": "", "endnote": "end", "comment": "comment"}
HEADING = re.compile(r"heading ([1-6])|title", re.IGNORECASE)
# In half points. Less than this only lines a sign up with its neighbours.
RAISED = 5
MAX_COLUMNS = 64
MAX_STYLE_DEPTH = 20

RunFormat = dict[str, str]


def word_pages(file: Path) -> list[Page]:
    reader = WordReader(open_package(docx.Document, file))
    return list(parts_of(reader.text(), reader.pictures))


class WordReader:
    def __init__(self, document: Any) -> None:
        self.pictures = Pictures()
        self._body, self._part = document.element.body, document.part
        self._styles = {style.get(f"{W}styleId"): style for style in document.styles.element}
        self._formats: dict[str | None, RunFormat] = {}
        self._numbering = Numbering(next(map(xml_of, self._parts("numbering")), None))
        self._notes = {
            (kind, note.get(f"{W}id")): (part, note)
            for kind in NOTES
            for part in self._parts(f"{kind}s")
            for note in xml_of(part)
        }
        self._note_counts = dict.fromkeys(NOTES, 0)
        # Text boxes, charts and notes, which follow the paragraph that holds them.
        self._asides: list[str] = []

    def text(self) -> str:
        blocks = list(self._blocks(self._body))
        for kind in ("header", "footer"):
            texts = (self._text_in(part, xml_of(part)) for part in self._parts(kind))
            blocks += [f"[Page {kind}: {text}]" for text in dict.fromkeys(texts) if text]
        return "\n\n".join(blocks)

    def _parts(self, kind: str) -> list[Any]:
        links = self._part.rels.values()
        return [link.target_part for link in links if link.reltype.endswith(f"/{kind}")]

    def _text_in(self, part: Any, element: Any) -> str:
        outer, self._part = self._part, part
        text = " ".join(self._blocks(element))
        self._part = outer
        return text

    def _blocks(self, parent: Any) -> Iterator[str]:
        outer, self._asides = self._asides, []
        for block in _inside(parent, "p", "tbl", "altChunk"):
            if (kind := local_name(block)) == "altChunk":
                text = "[Content from another file, not read. Saving in Word makes it readable.]"
            else:
                text = self._paragraph(block) if kind == "p" else self._table(block)
            yield from filter(None, [text, *self._asides])
            self._asides = []
        self._asides = outer

    def _table(self, table: Any) -> str:
        """A merged cell's text is in each place that it covers."""
        rows: list[list[str]] = []
        for row in _inside(table, "tr"):
            if value_of(row, "trPr", "del") is not None:
                continue
            cells = [""] * min(int(value_of(row, "trPr", "gridBefore") or 0), MAX_COLUMNS)
            for cell in _inside(row, "tc"):
                text = in_one_cell("\n".join(self._blocks(cell)))
                if value_of(cell, "tcPr", "vMerge") in ("", "continue") and rows:
                    text = text or "".join(rows[-1][len(cells) : len(cells) + 1])
                elif value_of(cell, "tcPr", "hMerge") in ("", "continue") and cells:
                    text = text or cells[-1]
                cells += [text] * min(int(value_of(cell, "tcPr", "gridSpan") or 1), MAX_COLUMNS)
            rows.append(cells)
        return markdown_table(rows)

    def _paragraph(self, paragraph: Any) -> str:
        style = value_of(paragraph, "pPr", "pStyle")
        settings = [paragraph, *self._lineage(style)]
        text = join_scripts(self._pieces(paragraph, style)).strip(" \t\n")
        if not text.strip() and value_of(paragraph, "pPr", "rPr", "del") is not None:
            return text
        label, depth = "", int(_first(settings, "pPr", "numPr", "ilvl") or 0)
        if list_id := _first(settings, "pPr", "numPr", "numId"):
            label = self._numbering.next_label(list_id, depth)
        if not text.strip():
            return text
        start = PAGE_BREAK if text.startswith(PAGE_BREAK) else ""
        if heading := HEADING.fullmatch(_first(settings[1:], "name") or ""):
            return f"{start}{'#' * int(heading[1] or 1)} {label}{text.lstrip()}"
        return start + no_heading(f"{'  ' * min(depth, 8)}{label}{text.lstrip()}")

    def _lineage(self, style: str | None) -> list[Any]:
        """A style, and those that it is based on."""
        styles: list[Any] = []
        while style and style in self._styles and len(styles) < MAX_STYLE_DEPTH:
            styles.append(self._styles[style])
            style = value_of(styles[-1], "basedOn")
        return styles

    def _style_format(self, style: str | None) -> RunFormat:
        if style not in self._formats:
            self._formats[style] = dict(ChainMap(*map(_format_of, self._lineage(style))))
        return self._formats[style]

    def _pieces(self, paragraph: Any, style: str | None) -> Iterator[Piece]:
        for element in _inside(paragraph, "r", "oMath", "oMathPara"):
            if local_name(element) != "r":
                yield "\n".join(map(linear, element.iter("{*}oMath"))), ""
                continue
            own = _format_of(element)
            form = self._style_format(style) | self._style_format(own.get("rStyle")) | own
            if not _is_on(form, "vanish"):
                yield from self._run(element, form)

    def _run(self, run: Any, form: RunFormat) -> Iterator[Piece]:
        shift, script = _half_points(form.get("position", "")), SCRIPTS.get(form.get("vertAlign"))
        script = script or ("^" if shift >= RAISED else "_" if shift <= -RAISED else "")
        for child in run:
            kind = local_name(child)
            if kind == "t":
                text = as_drawn(child.text or "", form.get("rFonts"))
                is_struck = _is_on(form, "strike", "dstrike")
                yield (struck(scripted(text, script)), "") if is_struck else (text, script)
            elif kind == "sym":
                yield as_drawn(chr(int(child.get(f"{W}char"), 16)), child.get(f"{W}font")), script
            elif kind in CHARACTERS:
                is_page = child.get(f"{W}type") == "page"
                yield (
                    PAGE_BREAK if is_page else CHARACTERS[kind],
                    "" if kind != "noBreakHyphen" else script,
                )
            elif kind.removesuffix("Reference") in NOTES:
                yield self._note(kind.removesuffix("Reference"), child.get(f"{W}id")), ""
            elif kind == "fldChar":
                yield _field_value(child), ""
            elif kind == "ruby":
                yield "".join(child.find(f"{W}rubyBase").itertext(f"{W}t")), script
            elif kind != "rPr":
                yield "".join(self._drawn(child)), ""

    def _note(self, kind: str, key: str) -> str:
        if (kind, key) not in self._notes:
            return ""
        self._note_counts[kind] += 1
        mark = f"[^{NOTES[kind]}{self._note_counts[kind]}]"
        text = self._text_in(*self._notes.pop((kind, key)))
        self._asides.append(f"{mark}: {text}")
        return mark

    def _drawn(self, drawing: Any) -> Iterator[str]:
        described = next((found.get("descr") for found in drawing.iter("{*}docPr")), None)
        for item in _inside(drawing, "txbxContent", "blip", "imagedata", "chart", "relIds"):
            kind = local_name(item)
            part = related(self._part, item)
            if kind == "txbxContent":
                blocks = list(self._blocks(item))  # It swaps the list that they are added to.
                self._asides += blocks
            elif kind in ("blip", "imagedata"):
                yield self.pictures.mark(part and part.blob, described)
            elif part:
                self._asides.append(graphic_text(item, part))


def _inside(parent: Any, *kinds: str) -> Iterator[Any]:
    """The outermost elements of these kinds, through content controls, links and insertions."""
    for child in parent:
        kind = local_name(child)
        if kind in kinds:
            yield child
        elif kind not in GONE and not _is_placeholder(child):
            yield from _inside(child, *kinds)


def _is_placeholder(element: Any) -> bool:
    """A content control that still shows its prompt has no value. A cell must stay, though."""
    return (
        element.tag == f"{W}sdt"
        and value_of(element, "sdtPr", "showingPlcHdr") is not None
        and element.find(f"{W}sdtContent/{W}tc") is None
    )


def _field_value(field: Any) -> str:
    """A check box or a drop-down list of the older kind of form, whose value is not in the text."""
    if (box := field.find(f"{W}ffData/{W}checkBox")) is not None:
        state = value_of(box, "checked")
        state = value_of(box, "default") if state is None else state
        return "☐" if state in (None, "0", "false") else "☒"
    entries = field.findall(f"{W}ffData/{W}ddList/{W}listEntry")
    chosen = int(value_of(field, "ffData", "ddList", "result") or 0)
    return "".join(entry.get(f"{W}val", "") for entry in entries[chosen : chosen + 1])


def _first(owners: list[Any], *path: str) -> str | None:
    values = (value_of(owner, *path) for owner in owners)
    return next((value for value in values if value is not None), None)


def _format_of(owner: Any) -> RunFormat:
    """What a run or a style says of its text. `rFonts` is the font of Latin letters."""
    settings = (child for found in owner.iterchildren(f"{W}rPr") for child in found)
    values = {
        local_name(s): s.get(f"{W}ascii") if s.tag == f"{W}rFonts" else s.get(f"{W}val", "")
        for s in settings
    }
    return {name: value for name, value in values.items() if value is not None}


def _half_points(length: str) -> float:
    """Strict Open XML writes 6 as 3pt."""
    found = re.fullmatch(r"(-?\d+(?:\.\d+)?)(pt)?", length)
    return float(found[1]) * (2 if found[2] else 1) if found else 0


def _is_on(form: RunFormat, *names: str) -> bool:
    return any(form.get(name, "0") not in ("0", "false", "off") for name in names)
