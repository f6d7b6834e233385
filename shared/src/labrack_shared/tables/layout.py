"""Finding where each table starts among a file's rows, and which row is its header."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, groupby

from labrack_shared.tables import headers
from labrack_shared.tables.blocks import COMMENT, Block, build_block, comments_note, omission_note
from labrack_shared.tables.headers import LOOK_AHEAD, is_data, is_header, is_units, labels_numbers
from labrack_shared.tables.rows import Row
from labrack_shared.tables.values import is_value, is_word

REMARK = re.compile(r"#|```|.*:$|[^:]+: ")


def find_blocks(rows: Sequence[Row], header_row: int | None = None) -> list[Block]:
    """The tables in the rows. With `header_row`, those from that line on."""
    runs = list(_split_runs([row for row in rows if row.line >= (header_row or 0)]))
    if all(len(row.cells) == 1 for run in runs for row in run):
        return _one_column_blocks(runs, header_row)
    blocks: list[Block] = []
    above: list[Row] = []
    for run in runs:
        if blocks and not above and _continues(blocks[-1], run):
            blocks[-1].rows += run
        elif header_row and not blocks:
            blocks.append(build_block([], run[0], run[1:]))
        elif all(row.filled == 1 for row in run) and not labels_numbers(run[0].cells, run[1:], 3):
            above += run
        else:
            blocks.append(_run_block(above, run, no_header=header_row == 0))
            above = []
    if above and blocks:
        blocks[-1].notes.append(omission_note(above, "below the table"))
    for block in blocks:
        block.drop_non_data()
    found = [block for block in blocks if block.rows] or blocks[-1:]
    return found or _one_column_blocks(runs, header_row)


def _split_runs(rows: Sequence[Row]) -> Iterator[list[Row]]:
    """Runs of consecutive rows. An empty row, or a title with a header under it, ends a run."""
    groups = groupby(rows, lambda row: bool(row.cells))
    for run in (list(group) for has_cells, group in groups if has_cells):
        start = 0
        for at in range(2, len(run) - 2):
            if len(run[at].cells) == 1 and _is_new_title(run, at):
                yield run[start:at]
                start = at
        yield run[start:]


def _is_new_title(run: list[Row], at: int) -> bool:
    before, header, below = run[at - 1], run[at + 1], run[at + 2 : at + 4]
    ends_data = before.filled > 1 and any(map(is_value, before.cells))
    return ends_data and header.filled > 1 and is_header(header, below, at_least=2)


def _one_column_blocks(runs: list[list[Row]], header_row: int | None) -> list[Block]:
    rows: list[Row] = []
    comments: list[Row] = []
    for row in chain.from_iterable(runs):
        # Under the name, #N/A and #FF0000 are values.
        is_above = not rows and not header_row and row.cells[0].startswith("#")
        (comments if is_above or COMMENT.match(row.cells[0]) else rows).append(row)
    if not rows:
        return []
    block = _column_block(runs, rows, header_row)
    if comments:
        block.has_comments = comments[-1].line > block.line
        block.notes.append(comments_note(comments))
    return [block]


def _column_block(runs: list[list[Row]], rows: list[Row], header_row: int | None) -> Block:
    if header_row:
        return build_block([], rows[0], rows[1:])
    start = 0
    if len(runs) > 1 and len(runs[0]) == 1 and labels_numbers(runs[1][0].cells, runs[1][1:]):
        start = rows.index(runs[1][0]) if runs[1][0] in rows else 0
    name = rows[start].cells[0]
    if header_row == 0 or not (is_word(name) or name == "Na"):
        return build_block([], None, rows)
    block = build_block(rows[:start], rows[start], rows[start + 1 :])
    if not labels_numbers(block.header, block.rows):
        block.notes.append(f"Took {block.header[0]!r} as the column's name; header_row=0 keeps it.")
    return block


def _continues(block: Block, run: list[Row]) -> bool:
    """Whether rows after an empty one are more of the same table."""
    first, cells = run[0], run[0].cells
    if cells == block.header or headers.is_plate_header(cells) or len(cells) > block.width:
        return False
    if not block.rows:
        return first.filled > 1 and is_data(first, run[1:])
    known = block.rows[-LOOK_AHEAD:]
    if first.filled == 1:
        lone = len(run) == 1 or not any(map(is_word, run[1].cells[1:]))
        is_title = len(run) > 1 and headers.is_plate_header(run[1].cells)
        return lone and first.fields > 1 and headers.resembles(first, known) and not is_title
    if is_header(first, run[1:]):
        return False
    valued = [column for column in range(block.width) if headers.holds_values(known, column)]
    if valued and any(is_value(first.cell(column)) for column in valued):
        return not block.is_metadata or max(row.filled for row in run) <= 2
    return not labels_numbers(cells, known) and first.fields == known[-1].fields


def _run_block(above: list[Row], run: list[Row], no_header: bool) -> Block:
    if _is_settings(run):
        start = next(at for at, row in enumerate(run) if row.filled == 2)
        return build_block(above + run[:start], None, run[start:])
    start = _table_start(run)
    above, rows = above + run[:start], run[start:]
    if start and not no_header and _is_header_of(above[-1], rows[0], rows[1:]):
        return build_block(above[:-1], above[-1], rows)
    if no_header or is_data(rows[0], rows[1:]):
        return build_block(above, None, rows)
    return build_block(above, rows[0], rows[1:])


def _is_settings(run: list[Row]) -> bool:
    """Whether every row is a name with its value, after a colon or a gap."""
    pairs = [row for row in run if row.filled > 1]
    if not pairs or any(row.filled > 2 for row in pairs):
        return False
    if all(row.cells[0].endswith(":") for row in pairs):
        return True
    has_gaps = all(row.cells[0] and not row.cells[1] for row in pairs)
    return has_gaps and not labels_numbers(pairs[0].cells, pairs[1:])


def _table_start(run: list[Row]) -> int:
    """The first row that is as wide as most of those after it, and is not a remark."""
    start = 0
    while start < len(run) - 1 and run[start].cells[0].startswith(("#", "```")):
        start += 1
    options = []
    for width in sorted({len(row.cells) for row in run[start:]} - {1}, reverse=True)[:LOOK_AHEAD]:
        wide = [at for at in range(start, len(run)) if len(run[at].cells) >= width]
        if len(wide) >= max(2, (len(run) - wide[0]) / 2):
            options.append(wide[0])
    if not options:
        options = [next((at for at in range(start, len(run)) if run[at].filled > 1), start)]
    # Rows with a cell too many must not pass for a table of their own.
    named = (at for at in options if not is_data(run[at], run[at + 1 : at + LOOK_AHEAD]))
    start = next(named, options[0])
    while start < len(run) - 2 and _stands_above_header(run, start):
        start += 1
    return _after_settings(run, start)


def _stands_above_header(run: list[Row], at: int) -> bool:
    row, under, rest = run[at], run[at + 1], run[at + 2 : at + 2 + LOOK_AHEAD]
    has_header = is_header(under, rest)
    if row.filled == 1 or REMARK.match(row.cells[0]):
        return has_header or under.filled == 1 or bool(REMARK.match(under.cells[0]))
    grouped = row.filled < under.filled or len(set(row.cells)) < len(row.cells)
    return has_header and grouped and not (is_units(under, rest) or headers.resembles(under, rest))


def _after_settings(run: list[Row], start: int) -> int:
    """Spectrometers put `name,value` lines straight above two columns of numbers."""
    for at in range(start + 1, len(run) - 1):
        row = run[at]
        if row.filled > 2 or is_value(row.cells[0]):
            break
        below = run[at + 1 : at + 1 + LOOK_AHEAD]
        has_names = row.filled == 2 and labels_numbers(row.cells, below, 2)
        if has_names and (at > start + 1 or not is_units(row, below)):
            return at
    return start


def _is_header_of(before: Row, first: Row, rest: list[Row]) -> bool:
    """Whether the row above the table's widest is its header: R's short one, or `#CHROM`."""
    if labels_numbers(first.cells, rest) or headers.is_plate_header(first.cells):
        return False
    looks_like_data = is_data(first, rest) or not any(map(is_word, first.cells[1:]))
    if before.cells[0].startswith("#"):
        return looks_like_data and len(before.cells) == len(first.cells)
    is_short = before.filled == len(before.cells) == len(first.cells) - 1
    has_names = before.filled > 1 and not REMARK.match(before.cells[0])
    return is_short and (looks_like_data or has_names)
