"""Scatter, line, bar, histogram and box plots. Each returns the fields that the reply gives."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from labrack_sandbox.plots import labels, style
from labrack_sandbox.plots.columns import (
    MAX_GROUPS,
    PlotTable,
    Points,
    as_numbers,
    is_duration,
    is_numeric,
    is_time,
    rounded,
)
from labrack_sandbox.plots.measurements import is_identifier
from labrack_sandbox.plots.spec import PlotSpec
from labrack_shared import InvalidInput

MAX_CATEGORIES = 60
MAX_SUMMARY_ROWS = 40
MAX_DOTS = 50
"""A bar or a box of more values than this does not show each."""
MAX_LABELS = 40
MAX_CAPTIONS = 10
"""The legend has room for the fits of this many groups."""
CLUSTER_WIDTH = 0.78
QUARTILES = {"q1": 0.25, "median": 0.5, "q3": 0.75}

ReplyFields = dict[str, Any]


def scatter(axes: Axes, table: PlotTable, spec: PlotSpec) -> ReplyFields:
    shade = table.column(spec.group, "group") if spec.group else None
    if shade is not None and not _is_scale(shade, spec):
        shade = None
    if shade is not None and spec.fit:
        table.notes.append(f"{shade.name!r} is a colour scale, so all points share one fit.")
    grouped = spec if shade is None else replace(spec, group=None)
    fitted = _fitted_points(axes, table, grouped)
    rows = fitted.rows
    size, alpha = (42, 0.85) if len(rows) <= 200 else (14, 0.6) if len(rows) <= 5000 else (5, 0.4)
    dots = style.marker_style(len(rows), size, alpha)
    if shade is None:
        for _, colour, part in style.coloured_groups(rows):
            axes.scatter(part.x, part.y, color=colour, **dots)
        _legend(axes, rows, spec, _dot, fitted.captions)
    else:
        shades = table.numbers(spec.group, "group").loc[rows.index]
        drawn = axes.scatter(rows.x, rows.y, c=shades, plotnonfinite=True, **dots)
        drawn.set_cmap(drawn.get_cmap().with_extremes(bad=style.GREY))
        axes.figure.colorbar(drawn, label=style.one_line(table.axis_label(str(shade.name))))
    if spec.label:
        named = rows.assign(name=table.column(spec.label, "label").loc[rows.index])
        named = named.dropna(subset="name").nlargest(MAX_LABELS, "y")
        axes.margins(0.1)
        style.label_axes(axes, spec)
        count = labels.label_points(axes, named, rows)
        if count < len(rows):
            table.notes.append(f"There is room for {count} of the {len(rows)} points' labels.")
    return fitted.fields


def line(axes: Axes, table: PlotTable, spec: PlotSpec) -> ReplyFields:
    fitted = _fitted_points(axes, table, spec)
    rows = fitted.rows
    replicated = _note_replicates(axes, table, rows)
    for _, colour, part in style.coloured_groups(rows):
        series = part.groupby("x").y.agg(["mean", "std"])
        if spec.fit:  # The fit takes the place of the line through the means.
            spread = series["std"] if replicated else None
            axes.errorbar(series.index, series["mean"], spread, fmt="o", color=colour, capsize=3)
            continue
        marker = "o" if len(series) <= 40 else ""
        axes.plot(series.index, series["mean"], color=colour, marker=marker, lw=2.2, ms=5.5)
        if replicated:
            low, high = series["mean"] - series["std"], series["mean"] + series["std"]
            axes.fill_between(series.index, low, high, color=colour, alpha=0.18, lw=0)
    _legend(axes, rows, spec, lambda colour: Line2D([], [], color=colour, lw=2.5), fitted.captions)
    return fitted.fields


def bar(axes: Axes, table: PlotTable, spec: PlotSpec) -> ReplyFields:
    x = table.categories(table.column(spec.x, "x"), MAX_CATEGORIES)
    rows = _drawn_rows(axes, table, spec, x)
    summary = []
    for place, width, colour, fields, values in _clusters(axes, rows, spec):
        height = values.mean() if spec.y else len(values)
        axes.bar(place, height, width * 0.92, color=colour, alpha=0.8)
        statistics = {"mean": rounded(height), "sd": rounded(values.std())} if spec.y else {}
        summary.append(fields | statistics)
        if spec.y and len(values) > 1:
            axes.errorbar(place, height, values.std(), color=style.DARK, capsize=4, lw=1.3)
            _draw_values(axes, place, width, values)
    if spec.y:
        _note_replicates(axes, table, rows)
    else:
        _count_axis(axes, spec)
    return _reply_fields(rows, summary)


def box(axes: Axes, table: PlotTable, spec: PlotSpec) -> ReplyFields:
    if not spec.y and spec.x:
        spec = replace(spec, x=None, y=[spec.x])
    x = table.categories(table.column(spec.x, "x"), MAX_CATEGORIES) if spec.x else None
    rows = _drawn_rows(axes, table, spec, x)
    if x is None:
        rows = rows.assign(x=rows.group)
        axes.set_xlabel(spec.group or "")
    summary = []
    for place, width, colour, fields, values in _clusters(axes, rows, spec):
        axes.boxplot(
            values,
            positions=[place],
            widths=min(width * 0.8, 0.5),
            manage_ticks=False,
            patch_artist=True,
            showfliers=len(values) > MAX_DOTS,
            boxprops={"facecolor": (colour, 0.55), "edgecolor": style.DARK},
            medianprops={"color": style.DARK, "lw": 2},
            flierprops={"marker": ".", "mfc": style.DARK, "mew": 0, "rasterized": True},
        )
        _draw_values(axes, place, width, values)
        summary.append(fields | {key: rounded(values.quantile(q)) for key, q in QUARTILES.items()})
    return _reply_fields(rows, summary)


def histogram(axes: Axes, table: PlotTable, spec: PlotSpec) -> ReplyFields:
    if spec.x and spec.y:
        raise InvalidInput("A histogram counts the values of x.", "Give x alone, or with a group.")
    if not spec.y:
        spec = replace(spec, y=[str(table.numbers(spec.x, "x").name)])
    rows = table.drawable(_long_form(table, spec, None), ("y",) if spec.log_x else ())
    values = np.log10(rows.y) if spec.log_x else rows.y
    bins = spec.bins or int(np.clip(np.sqrt(len(rows)), 5, 50))
    edges = np.histogram_bin_edges(values, bins)
    if not (spec.bins or spec.log_x) and (rows.y % 1 == 0).all() and np.ptp(rows.y) < 1e6:
        # Bins of unequal numbers of whole values would make false peaks.
        step = max(1, round(edges[1] - edges[0]))
        edges = np.arange(rows.y.min() - 0.5, rows.y.max() + step, step)
    shown = 10**edges if spec.log_x else edges
    starts, widths = shown[:-1], np.diff(shown)
    for _, colour, part in style.coloured_groups(rows):
        counts, _ = np.histogram(np.log10(part.y) if spec.log_x else part.y, edges)
        if rows.group.nunique() > 1:
            axes.stairs(counts, shown, fill=True, fc=(colour, 0.18), ec=colour, lw=2)
        else:
            axes.bar(starts, counts, widths, align="edge", fc=colour, ec="white", lw=0.6)
    _set_scales(axes, spec)
    axes.set_xlabel(_value_label(table, spec))
    _count_axis(axes, spec)
    _legend(axes, rows, spec, lambda colour: Patch(color=colour, alpha=0.6))
    return {"points": len(rows), "bins": len(edges) - 1}


def _is_scale(group: pd.Series, spec: PlotSpec) -> bool:
    """Whether it is shown as a colour scale. Patients' numbers get a colour each while they can."""
    most = MAX_GROUPS if spec.fit or is_identifier(group) else len(style.PALETTE)
    return bool((is_numeric(group) or is_duration(group)) and group.nunique() > most)


