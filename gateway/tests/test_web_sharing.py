"""Shared sessions on the page and by the routes, for each role."""

import io
import socket
import zipfile
from datetime import UTC, datetime
from types import SimpleNamespace

import httpx2
import pytest
from gateway_rig import error_of

from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.testing import eventually
from labrack_shared.workspace.workspaces import Workspaces

pytestmark = pytest.mark.xdist_group("web-sharing")
MARKUP = '<i id="theirs">&amp; µ'


@pytest.fixture(scope="module")
def gateway(module_rig):
    return module_rig.gateway(servers=module_rig.built_in())


@pytest.fixture(scope="module")
def users(gateway):
    return SimpleNamespace(**{name: gateway.user(name) for name in ("olga", "will", "rita")})


@pytest.fixture
def shared(users, request):
    """The address of a session of olga's, which will may write and rita may read."""
    name = request.node.name[5:45]
    users.olga.call("session_share", member="user:will", role="writer", session=name)
    return users.olga.call("session_share", member="user:rita", role="reader", session=name)[
        "address"
    ]


def buttons(page):
    return set(page.texts("//main//button | //main//a[contains(@class, 'button')]"))


def test_members_see_the_files_and_only_the_buttons_of_their_role(users, shared, visit, gateway):
    for user, path, content in ((users.olga, "a.txt", "one"), (users.will, "a.txt", "two")):
        user.call("file_write", path=path, content=content, session=shared)
    users.will.call("upper", path="a.txt", target="gone.txt", session=shared)
    users.will.call("file_delete", path="gone.txt", session=shared)
    rita, will, olga = visit("rita"), visit("will"), visit("olga")
    assert "Shared by olga. You are a reader." in rita.follow("Files").follow(shared).text
    assert rita.follow("Show deleted files").rows()[0][0] == "gone.txt"
    assert rita.open("/files", session=shared).follow("a.txt").texts("//pre")[0] == "two"
    assert "file_write in step 2, by will" in rita.texts("//ol")[0]
    assert rita.http.get(rita.link("Download", "replaced")).text == "one"
    for route, path, for_writers in (
        ("/files", "", {"Delete"}),
        ("/files", "a.txt", {"Delete", "Restore"}),
        ("/files/deleted", "", {"Restore"}),
    ):
        of = [buttons(each.open(route, session=shared, path=path)) for each in (rita, will, olga)]
        assert of[1] - of[0] == for_writers
        assert of[2] - of[1] == {"Delete for good"}
    assert "Drop files" in will.open("/files", session=shared).text
    assert "Drop files" not in rita.open("/files", session=shared).text
    assert will.follow("Show deleted files").press("Restore").texts("//pre")[0] == "TWO"
    results = Caller(LOCAL_ISSUER, "rita", session_id=f"results of {shared}").mcp_session_id
    assert not (gateway.data_dir / "sessions" / results).exists()


def test_what_a_role_may_not_do_is_refused_and_audited_as_denied(users, shared, visit, gateway):
    users.olga.call("file_write", path="a.txt", content="kept", session=shared)
    refused = {
        "rita": ("/files/delete", "/files/restore", "/sessions/describe"),
        "will": ("/files/purge", "/sessions/purge", "/sessions/close", "/sessions/share"),
        "sid": ("/files/delete", "/sessions/export", "/sessions/restore"),
    }
    query = {"session": shared, "path": "a.txt", "delete_files": True, "deleted": "0.none"}
    for name, routes in refused.items():
        user = visit(name)
        for route in routes:
            before = len(gateway.audit())
            assert user.post(route, **query).status == (404 if name == "sid" else 403), route
            assert [(r["user"], r["outcome"]) for r in gateway.audit()[before:]] == [
                (name, "denied")
            ]
    there = {"x-session-id": shared}
    assert users.rita.http.put("/v1/files/a.txt", headers=there).status_code == 403
    assert gateway.audit()[-1]["outcome"] == "denied"
    assert users.rita.http.get("/v1/files/a.txt", headers=there).text == "kept"


def test_a_readers_export_and_results_are_their_own(users, shared, visit):
    users.olga.call("file_write", path="a.txt", content="abc", session=shared)
    rita = visit("rita").open("/files", session=shared)
    assert rita.follow("Your results").rows() == []
    rita.open("/files", session=shared).press("Export as RO-Crate")
    assert rita.texts("//nav[@class='crumbs']/a") == ["Sessions", shared, "Your results"]
    path, export = rita.texts("//pre")[0], rita.http.get(rita.link("Download")).content
    assert zipfile.ZipFile(io.BytesIO(export)).read("files/a.txt") == b"abc"
    for url in (f"/v1/files/{path}", f"/v1/files{path}"):
        assert users.rita.http.get(url, headers={"x-session-id": shared}).content == export
    assert [row[0] for row in visit("olga").open("/files", session=shared).rows()] == ["a.txt"]
    assert buttons(rita.follow("Your results")) == {"Show deleted files", "Copy", "Download"}
    rita.follow(f"results of {shared}").press("Delete")
    rita.open("/files", session=shared, path="/own").follow("Show deleted files")
    assert rita.http.get(rita.follow(path[5:]).link("Download")).content == export


