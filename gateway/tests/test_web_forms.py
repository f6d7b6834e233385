"""What every form of the page does. The routes are the routers', so a new one is tested too."""

import inspect
import re
from importlib.resources import files

import pytest
from gateway_rig import as_drawn
from lxml import html
from page_reader import Reader
from playwright.sync_api import expect
from pydantic import BaseModel
from test_access import ROUTES as PORTAL_ROUTES

from labrack_portal.page import MODULES
from labrack_testkit.browser import check_page, launched, new_tab

pytestmark = pytest.mark.xdist_group("web-forms")

OF_LOGINS = ("/login", "/logout")
"""These have no login to show an outcome to. test_web_logins.py has them."""
ROUTES = [r for module in MODULES for r in module.router.routes if not r.path.startswith(OF_LOGINS)]
FORMS = [route for route in ROUTES if "POST" in route.methods]
SENSIBLE = {"path": "a.txt", "version": "1", "role": "reader", "member": "root", "name": "whoami"}
WRONG = ("", "<i>\"'\0", "-1", "9" * 30, "../" + "é" * 300)
NOT_OUR_WORDS = re.compile(
    r"Input should|String should|Field required|Value error|pydantic|unexpectedly|\^\[|`|/v1/"
    r"|\b(file|session|job)_[a-z]+\b|allowed_groups|\bAPI\b"
)


def named(route):
    return f"{min(route.methods)} {route.path}"


@pytest.fixture(scope="module")
def settings(module_rig):
    return {"servers": module_rig.built_in()}


@pytest.fixture(scope="module")
def gateway(module_rig, settings):
    return module_rig.gateway(**settings)


@pytest.fixture
def reader(gateway, request):
    """An administrator of the test's own, who has the file a.txt."""
    name = str(hash(request.node.name))
    gateway.http(gateway.token(name)).put("/v1/files/a.txt", content=b"a").raise_for_status()
    reader = Reader(gateway, name, ["admin"])
    yield reader
    reader.http.close()


def inputs_of(dependant):
    """Each of a route's query values and fields, with where it goes."""
    for place, found in (("params", dependant.query_params), ("data", dependant.body_params)):
        for each in found:
            model = each.field_info.annotation
            is_model = inspect.isclass(model) and issubclass(model, BaseModel)
            yield from (
                (place, name) for name in (model.model_fields if is_model else [each.alias])
            )
    for inner in dependant.dependencies:
        yield from inputs_of(inner)


def send(reader, route, values):
    """As from the first page. Checks the reply, and gives the page that the user then sees."""
    sent = {"params": {"login": reader.login}, "data": {}}
    for (place, name), value in values.items():
        sent[place][name] = value
    method, origin = min(route.methods), {"referer": str(reader.http.base_url.join("/"))}
    reply = reader.http.request(method, route.path, headers=origin, **sent)
    assert reply.status_code < 500, values
    if method == "POST":
        assert reply.history[0].status_code == 303, "A reload would send the form again."
    if reply.status_code >= 400:
        page = html.fromstring(reply.text)
        assert page.xpath("//nav[@aria-label='Main']"), values
        alerts = [alert.text_content() for alert in page.xpath("//*[@role='alert']")]
        assert alerts, values
        assert not NOT_OUR_WORDS.search(" ".join(alerts)), values
        assert not page.xpath("//main//i")


def test_no_form_goes_to_a_route_outside_the_pages_routers():
    posts = {path for method, path in PORTAL_ROUTES if method == "POST"}
    others = {path for path in posts if not path.startswith(("/v1/", *OF_LOGINS))}
    assert others == {route.path for route in FORMS}


def test_no_forms_route_draws_a_page_and_every_field_comes_from_the_macros():
    """A page would be sent again by a reload. Only the macros keep what was typed, and mark it."""
    assert [route.path for route in FORMS if ".show(" in inspect.getsource(route.endpoint)] == []
    for template in (files("labrack_portal") / "templates").iterdir():
        source = template.read_text()
        forms = re.findall(r'<form[^>]*"post".*?</form>|forms\.form\(.*?endcall', source, re.DOTALL)
        bare = re.findall(r'<(?:input(?! type="hidden")|select|textarea).*', "".join(forms))
        bare = [field for field in bare if 'aria-describedby="mistake"' not in field]
        assert bare == [] or template.name == "forms.html", template.name


@pytest.mark.parametrize("route", FORMS, ids=named)
def test_a_form_with_nothing_in_it_ends_on_a_page_in_our_words(reader, route):
    send(reader, route, {})


