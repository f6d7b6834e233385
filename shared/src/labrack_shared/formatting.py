"""Values as replies, records and messages give them. Workers start without loading pydantic."""

import json
import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

T = TypeVar("T")


def to_json_value(value: Any) -> Any:
    """Dataclasses, models and the like as valid JSON values: NaN is null, infinity is text."""
    if type(value) is str and value.isascii():
        return value
    if type(value) is dict and _is_plain([*value.values()]) and _is_plain([*value], (str,)):
        return dict(value)  # As the rows of most long lists are.
    from pydantic_core import to_jsonable_python

    return _valid(to_jsonable_python(value, inf_nan_mode="constants"))


def timestamp(seconds: float | None = None) -> str:
    """A time, by default now, as ISO 8601 in UTC."""
    # Kept within bounds, since sandboxed code can give a file any time at all.
    plausible = time.time() if seconds is None else min(max(seconds, 0), 2**35)
    return _timestamp(int(plausible))


@lru_cache(256)  # A folder's files are often of the same second.
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


def format_bytes(size: int) -> str:
    """A size such as `1.5 GB`."""
    from pydantic import ByteSize

    return ByteSize(size).human_readable(decimal=True, separator=" ")


def shorten(text: str, length: int) -> str:
    """At most `length` characters, ending in an ellipsis if some were cut."""
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"


def first_few(items: Sequence[T], most: int, show: Callable[[T], str] = str) -> str:
    """As in `a, b and 3 more`."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(show, items[:most])) + more


def without_empty(row: Mapping[str, Any]) -> dict[str, Any]:
    """A row without its empty values, which only cost room in a reply."""
    return {key: value for key, value in row.items() if value not in (None, "", [], {})}


def _is_plain(values: list[Any], kinds: tuple[type, ...] = (str, int)) -> bool:
    for value in values:
        if type(value) not in kinds or (type(value) is str and not value.isascii()):
            return False
    return True


def _valid(value: Any) -> Any:
    if isinstance(value, str):
        # Lone surrogates come from file names that are not UTF-8.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    if isinstance(value, list):
        return [_valid(item) for item in value]
    if isinstance(value, dict):
        return {key: _valid(item) for key, item in value.items()}
    return value
