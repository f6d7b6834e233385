"""The job that transcribes. It imports its libraries late, so that the server starts quickly."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from labrack_hpc.settings import Transcription
from labrack_hpc.transcription.formats import as_srt, as_text, as_vtt
from labrack_shared import Brief, Call, InvalidInput, LabrackError
from labrack_shared.replies import head_of

FOLDER = "transcripts"
PREVIEW_BYTES = 3000
SILENT_BELOW = 1e-3
"""-60 dB of full scale."""


def transcribe(call: Call, path: str, language: str | None) -> dict[str, Any]:
    from labrack_hpc.transcription.audio import Recording

    settings = call.settings[Transcription]
    with call.files.open(path) as file:
        recording = Recording(file, path, settings.max_hours)
        call.progress("Loading the model, which is downloaded at its first use")
        from labrack_hpc.transcription.speech import Transcriber

        transcriber = Transcriber(settings, language)
        call.step.used("faster-whisper", version("faster-whisper"))
        call.step.used("Whisper model", Path(settings.model).name)
        cues, heard_sound = [], False
        total = round(recording.declared_seconds) or None
        for start, sound in recording.windows():
            call.progress("Transcribing (seconds)", round(start), total)
            if max(sound.max(), -sound.min()) >= SILENT_BELOW:
                heard_sound = True
                for cue in transcriber.cues(start, sound):
                    cues.append(cue)
                    call.progress("Transcribing (seconds)", round(cue.end), total)
    if not heard_sound:
        raise InvalidInput(f"{path} has no sound: it is silent.", "Give a recording with sound.")

    result: dict[str, Any] = {"language": transcriber.language}
    if transcriber.language_probability:
        result["language_probability"] = round(transcriber.language_probability, 2)
    result |= {"duration_seconds": round(recording.seconds, 2), "segments": len(cues)}
    if warnings := recording.warnings():
        result["warnings"] = warnings
    if not cues:
        return result | {"note": f"{path} has sound, but no speech was heard in it."}
    text = as_text(cues)
    contents = {"txt": text, "srt": as_srt(cues), "vtt": as_vtt(cues)}
    stem = f"{FOLDER}/{path.removeprefix('/')}" + (
        f".{call.job.id}" if call.job and _was_replaced(call, path) else ""
    )
    files = {kind: call.files.save(f"{stem}.{kind}", content) for kind, content in contents.items()}
    preview = head_of(text, PREVIEW_BYTES)
    return result | {
        "files": files,
        "text": Brief(text, preview),
        "text_is_whole": Brief(True, preview == text),
        "next_step": "To search it, give the vtt file to document_index.",
    }


def _was_replaced(call: Call, path: str) -> bool:
    """Then the plain name is for the new recording's transcript, which may be there already."""
    try:
        return call.session.files.stat(path).version != call.files.stat(path).version
    except LabrackError:
        return False
