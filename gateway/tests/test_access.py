"""Every way into a session obeys the rules for tools: the page, the routes and the links."""

import importlib
import pkgutil

import pytest
from denying_rules import RULES, TOOLS
from fastapi.routing import APIRoute
from gateway_rig import error_of

import labrack_portal
from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.testing import eventually

pytestmark = pytest.mark.xdist_group("gateway-access")
UPLOAD, DOWNLOAD = ("file_write", "file_upload_link"), ("file_read", "file_download_link")
FILE, LINK = "/v1/files/{path:path}", "/v1/links/{token}"
DOORS = {
    ("PUT", FILE): UPLOAD,
    ("GET", FILE): DOWNLOAD,
    ("HEAD", FILE): DOWNLOAD,
    ("DELETE", FILE): ("file_delete",),
    ("PUT", LINK): UPLOAD,
    ("GET", LINK): DOWNLOAD,
    ("HEAD", LINK): DOWNLOAD,
    ("GET", "/files"): ("file_list",),
    ("GET", "/files/names"): ("file_list",),
    ("GET", "/files/figure"): ("file_read",),
    ("GET", "/files/download"): DOWNLOAD,
    ("POST", "/files/delete"): ("file_delete",),
    ("GET", "/files/deleted"): ("file_list",),
    ("GET", "/files/versions"): ("file_versions",),
    ("GET", "/files/version"): (*DOWNLOAD, "file_versions"),
    ("POST", "/files/restore"): ("file_restore",),
    ("GET", "/files/purge"): ("file_delete",),
    ("POST", "/files/purge"): ("file_delete",),
    ("POST", "/v1/purge/files"): ("file_delete",),
    ("GET", "/jobs"): ("job_list",),
    ("GET", "/jobs/job"): ("job_status",),
    ("POST", "/jobs/cancel"): ("job_cancel",),
    ("GET", "/sessions"): ("session_list",),
    ("GET", "/sessions/members"): ("session_list",),
    ("POST", "/sessions/share"): ("session_share",),
    ("POST", "/sessions/describe"): ("session_describe",),
    ("POST", "/sessions/new"): ("session_describe",),
    ("POST", "/sessions/export"): ("session_export",),
    ("POST", "/sessions/close"): ("session_close",),
    ("POST", "/sessions/restore"): ("session_restore",),
    ("GET", "/sessions/purge"): ("session_close",),
    ("POST", "/sessions/purge"): ("session_close",),
    ("POST", "/v1/purge/session"): ("session_close",),
}
"""Each route that reaches what a session holds, with the tools whose rules decide."""
BODIES = {"/v1/purge/files": {"path": "a.png"}, "/v1/purge/session": {"session_id": "default"}}
OPEN = {("GET", "/login"), ("POST", "/login"), ("GET", "/login/callback")}
OPEN |= {("GET", f"/.well-known/oauth-protected-resource{path}") for path in ("", "/mcp")}
FOR_ANY_USER = {
    ("GET", "/"),
    ("GET", "/login/status"),
    ("POST", "/logout"),
    ("GET", "/accounts"),
    ("POST", "/accounts/disconnect"),
    ("POST", "/accounts/dismiss"),
    ("GET", "/v1/connections"),
    ("DELETE", "/v1/connections/{server}"),
    ("GET", "/connect/{server}"),
    ("GET", "/oauth/{issuer_hash}/callback"),
    ("POST", "/v1/sessions"),
}
"""These show nothing of a session, and change nothing that it holds."""


def portal_routes():
    for found in pkgutil.walk_packages(labrack_portal.__path__, "labrack_portal."):
        router = getattr(importlib.import_module(found.name), "router", None)
        for route in router.routes if router else ():
            if isinstance(route, APIRoute):
                yield from ((method, route.path) for method in route.methods)


ROUTES = sorted(set(portal_routes()))
ADMINS = ("/admin", "/v1/admin", "/metrics")
FOR_ADMINS = [(method, path) for method, path in ROUTES if path.startswith(ADMINS)]


@pytest.fixture(scope="module")
def gateway(module_rig):
    return module_rig.gateway(servers=module_rig.built_in(), acl=RULES)


@pytest.fixture
def name(gateway, request):
    """A user of the test's own, who has the file a.png."""
    name = str(hash(request.node.name))
    gateway.http(gateway.token(name)).put("/v1/files/a.png", content=b"old").raise_for_status()
    return name


def link(gateway, action, name, groups):
    return gateway.link(Caller(LOCAL_ISSUER, name, name, groups), action, "a.png")


def send(http, method, path, token=""):
    url = path.replace("{path:path}", "a.png").replace("{token}", token)
    query = {
        "path": "" if path == "/files/names" else "a.png",
        "job": "job_0",
        "delete_files": True,
        "version": 1,
        **({"deleted": "0.none"} if path == "/sessions/restore" else {}),
    }
    if path == "/sessions/share":
        return http.post(url, data={"member": "group:scientists", "role": "none"})
    if path == "/sessions/new":
        return http.post(url, data={"name": "new"})
    if path in BODIES:
        return http.request(method, url, json=BODIES[path])
    return http.request(method, url, params=query, content=b"new" if method == "PUT" else None)


def send_as(gateway, name, group, method, path):
    token = link(gateway, "upload" if method == "PUT" else "download", name, (group,))
    login = None if path == LINK else gateway.token(name, [group])
    return send(gateway.http(login), method, path, token)


