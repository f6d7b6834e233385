"""A tool that follows the released docs keeps working. `author_tools/` holds such tools."""

import hashlib
import importlib
import os
import subprocess
import sys
from importlib.metadata import metadata
from pathlib import Path

import pytest

from labrack_shared import errors
from labrack_shared.testing import eventually

HERE = Path(__file__).parent
ERRORS = {
    "InvalidInput": "invalid_input",
    "OutsideSession": "outside_session",
    "Unauthenticated": "unauthenticated",
    "Forbidden": "forbidden",
    "NotFound": "not_found",
    "Conflict": "conflict",
    "LimitExceeded": "limit_exceeded",
    "ExecutionFailed": "execution_failed",
    "RateLimited": "rate_limited",
    "Cancelled": "cancelled",
    "LabrackError": "internal_error",
    "ConfigError": "bad_configuration",
    "Unavailable": "unavailable",
    "TimedOut": "timed_out",
    "QuotaExceeded": "quota_exceeded",
}


@pytest.fixture
def serve_with_tools(serve, monkeypatch):
    """Starts a server as if the author had put their module in its `tools/` package."""

    def start(package="labrack_research", **settings):
        tools = importlib.import_module(f"{package}.tools")
        monkeypatch.setattr(tools, "__path__", [*tools.__path__, str(HERE / "author_tools")])
        monkeypatch.setenv("PYTHONPATH", str(HERE.parent), prepend=os.pathsep)
        return serve(importlib.import_module(f"{package}.server").server, **settings)

    return start


@pytest.fixture
def alice(serve_with_tools):
    return serve_with_tools().user("alice")


def test_the_first_example(alice):
    alice.files.save("gene.fa", ">gene\nGGCA\r\nat\n")
    alice.files.save("empty.fa", "")
    assert alice.call("gc_content", path="gene.fa") == {"bases": 6, "gc": 0.5}
    assert alice.fails("gc_content", path="../gene.fa").code == "outside_session"
    assert alice.fails("gc_content", path="empty.fa").code == "invalid_input"


def test_session_files(alice):
    assert alice.call("use_files") == {
        "read": ["bytes", "text"],
        "walked": [["folder", "folder"], ["folder/a.txt", "file"], ["folder/b.bin", "file"]],
        "size": 5,
    }


@pytest.mark.parametrize("package", ["labrack_research", "labrack_hpc", "labrack_sandbox"])
def test_what_every_server_injects(serve_with_tools, package):
    alice = serve_with_tools(package, files={"quota": "1MB"}, tables={"seconds": 7}).user("alice")
    first, second = (alice.call("use_injected", session="screen") for _ in range(2))
    assert first == second
    assert first["user"] == ["alice", "alice", []]
    alice.call("file_write", path="a", content="", session="screen")
    (listed,) = alice.call("session_list", session="screen")["sessions"]
    assert first["ids"] == ["screen", listed["mcp_session_id"], None]
    assert (first["call_has_the_same"], first["quota"], first["table_seconds"]) == (True, 10**6, 7)
    assert 4000 < first["room"] <= 8192 and first["whole"] is False


def test_settings_has_the_servers_own_keys(serve_with_tools):
    alice = serve_with_tools(blast={"threads": 5}).user("alice")
    assert alice.call("use_own_setting") == {"threads": 5}


def test_the_call(alice):
    first, second = alice.raw("use_call"), alice.call("use_call")
    assert [block.type for block in first.content] == ["text", "image"]
    assert (second["cancelled"], second["visits"]) == (False, 2)
    eventually(lambda: not Path(second["scratch"]).exists())


def test_programs_sequences_and_history(alice):
    gene = ">=name\nACGT\n"
    alice.call("file_write", path="gene.fa", content=gene)
    alice.call("file_write", path="no-input.txt", content="x")
    alice.result("use_program")
    assert alice.call("file_read", path="out.tsv")["content"] == "'=name\tACGT\n"
    history = alice.call("use_history", path="out.tsv")
    (tool, programs), (before, _) = history["steps"]
    assert (tool, before, programs["a library"]) == ("use_program", "file_write", "1.2")
    assert programs["blastp"].startswith("2.")
    assert history["origins"] == [["gene.fa", hashlib.sha256(gene.encode()).hexdigest()]]


def test_read_table(alice):
    alice.files.save("plate.csv", "well,od\nA,1\nB,2\n\nSecond\nwell,od\nA,3\nB,4\nTotal,7\n")
    reply = alice.result("use_table", path="plate.csv")
    assert reply["sum"] == 7 and "Total" in " ".join(reply["notes"])


def test_a_worker(alice):
    assert alice.result("use_worker") == {"said": "HELLO"}


def test_a_job_has_a_result_progress_and_a_log(alice):
    alice.files.save("a.txt", "three short words")
    assert alice.result("use_job", path="a.txt") == {"words": 3}
    (job,) = alice.call("job_list")["jobs"]
    status = alice.wait(job["job_id"])
    assert status["progress"] == {"message": "Half way", "done": 1, "total": 2}
    assert "Counting a.txt" in status["log_tail"]


def test_a_job_sees_a_cancel_as_system_exit(serve_with_tools):
    alice = serve_with_tools(jobs={"after_seconds": 0.1}).user("alice")
    job_id = alice.call("use_endless_job")["job_id"]
    eventually(lambda: "log_tail" in alice.call("job_status", job_id=job_id), 120)
    alice.call("job_cancel", job_id=job_id)
    status = alice.wait(job_id)
    assert status["state"] == "cancelled" and "Tidied up" in status["log_tail"]


def test_the_errors():
    made = {name: getattr(errors, name)("The cause.", "The next step.") for name in ERRORS}
    assert {name: error.code for name, error in made.items()} == ERRORS
    for error in made.values():
        assert isinstance(error, errors.LabrackError)
        assert (error.message, error.next_step) == ("The cause.", "The next step.")


def test_history_and_tables_need_no_server_extra():
    assert {"server", "tables"} <= set(metadata("labrack-shared").get_all("Provides-Extra"))
    code = "import sys; sys.modules['fastmcp'] = None\n"
    code += "from labrack_shared.history.lineage import file_history\n"
    code += "from labrack_shared.tables import read_table"
    subprocess.run([sys.executable, "-c", code], check=True)
