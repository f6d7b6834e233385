"""What becomes of jobs when a real `labrack up` is stopped or killed."""

import signal
from contextlib import suppress

import psutil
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


def test_a_shutdown_that_signals_every_process_is_not_blamed_on_the_code(tmp_path):
    with Lab(tmp_path, {"jobs": {"after_seconds": 3}}) as lab:
        job_id = lab.user().call("run_python", code="import time; time.sleep(200)")["job_id"]
        processes = psutil.Process(lab.process.pid).children(recursive=True)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        lab.stop(signal.SIGTERM)
        eventually(lambda: all(gone(process.pid) for process in processes))

        lab.start()
        status = lab.user().wait(job_id)
        assert (status["state"], "restarted" in status["error"]["message"]) == ("lost", True)
