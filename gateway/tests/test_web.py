"""The page for everyone, without a browser, before a server of toy tools and the common ones."""

import asyncio
import io
import json
import os
import re
import zipfile

import pytest
from denying_rules import RULES
from gateway_rig import as_drawn
from page_reader import folder_of

from labrack_portal.page import MODULES
from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.testing import eventually

pytestmark = pytest.mark.xdist_group("web")
MARKUP = '<i id="theirs">&amp; µ #?%'


@pytest.fixture(scope="module")
def gateway(module_rig):
    return module_rig.gateway(servers=module_rig.built_in(), acl=RULES)


def test_every_route_needs_a_login_and_every_form_our_origin(gateway):
    routes = [(*r.methods, r.path) for module in MODULES for r in module.router.routes]
    assert {method for method, _ in routes} == {"GET", "POST"}
    stranger, admin = gateway.http(), gateway.browser(gateway.token("ada", ["admin"]))
    admin.params = as_drawn(admin.get("/"))
    for method, path in routes:
        assert stranger.request(method, path).status_code == 401, path
        for origin in ({}, {"origin": "null"}, {"origin": "http://127.0.0.1:9"}):
            assert method == "GET" or admin.post(path, headers=origin).status_code == 403, path


def test_the_first_page_says_how_to_connect_and_names_only_the_users_tools(gateway, visit):
    alice = visit("alice", ["no-job_cancel"])
    url, claude_code, cursor, desktop, vs_code, codex = alice.texts("//pre")
    assert url == f"{gateway.url}/mcp"
    assert claude_code.endswith(f"{url} --header 'Authorization: Bearer YOUR_TOKEN'")
    assert json.loads(cursor)["mcpServers"]["labrack"]["url"] == url
    assert json.loads(desktop)["mcpServers"]["labrack"]["command"] == "labrack"
    assert json.loads(vs_code)["servers"]["labrack"]["url"] == url
    assert codex.startswith(f'[mcp_servers.labrack] url = "{url}"')
    tools = alice.texts("//*[@class='chips']/code")
    assert tools == sorted(gateway.user("alice", ["no-job_cancel"]).tools())
    nobody = visit("nemo", [])
    assert "None of your groups has been given a tool" in nobody.text
    assert nobody.texts("//aside/nav/a") == ["Connect", "Accounts"]


def test_a_page_allows_only_its_own_script_and_names_no_other_site(gateway, visit):
    alice = visit("alice")
    policy = alice.response.headers["content-security-policy"]
    assert policy.startswith("default-src 'none'; ")
    assert "unsafe" not in policy
    assert all(part in policy for part in ("frame-ancestors 'none'", "form-action 'self'"))
    links = alice.page.xpath("//@href | //@src | //@action")
    assert [link for link in links if not re.match("/(?!/)|#|data:", link)] == []


def test_folders_lead_to_a_file_and_its_text(gateway, visit):
    gateway.user("bea").put("run 1/plate.txt", "\nµL\r\n5\r\n".encode("utf-16"))
    bea = visit("bea").follow("Files").follow("default")
    assert bea.rows()[0][:2] == ["run 1", "folder"]
    assert bea.follow("run 1").rows()[0][:2] == ["plate.txt", "18 B"]
    # A browser drops the first line break of a <pre>.
    assert bea.follow("plate.txt").page.xpath("//pre/text()") == ["\n\nµL\n5\n"]
    assert bea.http.get(bea.page.xpath("//a[.='Download']/@href")[0]).content[:2] == b"\xff\xfe"
    assert "No files yet" in bea.press("Delete").text
    assert os.listdir(folder_of(gateway, "bea") / "run 1") == []


def test_many_sessions_come_in_pages_latest_first(gateway, visit):
    user = gateway.user("max")
    for n in range(52):
        user.call("session_describe", description="", session=f"run {n}")
    page = visit("max").follow("Files")
    assert [row[0] for row in page.rows()] == [f"run {n}" for n in range(51, 1, -1)]
    assert [row[0] for row in page.follow("Next").rows()] == ["run 1", "run 0"]


def test_a_long_folder_comes_in_pages(gateway, visit):
    gateway.user("cal").put("000", b"")
    for number in range(205):
        (folder_of(gateway, "cal") / f"{number:03}").touch()
    cal = visit("cal").open("/files")
    assert len(cal.rows()) == 200
    assert [row[0] for row in cal.follow("Next").rows()] == ["200", "201", "202", "203", "204"]


