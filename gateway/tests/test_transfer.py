"""Passing a leaver's sessions on, and removing a user who shares or is shared with."""

import io
import itertools
import os
import re
import zipfile

import anyio
import psutil
import pytest
from gateway_rig import Rig

from labrack_cli.commands.admin import admin
from labrack_shared import Caller, Conflict, LabrackError, Settings
from labrack_shared.identity import LOCAL_ISSUER
from labrack_shared.testing import eventually
from labrack_shared.workspace import deleting
from labrack_shared.workspace.transfer import Transfer
from labrack_shared.workspace.workspaces import Workspaces


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("transfer")) as rig:
        yield rig.gateway(servers=rig.built_in())


def run(gateway, *words):
    token = gateway.token("root", ["admin"])
    admin([*words, "--url", gateway.url, "--token", token], result_action="return_value")


def sessions_of(user):
    return {row["session_id"]: row for row in user.call("session_list")["sessions"]}


def write(user, session, path, *contents):
    for content in contents:
        user.call("file_write", path=path, content=content, session=session)


def read(user, session, path):
    return user.call("file_read", path=path, session=session)["content"]


def started_job(user, session):
    job_id = user.call("start", session=session)["job_id"]
    progress = eventually(lambda: user.call("job_status", job_id=job_id).get("progress"), 120)
    return job_id, progress["pids"][0]


def test_sessions_arrive_whole_and_members_follow(gateway, capsys):
    ann, ben, cat = map(gateway.user, ("ann", "ben", "cat"))
    write(ann, "rnaseq", "a.txt", "first", "second")
    write(ann, "rnaseq", "gone.txt", "deleted")
    ann.call("file_delete", path="gone.txt", session="rnaseq")
    ann.call("upper", path="a.txt", target="b.txt", session="rnaseq")
    ann.call("session_describe", description="Synthetic counts", session="rnaseq")
    for member in ("user:ben", "user:cat"):
        ann.call("session_share", member=member, role="reader", session="rnaseq")
    write(ann, "default", "notes.txt", "ann's")
    write(ann, "old", "x.txt", "older", "old")
    ann.call("session_close", delete_files=True, session="old")
    write(ben, "rnaseq", "a.txt", "ben's")
    history = ann.call("file_read", path="b.txt", history=True, session="rnaseq")
    link = ann.call("file_download_link", path="a.txt", session="rnaseq")["url"]
    worker = ann.http.post("/v1/sessions", json={"session_id": "rnaseq"}).json()["worker_token"]

    run(gateway, "transfer", "ann", "ben")
    assert re.search(r"rnaseq +rnaseq-from-ann +@ben/rnaseq-from-ann", capsys.readouterr().out)

    new, listed = "rnaseq-from-ann", sessions_of(ben)
    assert listed.keys() == {"rnaseq", new, "default-from-ann"}
    assert listed[new]["description"] == "Synthetic counts"
    assert "user:cat" in str(listed[new]["members"]) and "ben" not in str(listed[new]["members"])
    assert (read(ben, "rnaseq", "a.txt"), read(ben, new, "a.txt")) == ("ben's", "second")
    assert ben.call("file_read", path="b.txt", history=True, session=new) == history
    assert sessions_of(cat).keys() == {f"@ben/{new}"}
    assert read(cat, f"@ben/{new}", "b.txt") == "SECOND"
    assert cat.fails("file_list", session="@ann/rnaseq").code == "not_found"
    assert sessions_of(ann) == {}
    assert ann.fails("file_list", session=f"@ben/{new}").code == "not_found"
    assert gateway.http().get(f"/v1/links/{link.rpartition('/')[2]}").status_code == 403
    assert gateway.http(worker).put("/v1/files/late.txt", content=b"").status_code == 401
    record = next(r for r in gateway.audit() if r["action"] == "admin/transfer")
    assert (record["user"], record["target"], record["outcome"]) == ("root", "ann to ben", "ok")

    run(gateway, "remove-user", "ann", "--yes")
    for path, content in (("a.txt", "first"), ("gone.txt", "deleted")):
        ben.call("file_restore", path=path, session=new)
        assert read(ben, new, path) == content
    ben.call("session_restore", session="old")
    ben.call("file_restore", path="x.txt", session="old")
    assert read(ben, "old", "x.txt") == "older"


