"""What `job_submit` does wherever its jobs run."""

import socket
import uuid

import psutil
import pytest

from labrack_hpc.server import server
from labrack_shared.testing import eventually
from labrack_shared.workspace.workspaces import Workspaces


def steps_of(user):
    return Workspaces(user.harness.settings).open(user.caller, "read").history.steps()


def paths_of(files):
    return [file.path for file in files]


class SubmittedCommands:
    backend: str

    @pytest.fixture
    def lab_with(self, serve):
        def start(commands=(), **settings):
            return serve(server, commands={"backend": self.backend, **dict(commands)}, **settings)

        return start

    def waiting_job(self, user, name, then=""):
        """It has written the file `name`, and waits for one named `go`."""
        command = f"echo 1 > {name}; echo begun; until [ -e go ]; do sleep 0.1; done; {then}"
        job_id = user.call("job_submit", command=command, memory_gb=1)["job_id"]
        eventually(
            lambda: "begun" in user.call("job_status", job_id=job_id).get("log_tail", ""), 90
        )
        return job_id

    def test_it_outlives_a_restart_and_records_its_step(self, lab_with):
        alice = lab_with().user()
        alice.files.save("in.txt", "b\na\n")
        alice.files.save("sorted.txt", "the only copy")
        job_id = self.waiting_job(alice, "first", "sort in.txt | tee sorted.txt; echo oh >&2")
        alice.harness.restart()
        alice.files.save("go", "")
        result = alice.wait(job_id)["result"]
        assert "sorted.txt" in result.pop("undo")
        output = {"stdout": "begun\na\nb\n", "stderr": "oh\n", "exit_code": 0}
        assert result == {**output, "files": ["first", "sorted.txt"]}
        (step,) = steps_of(alice)
        assert (step.tool, step.job_id, step.state) == ("job_submit", job_id, "succeeded")
        assert (paths_of(step.inputs), step.code.complete) == (["in.txt"], True)
        alice.call("file_restore", path="sorted.txt")
        assert "the only copy" in str(alice.call("file_read", path="sorted.txt"))

    def test_it_is_confined(self, lab_with):
        lab = lab_with()
        lab.user("bob").files.save("secret.txt", "bob's")
        with socket.create_server(("127.0.0.1", 0)) as listener:
            command = f"""
            cat {lab.user("bob").files.root}/secret.txt || echo no file
            (: </dev/tcp/127.0.0.1/{listener.getsockname()[1]}) || echo no network
            env | grep SLURM || echo no variables
            touch /usr/x || echo no change
            """
            stdout = lab.user().result("job_submit", command=command)["stdout"]
        assert stdout == "no file\nno network\nno variables\nno change\n"

    @pytest.mark.heavy
    def test_a_writers_job_reads_their_own_lab_folders(self, lab_with, tmp_path):
        folders = []
        for name in ("seq", "owners"):
            (tmp_path / name).mkdir()
            (tmp_path / name / "reads").write_text(name)
            folders.append({"name": name, "path": tmp_path / name, "allowed_groups": [name]})
        lab = lab_with(files={"folders": folders})
        alice = lab.user(groups=["owners"])
        bob = lab.user("bob", session="@alice/default", groups=["seq"])
        alice.call("session_share", member="user:bob", role="writer")
        result = bob.result("job_submit", command="ls /lab; cp /lab/seq/reads .; cat reads")
        assert (result["stdout"], result["files"]) == ("seq\nseq", ["reads"])
        assert [(step.user, paths_of(step.inputs)) for step in steps_of(alice)] == [
            ("bob", ["/lab/seq/reads"])
        ]
        alice.call("session_share", member="user:bob", role="reader")
        assert bob.fails("job_submit", command="true").code == "forbidden"

    def test_it_is_refused_where_it_cannot_be_confined(self, lab_with, tmp_path):
        no_engine = {"backend": "docker", "docker_url": f"unix://{tmp_path}/absent"}
        alice = lab_with(sandbox=no_engine).user()
        assert "failed its self-test" in alice.fails("job_submit", command="touch ran").message
        assert not alice.files.exists("ran")

    def test_a_cancel_ends_all_that_it_started(self, lab_with):
        alice, seconds = lab_with().user(), f"120.{uuid.uuid4().int % 10**9}"
        command = f"echo 1 > made; setsid sleep {seconds} & wait"

        def is_running():
            return ["sleep", seconds] in (
                p.info["cmdline"] for p in psutil.process_iter(["cmdline"])
            )

        job_id = alice.call("job_submit", command=command)["job_id"]
        eventually(is_running, 90)
        assert alice.call("job_submit", command=command)["job_id"] == job_id
        alice.call("job_cancel", job_id=job_id)
        assert alice.wait(job_id)["state"] == "cancelled"
        eventually(lambda: not is_running())
        (step,) = (step for step in steps_of(alice) if step.outputs)
        assert (step.state, paths_of(step.outputs)) == ("cancelled", ["made"])
