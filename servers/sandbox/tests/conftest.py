import pytest
from docker_engine import docker_engine  # noqa: F401 - a fixture
from sandbox_backends import BACKENDS, harness, new_user, sandbox_settings

LIMITS = {
    "max_memory": "600MB",
    "max_processes": 32,
    "max_file_size": "20MB",
    "max_tmp": "20MB",
    "max_output": "100kB",
    "max_interpreters": 8,
    "cpus": 1,
    "interrupt_seconds": 2,
}


@pytest.fixture(scope="session", params=BACKENDS)
def backend(request):
    """The `sandbox` settings of each backend in turn: what uses this is the contract suite."""
    return sandbox_settings(request, request.param)


@pytest.fixture(scope="module")
def sandbox(backend, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sandbox")
    with harness(folder, backend | LIMITS, files={"quota": "50MB"}) as running:
        yield running


@pytest.fixture(scope="module")
def alice(sandbox):
    """Her interpreters last from test to test."""
    return sandbox.user("alice")


@pytest.fixture
def newcomer(sandbox):
    return new_user(sandbox)
