"""The life of `labrack up`."""

import json
import re
import shlex
import signal
import socket
import subprocess

import httpx2
import psutil
import pytest
from lab import BIN, Lab, environment, free_port

from labrack_shared.testing import eventually


def all_gone(processes):
    def gone(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(gone, processes))


@pytest.mark.xdist_group("lab")
def test_it_prints_settings_that_work(lab):
    printed = eventually(lambda: "Ctrl-C" in lab.printed and lab.printed)
    token = re.search(r"Token: (\S+)", printed)[1]
    assert "run_python" in lab.user(token=token).tools()
    command = shlex.split(re.search(r"claude mcp add .*", printed)[0])
    assert command[-3:] == [f"{lab.url}/mcp", "--header", f"Authorization: Bearer {token}"]
    blocks = [json.loads(block) for block in re.findall(r"^\{.*?^\}", printed, re.M | re.S)]
    cursor, desktop = (block["mcpServers"]["labrack"] for block in blocks[:2])
    assert blocks[2]["servers"]["labrack"] == {"type": "http", **cursor}
    assert cursor == {"url": f"{lab.url}/mcp", "headers": {"Authorization": f"Bearer {token}"}}
    assert [desktop["command"], *desktop["args"]] == [str(BIN / "labrack"), "stdio"]
    assert desktop["env"] == {"LABRACK_URL": f"{lab.url}/mcp", "LABRACK_TOKEN": token}


@pytest.mark.xdist_group("lab")
@pytest.mark.heavy
def test_a_second_one_is_refused_and_harms_nothing(lab):
    refused = lab.run("up", "--port", "0")
    assert refused.returncode == 1
    assert f"already running on {lab.data_dir}, at {lab.url}" in refused.stderr
    assert lab.run("call", "session_list").returncode == 0


@pytest.mark.heavy
def test_servers_and_jobs_through_crashes_and_a_stop(tmp_path):
    with Lab(tmp_path, {"jobs": {"after_seconds": 1}}) as lab:
        alice = lab.user()
        alice.put("notes.txt", b"kept")
        killed = lab.servers()["research"]
        killed.kill()
        eventually(lambda: lab.servers().get("research", killed) != killed)
        assert alice.result("file_read", path="notes.txt")["content"] == "kept"
        assert lab.servers().keys() == {"research", "hpc", "sandbox"}

        job_id = alice.call("run_python", code="import time; time.sleep(100)")["job_id"]
        family = psutil.Process(lab.process.pid).children(recursive=True)
        lab.stop(signal.SIGKILL)
        eventually(lambda: all_gone(family))

        lab.start()
        assert alice.wait(job_id)["state"] == "lost"
        assert alice.result("run_python", code="open('notes.txt').read()")["value"] == "'kept'"
        servers = lab.servers().values()
        family = psutil.Process(lab.process.pid).children(recursive=True)
        assert lab.stop(signal.SIGINT) == 0
        assert all_gone(servers)
        eventually(lambda: all_gone(family))


@pytest.mark.heavy
def test_it_starts_while_a_server_that_runs_apart_is_down(tmp_path):
    port = free_port()
    lab = Lab(tmp_path, {"servers": {"hpc": f"http://127.0.0.1:{port}/mcp"}})
    lab.ready_path = "/healthz"
    with lab:
        eventually(lambda: "labrack is ready" in lab.printed, 60)
        assert lab.user().result("calculate", expression="6 * 7")["value"] == 42
        assert "Waiting for hpc." in httpx2.get(f"{lab.url}/readyz").text

        command = [BIN / "labrack-hpc", "--http", "--port", str(port)]
        with subprocess.Popen(command, cwd=tmp_path, env=lab.env) as hpc:
            try:
                eventually(lambda: httpx2.get(f"{lab.url}/readyz").is_success, 90)
                assert "pipeline_run" in lab.user().tools()
            finally:
                hpc.terminate()


def start(folder, *flags, **variables):
    command = [BIN / "labrack", "up", *flags]
    options = {"capture_output": True, "text": True, "timeout": 60}
    return subprocess.run(command, cwd=folder, env=environment(**variables), **options)


def test_an_unknown_setting_stops_the_start_and_changes_nothing(tmp_path):
    (tmp_path / "labrack.yaml").write_text("discovery: {ttl_second: 5}")
    refused = start(tmp_path, "--port=0")
    assert refused.returncode == 1
    assert (
        "Unknown setting discovery.ttl_second. Did you mean discovery.ttl_seconds?"
        in refused.stderr
    )
    assert [file.name for file in tmp_path.iterdir()] == ["labrack.yaml"]


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = start(tmp_path, f"--port={port}")
    assert refused.returncode == 1
    assert refused.stderr.startswith(f"labrack: Cannot listen on 127.0.0.1:{port}: Address already")
