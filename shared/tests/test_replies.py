import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from labrack_shared.formatting import to_json_value
from labrack_shared.replies import as_text, fit

texts = st.builds(
    lambda text, times: text * times, st.text(max_size=8), st.sampled_from([1, 9, 2000])
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: (
        st.builds(lambda items, n: items * n, st.lists(inner, max_size=3), st.sampled_from([1, 6]))
        | st.dictionaries(texts, inner, max_size=4)
    ),
    max_leaves=8,
)


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(st.text(max_size=8), values, max_size=5))
def test_any_result_fits_and_says_if_it_was_cut(result):
    result = to_json_value(result)
    reply = fit(result, "tool", None)
    assert len(json.dumps(reply, allow_nan=False)) <= 8000
    assert len(as_text(reply).encode()) <= 8000
    assert reply == result or reply["truncated"]["cut"]


def test_small_values_stay_and_long_texts_keep_both_ends():
    out, err = (f"first {name}\n" + "x" * 99_000 + f"\nlast {name}" for name in ("out", "err"))
    reply = fit({"stdout": out, "stderr": err, "value": 42}, "tool", None)
    assert reply["value"] == 42
    assert reply["stdout"].startswith("first out") and reply["stdout"].endswith("last out")
    assert reply["stderr"].endswith("last err")


def test_a_table_loses_whole_rows_and_no_columns():
    columns, rows = list("abcdefghij"), [[n] * 10 for n in range(5000)]
    reply = fit({"columns": columns, "rows": rows}, "tool", None)
    assert reply["columns"] == columns
    assert reply["rows"] == rows[: len(reply["rows"])] != []


def test_numbers_that_json_lacks():
    assert to_json_value([float("nan"), float("-inf"), 1.5]) == [None, "-Infinity", 1.5]
