"""Sample sheets and lists. A run gets a copy with every cell checked and every path staged."""

import csv
import io
import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from labrack_hpc.pipelines.inputs import RunInputs
from labrack_hpc.pipelines.schema import PipelineSchema, validate
from labrack_hpc.pipelines.values import (
    KIND,
    Json,
    coerce,
    path_format,
    require_shell_safe,
    types_of,
    with_rule,
)
from labrack_hpc.settings import ValueRule
from labrack_shared import (
    InvalidInput,
    LabrackError,
    LimitExceeded,
    NotFound,
    OutsideSession,
    SessionFiles,
)
from labrack_shared.paths import LAB, SANDBOX_MOUNT, is_outside
from labrack_shared.tables.delimiters import EXCEL_HINT, guess_delimiter

Row = tuple[int, list[str]]
"""A line's number and its cells."""

MAX_CHARACTERS = 10_000_000
DELIMITERS = {".csv": ",", ".tsv": "\t"}
DESCRIBED_AS_SHEET = re.compile(
    r"(?i)(path to )?(an? |the )?(input )?(sample.?sheet|comma.separated file)"
    r"|.*\b(paths|files)\b.*\bper line"
)


@contextmanager
def error_location(place: str) -> Iterator[None]:
    """Start the message of any error inside with `place`."""
    try:
        yield
    except LabrackError as error:
        raise type(error)(f"{place}: {error.message}", error.next_step) from None


def is_sheet(name: str, spec: Json, path: str, schema: PipelineSchema) -> bool:
    """Pipelines often declare no schema for a sheet, so anything that may be one is checked.

    The file's suffix is only one more sign, since the user chooses it.
    """
    if KIND in spec:
        return spec[KIND] in ("sheet", "list")
    if "schema" in spec:
        return bool(spec["schema"])
    hints = f"{name} {spec.get('mimetype', '')} {posixpath.splitext(path)[1]}"
    return bool(
        re.search("sheet|samples|manifest|fofn|csv|tsv|tab-separated", hints.lower())
        or DESCRIBED_AS_SHEET.match(spec.get("description", ""))
        or schema.is_split_into_rows(name)
    )


def add_sheet(inputs: RunInputs, path: str, row_schema: Json, rule: ValueRule | None) -> str:
    suffix = posixpath.splitext(path)[1].lower()
    if suffix in (".json", ".yaml", ".yml", ".xlsx", ".xls", ".gz"):
        raise InvalidInput(f"{path} is not a plain CSV or TSV file.", "Save the sheet as CSV.")
    delimiter, rows = _read(inputs.files, path)
    if not rows:
        raise InvalidInput(f"{path} is empty.")
    copy = io.StringIO()
    delimiter = DELIMITERS.get(suffix, delimiter.replace(";", ","))
    check = _sheet_rows if _has_header(inputs, path, rows, row_schema, rule) else _list_rows
    checked = check(inputs, path, rows, row_schema, rule.columns if rule else {})
    csv.writer(copy, delimiter=delimiter, lineterminator="\n").writerows(checked)
    return inputs.add_rewritten(path, copy.getvalue())


def _has_header(
    inputs: RunInputs, path: str, rows: list[Row], row_schema: Json, rule: ValueRule | None
) -> bool:
    if rule and rule.kind:
        return rule.kind == "sheet"
    if row_schema["properties"] or (rule and not all(map(str.isdigit, rule.columns))):
        return True
    # A lone column's name passes the checks of a cell, so it need not be told from one.
    if rule or types_of(row_schema) - {"object"} or all(len(cells) == 1 for _, cells in rows):
        return False

    def holds_path(cells: list[str]) -> bool:
        return any("/" in cell or ("." in cell and _find(inputs, cell, path)) for cell in cells)

    # Without a slash row 2 must agree, since a table of counts may name its columns after files.
    return not ("/" in "".join(rows[0][1]) or all(holds_path(cells) for _, cells in rows[:2]))


def _sheet_rows(
    inputs: RunInputs, path: str, rows: list[Row], row_schema: Json, rules: dict[str, ValueRule]
) -> Iterator[list[str]]:
    (line, header), *samples = rows
    if not samples:
        raise InvalidInput(f"{path} needs a line of column names and at least one sample.")
    known = [*rules, *row_schema["properties"]]
    spelled = {column.lower(): column for column in known}
    header = [c if c in known else spelled.get(c.lower(), c) for c in header]
    specs = {c: with_rule(row_schema["properties"].get(c, {}), rules.get(c)) for c in header}
    with error_location(f"{path}, line {line} (the column names)"):
        _check_header(header, row_schema)
    yield header
    for line, cells in samples:
        with error_location(f"{path}, line {line}"):
            if len(cells) > len(header):
                raise InvalidInput(f"it has {len(cells)} cells under {len(header)} column names.")
            written, values = {}, {}
            for column, cell in zip(header, cells, strict=False):
                if cell:
                    with error_location(column):
                        written[column], values[column] = _cell(inputs, cell, specs[column], path)
            validate(values, row_schema)
        yield [written.get(column, "") for column in header]


