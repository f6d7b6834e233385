"""The x of a dose-response curve: doses or their logarithms, and an axis with room for 0."""

import re
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from labrack_sandbox.plots import style
from labrack_shared import InvalidInput

LOGARITHM = re.compile(
    r"(?P<minus>^[-−–] ?|(?<=[\s(\[_,])[-−–]|(?i:neg(?:ative)?|minus)[ _.]?)?"
    r"(?(minus)|(?:(?<![A-Za-z])|(?<=[a-z])(?=L)))"
    r"(?P<function>(?i:log)(?:_?2(?![0-9])|_?e(?![A-Za-z]))?|[Ll]n(?![a-z0-9]))"
    r"(?P<inverse>(?:10)? ?\(1 ?/)?"
)
MAX_DECADES = 20


def logarithm_base(x: pd.Series, name: str, log_x: bool) -> float | None:
    """If x holds logarithms of doses, the number whose power x is the dose."""
    named, is_negative = LOGARITHM.search(normalize("NFKC", name)), x.min() < 0
    if not is_negative and (not named or _is_dilution_series(x)):
        return None
    function = named["function"].lower() if named else "log"
    base = {"2": 2, "e": np.e, "n": np.e}.get(function[-1], 10)
    is_plausible = x.abs().max() * np.log10(base) <= MAX_DECADES
    if not (is_plausible or is_negative):
        return None
    if not is_plausible or (log_x and not named and x.max() > 0):
        raise InvalidInput(
            f"{name!r} runs from {x.min():g} to {x.max():g}, but a dose cannot be negative.",
            "Give doses, with 0 for controls; or their log10, without log_x.",
        )
    steps = np.diff(np.unique(x))
    if 0 in (x.min(), x.max()) and len(steps) > 2:
        gap, others = (steps[0], steps[1:]) if x.min() == 0 else (steps[-1], steps[:-1])
        if gap > 2 * others.max():
            raise InvalidInput(
                f"{name!r} holds logarithms, so its 0 is a dose of 1, far from the other doses.",
                "If 0 marks controls, give the doses themselves: compute them with table_query.",
            )
    return 1 / base if named and bool(named["minus"]) != bool(named["inverse"]) else base


def _is_dilution_series(x: pd.Series) -> bool:
    """Logarithms are about evenly spaced. These are doses under a name such as `µM (log scale)`."""
    levels = np.unique(x[x > 0])
    return bool(
        len(levels) > 3 and levels[-1] > 15 * levels[0] and (levels[1:] > 1.9 * levels[:-1]).all()
    )


def log_axis(axes: Axes, doses: pd.Series) -> float:
    """Make x logarithmic. Returns the place of a dose of 0, which is left of a break."""
    given = doses[doses > 0]
    if given.empty:
        raise InvalidInput("No dose is above 0.", "Check the column for x.")
    step = max(given.max() / given.min(), 10) ** 0.06
    zero, gap = given.min() / step**3, given.min() / step**1.5
    axes.set_xscale("log")
    if len(given) == len(doses):
        return float(zero)
    axes.set_xlim(zero / step, given.max() * step)
    style.log_ticks(axes.xaxis)
    major, minor = (
        [tick for tick in axes.get_xticks(minor=is_minor) if gap < tick <= given.max() * step]
        for is_minor in (False, True)
    )
    axes.set_xticks([zero, *major], ["0", *map(axes.xaxis.get_major_formatter(), major)])
    axes.set_xticks(minor, [""] * len(minor), minor=True)
    on_the_axis: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False}
    edges = [gap / step**0.15, gap * step**0.15]
    axes.plot(edges, [0, 0], color="white", lw=3, solid_capstyle="butt", zorder=3, **on_the_axis)
    axes.plot(edges, [0, 0], "k", ls="", marker=[(-1, -2), (1, 2)], ms=9, zorder=3, **on_the_axis)
    return float(zero)
