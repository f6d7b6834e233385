"""Every tool, route and page, against each role in a shared session.

The lists come from the catalogue, the OpenAPI document and the page's routers, so what is added to
labrack fails here until `access_cases.py` says who may use it.
"""

import re
import uuid

import pytest
from access_matrix.access_cases import ADMIN, ANYONE, PAGES, ROUTES, TOOLS, Case
from interface import calls
from page_reader import Reader

from labrack_portal import page
from labrack_shared.identity import SESSION_HEADER
from labrack_shared.testing.harness import ToolFailed, ToolUser

ROLES = ("stranger", "former", "reader", "writer", "owner")
"""Each is the name of a user too. They take their turns in this order."""
SECRET = "unpublished"
PAGE_ROUTES = [
    f"{method} {route.path}"
    for module in page.MODULES
    for route in module.router.routes
    for method in route.methods
]


def matrix(test):
    return pytest.mark.heavy(pytest.mark.xdist_group("access-matrix")(test))


def is_for_admins(route):
    return route.split()[1].startswith(("/v1/admin/", "/admin"))


def routes_of(lab):
    paths = lab.user("matrix").http.get("/openapi.json").json()["paths"]
    return [f"{method.upper()} {path}" for path, methods in paths.items() for method in methods]


@pytest.mark.xdist_group("lab")
def test_every_tool_route_and_page_has_a_case(lab):
    def names(cases):
        return {name.partition(",")[0] for name in cases}

    assert names(TOOLS) == set(lab.user("matrix").tools())
    assert names(ROUTES) == {route for route in routes_of(lab) if not is_for_admins(route)}
    assert names(PAGES) == {route for route in PAGE_ROUTES if not is_for_admins(route)}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A lab with its services' doubles set up, and a client and a browser for each role."""
    with calls.scenario_lab(tmp_path_factory.mktemp("matrix"), heavy=True) as lab:
        for scenario in ("uniprot", "pubchem", "alphafold", "pdb", "literature_and_web"):
            list(getattr(calls, scenario)(calls.Client(lab)))
        lab.clients = {role: lab.user(role) for role in ROLES}
        lab.browsers = {role: Reader(lab, role) for role in ROLES}
        yield lab
        for browser in lab.browsers.values():
            browser.http.close()


class InSession(ToolUser):
    def __init__(self, client, session):
        self.client, self.session = client, session

    def raw(self, tool, /, **arguments):
        return self.client.raw(tool, **{"session": self.session, **arguments})

    def request(self, method, url, **options):
        headers = {SESSION_HEADER: self.session}
        return self.client.http.request(method, url, headers=headers, **options)

    def put(self, path, content):
        self.request("PUT", f"/v1/files/{path}", content=content).raise_for_status()


class SharedSession:
    """The reader and the former member were writers once, and have kept links from then."""

    def __init__(self, lab):
        self.lab, self.data_dir, self.name = lab, lab.data_dir, uuid.uuid4().hex
        self.address = f"@owner/{self.name}"
        self.users = {role: InSession(lab.clients[role], self.address) for role in ROLES}
        self.owner = InSession(lab.clients["owner"], self.name)
        self.fill()
        (listed,) = self.owner.call("session_list", query=self.name)["sessions"]
        self.id = listed["mcp_session_id"]

    def fill(self):
        self.owner.put("data.csv", f"gene,count\n{SECRET},1\n")
        self.owner.put("data.csv", f"gene,count\n{SECRET},2\nKRAS,3\n")
        self.owner.put("notes.md", f"The {SECRET} enzyme is stable.")
        self.owner.call("session_describe", description=SECRET)
        self.kept_links = {}
        for name, role in (("former", "none"), ("reader", "reader"), ("writer", "writer")):
            self.owner.call("session_share", member=f"user:{name}", role="writer")
            for tool in ("file_upload_link", "file_download_link"):
                self.kept_links[name, tool] = self.users[name].call(tool, path="data.csv")["url"]
            self.owner.call("session_share", member=f"user:{name}", role=role)

    def link(self, role, tool):
        """A new one if the role can get one, or else the best that it has."""
        try:
            return self.users[role].call(tool, path="data.csv")["url"]
        except ToolFailed:
            return self.kept_links.get((role, tool), "/v1/links/none")

    def stored(self):
        """All that it holds but locks, and the cache of vectors, which grows by itself."""
        folders = (self.data_dir / part / self.id for part in ("uploaded_files", "sessions"))
        files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
        return {
            str(path.relative_to(self.data_dir)): path.read_bytes()
            for path in files
            if path.stat().st_size and not re.search("-shm$|/chroma-", str(path))
        }


