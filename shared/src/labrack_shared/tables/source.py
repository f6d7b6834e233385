"""One chosen table of one file, as SQL that DuckDB can scan."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from labrack_shared.errors import InvalidInput, LabrackError, LimitExceeded, NotFound
from labrack_shared.formatting import first_few
from labrack_shared.tables.blocks import Block
from labrack_shared.tables.columns import column_names
from labrack_shared.tables.format_scans import format_scan
from labrack_shared.tables.large_files import scan_in_place
from labrack_shared.tables.layout import find_blocks, given_block
from labrack_shared.tables.omissions import MAX_RANGES, short_rows_note
from labrack_shared.tables.rows import Dialect, Row, text_rows
from labrack_shared.tables.scans import Scan, clean_copy
from labrack_shared.tables.selection import TableSelection
from labrack_shared.tables.sql import literal
from labrack_shared.tables.table_file import TableFile, Thresholds
from labrack_shared.tables.workbooks import Workbook


class Source:
    def __init__(
        self, file: Path, selection: TableSelection, disk: int, sizes: Thresholds, preview: bool
    ) -> None:
        """In a `preview`, a file of several tables gives its first rather than an error."""
        self.selection, self.path, self._preview = selection, selection.path, preview
        self.file = TableFile(file, selection, disk, sizes)
        self.sheets: list[str] = []
        self.sheet: str | None = None
        self.blocks: list[Block] = []
        self.block = 1
        self.scan = self._scan(in_place=True)

    @property
    def can_fall_back(self) -> bool:
        return self.scan.is_in_place and (self.file.fits_in_memory or bool(self.scan.format))

    @property
    def is_wide(self) -> bool:
        return len(self.scan.names) > self.file.sizes.wide_columns

    def fall_back(self) -> None:
        """Have Python read the file that DuckDB has found irregular."""
        self.scan = self._scan(in_place=False)

    def describe_blocks(self) -> list[dict[str, Any]]:
        return [
            {"block": number, "line": block.line, "rows": len(block.rows), "columns": block.width}
            | ({"title": block.title} if block.title else {})
            for number, block in enumerate(self.blocks, 1)
        ]

    def _scan(self, in_place: bool) -> Scan:
        file = self.file
        if file.is_workbook:
            try:
                return self._scan_workbook()
            except LabrackError as error:
                if self.sheets:  # One sheet's fault must not hide the others.
                    error.details |= {"sheet": self.sheet, "sheets": self.sheets}
                raise
        if self.selection.sheet:
            raise InvalidInput(f"{self.path} has no sheets.", "Leave `sheet` out.")
        if file.is_parquet:
            return Scan(f"read_parquet({literal(file.file.name)})", file.file)
        if not file.size:
            raise self._empty()
        scan = format_scan(file, self.selection, in_place)
        if not scan and in_place and file.is_large:
            scan = self._scan_in_place()
        scan = scan or self._scan_row_by_row()
        scan.notes[:0] = file.encoding_notes()
        return scan

    def _scan_row_by_row(self) -> Scan:
        wanted, most = self.selection.data_lines(), self.file.sizes.irregular_bytes
        with self.file.open_text() as text:
            lines = text.readlines(most + 1) if self.file.fits_in_memory or wanted else []
        if not self.file.fits_in_memory and not (wanted and wanted.stop <= len(lines)):
            raise LimitExceeded(
                f"{self.path} is not one regular table, as a file over {most // 10**6} MB must be.",
                'Pass header_row or data_rows, such as "3-", or split the file with run_python.',
            )
        is_cut = wanted and not self.file.fits_in_memory
        if wanted and is_cut:
            del lines[wanted.stop - 1 :]
        rows, dialect = text_rows(lines, self.path, True, self.selection.separator())
        scan = self._scan_clean_copy(rows, self._find_blocks(rows))
        scan.delimiter = dialect.delimiter
        scan.notes[:0] = _dialect_notes(dialect)
        if is_cut:
            scan.notes.append(f"Left out the lines after {len(lines)}.")
        return scan

    def _scan_in_place(self) -> Scan | None:
        """DuckDB's own reading of the file, if it starts with its one table."""
        rows, dialect = text_rows(self.file.head, self.path, False, self.selection.separator())
        lines = self.selection.data_lines()
        if lines and lines.stop <= self.file.size + 1:
            return None
        blocks = self._find_blocks(rows)
        if not blocks or not blocks[-1].rows or self.selection.block not in (None, len(blocks)):
            return None
        if self.selection.block is None and self._candidates(blocks) != [len(blocks)]:
            return None
        if not all(block.is_metadata for block in blocks[:-1]):
            return None
        block = self._choose(blocks)
        if scan := scan_in_place(self.file, dialect, rows, block, is_given=bool(lines)):
            top = [row for row in rows if row.line <= block.rows[0].line]
            scan.notes[:0] = _dialect_notes(dialect) + self._block_notes(top, block)
        return scan

    def _scan_workbook(self) -> Scan:
        book, wanted = Workbook(self.file.file, self.path), self.selection.sheet
        self.sheets = candidates = book.sheets
        if wanted:
            candidates = [s for s in book.sheets if s.strip().lower() == wanted.strip().lower()]
            if not candidates:
                missing = f"{self.path} has no sheet {wanted!r}."
                raise NotFound(missing, f"Its sheets: {book.sheets}.")
        found = {}
        for sheet in candidates:
            if blocks := self._find_blocks(rows := book.rows(sheet)):
                found[sheet] = rows, blocks
                # A sheet of remarks often comes before the data.
                if any(not block.is_metadata for block in blocks):
                    found = {sheet: found[sheet]}
                    break
        nothing = candidates[0] if wanted else None
        self.sheet, (rows, blocks) = next(iter(found.items()), (nothing, ([], [])))
        scan, notes = self._scan_clean_copy(rows, blocks), []
        if len(candidates) > 1:
            notes.append(f"Read sheet {self.sheet!r} of {book.sheets}.")
        if self.sheet in book.merged:
            notes.append("A cell merged over several rows is repeated in each.")
        if book.has_uncalculated_formulas():
            notes.append(
                "Its formulas may never have been calculated, and then read as NULL or 0. "
                "Open it in a spreadsheet and save it."
            )
        scan.notes[:0] = notes
        return scan

    def _find_blocks(self, rows: list[Row]) -> list[Block]:
        line, lines = self.selection.header_row, self.selection.data_lines()
        if line and not any(row.line == line and row.cells for row in rows):
            raise InvalidInput(f"Line {line} of {self.path} is empty, so it is no header.")
        return given_block(rows, line, lines) if lines else find_blocks(rows, line)

    def _candidates(self, blocks: list[Block]) -> list[int]:
        """The numbers of the blocks that are candidates when the user names none."""
        numbers = [1] if self.selection.header_row else list(range(1, len(blocks) + 1))
        return [n for n in numbers if not blocks[n - 1].is_metadata] or numbers

    def _choose(self, blocks: list[Block]) -> Block:
        path, wanted = self.path, None if self.selection.data_rows else self.selection.block
        self.blocks = blocks
        if not blocks:
            raise self._empty()
        tables = self._candidates(blocks)
        if wanted is not None and not 1 <= wanted <= len(blocks):
            raise NotFound(f"{path} has no block {wanted}.", f"It has 1 to {len(blocks)}.")
        if wanted is None and len(tables) > 1 and not self._preview:
            titles = [block.title or f"line {block.line}" for block in blocks]
            shown = "; ".join(f"{number}: {titles[number - 1]}" for number in tables[:12])
            raise InvalidInput(
                f"{path} holds {len(tables)} tables ({shown}).",
                "Choose one with `block`; table_preview lists them all.",
            )
        self.block = wanted or tables[0]
        self.file.check_width(blocks[self.block - 1].width)
        return blocks[self.block - 1]

    def _empty(self) -> InvalidInput:
        where = f"Sheet {self.sheet!r} of {self.path}" if self.selection.sheet else self.path
        if self.selection.data_rows and self.file.size:
            return InvalidInput(f"{where} has no rows on lines {self.selection.data_rows}.")
        if self.selection.sheet and self.sheets[1:]:
            return InvalidInput(f"{where} is empty.", "Choose another sheet.")
        if self.sheets:
            return InvalidInput(
                f"{self.path} has only empty sheets.", "Check that it is the right file."
            )
        return InvalidInput(f"{where} is empty.", "Check that it was saved whole.")

    def _block_notes(self, rows: list[Row], block: Block) -> list[str]:
        notes, is_one_of_several = [], len(self.blocks) > 1
        if self.selection.block is None and is_one_of_several:
            notes.append(f"Read block {self.block} of {len(self.blocks)}, at line {block.line}.")
        notes += block.omissions(
            rows, "of other blocks" if is_one_of_several else "outside the table"
        )
        if block.has_guessed_rows and any(row.line in block.reasons for row in rows):
            last = max(block.reasons.keys() | {row.line for row in block.rows[-1:]})
            end = "" if len(self.blocks) == self.block else last
            notes.append(f'data_rows="{block.line + bool(block.header)}-{end}" reads them all.')
        return notes + block.notes

    def _scan_clean_copy(self, rows: list[Row], blocks: list[Block]) -> Scan:
        block = self._choose(blocks)
        width, notes = block.width, self._block_notes(rows, block)
        # Columns with neither a name nor a value are margins.
        filled = [Row(block.line, block.header, width), *block.rows]
        kept = [at for at in range(width) if any(row.cell(at) for row in filled)]
        header = [block.header[at] for at in kept] if block.header else []
        if short := [row.line for row in block.rows if row.fields < width]:
            notes.append(short_rows_note(short))
        names = column_names(header, len(kept), block.is_plate)
        scan = clean_copy(self.file.file.with_suffix(".block"), self._cells(block, kept), names)
        scan.notes = notes
        return scan

    def _cells(self, block: Block, kept: list[int]) -> Iterator[list[str]]:
        width = block.width
        for row in block.rows:
            if len(row.cells) > width:
                raise InvalidInput(
                    f"{self.path}, line {row.line}: {len(row.cells)} cells under a "
                    f"header of {width} at line {block.line}.",
                    "Put quotes around cells that hold the separator, or pass header_row.",
                )
            yield row.cells if len(row.cells) == len(kept) == width else list(map(row.cell, kept))


def _dialect_notes(dialect: Dialect) -> list[str]:
    notes = ["Left out line 1, which names the separator."] if dialect.is_hinted else []
    if spans := ", ".join(f"{first}-{last}" for first, last in dialect.joined[:MAX_RANGES]):
        notes.append(f"Quotes make one row of lines {spans}. If they are stray, remove them.")
    if lines := dialect.plain_quotes:
        where = first_few(lines, 1)
        notes.append(f'On line {where}, " is read as a character, and joins no lines.')
    return notes