def test_the_history_of_a_readers_result_leads_to_the_shared_file(users, shared, visit):
    users.olga.call("file_write", path="a.txt", content="abc", session=shared)
    users.rita.call("file_copy", path="a.txt", to="/own/b.txt", session=shared)
    rita = visit("rita").open("/files", session=shared, path="/own/b.txt")
    assert rita.follow("/own/b.txt").follow("a.txt").texts("//nav[@class='crumbs']/a")[1] == shared
    rita.open("/files", session=f"results of {shared}", path="b.txt")
    assert rita.follow(f"/sessions/{shared.replace('/', ':')}/a.txt").texts("//h1") == ["a.txt"]


def test_the_owner_manages_members_and_a_mistake_keeps_what_was_typed(gateway, users, visit):
    visit(MARKUP, ["scientists", "plants"])
    users.olga.call("file_write", path="a.txt", content="", session="team")
    olga = visit("olga").follow("Files").follow("Share", "team")
    suggested = olga.page.xpath("//datalist/option/@value")
    assert {f"user:{MARKUP}", "user:will", "group:plants"} <= set(suggested)
    assert "user:olga" not in suggested
    olga.press("Share", member="user:Will", role="writer")
    assert olga.status == 400
    assert olga.page.xpath("//input[@aria-invalid]/@value") == ["user:Will"]
    assert olga.texts("//option[@selected]") == ["writer"]
    assert "Did you mean “will”?" in olga.texts("//*[@role='alert']")[0]
    olga.press("Share", member="will").press("Share", member=f"user:{MARKUP}")
    assert [row[:2] for row in olga.rows()] == [
        ["user:olga", "owner"],
        ["user:will", "writer"],
        [f"user:{MARKUP}", "reader"],
    ]
    assert olga.texts("//pre") == ["@olga/team"]

    will = visit("will").open("/sessions/members", session="@olga/team")
    assert buttons(will) == {"Save", "Copy"}
    will.press("Save", description="x" * 501)
    assert will.page.xpath("//input[@aria-invalid]/@value") == ["x" * 501]
    will.press("Save", description=MARKUP)
    row, description = will.follow("Files").rows()[:2]
    assert row[:4] == ["@olga/team", "olga", "writer", f"user:will, user:{MARKUP}"]
    assert description == [MARKUP]
    assert not will.page.xpath("//i") + olga.page.xpath("//i")
    olga.press("Make reader", "user:will")
    assert buttons(will.open("/sessions/members", session="@olga/team")) == {"Copy"}
    olga.press("Take back", "user:will")
    assert will.open("/files", session="@olga/team").status == 404
    assert "@olga/team" not in will.open("/sessions").text


def test_members_follow_each_others_jobs_and_a_writer_cancels_them(users, shared, visit):
    job_id = users.olga.call("start", session=shared.partition("/")[2])["job_id"]
    rita, will = visit("rita").follow("Jobs"), visit("will").follow("Jobs")
    assert rita.rows()[0][:2] == [f"start {job_id}", f"{shared} by olga"]
    assert buttons(rita) == buttons(rita.follow("start")) == set()
    assert rita.post("/jobs/cancel", session=shared, job=job_id).status == 403
    assert will.press("Cancel").texts("//h1") == ["start cancelled"]


def test_an_upload_that_has_stalled_stops_when_its_share_ends(users, shared, gateway):
    head = (
        "PUT /v1/files/late.txt HTTP/1.1\r\nHost: labrack\r\nContent-Length: 10\r\n"
        f"Authorization: Bearer {gateway.token('will')}\r\nX-Session-Id: {shared}\r\n\r\n"
    )
    session = Caller(LOCAL_ISSUER, "olga", session_id=shared.partition("/")[2]).mcp_session_id
    staging = gateway.data_dir / "sessions" / session / "staging"
    link = users.will.call("file_upload_link", path="late.txt", session=shared)["url"]
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=60) as upload:
        upload.sendall(f"{head}half".encode())
        eventually(lambda: list(staging.iterdir()))
        reply = users.olga.call("session_share", member="user:will", role="reader", session=shared)
        assert ("still_stopping" in reply, list(staging.iterdir())) == (False, [])
        assert upload.recv(12) == b"HTTP/1.1 403"
    assert error_of(gateway.http().put(link))[2] == "This link ended with its maker's share."
    assert gateway.audit()[-1]["outcome"] == "denied"
    assert users.olga.call("file_list", session=shared)["entries"] == []