def content_of(gateway, name):
    return gateway.http(gateway.token(name)).get("/v1/files/a.png").content


def worker(gateway, name, tools, groups=("scientists",)):
    opened = gateway.http(gateway.token(name, groups)).post("/v1/sessions", json={"tools": tools})
    return gateway.http(opened.raise_for_status().json()["worker_token"])


def test_every_route_of_the_portal_is_classified_here():
    assert sorted([*DOORS, *OPEN, *FOR_ANY_USER, *FOR_ADMINS]) == ROUTES


@pytest.mark.parametrize(("method", "path"), DOORS)
def test_a_rule_against_any_of_its_tools_closes_a_route(gateway, name, method, path):
    for tool in DOORS[method, path]:
        refusal = send_as(gateway, name, f"no-{tool}", method, path)
        assert refusal.status_code == 403
        assert method == "HEAD" or error_of(refusal)[2].startswith("Your groups may not")
    assert content_of(gateway, name) == b"old"
    allowed = send_as(gateway, name, "no-table_preview", method, path)
    names_nothing = path.startswith(("/jobs/", "/sessions/restore", "/sessions/share"))
    assert allowed.status_code in ((400, 404) if names_nothing else (200, 303))


def test_only_administrators_reach_their_routes(gateway, name):
    http = gateway.http(gateway.token(name))
    assert {send(http, *route).status_code for route in FOR_ADMINS} == {403}


def test_a_worker_reaches_nothing_but_the_file_routes(gateway, name):
    http = worker(gateway, name, None, ["scientists", "admin"])
    others = [route for route in ROUTES if route not in OPEN and route[1] not in (FILE, LINK)]
    assert {error_of(send(http, *route))[2] for route in others} == {
        "A worker token is for tools and files."
    }


@pytest.mark.parametrize("method", ["PUT", "GET", "HEAD", "DELETE"])
def test_a_worker_needs_one_of_the_tools_and_its_user_needs_all(gateway, name, method):
    tools = DOORS[method, FILE]
    others = [tool for tool in TOOLS if tool not in (*tools, "table_preview", "document_read")]
    assert send(worker(gateway, name, others), method, FILE).status_code == 403
    for denied in tools:
        http = worker(gateway, name, None, [f"no-{denied}"])
        assert send(http, method, FILE).status_code == 403
    assert content_of(gateway, name) == b"old"
    for tool in tools:
        assert send(worker(gateway, name, [tool]), method, FILE).status_code == 200


def test_a_new_rule_closes_the_links_and_workers_that_exist(rig):
    gateway = rig.gateway(servers=rig.built_in())
    alice, browser = gateway.user(), gateway.browser()
    url = alice.call("file_upload_link", path="a.png")["url"]
    http = worker(gateway, "alice", ["file_write"])
    assert browser.put(url, content=b"old").status_code == browser.get(url).status_code == 200
    gateway.allow("file_w*", "admin")
    assert browser.put(url, content=b"new").status_code == browser.get(url).status_code == 403
    assert send(http, "PUT", FILE).status_code == 403
    assert [(r["action"], r["user"], r["outcome"]) for r in gateway.audit()[-2:]] == [
        ("links/put", "alice", "denied"),
        ("files/put", "alice", "denied"),
    ]
    assert alice.get("a.png") == b"old"


def test_sharing_a_session_lends_none_of_its_owners_tools(rig):
    gateway = rig.gateway(servers=rig.built_in())
    gateway.allow("file_delete", "curators")
    olga, will = gateway.user("olga", ["scientists", "curators"]), gateway.user("will")
    shared = olga.call("session_share", member="user:will", role="writer")["address"]
    will.call("file_write", path="a.txt", content="kept", session=shared)
    assert will.fails("file_delete", path="a.txt", session=shared).code == "not_found"
    assert will.http.delete("/v1/files/a.txt", params={"session": shared}).status_code == 403
    assert olga.get("a.txt") == b"kept"
    olga.call("file_delete", path="a.txt")


def test_the_rule_for_the_server_of_the_file_tools_holds_too(rig):
    gateway = rig.gateway(servers=rig.built_in(), acl=[{"server": "toy", "allowed_groups": ["a"]}])
    assert send_as(gateway, "alice", "scientists", "PUT", FILE).status_code == 403
    assert send_as(gateway, "alice", "a", "PUT", FILE).status_code == 200


def test_until_the_servers_are_listed_each_of_them_must_allow_it(rig):
    servers = {"one": rig.dead_url(), "other": rig.dead_url()}
    rules = [{"server": "other", "allowed_groups": ["admin"]}]
    gateway = rig.gateway(servers=servers, acl=rules, ready=False)
    assert send_as(gateway, "alice", "scientists", "PUT", FILE).status_code == 503
    assert send_as(gateway, "alice", "admin", "PUT", FILE).status_code == 200


def test_a_server_that_never_answered_leaves_a_refusal_of_anothers_tool_as_it_is(rig):
    servers = rig.built_in() | {"other": rig.dead_url()}
    rules = [{"server": "toy", "allowed_groups": ["a"]}]
    gateway = rig.gateway(servers=servers, acl=rules, ready=False)
    eventually(lambda: "Waiting for other." in gateway.http().get("/readyz").text)
    assert send_as(gateway, "alice", "scientists", "PUT", FILE).status_code == 403
