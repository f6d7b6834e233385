"""Transcription against bare faster-whisper, and its memory at 6 and at 60 minutes.

The model is whisper-tiny, where labrack's share of the time is largest, and the speech is
synthetic. To keep this short, the hour has the six minutes of unbroken speech and then a
sentence every two minutes; with `--dense` it is all unbroken.
"""

import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from benchmark_targets import finish, report
from lab import Lab

sys.path.append("servers/hpc/tests")
from synthetic_speech import MODEL, RATE, recording, silence, speech

BARE = """
import sys
from faster_whisper import WhisperModel
model = WhisperModel(sys.argv[1], device="cpu", compute_type="int8", cpu_threads=2)
segments, _ = model.transcribe(sys.argv[2], beam_size=5, vad_filter=True)
for segment in segments:
    print(segment.text)
"""
PAIRS = 3
WHO = ("The student", "Our new colleague", "The doctor", "My sister", "A visitor")
DID = ("measured", "brought", "forgot", "opened", "washed", "ordered", "counted")
WHAT = ("the water", "seven bottles", "the yellow boxes", "every sample")
WHEN = ("this morning", "before the meeting", "on Monday")


def talk(minutes, pause):
    parts, length = [], 0
    for words in zip(*map(itertools.cycle, (WHO, DID, WHAT, WHEN)), strict=True):
        parts += [speech(" ".join(words) + "."), silence(pause)]
        length += len(parts[-2]) + len(parts[-1])
        if length >= minutes * 60 * RATE:
            break
    return np.concatenate(parts)[: minutes * 60 * RATE]


def measured(work, marker):
    """What `work` returns and its seconds; the CPU seconds and peak MB of the process it starts."""
    process, cpu, peak = None, 0.0, 0
    earlier = set(psutil.Process().children(recursive=True))  # The last job may still be exiting.
    began = time.monotonic()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(lambda: (work(), time.monotonic() - began))
        while not running.done():
            with suppress(psutil.Error):
                if process is None:
                    below = set(psutil.Process().children(recursive=True)) - earlier
                    process = next((p for p in below if marker in p.cmdline()), None)
                else:
                    cpu = sum(process.cpu_times()[:2])
                    peak = max(peak, process.memory_info().rss)
            time.sleep(0.03)
    return *running.result(), cpu, peak / 1e6


def transcribed(user, name):
    reply = user.call("video_transcribe", path=name)
    return user.wait(reply["job_id"], 3600)["result"] if "job_id" in reply else reply


def main(folder):
    short = talk(6, pause=0.3)
    rest = np.tile(short, 9) if "--dense" in sys.argv else talk(54, pause=120)
    for name, sound in (("6.flac", short), ("60.flac", np.r_[short, rest])):
        (folder / name).write_bytes(recording(sound, "flac", "flac"))

    command = [sys.executable, "-c", BARE, MODEL, folder / "6.flac"]
    with Lab(folder / "lab", {"transcription": {"model": str(MODEL)}}) as lab:
        alice = lab.user("alice")

        def through_labrack(name):
            alice.put(name, (folder / name).read_bytes())
            return measured(lambda: transcribed(alice, name), "labrack_shared.jobs.process")

        # Whisper samples at random where it is unsure, so the work differs from run to run.
        theirs, ours = [], []
        for _ in range(PAIRS):
            text, *figures = measured(lambda: subprocess.check_output(command), BARE)
            theirs.append(figures)
            print(f"bare:    {figures[0]:.1f} s, {figures[1]:.1f} CPU s, {len(text.split())} words")
            result, *figures = through_labrack("6.flac")
            ours.append(figures)
            lines = alice.get(result["files"]["txt"]).splitlines()
            words = sum(len(line.split()) - 1 for line in lines)
            print(f"labrack: {figures[0]:.1f} s, {figures[1]:.1f} CPU s, {words} words")
        bare, bare_cpu, bare_peak = map(statistics.median, zip(*theirs, strict=True))
        seconds, cpu, peak = map(statistics.median, zip(*ours, strict=True))
        report(
            f"6 minutes: {seconds / bare:.2f} in time, {cpu / bare_cpu:.2f} in CPU (target: 1.10)",
            seconds <= 1.1 * bare,
        )
        long_peak = through_labrack("60.flac")[-1]
        print(
            f"peak memory: {peak:.0f} MB at 6 minutes (bare: {bare_peak:.0f} MB), "
            f"{long_peak:.0f} MB at 60: {long_peak / peak:.2f} times (target: flat)"
        )


if __name__ == "__main__":
    subprocess.run(["bash", "scripts/heavy/whisper.sh"], check=True)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
    finish()
