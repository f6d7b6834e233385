"""Whisper, a window of sound at a time."""

import logging
from collections.abc import Iterator

import numpy as np
from faster_whisper import WhisperModel
from faster_whisper.transcribe import restore_speech_timestamps
from faster_whisper.vad import get_speech_timestamps

from labrack_hpc.settings import Transcription
from labrack_hpc.transcription.audio import RATE, Sound
from labrack_hpc.transcription.formats import Cue
from labrack_shared import InvalidInput, Unavailable

log = logging.getLogger(__name__)

LONG_PAUSE_SECONDS = 10
DETECTION_SECONDS = 30

SpeechSpans = list[dict[str, int]]
"""The `start` and `end` of each span of speech, in samples."""


class Transcriber:
    """The language is that of the first speech, unless one is given."""

    def __init__(self, settings: Transcription, language: str | None) -> None:
        self._model = _load(settings)
        self._beam_size = settings.beam_size
        known = self._model.supported_languages
        if language and language not in known:
            raise InvalidInput(
                f"The model has no language {language!r}.",
                f"Give one of: {' '.join(sorted(known))}.",
            )
        self.language = language or (known[0] if len(known) == 1 else None)
        self.language_probability: float | None = None

    def cues(self, offset: float, sound: Sound) -> Iterator[Cue]:
        # Whisper invents sentences for silence, so it gets only the speech.
        spans = get_speech_timestamps(sound)
        if spans and not self.language:
            opening = _joined(sound, spans)[: DETECTION_SECONDS * RATE]
            self.language, self.language_probability, _ = self._model.detect_language(opening)
        for passage in _passages(spans):
            segments, _ = self._model.transcribe(
                _joined(sound, passage), language=self.language, beam_size=self._beam_size
            )
            for segment in restore_speech_timestamps(segments, passage, RATE):
                end = min(segment.end, passage[-1]["end"] / RATE)
                # Whisper's clock can run past the sound's end, and the words must not be lost.
                start = min(segment.start, end - 0.01)
                yield Cue(offset + start, offset + end, " ".join(segment.text.split()))


def _passages(spans: SpeechSpans) -> list[SpeechSpans]:
    """Split at long pauses. Otherwise Whisper dates the words after a pause before it."""
    passages: list[SpeechSpans] = []
    for span in spans:
        if passages and span["start"] - passages[-1][-1]["end"] < LONG_PAUSE_SECONDS * RATE:
            passages[-1].append(span)
        else:
            passages.append([span])
    return passages


def _joined(sound: Sound, spans: SpeechSpans) -> Sound:
    return np.concatenate([sound[span["start"] : span["end"]] for span in spans])


def _load(settings: Transcription) -> WhisperModel:
    try:
        return WhisperModel(
            settings.model,
            device=settings.device,
            compute_type=settings.compute_type,
            cpu_threads=settings.threads,
        )
    except Exception as error:  # The hub's client and CTranslate2 share no narrower class.
        log.exception("The Whisper model did not load")
        raise Unavailable(
            f"The Whisper model {settings.model!r} could not be loaded ({type(error).__name__}).",
            "Ask the administrator to check transcription.model: it is downloaded from Hugging "
            "Face, or is a folder that holds model.bin and tokenizer.json.",
        ) from error
