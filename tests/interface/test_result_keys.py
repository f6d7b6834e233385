"""A tool's result may gain keys, and loses none."""

import json
from pathlib import Path

import pytest
from interface.calls import HEAVY, LIGHT, scenario_lab
from interface.result_keys import key_paths, result_keys

PROMISED = json.loads(Path(__file__).with_name("results.json").read_text())

pytestmark = pytest.mark.xdist_group("result-keys")


@pytest.fixture(scope="module")
def light_lab(tmp_path_factory):
    with scenario_lab(tmp_path_factory.mktemp("keys")) as lab:
        yield lab


@pytest.fixture(scope="module")
def heavy_lab(tmp_path_factory):
    with scenario_lab(tmp_path_factory.mktemp("keys"), heavy=True) as lab:
        yield lab


def lost_keys(lab, scenario):
    promised, present = PROMISED.get(scenario.__name__, {}), result_keys(lab, scenario)
    assert present.keys() <= promised.keys(), "Run `make snapshot`, to record the new calls"
    return [
        f"{label} -> {key}"
        for label, keys in promised.items()
        for key in keys
        if key not in present.get(label, ())
    ]


@pytest.mark.parametrize("scenario", LIGHT)
def test_no_result_key_is_lost(light_lab, scenario):
    assert lost_keys(light_lab, scenario) == []


@pytest.mark.heavy
@pytest.mark.parametrize("scenario", HEAVY)
def test_no_result_key_of_a_heavy_tool_is_lost(heavy_lab, scenario):
    assert lost_keys(heavy_lab, scenario) == []


def test_every_promised_tool_has_recorded_keys():
    """A new tool needs nothing here until `make snapshot` makes it a promise."""
    recorded = {label for calls in PROMISED.values() for label, keys in calls.items() if keys}
    unrecorded = json.loads(Path(__file__).with_name("tools.json").read_text()).keys() - recorded
    assert unrecorded == set(), "Call each in tests/interface/calls.py, and run `make snapshot`"


def test_every_recorded_scenario_is_still_run():
    assert PROMISED.keys() <= {scenario.__name__ for scenario in (*LIGHT, *HEAVY)}


def test_the_keys_of_all_rows_count():
    reply = {"hits": [{"id": 1}, {"id": 2, "at": {"page": 3}}], "programs": {"numpy": "2"}}
    assert key_paths(reply) == {"hits", "hits[].id", "hits[].at", "hits[].at.page", "programs"}
