"""In headless Chromium: live updates, a lost gateway or login, and the keyboard."""

from contextlib import nullcontext
from functools import partial

import pytest
from page_driver import log_in
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Route

from labrack_shared.protocol.listening import listen
from labrack_testkit.browser import check_page

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("web-browser")]
TOP_LINE = """log => {
    const {left, top} = log.getBoundingClientRect();
    const {offsetNode, offset} = document.caretPositionFromPoint(left + 17, top + 30);
    return offsetNode.data.slice(offset, offset + 10);
}"""


@pytest.fixture(scope="module")
def servers(module_rig):
    return module_rig.built_in()


@pytest.fixture(scope="module")
def gateway(module_rig, servers):
    return module_rig.gateway(servers=servers)


def test_new_jobs_appear_and_the_keyboard_stays_with_its_own_job(gateway, tab):
    ann = gateway.user("ann")
    log_in(tab, gateway, "ann", "/jobs")
    expect(tab.locator("main")).to_contain_text("No jobs yet")
    first = ann.call("start")["job_id"]
    cancel = tab.get_by_role("row", name=first).get_by_role("button")
    cancel.focus()
    second = ann.call("start", session="other")["job_id"]
    expect(tab.locator("tbody tr").first).to_contain_text(second)
    expect(cancel).to_be_focused()
    ann.put("go", b"")
    expect(tab.locator("#announcements")).to_contain_text(f"{first} succeeded")
    assert tab.locator(":focus").evaluate("e => e.closest('tr').textContent").count(first) == 1
    ann.call("job_cancel", job_id=second)


def test_a_log_holds_still_while_it_is_read_and_follows_at_its_end(gateway, tab):
    def say(part, lines):
        bob.put(f"say{part}", "\n".join(f"line {number:05} {'.' * 38}" for number in lines))

    bob, log = gateway.user("bob"), tab.locator(".log")
    say(0, range(1000))
    log_in(tab, gateway, "bob", f"/jobs/job?job={bob.call('start', mode='chatty')['job_id']}")
    expect(log).to_contain_text("line 00999")
    log.evaluate("log => log.scrollBy(0, -9000)")
    reading = log.evaluate(TOP_LINE)
    assert reading.startswith("line 00")
    say(1, range(1000, 4000))  # So much that the line has left the last 100 KB.
    expect(tab.get_by_role("button", name="Show newer lines")).to_be_visible()
    assert log.evaluate(TOP_LINE) == reading

    log.press("End")
    expect(log).to_contain_text("The first 100 KB are not shown.")
    say(2, range(4000, 4100))
    expect(log).to_contain_text("line 04099")
    assert log.evaluate(TOP_LINE).startswith("line 040")

    log.evaluate("log => log.scrollBy(0, -900)")
    bob.put("go", b"")
    expect(tab.locator("h1")).to_have_text("start succeeded")
    expect(tab.locator(".result div").first).to_have_text("length6")
    tab.get_by_role("button", name="Show newer lines").click()
    expect(log).to_contain_text("tidied up")


def test_a_page_that_has_lost_its_gateway_says_so_and_recovers(module_rig, servers, tab):
    def proxy(status):
        page = HTMLResponse("<main><p>nginx</main>", status)
        return module_rig.serve(Starlette(routes=[Route("/{path:path}", lambda _: page)]), port)

    gateway = module_rig.gateway(servers=servers)
    job_id, port = gateway.user("gil").call("start")["job_id"], gateway.port
    log_in(tab, gateway, "gil", f"/jobs/job?job={job_id}")
    heading, notice = tab.locator("h1"), tab.locator("#contact")
    # In its place: nothing; then, as test doubles, a socket that nobody reads and a proxy's pages.
    frozen = partial(listen, "127.0.0.1", port)
    for outage in (nullcontext, frozen, partial(proxy, 502), partial(proxy, 200)):
        expect(tab.locator("progress")).to_be_visible()
        gateway.stop()
        with outage():
            expect(notice).to_contain_text("labrack is not answering.")
            expect(heading).to_have_text("start unknown")
            expect(tab.locator("progress")).to_be_hidden()
        gateway = module_rig.gateway(servers=servers, port=port)
        expect(heading).to_have_text("start running")
        expect(notice).to_be_empty()
    gateway.user("gil").call("job_cancel", job_id=job_id)
    gateway.stop()


def test_a_page_that_has_lost_its_login_says_so_and_recovers_with_the_next(gateway, tab):
    cal = gateway.user("cal")
    job_id = cal.call("start")["job_id"]
    log_in(tab, gateway, "cal", f"/jobs/job?job={job_id}")
    still = tab.context.new_page()
    still.goto(f"{gateway.url}/sessions")
    tab.context.clear_cookies()
    still.evaluate("document.dispatchEvent(new Event('visibilitychange'))")  # It asks at once then.
    for page in (tab, still):
        expect(page.locator("#contact")).to_contain_text("Your login has ended.")
        expect(page.locator(".badge")).to_have_text("unknown")
    check_page(tab, "lost login")
    still.get_by_role("link", name="Log in again").click()
    still.get_by_label("Token").fill(gateway.token("cal"))
    still.keyboard.press("Enter")
    expect(still.locator("h1")).to_have_text("Sessions")
    expect(tab.locator("h1")).to_have_text("start running")
    tab.once("dialog", lambda question: question.accept())
    tab.get_by_role("button", name="Cancel").click()
    expect(tab.locator("h1")).to_have_text("start cancelled")


