"""Registering and editing upstreams on the page."""

import re
import shlex
import sys

import pytest
import toy_command
from page_reader import Reader
from starlette.responses import JSONResponse
from toy_upstream import Toy

from labrack_gateway.upstreams.registration import (
    ApiKey,
    HttpRegistration,
    McpRegistration,
    StdioRegistration,
)
from labrack_portal.page.registration_form import FIELDS
from labrack_testkit.browser import check_page, launched, new_tab

pytestmark = pytest.mark.xdist_group("web-registrations")
KEY = "synthetic-key-0123456789"
COMMAND = shlex.join([sys.executable, "-IS", toy_command.__file__])
SCHEMA = {"properties": {"plate": {"type": "string", "description": "In µl,\r\n<b>"}}}
DOCUMENT = {"openapi": "3.0.3", "paths": {"/plates": {"get": {"operationId": "plates"}}}}


@pytest.fixture(scope="module")
def services(module_rig):
    """Two test doubles on different ports, which answer every request with the key that it had."""

    async def answer(scope, receive, send):
        if scope["type"] == "http":
            key = dict(scope["headers"]).get(b"x-key", b"")
            await JSONResponse({"has_key": KEY.encode() in key})(scope, receive, send)

    return [module_rig.serve(answer).url for _ in range(2)]


@pytest.fixture(scope="module")
def eln(module_rig):
    return f"{module_rig.serve(Toy(tools=['echo', 'wait']).app()).url}/mcp"


@pytest.fixture(scope="module")
def gateway(module_rig, eln):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOOL_KEY", KEY)
        fixed = [{"name": "fixed", "url": eln}]
        yield module_rig.gateway(stdio={"allowed_commands": [COMMAND]}, mcp_servers=fixed)


@pytest.fixture
def root(gateway):
    reader = Reader(gateway, "root", ["admin"])
    yield reader.follow("Upstreams")
    reader.http.close()
    for name in gateway.servers().keys() - {"fixed"}:
        gateway.admin.delete(f"/v1/admin/tools/{name}").raise_for_status()


def stored(gateway, name="lims"):
    return gateway.servers()[name]["registration"]


def edit(root):
    return root.open("/admin").follow("Edit", "lims")


def said(root):
    (text,) = root.texts("//*[@role='alert' or @role='status']")
    return text


def agree(root):
    (token,) = root.page.xpath("//input[@name='agreed']/@value")
    return root.press("Save", agreed=token)


def test_the_forms_have_every_field_of_a_registration():
    models = (McpRegistration, HttpRegistration, StdioRegistration)
    keys = {key for model in models for key in model.model_fields}
    keys |= {f"api_key.{key}" for key in ApiKey.model_fields}
    otherwise = {"name", "allowed_groups", "type", "protocol", "api_key", "auth"}
    assert keys - {field.name for field in FIELDS} == otherwise


def test_registering_refreshing_and_removing(module_rig, gateway, root, eln):
    root.follow("MCP server").press("Register", name="lims", endpoint=eln, group="scientists")
    assert (said(root), root.response.url.path) == ("Registered lims.", "/admin")
    assert gateway.user().call("lims_echo")["tool"] == "echo"
    dead = {"name": "down", "endpoint": module_rig.dead_url(), "timeout_seconds": "3"}
    root.follow("MCP server").press("Register", **dead)
    _, lims, down = root.press("Refresh", "lims").rows()
    assert (lims[1].startswith("ready It listed its tools."), lims[2:4]) == (
        True,
        ["2", "scientists"],
    )
    assert down[1].startswith("failed") and down[1].endswith("The server down cannot be reached.")
    assert (down[2:4], stored(gateway, "down")["timeout_seconds"]) == (["not listed", "admin"], 3)
    assert len(root.press("Remove", "lims").press("Refresh all").rows()) == 2


def test_every_field_is_read(gateway, root, services):
    typed = {
        "name": "lims",
        "endpoint": f"{services[0]}/{{plate}}",
        "method": "GET",
        "input_schema": "properties: {plate: {type: string}}",
        "api_key.env": "TOOL_KEY",
        "api_key.header": "X-Key",
        "headers": "X-Lab: a: b\r\n\r\nX-Room:7",
        "no_prefix": "on",
    }
    root.follow("HTTP endpoint").press("Register", group="scientists", **typed)
    assert gateway.user().call("lims", plate="p1") == {"has_key": True}
    given = stored(gateway)
    assert (given["method"], given["prefix"]) == ("GET", "")
    assert given["headers"] == {"X-Lab": "a: b", "X-Room": "7"}
    emptied = dict.fromkeys(["api_key.env", "api_key.header", "no_prefix"], "")
    edit(root).press("Save", **emptied)
    assert given.keys() - stored(gateway).keys() == {"api_key", "prefix"}


