"""Deleting for good by the routes and the commands, and what is then left on the disk."""

import io
import re

import pytest
from cyclopts import App
from gateway_rig import error_of

from labrack_cli.commands.admin import admin
from labrack_cli.commands.purge import purge
from labrack_shared.errors import InvalidInput
from labrack_shared.testing import eventually

pytestmark = pytest.mark.xdist_group("gateway-purge")
FILES, SESSION = "/v1/purge/files", "/v1/purge/session"


@pytest.fixture(scope="module")
def gateway(module_rig):
    return module_rig.gateway(servers=module_rig.built_in())


def is_stored(gateway, content):
    files = (path for path in gateway.data_dir.rglob("*") if path.is_file())
    return any(content in path.read_bytes() for path in files)


def run(gateway, name, *words, command=App(default_command=purge)):  # noqa: B008
    token = gateway.token(name, ["scientists", "admin"])
    command([*words, "--url", gateway.url, "--token", token], result_action="return_value")


def test_purging_a_folder_leaves_none_of_it_and_all_else(gateway):
    alice, bob = gateway.user("alice"), gateway.user("bob")
    for path in ("d/a", "d/gone", "dd"):
        for age in ("old", "new"):
            alice.put(path, f"{age} {path} of alice")
    bob.put("d/a", "bob's")
    assert "file_restore" in alice.http.delete("/v1/files/d/gone").json()["undo"]
    reply = alice.http.post(FILES, json={"path": "d/", "versions_only": True}).json()
    assert reply == {"path": "d", "deleted": False, "versions": 3}
    assert alice.get("d/a") == b"new d/a of alice"
    assert not is_stored(gateway, b"old d/a of") and not is_stored(gateway, b"d/gone of")
    assert alice.http.post(FILES, json={"path": "d"}).json()["deleted"]
    assert not is_stored(gateway, b"d/a of")
    assert is_stored(gateway, b"old dd of") and bob.get("d/a") == b"bob's"
    purges = [(r["user"], r["outcome"]) for r in gateway.audit() if r["action"] == "files/purge"]
    assert purges[-2:] == [("alice", "ok")] * 2


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        (FILES, {"path": "mistyped"}, 404),
        (FILES, {"path": ""}, 400),
        (FILES, {"path": "../a"}, 400),
        (FILES, {"path": "a", "version_only": True}, 400),
        (SESSION, {}, 400),
        (SESSION, {"session_id": " "}, 400),
        (SESSION, {"session_id": "mistyped"}, 404),
        (SESSION, {"session_id": "default", "deleted": True}, 404),
    ],
)
def test_a_mistake_purges_nothing(gateway, route, body, status):
    http = gateway.http(gateway.token("carol"))
    for content in (b"old", b"new"):
        http.put("/v1/files/a", content=content).raise_for_status()
    assert http.post(route, json=body).status_code == status
    assert http.get("/v1/files/a").content == b"new"
    assert http.get("/files/version?path=a&version=1").content == b"old"


def test_no_worker_link_or_tool_purges(gateway):
    dave = gateway.user("dave")
    dave.put("a", b"kept")
    worker = dave.http.post("/v1/sessions").json()["worker_token"]
    link = dave.call("file_upload_link", path="a")["url"].rpartition("/")[2]
    for route, body in ((FILES, {"path": "a"}), (SESSION, {"session_id": "default"})):
        assert error_of(gateway.http(worker).post(route, json=body))[1] == "forbidden"
        assert error_of(gateway.http(link).post(route, json=body))[1] == "unauthenticated"
    assert [name for name in dave.tools() if "purge" in name] == []
    assert dave.get("a") == b"kept"


def test_purging_a_session_ends_its_job_and_spares_the_others(gateway):
    erin = gateway.user("erin")
    for content in ("erin's first", "erin's second"):
        erin.call("file_write", path="a", content=content, session="night")
    erin.put("a", b"other")
    job = {"job_id": erin.call("start", session="night")["job_id"], "session": "night"}
    eventually(lambda: erin.call("job_status", **job)["state"] == "running")
    reply = erin.http.post(SESSION, json={"session_id": "night"}).json()
    assert reply == {
        "session_id": "night",
        "sessions": 1,
        "cancelled_jobs": 1,
        "deleted_sessions_left": 0,
    }
    listed = erin.call("session_list")
    assert [session["session_id"] for session in listed["sessions"]] == ["default"]
    assert "deleted_sessions" not in listed and not is_stored(gateway, b"erin's")


def test_the_command_purges_each_kind_and_nothing_unasked(gateway, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    finn = gateway.user("finn")
    for deletes in (True, True, False):
        for content in ("finn's old", "finn's new"):
            finn.call("file_write", path="a", content=content, session="s")
        finn.call("session_close", delete_files=deletes, session="s")
    for words, cause in [
        (["a", "--session=s"], "no terminal"),
        (["--whole-session", "--session=s"], "no terminal"),
        (["--yes", "--session=s"], "Say what"),
        (["a", "--whole-session", "--yes", "--session=s"], "Say what"),
        (["--whole-session", "--versions-only", "--yes", "--session=s"], "needs a PATH"),
        (["--whole-session", "--yes"], "Name the session"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            run(gateway, "finn", *words)
    run(gateway, "finn", "--deleted-session", "--session=s", "--yes")
    run(gateway, "finn", ".", "--versions-only", "--session=s", "--yes")
    assert finn.call("file_read", path="a", session="s")["content"] == "finn's new"
    run(gateway, "finn", "--whole-session", "--session=s", "--yes")
    assert capsys.readouterr().out.splitlines() == [
        "Purged every deleted session named 's'. Sessions: 2.",
        "Purged 1 earlier version of '.'.",
        "Purged the session 's'. Jobs cancelled: 0.",
    ]
    assert not is_stored(gateway, b"finn's")


def test_purging_a_session_says_that_deleted_ones_of_its_name_stay(gateway, capsys):
    gil = gateway.user("gil")
    gil.call("file_write", path="a", content="1", session="s")
    gil.call("session_close", delete_files=True, session="s")
    gil.call("file_write", path="b", content="2", session="s")
    run(gateway, "gil", "--whole-session", "--session=s", "--yes")
    assert "Deleted sessions of that name are still kept: 1." in capsys.readouterr().out


def test_a_user_with_only_a_deleted_session_is_listed_and_removed(gateway, capsys):
    for name in ("gail", "hugo"):
        user = gateway.user(name)
        for age in ("old", "new"):
            user.put("a", f"{name}'s {age}")
        user.call("session_close", delete_files=True)
    run(gateway, "root", "users", command=admin)
    assert re.search(r"gail +0 +0 B +1 +[1-9]", capsys.readouterr().out)
    run(gateway, "root", "remove-user", "gail", "--yes", command=admin)
    listed = {
        person["name"]: person for person in gateway.admin.get("/v1/admin/users").json()["users"]
    }
    assert "gail" not in listed and listed["hugo"]["subject"] == "hugo"
    assert not is_stored(gateway, b"gail's") and is_stored(gateway, b"hugo's old")
