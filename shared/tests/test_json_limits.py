"""Counting JSON without parsing it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labrack_shared.errors import LimitExceeded
from labrack_shared.protocol.json_limits import MAX_KEYS, JsonCount, holds_json
from labrack_shared.replies import fits, size_of

TEXT = st.text('a\\":,[{é\n', max_size=6)
VALUES = st.recursive(
    st.none() | st.integers(0, 99) | TEXT,
    lambda inner: st.lists(inner, min_size=1) | st.dictionaries(TEXT, inner, min_size=1),
    max_leaves=12,
)


def counted(value):
    """The keys and the values inside a value."""
    if not isinstance(value, list | dict):
        return 0, 0
    inner = [counted(each) for each in (value.values() if isinstance(value, dict) else value)]
    own_keys = len(value) if isinstance(value, dict) else 0
    return own_keys + sum(k for k, _ in inner), len(value) + sum(v for _, v in inner)


def count_of(content, piece):
    count = JsonCount()
    for start in range(0, len(content), piece):
        count.add(content[start : start + piece])
    return count


@settings(derandomize=True, deadline=None, max_examples=60)
@given(VALUES)
def test_the_count_is_exact_wherever_the_pieces_end(value):
    for piece in (1, 2, 3, 7, 1000):
        count = count_of(json.dumps(value, ensure_ascii=False).encode(), piece)
        assert (count.keys, count.values) == counted(value)
    size = size_of(value)
    assert fits(value, size) and not fits(value, size - 1)


def test_utf_16_hides_no_key():
    content = json.dumps({"∀": 1, "b": 2, "c": 3}, ensure_ascii=False).encode("utf-16")
    assert count_of(content, 1000).keys == 3


def test_a_long_number_is_refused_across_pieces_and_long_digits_in_a_text_are_not():
    count_of(b'[%b, "%b"]' % (b"7" * 400, b"7" * 5000), 64).require_within_limits()
    with pytest.raises(LimitExceeded, match="at most 400 digits"):
        count_of(b"[%b]" % (b"7" * 401), 64).require_within_limits()


def test_json_inside_a_text_is_held_to_the_limits():
    assert holds_json(' ["a"]') and not holds_json("a: b")
    with pytest.raises(LimitExceeded, match="at most 50,000 keys"):
        holds_json("{" + '"a":1,' * (MAX_KEYS + 1))
