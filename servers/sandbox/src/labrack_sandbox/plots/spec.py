"""What to draw."""

from dataclasses import dataclass
from typing import Literal

PlotKind = Literal["scatter", "line", "bar", "histogram", "box", "heatmap", "volcano"]
FitModel = Literal["linear", "4pl"]
FORMATS = ("png", "svg", "pdf")


@dataclass(frozen=True)
class PlotSpec:
    kind: PlotKind
    x: str | None
    y: list[str]
    group: str | None
    label: str | None
    value: str | None
    title: str | None
    x_label: str | None
    y_label: str | None
    log_x: bool
    log_y: bool
    bins: int | None
    p_cutoff: float
    log2_cutoff: float
    fit: FitModel | None = None
