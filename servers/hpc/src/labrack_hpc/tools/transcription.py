"""The transcription tool, and the Slurm backend that it can run on."""

import re

from labrack_hpc import slurm
from labrack_hpc.settings import Transcription
from labrack_hpc.transcription.job import transcribe
from labrack_shared import Call, InvalidInput, JobRequest, Toolset, as_job, normal_path

mcp = Toolset()
mcp.job_backends["slurm"] = slurm.SlurmBackend


@mcp.tool(needs=[slurm.needed_by("transcription.backend")])
def video_transcribe(call: Call, path: str, language: str | None = None) -> JobRequest:
    """Transcribe the speech in a video or audio file with Whisper. Saves timed text, SRT and VTT
    under transcripts/. A long recording answers with a job.

    Args:
        language: A code such as en or de; detected if unset.
    """
    call.files.open(path).close()
    arguments = {"path": normal_path(path), "language": _language_code(language)}
    backend = call.settings[Transcription].backend
    return as_job(transcribe, arguments, backend=backend, key=repr(arguments), restartable=True)


def _language_code(language: str | None) -> str | None:
    if language is None or language.strip().lower() == "auto":
        return None
    if code := re.fullmatch(r"([a-z]{2,3})([-_]\w+)*", language.strip().lower()):
        return code[1]
    raise InvalidInput(f"{language[:40]!r} is not a language code.", "Give one such as en or de.")