def _value_label(table: PlotTable, spec: PlotSpec) -> str:
    if len(spec.y) == 1:
        return table.axis_label(spec.y[0])
    units = {table.axis_label(name).removeprefix(name) for name in spec.y}
    return " ".join(["Value", *map(str.strip, filter(None, units))])


def _long_form(table: PlotTable, spec: PlotSpec, x: pd.Series | None) -> pd.DataFrame:
    """A row for each point, with `x`, `y` and `group`. Several y columns are groups."""
    if len(spec.y) > 1 and spec.group:
        raise InvalidInput("Several y columns are groups already.", "Give one y, or no group.")
    columns = [table.numbers(name, "y") for name in spec.y]
    columns = columns or [pd.Series(1.0, table.frame.index, name="")]
    placed = {} if x is None else {"x": x}
    rows = pd.concat(pd.DataFrame({**placed, "y": y, "group": y.name}) for y in columns)
    groups = table.column(spec.group, "group") if spec.group else rows.group.rename("y")
    return rows.assign(group=table.categories(groups, MAX_GROUPS).array)


def _drawn_rows(axes: Axes, table: PlotTable, spec: PlotSpec, x: pd.Series | None) -> pd.DataFrame:
    """The rows that can be drawn, in long form. Also scales and names the axes."""
    if not spec.y and spec.kind != "bar":  # Without y, bars are counts.
        table.column(None, "y")
    if spec.log_x and (x is None or not is_numeric(x)):
        raise InvalidInput("This x axis holds names or dates, so it has no log scale.")
    logs = tuple(name for name, is_log in (("x", spec.log_x), ("y", spec.log_y)) if is_log)
    _set_scales(axes, spec)
    axes.set(xlabel="" if x is None else x.name, ylabel=_value_label(table, spec))
    counts_zeros = spec.fit == "4pl" if spec.fit else spec.kind != "scatter"
    if not (spec.log_y and counts_zeros):
        return table.drawable(_long_form(table, spec, x), logs)
    # Without its zeros, a mean, a median or a plateau would be too high.
    rows = table.drawable(_long_form(table, spec, x), logs[:-1])
    if (hidden := (rows.y <= 0).sum()) == len(rows):
        raise InvalidInput("No value is above 0, so a log axis can show none.", "Omit log_y.")
    if hidden:
        uses = "the fit" if spec.fit else "means and quartiles"
        table.notes.append(
            f"{hidden} of {len(rows)} values are 0 or less. They count in {uses}, "
            "but lie below the log axis."
        )
    return rows


