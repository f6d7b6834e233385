"""The reply budget: a result that is too long is cut to fit, and saved whole in a file."""

import hashlib
import json
from bisect import bisect
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar

from pydantic_core import to_json

from labrack_shared.errors import LabrackError, LimitExceeded
from labrack_shared.files import SessionFiles
from labrack_shared.formatting import format_bytes

BUDGET = 8000
"""Bytes of JSON in a reply, however the client spaces and escapes it."""
ROOM = BUDGET - 800 - 200
"""For a result: less what `job_status` wraps round it, and the keys that say what was cut."""
RESULTS_FOLDER = "results"
NOTE_BYTES = 900
MIN_SHARE = 64

T = TypeVar("T")

whole_limit: ContextVar[int | None] = ContextVar("whole_limit", default=None)
"""Set in a call that a program makes: its result is refused past this size, and never cut."""


def wanted_whole() -> bool:
    """Whether a program made this call, and so gets the whole result."""
    return whole_limit.get() is not None


def room_for(usual: int = BUDGET) -> int:
    """The bytes that a part of this call's reply may take."""
    limit = whole_limit.get()
    # So far past the limit that whatever has to be cut to it is refused, however it is escaped.
    return usual if limit is None else 4 * limit


def require_deliverable(data: Any, limit: int) -> None:
    if len(to_json(data)) > limit:
        raise LimitExceeded(
            f"The result is over the limit of {format_bytes(limit)}.",
            "Ask for less at a time, or work on it as a file of the session.",
        )


def size_of(value: Any) -> int:
    return len(json.dumps(value))


def fits(value: Any, budget: int) -> bool:
    """Whether `size_of(value) <= budget`, in a time that does not grow with a longer value."""
    unseen, left = [value], budget
    while unseen:
        part = unseen.pop()
        if isinstance(part, str | list | dict):
            if (left := left - len(part)) < 0:
                return False
            if not isinstance(part, str):
                unseen += part.values() if isinstance(part, dict) else part
    return size_of(value) <= budget


def as_text(data: dict[str, Any]) -> str:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def items_within(items: Iterable[T], budget: int) -> list[T]:
    """As many of the first JSON values as fit in `budget` bytes, as a list."""
    kept = []
    for item in items:
        budget -= size_of(item) + 2
        if budget < 0:
            break
        kept.append(item)
    return kept


def head_of(text: str, budget: int) -> str:
    """The longest start of `text` that takes at most `budget` bytes as JSON."""
    head = text[: max(budget, 0)]
    if size_of(head) <= budget:
        return head
    return head[: bisect(range(1, len(head)), budget, key=lambda n: size_of(head[:n]))]


def share_room(room: int, sizes: Mapping[T, int], take: Callable[[T, int], int]) -> None:
    """Offer each part an equal share, smallest first. `take` returns the bytes that it used."""
    for done, key in enumerate(sorted(sizes, key=sizes.__getitem__)):
        room -= take(key, room // (len(sizes) - done))


def fit(
    data: dict[str, Any], tool: str, files: SessionFiles | None, room: int = BUDGET
) -> dict[str, Any]:
    """`data`, or as much of it as fits with a `truncated` key that says where the rest is."""
    if fits(data, room):
        return data
    cuts: list[str] = []
    short: dict[str, Any] = _shrink(data, BUDGET - NOTE_BYTES, "", cuts)
    note: dict[str, Any] = {"cut": items_within((head_of(cut, 150) for cut in cuts), 450)}
    if files is not None:
        whole = json.dumps(data, ensure_ascii=False, indent=1).encode()
        note |= save_whole(files, tool, whole)
    return {**short, "truncated": note}


def save_whole(
    files: SessionFiles, tool: str, whole: bytes, suffix: str = "json"
) -> dict[str, str]:
    """For a `truncated` key: where the whole result is, or why it is not saved."""
    # Named by content, so that asking for a job's status twice leaves one file.
    path = f"{RESULTS_FOLDER}/{tool}-{hashlib.sha256(whole).hexdigest()[:8]}.{suffix}"
    try:
        return {"full_result": files.save(path, whole)}
    except (LabrackError, OSError) as error:
        return not_saved(error)


def not_saved(error: LabrackError | OSError) -> dict[str, str]:
    reason = error.message if isinstance(error, LabrackError) else str(error.strerror)
    return {"not_saved": head_of(reason, 250)}


def _shrink(value: Any, budget: int, where: str, cuts: list[str]) -> Any:
    if fits(value, budget):
        return value
    if isinstance(value, dict):
        return _shrink_dict(value, budget, where, cuts)
    if isinstance(value, list):
        kept = items_within(value, budget)
        if not kept and budget >= 2 * MIN_SHARE:
            kept = [_shrink(value[0], budget - 2, f"{where}[0]", cuts)]
        if len(kept) < len(value):
            cuts.append(f"{where}: {len(kept)} of {len(value)} items shown")
        return kept
    # The end of a text matters as much as its start: errors and totals come last.
    text = str(value)
    half = (budget - 48) // 2
    head, tail = head_of(text, half), head_of(text[: -max(half, 0) - 1 : -1], half)[::-1]
    cuts.append(f"{where}: {len(head) + len(tail)} of {len(text)} characters shown")
    return f"{head}\n[... {len(text) - len(head) - len(tail)} characters cut ...]\n{tail}"


def _shrink_dict(value: dict[str, Any], budget: int, where: str, cuts: list[str]) -> dict[str, Any]:
    """Small values stay whole, and the large ones share what is left equally."""
    sizes: dict[str, int] = {}
    needed = 0
    for key, item in value.items():
        size, overhead = size_of(item) if fits(item, budget) else budget + 1, size_of(key) + 4
        needed += overhead + min(size, MIN_SHARE)
        if needed > budget - 2:
            cuts.append(f"{where or 'result'}: {len(sizes)} of {len(value)} keys shown")
            break
        sizes[key] = size
    kept = dict.fromkeys(sizes)

    def take(key: str, share: int) -> int:
        kept[key] = _shrink(value[key], share, f"{where}.{key}".lstrip("."), cuts)
        return size_of(kept[key])

    share_room(budget - 2 - sum(size_of(key) + 4 for key in sizes), sizes, take)
    return kept
