"""Search by meaning, with the real embedding model and Chroma, on synthetic notes."""

import os
import shutil
import signal

import pytest

from labrack_research.documents.model import model_files
from labrack_research.server import server
from labrack_research.settings import Documents
from labrack_shared.testing import eventually
from labrack_shared.workspace.workspaces import Workspaces
from labrack_testkit.job_contract import gone

pytestmark = pytest.mark.heavy

FILLER = "The meeting about the budget for office chairs was moved to another room. " * 40
NOTES = {
    "heart.txt": "Myocardial infarction follows the occlusion of a coronary artery.",
    "wheat.txt": "Foliar phosphorus raised the grain yield of winter wheat.",
    "long.txt": FILLER + "Honeybees and bumblebees carry pollen between blossoms. " * 12,
}


def embed(user, files):
    for path, content in files.items():
        user.files.save(path, content)
    vectors = user.result("document_index", paths=["."])["vectors"]
    return user.wait(vectors["job_id"])["result"]["embedded"]


def search(user, query="heart attack", **more):
    return user.result("document_search", query=query, **more)


def best(user, query="heart attack"):
    reply = search(user, query)
    assert (reply["mode"], reply["notes"]) == ("hybrid", [])
    return reply["hits"][0]["path"]


def test_meaning_finds_what_keywords_miss_through_changes_and_restarts(serve):
    harness = serve(server)
    alice, bob = harness.user("alice"), harness.user("bob")
    assert embed(alice, NOTES) == 3
    assert search(alice, mode="keyword")["hits"] == [] and best(alice) == "heart.txt"
    assert search(alice, "wheat")["hits"][0]["match"] == "both"
    late = search(alice, "insects pollinating flowers", limit=100)["hits"][0]
    assert late["path"] == "long.txt" and "Honeybees" in late["text"]
    assert alice.result("document_index", paths=["."])["vectors"] == {"state": "ready"}

    assert embed(bob, {"stars.txt": "A supernova outshines its galaxy."}) == 1
    assert [hit["path"] for hit in search(bob)["hits"]] == ["stars.txt"]

    assert embed(alice, {"heart.txt": "Glaciers retreat as the climate warms."}) == 1
    assert not any("Myocardial" in hit["text"] for hit in search(alice)["hits"])
    assert best(alice, "melting ice") == "heart.txt"

    harness.restart()
    assert best(alice, "melting ice") == "heart.txt"

    harness.restart()
    for chroma in harness.settings.data_dir.glob("sessions/*/documents/chroma-*/chroma.sqlite3"):
        chroma.write_bytes(b"damaged by a crash" * 100)
    assert best(alice, "melting ice") == "heart.txt"

    alice.call("session_close", delete_files=True)
    assert embed(alice, {"new.txt": NOTES["heart.txt"]}) == 1
    assert [hit["path"] for hit in search(alice)["hits"]] == ["new.txt"]


def test_keywords_work_while_vectors_follow_and_a_cancelled_job_is_resumed(serve):
    alice = serve(server).user("alice")
    alice.files.save("rows.csv", "name,n\n" + "".join(f"sample {n},{n}\n" for n in range(20_000)))
    job = alice.result("document_index", paths=["rows.csv"])["vectors"]["job_id"]
    assert search(alice, '"sample 19999"', mode="keyword")["hits"][0]["row"] == 20_000
    eventually(lambda: alice.call("job_status", job_id=job).get("progress", {}).get("done"), 120)
    alice.call("job_cancel", job_id=job)
    assert alice.wait(job)["state"] == "cancelled"
    partial = search(alice, "specimen")
    assert partial["mode"] == "hybrid" and "of 20000 passages have vectors" in partial["notes"][0]
    resumed = alice.result("document_index", paths=["rows.csv"])["vectors"]
    assert resumed["job_id"] != job and resumed["pending"] < 20_000

    alice.call("session_close", delete_files=True)
    assert list(alice.harness.settings.data_dir.glob("sessions/*/documents")) == []


def test_a_second_server_and_a_model_from_a_folder(serve, tmp_path):
    alice = serve(server).user("alice")
    embed(alice, NOTES)
    assert best(alice) == "heart.txt"
    elsewhere = search(serve(server).user("alice"), "wheat")
    assert elsewhere["mode"] == "keyword" and "Another labrack process" in elsewhere["notes"][0]

    alice.harness.restart()
    for file in model_files(Documents().model, download=False):
        shutil.copy(file, tmp_path)
    alice = serve(server, documents={"model": str(tmp_path)}).user("alice")
    assert "no vectors of the present model" in search(alice)["notes"][0]
    assert embed(alice, {}) == 3 and best(alice) == "heart.txt"


def test_embedding_goes_on_after_it_was_killed_with_its_server(serve):
    alice = serve(server).user("alice")
    alice.files.save("rows.csv", "name,n\n" + "".join(f"sample {n},{n}\n" for n in range(1500)))
    job_id = alice.result("document_index", paths=["rows.csv"])["vectors"]["job_id"]
    eventually(lambda: alice.call("job_status", job_id=job_id).get("progress", {}).get("done"), 120)
    job = Workspaces(alice.harness.settings).open(alice.caller, "read").jobs.find(job_id)
    os.kill(pid := job.handle["pid"], signal.SIGKILL)
    eventually(lambda: gone(pid))
    alice.harness.restart()
    assert 0 < alice.wait(job_id)["result"]["embedded"] < 1500
    assert alice.result("document_index", paths=["rows.csv"])["vectors"] == {"state": "ready"}