def _fitted_points(axes: Axes, table: PlotTable, spec: PlotSpec) -> Points:
    """The points of a scatter or line plot. Also draws their fits, if those are asked for."""
    if not spec.fit:
        return Points(_point_rows(axes, table, spec))
    from labrack_sandbox.plots import curves  # scipy takes most of a second to import.

    if is_time(column := table.column(spec.x, "x")):
        raise InvalidInput(
            f"A fit needs numbers for x, but {column.name!r} holds dates.",
            "Compute the days since the start with table_query first.",
        )
    x = table.numbers(spec.x, "x").rename(table.axis_label(str(column.name)))
    # A dose-response curve makes its own log axis, which keeps the doses of 0.
    scaled = replace(spec, log_x=False) if spec.fit == "4pl" else spec
    return curves.draw(axes, table, spec, _drawn_rows(axes, table, scaled, x))


def _point_rows(axes: Axes, table: PlotTable, spec: PlotSpec) -> pd.DataFrame:
    """Rows for an x axis of numbers, of dates, or of names at 0, 1, 2..."""
    x = table.column(spec.x, "x")
    if is_time(x):
        return _drawn_rows(axes, table, spec, x)
    if is_numeric(x) or is_duration(x) or table.has_tiny_numbers(x):
        x = table.numbers(spec.x, "x").rename(table.axis_label(str(x.name)))
        return _drawn_rows(axes, table, spec, x)
    # Where all look like numbers, the reader has kept them as names: 4.1 and 4.10, or 007.
    if x.nunique() > MAX_CATEGORIES or 0.5 < as_numbers(x.dropna()).notna().mean() < 1:
        table.numbers(spec.x, "x")  # Meant as numbers: say which cell is none.
    rows = _drawn_rows(axes, table, spec, table.categories(x, MAX_CATEGORIES + 1))
    style.label_categories(axes, rows.x.cat.categories)
    table.notes.append(f"{x.name!r} holds text, so it is spaced evenly, in the table's order.")
    return rows.assign(x=rows.x.cat.codes)


