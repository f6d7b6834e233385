"""The public interface is a promise: it may grow, and nothing that a program relies on may go.

Run as a script, by `make snapshot`, this adds what is new to the snapshot. With `ARGS=--heavy` it
also records the result keys of the tools that need `make heavy-setup`. The tests of result keys,
and of the Python and R names, are in `interface/`.
"""

import json
import sys
import tempfile
from pathlib import Path

import pytest
from interface.calls import HEAVY, LIGHT, scenario_lab
from interface.result_keys import result_keys

from labrack_shared.settings.parts import describe_settings

SNAPSHOT = Path(__file__).parent / "interface"
PROSE = ("description", "summary", "title", "examples", "operationId", "tags")
LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")
RESTRICTIONS = (*LOWER_BOUNDS, *UPPER_BOUNDS, "enum", "pattern")


def without_prose(value, names=False):
    """Wording may change. Under `properties`, though, `title` is an argument's name."""
    if isinstance(value, list):
        return [without_prose(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: without_prose(item, key == "properties" and not names)
        for key, item in value.items()
        if names or key not in PROSE
    }


def interface(lab):
    user = lab.user("interface", ["admin"])
    document = user.http.get("/openapi.json").raise_for_status().json()
    return {
        "tools": {name: without_prose(tool.input_schema) for name, tool in user.tools().items()},
        "openapi": without_prose({key: document[key] for key in ("paths", "components")}),
        "settings": sorted(dict(describe_settings())),
    }


def breaks(old, new, where=""):
    """Each way in which a program written against `old` could fail with `new`."""
    if isinstance(old, list) and isinstance(new, list):
        for item in old:
            if all(list(breaks(item, other)) for other in new):
                yield f"{where}: {item} is gone"
        if sum(map(is_required, new)) > sum(map(is_required, old)):
            yield f"{where}: more is required"
    elif isinstance(old, dict) and isinstance(new, dict):
        if isinstance(new.get("required"), list) and new["required"] != old.get("required"):
            yield f"{where}: the required keys changed"
        for key in new.keys() - old.keys():
            added = new[key] if key == "parameters" else [new[key]]
            if (key == "required" and new[key] is True) or any(map(is_required, added)):
                yield f"{where}: {key} is new, and required"
        for key in RESTRICTIONS:
            if key in new and key not in old and not isinstance(new[key], dict):
                yield f"{where}: {key} is new"
        for key, value in old.items():
            if key not in new:
                if key not in RESTRICTIONS:
                    yield f"{where}/{key} is gone"
            elif not is_wider(key, value, new[key]):
                yield from breaks(value, new[key], f"{where}/{key}")
    elif old != new:
        yield f"{where}: {old!r} became {new!r}"


def is_required(item):
    """As OpenAPI marks a parameter or a request body."""
    return isinstance(item, dict) and item.get("required") is True


def is_wider(key, old, new):
    return (key in LOWER_BOUNDS and new <= old) or (key in UPPER_BOUNDS and new >= old)


def stored():
    return {file.stem: json.loads(file.read_text()) for file in SNAPSHOT.glob("*.json")}


@pytest.mark.xdist_group("lab")
def test_the_interface_keeps_its_promise(lab):
    present = interface(lab)
    promised = {name: stored()[name] for name in present}
    assert list(breaks(promised, present)) == []


BEFORE = {"properties": {"n": {"type": "integer", "maximum": 9}, "kind": {"enum": ["a", "b"]}}}


@pytest.mark.parametrize(
    ("change", "is_break"),
    [
        ({"extra": {"type": "string"}}, False),
        ({"n": {"type": "integer", "maximum": 99}, "kind": {"enum": ["c", "b", "a"]}}, False),
        ({"n": {"type": "integer", "maximum": 5}}, True),
        ({"n": {"type": "integer", "maximum": 9, "minimum": 1}}, True),
        ({"n": {"type": "string", "maximum": 9}}, True),
        ({"kind": {"enum": ["a"]}}, True),
    ],
)
def test_a_break_is_told_from_an_addition(change, is_break):
    assert any(breaks(BEFORE, {"properties": BEFORE["properties"] | change})) == is_break


def test_a_lost_or_newly_required_argument_is_a_break():
    assert any(breaks(BEFORE, {"properties": {"n": BEFORE["properties"]["n"]}}))
    assert any(breaks(BEFORE, BEFORE | {"required": ["n"]}))


def test_a_route_may_gain_only_optional_inputs():
    optional, required = ({"name": str(flag), "required": flag} for flag in (False, True))
    assert not any(breaks({}, {"parameters": [optional], "requestBody": optional}))
    assert any(breaks({}, {"parameters": [required]}))
    assert any(breaks({"parameters": [optional]}, {"parameters": [optional, required]}))
    assert any(breaks({}, {"requestBody": required}))


def write_snapshot(heavy):
    results = stored()["results"]
    with tempfile.TemporaryDirectory() as folder:
        with scenario_lab(Path(folder, "light")) as lab:
            present = interface(lab) | {"results": results}
            results |= {scenario.__name__: result_keys(lab, scenario) for scenario in LIGHT}
        if heavy:
            with scenario_lab(Path(folder, "heavy"), heavy=True) as lab:
                results |= {scenario.__name__: result_keys(lab, scenario) for scenario in HEAVY}
    if found := list(breaks(stored(), present)):
        sys.exit("\n".join(["This would break programs:", *found]))
    for name, content in present.items():
        (SNAPSHOT / f"{name}.json").write_text(json.dumps(content, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    write_snapshot(heavy="--heavy" in sys.argv)
