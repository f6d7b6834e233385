"""Indexing goes on by itself after a real `labrack up` was stopped or killed."""

import signal

import pytest
from lab import Lab

from labrack_shared.testing import eventually
from labrack_testkit.job_contract import gone

pytestmark = pytest.mark.heavy

FILES = 400


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_indexing_resumes_under_its_id(tmp_path, how):
    with Lab(tmp_path, {"jobs": {"after_seconds": 0.5}}) as lab:
        alice = lab.user()
        notes = f"for n in range({FILES}): open(f'{{n}}.txt', 'w').write(f'Sample s{{n}}. ' * 2000)"
        alice.result("run_python", code=notes)
        job_id = alice.call("document_index", paths=["."])["job_id"]
        eventually(lambda: alice.call("job_status", job_id=job_id).get("progress"))
        servers = lab.servers().values()
        for server in servers:
            server.send_signal(how)
        lab.stop(how)
        eventually(lambda: all(gone(server.pid) for server in servers))

        lab.start()
        result = alice.wait(job_id)["result"]
        assert (result["files"], result["failed"]) == (FILES, [])
        assert result["unchanged"] and result["indexed"]
        hits = alice.result("document_search", query=f"s{FILES - 1}")["hits"]
        assert hits[0]["path"] == f"{FILES - 1}.txt"