@pytest.mark.parametrize("kind", ["mcp", "endpoint", "openapi", "local_mcp", "command"])
def test_an_edit_changes_one_field_and_keeps_the_rest(gateway, root, services, eln, kind):
    key = {"api_key": {"env": "TOOL_KEY", "header": "X-Key", "scheme": "T"}, "headers": {"A": " b"}}
    local = {"type": "stdio", "endpoint": COMMAND, "env": {"KEY": "TOOL_KEY"}}
    http = key | {"type": "http", "endpoint": services[0]}
    fields = {
        "mcp": key | {"endpoint": eln, "auth": {"mode": "passthrough"}, "prefix": ""},
        "endpoint": http | {"method": "PUT", "input_schema": SCHEMA, "prefix": "p"},
        "openapi": http | {"openapi": DOCUMENT, "operations": ["pl*", "a b"]},
        "local_mcp": local | {"args": ["mcp"], "listing": "search"},
        "command": local | {"protocol": "json", "args": ["", "a 'b\r\n"], "input_schema": SCHEMA},
    }[kind]
    before = gateway.register("lims", timeout_seconds=1.23456789, **fields)
    assert KEY not in edit(root).response.text
    assert said(root.press("Save", description="New")) == "Saved lims."
    after = gateway.servers()["lims"]
    assert after["registration"] == before["registration"] | {"description": "New"}
    assert after["tool_count"] == before["tool_count"]


def test_groups_are_those_that_hold_and_an_unknown_one_is_questioned(gateway, root, eln):
    gateway.register("lims", eln)
    gateway.allow("lims", "admin")
    edit(root).press("Save", description="New")
    assert gateway.servers()["lims"]["allowed_groups"] == ["admin"], "the rule was dropped"
    assert "Did you mean “scientists”" in said(edit(root).press("Save", groups="scientsts"))
    root.press("Save", group="scientists", groups="")
    assert gateway.servers()["lims"]["allowed_groups"] == ["scientists"]


def test_a_key_goes_to_another_host_only_if_asked(gateway, root, services):
    key = {"env": "TOOL_KEY", "header": "X-Key"}
    gateway.register("lims", services[0], type="http", api_key=key)
    assert said(edit(root).press("Save", endpoint=f"{services[0]}/v2")) == "Saved lims."
    # Two questions, one after the other: neither answer is lost.
    edit(root).press("Save", endpoint=services[1], groups="new").press("Save", confirmed="new")
    assert f"The key in TOOL_KEY would now be sent to {services[1]}." in said(root)
    (token,) = root.page.xpath("//input[@name='agreed']/@value")
    other = services[1].replace("127.0.0.1", "localhost")
    assert other in said(root.press("Save", endpoint=other, agreed=token))
    assert stored(gateway)["endpoint"] == f"{services[0]}/v2"
    agree(root.press("Save", endpoint=services[1]))
    assert (stored(gateway)["endpoint"], gateway.user().call("lims")) == (
        services[1],
        {"has_key": True},
    )


@pytest.mark.heavy
def test_an_edit_and_its_question_in_a_browser(gateway, root, services):
    fields = {"type": "http", "input_schema": SCHEMA, "description": "\nTwo\r\nlines "}
    before = gateway.register("lims", services[0], api_key={"env": "TOOL_KEY"}, **fields)
    with launched() as browser, new_tab(browser) as tab:
        tab.goto(f"{gateway.url}/admin")
        tab.get_by_label("Token").fill(gateway.token("root", ["admin"]))
        tab.get_by_role("button", name="Log in").click()
        tab.get_by_role("link", name="Edit").click()
        tab.get_by_label("URL, with").fill(services[1])
        with tab.expect_navigation():
            tab.keyboard.press("Enter")
        check_page(tab, "questioned edit")
        tab.keyboard.press("Space")  # The question's box has the focus.
        with tab.expect_navigation():
            tab.get_by_role("button", name="Save").click()
        check_page(tab, "saved edit")
    assert stored(gateway) == before["registration"] | {"endpoint": services[1]}


def test_secrets_go_to_another_command_only_if_asked(gateway, root):
    gateway.register("lims", COMMAND, type="stdio", protocol="json", env={"KEY": "TOOL_KEY"})
    assert "would be given the secrets in TOOL_KEY" in said(edit(root).press("Save", args="a"))
    assert stored(gateway)["args"] == []
    agree(root)
    assert (stored(gateway)["args"], stored(gateway)["env"]) == (["a"], {"KEY": "TOOL_KEY"})
    assert said(edit(root).press("Save", args="b", env="")) == "Saved lims."


