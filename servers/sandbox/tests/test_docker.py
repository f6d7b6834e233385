"""What is Docker's own. The rest is in the suites that every backend passes."""

import gc

import pytest
from sandbox_backends import IN_DOCKER, harness, python, r, sandbox_settings

from labrack_shared.testing import eventually


def in_docker(test):
    for mark in IN_DOCKER:
        test = mark(test)
    return test


@pytest.fixture
def docker(request):
    return sandbox_settings(request, "docker")


# The docker SDK leaves its socket open when it cannot connect.
@pytest.mark.filterwarnings("ignore:unclosed <socket:ResourceWarning")
def test_without_an_engine_the_tools_refuse(tmp_path):
    with harness(tmp_path, {"backend": "docker", "docker_url": f"unix://{tmp_path}/no"}) as running:
        failure = running.user().fails("run_python", code="1")
    assert failure.code == "unavailable"
    assert "Start a Docker engine" in failure.next_step
    del running, failure
    gc.collect()


@in_docker
def test_a_missing_image_says_how_to_build_it(docker, tmp_path):
    with harness(tmp_path, docker | {"docker_image": "absent"}) as running:
        failure = running.user().fails("run_python", code="1")
    assert "docker build -t absent deploy/sandbox" in failure.next_step


@in_docker
def test_a_session_has_a_container_that_goes_with_it(docker, docker_engine, tmp_path):
    with harness(tmp_path, docker) as running:
        user = running.user(tmp_path.name)
        own = {"label": f"io.labrack.sandbox={user.caller.mcp_session_id}"}
        python(user, "1")
        (container,) = docker_engine.client.containers.list(filters=own)
        assert container.attrs["HostConfig"]["NetworkMode"] == "none"
    assert eventually(lambda: not docker_engine.client.api.containers(all=True, filters=own))


@in_docker
def test_a_users_busy_containers_divide_one_weight(docker, docker_engine, tmp_path):
    def weight_of(user):
        own = {"label": f"io.labrack.sandbox={user.caller.mcp_session_id}"}
        (container,) = docker_engine.client.containers.list(filters=own)
        return container.attrs["HostConfig"]["CpuShares"]

    with harness(tmp_path, docker) as running:
        first, second, other = running.user("ann"), running.user("ann", "b"), running.user("bob")
        for user in (first, second, other):
            python(user, "import subprocess; loop = subprocess.Popen(['md5sum', '/dev/zero'])")
        assert eventually(lambda: 2 * weight_of(first) == 2 * weight_of(second) == weight_of(other))
        python(second, "loop.kill()")
        assert eventually(lambda: weight_of(first) == weight_of(second) == weight_of(other))


@in_docker
def test_gvisor(docker, tmp_path):
    with harness(tmp_path, docker | {"docker_runtime": "runsc"}) as running:
        user = running.user()
        assert "gVisor" in python(user, "import os; os.system('dmesg')")["stdout"]
        user.files.save("in.txt", "20")
        reply = python(user, "x = open('in.txt').read(); open('out.txt', 'w').write(x)")
        assert reply["files"] == ["out.txt"]
        failure = user.fails("run_python", code="import time; time.sleep(60)", timeout_seconds=0.5)
        assert (failure.code, python(user, "x")["value"]) == ("timed_out", "'20'")
        assert r(user, "scan('out.txt') + 1")["value"] == "[1] 21"