def test_an_upload_stops_when_its_user_is_revoked(users, shared, gateway):
    gateway.user("ulla")
    users.olga.call("session_share", member="user:ulla", role="writer", session=shared)

    def body():
        yield b"half"
        eventually(lambda: list(gateway.data_dir.glob("sessions/*/staging/*")))
        gateway.admin.post("/v1/admin/tokens/revoke", json={"user": "ulla"}).raise_for_status()
        yield b"more"

    http = gateway.http(gateway.token("ulla"))
    assert http.put("/v1/files/a", content=body(), headers={"x-session-id": shared}).is_error
    assert users.olga.call("file_list", session=shared)["entries"] == []


def test_a_download_stops_when_its_share_ends(users, shared, gateway):
    headers, size = {"x-session-id": shared}, 60_000_000
    gateway.http(gateway.token("olga")).put("/v1/files/a", content=bytes(size), headers=headers)
    with gateway.http(gateway.token("rita")).stream("GET", "/v1/files/a", headers=headers) as reply:
        next(chunks := reply.iter_raw())
        users.olga.call("session_share", member="user:rita", role="none", session=shared)
        with pytest.raises(httpx2.TransportError):
            list(chunks)


def test_a_history_links_another_sessions_file_only_for_those_who_can_open_it(users, shared, visit):
    users.will.call("file_write", path="raw.txt", content="abc", session="private")
    users.will.call("upper", path="raw.txt", target="b.txt", session="private")
    users.will.call("file_copy", path="b.txt", to="b.txt", to_session=shared, session="private")
    users.olga.call("file_write", path="raw.txt", content="hers", session="private")
    raw = "/sessions/@will:private/raw.txt"
    will = visit("will").open("/files", session=shared, path="b.txt")
    assert "by will in the session @will/private" in will.text
    assert will.follow(raw).texts("//pre")[0] == "abc"
    users.will.call("file_delete", path="raw.txt", session="private")
    assert f"{raw} (deleted since)" in will.open("/files", session=shared, path="b.txt").text
    olga = visit("olga").open("/files", session=shared, path="b.txt")
    assert raw in olga.texts("//dd/div[not(a)]")
    assert "since" not in olga.text


def test_the_owners_of_sessions_from_before_an_upgrade_can_be_made_members(rig):
    workspaces = Workspaces(rig.settings())
    for subject in ("id-1", "id-2"):
        workspaces.open(Caller("https://idp.example", subject), "write")
    (rig.data_dir / "audit").mkdir()
    (rig.data_dir / f"audit/{datetime.now(UTC).date()}.jsonl").write_text(
        f'{{"user_id": "{Caller("https://idp.example", "id-1").user_id}", "user": "Ada", '
        '"action": "tools/call", "target": "file_list", "outcome": "ok", "ms": 1}\n'
    )
    rig.gateway(ready=False, servers={"toy": rig.dead_url()})
    eventually(lambda: [person.name for person in workspaces.people.all()] == ["Ada", "id-2"])
    assert workspaces.people.find("Ada").subject == "id-1"


def test_a_group_that_only_a_rule_names_is_not_told_to_users(gateway, users, visit):
    gateway.allow("trial_*", "merger-talks")
    olga = visit("olga").open("/sessions/members")
    assert "group:scientists" in olga.response.text and "merger" not in olga.response.text
    for typed in ("merger-talk", "group:merger-talk"):
        assert "merger-talks" not in olga.press("Share", member=typed).response.text
    assert "has seen no group" in olga.press("Share", member="group:merger-talks").text


def test_an_unknown_group_is_questioned_and_can_be_confirmed(gateway, users, visit):
    users.olga.call("file_write", path="a.txt", content="", session="course")
    olga = visit("olga").open("/sessions/members", session="course")
    olga.press("Share", member="group:Scientists")
    assert "Did you mean “scientists”?" in olga.texts("//*[@id='mistake']")[0]
    olga.press("Share", member="group:interns", confirmed="Scientists")
    assert len(olga.rows()) == 1
    olga.press("Share", confirmed="interns").press("Share", member="scientists")
    assert [row[0] for row in olga.rows()[1:]] == ["group:interns", "group:scientists"]
    olga.press("Take back", "group:scientists")
    assert "taken back from the group “scientists”" in olga.text
    intern = visit("ines", ["scientists", "interns"])
    assert intern.open("/files", session="@olga/course").status == 200
    olga.press("Share", member="nobody at all")
    assert "They must have logged in once." in olga.text
    assert not olga.page.xpath("//input[@name='confirmed']")