@pytest.mark.heavy
@pytest.mark.parametrize("route", ROUTES, ids=named)
def test_so_does_any_missing_or_mistyped_value(reader, route):
    inputs = list(dict.fromkeys(inputs_of(route.dependant)))
    sensible = {key: SENSIBLE[key[1]] for key in inputs if key[1] in SENSIBLE}
    for key in inputs:
        for value in WRONG[1:2] if key[1] == "session" else WRONG:
            send(reader, route, sensible | {key: value})
    send(reader, route, {})
    send(reader, route, sensible)


def test_a_refusal_keeps_what_was_typed_in_just_its_own_form(reader):
    reader.open("/sessions/members").press("Share", member="<i>", role="writer")
    (marked,) = reader.page.xpath("//*[@aria-invalid='true'][@autofocus]")
    assert (marked.name, marked.value, reader.page.forms[-1].fields["role"]) == (
        "member",
        "<i>",
        "writer",
    )
    tied = reader.texts(f"//*[@id='{marked.get('aria-describedby')}']")
    assert tied == reader.texts("//*[@role='alert']")
    assert reader.open(str(reader.response.url)).status == 200
    assert not reader.page.xpath("//*[@aria-invalid]")


def test_an_outcome_is_shown_once_by_any_replica_and_only_to_its_login(
    module_rig, settings, gateway, reader
):
    sent = reader.http.post(
        "/sessions/describe",
        params={"login": reader.login},
        data={"description": "Yeast"},
        follow_redirects=False,
    )
    onward, said = sent.headers["location"], "The description is saved."
    assert said not in gateway.browser(gateway.token("root", ["admin"])).get(onward).text
    replica = module_rig.gateway(**settings).browser()
    replica.cookies.update(dict(reader.http.cookies))
    assert [said in replica.get(onward).text for _ in range(2)] == [True, False]
    assert "Forged" not in reader.open("/sessions/members", done="Forged").text


@pytest.mark.parametrize("referer", ["", "http://127.0.0.1:1/", "{}/", "{}/files?session=other"])
def test_a_form_with_fields_is_put_back_whatever_the_referer(gateway, reader, referer):
    form = reader.open("/sessions/members", session="default").page.forms[-1]
    fields = dict(form.form_values()) | {"member": "nobody"}
    headers = {"referer": referer.format(gateway.url)}
    reply = reader.http.post(form.action, data=fields, headers=headers)
    assert (reply.url.path, reply.url.params["session"]) == ("/sessions/members", "default")
    assert html.fromstring(reply.text).xpath("//*[@aria-invalid]/@value") == ["nobody"]


def test_a_refusal_is_told_also_if_its_page_now_leads_to_another(reader):
    reader.open("/files", path="a.txt")
    reader.http.post("/files/delete", params={"login": reader.login, "path": "a.txt"})
    reader.press("Delete")
    assert (reader.status, reader.response.url.path) == (404, "/files/versions")
    assert reader.texts("//*[@role='alert']")


@pytest.mark.parametrize("referer", ["", "http://127.0.0.1:1/", "http://[", "/sessions"])
def test_a_refusal_leads_back_to_no_page_but_ours(gateway, referer):
    browser = gateway.browser(gateway.token("alice"), origin=gateway.url)
    login = as_drawn(browser.get("/"))
    page = {"drawn_at": "@127.0.0.1:1/"}
    reply = browser.post("/sessions/share", params=login, data=page, headers={"referer": referer})
    assert (reply.status_code, reply.history) == (400, [])
    assert "Choose reader or writer." in reply.text


@pytest.mark.heavy
def test_a_browser_is_led_to_the_mistake_and_can_confirm_by_keyboard(gateway):
    gateway.allow("file_*", "scientists", "admin", "students")
    with launched() as browser, new_tab(browser) as tab:
        tab.goto(f"{gateway.url}/admin/access")
        tab.get_by_label("Token").fill(gateway.token("root", ["admin"]))
        tab.keyboard.press("Enter")
        tab.get_by_label("Tool, glob or server").fill("uniprt_*")
        (typed := tab.get_by_label("Other groups")).fill("scientists students")
        tab.keyboard.press("Enter")
        expect(typed).to_have_accessible_description(re.compile("that is one group"))
        expect(typed).to_be_focused()
        expect(typed).to_be_in_viewport()
        check_page(tab, "a questioned group")
        for key in ("Tab", "Space", "Enter"):
            tab.keyboard.press(key)
        expect(tab.get_by_text("“uniprt_*” is now for scientists students.")).to_be_visible()
        tab.reload()
        expect(tab.get_by_text("is now for")).to_have_count(0)
