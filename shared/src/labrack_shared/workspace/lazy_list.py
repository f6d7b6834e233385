"""A long list of which only the part that is shown is ever made."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TypeVar, overload

T = TypeVar("T")


class LazyList(Sequence[T]):
    def __init__(self, length: int, items_from: Callable[[int], Iterator[T]]) -> None:
        self._length, self._items_from = length, items_from

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        return islice(self._items_from(0), self._length)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    @overload
    def __getitem__(self, at: int) -> T: ...
    @overload
    def __getitem__(self, at: slice) -> Sequence[T]: ...
    def __getitem__(self, at: int | slice) -> T | Sequence[T]:
        chosen = range(self._length)[at]
        if isinstance(chosen, int):
            return next(self._items_from(chosen))
        if chosen.step != 1:
            return list(self)[at]
        return LazyList(len(chosen), lambda start: self._items_from(chosen.start + start))
