"""Fitting each group of a scatter or line plot, drawing the curves, and reporting them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from labrack_sandbox.plots import doses, style
from labrack_sandbox.plots.columns import PlotTable, Points, rounded
from labrack_sandbox.plots.regression import Fit, NoFit, Numbers, Parameter, logistic, straight_line
from labrack_sandbox.plots.spec import PlotSpec
from labrack_shared.formatting import first_few

LOGISTIC = "y = bottom + (top - bottom) / (1 + (ec50 / {dose})^hill)"
CURVE_POINTS = 200


class StraightLine:
    """It is straight as drawn, so on a log axis it is fitted to the logarithms."""

    def __init__(self, spec: PlotSpec) -> None:
        self._log_x, self._log_y = spec.log_x, spec.log_y
        x, y = "log10(x)" if spec.log_x else "x", "log10(y)" if spec.log_y else "y"
        self.equation = f"{y} = intercept + slope * {x}"

    def fit(self, x: Numbers, y: Numbers) -> Fit:
        line = straight_line(self._fitted_x(x), np.log10(y) if self._log_y else y)

        def predict(at: Numbers) -> Numbers:
            heights = line.predict(self._fitted_x(at))
            return 10**heights if self._log_y else heights

        return replace(line, predict=predict)

    def caption(self, fit: Fit) -> str:
        explained = "" if np.isnan(fit.r_squared) else f", R² {fit.r_squared:.3f}"
        return f"slope {fit.parameters['slope'].estimate:.3g}{explained}"

    def curve_x(self, x: Numbers) -> Numbers:
        return np.array([x.min(), x.max()])

    def _fitted_x(self, x: Numbers) -> Numbers:
        return np.log10(x) if self._log_x else x


class DoseResponse:
    """With a `base`, x holds the logarithms of the doses."""

    def __init__(self, base: float | None) -> None:
        self._base = base
        self.dose = "x" if base is None else "e^x" if base == np.e else f"{base:g}^x"
        self.equation = LOGISTIC.format(dose=self.dose)

    def fit(self, x: Numbers, y: Numbers) -> Fit:
        curve = logistic(self._doses(x), y)
        bottom, top, ln_ec50, hill = curve.parameters.values()
        parameters = {"bottom": bottom, "top": top, "ec50": ln_ec50.exponential(), "hill": hill}
        if self._base:
            parameters["log_ec50"] = ln_ec50.times(1 / np.log(self._base))
        return replace(
            curve, parameters=parameters, predict=lambda at: curve.predict(self._doses(at))
        )

    def caption(self, fit: Fit) -> str:
        return f"EC50 {float(format(fit.parameters['ec50'].estimate, '.3g')):g}"

    def curve_x(self, x: Numbers) -> Numbers:
        if self._base:
            return np.linspace(x.min(), x.max(), CURVE_POINTS)
        return np.geomspace(x[x > 0].min(), x.max(), CURVE_POINTS)

    def _doses(self, x: Numbers) -> Numbers:
        return self._base**x if self._base else x


def draw(axes: Axes, table: PlotTable, spec: PlotSpec, rows: pd.DataFrame) -> Points:
    """Every point counts, so a mean of more replicates weighs more."""
    points = Points(rows)
    model: StraightLine | DoseResponse = StraightLine(spec)
    if spec.fit == "4pl":
        name = str(table.column(spec.x, "x").name)
        model = DoseResponse(base := doses.logarithm_base(rows.x, name, spec.log_x))
        table.notes.append("hill is positive if y rises with the dose, and negative if it falls.")
        if base:
            table.notes.append(
                f"{name!r} is taken as logarithms: the dose is {model.dose}. ec50 is a dose, and "
                "log_ec50 is its x."
            )
        else:
            points.rows = rows.assign(x=rows.x.mask(rows.x == 0, doses.log_axis(axes, rows.x)))
    colours = {name: colour for name, colour, _ in style.coloured_groups(rows)}
    is_grouped = spec.group or len(spec.y) > 1
    # A group whose values are all missing is reported too.
    for group, part in rows.groupby("group", observed=False):
        name, x = str(group), part.x.to_numpy()
        report = {"group": style.one_line(name, 200) if is_grouped else None, "n": len(part)}
        try:
            fit = model.fit(x, part.y.to_numpy())
        except NoFit as reason:
            points.fits.append(report | {"error": str(reason)})
            points.captions[name] = "no fit"
            continue
        at = model.curve_x(x)
        axes.plot(at, fit.predict(at), color=colours[name], lw=2, ls="--" if fit.warnings else "-")
        points.fits.append(report | {"equation": model.equation} | _numbers(fit))
        points.captions[name] = model.caption(fit) + (", uncertain" if fit.warnings else "")
    _note_doubts(table, points.fits)
    return points


def _numbers(fit: Fit) -> dict[str, Any]:
    numbers = {name: _with_errors(parameter) for name, parameter in fit.parameters.items()}
    warning = {"warning": " ".join(fit.warnings)} if fit.warnings else {}
    return {**numbers, "r_squared": rounded(fit.r_squared), **warning}


def _with_errors(parameter: Parameter) -> dict[str, Any]:
    interval = [rounded(parameter.low), rounded(parameter.high)]
    return {"estimate": rounded(parameter.estimate), "se": rounded(parameter.se), "ci95": interval}


def _note_doubts(table: PlotTable, fits: list[dict[str, Any]]) -> None:
    """A reply may have no room for every fit, but it has for the notes."""
    for key, text in (("error", "No fit"), ("warning", "An uncertain fit, drawn dashed,")):
        groups = [style.one_line(fit["group"] or "the points", 28) for fit in fits if key in fit]
        if groups:
            table.notes.append(f"{text} for {first_few(groups, 6)}: see {key} in fits.")