def _clusters(
    axes: Axes, rows: pd.DataFrame, spec: PlotSpec
) -> Iterator[tuple[float, float, Any, ReplyFields, pd.Series]]:
    """The place, width, colour, first fields of the summary, and values of each bar or box."""
    names = list(rows.x.cat.categories)
    groups = list(style.coloured_groups(rows))
    side_by_side = rows.groupby("x", observed=True).group.nunique().max() > 1
    width = CLUSTER_WIDTH / len(groups) if side_by_side else CLUSTER_WIDTH
    for index, (group, colour, part) in enumerate(groups):
        offset = (index - (len(groups) - 1) / 2) * width if side_by_side else 0
        for name, values in part.groupby("x", observed=True).y:
            named = {"x": str(name), **({"group": group} if len(groups) > 1 else {})}
            yield names.index(name) + offset, width, colour, named | {"n": len(values)}, values
    style.label_categories(axes, names)
    axes.set_xlim(-0.6, len(names) - 0.4)
    if names != [group for group, _, _ in groups] or side_by_side:
        _legend(axes, rows, spec, lambda colour: Patch(color=colour, alpha=0.7))


def _legend(
    axes: Axes,
    rows: pd.DataFrame,
    spec: PlotSpec,
    swatch: Callable[[Any], Any],
    captions: Mapping[str, str] | None = None,
) -> None:
    is_grouped = spec.group or len(spec.y) > 1
    if not (is_grouped or captions):
        return
    names, colours, _ = zip(*style.coloured_groups(rows), strict=True)
    entries = [style.one_line(name, 28) for name in names]
    if captions and not is_grouped:
        entries = [captions[names[0]].replace(", ", "\n")]
    elif captions and len(names) <= MAX_CAPTIONS:
        entries = [f"{entry}\n{captions[name]}" for entry, name in zip(entries, names, strict=True)]
    style.legend(axes, [swatch(colour) for colour in colours], entries, spec.group)


def _dot(colour: Any) -> Line2D:
    return Line2D([], [], color=colour, marker="o", lw=0)


def _draw_values(axes: Axes, place: float, width: float, values: pd.Series) -> None:
    if len(values) <= MAX_DOTS:
        scattered = np.random.default_rng(0).permutation(np.linspace(-1, 1, len(values) + 2)[1:-1])
        places = place + scattered * min(width, 0.6) * 0.3
        axes.scatter(places, values, s=16, color=style.DARK, alpha=0.65, lw=0, zorder=3)


def _note_replicates(axes: Axes, table: PlotTable, rows: pd.DataFrame) -> bool:
    """Whether some rows are drawn as their mean. If so, the y axis and the notes say so."""
    if replicated := bool(rows.duplicated(["group", "x"]).any()):
        axes.set_ylabel(f"{axes.get_ylabel()} (mean ± SD)")
        table.notes.append("Rows with the same x and group are drawn as their mean ± sample SD.")
    return replicated


def _count_axis(axes: Axes, spec: PlotSpec) -> None:
    axes.set_ylabel("Count")
    if not spec.log_y:
        axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def _reply_fields(rows: pd.DataFrame, summary: list[ReplyFields]) -> ReplyFields:
    shown = {"summary": summary} if len(summary) <= MAX_SUMMARY_ROWS else {}
    return {"points": len(rows), **shown}


def _set_scales(axes: Axes, spec: PlotSpec) -> None:
    axes.set(xscale="log" if spec.log_x else "linear", yscale="log" if spec.log_y else "linear")
    axes.grid(axis="y")


KINDS = {"scatter": scatter, "line": line, "bar": bar, "histogram": histogram, "box": box}
