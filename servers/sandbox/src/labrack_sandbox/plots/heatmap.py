"""Heat maps, of a table that is a matrix already or of a long table's x, y and value."""

import math
import re
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LogNorm, Normalize

from labrack_sandbox.plots import style
from labrack_sandbox.plots.columns import PlotTable, as_text, holds_text, is_numeric, listed
from labrack_sandbox.plots.measurements import is_identifier, measurements, text_names
from labrack_sandbox.plots.spec import PlotSpec
from labrack_shared import InvalidInput, LimitExceeded

MAX_SIDE = 2000
MAX_NAMED = 50
MAX_WRITTEN_CELLS = (16, 12)


def heatmap(axes: Axes, table: PlotTable, spec: PlotSpec) -> dict[str, Any]:
    if spec.group or spec.log_x:
        raise InvalidInput("A heat map has no group or log_x.", "log_y gives logarithmic colours.")
    is_long = spec.value or (len(spec.y) == 1 and _names_rows(table, spec))
    matrix, quantity = _pivoted(table, spec) if is_long else (_wide_matrix(table, spec), "")
    if max(matrix.shape) > MAX_SIDE:
        raise too_large()
    cells = np.ma.masked_invalid(matrix.to_numpy("float64"))
    if spec.log_y:
        cells = np.ma.masked_less_equal(cells, 0)
    if not cells.count():
        raise InvalidInput("No cell has a value that can be drawn.", "Check the columns.")
    if blank := cells.size - cells.count():
        why = "missing, or 0 or less" if spec.log_y else "missing"
        table.notes.append(f"{blank} of {cells.size} cells are grey: their value is {why}.")
    # A blank-corrected plate has a few values just below 0, which need no diverging scale.
    diverging = cells.min() < 0 < cells.max() and -cells.min() > cells.max() / 10
    norm = LogNorm() if spec.log_y else CenteredNorm() if diverging else Normalize()
    colours = matplotlib.colormaps["RdBu_r" if diverging else "viridis"]
    colours = colours.with_extremes(bad=style.GREY)
    image = axes.imshow(cells, colours, norm, aspect="auto", interpolation="nearest")
    scale = axes.figure.colorbar(image, label=style.one_line(quantity))
    if spec.log_y:
        style.log_ticks(scale.ax.yaxis)
    _label_ticks(axes, table, matrix)
    if all(side <= most for side, most in zip(cells.shape, MAX_WRITTEN_CELLS, strict=True)):
        for row, column in np.argwhere(~np.ma.getmaskarray(cells)):
            number = cells[row, column]
            is_dark = np.dot(colours(norm(number))[:3], (0.3, 0.6, 0.1)) < 0.5
            ink = "white" if is_dark else style.DARK
            axes.text(column, row, _cell_text(number), ha="center", va="center", size=9, color=ink)
    rows, columns = cells.shape
    return {"rows": rows, "columns": columns, "min": float(cells.min()), "max": float(cells.max())}


def too_large() -> LimitExceeded:
    return LimitExceeded(
        f"A heat map has at most {MAX_SIDE} rows and columns.",
        "List the columns in y, or select some with table_query.",
    )


def _cell_text(number: float) -> str:
    """Short enough for a well of a plate: 8.2e6."""
    if 100 <= abs(number) < 1e5:
        return f"{number:.0f}"
    return re.sub(r"e\+?(-?)0?", r"e\1", f"{number:.{3 if 1 <= abs(number) < 100 else 2}g}")


def _names_rows(table: PlotTable, spec: PlotSpec) -> bool:
    """Whether the one y names the rows of a long table, and is not itself to be drawn."""
    y = table.column(spec.y[0], "y")
    if holds_text(y):
        return not table.has_tiny_numbers(y)
    if not spec.x or (x := table.column(spec.x, "x")).is_unique or y.nunique() < 2:
        return False
    is_grid = x.nunique() > 1 and y.groupby(x).nunique().min() == y.nunique()
    has_values = bool(measurements(table.frame, [str(x.name), str(y.name)]))
    return has_values and (is_grid or is_identifier(y))


def _wide_matrix(table: PlotTable, spec: PlotSpec) -> pd.DataFrame:
    frame = table.frame
    given = [str(table.column(name, "y").name) for name in spec.y]
    texts = [name for name in text_names(frame) if name not in given]
    x = str(table.column(spec.x, "x").name) if spec.x else next(iter(texts), None)
    measured = [] if given and x else measurements(frame, [x] if x else [])
    chosen = given or measured
    if not chosen:
        raise InvalidInput("A heat map needs columns of numbers.", table.column_hint)
    others = list(frame.columns.difference([*chosen, *measured, x or ""], sort=False))
    if x is None and (x := next((name for name in others if is_numeric(frame[name])), None)):
        others.remove(x)
        table.notes.append(f"{x!r} names the rows. To draw its numbers, list it in y.")
    elif x is None and not given:
        table.notes.append(f"The rows have no names. If {chosen[0]!r} names them, give it as x.")
    if not given:
        worded = [name for name in others if holds_text(frame[name])]
        numeric = [name for name in others if name not in worded]
        _note_left_out(table, worded, "hold no numbers, or not only")
        _note_left_out(table, numeric, "seem no measurements (y draws any)")
    matrix = pd.concat([table.numbers(name, "y") for name in chosen], axis=1)
    matrix.columns = pd.Index(list(map(table.axis_label, chosen)))
    return matrix.set_axis(frame.index + 1 if x is None else pd.Index(frame[x]))


def _note_left_out(table: PlotTable, names: list[str], why: str) -> None:
    if names:
        table.notes.append(f"Left out the columns that {why}: {listed(names)}.")


def _pivoted(table: PlotTable, spec: PlotSpec) -> tuple[pd.DataFrame, str]:
    x = table.categories(table.column(spec.x, "x"), MAX_SIDE)
    y = table.categories(table.column(spec.y[0] if len(spec.y) == 1 else None, "y"), MAX_SIDE)
    measured = measurements(table.frame, [str(x.name), str(y.name)])
    numeric = [name for name in measured if is_numeric(table.frame[name])]
    if not spec.value:
        others = table.frame.columns.difference([x.name, y.name, *numeric], sort=False)
        left_out = [name for name in others if is_numeric(table.frame[name])]
        _note_left_out(table, left_out, "seem no measurements (value draws any)")
    values = table.numbers(spec.value or (numeric[0] if len(numeric) == 1 else None), "value")
    cells = values.groupby([y, x], observed=False)
    if cells.size().max() > 1:
        table.notes.append("Rows with the same x and y are drawn as their mean.")
    return cells.mean().unstack(), table.axis_label(str(values.name))


def _label_ticks(axes: Axes, table: PlotTable, matrix: pd.DataFrame) -> None:
    axes.set(xlabel=matrix.columns.name or "", ylabel=matrix.index.name or "")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    if len(matrix) > 25:
        axes.figure.set_figheight(7.5)  # type: ignore[union-attr]
    if max(matrix.shape) > MAX_NAMED:
        table.notes.append(f"A side has room for {MAX_NAMED} names, so only some are written.")
    row_step, column_step = (math.ceil(side / MAX_NAMED) for side in matrix.shape)
    rows = [style.one_line(as_text(name), 28) for name in matrix.index[::row_step]]
    axes.set_yticks(range(0, len(matrix), row_step), rows, size=min(13, 280 / min(len(rows), 33)))
    style.label_categories(axes, list(map(as_text, matrix.columns[::column_step])), column_step)
