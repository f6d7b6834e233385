"""Finding where each table starts among a file's rows, and which row is its header."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, takewhile

from labrack_shared.tables import headers
from labrack_shared.tables.blocks import (
    COMMENT,
    COMMENTS,
    Block,
    build_block,
    named_block,
    widen_header,
)
from labrack_shared.tables.headers import (
    LOOK_AHEAD,
    is_data,
    is_header,
    is_plate_header,
    is_units,
    labels_numbers,
    resembles,
)
from labrack_shared.tables.names import is_label
from labrack_shared.tables.rows import Row
from labrack_shared.tables.values import is_value, is_word

REMARK = re.compile(r"#|```|.*:$|[^:]+: ")


def find_blocks(rows: Sequence[Row], header_row: int | None = None) -> list[Block]:
    """The tables in the rows. With `header_row`, those from that line on."""
    runs = list(_split_runs([row for row in rows if row.line >= (header_row or 0)]))
    if all(len(row.cells) == 1 for run in runs for row in run):
        return _one_column_blocks(runs, header_row)
    repeated = _repeated_numbers(runs)
    blocks: list[Block] = []
    above: list[Row] = []
    for run in runs:
        is_named = header_row != 0 and tuple(run[0].cells[1:]) in repeated
        if blocks and not above and not is_named and _continues(blocks[-1], run):
            blocks[-1].rows += run
        elif header_row and not blocks:
            blocks.append(build_block([], run[0], run[1:], is_given=True))
        elif all(row.filled == 1 for row in run) and not labels_numbers(run[0].cells, run[1:], 3):
            above += run
        else:
            start, has_header = (0, True) if is_named else _run_start(run)
            has_header &= header_row != 0 or _is_comment(run[start])
            header, data = run[start] if has_header else None, run[start + has_header :]
            blocks.append(build_block(above + run[:start], header, data, header_row == 0))
            above = []
    if above and blocks:
        blocks[-1].explain(above, "below the table")
    for block in blocks:
        block.drop_non_data()
    found = [block for block in blocks if block.rows] or blocks[-1:]
    return found or _one_column_blocks(runs, header_row)


def given_block(rows: Sequence[Row], header_row: int | None, lines: range) -> list[Block]:
    """The table whose rows are on those lines. Only its header may be guessed."""
    if header_row is None:
        named = [block.line for block in find_blocks(rows) if block.header]
        header_row = max((line for line in named if line < lines.start), default=0)
    header = next((row for row in rows if row.line == header_row), None)
    data = [row for row in rows if row.cells and row.line in lines and row is not header]
    if not data:
        return []
    block = named_block([], header, data)
    if header:
        widen_header(block, header)
    return [block]


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith(("#", "```"))


def _split_runs(rows: Sequence[Row]) -> Iterator[list[Row]]:
    """Runs of consecutive rows. An empty row, or the top of another table, ends a run."""
    groups = groupby(rows, lambda row: bool(row.cells))
    for run in (list(group) for has_cells, group in groups if has_cells):
        start = 0
        for at in range(2, len(run) - 1):
            if _is_new_title(run, at) if len(run[at].cells) == 1 else _is_new_header(run, at):
                yield run[start:at]
                start = at
        yield run[start:]


def _is_new_title(run: list[Row], at: int) -> bool:
    before, header, below = run[at - 1], run[at + 1], run[at + 2 : at + 4]
    ends_data = before.filled > 1 and any(map(is_value, before.cells))
    return ends_data and header.filled > 1 and is_header(header, below, at_least=2)


def _is_new_header(run: list[Row], at: int) -> bool:
    """A plate's, where the letters start again, or a # line over rows of another width."""
    before, row, below = run[at - 1], run[at], run[at + 1 : at + 4]
    if _is_comment(row):
        widths = {other.fields for other in run[max(0, at - 4) : at] if not _is_comment(other)}
        is_other = bool(widths) and row.fields == below[0].fields and row.fields not in widths
        return is_other and not _is_comment(before) and is_header(row, below)
    letters = before.cells[0], below[0].cells[0]
    starts_again = all(map(headers.PLATE_ROW.fullmatch, letters)) and letters[0] >= letters[1]
    return starts_again and is_plate_header(row.cells, below)


def _repeated_numbers(runs: list[list[Row]]) -> set[tuple[str, ...]]:
    """Distinct numbers that head several runs are names, such as the same doses on two days."""
    if len(runs) < 2:
        return set()
    tops = (run[0].cells[1:] for run in runs if run[1:] and not resembles(run[0], run[1:]))
    found = Counter(tuple(top) for top in tops if 2 < len(top) == len(set(filter(is_value, top))))
    return {top for top, count in found.items() if count > 1}


