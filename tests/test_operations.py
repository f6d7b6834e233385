"""What the pages of docs/hosting tell an operator to do."""

import re
import subprocess
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from gateway_rig import Rig, error_of
from test_authentication import ProviderDouble
from test_stores import RedisServer
from test_upstream_oauth import Notebook, authority, connect, link_for  # noqa: F401 - a fixture
from toy_upstream import Toy

from labrack_cli.commands.admin import admin
from labrack_shared.errors import InvalidInput
from labrack_shared.settings.parts import describe_settings
from labrack_shared.testing import eventually

PAGES = Path(__file__).parent.parent / "docs/hosting"
SETTINGS = dict(describe_settings())


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as running:
        yield running


def section(page, heading):
    return (PAGES / page).read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def started_job(user):
    """A job that is running until the file `go` exists, and its process."""
    job_id = user.call("start")["job_id"]
    progress = eventually(lambda: user.call("job_status", job_id=job_id).get("progress"), 120)
    return job_id, psutil.Process(progress["pids"][0])


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def copy_by_the_manual(old, new):
    """Back up the folder `data` in `old`, and restore it in `new`."""
    commands = section("backup.md", "Without containers")
    backup, restore = re.findall(r"```sh\n(.*?)```", commands, re.S)
    subprocess.run(["sh", "-ec", backup], cwd=old, check=True)
    assert (old / "data.tar.gz").stat().st_mode & 0o077 == 0
    (old / "data.tar.gz").rename(new / "data.tar.gz")
    subprocess.run(["sh", "-ec", restore], cwd=new, check=True)


def test_a_backup_restores_to_another_folder(rig, tmp_path_factory):
    upstream = rig.serve(Toy(tools=["echo"]).app()).url
    old = rig.gateway(servers=rig.built_in())
    token, revoked = old.token("alice"), old.token("bob")
    alice = old.user(token=token)
    alice.put("raw/µ plate.csv", b"well,od\nA1,0.5\n")
    history = alice.call("file_read", path="raw/µ plate.csv", history=True)
    finished = alice.call("start", mode="quick")["job_id"]
    running, process = started_job(alice)
    result = alice.wait(finished)["result"]
    old.register("lims", upstream, allowed_groups=["students"])
    old.allow("lims_echo", "scientists")
    old.admin.post("/v1/admin/tokens/revoke", json={"user": "bob"}).raise_for_status()
    old.stop()

    folder = tmp_path_factory.mktemp("restored")
    copy_by_the_manual(rig.folder, folder)
    with Rig(folder) as elsewhere:
        new = elsewhere.gateway(servers=elsewhere.built_in())
        alice = new.user(token=token)
        assert new.audit() == old.audit()
        assert alice.get("raw/µ plate.csv") == b"well,od\nA1,0.5\n"
        assert alice.call("file_read", path="raw/µ plate.csv", history=True) == history
        assert alice.wait(finished)["result"] == result
        assert alice.call("lims_echo")["tool"] == "echo"
        assert new.http(revoked).get("/v1/files/a").status_code == 401
        assert alice.wait(running)["state"] == "lost"
    # Trying a restore beside the original must not harm it.
    assert is_alive(process)
    rig.gateway().user(token=token).put("go", b"")
    eventually(lambda: not is_alive(process))


def test_a_backup_of_redis_restores_with_the_data_folders_keys(rig, tmp_path_factory):
    here, there, folder = (tmp_path_factory.mktemp("r") for _ in range(3))
    (here / "data").mkdir()
    original, restored = RedisServer(here / "data"), RedisServer(there / "data")
    original.start()
    try:
        old = rig.gateway(redis_url=original.url)
        old.register("hook", "http://127.0.0.1:9/", type="http", description="Synthetic.")
        token = old.token("alice")
        worker = old.http(token).post("/v1/sessions").json()["worker_token"]
        old.http(token).put("/v1/files/a.txt", content=b"kept").raise_for_status()
        old.stop()
    finally:
        original.kill()
    copy_by_the_manual(here, there)
    copy_by_the_manual(rig.folder, folder)
    restored.start()
    try:
        with Rig(folder) as elsewhere:
            new = elsewhere.gateway(redis_url=restored.url)
            assert new.servers()["hook"]["allowed_groups"] == ["scientists"]
            assert new.http(token).get("/v1/files/a.txt").content == b"kept"
            # The worker's token is still known, though no server runs here to give it tools.
            assert "worker token was not given" in new.http(worker).get("/v1/files/a.txt").text
    finally:
        restored.kill()


def run(gateway, *words):
    token = gateway.token("root", ["admin"])
    admin([*words, "--url", gateway.url, "--token", token], result_action="return_value")