def _list_rows(
    inputs: RunInputs, path: str, rows: list[Row], row_schema: Json, rules: dict[str, ValueRule]
) -> Iterator[list[str]]:
    """A list's schema, if it has one, is that of a row's only value or of an array of them."""
    is_array = "array" in types_of(row_schema)
    own = row_schema.get("items", {}) if is_array else row_schema
    spec = {key: value for key, value in own.items() if key != "properties"}
    if types_of(spec) == {"object"}:  # That describes a row with names, not a cell.
        spec = {}
    width = max(len(cells) for _, cells in rows)
    for line, cells in rows:
        written, values = [""] * width, []
        with error_location(f"{path}, line {line}"):
            for index, cell in enumerate(cells):
                if cell:
                    ruled = with_rule(spec, rules.get(str(index + 1)))
                    with error_location(f"column {index + 1}"):
                        written[index], value = _cell(inputs, cell, ruled, path)
                    values.append(value)
            if types_of(row_schema) - {"object"}:
                validate(values if is_array or len(values) > 1 else values[0], row_schema)
        yield written


def _read(files: SessionFiles, path: str) -> tuple[str, list[Row]]:
    """The delimiter, and the rows that hold anything."""
    with files.open_text(path) as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise LimitExceeded(f"A sample sheet has at most {MAX_CHARACTERS} characters.")
    lines = io.StringIO(text).readlines()
    if lines and EXCEL_HINT.fullmatch(lines[0]):
        lines[0] = "\n"
    delimiter = guess_delimiter(lines, ",\t;", header_first=True)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append((reader.line_num, cells))
    except csv.Error as error:
        raise InvalidInput(f"{path}, line {reader.line_num}: {error}.") from None
    return delimiter, rows


def _check_header(header: list[str], row_schema: Json) -> None:
    if missing := [column for column in row_schema.get("required", []) if column not in header]:
        raise InvalidInput(f"{', '.join(missing)} must be among them; found {header[:20]}.")
    if len(set(header)) < len(header):
        raise InvalidInput("two columns have the same name.")
    for column in filter(None, header):
        _require_safe_cell(column, {})


def _cell(inputs: RunInputs, cell: str, spec: Json, sheet: str) -> tuple[str, Any]:
    """The cell's text for the copy, and its value for validation."""
    path_kind = path_format(spec)
    may_be_path = not (path_kind or KIND in spec or "enum" in spec or types_of(spec) - {"string"})
    # A column with no `format` may still ask for a file name's ending, as in `\.vcf$`.
    takes_names = not spec or r"\." in spec.get("pattern", "")
    if may_be_path and ("/" in cell or (takes_names and "." in cell)):
        path_kind = "path" if _find(inputs, cell, sheet) else None
        if not path_kind and "/" in cell:
            raise NotFound(f"{cell[:80]!r} holds a slash, but is no file that you can read.")
    if path_kind:
        staged = inputs.add(
            _find(inputs, cell, sheet) or _meanings(inputs, cell, sheet)[0], path_kind
        )
        return staged, inputs.as_session_path(staged)
    _require_safe_cell(cell, spec)
    value = coerce(cell, spec)
    return json.dumps(value) if isinstance(value, int) else cell, value


def _find(inputs: RunInputs, path: str, sheet: str) -> str | None:
    return next(filter(inputs.files.exists, _meanings(inputs, path, sheet)), None)


def _meanings(inputs: RunInputs, path: str, sheet: str) -> list[str]:
    """What a cell may name, likeliest first. A lab's sheet was written with no session in mind."""
    lab, folder = inputs.lab, posixpath.dirname(sheet)
    if path.startswith("/"):
        on_disk = lab.as_lab_path(path)
        return [path, on_disk] if path.startswith((f"{LAB}/", f"{SANDBOX_MOUNT}/")) else [on_disk]
    beside = posixpath.join(folder, path)
    if not (path.startswith("../") or (is_outside(sheet) and ".." in path.split("/"))):
        return [beside, path] if is_outside(sheet) else [path, beside]
    if not is_outside(sheet):
        return [beside]
    found = lab.as_lab_path(on_disk := f"{lab.folders.on_disk(folder)}/{path}")
    if found == on_disk:
        raise OutsideSession(f"{path[:80]!r} leaves the lab folders that you may read.")
    return [found]


def _require_safe_cell(cell: str, spec: Json) -> None:
    require_shell_safe(cell, spec)
    if "," in cell:  # It would need quotes, which Nextflow's splitCsv keeps by default.
        raise InvalidInput(f"{cell[:80]!r} holds a comma.", "Write decimals with a point.")
