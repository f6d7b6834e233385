"""Synthetic packages in the Docker backend's boxes, whose Python is not labrack's."""

import pytest
from docker_engine import docker_engine  # noqa: F401 - a fixture
from sandbox_backends import IN_DOCKER, python, sandbox_settings

from labrack_hpc.server import server as hpc
from labrack_sandbox.server import server as sandbox
from labrack_testkit import package_sources as sources

pytestmark = list(IN_DOCKER)


@pytest.fixture
def packages(tmp_path):
    files = {"greeter.py": "def main(): print('hello')"}
    wheel = sources.wheel("greeter", "1", files, ["numpy"], "greet = greeter:main")
    sources.add_to_index(tmp_path / "index", sources.source_archive("greeter", "1", wheel))
    program = sources.conda_package("counter", "1", {"bin/counter": "#!/bin/sh\necho 1\n"})
    channel = sources.add_to_channel(tmp_path / "channel", program)
    with sources.served(tmp_path / "index") as index:
        yield {"indexes": [index.url], "channels": [channel], "max_cache": 0}


def test_cells_and_jobs_get_them_also_after_the_cache_is_emptied(
    serve, request, packages, tmp_path
):
    settings = {"sandbox": sandbox_settings(request, "docker"), "packages": packages}
    data = tmp_path / "data"
    installer, coder = (serve(part, data_dir=data, **settings).user() for part in (hpc, sandbox))
    python(coder, "kept = 7")
    installer.result("package_install", packages=["pypi:greeter"])
    (data / "packages/measured").unlink()
    installer.result("package_install", packages=["conda:counter"])
    assert not list(data.glob("packages/**/greeter.py"))
    assert python(coder, "import greeter; kept")["value"] == "7"
    assert installer.result("job_submit", command="greet; counter")["stdout"] == "hello\n1\n"