def test_a_removed_user_leaves_nothing_but_audit_records(rig, capsys):
    gateway = rig.gateway(servers=rig.built_in())
    token = gateway.token("alice")
    alice, bob = gateway.user(token=token), gateway.user("bob")
    bob.put("a.txt", b"bob's")
    for session in ("default", "second"):
        alice.call("file_write", path="a.txt", content="unpublished", session=session)
    link = alice.call("file_upload_link", path="late.txt")["url"]
    worker = alice.http.post("/v1/sessions").json()["worker_token"]
    browser = gateway.browser(token)
    _, process = started_job(alice)

    with pytest.raises(InvalidInput, match="Nothing was removed"):
        run(gateway, "remove-user", "alice")
    assert re.search(r"alice +2 ", capsys.readouterr().out)
    assert alice.get("a.txt") == b"unpublished"
    run(gateway, "remove-user", "alice", "--yes")
    assert "Jobs cancelled: 1" in capsys.readouterr().out

    assert not psutil.pid_exists(process.pid)
    for credential in (token, worker):
        assert gateway.http(credential).get("/v1/files/a.txt").status_code == 401
    assert browser.get("/v1/files/a.txt", headers={"accept": "*/*"}).status_code == 401
    assert gateway.http().put(link, content=b"late").status_code == 403
    for folder in ("uploaded_files", "sessions", "users", "open_sessions"):
        assert len(list((rig.data_dir / folder).iterdir())) == 1, folder
    assert bob.get("a.txt") == b"bob's"
    removal = next(r for r in gateway.audit() if r["action"] == "admin/remove_user")
    assert (removal["user"], removal["target"], removal["outcome"]) == ("root", "alice", "ok")
    run(gateway, "users")
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["User", "bob"]
    assert gateway.user("alice").call("file_list")["entries"] == []


def test_a_providers_user_is_removed_by_name_unless_it_means_two(rig):
    provider = ProviderDouble(rig)
    oidc = {"issuer": provider.issuer, "local_tokens": True}
    gateway = rig.gateway(servers=rig.built_in(), oidc=oidc)
    theirs = gateway.user(token=provider.token(iat=int(time.time())))
    local = gateway.user("alice")
    for user in (theirs, local):
        user.call("file_write", path="a.txt", content="kept")
    gateway.admin.put("/v1/files/a.txt", content=b"").raise_for_status()

    def refusal(user):
        return error_of(gateway.admin.delete(f"/v1/admin/users/{user}"))

    assert "means 2 users" in refusal("alice")[2]
    assert refusal("nobody")[0] == refusal("%2E%2E%2Fkeys")[0] == 404
    assert refusal("root")[2] == "You cannot remove yourself."
    assert gateway.admin.delete("/v1/admin/users/u-1").json()["removed"]["name"] == "alice"
    assert theirs.http.get("/v1/files/a.txt").status_code == 401
    assert local.get("a.txt") == b"kept"


@pytest.mark.xdist_group("lab")
def test_a_removed_users_interpreter_ends(lab):
    sandbox = lab.servers()["sandbox"]
    before = set(sandbox.children())
    lab.user("leaver").call("run_python", code="mark = 1")
    (interpreter,) = set(sandbox.children()) - before
    lab.user("operator", ["admin"]).http.delete("/v1/admin/users/leaver").raise_for_status()
    eventually(lambda: not interpreter.is_running())


@pytest.mark.heavy
def test_a_removed_users_connected_accounts_are_forgotten(rig, authority):  # noqa: F811
    gateway = rig.gateway()
    gateway.register("eln", Notebook(rig, authority).url, auth={"mode": "oauth"})
    alice, bob = connect(gateway, "alice"), connect(gateway, "bob")
    assert alice.call("eln_echo")["tool"] == "echo"
    gateway.admin.delete("/v1/admin/users/alice").raise_for_status()
    assert link_for(gateway.user("alice"))
    assert bob.call("eln_echo")["tool"] == "echo"


@pytest.mark.heavy
def test_no_file_is_deleted_while_a_job_cannot_be_stopped(rig):
    with Rig(rig.folder) as server:
        gateway = rig.gateway(servers=server.built_in(), jobs={"stop_seconds": 0.1})
        alice = gateway.user()
        alice.put("a.txt", b"kept")
        _, process = started_job(alice)
    status, _, message = error_of(gateway.admin.delete("/v1/admin/users/alice"))
    assert status == 409 and "Nothing was deleted" in message
    assert list(rig.data_dir.glob("uploaded_files/*/a.txt"))
    rig.built_in()
    eventually(lambda: gateway.admin.delete("/v1/admin/users/alice").is_success)
    assert not psutil.pid_exists(process.pid)
    assert not list(rig.data_dir.glob("uploaded_files/*"))


@pytest.mark.parametrize(("keep_days", "kept"), [(30, [30, 1]), (0, [400, 31, 30, 1])])
def test_old_audit_records_are_deleted(rig, keep_days, kept):
    def file_of(age):
        return rig.data_dir / "audit" / f"{today - timedelta(age)}.jsonl"

    today = datetime.now(UTC).date()
    file_of(0).parent.mkdir(parents=True)
    for age in (400, 31, 30, 1):
        file_of(age).touch()
    (notes := file_of(0).with_name("2001 report.jsonl")).touch()
    rig.gateway(audit={"keep_days": keep_days}).servers()
    eventually(lambda: set(notes.parent.iterdir()) == {notes, *map(file_of, kept)})


def test_every_default_host_is_listed_for_the_firewall():
    urls = [f.default for f in SETTINGS.values() if str(f.default).startswith("https://")]
    hosts = {urlsplit(url).hostname for url in urls}
    assert len(hosts) > 5
    listed = section("network.md", "Outbound hosts")
    assert {host for host in hosts if f"`{host}`" not in listed} == set()
