"""What the release 3f16c3e stored opens whole. `released/format-1/` holds it.

The tests use only MCP and HTTP, so they hold whatever becomes of the code behind them.
"""

import io
import json
import re
import sqlite3
import subprocess
import zipfile
from contextlib import closing, contextmanager

import httpx2
import pytest
from interface.calls import serve_ncbi
from lab import Lab
from released import lims as lims_double
from released.packing import FORMAT_1, unpack_folder, unpacked_redis
from service_replay import Replay
from synthetic_sequences import PROTEINS
from synthetic_speech import WHISPER

pytestmark = [pytest.mark.as_root, pytest.mark.xdist_group("released")]

REPLIES = json.loads((FORMAT_1 / "replies.json").read_text())
QUEUED = REPLIES["queued_jobs"]


def restored_lab(folder, config, *, jobs=(), env=None, **options):
    """A lab on a copy of the data folder, in which only `jobs` are still in the queue."""
    unpack_folder(FORMAT_1, folder / "data")
    for name in QUEUED.keys() - jobs:
        (entry,) = folder.glob(f"data/active_jobs/*.{QUEUED[name]}")
        entry.unlink()
    config = lims_double.CONFIG | {"audit": {"keep_days": 0}} | config
    return Lab(folder, config, env=lims_double.SECRETS | (env or {}), **options)


@pytest.fixture(scope="module")
def lims():
    with lims_double.running_lims() as running:
        yield running


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory, lims):
    """Today's `labrack up`, on the data folder with its SQLite store."""
    with restored_lab(tmp_path_factory.mktemp("upgraded"), {}, jobs=["blast_in_a_file"]) as lab:
        yield lab


@contextmanager
def gateway_on_redis(folder):
    with unpacked_redis(FORMAT_1, folder) as url:
        lab = restored_lab(folder, {"redis_url": url}, command=["labrack-gateway"])
        (lab.data_dir / "gateway/state.sqlite3").unlink()
        with lab:
            yield lab


@pytest.fixture(scope="module", params=["sqlite", pytest.param("redis", marks=pytest.mark.heavy)])
def store(request, tmp_path_factory, lims):
    """A lab on one of the two stores, and what the release said when it wrote that store."""
    if request.param == "sqlite":
        yield request.getfixturevalue("upgraded"), REPLIES["sqlite"]
    else:
        with gateway_on_redis(tmp_path_factory.mktemp("r")) as lab:
            yield lab, REPLIES["redis"]


@pytest.fixture
def alice(upgraded):
    return upgraded.user("alice", session="screen")


