"""Finding the name that a user most likely meant."""

import itertools
import re
import unicodedata
from collections.abc import Iterable

SHORTEST_WITH_A_TYPO = 4


def near_miss(wanted: str, names: Iterable[str]) -> str | None:
    """A name that differs only in case and punctuation, or else by one typo.

    Names of a series, such as `run1` and `run2` or `plateA` and `plateB`, are meant to differ.
    """
    letters, labels, numbers = letters_of(wanted), _labels(wanted), _numbers(wanted)
    spelled = [(name, letters_of(name)) for name in names if _numbers(name) == numbers]
    same = (name for name, its in spelled if its == letters)
    close = (name for name, its in spelled if _is_typo(letters, its) and _labels(name) == labels)
    return next(same, None) or next(close, None)


def folded(text: str) -> str:
    """Without its case, and with accents as Linux and macOS alike would type them."""
    return unicodedata.normalize("NFC", text).casefold()


def letters_of(name: str) -> str:
    """A name without its case and punctuation."""
    return re.sub(r"[\W_]", "", folded(name)) or name


def _numbers(name: str) -> list[str]:
    return [digits.lstrip("0") for digits in re.findall(r"\d+", name)]


def _labels(name: str) -> list[str]:
    """Its letters that stand alone."""
    return re.findall(r"(?<![a-z])[a-z](?![a-z])", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _is_typo(one: str, other: str) -> bool:
    """A letter more or less, two swapped, or a wrong one that is neither first nor last."""
    if abs(len(one) - len(other)) > 1 or (one[:1] != other[:1] and one[-1:] != other[-1:]):
        return False  # A quick way out for most names.
    start = _shared_start(one, other)
    end = _shared_start(one[start:][::-1], other[start:][::-1])
    ours, theirs = one[start : len(one) - end], other[start : len(other) - end]
    is_wrong_letter = len(ours) == len(theirs) == 1 and start and end
    is_swap = len(ours) == 2 and ours == theirs[::-1]
    is_long = max(len(one), len(other)) >= SHORTEST_WITH_A_TYPO
    return is_long and bool(len(ours + theirs) == 1 or is_wrong_letter or is_swap)


def _shared_start(one: str, other: str) -> int:
    return len(list(itertools.takewhile(bool, map(str.__eq__, one, other))))
