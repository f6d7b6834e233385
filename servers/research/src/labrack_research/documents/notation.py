"""How every reader writes what plain text would lose: scripts, struck-out text and tables."""

import html
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple, Self

Script = Literal["", "^", "_"]
Piece = tuple[str, Script]

PLAIN = "0123456789+-‐−–=()"
SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁻⁼⁽⁾"
SUBSCRIPTS = "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₋₌₍₎"
FORMS = {"^": str.maketrans(PLAIN, SUPERSCRIPTS), "_": str.maketrans(PLAIN, SUBSCRIPTS)}
# These mean the same on the line.
MARKS = re.compile(r"[*∗⁎†‡§¶′″'’®™©°,.]+")
ORDINAL = re.compile(r"1st|2nd|3rd|\dth")
SCRIPT_TAG = re.compile(r"<(sup|sub)>([^<>\n]{1,80})</\1>")
# A table's header, with the heading that stands right above it.
TABLE_HEAD = re.compile(
    r"^(?:#{1,6} .{1,400}\n\n)?(?P<header>\|.*\n\|(?: ?:?-{3,}:? ?\|)+\n)", re.MULTILINE
)
MAX_SPAN = 1000
# Stands for a space that `collapse_blanks` must keep.
KEPT_SPACE = "\x01"


class Cell(NamedTuple):
    text: str
    rows: int
    """How many it covers, or 0 for all the rest."""
    columns: int

    @classmethod
    def of(cls, element: Any, text: str) -> Self:
        """That of a `td` or a `th`, in HTML or JATS."""
        rows, columns = (whole_number(element.get(name), 1) for name in ("rowspan", "colspan"))
        return cls(text, rows, min(max(columns, 1), MAX_SPAN))


def scripted(text: str, script: Script) -> str:
    """10⁵ and CO₂ where Unicode has the digits and signs, and otherwise V_{max} and x^{1,2}."""
    core = text.strip()
    if not script or not core or MARKS.fullmatch(core):
        return text
    if script == "^" and core in ("◦", "∘"):
        written = "°"
    elif set(core) <= set(f"{PLAIN} "):
        written = re.sub(r" (?=\D)|(?<=\D) ", "", core).translate(FORMS[script])
    else:
        written = f"{script}{{{core}}}"
    return text.replace(core, written)


def join_scripts(pieces: Iterable[Piece]) -> str:
    """Neighbours on one level are written together, so that an exponent stays in one piece."""
    line = ""
    for script, group in groupby((piece for piece in pieces if piece[0]), lambda piece: piece[1]):
        text = "".join(text for text, _ in group)
        is_ordinal = script == "^" and ORDINAL.fullmatch(line[-1:] + text.strip())
        line += text if is_ordinal else scripted(text, script)
    return line


def collapse_blanks(text: str) -> str:
    """One blank between words, and one empty line between paragraphs."""
    return re.sub(r"\n{3,}", "\n\n", re.sub(r" ?\n ?", "\n", re.sub(" +", " ", text))).strip()


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. Rows without text are left out."""
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    cells = [row for row in cells if any(row)]
    if not cells:
        return ""
    width = max(map(len, cells))
    lines = [f"| {' | '.join(row + [''] * (width - len(row)))} |" for row in cells]
    return "\n".join([lines[0], f"|{'---|' * width}", *lines[1:]])


def unmerged(lines: Sequence[Sequence[Cell]]) -> list[list[str]]:
    """A merged cell's text is in each place that it covers."""
    rows: list[dict[int, str]] = [{} for _ in lines]
    for at, line in enumerate(lines):
        column = 0
        for cell in line:
            while column in rows[at]:
                column += 1
            for row in rows[at : at + (cell.rows or len(rows))]:
                row.update(dict.fromkeys(range(column, column + cell.columns), cell.text))
    return [[row.get(n, "") for n in range(max(row, default=-1) + 1)] for row in rows]


def whole_number(attribute: str | None, default: int) -> int:
    return int(attribute) if attribute and re.fullmatch(r"\s*\d{1,9}\s*", attribute) else default


def in_one_cell(text: str) -> str:
    """Paragraphs and inner tables on one line, with what parts their values."""
    lines = re.sub(r"(?m)\n\|(?:---\|)+|^\\(?=#)", "", text).splitlines()
    return "<br>".join(filter(None, map(str.strip, lines)))


def no_heading(text: str) -> str:
    """A paragraph such as "# of mice" is not a heading."""
    return re.sub(r"(?m)^(?=#{1,6} )", r"\\", text)


def struck(text: str) -> str:
    return text.replace(core, f"~~{core}~~") if (core := text.strip()) else text


def inline_scripts(markdown: str) -> str:
    """Markdown has no exponents of its own, so people write them as HTML."""
    return SCRIPT_TAG.sub(
        lambda tag: scripted(html.unescape(tag[2]), "^" if tag[1] == "sup" else "_"), markdown
    )
