"""Naming points. A name takes the nearest free place, and a thin line joins it to its point.

adjustText and textalloc leave names on top of each other when there are too many. Here a name
without a free place is left out. Lengths are in typographic points.
"""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import NDArray

from labrack_sandbox.plots import style
from labrack_sandbox.plots.columns import as_text

Numbers = NDArray[np.float64]

FONT_SIZE = 10
PADDING = np.array([2.5, 1])
MARKER_RADIUS = 3
BESIDE = 4
"""A name this near needs no line, unless another point is near enough to be taken for its own."""
AMBIGUOUS = 7
CLEARANCE = 10
"""Without a line, no other named point is this near the name, and no other name near the point."""
DISTANCES = (BESIDE, 12, 18, 26, 36, 48, 62, 78, 96, 120, 150)
DIRECTIONS = 32
CLUSTER_RADIUS = 40
# What a place costs, in addition to its distance.
COVERING_COST, CROSSING_COST, PASSING_COST, BLOCKING_COST = 40, 60, 6, 45
NEIGHBOUR_COST = 25
LINE = {"arrowstyle": "-", "lw": 0.6, "color": "#555555", "shrinkA": 0, "shrinkB": 2}


def label_points(axes: Axes, named: pd.DataFrame, everything: pd.DataFrame) -> int:
    """Write each `name` by its `x` and `y`, the first ones first. Returns how many had room.

    Names avoid lines and the points of `everything` where they can. Call it last, as it fixes
    the layout.
    """
    figure = axes.get_figure(root=True)
    assert figure
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    scale = 72 / figure.dpi

    def positions(rows: pd.DataFrame) -> Numbers:
        x = axes.xaxis.convert_units(rows.x.to_numpy())  # type: ignore[no-untyped-call]
        return np.column_stack([x, rows.y]).astype(float)

    def on_page(pixels: Numbers) -> Numbers:
        return np.asarray((pixels - axes.bbox.min) * scale)

    data = positions(named)
    points = on_page(axes.transData.transform(data))
    dots = on_page(axes.transData.transform(positions(everything)))
    page = _Page(on_page(np.array(axes.bbox.max)), points, dots, on_page(_along_lines(axes)))
    for index, ((x, y), name) in enumerate(zip(data, named["name"], strict=True)):
        text = style.one_line(as_text(name), 20)
        sample = axes.text(0, 0, text, size=FONT_SIZE)
        size = np.array(sample.get_window_extent().size) * scale + 2 * PADDING
        sample.remove()
        if place := page.take_place(index, size):
            centre, anchor, has_line = place
            line = LINE | {"relpos": tuple(anchor), "patchA": None}
            axes.annotate(
                text,
                (x, y),
                tuple(centre - points[index]),
                textcoords="offset points",
                arrowprops=line if has_line else None,
                size=FONT_SIZE,
                ha="center",
                va="center",
            )
    return len(page.boxes)


def _along_lines(axes: Axes) -> Numbers:
    """Evenly spaced pixels of the fits and thresholds."""
    samples = [np.empty((0, 2))]
    for line in axes.lines:
        corners = line.get_transform().transform(line.get_xydata())
        steps = np.linspace(0, len(corners) - 1, 200)
        x, y = (np.interp(steps, np.arange(len(corners)), part) for part in corners.T)
        samples.append(np.column_stack([x, y]))
    return np.concatenate(samples)


