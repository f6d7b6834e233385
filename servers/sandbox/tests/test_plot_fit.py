"""`plot`'s fits, on small synthetic tables. The reference values are from R's `lm` and `nls`."""

import csv
import json
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sandbox_backends import harness
from test_plot import draw, texts

from labrack_sandbox.plots.doses import logarithm_base
from labrack_sandbox.plots.regression import logistic
from labrack_shared import InvalidInput

DOSES = np.repeat([0, 1, 3, 10, 30, 100, 300, 1000], 2)
RESPONSE = np.array([101, 97, 99, 94, 92, 88, 71, 77, 48, 41, 19, 24, 12, 7, 4, 8])
ASSAY = pd.DataFrame({"nM": DOSES, "y": RESPONSE})
NOISE = np.resize([1, -1, -0.5, 0.7, -1.2, 0.9], len(DOSES))


def numbers(parameter):
    return [parameter["estimate"], parameter["se"], *parameter["ci95"]]


def fit_of(x, y, name="x", fit="4pl", **options):
    frame = pd.DataFrame({name: x, "y": y})
    axes, fields, notes = draw(frame, "scatter", name, "y", fit=fit, **options)
    return fields["fits"][0], axes, notes


@pytest.mark.heavy
def test_twenty_dose_responses_agree_with_r_and_fit_a_reply(tmp_path):
    molar = ASSAY.assign(M=DOSES * 1e-9)
    names = [f"compound {number} from the second screen" for number in range(19)]
    groups = [molar.assign(drug=name) for name in names] + [molar.assign(drug="empty", y=None)]
    with harness(tmp_path, {"backend": "bubblewrap"}) as running:
        user = running.user()
        user.files.save("assay.csv", pd.concat(groups).to_csv(index=False))
        chart = {"path": "assay.csv", "x": "M", "y": "y", "group": "drug", "fit": "4pl"}
        reply = user.result("plot", kind="line", **chart)
        refusal = user.fails("plot", kind="bar", **chart)
        with user.files.open(reply["table_file"]) as file:
            saved = list(csv.DictReader(file.read().decode().splitlines(), delimiter="\t"))
    assert refusal.message == "fit is for scatter and line, not for bar."
    fit = reply["fits"][0]
    assert (fit["group"], fit["n"]) == (names[0], 16)
    assert fit["equation"] == "y = bottom + (top - bottom) / (1 + (ec50 / x)^hill)"
    assert numbers(fit["bottom"]) == approx([4.69586, 2.16756, -0.0268411, 9.41856], abs=1e-4)
    assert numbers(fit["top"]) == approx([99.019, 1.69572, 95.3244, 102.714], rel=1e-4)
    assert numbers(fit["hill"]) == approx([-1.11901, 0.100308, -1.33757, -0.90046], rel=1e-4)
    nanomolar = [value * 1e9 for value in numbers(fit["ec50"])]
    assert nanomolar == approx([23.7023, 2.06312, 19.6077, 28.652], rel=1e-4)
    assert fit["r_squared"] == 0.994905
    assert "warning" not in fit
    assert len(json.dumps(reply, separators=(",", ":"))) <= 8192
    assert reply["shown"].endswith("of 20 fits; table_file has them all.")
    assert "No fit for empty: see error in fits." in reply["notes"]
    assert [row["group"] for row in saved] == [*names, "empty"]
    assert float(saved[18]["ec50_ci95_high"]) == fit["ec50"]["ci95"][1]
    assert (saved[19]["ec50"], saved[19]["n"]) == ("", "0")


def test_a_line_is_fitted_to_every_replicate_and_not_to_the_means():
    frame = pd.DataFrame({"x": [0, 1, 1, 1, 2, 4, 5], "y": [0.2, 1.9, 2.4, 2.2, 3.7, 8.5, None]})
    axes, fields, notes = draw(frame, "line", "x", "y", fit="linear")
    (fit,) = fields["fits"]
    assert (fit["group"], fit["n"], fit["equation"]) == (None, 6, "y = intercept + slope * x")
    assert numbers(fit["slope"]) == approx([2.05789, 0.105526, 1.76491, 2.35088], rel=1e-4)
    assert numbers(fit["intercept"]) == approx([0.0631579, 0.206608, -0.510479, 0.636794], rel=1e-4)
    assert fit["r_squared"] == 0.989591
    assert "1 of 7 points with a missing" in notes
    assert texts(axes.get_legend().get_texts()) == ["slope 2.06\nR² 0.990"]


def test_a_line_is_straight_on_log_axes():
    fit, _, notes = fit_of([0, 10, 100, 1000], [40, 30, 26.68, 23.36], fit="linear", log_x=True)
    assert fit["equation"] == "y = intercept + slope * log10(x)"
    assert (fit["slope"]["estimate"], fit["n"]) == (-3.32, 3)
    assert "1 of 4 points with a value of 0 or less" in notes
    fit, axes, _ = fit_of([0, 1, 2], [5, 50, 500], fit="linear", log_y=True)
    assert (fit["equation"], fit["slope"]["estimate"]) == ("log10(y) = intercept + slope * x", 1)
    assert axes.lines[0].get_ydata() == approx([5, 500])


