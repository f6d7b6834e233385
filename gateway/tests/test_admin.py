"""The admin routes, their OpenAPI document and `labrack admin`."""

import io
import json
import math

import pytest
from gateway_rig import error_of
from toy_upstream import Toy

from labrack_cli.commands.admin import admin
from labrack_gateway.upstreams.operation import JSON
from labrack_shared.errors import Conflict

pytestmark = pytest.mark.xdist_group("gateway-admin")
ROUTES = [
    ("post", "/v1/admin/tools/register"),
    ("get", "/v1/admin/tools/list"),
    ("post", "/v1/admin/tools/refresh"),
    ("delete", "/v1/admin/tools/{name}"),
    ("put", "/v1/admin/tools/{name}/acl"),
    ("delete", "/v1/admin/tools/{name}/acl"),
    ("post", "/v1/admin/tokens/revoke"),
]


@pytest.fixture(scope="module")
def url(module_rig):
    return module_rig.serve(Toy(tools=["echo", "steps"]).app()).url


@pytest.fixture(scope="module")
def gateway(module_rig, url):
    return module_rig.gateway(mcp_servers=[{"name": "fixed", "url": url}])


def test_every_admin_route_is_typed_and_for_administrators(gateway):
    alice = gateway.http(gateway.token("alice"))
    paths = alice.get("/openapi.json").json()["paths"]
    listed = {(method, path) for path in paths if "/admin/" in path for method in paths[path]}
    assert listed >= set(ROUTES)
    for method, path in listed:
        success = next(iter(paths[path][method]["responses"].values()))
        assert "$ref" in success["content"]["application/json"]["schema"]
        assert alice.request(method, path).status_code == 403


def test_a_tool_is_for_admin_until_a_rule_says_otherwise_and_its_rules_go_with_it(gateway, url):
    alice, root = gateway.user(), gateway.user("root", ["admin"])
    gateway.register("toy", url, allowed_groups=None)
    assert (alice.tools(), root.call("toy_echo")["tool"]) == ({}, "echo")
    gateway.allow("toy", "scientists")
    gateway.allow("toy_steps", "admin")
    assert (list(alice.tools()), "toy_echo" in root.tools()) == (["toy_echo"], False)
    gateway.allow("toy_s*", "scientists")
    assert gateway.admin.delete("/v1/admin/tools/toy").json() == {"removed": "toy"}
    assert alice.fails("toy_echo").code == "not_found"
    gateway.register("toy", url, allowed_groups=None)
    assert alice.tools() == {}
    assert gateway.admin.get("/v1/admin/tools/list").json()["rules"] == []
    gateway.admin.delete("/v1/admin/tools/toy")


@pytest.mark.parametrize(("prefix", "tool"), [(None, "hook"), ("lims", "lims_hook")])
def test_a_rule_by_name_decides_for_a_single_tool_too(rig, url, prefix, tool):
    rules = [{"tool": tool, "allowed_groups": ["a"]}, {"server": "hook", "allowed_groups": ["b"]}]
    gateway = rig.gateway(acl=rules)
    hook = {"type": "http", "prefix": prefix, "replace": True}
    assert gateway.register("hook", url, allowed_groups=None, **hook)["allowed_groups"] == ["a"]
    gateway.register("hook", url, **hook)
    assert list(gateway.user().tools()) == [tool]
    gateway.allow(tool)
    assert gateway.user().fails(tool).code == "not_found"


