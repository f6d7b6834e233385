"""Timed text as files."""

import html
from typing import NamedTuple


class Cue(NamedTuple):
    start: float
    end: float
    text: str


def as_text(cues: list[Cue]) -> str:
    return "".join(f"[{_clock(cue.start)[:-4]}] {cue.text}\n" for cue in cues)


def as_srt(cues: list[Cue]) -> str:
    """SRT has no escapes, so the one sequence that it cannot hold is changed."""
    return "".join(
        f"{number}\n{_span(cue).replace('.', ',')}\n{cue.text.replace('-->', '→')}\n\n"
        for number, cue in enumerate(cues, 1)
    )


def as_vtt(cues: list[Cue]) -> str:
    blocks = (f"{_span(cue)}\n{html.escape(cue.text, quote=False)}\n\n" for cue in cues)
    return "WEBVTT\n\n" + "".join(blocks)


def _span(cue: Cue) -> str:
    return f"{_clock(cue.start)} --> {_clock(cue.end)}"


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
