"""Finding the name that a user most likely meant."""

import difflib
import re
from collections.abc import Iterable

SIMILARITY = 0.8


def near_miss(wanted: str, names: Iterable[str]) -> str | None:
    """A name that differs only in case, punctuation or a slip. `run2` is no slip for `run1`."""
    numbers = _numbers(wanted)
    by_letters = {letters_of(name): name for name in names if _numbers(name) == numbers}
    close = difflib.get_close_matches(letters_of(wanted[:200]), by_letters, 1, SIMILARITY)
    return by_letters[close[0]] if close else None


def letters_of(name: str) -> str:
    """A name without its case and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold()) or name


def _numbers(name: str) -> list[str]:
    return [digits.lstrip("0") for digits in re.findall(r"\d+", name)]