def test_a_glob_that_guards_other_tools_outlives_a_registration(rig, url):
    gateway = rig.gateway()
    for name in ("lims", "lims_archive"):
        gateway.register(name, url)
    gateway.allow("lims_*", "admin")
    gateway.admin.delete("/v1/admin/tools/lims").raise_for_status()
    assert gateway.user().tools() == {}


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"cache_ttl": 5}, "Unknown key cache_ttl."),
        ({"auth": {"mode": "oauth", "client_secret": "hunter2"}}, "key auth.client_secret."),
        ({"type": "grpc"}, "'mcp', 'http', 'stdio'"),
        ({"name": "a/b"}, "name: "),
        ({"endpoint": "file:///data"}, "starts with http"),
        ({"endpoint": "http://me:hunter2@127.0.0.1"}, "a password"),
        ({"headers": {"Authorization": "hunter2"}}, "goes in api_key"),
        ({"type": "http", "input_schema": {"required": 3}}, "not a JSON schema"),
        ({"type": "http", "input_schema": {"items": {"$ref": "#/none"}}}, "leads nowhere"),
        ({"type": "http", "input_schema": {"$ref": "#/none"}}, "leads nowhere"),
        ({"type": "http", "openapi": {"swagger": "2.0"}}, "not an OpenAPI 3"),
        ({"type": "http", "openapi": {"openapi": "3.1", "paths": {"$ref": "p.yaml"}}}, "a $ref"),
        ({"type": "http", "endpoint": "http://127.0.0.1/docs#/plates"}, "no #fragment"),
        ({"type": "http", "auth": {"mode": "oauth"}, "resource": "http://a"}, "must lie below"),
        ({"headers": {"Content-Length": "1"}}, "a body's length"),
        ({"allowed_groups": ["/"]}, "a group is a name"),
        ({"allowed_groups": ["//"]}, "a group is a name"),
    ],
)
def test_a_bad_registration_is_refused_by_name_and_changes_nothing(gateway, url, fields, said):
    before = gateway.servers().keys()
    refused = gateway.try_to_register(**{"name": "bad", "endpoint": url} | fields)
    assert (refused.status_code, "hunter2" in refused.text) == (400, False)
    assert said in error_of(refused)[2]
    assert gateway.servers().keys() == before


def test_a_body_that_is_not_json_or_too_large_is_refused(gateway):
    def send(content, kind="application/json"):
        return error_of(
            gateway.admin.post(ROUTES[0][1], content=content, headers={"content-type": kind})
        )

    assert send('{"name": ') == (
        400,
        "invalid_input",
        "The body is not valid JSON: Expecting value.",
    )
    assert send("{}", "application/x-www-form-urlencoded")[2] == "The body is not JSON."
    assert send(b" " * 17 * 10**6)[:2] == (413, "limit_exceeded")


@pytest.mark.parametrize("schema", [{"maximum": math.nan}, {"title": "\ud800"}])
def test_a_registration_that_could_not_be_read_back_is_not_stored(gateway, url, schema):
    body = json.dumps({"name": "odd", "type": "http", "endpoint": url, "input_schema": schema})
    sent = gateway.admin.post(ROUTES[0][1], content=body, headers={"content-type": JSON})
    assert error_of(sent)[:2] == (400, "invalid_input")
    assert gateway.admin.delete("/v1/admin/tools/odd").status_code == 404


def test_the_health_checks_answer_head_too(gateway):
    assert [gateway.http().head(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]


def test_names_that_are_taken_or_unknown(gateway, url):
    gateway.refresh()
    assert gateway.try_to_register("fixed", url, replace=True).status_code == 409
    assert gateway.try_to_register("fixed_echo", url, type="http").status_code == 409
    assert gateway.admin.delete("/v1/admin/tools/fixed").status_code == 409
    assert gateway.admin.delete("/v1/admin/tools/absent").status_code == 404
    rule = {"allowed_groups": []}
    assert gateway.admin.put("/v1/admin/tools/fixed_ecko/acl", json=rule).status_code == 404
    assert gateway.admin.post(ROUTES[2][1], json={"server": "absent"}).status_code == 404


def test_the_commands(gateway, url, tmp_path, capsys, monkeypatch):
    def run(*words):
        where = ["--url", gateway.url, "--token", gateway.token("root", ["admin"])]
        admin([*words, *where], result_action="return_value")
        return " ".join(capsys.readouterr().out.split())

    token = gateway.token("alice")
    alice = gateway.user(token=token)
    assert "cli ready 2" in run("register", "cli", url, "--group", "scientists")
    with pytest.raises(Conflict):
        run("register", "cli", url)
    file = tmp_path / "hook.yaml"
    file.write_text(f"name: hook\r\ntype: http\r\nendpoint: {url}\r\n", "utf-16")
    assert "hook ready 1" in run("register", "--file", str(file))
    run("acl", "cli_steps", "--nobody")
    run("acl", "hook", "--group", "scientists", "--group", "guests")
    assert list(alice.tools()) == ["cli_echo", "hook"]
    assert "cli_steps cli nobody hook hook guests, scientists" in run("list")
    run("acl", "hook", "--unset")
    assert "cli ready 2" in run("refresh", "cli")
    run("remove", "cli")
    assert alice.tools() == {}
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{token}\n"))
    assert run("revoke", "--stdin") == "Revoked one token of alice."
    assert alice.http.get("/v1/connections").status_code == 401
