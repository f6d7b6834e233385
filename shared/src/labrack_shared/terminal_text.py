"""Output that was written for a terminal, as the text that is left when it ends."""

import re

# Colours, titles, links and every other escape code that neither moves the cursor nor erases.
DECORATION = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@CH-IL-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|[()][0-~]|[78=>])"
)
CONTROL = re.compile(r"\r|\n|\x08+|\x1b\[(\d{0,9})([ABDEFGJK])")
# A Windows file's line end, which `paste` or awk has moved into a row. It draws nothing again.
END_OF_FIELD = re.compile(r"\r(?=[\t,;])")
ROW = re.compile(r"(?m)^[^\r\t\n].*")


def last_state(text: str) -> str:
    """Each line as it was last drawn, without escape codes.

    Unlike a terminal, this drops the rest of a line that is drawn again, since the end of a longer
    frame would read as part of the last: `0.125` and then `0.5` would give `0.525`.
    """
    if "\x1b" in text:
        text = DECORATION.sub("", text)
    if END_OF_FIELD.search(text):
        text = ROW.sub(lambda row: END_OF_FIELD.sub("", row[0]), text)
    if "\x1b" not in text and "\b" not in text and text.count("\r") == text.count("\r\n"):
        return text.replace("\r\n", "\n")
    screen, start = _Screen(), 0
    for control in CONTROL.finditer(text):
        screen.write(start, control.start())
        screen.apply(control)
        start = control.end()
    screen.write(start, len(text))
    return screen.read(text)


class _Screen:
    """A line is a list of ranges of the text, so that shortening it copies nothing."""

    def __init__(self) -> None:
        self._lines: list[list[range]] = [[]]
        self._row = 0
        self._back: int | None = 0
        """How far the cursor is from its line's end, or None at the line's start."""
        self._redrawn: set[int] = set()

    def write(self, start: int, end: int) -> None:
        if start < end:
            self._erase()
            self._lines[self._row].append(range(start, end))

    def apply(self, control: re.Match[str]) -> None:
        code = control[2] or control[0][0]
        count = int(control[1] or 1) if control[2] else len(control[0])
        if code == "\n":
            self._row, self._back = self._row + 1, None
            if self._row == len(self._lines):
                self._lines.append([])
        elif code in "\rG":
            self._back = None
        elif code in "\bD":
            self._back = None if self._back is None else self._back + count
        elif code in "ABEF":
            row = self._row + (count if code in "BE" else -count)
            self._row = min(max(row, 0), len(self._lines) - 1)
            self._back = None if code in "EF" or self._back is None else 0
        elif code == "K":
            self._back = None if control[1] in ("1", "2") else self._back
            self._erase()
        elif control[1] in ("", "0"):  # Not the codes that clear the screen, which would lose text.
            self._erase()
            del self._lines[self._row + 1 :]

    def read(self, text: str) -> str:
        lines = ["".join(text[part.start : part.stop] for part in line) for line in self._lines]
        for row, line in enumerate(lines):
            if row in self._redrawn:
                lines[row] = line.rstrip(" ")  # A bar covers its last frame with spaces.
        while len(lines) > self._row + 1 and not lines[-1]:
            lines.pop()
        return "\n".join(lines)

    def _erase(self) -> None:
        """From the cursor to the line's end."""
        line, back = self._lines[self._row], self._back
        if line and back != 0:
            self._redrawn.add(self._row)
        if back is None:
            line.clear()
        while line and back:
            last = line.pop()
            if len(last) > back:
                line.append(last[:-back])
            back = max(back - len(last), 0)
        self._back = 0
