"""Transcripts: SubRip, WebVTT, and lines of `[hh:mm:ss] text`."""

import html
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from labrack_research.documents.passages import Passage, split_text

TIME = r"(?:\d+:)?\d{1,2}:\d{2}(?:[.,]\d{1,3})?"
TIMING = re.compile(rf"\s*({TIME})\s*-->\s*({TIME})")
STAMPED = re.compile(rf"\s*\[({TIME})\](.*)")
# Named one by one, since speech holds P<0.05 too.
MARKUP = re.compile(rf"</?(?:[biuc]|v|font|lang|ruby|rt)(?:[ .][^<>]{{0,200}})?>|<{TIME}>")
PASSAGE_SECONDS = 30


class Cue(NamedTuple):
    start: float
    end: float
    text: str


def subtitle_cues(text: str) -> list[Cue]:
    cues = []
    lines = text.split("\n")
    timings = [(at, match) for at, line in enumerate(lines) if (match := TIMING.match(line))]
    for (at, timing), (until, _) in zip(timings, [*timings[1:], (len(lines), None)], strict=False):
        said = re.split(r"\n\s*\n(?:NOTE\b|[^\n]*\s*\Z)", "\n".join(lines[at:until]) + "\n")[0]
        spoken = html.unescape(MARKUP.sub("", said.partition("\n")[2]))
        cues.append(Cue(_seconds(timing[1]), _seconds(timing[2]), spoken))
    return cues


def stamped_cues(text: str) -> list[Cue]:
    """The cues of a text whose lines mostly start with a time; none for any other text."""
    lines = [line for line in text.split("\n") if line.strip()]
    matches = [STAMPED.match(line) for line in lines]
    if 2 * sum(map(bool, matches)) < len(lines):
        return []
    cues: list[Cue] = []
    for line, match in zip(lines, matches, strict=True):
        start = _seconds(match[1]) if match else cues[-1].start if cues else 0.0
        if cues:
            cues[-1] = cues[-1]._replace(end=max(start, cues[-1].start))
        cues.append(Cue(start, start, match[2] if match else line))
    return cues


def transcript_passages(cues: Iterable[Cue]) -> Iterator[Passage]:
    """Half a minute each, so that a hit's time is near the words."""
    groups: list[list[Cue]] = []
    for cue in cues:
        if groups and 0 <= cue.start - groups[-1][0].start < PASSAGE_SECONDS:
            groups[-1].append(cue)
        else:
            groups.append([cue])
    for group in groups:
        said = " ".join(word for cue in group for word in cue.text.split())
        for piece in split_text(said):
            yield Passage(piece, {"start": group[0].start, "end": group[-1].end})


def _seconds(time: str) -> float:
    parts = reversed(time.replace(",", ".").split(":"))
    return round(sum(float(part) * 60.0**power for power, part in enumerate(parts)), 3)
