"""How much a request's JSON may hold. It is counted first, since parsing stops every thread."""

import asyncio

from labrack_shared.errors import LimitExceeded
from labrack_shared.formatting import format_bytes

MAX_MCP_BYTES = 4 * 2**20
MAX_VALUES = 200_000
"""Room for the longest lists that a built-in tool takes, which are 110,000 genes."""
MAX_KEYS = 50_000
"""Room for a type for each of a table's 25,000 columns."""
MAX_DIGITS = 400
"""The time to read an integer grows with the square of its length. No float is this long."""
PIECE_BYTES = 2**15
ADVICE = "Send less at a time, or put it in a file of the session."
_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


class JsonCount:
    """Counts JSON that comes in pieces, without building it. What is inside a text is left out."""

    def __init__(self) -> None:
        self.size = self.keys = self.values = 0
        self._commas = 0
        self._quotes = 0
        self._escape = self._digits = b""
        self._has_long_number = False

    @property
    def most_values(self) -> int:
        """With those in texts, since an argument's text may be decoded as a list."""
        return max(self.values, self._commas)

    async def add_slowly(self, content: bytes) -> None:
        """A piece at a time, between which the event loop does other work."""
        for start in range(0, len(content), PIECE_BYTES):
            if self.size:
                await asyncio.sleep(0)
            self.add(content[start : start + PIECE_BYTES])

    def add(self, piece: bytes) -> None:
        self.size += len(piece)
        self._commas += piece.count(b",")
        piece = self._escape + piece
        if b"\\" in piece:
            piece = piece.replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" if piece.endswith(b"\\") else b""
        # Python also reads UTF-16, in which a quote's byte may be half of another character.
        if b"\0" not in piece:
            parts = piece.split(b'"')
            piece = b"".join(parts[self._quotes % 2 :: 2])
            self._quotes += len(parts) - 1
        self.keys += piece.count(b":")
        # A value follows a comma, or is the first in its list or object. An empty one counts too.
        self.values += sum(map(piece.count, b",[{"))
        digits = self._digits + piece.translate(_AS_ZEROS, b"\0")
        self._has_long_number |= b"0" * (MAX_DIGITS + 1) in digits
        self._digits = digits[-MAX_DIGITS:]

    def require_within_limits(self) -> None:
        if self.keys > MAX_KEYS:
            raise LimitExceeded(f"A request has at most {MAX_KEYS:,} keys.", ADVICE)
        if self.values > MAX_VALUES:
            raise LimitExceeded(f"A request has at most {MAX_VALUES:,} values.", ADVICE)
        if self._has_long_number:
            raise LimitExceeded(f"A number has at most {MAX_DIGITS} digits.", "Send it as text.")


def require_size(size: int, limit: int) -> None:
    if size > limit:
        raise LimitExceeded(f"This request is at most {format_bytes(limit)}.", ADVICE)


def holds_json(text: str) -> bool:
    """Whether an argument looks like a list or an object. If so, it is held to the limits."""
    if not text.lstrip().startswith(("[", "{")):
        return False
    count = JsonCount()
    for start in range(0, len(text), PIECE_BYTES):
        count.add(text[start : start + PIECE_BYTES].encode(errors="replace"))
        count.require_within_limits()
    return True
