"""A queued job's inputs, while sandboxed code changes them in place."""

import hashlib

import pytest
from lab import Lab
from synthetic_sequences import KINASE, LIGASE, PROTEINS

from labrack_shared.testing import eventually

pytestmark = pytest.mark.heavy

CHANGES = f"""
import os, time
for _ in range(1200):
    if os.path.exists("go"): break
    time.sleep(0.05)
held.write(">more\\n{LIGASE}\\n"); held.close()
open("edited.fa", "r+").write(">ligase\\n{LIGASE}\\n")
open("truncated.fa", "w").close()
os.rename("db.fa", "elsewhere.fa")
"""


def test_code_changes_nothing_that_a_queued_search_reads(tmp_path):
    query = "".join(f">kinase{n}\n{KINASE}\n" for n in range(5001 // len(KINASE) + 1))
    with Lab(tmp_path, {"jobs": {"max_running": 1, "after_seconds": 1}}) as lab:
        alice, paths = lab.user(), ("held.fa", "edited.fa", "truncated.fa")
        for path in paths:
            alice.put(path, query.encode())
        alice.put("db.fa", PROTEINS.encode())
        alice.result("run_python", code="held = open('held.fa', 'a')")
        code = alice.call("run_python", code=CHANGES)["job_id"]
        jobs = [alice.call("blast_search", query=p, database="db.fa")["job_id"] for p in paths]
        eventually(
            lambda: all(alice.call("job_status", job_id=j)["state"] == "queued" for j in jobs)
        )
        alice.put("go", b"")
        assert alice.wait(code)["state"] == "succeeded"

        for path, job_id in zip(paths, jobs, strict=True):
            hits = alice.wait(job_id)["result"]["hits_file"]
            assert b"KIN_HUMAN" in alice.get(hits) and b"ligase" not in alice.get(hits)
            history = alice.call("file_read", path=hits, history=True)
            origins = {origin["path"]: origin["sha256"] for origin in history["origins"]}
            assert hashlib.sha256(query.encode()).hexdigest().startswith(origins[path])
