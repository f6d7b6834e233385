"""What one piece of code has printed."""

from labrack_shared.boxes.launch import REDRAW_FACTOR
from labrack_shared.terminal_text import last_state


class PrintedText:
    """Frames of a progress bar that have been drawn over do not count toward the limit."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._streams: dict[str, list[str]] = {"stdout": [], "stderr": []}
        self._unlogged: list[str] = []
        self._size = self._total = 0
        self.is_full = False

    def add(self, stream: str, text: str) -> None:
        if self.is_full:
            return
        size = _size_of(text)
        self._size, self._total = self._size + size, self._total + size
        self._streams[stream].append(text)
        self._unlogged.append(text)
        if self._size > self._limit:
            self._drop_frames()
            # With little room left, this would be done again for each piece.
            is_long = self._size > self._limit * 0.9
            self.is_full = is_long or self._total > REDRAW_FACTOR * self._limit

    def text(self, stream: str) -> str:
        return last_state("".join(self._streams[stream]))[: self._limit]

    def take_unlogged(self) -> str:
        """Both streams as they came, since this was last asked."""
        text, self._unlogged = "".join(self._unlogged), []
        return text

    def _drop_frames(self) -> None:
        for stream, pieces in self._streams.items():
            text = "".join(pieces)
            self._streams[stream] = [last_state(text) + "\r" * text.endswith("\r")]
        self._size = sum(_size_of(pieces[0]) for pieces in self._streams.values())


def _size_of(text: str) -> int:
    return len(text.encode(errors="replace"))
