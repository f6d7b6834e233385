"""`read_table`, and the limited process behind it."""

import math
import os
import threading
import time

import pytest

from labrack_shared.errors import Cancelled, LimitExceeded, OutsideSession, TimedOut
from labrack_shared.identity import Caller
from labrack_shared.settings import Settings
from labrack_shared.tables import read_table
from labrack_shared.worker import Worker
from labrack_shared.workspace.workspaces import Workspaces
from labrack_testkit.workbooks import workbook


@pytest.fixture
def files(tmp_path):
    alice = Caller("local", "alice", "alice")
    return Workspaces(Settings(data_dir=tmp_path)).open(alice, "write").files


def test_read_table_gives_a_typed_frame_with_notes(files):
    files.save("run.csv", "Run 7\nid;conc;n\n007;1,5;3\n010;2,5;\n")
    frame = read_table(files, "run.csv")
    assert frame[["id", "conc"]].to_dict("list") == {"id": ["007", "010"], "conc": [1.5, 2.5]}
    assert frame["n"][0] == 3 and math.isnan(frame["n"][1])
    assert frame.attrs["notes"] == ["Left out line 1 above the table: 'Run 7'."]


def test_read_table_follows_no_link(files, tmp_path):
    (tmp_path / "other.csv").write_text("a\n1\n")
    (files.root / "link.csv").symlink_to(tmp_path / "other.csv")
    with pytest.raises(OutsideSession):
        read_table(files, "link.csv")


def test_a_small_workbook_of_millions_of_cells_is_refused(files):
    files.save("vast.xlsx", workbook({"Sheet": {"A1": 1, "CA1048576": 2}}))
    with pytest.raises(LimitExceeded, match=r"vast\.xlsx"):
        read_table(files, "vast.xlsx")


def spin():
    while True:
        time.sleep(1)


def hoard():
    return len(bytearray(10**9))


def ramble():
    return "µ" * 25_000_000


@pytest.fixture
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(__file__))
    for function in (spin, hoard, ramble):
        monkeypatch.setattr(function, "__module__", "test_table_worker")


def test_a_worker_is_ended_at_its_limits_and_replaced(tmp_path, importable):
    with Worker(tmp_path, 1, 300 * 10**6) as worker, pytest.raises(TimedOut, match="1 s"):
        worker.run("Spinning", spin)
    with Worker(tmp_path, 60, 300 * 10**6) as worker:
        with pytest.raises(LimitExceeded, match="300 MB"):
            worker.run("Hoarding", hoard)
        assert worker.run("Looking", os.getcwd) == str(tmp_path)


def test_a_vast_result_never_reaches_the_server(tmp_path, importable):
    with Worker(tmp_path, 60, 10**9) as worker, pytest.raises(LimitExceeded, match="128 MB"):
        worker.run("Rambling", ramble)


def test_a_cancel_ends_the_worker(tmp_path, importable):
    cancelled = threading.Event()
    with Worker(tmp_path, 60, 300 * 10**6, cancelled) as worker:
        pid = worker.run("Asking", os.getpid)
        cancelled.set()
        with pytest.raises(Cancelled):
            worker.run("Spinning", spin)
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