def test_a_button_pressed_after_the_login_ended_leads_to_logging_in_and_back(gateway, tab):
    dan = gateway.user("dan")
    dan.put("µ 1/a.txt", b"kept")
    log_in(tab, gateway, "dan", "/files?path=µ 1")
    tab.context.clear_cookies()
    tab.once("dialog", lambda question: question.accept())
    tab.get_by_role("button", name="Delete").click()
    expect(tab.get_by_role("alert")).to_contain_text("Nothing was done.")
    token = tab.get_by_label("Token")
    token.fill(gateway.token("dan", seconds=-5))
    token.press("Enter")
    expect(tab.get_by_role("alert")).to_have_text("The token has expired.")
    expect(token).to_be_focused()
    check_page(tab, "wrong token")
    token.fill(gateway.token("dan"))
    token.press("Enter")
    expect(tab.locator("h1")).to_have_text("µ 1")
    assert dan.get("µ 1/a.txt") == b"kept"


@pytest.mark.parametrize(("own", "used"), [("127.0.0.1", "localhost"), ("localhost", "127.0.0.1")])
def test_a_login_at_another_name_of_this_computer_works(module_rig, servers, tab, own, used):
    with module_rig.gateway(servers=servers, host_name=own) as gateway:
        tab.goto(f"http://{used}:{gateway.port}/login?next=/jobs")
        tab.get_by_label("Token").fill(gateway.token("eve"))
        tab.keyboard.press("Enter")
        expect(tab.locator("h1")).to_have_text("Jobs")
        assert tab.url == f"http://{own}:{gateway.port}/jobs"


def test_a_session_is_made_and_a_file_is_uploaded_by_keyboard_alone(gateway, tab, tmp_path):
    def tab_to(target):
        for _ in range(10):
            tab.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail("The keyboard does not get there.")

    def skip_the_tabs():
        tab.keyboard.press("Tab")
        expect(tab.get_by_role("link", name="Skip to the content")).to_be_in_viewport(ratio=1)
        tab.keyboard.press("Enter")

    (gel := tmp_path / "gel.txt").write_bytes(b"lane 1")
    # Early, since Playwright does not wait until the browser has begun to report these.
    tab.on("filechooser", lambda chooser: chooser.set_files(gel))
    log_in(tab, gateway, "flo", "/sessions")
    skip_the_tabs()
    tab.keyboard.press("Tab")
    tab.keyboard.type("pilot")
    with tab.expect_navigation():
        tab.keyboard.press("Enter")
    skip_the_tabs()
    tab_to(choose := tab.get_by_label("Choose files"))
    expect(choose.locator("..")).to_have_css("outline-style", "solid")
    tab.keyboard.press("Space")
    expect(tab.locator(".entry")).to_have_text(["gel.txt"])
    expect(choose).to_be_focused()


@pytest.mark.parametrize("way", ["Share", "Log in again"])
def test_what_was_typed_outlasts_the_login_for_its_own_user_alone(gateway, tab, way):
    def type_and_log_in_as(name):
        member.fill("group:students")
        role.select_option("writer")
        tab.context.clear_cookies()
        tab.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        tab.locator("main :is(a, button)").get_by_text(way, exact=True).click()
        tab.get_by_label("Token").fill(gateway.token(name))
        with tab.expect_navigation():
            tab.keyboard.press("Enter")

    member, role = tab.get_by_label("User or group"), tab.get_by_label("Role")
    for name in ("hal", "ida"):
        gateway.user(name).put("a.txt", b"")
    log_in(tab, gateway, "hal", "/sessions/members?session=default")
    type_and_log_in_as("hal")
    expect(tab.get_by_role("status")).to_contain_text("It has not been sent.")
    assert (member.input_value(), role.input_value()) == ("group:students", "writer")
    tab.request.post(f"{gateway.url}/login", form={"token": gateway.token("hal")})  # Another tab.
    tab.get_by_role("button", name="Share").click()
    tab.get_by_role("link", name="Go back to the page").click()
    expect(member).to_have_value("group:students")
    type_and_log_in_as("ida")
    assert (member.input_value(), tab.evaluate("sessionStorage.length")) == ("", 0)

    tab.get_by_label("Description").fill(way)
    with tab.expect_navigation():
        tab.get_by_role("button", name="Save").click()
    expect(tab.locator("main")).not_to_contain_text("It has not been sent.")
