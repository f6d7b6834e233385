"""How every figure looks: sized for a slide, in colours that the colour-blind can tell apart."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import matplotlib
import pandas as pd
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, NullFormatter

from labrack_sandbox.plots.spec import PlotSpec
from labrack_shared.boxes.inside.labrack_fonts import use_fallback_fonts
from labrack_shared.formatting import shorten

# The palette of Okabe and Ito.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
DARK, GREY = "#222222", "#B8B8B8"
RASTER_FROM = 5000
SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
STYLE: dict[Any, Any] = {
    # Labels stay text: a $ is a dollar, and an SVG or a PDF can be edited and searched.
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "font.size": 13,
    "axes.labelsize": 14,
    "axes.titlesize": 16,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titlepad": 12,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 7),
    "date.converter": "concise",
    "figure.constrained_layout.h_pad": 0.1,
    "figure.constrained_layout.w_pad": 0.1,
    "grid.color": "#E8E8E8",
    "legend.frameon": False,
    "legend.fontsize": 12,
    "agg.path.chunksize": 10_000,
}


def use_installed_fonts() -> None:
    """matplotlib keeps its first list of fonts for good, so it misses those installed since."""
    known = {font.fname for font in font_manager.fontManager.ttflist}
    for path in set(font_manager.findSystemFonts()) - known:
        with suppress(OSError, RuntimeError, ValueError):  # It may be broken, or only bitmaps.
            font_manager.fontManager.addfont(path)
    use_fallback_fonts()


def new_axes() -> Axes:
    figure = Figure((8, 5), layout="constrained")
    FigureCanvasAgg(figure)
    return figure.add_subplot()


def coloured_groups(rows: pd.DataFrame) -> Iterator[tuple[str, Any, pd.DataFrame]]:
    """The name, colour and rows of each `group`."""
    parts = list(rows.groupby("group", observed=True))
    colours = PALETTE if len(parts) <= len(PALETTE) else matplotlib.color_sequences["tab20"]
    for (name, part), colour in zip(parts, colours, strict=False):
        yield str(name), colour, part


def marker_style(count: int, size: float, alpha: float) -> dict[str, Any]:
    """With many points, they are drawn as an image inside an SVG or a PDF, to keep it small."""
    return {"s": size, "alpha": alpha, "lw": 0, "rasterized": count > RASTER_FROM}


def one_line(text: object, width: int = 40) -> str:
    """Text on one line, without the control characters that no font or SVG can hold."""
    return shorten(re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]+", " ", str(text)), width)


def label_categories(axes: Axes, names: Sequence[str], step: int = 1) -> None:
    shown = [one_line(name, 28) for name in names]
    crowded = len(shown) * (max(map(len, shown)) + 1) > 54
    rotation: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    size = min(13, 430 / len(shown))
    if len(shown) > 24:
        rotation |= {"rotation": 90, "va": "center"}
    places = range(0, step * len(shown), step)
    axes.set_xticks(places, shown, size=size, **(rotation if crowded else {}))


def legend(axes: Axes, handles: Sequence[Artist], names: Sequence[str], title: str | None) -> None:
    # Labels are passed in, since matplotlib skips those starting with "_" if it collects them.
    axes.legend(
        handles,
        names,
        title=one_line(title, 24) if title else None,
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        borderaxespad=0,
        alignment="left",
        fontsize=12 if sum(name.count("\n") + 1 for name in names) <= 12 else 8,
    )


def log_ticks(axis: Axis) -> None:
    """Plain numbers, where matplotlib would use mathtext."""
    low, high = sorted(axis.get_view_interval())
    if high / low < 100:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low > 5 else "all"))
    as_power = high / low >= 100 and (low < 1e-4 or high > 1e5)

    def tick(value: float, _: object) -> str:
        exponent = str(int(f"{value:e}".partition("e")[2]))
        return "10" + exponent.translate(SUPERSCRIPT) if as_power else f"{value:g}"

    axis.set_major_formatter(FuncFormatter(tick))
    axis.set_minor_formatter(NullFormatter())


def label_axes(axes: Axes, spec: PlotSpec) -> None:
    axes.set_title(_wrapped(spec.title or "", 48))
    axes.set_xlabel(_wrapped(spec.x_label or axes.get_xlabel(), 60))
    axes.set_ylabel(_wrapped(spec.y_label or axes.get_ylabel(), 38))
    for axis, scale in ((axes.xaxis, axes.get_xscale()), (axes.yaxis, axes.get_yscale())):
        if scale == "log" and not isinstance(axis.get_major_locator(), FixedLocator):
            log_ticks(axis)


def _wrapped(text: str, width: int) -> str:
    """`width` is in Latin letters. A Chinese character takes the room of two."""
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    width = width * len(text) // (len(text) + wide) if wide else width
    return textwrap.fill(one_line(text, 3 * width), width)
