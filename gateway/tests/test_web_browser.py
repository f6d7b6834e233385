"""The page in headless Chromium, which can reach nothing but loopback."""

import pytest
from page_driver import drop, log_in
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Route
from test_upstream_oauth import Notebook, authority  # noqa: F401 - a fixture

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("web-browser")]
MARK = "localStorage.setItem('ran', 'yes')"


@pytest.fixture(scope="module")
def gateway(module_rig):
    return module_rig.gateway(servers=module_rig.built_in())


def test_tabs_left_open_do_nothing_for_the_next_user(gateway, tab, tmp_path):
    jo, kim = gateway.user("jo"), gateway.user("kim")
    kim.put("a.txt", b"kim's")
    job_id = jo.call("start")["job_id"]
    log_in(tab, gateway, "jo", "/sessions")
    folder, jobs, other = (tab.context.new_page() for _ in range(3))
    folder.goto(f"{gateway.url}/files")
    jobs.goto(f"{gateway.url}/jobs")
    log_in(other, gateway, "kim", "/login")
    stale = "This page is from an earlier login, and this browser is now logged in as kim."

    expect(jobs.locator("#contact")).to_contain_text(stale)
    (new := tmp_path / "new.txt").write_bytes(b"jo's")
    drop(folder, new)
    expect(folder.locator(".failed")).to_contain_text(stale)
    tab.once("dialog", lambda question: question.accept())
    with tab.expect_navigation():
        tab.get_by_role("button", name="Delete").click()
    expect(tab.locator("main")).to_contain_text(stale)
    assert [entry["path"] for entry in kim.call("file_list")["entries"]] == ["a.txt"]

    other.goto(f"{gateway.url}/")
    other.get_by_role("button", name="Log out").click()
    expect(other.locator("h1")).to_have_text("Logged out")
    drop(folder, new)
    expect(folder.locator(".failed").last).to_contain_text("Your login has ended.")
    jo.call("job_cancel", job_id=job_id)


def test_uploaded_svg_is_drawn_and_neither_it_nor_html_runs(gateway, tab):
    dan = gateway.user("dan")
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="70" height="30">'
    dan.put("a.svg", f"{svg}<script>{MARK}</script></svg>")
    dan.put("a.html", markup := f"</pre><script>{MARK}</script>")
    log_in(tab, gateway, "dan", "/files?path=a.svg")
    expect(tab.locator("img")).to_have_js_property("naturalWidth", 70)
    tab.goto(f"{gateway.url}/files?path=a.html")
    expect(tab.locator("pre.text")).to_have_text(markup)
    for url in (
        "/files/figure?path=a.svg",
        "/files/download?path=a.html",
        "/v1/files/a.svg",
        dan.call("file_download_link", path="a.html")["url"],
    ):
        with tab.expect_download():
            tab.evaluate("url => location.assign(url)", url)
    assert tab.evaluate("localStorage.getItem('ran')") is None


def test_a_form_on_another_site_changes_nothing(module_rig, gateway, tab):
    eve = gateway.user("eve")
    eve.put("a.txt", b"kept")
    form = f'<form method="post" action="{gateway.url}/files/delete?path=a.txt"><button>Go</button>'
    # Another port is the same site for cookies, so the browser does send the login.
    other = module_rig.serve(Starlette(routes=[Route("/", lambda _: HTMLResponse(form))]))
    log_in(tab, gateway, "eve", "/")
    tab.goto(other.url)
    tab.get_by_role("button").click()
    expect(tab.locator("main")).to_contain_text(f"Only pages of {gateway.url} may call")

    tab.goto(f"{gateway.url}/files")
    tab.once("dialog", lambda question: question.dismiss())
    tab.get_by_role("button", name="Delete").click()
    assert eve.get("a.txt") == b"kept"
    tab.once("dialog", lambda question: question.accept())
    tab.get_by_role("button", name="Delete").click()
    expect(tab.locator("main")).to_contain_text("No files yet")