def check(lab, case, attempt):
    """`attempt` gives the error's code or None, and all that the user was told."""
    session = SharedSession(lab)
    arguments = case.arguments(session) if callable(case.arguments) else case.arguments
    for role in ROLES:
        before = session.stored()
        refusal, told = attempt(session, role, dict(arguments))
        is_member = role in ROLES[2:]
        if case.least == ADMIN or (case.least != ANYONE and role not in from_(case.least)):
            by_link = "link" in arguments
            expected = "forbidden" if is_member or by_link or case.least == ADMIN else "not_found"
            assert refusal == expected, (role, told)
        elif case.least != ANYONE:
            assert refusal is None, (role, told)
        if not is_member:
            assert SECRET not in told, role
        if refusal or role == "reader" or case.least == ANYONE:
            assert session.stored() == before, role
        elif role == "writer" and arguments.get("path") == "data.csv":
            session.owner.put("data.csv", "gene,count\nKRAS,4\n")  # It may have been deleted.
    for role in ("stranger", "former"):
        assert lab.clients[role].call("session_list")["sessions"] == []
    lab.clients["owner"].http.post("/v1/purge/session", json={"session_id": session.name})


def from_(least):
    return ROLES[ROLES.index(least) :]


def outcome_of(response):
    codes = {403: "forbidden", 404: "not_found"}
    status = response.status_code
    return (None if status < 400 else codes.get(status, status)), response.text


@matrix
@pytest.mark.parametrize("label", TOOLS)
def test_a_tool(served, label):
    tool = label.partition(",")[0]

    def attempt(session, role, arguments):
        user = session.users[role]
        try:
            if tool in ("pipeline_run", "video_transcribe"):  # Their own tests wait for the end.
                reply = user.call(tool, **arguments)
                user.call("job_cancel", job_id=reply["job_id"]) if "job_id" in reply else None
            else:
                reply = user.result(tool, **arguments)
        except ToolFailed as failure:
            return failure.code, str(failure.reply)
        # Whatever file a reader is told of, they can read by that very path.
        for path in re.findall(r"'((?:/own/)?(?:results|figures)/[^']+|/own/[^' ]+)'", str(reply)):
            assert path.startswith("/own/") == (role == "reader"), (role, path)
            user.call("file_list", path=path)
        return None, str(reply)

    check(served, TOOLS[label], attempt)


@matrix
@pytest.mark.parametrize("label", ROUTES)
def test_a_route(served, label):
    method, template = label.split()

    def attempt(session, role, arguments):
        url = template.format(path=arguments.get("path"), server="none", token="")
        url = session.link(role, arguments["link"]) if "link" in arguments else url
        body = {"content": b"new"} if method == "PUT" else {"json": arguments.get("json")}
        return outcome_of(session.users[role].request(method, url, **body))

    check(served, ROUTES[label], attempt)


@matrix
@pytest.mark.parametrize("label", PAGES)
def test_a_page(served, label):
    method, route = label.partition(",")[0].split()

    def attempt(session, role, query):
        browser, form = served.browsers[role], query.pop("form", None)
        query["session"] = session.address
        if method == "GET":
            return outcome_of(browser.http.get(route, params=query))
        return outcome_of(browser.post(route, form, **query).response)

    check(served, PAGES[label], attempt)


@matrix
def test_no_role_opens_what_is_for_administrators(served):
    def attempt(session, role, _):
        for route in filter(is_for_admins, [*routes_of(served), *PAGE_ROUTES]):
            method, url = re.sub(r"\{.*?\}", "owner", route).split()
            response = session.users[role].request(method, url)
            assert response.status_code == 403, (role, route)
        return outcome_of(response)

    check(served, Case(ADMIN), attempt)


@matrix
def test_a_worker_token_has_its_users_role_and_ends_with_the_share(served):
    session = SharedSession(served)
    workers = {}
    for role in ("reader", "writer"):
        opened = session.users[role].request("POST", "/v1/sessions").json()
        assert opened["mcp_session_id"] == session.id
        workers[role] = served.user(token=opened["worker_token"])
        assert SECRET.encode() in workers[role].get("data.csv")
    assert workers["reader"].fails("file_write", path="a", content="").code == "forbidden"
    workers["writer"].call("file_write", path="a", content="")

    session.owner.call("session_share", member="user:writer", role="none")
    session.owner.call("session_share", member="user:writer", role="writer")
    assert workers["writer"].http.get("/v1/files/data.csv").status_code == 401
    assert workers["writer"].http.post("/mcp", json={}).status_code == 401
    assert workers["writer"].http.get(session.kept_links["writer", "file_download_link"]).is_error
    assert workers["reader"].call("file_list")["total"] == 3


@matrix
def test_worker_tokens_and_code_keep_to_their_session(served):
    session = SharedSession(served)
    job = session.owner.call("job_submit", command="true")["job_id"]
    session.owner.wait(job)
    elsewhere = InSession(served.clients["owner"], "elsewhere")
    worker = served.user(token=elsewhere.request("POST", "/v1/sessions").json()["worker_token"])
    refused = {
        "job_status": ({"job_id": job}, "not_found"),
        "session_share": ({"member": "user:stranger", "role": "reader"}, "forbidden"),
        "file_copy": ({"path": "a", "to_session": session.name}, "forbidden"),
    }
    elsewhere.put("a", "x")
    for tool, (arguments, code) in refused.items():
        assert worker.fails(tool, **arguments).code == code
        script = f"import labrack; labrack.tools.{tool}(**{arguments!r})"
        assert code in str(elsewhere.fails("run_python", code=script).reply)
    assert worker.call("session_list", query=SECRET)["sessions"] == []
    assert "data.csv" not in str(worker.call("session_list"))
