"""Least-squares fits of a straight line and of a four-parameter logistic curve."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special, stats

Numbers = NDArray[np.float64]

SEARCH_POINTS = 2000
"""The search for the best start looks at this many points. The fit itself uses all."""
START_SLOPES = (1.5, 4, 10, 25, 60)
"""Per range of the log doses: from nearly straight to nearly a step."""
MAX_CONDITION = 1e6
WIDE_INTERVAL, USELESS_INTERVAL = np.log(100), np.log(1e6)
PLATEAU = 0.15
"""A dose is on a plateau if the curve there is within this share of its height from it."""


class NoFit(Exception):
    """The points do not determine the parameters. The message says why."""


@dataclass(frozen=True)
class Parameter:
    estimate: float
    se: float
    low: float
    high: float

    @classmethod
    def from_error(cls, estimate: float, se: float, freedom: int) -> "Parameter":
        reach = stats.t.ppf(0.975, freedom) * se
        return cls(estimate, se, estimate - reach, estimate + reach)

    def times(self, factor: float) -> "Parameter":
        low, high = sorted((self.low * factor, self.high * factor))
        return Parameter(self.estimate * factor, self.se * abs(factor), low, high)

    def exponential(self) -> "Parameter":
        """The error follows by the delta method, and the interval becomes asymmetric."""
        estimate, low, high = np.exp([self.estimate, self.low, self.high])
        return Parameter(estimate, estimate * self.se, low, high)


@dataclass(frozen=True)
class Fit:
    parameters: dict[str, Parameter]
    predict: Callable[[Numbers], Numbers]
    r_squared: float
    warnings: list[str]


def straight_line(x: Numbers, y: Numbers) -> Fit:
    if len(x) < 3 or np.ptp(x) == 0:
        raise NoFit("A line with errors needs 3 points, at 2 or more different x.")
    if np.ptp(y) == 0:
        level = {"slope": Parameter(0, 0, 0, 0), "intercept": Parameter(y[0], 0, y[0], y[0])}
        return Fit(level, lambda at: np.full_like(at, y[0]), np.nan, ["Every y is the same."])
    line = stats.linregress(x, y)
    parameters = {
        "slope": Parameter.from_error(line.slope, line.stderr, len(x) - 2),
        "intercept": Parameter.from_error(line.intercept, line.intercept_stderr, len(x) - 2),
    }

    def predict(at: Numbers) -> Numbers:
        return np.asarray(line.intercept + line.slope * at)

    return Fit(parameters, predict, line.rvalue**2, _lack_of_fit(x, y, predict(x), 2))


def logistic(doses: Numbers, y: Numbers) -> Fit:
    """y = bottom + (top - bottom) / (1 + (ec50 / dose)^hill), where bottom < top.

    A dose of 0 is fitted as the curve's limit. `ln_ec50` is the parameter, since its error is
    nearer to normal than that of the EC50.
    """
    levels, freedom = np.unique(doses), len(y) - 4
    if len(levels) < 4 or freedom < 1:
        raise NoFit(
            f"Four parameters with errors need 5 points at 4 or more doses, not {len(y)} at "
            f"{len(levels)}."
        )
    if np.ptp(y) == 0:
        raise NoFit("Every y is the same, so there is no EC50.")
    # With both axes scaled to about 1, the units of the table cannot affect convergence.
    lowest, highest = np.log(levels[levels > 0][[0, -1]])
    span, mean, spread = highest - lowest, y.mean(), y.std()

    def scaled(at: Numbers) -> Numbers:
        with np.errstate(divide="ignore"):
            return np.asarray((np.log(at) - lowest) / span)

    best = _optimum(scaled(doses), (y - mean) / spread)
    start, end, middle, log_slope = best.x
    unexplained = 2 * best.cost / len(y)
    # The chance of this R² if the response were flat: an F test, without its division by 0.
    if (p := stats.beta.cdf(unexplained, freedom / 2, 3 / 2)) >= 0.05:
        raise NoFit(
            f"A curve fits no better than a flat line (F test, p = {p:.2g}): the response is "
            "flat, or the points are too few."
        )
    progress = _progress(scaled(levels), middle, log_slope)
    _, singular, directions = np.linalg.svd(best.jac, full_matrices=False)
    if not best.success or singular[-1] * MAX_CONDITION < singular[0]:
        raise NoFit(f"The fit does not converge. {_missing_doses(levels, progress)}")
    errors = np.linalg.norm(directions.T / singular, axis=1) * np.sqrt(2 * best.cost / freedom)
    ln_ec50 = Parameter.from_error(lowest + middle * span, errors[2] * span, freedom)
    if ln_ec50.high - ln_ec50.low > USELESS_INTERVAL:
        raise NoFit(f"The points do not determine the EC50. {_missing_doses(levels, progress)}")
    plateaus = sorted([(start, errors[0]), (end, errors[1])])
    bottom, top = (
        Parameter.from_error(mean + spread * a, spread * b, freedom) for a, b in plateaus
    )
    steepness = np.exp(log_slope) / span
    hill = Parameter.from_error(np.sign(end - start) * steepness, steepness * errors[3], freedom)

    def predict(at: Numbers) -> Numbers:
        return np.asarray(mean + spread * _curve(best.x, scaled(at)))

    ends = ("bottom", "top") if start < end else ("top", "bottom")
    doubts = {
        "The EC50 lies outside the doses.": not 0 <= middle <= 1,
        f"The doses do not reach the {ends[0]} plateau.": progress[0] > PLATEAU,
        f"The doses do not reach the {ends[1]} plateau.": progress[-1] < 1 - PLATEAU,
        "The EC50's interval spans over 100-fold.": ln_ec50.high - ln_ec50.low > WIDE_INTERVAL,
        "The Hill slope is poorly determined.": hill.low < 0 < hill.high,
        "With 4 doses, nothing tests the curve's shape.": len(levels) == 4,
    }
    warnings = [doubt for doubt, holds in doubts.items() if holds]
    warnings += _lack_of_fit(doses, y, predict(doses), 4)
    parameters = {"bottom": bottom, "top": top, "ln_ec50": ln_ec50, "hill": hill}
    return Fit(parameters, predict, 1 - unexplained, warnings)


def _progress(x: Numbers, middle: float | Numbers, log_slope: float) -> Numbers:
    """From 0 at a dose of 0, to 1. The slope is kept above 0, so each curve has one form."""
    return np.asarray(special.expit(_slope(log_slope) * (x - middle)))


def _slope(log_slope: float) -> float:
    # A fit that does not converge would overflow.
    return float(np.exp(np.clip(log_slope, -30, 30)))


def _curve(parameters: Numbers, x: Numbers) -> Numbers:
    start, end, middle, log_slope = parameters
    return np.asarray(start + (end - start) * _progress(x, middle, log_slope))


def _jacobian(parameters: Numbers, x: Numbers) -> Numbers:
    start, end, middle, log_slope = parameters
    progress = _progress(x, middle, log_slope)
    rate = (end - start) * progress * (1 - progress) * _slope(log_slope)
    distance = np.where(np.isfinite(x), x - middle, 0)
    return np.column_stack([1 - progress, progress, -rate, rate * distance])


def _solve(start: Numbers, x: Numbers, y: Numbers, steps: int = 300) -> Any:
    return optimize.least_squares(
        lambda parameters: _curve(parameters, x) - y,
        start,
        lambda parameters: _jacobian(parameters, x),
        method="lm",
        x_scale=1.0,
        ftol=1e-13,
        xtol=1e-13,
        max_nfev=steps,
    )


def _optimum(x: Numbers, y: Numbers) -> Any:
    """Noisy points have local optima, so the search starts once from each of several slopes."""
    some = np.argsort(x)[:: -(-len(x) // SEARCH_POINTS)]
    starts = (_start(x[some], y[some], np.log(slope)) for slope in START_SLOPES)
    best = min((_solve(start, x[some], y[some]) for start in starts), key=lambda found: found.cost)
    # From so good a start few steps are needed, and with millions of points each is slow.
    return best if len(some) == len(x) else _solve(best.x, x, y, steps=25)


def _start(x: Numbers, y: Numbers, log_slope: float) -> Numbers:
    """The best of a range of midpoints. For each, the plateaus are a linear regression."""
    middles = np.linspace(-0.1, 1.1, 61)
    progress = _progress(x, middles[:, None], log_slope)
    centred = progress - progress.mean(axis=1, keepdims=True)
    heights = centred @ y / np.maximum((centred**2).sum(axis=1), 1e-12)
    best = np.argmax(heights * (centred @ y))
    start = y.mean() - heights[best] * progress[best].mean()
    return np.array([start, start + heights[best], middles[best], log_slope])


def _missing_doses(levels: Numbers, progress: Numbers) -> str:
    """Which doses a curve that could not be determined lacks."""
    before, after = levels[progress < 0.02], levels[progress > 0.98]
    if len(before) > 1 and len(after) > 1:
        return f"Too few doses lie on the slope, between {before[-1]:.3g} and {after[0]:.3g}."
    side = "higher" if len(before) > len(after) or progress[-1] < 0.5 else "lower"
    which = "a wider range of" if len(before) == len(after) == 0 else side
    return f"The response shows no plateau: it needs {which} doses."


def _lack_of_fit(x: Numbers, y: Numbers, fitted: Numbers, parameters: int) -> list[str]:
    """Replicates tell a wrong shape, such as a bell, from noise."""
    _, level, counts = np.unique(x, return_inverse=True, return_counts=True)
    means = (np.bincount(level, y) / counts)[level]
    noise, misfit = ((y - means) ** 2).sum(), ((means - fitted) ** 2).sum()
    between, within = len(counts) - parameters, len(y) - len(counts)
    if between < 1 or within < 1 or misfit < 0.001 * len(y) * y.var():
        return []  # So small a misfit changes no conclusion, however exact the replicates are.
    if stats.beta.cdf(noise / (noise + misfit), within / 2, between / 2) >= 0.001:
        return []
    return ["The means stray from the fit more than the replicates explain (F test, p < 0.001)."]
