"""Figures from tables, with no code."""

import itertools
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import Field

from labrack_sandbox.plots.drawing import PREVIEW, draw
from labrack_sandbox.plots.spec import FORMATS, FitModel, PlotKind, PlotSpec
from labrack_shared import Call, Conflict, InvalidInput, Rows, Toolset, normal_path, save_table
from labrack_shared.call_limits import READS_TABLES
from labrack_shared.tables import TableSelection
from labrack_shared.tables.reading import run_on_tables
from labrack_shared.tables.selection import ColumnType, DateOrder

mcp = Toolset()

KINDS_BY_OPTION = {
    "label": ("scatter", "volcano"),
    "value": ("heatmap",),
    "bins": ("histogram",),
    "fit": ("scatter", "line"),
}


@mcp.tool(destructive=True, role="reader", limit=READS_TABLES)
def plot(
    call: Call,
    path: str,
    kind: PlotKind,
    x: str | None = None,
    y: str | list[str] | None = None,
    group: str | None = None,
    label: str | None = None,
    value: str | None = None,
    title: str | None = None,
    x_label: str | None = None,
    y_label: str | None = None,
    log_x: bool = False,
    log_y: bool = False,
    bins: Annotated[int, Field(ge=1, le=1000)] | None = None,
    p_cutoff: Annotated[float, Field(gt=0, le=1)] = 0.05,
    log2_cutoff: Annotated[float, Field(ge=0)] = 1,
    output: str | None = None,
    sheet: str | None = None,
    block: int | None = None,
    header_row: int | None = None,
    decimal: Literal[".", ","] | None = None,
    data_rows: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    dates: DateOrder | None = None,
    types: dict[str, ColumnType] | None = None,
    fit: FitModel | None = None,
) -> dict[str, Any]:
    """Draw a slide-ready figure from a table. x and y name columns; several y are series.
    Replicates become mean ± SD. volcano: x is log2 fold change, y the p-value. heatmap: x names
    the rows and y the columns (default all), or give x, y and value.

    Args:
        group: Column to colour by.
        label: Column that names points.
        fit: For scatter or line: fits each group, and gives parameters with errors. 4pl is
            dose-response (EC50/IC50). linear fits log10 of a log axis.
        output: Where to save: .png, .svg or .pdf.
    """
    suffix = PurePosixPath(output or "figure.png").suffix.lower().lstrip(".")
    if suffix not in FORMATS:
        raise InvalidInput(f"output must end in .png, .svg or .pdf, which {output!r} does not.")
    for name, given in (("label", label), ("value", value), ("bins", bins), ("fit", fit)):
        if given is not None and kind not in KINDS_BY_OPTION[name]:
            raise InvalidInput(
                f"{name} is for {' and '.join(KINDS_BY_OPTION[name])}, not for {kind}.",
                "Name the columns to draw with x, y and group.",
            )
    output = output and normal_path(output)
    columns = [y] if isinstance(y, str) else list(dict.fromkeys(y or []))
    names, options = (x, columns, group, label, value), (log_x, log_y, bins, p_cutoff, log2_cutoff)
    spec = PlotSpec(kind, *names, title, x_label, y_label, *options, fit)
    figure = call.scratch / f"figure.{suffix}"
    reading = (sheet, block, header_row, decimal, data_rows, delimiter, encoding, dates, types)
    tables = {"plotted": TableSelection(path, *reading)}
    drawing = {"spec": asdict(spec), "target": figure.name}
    fields = run_on_tables(call, f"Plotting {path}", draw, tables, **drawing)
    call.step.used("matplotlib", version("matplotlib"))
    saved = call.files.copy_in(figure, output) if output else _save_new(call, figure, path, kind)
    call.show((call.scratch / PREVIEW).read_bytes())
    if fit:
        fields |= {"fits": Rows(fields["fits"]), "table_file": _save_fits(call, fields["fits"])}
    return {"path": saved, "files": [saved], **fields}


def _save_fits(call: Call, fits: list[dict[str, Any]]) -> str:
    """A row for each group, with four columns for each parameter."""
    rows: list[dict[str, Any]] = [{} for _ in fits]
    for fit, row in zip(fits, rows, strict=True):
        for key, value in fit.items():
            if isinstance(value, dict):
                names = (key, f"{key}_se", f"{key}_ci95_low", f"{key}_ci95_high")
                row.update(
                    zip(names, (value["estimate"], value["se"], *value["ci95"]), strict=True)
                )
            else:
                row[key] = value
    columns = dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row)
    return save_table(call, "fits.tsv", list(columns), rows)


def _save_new(call: Call, figure: Path, table: str, kind: PlotKind) -> str:
    stem = f"figures/{PurePosixPath(table).stem[:50]}-{kind}"
    names = (f"{stem}-{n}.png" if n > 1 else f"{stem}.png" for n in itertools.count(1))
    paths = map(call.files.output_path, names)
    while True:
        name = next(path for path in paths if not call.files.exists(path))
        try:
            return call.files.copy_in(figure, name, replace=False)
        except Conflict:
            if not call.files.exists(name):
                raise  # It was not that another call had just taken the name.