def limited_to(old, new):
    """`new` without the keys that `old` lacks, since a reply may gain some."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: limited_to(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(limited_to, old, new))
    return new


def assert_holds(old, new):
    assert limited_to(old, new) == old


def test_each_user_has_their_sessions_and_files(upgraded, alice):
    sessions = alice.call("session_list")["sessions"]
    assert {session["session_id"] for session in sessions} == {"screen", "queue"}
    listed = {entry["path"]: entry for entry in alice.call("file_list", recursive=True)["entries"]}
    assert_holds({entry["path"]: entry for entry in REPLIES["files"]}, listed)
    assert alice.get("plate.csv") == b"well,od\r\nA1,0.5\r\nA2,1.5\r\n"
    assert alice.call("file_read", path="raw data/5 µM.txt")["content"] == "Synthetic.\n"
    assert upgraded.user("bob").get("plate.csv") == b"Synthetic, and bob's own.\n"
    users = upgraded.user("admin", ["admin"]).http.get("/v1/admin/users").json()["users"]
    assert_holds({"alice": 2, "bob": 1}, {user["name"]: user["sessions"] for user in users})


def test_the_history_is_as_it_was(alice):
    for history in REPLIES["histories"]:
        assert_holds(history, alice.call("file_read", path=history["path"], history=True))


def test_new_work_goes_on_from_the_old_history(alice):
    alice.result("run_python", code="open('twice.txt', 'w').write(open('total.txt').read())")
    history = alice.call("file_read", path="twice.txt", history=True)
    assert [step["tool"] for step in history["steps"]] == [*["run_python"] * 3, "upload"]
    assert [origin["path"] for origin in history["origins"]] == ["plate.csv"]


@pytest.mark.heavy
def test_the_old_files_get_versions(tmp_path):
    with restored_lab(tmp_path, {}) as lab:
        alice = lab.user("alice", session="screen")
        files = {path: alice.get(path) for path in ("plate.csv", "total.txt", "papers/wheat.pdf")}
        alice.result("run_python", code="open('plate.csv', 'r+').write('oops')")
        alice.put("total.txt", b"oops")
        alice.call("file_delete", path="papers")
        alice.call("session_close", delete_files=True)
        alice.call("session_restore")
        for path, content in files.items():
            assert alice.call("file_versions", path=path)["versions"][-1]["step"]
            alice.call("file_restore", path=path)
            assert alice.get(path) == content
        refused = alice.fails("file_restore", path="total.txt", before_step=1)
        assert "before versions were kept" in refused.message


def test_an_export_has_the_old_files_and_steps(alice):
    alice.result("session_export")
    with zipfile.ZipFile(io.BytesIO(alice.get("export.zip"))) as export:
        assert export.read("files/total.txt") == b"2.0"
        assert "rows = open('plate.csv')" in export.read("notebook.ipynb").decode()
        methods = export.read("methods.md").decode()
    assert "blast_search" in methods and "draft.txt" in methods


def test_the_index_is_brought_up_to_date_and_keeps_its_vectors(upgraded, alice):
    (hit,) = alice.result("document_search", query="phosphorus")["hits"]
    for note in alice.result("document_search", query="phosphorus")["notes"]:
        for job in re.findall(r"job_[0-9a-f]+", note):  # On a slow machine a job does it.
            alice.wait(job)
    assert (hit["path"], hit["page"]) == ("papers/wheat.pdf", 2)
    indexed = alice.result("document_index", paths=["papers"])
    assert (indexed["unchanged"], indexed["indexed"], indexed["passages"]) == (2, 0, 3)
    (file,) = upgraded.data_dir.glob("sessions/542d4ce8*/documents/index.sqlite")
    with closing(sqlite3.connect(file)) as index:
        assert index.execute("SELECT value FROM facts WHERE name = 'reader'").fetchone()
        assert index.execute("SELECT count(*) FROM vectors").fetchone() == (3,)


def test_ended_jobs_of_both_kinds_keep_their_outcome(alice):
    listed = {job["job_id"]: job["state"] for job in alice.call("job_list")["jobs"]}
    for status in REPLIES["ended_jobs"]:
        assert listed[status["job_id"]] == status["state"]
        assert_holds(status, alice.wait(status["job_id"]))


def test_a_job_that_ran_inside_its_server_is_lost_and_a_cancelled_one_stays_so(upgraded):
    alice = upgraded.user("alice", session="queue")
    assert alice.wait(REPLIES["running_job"])["state"] == "lost"
    assert alice.wait(REPLIES["cancelled_job"])["state"] == "cancelled"


def result_of(user, job):
    status = user.wait(QUEUED[job])
    assert status["state"] == "succeeded", status
    return status["result"]


def test_a_queued_job_runs(upgraded):
    alice = upgraded.user("alice", session="queue")
    result = result_of(alice, "blast_in_a_file")
    best = result["hits"][0]
    assert (best["accession"], best["percent_identity"]) == ("Q00001", 100)
    made = alice.call("file_read", path=result["hits_file"], history=True)["steps"][0]
    assert made["tool"] == "blast_search"


def test_links_still_open(upgraded, alice):
    download, upload = (upgraded.url + REPLIES["links"][way] for way in ("download", "upload"))
    assert httpx2.get(download, verify=False).content == b"2.0"
    httpx2.put(upload, content=b"dropped", verify=False).raise_for_status()
    assert alice.get("dropped.txt") == b"dropped"


def test_the_audit_is_searched(upgraded):
    admin = upgraded.user("admin", ["admin"]).http
    changes = admin.get("/v1/admin/audit?tool=admin/*").json()["records"]
    assert_holds(REPLIES["audit"], changes[-len(REPLIES["audit"]) :])
    found = admin.get("/v1/admin/audit?user=alice&outcome=authorization_required").json()
    assert [record["target"] for record in found["records"]] == ["notebook"] * 2


def test_registrations_and_rules_are_as_they_were(store):
    lab, said = store
    now = lab.user("admin", ["admin"]).http.get("/v1/admin/tools/list").json()

    def registered(overview):
        servers = (server for server in overview["servers"] if server["registration"])
        return [[server["registration"], server["allowed_groups"]] for server in servers]

    assert_holds(registered(said["overview"]), registered(now))
    assert_holds(said["overview"]["rules"], now["rules"])


def test_registered_tools_answer_under_their_rules_and_with_their_secrets(store, lims):
    lab, said = store
    alice = lab.user(token=said["token"])
    assert alice.call("plate_wells", plate="p1") == {"plate": "p1"}
    sent = lims.last_headers
    assert (sent["x-api-key"], sent["x-lab"]) == ("Token synthetic-api-key", "synthetic")
    # The command prints its secret, which the gateway hides.
    assert alice.raw("licence").content[0].text.strip() == "[hidden]"
    assert not {"api_getPlate", "m_double", "run_r", "pubchem_get"} & alice.tools().keys()
    assert lab.user("chemist", ["chemists"]).call("api_getPlate", plate="p2") == {"plate": "p2"}
    assert lab.user("student", ["students"]).call("m_double", number=21) == {"doubled": 42}


def test_tokens_and_logins_last(store):
    lab, said = store
    worker = lab.user(token=said["worker_token"])
    assert list(worker.tools()) == ["plate_wells"]
    assert worker.call("plate_wells", plate="p1") == {"plate": "p1"}
    with httpx2.Client(base_url=lab.url, cookies=said["cookies"], verify=False) as browser:
        assert browser.get("/v1/connections").status_code == 200


def test_revocations_last(store):
    lab, said = store

    def status(token):
        headers = {"authorization": f"Bearer {token}"}
        return httpx2.get(f"{lab.url}/v1/connections", headers=headers, verify=False).status_code

    for name, token in said["ended_tokens"].items():
        assert (status(token), status(lab.token(name))) == (401, 200), name


def test_a_connected_account_is_used_and_refreshed(store, lims):
    lab, said = store
    alice = lab.user(token=said["token"])
    (connection,) = alice.http.get("/v1/connections").json()["connections"]
    assert (connection["server"], connection["state"]) == ("notebook", "connected")
    for lims.accepted_token in (lims_double.FIRST_TOKEN, lims_double.NEXT_TOKEN):
        assert alice.call("notebook") == {"pages": 3}
    assert lab.user("bob").fails("notebook").code == "authorization_required"


@pytest.fixture
def upgraded_with_every_job(tmp_path, lims):
    (tmp_path / "db").write_text(PROTEINS.replace("α", "alpha"))
    subprocess.run(["makeblastdb", "-in", "db", "-dbtype", "prot"], cwd=tmp_path, check=True)
    with Replay() as replay:
        serve_ncbi(replay, "READY")
        config = replay.settings(blast={"databases": {"local": str(tmp_path / "db")}})
        config |= {"documents": {}, "transcription": WHISPER}
        env = {"LABRACK_BLAST_URL": config["blast"]["url"]}
        env |= {"NXF_OFFLINE": "true", "HF_HUB_OFFLINE": "1"}
        with restored_lab(tmp_path, config, jobs=QUEUED, env=env) as lab:
            yield lab


@pytest.mark.heavy
def test_stored_vectors_and_a_queued_job_of_every_function(upgraded_with_every_job):
    lab = upgraded_with_every_job
    screen, queue = (lab.user("alice", session=name) for name in ("screen", "queue"))
    found = screen.result("document_search", query="fertiliser for cereals", mode="semantic")
    assert (found["mode"], found["hits"][0]["page"]) == ("semantic", 2)
    for job in ("blast_configured", "blast_at_ncbi"):
        assert result_of(queue, job)["hits"][0]["accession"] == "Q00001"
    assert result_of(queue, "embedding")["embedded"] == 1
    assert "sample" in result_of(queue, "transcription")["text"].lower()
    (table,) = result_of(queue, "pipeline")["outputs"]
    assert b"75.0" in queue.get(table)
    resumed = queue.result(
        "pipeline_run", pipeline="sequence_stats", resume=REPLIES["cancelled_job"]
    )
    assert b"75.0" in queue.get(resumed["outputs"][0])
