"""Lab folders and shared sessions in the research server's tools."""

import gzip
import shutil
import tempfile
import uuid
from pathlib import Path

import pytest
from document_calls import found
from service_replay import Replay, content
from synthetic_sequences import KINASE, PROTEINS

from labrack_research.server import server
from labrack_shared.testing import Harness

SEARCH = "/europepmc/search"


@pytest.fixture(scope="module")
def disk():
    """Another file system than the data folder's."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


def folders_on(disk):
    places = {"seq": disk / "seq", "private": disk / "seq/private"}
    return [{"name": name, "path": at, "allowed_groups": [name]} for name, at in places.items()]


@pytest.fixture(scope="module")
def served(disk, tmp_path_factory):
    with Replay() as replay:
        settings = replay.settings(files={"folders": folders_on(disk)}, documents={"model": "none"})
        with Harness(server, data_dir=tmp_path_factory.mktemp("data"), **settings) as harness:
            yield harness, replay


@pytest.fixture
def seq(disk):
    (disk / "seq/private").mkdir(parents=True)
    yield disk / "seq"
    shutil.rmtree(disk / "seq")


@pytest.fixture
def owner(served):
    served[1].reset()
    return served[0].user(f"a{uuid.uuid4().hex}", groups=["seq", "private"])


def member(owner, role, *groups):
    name = f"m{uuid.uuid4().hex}"
    user = owner.harness.user(name, f"@{owner.caller.name}/default", groups=groups)
    owner.files.save("own.csv", "gene,n\nA,1\nB,2\n")
    owner.call("session_share", member=f"user:{name}", role=role)
    return user


def sessions_of(user):
    return len(list(user.harness.settings.data_dir.glob(f"users/{user.caller.user_id}/*")))


def test_a_reader_queries_shared_and_lab_tables_and_keeps_the_results(owner, seq):
    (seq / "lab.csv").write_text("gene,x\nA,10\nB,20\n")
    (seq / "private/p.csv").write_text("secret\n1\n")
    reader = member(owner, "reader", "seq")
    join = {"paths": ["own.csv", "/lab/seq/lab.csv"]}
    join["sql"] = "SELECT sum(n * x) AS total FROM own JOIN lab USING (gene)"
    assert reader.result("table_query", **join)["rows"] == [[50]] and sessions_of(reader) == 0

    assert reader.result("table_query", **join, save_as="own.csv")["path"] == "/own/own.csv"
    long = reader.result("table_query", sql="FROM range(9999), own", paths=["/own/own.csv"])
    assert long["path"] == long["truncated"]["full_result"]
    assert "range,total\\n0,50" in str(reader.call("file_read", path=long["path"]))
    assert [entry.path for entry in owner.files.walk()] == ["own.csv"]
    assert content(owner, "own.csv") == b"gene,n\nA,1\nB,2\n"

    own = {"sql": "FROM own", "paths": ["/own/own.csv"], "save_as": "own.csv"}
    assert "would replace /own/own.csv" in reader.fails("table_query", **own).message
    assert reader.fails("table_query", **join, save_as="/lab/seq/x.csv").code == "forbidden"
    beside = join | {"sql": f"FROM read_csv('{seq}/private/p.csv')"}
    assert reader.fails("table_query", **beside).code == "forbidden"
    assert reader.fails("table_preview", path="/lab/seq/private/p.csv").code == "not_found"


def test_a_blast_index_of_a_lab_file_is_kept_and_serves_only_those_who_may_read_it(owner, seq):
    (seq / "db.fa.gz").write_bytes(gzip.compress(PROTEINS.encode()))
    (seq / "q.fa").write_text(f">q\n{KINASE}\n")
    search = {"query": "/lab/seq/q.fa", "database": "/lab/seq/db.fa.gz"}
    assert owner.fails("blast_search", **search, program="blastn") and sessions_of(owner) == 0
    first = owner.result("blast_search", **search)
    assert "KIN_HUMAN" in str(first["hits"][0]) and not first["index_reused"]
    assert member(owner, "writer", "seq").result("blast_search", **search)["index_reused"]
    outsider = member(owner, "writer")
    assert outsider.fails("blast_search", **search | {"query": KINASE}).code == "not_found"


def test_members_find_and_count_only_the_lab_documents_that_they_may_read(owner, seq):
    (seq / "open.txt").write_text("zebrafish for all")
    (seq / "private/patients.txt").write_text("zebrafish in confidence")
    (seq / "link.txt").symlink_to("private/patients.txt")
    writer, reader = member(owner, "writer"), member(owner, "reader", "seq")
    assert owner.result("document_index", paths=[".", "/lab/seq"])["files"] == 4
    assert found(reader, "zebrafish") == ["/lab/seq/open.txt"]
    report = writer.result("document_index", paths=["."])
    assert (report["files"], report["passages"], report["removed"]) == (1, 2, 0)
    demoted = owner.harness.user(owner.caller.name)
    assert found(writer, "zebrafish") == found(demoted, "zebrafish") == []
    assert len(found(owner, "zebrafish")) == 3

    (seq / "private/patients.txt").write_text("changed")
    assert "patients" in str(owner.result("document_search", query="zebrafish")["notes"])
    assert "/lab" not in str(writer.result("document_search", query="zebrafish"))
    assert len(reader.result("document_search", query="zebrafish", mode="keyword")["notes"]) == 0

    seq.rename(away := seq.with_name("unmounted"))
    seq.mkdir()
    notes = owner.result("document_search", query="zebrafish", mode="keyword")["notes"]
    assert notes == ["Left out, as empty or not mounted: /lab/seq."]
    away.rename(seq)
    assert found(owner, "zebrafish") == ["/lab/seq/open.txt"]
    page = reader.result("document_read", path="/lab/seq/open.txt")["pages"][0]
    assert page["text"] == "zebrafish for all"


def test_a_reader_gets_no_stale_passages_and_leaves_the_index_as_it_is(owner):
    assert owner.fails("document_search", query="x").code == "not_found" and not sessions_of(owner)
    reader = member(owner, "reader")
    for name in ("kept", "changed", "deleted", "again"):
        owner.files.save(f"{name}.txt", f"zebrafish {name}")
    owner.result("document_index", paths=["."])
    owner.files.save("changed.txt", "mouse")
    owner.files.save("again.txt", "zebrafish again")
    owner.files.delete("deleted.txt")
    data = owner.harness.settings.data_dir
    index = data / "sessions" / owner.caller.mcp_session_id / "documents/index.sqlite"
    before = index.read_bytes()
    reply = reader.result("document_search", query="zebrafish", mode="keyword")
    assert {hit["path"] for hit in reply["hits"]} == {"kept.txt", "again.txt"}
    assert "changed.txt. A writer's document_index" in reply["notes"][0]
    assert index.read_bytes() == before and sessions_of(reader) == 0
    assert reader.fails("document_index", paths=["."]).code == "forbidden"


def test_only_a_search_that_saves_makes_a_session_and_its_reply_is_cached(owner, served):
    replay = served[1]
    replay.on(SEARCH, "<html>", {"hitCount": 0, "resultList": {"result": []}})
    assert owner.fails("literature_search", query="x")
    assert owner.result("literature_search", query="x")["total"] == sessions_of(owner) == 0
    paper = {"id": "1", "source": "MED", "title": "T"}
    replay.on(SEARCH, {"hitCount": 1, "resultList": {"result": [paper]}})
    for user, start in ((owner.in_session("new"), "results/"), (member(owner, "reader"), "/own/")):
        replay.requests.clear()
        for _ in range(2):
            assert user.result("literature_search", query="x")["table_file"].startswith(start)
        assert len(replay.requests) == 1


def test_a_download_into_a_lab_folder_is_refused_before_it_starts(owner, served, seq):
    (seq / "a.txt").write_text("")
    for path in ("/lab/seq", "/lab/seq/new.txt", "/lab/unknown/"):
        assert (
            owner.fails("file_fetch", url=f"{served[1].url}/a.txt", path=path).code == "forbidden"
        )
    assert served[1].requests == []


def test_a_third_query_waits_and_another_users_does_not(serve):
    harness = serve(server, jobs={"after_seconds": 0.05}, tables={"threads": 1})
    alice, slow = harness.user("alice"), "SELECT sum(hash(range)) FROM range(20000000000)"
    jobs = [alice.call("table_query", sql=slow) for _ in range(3)]
    assert [job["state"] for job in jobs] == ["running", "running", "queued"]
    assert jobs[2]["progress"]["message"] == "Waiting for your other calls that read tables"
    assert harness.user("bob").result("table_query", sql="SELECT 7")["rows"] == [[7]]
    for job in jobs:
        alice.call("job_cancel", job_id=job["job_id"])


@pytest.mark.heavy
def test_search_by_meaning_passes_over_others_lab_files(serve, disk, seq):
    rows = "".join(f"Heart attack number {n}\n" for n in range(320))
    (seq / "cases.csv").write_text(f"case\n{rows}")
    owner = serve(server, files={"folders": folders_on(disk)}).user(groups=["seq"])
    writer, reader = member(owner, "writer"), member(owner, "reader")
    owner.files.save("heart.txt", "Myocardial infarction follows the occlusion of an artery.")
    owners = owner.result("document_index", paths=["/lab/seq", "."])["vectors"]
    writers = writer.result("document_index", paths=["."])["vectors"]
    assert (owners["pending"], writers["pending"]) == (323, 3)
    owners_job, writers_job = (writer.wait(job["job_id"]) for job in (owners, writers))
    assert "embedded" not in owners_job["result"] and "total" not in owners_job["progress"]
    assert writers_job["result"]["embedded"] in (0, 3)  # Whichever job was first did those.
    reply = reader.result("document_search", query="heart attack", mode="semantic")
    assert [hit["path"] for hit in reply["hits"]] == ["heart.txt", "own.csv", "own.csv"]
    assert reply["notes"] == [] and found(owner, "heart attack")[0] == "/lab/seq/cases.csv"