def test_users_text_stays_text(gateway, visit):
    name = f"{MARKUP}.txt"
    gateway.user(MARKUP).call("file_write", path=name, content=f"</pre>{MARKUP}", session=MARKUP)
    user = visit(MARKUP)
    steps = (
        lambda: user,
        lambda: user.follow("Files"),
        lambda: user.follow(MARKUP),
        lambda: user.follow(name),
        lambda: user.open("/files", session=MARKUP, path=MARKUP),
    )
    for step in steps:
        assert MARKUP in step().text
        assert not user.page.xpath("//i")
    assert user.status == 404


def test_what_sandboxed_code_can_leave_behind_is_listed_and_not_followed(gateway, visit, tmp_path):
    gateway.user("dan").put("binary", bytes(range(256)))
    folder = folder_of(gateway, "dan")
    (tmp_path / "secret").write_text("of the host")
    (folder / "link.png").symlink_to(tmp_path / "secret")
    (folder / os.fsdecode(b"latin-\xb5")).touch()
    os.mkfifo(folder / "pipe")
    os.utime(folder / "binary", (2**40, 2**40))
    dan = visit("dan").open("/files")
    assert [row[0] for row in dan.rows()] == ["binary", "latin-?", "link.png", "pipe"]
    assert "binary is not a text file" in dan.follow("binary").text
    for name in ("link.png", "pipe"):
        assert "does not open" in dan.open("/files", path=name).text
    for route in ("/files/figure", "/files/download"):
        assert dan.open(route, path="link.png").status == 400
    assert dan.open("/files", path="../secret").status == 400


def test_only_figures_are_served_as_anything_but_bytes_and_never_as_a_document(gateway, visit):
    client = gateway.user("eve")
    client.put("a.SVG", b"<svg xmlns='http://www.w3.org/2000/svg'/>")
    client.put("a.html", b"<p>")
    eve = visit("eve").open("/files", path="a.SVG")
    figure = eve.http.get(eve.page.xpath("//img/@src")[0]).headers
    download = eve.http.get("/files/download?path=a.html").headers
    assert figure["content-type"] == "image/svg+xml"
    assert download["content-type"] == "application/octet-stream"
    for headers in (figure, download):
        assert headers["content-disposition"].startswith("attachment")
        assert headers["content-security-policy"].startswith("sandbox; default-src 'none'")
        assert headers["x-content-type-options"] == "nosniff"
    assert eve.open("/files/figure", path="a.html").status == 400


def test_a_large_figure_is_shown_on_request(gateway, visit):
    gateway.user("flo").put("scan.png", b"\x89PNG\r\n\x1a\n")
    os.truncate(folder_of(gateway, "flo") / "scan.png", 21 * 10**6)
    flo = visit("flo").open("/files", path="scan.png")
    assert not flo.page.xpath("//img")
    assert flo.follow("Preview it all the same").page.xpath("//img")


def test_a_new_session_exists_at_once_and_a_wrong_name_is_kept_and_marked(gateway, visit):
    client, page = gateway.user("gus"), visit("gus")
    assert "“yeast” is ready." in page.follow("Files").press("New session", name=" yeast ").text
    assert [each["session_id"] for each in client.call("session_list")["sessions"]] == ["yeast"]
    client.call("session_describe", description="Kept", session="yeast")
    wrong = {"yeast": "already", " ": "a name", "@ann/a": "address", "a" * 101: "at most 100"}
    for name, reason in wrong.items():
        page.follow("Files").press("New session", name=name)
        assert page.page.xpath("//input[@aria-invalid]/@value") == [name]
        assert reason in page.texts("//*[@id='mistake']")[0]
        assert [row[0] for row in page.rows()] == ["yeast", "Kept"]


def test_a_session_is_not_made_by_looking_and_can_be_exported_closed_and_deleted(gateway, visit):
    gil = visit("gil")
    assert "No files yet" in gil.open("/files", session="yeast/2").text
    assert gil.follow("Files").rows() == []
    client = gateway.user("gil", headers={"x-session-id": "yeast/2"})
    client.put("a.txt", b"A")
    gil.follow("Files").follow("yeast/2").press("Export as RO-Crate")
    export = gil.http.get(gil.page.xpath("//a[.='Download']/@href")[0]).content
    assert zipfile.ZipFile(io.BytesIO(export)).read("files/a.txt") == b"A"
    assert gil.follow("Files").press("Close", "yeast/2").rows()[0][:2] == ["yeast/2", "closed"]
    assert client.get("a.txt") == b"A"
    assert "You have no session yet" in gil.press("Delete", "yeast/2").text
    assert client.http.get("/v1/files/a.txt").status_code == 404