def _one_column_blocks(runs: list[list[Row]], header_row: int | None) -> list[Block]:
    rows: list[Row] = []
    comments: list[Row] = []
    for row in chain.from_iterable(runs):
        # Under the name, #N/A and #FF0000 are values.
        is_above = not rows and not header_row and row.cells[0].startswith("#")
        is_comment = is_above or (COMMENT.match(row.cells[0]) and row.line != header_row)
        (comments if is_comment else rows).append(row)
    if not rows:
        return []
    start = 0
    if header_row is None and len(runs) > 1 and len(runs[0]) == 1:
        is_titled = labels_numbers(runs[1][0].cells, runs[1][1:]) and runs[1][0] in rows
        start = rows.index(runs[1][0]) if is_titled else 0
    first, is_given = rows[start], header_row is not None
    is_name = is_word(first.cells[0]) or first.cells[0] == "Na"
    if header_row or (is_name and not is_given and not is_data(first, rows[start + 1 :])):
        block = build_block(rows[:start], first, rows[start + 1 :], is_given)
    else:
        block = build_block([], None, rows, is_given)
    block.explain(comments, COMMENTS)
    return [block]


def _continues(block: Block, run: list[Row]) -> bool:
    """Whether rows after an empty one are more of the same table."""
    first, cells = run[0], run[0].cells
    block = replace(block, rows=block.rows[-LOOK_AHEAD:])
    if cells == block.header or is_plate_header(cells, run[1:]) or len(cells) > _fields(block):
        return False
    if not block.rows:
        return first.filled > 1 and not is_header(first, run[1:]) and _fits_header(block, run)
    known = block.rows
    if first.filled == 1:
        lone = len(run) == 1 or not any(map(is_word, run[1].cells[1:]))
        is_title = len(run) > 1 and is_plate_header(run[1].cells, run[2:])
        return lone and first.fields > 1 and resembles(first, known) and not is_title
    if is_header(first, run[1:]):
        return any(map(str.isdigit, cells[0])) and resembles(first, run[1:] + known)
    valued = [column for column in range(block.width) if headers.holds_values(known, column)]
    if valued and any(is_value(first.cell(column)) for column in valued):
        is_alike = first.fields == known[-1].fields and not REMARK.match(known[-1].cells[0])
        is_settings = block.is_metadata and not (is_alike and not block.header)
        return not is_settings or max(row.filled for row in run) <= 2
    return not labels_numbers(cells, known) and first.fields == known[-1].fields


def _fields(block: Block) -> int:
    """Without a header, a last column may have been empty so far."""
    return block.width if block.header else max(block.width, block.rows[-1].fields)


def _fits_header(block: Block, run: list[Row]) -> bool:
    return is_data(run[0], run[1:]) or labels_numbers(block.header, run)


def _run_start(run: list[Row]) -> tuple[int, bool]:
    """Where the run's table starts, and whether that row is its header."""
    if _is_settings(run):
        return next(at for at, row in enumerate(run) if row.filled == 2), False
    start = _table_start(run)
    first = next((at for at, row in enumerate(run) if not _is_comment(row)), len(run))
    if (at := _commented_header(run[:first], run[first:])) is not None:
        return at, True
    if start and is_plate_header(run[start - 1].cells, run[start : start + 2]):
        return start - 1, True
    if start and _is_short_header(run[start - 1], run[start], run[start + 1 :]):
        return start - 1, True
    if not is_data(run[start], run[start + 1 :]):
        return start, True
    # The first rows may be narrower than the rest, for lack of values in the last columns.
    while start and _could_be_row(run[start - 1], run[start : start + LOOK_AHEAD]):
        start -= 1
    if start and _is_padded_header(run[start - 1], run[start : start + LOOK_AHEAD]):
        return start - 1, True
    return start, False


def _is_settings(run: list[Row]) -> bool:
    """Whether every row is a name with its value, after a colon or a gap."""
    pairs = [row for row in run if row.filled > 1]
    if not pairs or any(row.filled > 2 for row in pairs):
        return False
    if all(row.cells[0].endswith(":") for row in pairs):
        return True
    has_gaps = all(row.cells[0] and not row.cells[1] for row in pairs)
    return has_gaps and not labels_numbers(pairs[0].cells, pairs[1:])


