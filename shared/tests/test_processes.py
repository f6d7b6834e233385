import pytest

from labrack_shared import Cancelled, run_watched
from labrack_shared.testing import eventually
from labrack_testkit.job_contract import gone


def stop_once_written(file):
    def check():
        if file.exists() and file.read_text():
            raise Cancelled("Stop.")

    return check


def test_the_status_comes_after_a_last_check(tmp_path):
    seen = []
    command = ["sh", "-c", "touch done; exit 3"]
    status = run_watched(command, lambda: seen.append((tmp_path / "done").exists()), cwd=tmp_path)
    assert (status, seen[-1]) == (3, True)


def test_a_failed_check_ends_the_program_and_its_children(tmp_path):
    command = ["sh", "-c", "trap '' TERM; setsid sleep 60 & echo $$ $! > pids; wait"]
    with pytest.raises(Cancelled):
        run_watched(command, stop_once_written(tmp_path / "pids"), stop_seconds=0.1, cwd=tmp_path)
    eventually(lambda: all(gone(int(pid)) for pid in (tmp_path / "pids").read_text().split()))


def test_a_program_gets_time_to_tidy_up(tmp_path):
    script = "trap 'touch tidied; exit' TERM; echo 1 > began; while :; do sleep 0.05; done"
    with pytest.raises(Cancelled):
        check = stop_once_written(tmp_path / "began")
        run_watched(["sh", "-c", script], check, stop_seconds=60, cwd=tmp_path)
    assert (tmp_path / "tidied").exists()
