"""Volcano plots of differential expression."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from labrack_sandbox.plots import labels, style
from labrack_sandbox.plots.columns import PlotTable
from labrack_sandbox.plots.measurements import is_identifier, text_names
from labrack_sandbox.plots.spec import PlotSpec
from labrack_shared import InvalidInput

# As DESeq2, edgeR, limma, Seurat and Scanpy name them; adjusted p-values first.
FOLD_CHANGES = ("log2FoldChange", "logFC", "log2FC", "avg_log2FC", "logfoldchanges")
P_VALUES = ("padj", "FDR", "adj.P.Val", "p_val_adj", "pvals_adj", "qvalue", "pvalue", "P.Value")
MAX_LABELS = 12


def volcano(axes: Axes, table: PlotTable, spec: PlotSpec) -> dict[str, Any]:
    if spec.group or spec.log_x or len(spec.y) > 1:
        raise InvalidInput("A volcano plot takes one x and one y, with no group or log_x.")
    fold = table.numbers(spec.x or _first_present(table, FOLD_CHANGES), "x (log2 fold change)")
    p = table.numbers(spec.y[0] if spec.y else _first_present(table, P_VALUES), "y (p-value)")
    if p.min() < 0 or p.max() > 1:
        raise InvalidInput(
            f"y needs p-values, but {p.name!r} runs from {p.min():g} to {p.max():g}.",
            "Give the p-values themselves: the plot takes their logarithm.",
        )
    rows = table.drawable(pd.DataFrame({"x": fold, "y": p}))
    if rows.x.min() >= 0:
        table.notes.append(f"No value of {fold.name!r} is negative. Is it a log2 fold change?")
    heights = -table.logarithms(p).loc[rows.index]
    is_zero = np.isinf(heights)
    rows = rows.assign(
        height=heights.mask(is_zero, 300 if is_zero.all() else heights[~is_zero].max())
    )
    if zeros := is_zero.sum():
        table.notes.append(
            f"{zeros} p-values of 0 are drawn as triangles, level with the smallest."
        )
    significant = (rows.y < spec.p_cutoff) & (rows.x.abs() >= spec.log2_cutoff)
    up, down = significant & (rows.x > 0), significant & (rows.x < 0)
    classes = (
        ("Up", up, style.PALETTE[1]),
        ("Down", down, style.PALETTE[0]),
        ("Other", ~(up | down), style.GREY),
    )
    dots = style.marker_style(len(rows), size=26 if len(rows) <= 500 else 11, alpha=0.75)
    for _, members, colour in reversed(classes):
        for marker, part in (("o", members & ~is_zero), ("^", members & is_zero)):
            axes.scatter(rows.x[part], rows.height[part], color=colour, marker=marker, **dots)
    guide: dict[str, Any] = {"color": "#777777", "lw": 0.9, "ls": "--"}
    axes.axhline(-np.log10(spec.p_cutoff), **guide)
    for side in (-1, 1):
        axes.axvline(side * spec.log2_cutoff, **guide)
    reach = 1.12 * max(rows.x.abs().max(), spec.log2_cutoff, 0.1)
    axes.margins(y=0.08)
    axes.set(xlim=(-reach, reach), xlabel="log₂ fold change", ylabel=f"−log₁₀ {p.name}")
    axes.set_ylim(bottom=-0.02 * axes.get_ylim()[1])
    handles = [Line2D([], [], color=colour, marker="o", lw=0) for _, _, colour in classes]
    style.legend(axes, handles, [f"{name} ({part.sum():,})" for name, part, _ in classes], None)
    frame = table.frame.drop(columns=[fold.name, p.name])
    names = [name for name in text_names(frame) if not table.has_tiny_numbers(frame[name])]
    names += [name for name in frame.columns if is_identifier(frame[name])]
    if spec.label or names:
        top = rows.assign(name=table.column(spec.label or names[0], "label"), is_zero=is_zero)
        top = top[significant].dropna().nlargest(MAX_LABELS, ["height", "is_zero"])
        style.label_axes(axes, spec)
        count = labels.label_points(axes, top.assign(y=top.height), rows.assign(y=rows.height))
        if count < len(top):
            table.notes.append(f"There is room for {count} of the top {len(top)} hits' labels.")
    criterion = f"{p.name} < {spec.p_cutoff:g} and |{fold.name}| >= {spec.log2_cutoff:g}"
    return {"points": len(rows), "up": int(up.sum()), "down": int(down.sum()), "where": criterion}


def _first_present(table: PlotTable, names: tuple[str, ...]) -> str | None:
    present = {column.casefold(): str(column) for column in table.frame.columns}
    return next((present[name.casefold()] for name in names if name.casefold() in present), None)
