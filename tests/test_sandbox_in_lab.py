"""The sandbox in a whole labrack, on every backend: its routes, its keys, and a server to kill."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from docker_engine import docker_engine  # noqa: F401 - a fixture
from lab import Lab
from sandbox_backends import IN_DOCKER, BackgroundProcess, python, sandbox_settings

from labrack_shared.testing import eventually

BACKENDS = [
    pytest.param("bubblewrap", marks=(pytest.mark.as_root, pytest.mark.xdist_group("lab"))),
    pytest.param("docker", marks=IN_DOCKER),
]


@pytest.fixture(scope="module", params=BACKENDS)
def backend_lab(request, tmp_path_factory):
    if request.param == "bubblewrap":
        yield request.getfixturevalue("lab")
        return
    backend = sandbox_settings(request, request.param)
    with Lab(tmp_path_factory.mktemp("lab"), {"sandbox": backend}) as running:
        yield running


def test_no_route_follows_a_link_to_the_keys(backend_lab):
    keys = [path for path in (backend_lab.data_dir / "keys").rglob("*") if path.is_file()]
    before = {key: key.read_bytes() for key in keys}
    user, key = backend_lab.user("linker"), keys[0]
    reply = python(
        user,
        f"import os\nos.symlink('{key}', 'key')\nos.symlink('{key.parent}', 'keys')\n"
        f"any(map(os.path.exists, {[*map(str, keys), str(backend_lab.folder / 'labrack.yaml')]}))",
    )
    assert reply["value"] == "False"
    for method, path in (
        ("GET", "key"),
        ("GET", f"keys/{key.name}"),
        ("PUT", f"keys/{key.name}"),
        ("DELETE", f"keys/{key.name}"),
    ):
        refusal = user.http.request(method, f"/v1/files/{path}")
        assert refusal.json()["error"]["code"] == "outside_session"
    for tool in ("file_download_link", "table_preview"):
        assert user.fails(tool, path="key").code == "outside_session"
    assert {key: key.read_bytes() for key in keys} == before


@pytest.mark.parametrize("how", ["revoke", "remove"])
def test_a_user_who_loses_access_loses_their_interpreters(backend_lab, how):
    user, bystander = backend_lab.user(how), backend_lab.user("bystander")
    admin = backend_lab.user("root", ["admin"])
    python(bystander, "kept = 5")
    idle = BackgroundProcess().start(backend_lab.user(how, session="other"))
    busy = BackgroundProcess()
    with ThreadPoolExecutor() as threads:
        running = threads.submit(user.raw, "run_python", code=f"{busy.code}.wait()")
        eventually(busy.alive)
        if how == "revoke":
            admin.http.post("/v1/admin/tokens/revoke", json={"user": how}).raise_for_status()
        else:
            admin.http.delete(f"/v1/admin/users/{how}").raise_for_status()
        assert running.result().structured_content["error"]["code"] == "cancelled"
    idle.wait_for_end()
    busy.wait_for_end()
    assert python(bystander, "kept")["value"] == "5"
    assert python(backend_lab.user(how), "'subprocess' in dir()")["value"] == "False"


@pytest.mark.heavy
def test_revoking_a_user_ends_their_submitted_command(backend_lab):
    user, admin = backend_lab.user("submitter"), backend_lab.user("root", ["admin"])
    job = user.call("job_submit", command="echo began; sleep 600")["job_id"]
    eventually(lambda: "began" in user.call("job_status", job_id=job).get("log_tail", ""), 60)
    admin.http.post("/v1/admin/tokens/revoke", json={"user": "submitter"}).raise_for_status()
    assert backend_lab.user("submitter").wait(job)["error"]["code"] == "cancelled"


def test_no_process_outlives_a_server_that_is_killed(backend_lab):
    user = backend_lab.user("killed")
    background = BackgroundProcess().start(user)
    backend_lab.servers()["sandbox"].kill()
    background.wait_for_end()
    # Other tests go on with this lab.
    assert eventually(lambda: not user.raw("run_python", code="1").is_error, 120)


READERS_CODE = """
from labrack import tools, ToolError
tools.table_query(sql="select x * 2 as y from a", paths=["a.csv"], save_as="b.csv")
try:
    tools.file_write(path="a.csv", content="lost")
except ToolError as error:
    print(error.code)
open("/own/b.csv").read().split()
"""


@pytest.mark.heavy
def test_a_readers_code_calls_tools_as_the_reader(backend_lab):
    owner, reader = (
        backend_lab.user("lender"),
        backend_lab.user("looker", session="@lender/default"),
    )
    owner.call("file_write", path="a.csv", content="x\n21\n")
    owner.call("session_share", member="user:looker", role="reader")
    reply = python(reader, READERS_CODE)
    assert (reply["stdout"], reply["value"]) == ("forbidden\n", "['y', '42']")
    assert reply["files"] == ["/own/b.csv"]
    assert not owner.raw("file_read", path="a.csv").is_error
    assert owner.fails("file_read", path="b.csv").code == "not_found"