def test_a_mistake_is_undone_and_a_file_is_deleted_for_good(gateway, tab):
    def click(role, name, within=tab):
        with tab.expect_navigation():
            within.get_by_role(role, name=name, exact=True).click()

    vera, walt = gateway.user("vera"), gateway.user("walt")
    for user in (vera, walt):
        user.put("raw/plate.txt", b"A1 0.5")
        user.call("file_write", path="raw/plate.txt", content="oops")
    log_in(tab, gateway, "vera", "/files?path=raw/plate.txt")
    with tab.expect_download() as download:
        tab.locator(".versions").get_by_role("link", name="Download").click()
    assert download.value.suggested_filename == "v1-plate.txt"
    assert download.value.path().read_bytes() == b"A1 0.5"
    click("button", "Restore")
    expect(tab.locator("pre.text")).to_have_text("A1 0.5")

    click("link", "default /")
    tab.once("dialog", lambda question: "30 days" in question.message and question.accept())
    click("button", "Delete")
    click("link", "Show deleted files")
    click("button", "Restore")
    assert vera.get("raw/plate.txt") == b"A1 0.5"

    click("link", "Delete for good")
    click("link", "Cancel")
    assert vera.call("file_versions", path="raw/plate.txt")["total"] == 3
    click("link", "Delete for good")
    click("button", "Delete the folder for good")
    click("link", "Show deleted files")
    expect(tab.locator("main")).to_contain_text("No deleted files")
    assert vera.fails("file_restore", path="raw").code == "not_found"
    assert walt.call("file_restore", path="raw")["restored"] == ["raw/plate.txt"]


def test_an_account_is_connected_and_disconnected(module_rig, gateway, tab, authority):  # noqa: F811
    gateway.register("eln", Notebook(module_rig, authority).url, auth={"mode": "oauth"})
    gil = gateway.user("gil")
    assert gil.fails("eln_echo").code == "authorization_required"
    tab.set_extra_http_headers({"x-account": "gil@eln"})
    log_in(tab, gateway, "gil", "/accounts")
    tab.locator("main").get_by_role("link", name="Connect").click()
    expect(tab.locator("h1")).to_have_text("Connected")
    assert gil.call("eln_echo")["tool"] == "echo"
    tab.goto(f"{gateway.url}/accounts")
    tab.once("dialog", lambda question: question.accept())
    tab.get_by_role("button", name="Disconnect").click()
    expect(tab.locator(".badge")).to_have_text("not connected")
    # From a client's link, the login's form itself leads on to the service.
    tab.context.clear_cookies()
    log_in(tab, gateway, "gil", "/connect/eln")
    expect(tab.locator("h1")).to_have_text("Connected")


def test_every_page_is_styled_light_and_dark_and_fits_a_phone(gateway, tab):
    asked = []
    tab.on("request", lambda request: asked.append(request.url))
    tab.set_viewport_size({"width": 380, "height": 700})
    log_in(tab, gateway, "root", "/", ["admin"])
    routes = tab.locator("aside nav a").evaluate_all("links => links.map((link) => link.href)")
    assert len(routes) == 8
    for route in routes:
        assert tab.goto(route).status == 200
        assert tab.evaluate("document.documentElement.scrollWidth") <= 380, route
    for scheme, colour in (("light", "rgb(246, 247, 248)"), ("dark", "rgb(17, 22, 24)")):
        tab.emulate_media(color_scheme=scheme)
        expect(tab.locator("body")).to_have_css("background-color", colour)
    assert [url for url in asked if not url.startswith(f"{gateway.url}/")] == []


def test_a_member_is_added_on_a_phone_and_uploads_to_the_owners_session(gateway, tab, tmp_path):
    owner, _ = gateway.user("owner"), gateway.user("a.member.with.a.long.name@example.org")
    tab.set_viewport_size({"width": 390, "height": 800})
    log_in(tab, gateway, "owner", "/sessions/members")
    tab.get_by_label("User or group").fill("a.member.with.a.long.name@example.org")
    tab.get_by_label("Role").select_option("writer")
    tab.get_by_role("button", name="Share").click()
    expect(tab.get_by_role("button", name="Take back")).to_be_in_viewport(ratio=1)
    address = tab.locator(".snippet pre").inner_text()
    tab.context.clear_cookies()
    log_in(tab, gateway, "a.member.with.a.long.name@example.org", f"/files?session={address}")
    (gel := tmp_path / "gel.txt").write_bytes(b"lane 1")
    drop(tab, gel)
    expect(tab.locator(".entry")).to_have_text(["gel.txt"])
    assert owner.get("gel.txt") == b"lane 1"
