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
from labrack_sandbox.plots.columns import PlotTable, as_text, holds_text, is_numeric
from labrack_sandbox.plots.spec import PlotSpec
from labrack_shared import InvalidInput, LimitExceeded

MAX_SIDE = 2000
MAX_NAMED = 50
MAX_WRITTEN_CELLS = (16, 12)


def heatmap(axes: Axes, table: PlotTable, spec: PlotSpec) -> dict[str, Any]:
    if spec.group or spec.log_x:
        raise InvalidInput("A heat map has no group or log_x.", "log_y gives logarithmic colours.")
    is_long = spec.value or (len(spec.y) == 1 and holds_text(table.column(spec.y[0], "y")))
    matrix, quantity = _pivoted(table, spec) if is_long else (_wide_matrix(table, spec), "")
    if max(matrix.shape) > MAX_SIDE:
        raise LimitExceeded(
            f"A heat map has at most {MAX_SIDE} rows and columns.", "Select some with table_query."
        )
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


def _cell_text(number: float) -> str:
    """Short enough for a well of a plate: 8.2e6."""
    if 100 <= abs(number) < 1e5:
        return f"{number:.0f}"
    return re.sub(r"e\+?(-?)0?", r"e\1", f"{number:.{3 if 1 <= abs(number) < 100 else 2}g}")


def _wide_matrix(table: PlotTable, spec: PlotSpec) -> pd.DataFrame:
    frame = table.frame
    texts = [name for name in frame.columns if holds_text(frame[name])]
    names = table.column(spec.x or texts[0], "x") if spec.x or texts else None
    others = [name for name in frame.columns if names is None or name != names.name]
    chosen = spec.y or [name for name in others if name not in texts]
    if not chosen:
        raise InvalidInput("A heat map needs columns of numbers.", table.column_hint)
    if not spec.y and (skipped := [name for name in others if name in texts]):
        table.notes.append(f"Left out the columns that hold text: {', '.join(skipped[:20])}.")
    matrix = pd.concat([table.numbers(name, "y") for name in chosen], axis=1)
    return matrix.set_axis(frame.index + 1 if names is None else pd.Index(names))


def _pivoted(table: PlotTable, spec: PlotSpec) -> tuple[pd.DataFrame, str]:
    x = table.categories(table.column(spec.x, "x"), MAX_SIDE)
    y = table.categories(table.column(spec.y[0] if len(spec.y) == 1 else None, "y"), MAX_SIDE)
    rest = table.frame.drop(columns=[x.name, y.name])
    numeric = [name for name in rest.columns if is_numeric(rest[name])]
    values = table.numbers(spec.value or (numeric[0] if len(numeric) == 1 else None), "value")
    cells = values.groupby([y, x], observed=False)
    if cells.size().max() > 1:
        table.notes.append("Rows with the same x and y are drawn as their mean.")
    return cells.mean().unstack(), str(values.name)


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