@pytest.mark.heavy
@pytest.mark.parametrize("field", ["endpoint", "resource", "auth.mode"])
def test_an_edit_that_leaves_users_accounts_unused_is_questioned(gateway, root, services, field):
    api = f"{services[0]}/api"
    own = {} if field == "auth.mode" else {"resource": api}
    gateway.register("lims", f"{api}/v1", type="http", auth={"mode": "oauth"}, **own)
    if own:  # Accounts are for the resource, wherever below it the endpoint is.
        assert said(edit(root).press("Save", endpoint=f"{api}/v2")) == "Saved lims."
    before = stored(gateway)
    typed = {
        "endpoint": {"endpoint": services[1], "resource": ""},
        "resource": {"resource": services[0]},
        "auth.mode": {"auth.mode": "none"},
    }[field]
    assert "would no longer be used" in said(edit(root).press("Save", **typed))
    assert stored(gateway) == before
    assert (said(agree(root)), stored(gateway) != before) == ("Saved lims.", True)


def test_new_names_that_would_escape_a_rule_are_questioned(gateway, root, eln):
    gateway.register("lims", eln)
    gateway.allow("lims_w*")
    assert "rules for lims_w*" in said(edit(root).press("Save", prefix="l"))
    assert "prefix" not in stored(gateway)


def test_an_edit_of_what_has_changed_meanwhile_is_questioned(gateway, root, eln):
    gateway.register("lims", eln)
    edit(root)
    gateway.register("lims", eln, description="Theirs", replace=True)
    assert "is now “Theirs”" in said(root.press("Save", timeout_seconds="7"))
    assert "is now “Theirs”" in said(root.press("Save"))
    assert "timeout_seconds" not in stored(gateway)
    agree(root)
    assert (stored(gateway)["description"], stored(gateway)["timeout_seconds"]) == ("Theirs", 7)
    edit(root)
    gateway.admin.delete("/v1/admin/tools/lims")
    assert "removed meanwhile" in said(root.press("Save", description="Mine"))
    assert "lims" not in gateway.servers()
    root.press("Register", name="lims")
    assert stored(gateway)["description"] == "Mine"


def test_one_from_the_settings_file_says_why_it_cannot_be_edited(gateway, root, eln):
    (row,) = root.rows()
    assert ("settings file" in row[0], row[-1]) == (True, "Refresh")
    assert "settings file" in root.open("/admin/upstream", server="fixed").text
    assert "settings file" in root.post("/admin/upstream/save", server="fixed").text


def test_a_mistake_is_marked_in_the_pages_words_and_what_was_typed_stays(gateway, root, eln):
    before = gateway.register("taken", eln)["registration"]
    for kind, typed, field, words in (
        ("mcp", {"name": '"><i>'}, "name", "starts with a letter"),
        ("mcp", {"name": "taken", "description": "Other"}, "name", "Edit that one"),
        ("mcp", {"name": "fixed_echo"}, "name", "has a tool"),
        ("mcp", {"endpoint": ""}, "endpoint", "This is needed."),
        ("mcp", {"endpoint": "lims.example"}, "endpoint", "starts with http"),
        ("mcp", {"timeout_seconds": "soon"}, "timeout_seconds", "a number"),
        ("mcp", {"headers": "words"}, "headers", "one on each line"),
        ("mcp", {"headers": "A: µ"}, "headers", "ASCII"),
        ("mcp", {"headers": "Authorization: x"}, "headers", "as the API key"),
        ("mcp", {"api_key.header": "X"}, "api_key.env", "Name the variable"),
        ("mcp", {"api_key.env": "TOOL_NONE"}, "api_key.env", "is not set"),
        ("mcp", {"api_key.env": "TOOL_KEY", "auth.mode": "oauth"}, "api_key.header", "another"),
        ("endpoint", {"input_schema": "a: [b"}, "input_schema", "line 1"),
        ("endpoint", {"input_schema": "properties: 3"}, "input_schema", "schema"),
        ("endpoint", {"resource": eln}, "resource", "only for the login"),
        ("openapi", {}, "openapi", "This is needed."),
        ("openapi", {"openapi": "a: b"}, "openapi", "OpenAPI"),
        ("command", {"endpoint": "cat"}, "endpoint", "does not allow"),
        ("command", {"endpoint": "'cat"}, "endpoint", "not closed"),
        ("command", {"endpoint": COMMAND, "env": "A=1"}, "env", "variable's name"),
    ):
        fields = {"name": "lims", "endpoint": eln} | typed
        root.open("/admin/upstream", kind=kind).press("Register", **fields)
        assert root.page.xpath("//*[@aria-invalid]/@name") == [field], said(root)
        assert words in said(root) and not re.search(r"\^|api_key|input_schema|auth\.", said(root))
        kept = root.page.forms[-1].fields
        assert {name: kept[name].strip() for name in fields} == fields
    assert (gateway.servers().keys(), stored(gateway, "taken")) == ({"fixed", "taken"}, before)
