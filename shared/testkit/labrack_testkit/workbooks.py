"""Synthetic XLSX files: the least that the format asks for."""

import io
import zipfile
from collections.abc import Mapping, Sequence
from itertools import groupby
from string import ascii_uppercase
from typing import Any
from xml.sax.saxutils import escape, quoteattr

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
PACKAGE = "http://schemas.openxmlformats.org/package/2006/relationships"


def workbook(
    sheets: Mapping[str, Any], merged: Sequence[str] = (), calculated: bool = True
) -> bytes:
    """Each sheet is a list of rows, or a dict of values by cell, such as {"B7": 1}.

    `merged` holds ranges, such as "A2:A3". A formula's value is a pair: ("1+1", 2).
    """
    content = io.BytesIO()
    listed = links = ""
    with zipfile.ZipFile(content, "w") as book:
        for n, (name, cells) in enumerate(sheets.items(), 1):
            listed += f'<sheet name={quoteattr(name)} sheetId="{n}" r:id="r{n}"/>'
            links += _link(f"r{n}", "worksheet", f"worksheets/sheet{n}.xml")
            book.writestr(f"xl/worksheets/sheet{n}.xml", _sheet(cells, merged))
        stale = "" if calculated else '<calcPr fullCalcOnLoad="1"/>'
        book.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns="{MAIN}" xmlns:r="{RELATIONS}">'
            f"<sheets>{listed}</sheets>{stale}</workbook>",
        )
        root = _link("r0", "officeDocument", "xl/workbook.xml")
        for path, inner in (("xl/_rels/workbook.xml.rels", links), ("_rels/.rels", root)):
            book.writestr(path, f'<Relationships xmlns="{PACKAGE}">{inner}</Relationships>')
    return content.getvalue()


def _link(name: str, kind: str, target: str) -> str:
    return f'<Relationship Id="{name}" Type="{RELATIONS}/{kind}" Target="{target}"/>'


def _cell(at: str, value: object) -> str:
    if isinstance(value, tuple):
        return f'<c r="{at}"><f>{value[0]}</f><v>{value[1]}</v></c>'
    if isinstance(value, str):
        return f'<c r="{at}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
    return f'<c r="{at}"><v>{value}</v></c>'


def _sheet(cells: Any, merged: Sequence[str]) -> str:
    if isinstance(cells, list):
        cells = {
            f"{chr(ord('A') + column)}{line}": value
            for line, row in enumerate(cells, 1)
            for column, value in enumerate(row)
            if value is not None
        }
    rows = groupby(cells, lambda at: at.lstrip(ascii_uppercase))
    written = "".join(
        f'<row r="{line}">{"".join(_cell(at, cells[at]) for at in places)}</row>'
        for line, places in rows
    )
    ranges = "".join(f'<mergeCell ref="{cells}"/>' for cells in merged)
    merges = f"<mergeCells>{ranges}</mergeCells>" if merged else ""
    return f'<worksheet xmlns="{MAIN}"><sheetData>{written}</sheetData>{merges}</worksheet>'