def _commented_header(comments: list[Row], rest: list[Row]) -> int | None:
    """Which of the # lines above the rows names their columns, as `#SampleID` and `#CHROM` do."""
    rows = list(takewhile(lambda row: row.filled > 1 or row.fields > 1, rest[:LOOK_AHEAD]))
    if not (comments and rows):
        return None
    if _is_named(rows[0], rows[1:]) and not is_units(rows[0], rows[1:]):
        return None
    used = max(len(row.cells) for row in rows)
    for at, row in reversed(list(enumerate(comments))):
        if not max(2, used) <= len(row.cells) <= rows[0].fields:
            continue
        is_pair = len(row.cells) == 2 and not is_label(row.cells[0].lstrip("# "))
        is_setting = is_pair and is_value(row.cells[1])
        is_prose = is_pair and row.cells[0].startswith("# ") and " " in "".join(row.cells)[2:]
        if is_setting or _could_be_row(row, rows) or (is_prose and not is_data(rows[0], rows[1:])):
            continue
        return at
    return None


def _is_named(row: Row, below: Sequence[Row]) -> bool:
    return not is_data(row, below) and headers.has_names(row.cells, below)


def _could_be_row(row: Row, below: list[Row]) -> bool:
    """Whether it has the kinds of cell that the rows below have, as far as it goes."""
    if row.fields > max(other.fields for other in below):
        return False
    results = list(headers.cells_above_values(row, below))
    if any(map(is_word, results)):
        return False
    if _is_comment(row):
        has_like = any(_is_comment(other) and other.fields == row.fields for other in below)
        return has_like and any(map(is_value, results))
    is_alike = is_word(row.cells[0]) == is_word(below[0].cells[0])
    is_alike &= not REMARK.match(row.cells[0])
    # With no results, only its length tells a sample's name from a title.
    is_short = len(row.cells[0].split()) <= max(len(other.cells[0].split()) for other in below)
    is_sample = any(results) or (is_short and row.fields == below[0].fields and row.filled == 1)
    return resembles(row, below) or (is_alike and is_sample)


def _table_start(run: list[Row]) -> int:
    """The first row that is as wide as most of those after it, and is not a remark."""
    start = 0
    while start < len(run) - 1 and _is_comment(run[start]):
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
    start = _after_prose(run, start)
    while start < len(run) - 2 and _stands_above_header(run, start):
        start += 1
    return _after_settings(run, start)


def _after_prose(run: list[Row], start: int) -> int:
    """Remarks may be spread over a sheet's cells, but fill fewer of them than the header does."""
    words = list(takewhile(lambda row: not any(map(is_value, row.cells)), run[start:][:LOOK_AHEAD]))
    fullest = max(range(len(words)), key=lambda at: words[at].filled, default=0)
    if fullest < 2:
        return start
    row, below = words[fullest], run[start + fullest + 1 :][:LOOK_AHEAD]
    is_named = is_header(row, below) and not is_units(row, below) and not resembles(row, below)
    return start + fullest if is_named else start


def _stands_above_header(run: list[Row], at: int) -> bool:
    row, under, rest = run[at], run[at + 1], run[at + 2 : at + 2 + LOOK_AHEAD]
    has_header = is_header(under, rest)
    if row.filled == 1 or REMARK.match(row.cells[0]):
        return has_header or under.filled == 1 or bool(REMARK.match(under.cells[0]))
    # A header may lack only its first name, and have a row of words such as `failed` under it.
    lacks_first = not row.cells[0] and row.filled == under.filled - 1
    is_sparser = row.filled < under.filled and (not lacks_first or is_label(under.cells[0]))
    grouped = is_sparser or len(set(row.cells)) < len(row.cells)
    return has_header and grouped and not (is_units(under, rest) or resembles(under, rest))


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


def _is_short_header(before: Row, first: Row, rest: list[Row]) -> bool:
    """Whether the row above the table's widest is a header with one name too few, as R's is."""
    if labels_numbers(first.cells, rest) or is_plate_header(first.cells, rest):
        return False
    if _is_comment(before) or not before.filled == before.fields == len(first.cells) - 1:
        return False
    is_title = before.filled == 1 and len(before.cells[0].split()) > 2
    if is_title or first.fields > len(first.cells):
        return False
    if _could_be_row(before, [first, *rest[:LOOK_AHEAD]]):
        return False
    looks_like_data = is_data(first, rest) or not any(map(is_word, first.cells[1:]))
    return looks_like_data or (before.filled > 1 and not REMARK.match(before.cells[0]))


def _is_padded_header(row: Row, below: list[Row]) -> bool:
    """Whether it is a header whose last names are empty."""
    is_wide = row.fields == below[0].fields and 2 * row.filled > row.fields
    return is_wide and not _is_comment(row) and is_header(row, below)