class _Page:
    """What the axes hold so far. A box is its two corners, and a line its two ends."""

    def __init__(self, size: Numbers, named: Numbers, dots: Numbers, strokes: Numbers) -> None:
        self._size, self._named = size, named
        self._dots, self._strokes = _Density(size, dots), _Density(size, strokes)
        self.boxes, self._lines = np.empty((0, 2, 2)), np.empty((0, 2, 2))
        self._without_line = np.empty((0, 2))

    def take_place(self, index: int, size: Numbers) -> tuple[Numbers, Numbers, bool] | None:
        """The best free box's centre, where on it the line starts, and whether it needs one."""
        point = self._named[index]
        angles = np.tile(np.linspace(0, 2 * np.pi, DIRECTIONS, endpoint=False), len(DISTANCES))
        distances = np.repeat(DISTANCES, DIRECTIONS)
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
        ends = point + distances[:, None] * directions
        anchors = 0.5 - np.clip(directions * [1.5, 3], -0.5, 0.5)
        boxes = np.stack([ends - anchors * size, ends + (1 - anchors) * size], axis=1)
        lines = np.stack([np.broadcast_to(point, ends.shape), ends], axis=1)
        others = np.delete(self._named, index, axis=0)
        markers = _around(others, MARKER_RADIUS)
        has_line = distances > BESIDE
        is_plain = (
            (anchors % 1 > 0).any(axis=1)  # A point off a name's corner looks like a stranger's.
            & (self._dots.within(boxes, AMBIGUOUS) <= 1)
            & ~_overlap(boxes, _around(others, CLEARANCE)).any(axis=1)
            & ~_overlap(self.boxes, _around(point[None], CLEARANCE)).any()
        )
        is_free = (
            ((boxes >= 0) & (boxes <= self._size)).all(axis=(1, 2))
            & ~_overlap(boxes, np.concatenate([self.boxes, markers])).any(axis=1)
            & ~_enter(lines, self.boxes).any(axis=1)
            & ~_enter(self._lines, boxes).any(axis=0)
            & ~_overlap(boxes, _around(self._without_line, CLEARANCE)).any(axis=1)
            & (has_line | is_plain)
        )
        if not (is_free.any() and ((point >= 0) & (point <= self._size)).all()):
            return None
        covered = self._dots.within(boxes, 1) + (self._strokes.within(boxes, 0) > 0)
        waiting = self._named[index + 1 :]
        waiting = waiting[np.linalg.norm(waiting - point, axis=1) < CLUSTER_RADIUS]
        cost = (
            distances
            + COVERING_COST * np.log2(1 + covered)
            + NEIGHBOUR_COST * _overlap(boxes, _around(others, AMBIGUOUS)).sum(axis=1)
            + CROSSING_COST * _cross(lines, self._lines).sum(axis=1)
            + PASSING_COST * _enter(lines, markers).sum(axis=1)
            + BLOCKING_COST * _blocking(boxes, waiting)
        )
        best = np.argmin(np.where(is_free, cost, np.inf))
        self.boxes = np.concatenate([self.boxes, boxes[[best]]])
        self._lines = np.concatenate([self._lines, lines[[best]]])
        if not has_line[best]:
            self._without_line = np.concatenate([self._without_line, [point]])
        return boxes[best].mean(axis=0), anchors[best], bool(has_line[best])


class _Density:
    """Cumulative counts, which give the points in any box at once, however many there are."""

    def __init__(self, size: Numbers, points: Numbers) -> None:
        edges = [np.arange(length + 1) for length in size]
        counts = np.histogram2d(points[:, 0], points[:, 1], edges)[0]
        self._counts = np.pad(counts.cumsum(0).cumsum(1), ((1, 0), (1, 0)))

    def within(self, boxes: Numbers, margin: float) -> Numbers:
        padded = np.rint(boxes + np.array([[-margin], [margin]])).astype(int)
        counts = self._counts
        cells = np.clip(padded, 0, np.array(counts.shape) - 1)
        (left, bottom), (right, top) = cells.transpose(1, 2, 0)
        return np.asarray(
            counts[right, top] - counts[left, top] - counts[right, bottom] + counts[left, bottom]
        )


def _blocking(boxes: Numbers, waiting: Numbers) -> Numbers:
    """The share of directions that each box closes to the points that have no name yet, summed.

    Without this cost, the first names surround a cluster, and no later line can leave it.
    """
    corners = np.concatenate([boxes, _other_diagonals(boxes)], axis=1) @ np.array([1, 1j])
    towards = corners[:, None] - (waiting @ np.array([1, 1j]))[:, None]
    angles = np.angle(towards * towards.mean(axis=2, keepdims=True).conj())
    return np.asarray(np.ptp(angles, axis=2).sum(axis=1) / (2 * np.pi))


def _around(points: Numbers, margin: float) -> Numbers:
    return np.stack([points - margin, points + margin], axis=1)


def _other_diagonals(boxes: Numbers) -> Numbers:
    return np.stack([boxes[:, :, 0], boxes[:, ::-1, 1]], axis=2)


def _overlap(boxes: Numbers, others: Numbers) -> NDArray[np.bool_]:
    """For each box, whether it overlaps each of the others."""
    apart = (boxes[:, None, 0] >= others[:, 1]) | (boxes[:, None, 1] <= others[:, 0])
    return np.asarray(~apart.any(axis=2))


def _enter(lines: Numbers, boxes: Numbers) -> NDArray[np.bool_]:
    """For each line, whether it enters each box."""
    sides = _straddle(lines, boxes) | _straddle(lines, _other_diagonals(boxes))
    return sides & _overlap(np.sort(lines, axis=1), boxes)


def _cross(lines: Numbers, others: Numbers) -> NDArray[np.bool_]:
    return _straddle(lines, others) & _straddle(others, lines).T


def _straddle(lines: Numbers, pairs: Numbers) -> NDArray[np.bool_]:
    """For each line, extended both ways, whether the two points of each pair are on both sides."""
    along = (lines[:, 1] - lines[:, 0])[:, None, None]
    towards = pairs - lines[:, None, None, 0]
    side = along[..., 0] * towards[..., 1] - along[..., 1] * towards[..., 0]
    return np.asarray(side.prod(axis=2) < 0)