def test_a_job_shows_its_log_and_only_its_user_can_cancel_it(gateway, visit):
    client = gateway.user("hal")
    job_id = client.call("start", session="night")["job_id"]
    hal, other = visit("hal"), visit("ida")
    eventually(lambda: "waiting" in hal.follow("Jobs").text)
    assert hal.rows()[0][:3] == [f"start {job_id}", "night", "running waiting"]
    assert hal.follow("start").texts("//pre") == ["child started"]
    assert other.follow("Jobs").rows() == []
    assert other.open("/jobs/job", session="night", job=job_id).status == 404
    assert other.post("/jobs/cancel", session="night", job=job_id).status == 404
    assert hal.press("Cancel").texts("//h1") == ["start cancelled"]
    assert "tidied up" in hal.text
    assert not hal.page.xpath("//*[@data-changing]")


def test_a_failed_job_shows_why(gateway, visit):
    job_id = gateway.user("jan").fails("start", mode="fail", wait=True).reply["job_id"]
    jan = visit("jan").open("/jobs/job", job=job_id)
    assert all(part in jan.text for part in ("start failed", "It broke."))
    assert jan.texts("//dt | //dd") == ["stderr", "line 1"]


def test_the_page_leaves_out_what_the_acl_denies(gateway, visit):
    gateway.user("lee").put("a.txt", b"the content")
    parts = {
        "file_read": ("a.txt", "the content"),
        "file_download_link": ("a.txt", "Download"),
        "file_delete": ("", "Delete"),
        "file_upload_link": ("", "Drop files"),
        "session_export": ("", "Export"),
    }
    allowed = visit("lee")
    for tool, (path, words) in parts.items():
        denied = visit("lee", [f"no-{tool}"]).open("/files", path=path)
        assert words in allowed.open("/files", path=path).text
        assert (denied.status, words in denied.text) == (200, False)
        assert ("History" in denied.text) == (tool == "file_download_link")


def test_one_user_cannot_see_anothers_files(gateway, visit):
    gateway.user("max").put("a.png", b"private")
    other = visit("ned")
    for session in ("default", Caller(LOCAL_ISSUER, "max").mcp_session_id):
        assert other.open("/files", session=session).rows() == []
        for route in ("/files", "/files/figure", "/files/download"):
            assert other.open(route, session=session, path="a.png").status == 404


def test_an_upload_link_is_a_drop_box_only_in_a_browser(gateway):
    client = gateway.user("oda")
    client.put("a.html", b"<p>")
    upload = client.call("file_upload_link", path=MARKUP)["url"]
    browser = gateway.browser()
    box = browser.get(upload).text
    assert ('type="file"' in box, "&lt;i id=" in box, "<i id=" in box) == (True, True, False)
    assert gateway.http().get(upload).status_code == 403
    assert "not valid" in browser.get(upload[:-5]).text
    download = browser.get(client.call("file_download_link", path="a.html")["url"])
    assert download.headers["content-type"] == "application/octet-stream"


def test_a_jobs_nested_result_is_indented_text(gateway, visit):
    client = gateway.user("pia")
    client.call("start", mode="quick", wait=True)
    (job,) = client.call("job_list")["jobs"]
    pia = visit("pia").open("/jobs/job", job=job["job_id"])
    length, ids, variables = (
        text.strip().splitlines() for text in pia.page.xpath("//dd/pre/text()")
    )
    assert (length, "session_id: default" in ids, "PATH" in variables) == (["6"], True, True)


def test_an_open_page_stores_nothing_renews_no_login_and_slows_nobody(rig):
    def stored():  # The audit, and when each session was last used.
        files = (
            path for path in gateway.data_dir.rglob("*") if path.name != ".lock" and path.is_file()
        )
        return {path: path.stat().st_mtime_ns for path in files}

    async def waits_of_another_user():
        async def note(seconds):
            waits.append(seconds)

        waits = []
        for _ in range(2):
            await gateway.pacing.wait("another", 10**9, sleep=note)
        return waits

    with rig.gateway(servers=(servers := rig.built_in())) as gateway:
        ann = gateway.user("ann", ["scientists", "admin"])
        ann.put("was a folder", b"text")
        link = ann.call("file_upload_link", path="a")["url"]
    gateway = rig.gateway(servers=servers, port=gateway.port, limits={"calls_per_minute": 1})
    script = gateway.http(params={"live": True})
    script.post("/login", data={"token": gateway.token("ann", ["scientists", "admin"])})
    script.get("/admin").raise_for_status()
    before = stored()
    for url in ("/files", "/jobs", "/admin", "/login/status", link) * 3:
        reply = script.get(url)
        assert (reply.status_code, reply.headers.get("set-cookie")) == (200, None)
        assert "<script" not in reply.text
    assert script.get("/files", params={"path": "was a folder"}).status_code == 404
    assert stored() == before
    assert not asyncio.run(waits_of_another_user())
    gateway.user("ann").call("file_list")