@pytest.mark.heavy
def test_work_is_stopped_first_and_its_records_serve_the_recipient(gateway, capsys):
    dan, eve = gateway.user("dan"), gateway.user("eve")
    write(dan, "screen", "a.txt", "data")
    write(dan, "kept", "a.txt", "stays")
    done = dan.call("start", mode="quick", session="screen")["job_id"]
    assert dan.wait(done)["state"] == "succeeded"
    running, pid = started_job(dan, "screen")
    run(gateway, "transfer", "dan", "eve", "--session", "screen")
    assert "Jobs cancelled: 1" in capsys.readouterr().out and not psutil.pid_exists(pid)
    jobs = eve.call("job_list", session="screen")["jobs"]
    assert [(job["job_id"], job["state"], job["user"]) for job in jobs] == [
        (running, "cancelled", "dan"),
        (done, "succeeded", "dan"),
    ]
    assert eve.call("job_status", job_id=done)["result"]["length"] == 6
    assert dan.fails("job_status", job_id=done).code == "not_found"
    assert sessions_of(dan).keys() == {"kept"}
    path = eve.result("session_export", session="screen")["path"]
    export = eve.http.get(f"/v1/files/{path}", headers={"x-session-id": "screen"}).content
    assert any(name.endswith("a.txt") for name in zipfile.ZipFile(io.BytesIO(export)).namelist())
    eventually(
        lambda: any(
            r.get("job_id") == running and r["outcome"] == "cancelled" for r in gateway.audit()
        )
    )
    worker = dan.http.post("/v1/sessions", json={"session_id": "screen"}).json()["worker_token"]
    assert gateway.http(worker).put("/v1/files/new.txt", content=b"").is_success


def test_a_file_that_was_moved_between_sessions_can_still_be_restored(gateway):
    lea, max_ = gateway.user("lea"), gateway.user("max")
    for session, other in (("going", "staying"), ("staying", "going")):
        write(lea, session, f"{session}.txt", f"from {session}")
        moving = {"path": f"{session}.txt", "to_session": other, "move": True}
        lea.call("file_copy", **moving, session=session)
    run(gateway, "transfer", "lea", "max", "--session", "going")
    write(lea, "staying", "going.txt", "changed since")
    for user, session in ((max_, "going"), (lea, "staying")):
        user.call("file_restore", path=f"{session}.txt", session=session)
        assert read(user, session, f"{session}.txt") == f"from {session}"


def test_a_mistake_is_refused(gateway):
    fay = gateway.user("fay")
    gateway.user("gus")
    write(fay, "rnaseq", "a.txt", "kept")

    def refusal(user, **body):
        response = gateway.admin.post(f"/v1/admin/users/{user}/transfer", json=body)
        return response.status_code, response.json()["error"]["next_step"]

    assert refusal("fay", to="Gus") == (404, "Did you mean 'gus'?")
    assert refusal("fay", to="gus", session="RNAseq") == (404, "Did you mean 'rnaseq'?")
    assert refusal("nobody", to="gus")[0] == 404
    for body in ({"to": "fay"}, {"to": "gus", "session": " "}, {"to": "gus", "sesion": "a"}):
        assert refusal("fay", **body)[0] in (400, 422)
    assert fay.http.post("/v1/admin/users/fay/transfer", json={"to": "gus"}).status_code == 403
    assert read(fay, "rnaseq", "a.txt") == "kept"


def test_shared_sessions_are_not_removed_unasked_and_a_namesake_inherits_nothing(gateway, capsys):
    hal, ida = gateway.user("hal"), gateway.user("ida")
    write(hal, "hals", "a.txt", "hal's")
    write(ida, "idas", "a.txt", "ida's")
    hal.call("session_share", member="user:ida", role="writer", session="hals")
    ida.call("session_share", member="user:hal", role="writer", session="idas")
    run(gateway, "users")
    assert re.search(r"hal +1 .* 1 +[0-9a-f]{8}", capsys.readouterr().out)
    with pytest.raises(LabrackError, match=r"admin transfer.*--delete-shared"):
        run(gateway, "remove-user", "hal", "--yes")
    assert read(hal, "hals", "a.txt") == "hal's"

    run(gateway, "remove-user", "hal", "--yes", "--delete-shared")
    namesake = gateway.user("hal")
    assert namesake.fails("file_list", session="@ida/idas").code == "not_found"
    write(namesake, "hals", "a.txt", "another's")
    assert ida.fails("file_list", session="@hal/hals").code == "not_found"
    assert "members" not in sessions_of(ida)["idas"]


