"""Users' text in Markdown. It stands in code spans and blocks, where nothing is markup."""

import re


def span(text: str) -> str:
    if text and text.isprintable() and "`" not in text:
        return f"`{text}`"
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    ticks = _ticks(shown, 1)
    padding = " " if "`" in shown or not shown else ""
    return f"{ticks}{padding}{shown}{padding}{ticks}"


def block(text: str, language: str = "") -> str:
    """Only for the top level: in a list, an unindented line would end it."""
    ticks = _ticks(text, 3)
    return f"{ticks}{language}\n{text.rstrip()}\n{ticks}"


def bullets(items: list[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _ticks(text: str, least: int) -> str:
    """More backticks than the text has in a row, so that it cannot close them."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
