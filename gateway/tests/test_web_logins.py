"""A page acts only for the login that drew it, though all tabs of a browser share one cookie."""

import re
from importlib.resources import files
from urllib.parse import urlsplit

import pytest
from gateway_rig import as_drawn
from lxml import html
from test_access import LINK, OPEN, ROUTES

from labrack_portal.page import MODULES

pytestmark = pytest.mark.xdist_group("web-logins")
STALE = "This page is from an earlier login, and this browser is now logged in as bob."


@pytest.fixture(scope="module")
def gateway(module_rig):
    return module_rig.gateway(servers=module_rig.built_in())


def browser_of(gateway, name, groups=("admin",)):
    return gateway.browser(gateway.token(name, groups), origin=gateway.url)


def log_in(gateway, browser, name, groups=("admin",)):
    browser.post("/login", data={"token": gateway.token(name, groups)}).raise_for_status()


def text_of(response):
    return html.fromstring(response.text).xpath("string(//main)")


def test_every_form_of_every_page_is_refused_after_another_login(module_rig, gateway):
    alice, bob = gateway.user("alice"), gateway.user("bob")
    for user in (alice, bob):
        user.put("a.txt", b"kept")
    job_id = alice.call("start")["job_id"]
    gateway.register("eln", module_rig.dead_url())
    gateway.allow("whoami", "admin")
    browser = browser_of(gateway, "alice")
    pages = ("/sessions", "/files", f"/jobs/job?job={job_id}", "/admin", "/admin/access")
    drawn = [html.fromstring(browser.get(page).text) for page in pages]
    forms = [form for page in drawn for form in page.forms if form.method == "POST"]
    alice.call("job_cancel", job_id=job_id)
    assert {"/logout", "/sessions/close", "/files/delete", "/jobs/cancel", "/admin/remove"} <= {
        urlsplit(form.action).path for form in forms
    }
    for groups in (["admin"], ["scientists"]):
        log_in(gateway, browser, "bob", groups)
        recorded = len(gateway.audit())
        for form in forms:
            refusal = browser.post(form.action, data=dict(form.form_values()))
            assert (refusal.status_code, STALE in text_of(refusal)) == (403, True), form.action
        assert [record for record in gateway.audit()[recorded:] if record["user"] == "bob"] == []
    assert (bob.get("a.txt"), "eln" in gateway.servers()) == (b"kept", True)


def test_no_route_takes_a_change_by_cookie_that_names_no_login_or_another(gateway):
    browser = browser_of(gateway, "alice")
    earlier = as_drawn(browser.get("/"))
    log_in(gateway, browser, "bob")
    changes = [r for r in ROUTES if r[0] not in ("GET", "HEAD") and r not in OPEN and r[1] != LINK]
    for method, path in [*changes, ("POST", "/v1/admin/tokens/revoke")]:
        for query in (earlier, {}, {"login": ""}):
            assert STALE in text_of(browser.request(method, path, params=query)), path


def test_an_old_page_is_not_refreshed_with_the_new_users_rows_and_forms(gateway):
    browser = browser_of(gateway, "alice")
    earlier = as_drawn(browser.get("/"))
    assert browser.get("/files", params=earlier).status_code == 200
    log_in(gateway, browser, "bob")
    assert STALE in text_of(browser.get("/files", params=earlier))
    assert browser.get("/files").status_code == 200


@pytest.mark.parametrize("names_its_login", [True, False])
def test_a_form_sent_after_logging_out_says_so_and_leads_back(gateway, names_its_login):
    browser = browser_of(gateway, "alice")
    login = as_drawn(browser.get("/"))
    browser.post("/logout", params=login).raise_for_status()
    sender = {"referer": f"{gateway.url}/files?session=a%26b&login={login['login']}"}
    page = browser.post("/sessions/close", params=login if names_its_login else {}, headers=sender)
    assert "Your login has ended. Nothing was done." in text_of(page)
    assert (page.status_code, "Authorization" in text_of(page)) == (401, False)
    (form,) = html.fromstring(page.text).forms
    typed = dict(form.form_values()) | {"token": gateway.token("alice")}
    assert browser.post(form.action, data=typed).url == f"{gateway.url}/files?session=a%26b"


def test_an_address_that_names_an_ended_login_opens_after_the_next(gateway):
    (form,) = html.fromstring(gateway.browser().get("/files/purge?path=a&login=old").text).forms
    assert form.fields["next"] == "/files/purge?path=a"


@pytest.mark.parametrize("token", ["", "secret", "labrack_worker_secret"])
def test_a_wrong_token_gives_the_form_again_without_the_token(gateway, token):
    page = gateway.browser().post("/login", data={"token": token, "next": "/jobs"})
    (form,) = html.fromstring(page.text).forms
    assert (page.status_code, form.fields["next"], form.fields["token"]) == (401, "/jobs", "")
    assert form.xpath("string(.//*[@id='mistake'])").startswith("The ")
    assert "secret" not in text_of(page)


@pytest.mark.parametrize("route", ["/login", "/jobs"])
@pytest.mark.parametrize("host", ["labserver:{port}", "localhost:9", "[:x"])
def test_a_browser_at_another_host_is_told_the_address(gateway, host, route):
    browser = gateway.http(headers={"accept": "text/html", "host": host.format(port=gateway.port)})
    page = browser.get(route)
    assert f"This labrack's address is {gateway.url}," in text_of(page)
    # As behind a proxy that sends a `Host` of its own.
    (link,) = html.fromstring(page.text).xpath("//main//@href")
    assert html.fromstring(browser.get(link).text).forms[0].action == f"{gateway.url}/login"


def test_another_name_of_this_computer_is_led_to_ours_and_its_forms_are_refused(gateway):
    other = f"localhost:{gateway.port}"
    led = gateway.http().get("/login", headers={"host": other})
    assert led.headers["location"].startswith(f"{gateway.url}/login?")
    for origin in (f"http://{other}", "null"):
        browser = gateway.browser(origin=origin)
        refusal = browser.post("/login", data={"token": gateway.token("alice")})
        assert (refusal.status_code, gateway.url in text_of(refusal)) == (403, True)


def test_templates_take_every_forms_address_from_url_or_here():
    """Those two add the login. A form with an address written out would always be refused."""
    routes = {r.path for module in MODULES for r in module.router.routes if "POST" in r.methods}
    named = set()
    for template in (files("labrack_portal") / "templates").iterdir():
        source = template.read_text()
        named |= set(re.findall(r"\b(?:url|here)\([\"']([^\"']+)", source))
        assert not re.search(r"action=\"(?!\{\{)|macros\.post\([\"']", source), template.name
    assert routes <= named


@pytest.mark.parametrize(
    "back",
    ["@other.test", "http://other.test", "/../wiki", "/a/%2e%2E/.%2e/wiki", "/..?a", "/..#a"],
)
def test_a_login_leads_neither_to_another_site_nor_above_our_path(gateway, back):
    reply = gateway.http().post("/login", data={"token": gateway.token("alice"), "next": back})
    assert reply.headers["location"] == f"{gateway.url}/"
