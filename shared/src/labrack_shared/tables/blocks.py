"""One table of a file: its header and data rows, without units, comments and footers."""

import re
from collections import Counter
from dataclasses import dataclass, field

from labrack_shared.tables.footers import footer_start, is_summary
from labrack_shared.tables.headers import is_plate_header, is_units, labels_numbers
from labrack_shared.tables.rows import Row
from labrack_shared.tables.values import is_value

COMMENT = re.compile(r"#([# ]|$)|```")


@dataclass
class Block:
    title: str
    header: list[str]
    """Empty where the columns have no names."""
    line: int
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    has_comments: bool = False
    """Whether comments were taken from among its rows."""

    @property
    def width(self) -> int:
        return len(self.header) or max(len(row.cells) for row in self.rows)

    @property
    def is_metadata(self) -> bool:
        """Whether it reads as names with their values, like an instrument's settings."""
        if sum(map(bool, self.header)) > 2 or any(row.filled > 2 for row in self.rows):
            return False
        return not self.header or not labels_numbers(self.header, self.rows)

    def drop_non_data(self) -> None:
        """Call it once the block has all its rows."""
        _drop_comments(self)
        _drop_footer(self)
        _drop_side_note(self)


def build_block(above: list[Row], header: Row | None, rows: list[Row]) -> Block:
    title = " ".join(filter(None, above[-1].cells))[:100] if above else ""
    block = Block(title, list(header.cells) if header else [], (header or rows[0]).line, rows)
    if above:
        block.notes.append(omission_note(above, "above the table"))
    if header is None:
        block.notes.append(f"Line {block.line} is read as data; header_row={block.line} if not.")
        return block
    if any(map(is_value, header.cells)) and not is_plate_header(header.cells):
        block.notes.append(f"Line {block.line} is read as the header; header_row=0 if it is data.")
    if re.match(r"#\s*\w", block.header[0]) and not block.header[0].startswith("# of"):
        block.header[0] = block.header[0].lstrip("# ")
    if above and above[-1].line == header.line - 1 and above[-1].filled > 1:
        _prefix_group_names(block, above[-1])
    _drop_comments(block)
    _widen_header(block, header)
    if (rows := block.rows) and is_units(rows[0], rows[1:]):
        block.notes.append(omission_note(rows[:1], "as units"))
        counts = Counter(block.header)
        block.header = [
            f"{name} {rows[0].cell(at)}".strip() if counts[name] > 1 else name
            for at, name in enumerate(block.header)
        ]
        block.rows = rows[1:]
    return block


def _widen_header(block: Block, header: Row) -> None:
    rows, width = block.rows, len(block.header)
    used = max((len(row.cells) for row in rows), default=0)
    if used > width == header.fields and all(row.fields == width + 1 for row in rows):
        block.header.insert(0, "row_name")
        block.notes.append("The header is one name short, as R writes it: column 1 is row_name.")
    elif used > width:
        block.header += [""] * (min(used, header.fields) - width)


def _prefix_group_names(block: Block, groups: Row) -> None:
    """Names that repeat, like mean and sd, are told apart by the row above them."""
    if len(set(block.header)) == len(block.header):
        return
    group = ""
    for column, name in enumerate(block.header):
        group = groups.cell(column) or group
        block.header[column] = name if name == group else f"{group} {name}".strip()


def _drop_footer(block: Block) -> None:
    rows = block.rows
    if (end := footer_start(rows)) < len(rows):
        block.notes.append(omission_note(rows[end:], "below the table"))
        del rows[end:]
    if summaries := [row.line for row in rows if is_summary(row)]:
        first, *others = summaries
        like = f", like {len(others)} more" if others else ""
        block.notes.append(f"Line {first} may be a summary row{like}, but is read as data.")
    # Exports that were joined end to end each bring their header.
    block.rows = [row for row in rows if row.cells != block.header]
    if repeats := len(rows) - len(block.rows):
        block.notes.append(f"Left out {repeats} repeats of the header.")


def _drop_comments(block: Block) -> None:
    """A row that starts with # and is as wide as the others is data: `#3`, `# contigs`."""
    fields = next((row.fields for row in block.rows if not row.cells[0].startswith("#")), 0)
    comments = [
        row
        for row in block.rows
        if fields and row.cells[0].startswith("#")
        if row.fields != fields or (row.filled == 1 and COMMENT.match(row.cells[0]))
    ]
    if comments:
        block.has_comments = True
        block.notes.append(comments_note(comments))
        lines = {row.line for row in comments}
        block.rows = [row for row in block.rows if row.line not in lines]


def _drop_side_note(block: Block) -> None:
    """Text beside the header, past a gap and with nothing under it, names no column."""
    used = max((len(row.cells) for row in block.rows), default=block.width)
    if "" in block.header[used:]:
        gap = block.header.index("", used)
        aside = " ".join(filter(None, block.header[gap:]))
        block.notes.append(f"Left out {aside[:80]!r} beside the header.")
        del block.header[gap:]


def comments_note(rows: list[Row]) -> str:
    more = f"and {len(rows) - 1} more as comments" if rows[1:] else "as a comment"
    return omission_note(rows[:1], more)


def omission_note(rows: list[Row], why: str) -> str:
    first, last = rows[0].line, rows[-1].line
    lines = f"line {first}" if first == last else f"lines {first}-{last}"
    return f"Left out {lines} {why}: {', '.join(filter(None, rows[0].cells))[:80]!r}."