def test_controls_are_drawn_at_a_tick_of_their_own_and_a_rising_curve_has_a_positive_hill():
    falling, _, _ = fit_of(DOSES, RESPONSE)
    rising, axes, _ = fit_of(DOSES, 100 - RESPONSE, log_y=True)
    assert (rising["n"], rising["hill"]["estimate"]) == (16, approx(-falling["hill"]["estimate"]))
    assert rising["hill"]["estimate"] > 0
    assert rising["top"]["estimate"] == approx(100 - falling["bottom"]["estimate"], rel=1e-5)
    assert (axes.get_xscale(), texts(axes.get_xticklabels())[:2]) == ("log", ["0", "1"])
    assert axes.collections[0].get_offsets()[0, 0] == axes.get_xticks()[0]


@pytest.mark.parametrize(
    ("name", "base", "unit"),
    [("x", 10, 1e-9), ("logConc", 10, 1), ("log2 dose", 2, 1), ("-log(M)", 0.1, 1e-9)],
)
def test_logarithms_give_the_same_curve_as_the_doses(name, base, unit):
    doses = DOSES[2:] * unit
    plain = logistic(doses, RESPONSE[2:]).parameters
    fit, _, notes = fit_of(np.log(doses) / np.log(base), RESPONSE[2:], name)
    assert numbers(fit["hill"]) == approx(astuple(plain["hill"]), rel=1e-5)
    assert np.log(fit["ec50"]["estimate"]) == approx(plain["ln_ec50"].estimate, rel=1e-5)
    assert base ** fit["log_ec50"]["estimate"] == approx(fit["ec50"]["estimate"], rel=1e-4)
    assert f"/ {base}^x)" in fit["equation"] and "taken as logarithms" in notes


@pytest.mark.parametrize(
    ("name", "base"),
    [
        *((name, 0.1) for name in ("Agonist (-log M)", "neg_log10_conc", "negLogM", "log(1/M)")),
        *((name, 2) for name in ("log₂ dose", "doseLog2")),
        ("log_e dose", np.e),
        ("dose-log10", 10),
        ("analog dose", None),
        ("ln229 dose", None),
    ],
)
def test_a_name_gives_the_base_and_the_sign(name, base):
    assert logarithm_base(pd.Series([5, 6, 7, 8, 9]), name, False) == base


def test_a_dilution_series_is_doses_under_any_name():
    fit, _, notes = fit_of(DOSES / 100, RESPONSE, "µM (log scale)")
    assert fit["ec50"]["estimate"] == approx(0.237023, rel=1e-4)
    assert "logarithms" not in notes


def test_a_curve_that_the_points_do_not_determine_has_a_reason_and_no_numbers():
    cases = {
        "no better than a flat line": (DOSES, 50 + NOISE),
        "Every y is the same": (DOSES, 50),
        "not 6 at 3": (DOSES[:6], RESPONSE[:6]),
        "needs higher doses": (DOSES, DOSES**1.5 / 100 + NOISE),
        "on the slope, between 10 and 30": (DOSES, 100 * (DOSES > 20)),
    }
    frame = pd.concat(pd.DataFrame({"x": x, "y": y, "why": why}) for why, (x, y) in cases.items())
    _, fields, _ = draw(frame.reset_index(), "scatter", "x", "y", group="why", fit="4pl")
    assert len(fields["fits"]) == len(cases)
    for fit in fields["fits"]:
        assert set(fit) == {"group", "n", "error"}
        assert fit["group"] in fit["error"]


def test_doubtful_curves_have_a_warning_and_are_dashed():
    fit, axes, notes = fit_of(DOSES, 100 * DOSES / (DOSES + 2000) + NOISE / 20)
    assert fit["ec50"]["ci95"][0] < 2000 < fit["ec50"]["ci95"][1]
    assert "outside the doses" in fit["warning"] and "not reach the top" in fit["warning"]
    assert axes.lines[-1].get_linestyle() == "--" and "uncertain" in notes
    bell = np.repeat([0, 8, 25, 60, 90, 100, 90, 65], 2) + NOISE
    assert "more than the replicates explain" in fit_of(DOSES, bell)[0]["warning"]


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        ([-1, 1, 10, 100, 1000], "cannot be negative"),
        ([0, -9, -8, -7, -6], "If 0 marks controls"),
        ([0] * 5, "No dose is above 0"),
        (list("abcde"), "holds text"),
        (pd.date_range("2026-01-01", periods=5), "holds dates"),
    ],
)
def test_an_x_that_is_no_dose_is_refused(x, cause):
    with pytest.raises(InvalidInput, match=cause):
        fit_of(x, [1, 2, 3, 4, 5])