@pytest.mark.heavy
def test_a_removed_members_job_in_anothers_session_has_ended(gateway):
    jon, kim = gateway.user("jon"), gateway.user("kim", ["scientists", "imaging"])
    write(jon, "cells", "a.txt", "jon's")
    jon.call("session_share", member="group:imaging", role="writer", session="cells")
    job_id, pid = started_job(kim, "@jon/cells")
    assert gateway.admin.delete("/v1/admin/users/kim").json()["cancelled_jobs"] == 1
    assert not psutil.pid_exists(pid)
    assert jon.call("job_status", job_id=job_id)["state"] == "cancelled"


def person(name, session="s"):
    return Caller(LOCAL_ISSUER, name, name, session_id=session)


def stocked(folder, **settings):
    """ann has a shared session and a deleted one, each with an earlier version. ben has `s` too."""
    workspaces = Workspaces(Settings(data_dir=folder, **settings))
    for name in ("ann", "ben", "cat"):
        workspaces.people.note(person(name))
    for caller in (person("ann"), person("ann", "old"), person("ben")):
        for age in ("earlier", "present"):
            workspace = workspaces.open(caller, "write", tool="file_write")
            workspace.files.save("a", f"{caller.name} {caller.session_id} {age}")
            workspace.step.finish()
    ann = person("ann")
    shared = workspaces.open(ann, "read").session
    workspaces.sharing.set(shared, ann, f"user:{person('cat').user_id}", "reader")
    deleting.delete_session(workspaces, workspaces.open(person("ann", "old"), "read").session)
    return workspaces


def transfer(workspaces):
    passing = Transfer(workspaces, person("ann").user_id, "ann", workspaces.people.find("ben"))
    return anyio.run(passing.run, None, lambda _: anyio.sleep(0))


def holdings(workspaces, name):
    """Each session's file and its earlier version, by the session's name."""
    user_id = person(name).user_id
    deleted = (each.session for each in workspaces.deleted_sessions_of(user_id))
    found = {}
    for session in (*workspaces.sessions_of(user_id), *deleted):
        (earlier,) = session.changes.kept_since(0)
        with session.files.open("a") as present, session.store.open(earlier) as kept:
            found[session.name] = present.read().decode(), kept.read().decode()
    return found


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"sessions": {"max_per_user": 1}}, "sessions.max_per_user"),
        ({"files": {"quota": 1000}}, "files.quota"),
        ({"versions": {"allowance": 20_000}}, "versions.allowance"),
    ],
)
def test_it_is_refused_whole_if_the_recipient_has_no_room(tmp_path, settings, named):
    workspaces = stocked(tmp_path)
    before = holdings(workspaces, "ann"), holdings(workspaces, "ben")
    with pytest.raises(LabrackError, match=named):
        transfer(Workspaces(Settings(data_dir=tmp_path, **settings)))
    assert (holdings(workspaces, "ann"), holdings(workspaces, "ben")) == before
    workspaces.open(person("ann"), "write").files.save("b", "still hers")


class Crash(BaseException):
    """Like the end of the process, it is caught by no handler."""


@pytest.mark.heavy
def test_a_crash_at_any_point_loses_nothing_and_a_second_run_finishes(tmp_path, monkeypatch):
    for point in itertools.count():
        workspaces, changes = stocked(tmp_path / str(point)), itertools.count()

        def crashing(change, point=point, changes=changes):
            def until_the_point(*arguments, **options):
                if next(changes) >= point:
                    raise Crash
                return change(*arguments, **options)

            return until_the_point

        with monkeypatch.context() as patch:
            for name in ("rename", "replace", "link", "unlink", "mkdir", "utime"):
                patch.setattr(os, name, crashing(getattr(os, name)))
            try:
                transfer(workspaces)
                break
            except Crash:
                pass
        for name in ("ann", "ben"):  # Housekeeping goes on meanwhile, and so do calls.
            with (retention := workspaces.retention_of(person(name).user_id)).store.locked():
                retention.sweep()
        for caller in (person("ann"), person("ben", "s-from-ann")):
            try:
                workspace = workspaces.open(caller, "work")
                assert workspace.session.exists == workspace.files.exists("a")
            except Conflict as refusal:
                assert "being passed" in refusal.message
        transfer(workspaces)
        assert holdings(workspaces, "ann") == {}
        assert holdings(workspaces, "ben") == {
            "s": ("ben s present", "ben s earlier"),
            "s-from-ann": ("ann s present", "ann s earlier"),
            "old": ("ann old present", "ann old earlier"),
        }
        assert [each.name for each in workspaces.visible_to(person("cat"))] == ["@ben/s-from-ann"]
        workspaces.open(person("ben", "s-from-ann"), "write").files.save("b", "his now")
    assert point > 30
