"""Every page passes axe-core and fits a phone, with the real servers' work on it.

Each GET route of the page's routers is opened with no query, unless `QUERIES` has some for it.
"""

import pytest
from lab import NOWHERE, Lab

from labrack_portal.page import MODULES
from labrack_testkit.browser import check_page, launched, new_tab
from labrack_testkit.workbooks import workbook

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("page-accessibility")]

USER, COLLEAGUE = "rosalind.franklin@crystallography.example.org", "maurice"
LONG = "2027-01-01_NovaSeq_S4_lane3_heat_shock_replicate_2_R1_001.trimmed.fastq"
NOT_PAGES = {"/files/names", "/files/download", "/files/figure", "/files/version"}
QUERIES = {
    "/files": ["", "path=qpcr.xlsx", "path=growth.svg", f"path={LONG}"],
    "/admin/upstream": ["kind=openapi", "server=notebook"],
    "/files/versions": ["path=notes.txt"],
    "/files/purge": ["path=notes.txt"],
    "/jobs/job": ["job={running}", "job={failed}"],
}
ROUTES = [r.path for module in MODULES for r in module.router.routes if "GET" in r.methods]
PAGES = [
    f"{route}?{query}".removesuffix("?")
    for route in ROUTES
    if route not in NOT_PAGES
    for query in QUERIES.get(route, [""])
]
DRAW = """open("growth.svg", "w").write(
    '<svg xmlns="http://www.w3.org/2000/svg" width="600" height="300"><path fill="none" '
    f'stroke="teal" d="M0 290C300 290 300 {len(open("notes.txt").read())} 600 10"/></svg>')"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A lab in which an administrator has worked, so that no list is empty."""
    disk = tmp_path_factory.mktemp("seq")
    config = {
        "files": {"folders": [{"name": "seq", "path": str(disk), "allowed_groups": ["admin"]}]},
        "outbound": {"allowed_hosts": ["127.0.0.1"]},
        "jobs": {"after_seconds": 5},
    }
    with Lab(tmp_path_factory.mktemp("pages"), config) as lab:
        user, colleague = lab.user(USER, ["admin", "scientists"]), lab.user(COLLEAGUE)
        lab.values = fill_sessions(user, colleague) | start_jobs(user)
        for name, mode in (("notebook", "oauth"), ("weather", "none")):
            upstream = {"name": name, "type": "mcp", "endpoint": f"{NOWHERE}/{LONG}"}
            upstream |= {"auth": {"mode": mode}, "allowed_groups": ["scientists"]}
            user.http.post("/v1/admin/tools/register", json=upstream).raise_for_status()
        rule = {"allowed_groups": ["scientists", "students"]}
        user.http.put("/v1/admin/tools/uniprot_*/acl", json=rule).raise_for_status()
        yield lab
        user.call("job_cancel", job_id=lab.values["running"])


def fill_sessions(user, colleague):
    wide = [[f"sample {n}" for n in range(14)], *([n / 7 for n in range(14)] for _ in range(3))]
    user.put("qpcr.xlsx", workbook({"day 1": wide, "day 2": wide}))
    user.put(LONG, f"@read1\n{'ACGT' * 60}\n+\n{'I' * 240}\n")
    for path in ("notes.txt", "raw/plate.txt", "old.txt"):
        user.put(path, b"first")
    user.call("run_python", code=DRAW)
    user.put("notes.txt", b"second")
    user.call("file_delete", path="old.txt")
    user.call("session_describe", description="Heat shock in yeast, second attempt")
    user.call("file_write", path="plan.txt", content="42 °C", session="pilot")
    user.call("session_close", delete_files=True, session="pilot")
    colleague.put("gel.txt", b"lane 1")
    colleague.call("session_share", member=f"user:{USER}", role="reader")
    user.call("session_share", member=f"user:{COLLEAGUE}", role="writer")
    return {"link": user.call("file_upload_link", path=LONG)["url"]}


def start_jobs(user):
    code = "import json, time\nprint('one\\ntwo')\ntime.sleep(5)\njson.loads('{')"
    failed = user.call("run_python", code=code)["job_id"]
    running = user.call("job_submit", command="seq 300; sleep 900")["job_id"]
    return {"failed": failed, "running": running}


@pytest.fixture(scope="module")
def chromium():
    with launched() as browser:
        yield browser


@pytest.fixture(scope="module")
def tab(site, chromium):
    with new_tab(chromium) as tab:
        tab.goto(site.url)
        tab.get_by_label("Token").fill(site.token(USER, ["admin", "scientists"]))
        with tab.expect_navigation():
            tab.get_by_role("button", name="Log in").click()
        yield tab


def test_the_lists_here_name_only_routes_that_exist():
    assert NOT_PAGES | QUERIES.keys() <= set(ROUTES)


@pytest.mark.parametrize("page", PAGES)
def test_a_page_is_accessible_and_fits_a_phone(site, tab, page):
    reply = tab.goto(site.url + page.format(**site.values))
    assert reply.status == 200, "Give this route a query in QUERIES, or name it in NOT_PAGES."
    check_page(tab, page[1:40] or "home")


def test_a_traceback_reads_as_text(site, tab):
    tab.goto(f"{site.url}/jobs/job?job={site.values['failed']}")
    parts = tab.locator(".result div")
    lines = parts.filter(has_text="Traceback (most").locator("pre").inner_text().splitlines()
    assert lines[0] == "Traceback (most recent call last):"
    assert lines[-1].startswith("json.decoder.JSONDecodeError")
    assert parts.filter(has_text="stdout").locator("pre").inner_text() == "one\ntwo"


@pytest.mark.parametrize("name", ["login", "drop box", "error"])
def test_a_page_outside_the_frame_is_too(site, tab, name):
    urls = {"login": f"{site.url}/login", "error": f"{site.url}/files?path={LONG}.gz"}
    tab.goto(urls.get(name, site.values["link"]))
    check_page(tab, name)
