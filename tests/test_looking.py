"""No GET of the page changes anything: no step, no file, and no session made or opened."""

from contextlib import closing

import pytest
from lab import Lab
from page_reader import Reader

from labrack_portal.page import MODULES
from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.settings import Settings
from labrack_shared.testing import eventually
from labrack_shared.workspace.workspaces import Workspaces
from labrack_testkit.workbooks import workbook

pytestmark = pytest.mark.xdist_group("lab")
ROUTES = [r.path for module in MODULES for r in module.router.routes if "GET" in r.methods]
FILES = {
    "od.csv": b"well,od\nA1,0.25\n",
    "qpcr.xlsx": workbook({"Plate": [["well", "ct"], ["A1", 21.5]]}),
    "notes.md": b"# Gel\n![](gels/a.png)",
    "broken.parquet": b"PAR1\0\0\0\0",
    "gels/a.png": b"\x89PNG\r\n\x1a\n",
}


def state_of(lab, name):
    """All that a user could notice of their sessions."""
    workspaces = Workspaces(Settings(data_dir=lab.data_dir))
    return {
        session.name: (
            session.marker.generation(),
            session.last_used,
            list(session.history.steps()),
            list(session.files.walk()),
        )
        for session in workspaces.sessions_of(Caller(LOCAL_ISSUER, name).user_id)
    }


def test_no_route_changes_a_closed_session_or_makes_a_missing_one(lab):
    client, reader = lab.user("onlooker"), Reader(lab, "onlooker", ["admin"])
    for path, content in FILES.items():
        client.put(path, content)
    drop_box = client.call("file_upload_link", path="new/b.csv")["url"]
    download = client.call("file_download_link", path="od.csv")["url"]
    client.call("session_close")
    before, shown = state_of(lab, "onlooker"), set()
    with closing(reader.http) as browser:
        for route in ROUTES:
            for session in ("default", "missing"):
                for path in ("", "gels", "missing.csv", *FILES) if "/files" in route else ("",):
                    query = {"session": session, "path": path, "job": "job_000000000000"}
                    reply = browser.get(route, params=None if "/admin" in route else query)
                    assert reply.status_code < 500, (route, query)
                    shown |= {route} if reply.is_success else set()
        assert all(browser.get(url).is_success for url in (drop_box, download, "/v1/files/od.csv"))
        assert reader.open("/files", path="qpcr.xlsx").rows() == [["A1", "21.5"]]
    assert shown >= {"/files", "/files/figure", "/files/download", "/sessions", "/admin/usage"}
    assert state_of(lab, "onlooker") == before


@pytest.mark.heavy
def test_nor_does_a_preview_that_takes_so_long_that_it_becomes_a_job(tmp_path):
    with Lab(tmp_path, {"jobs": {"after_seconds": 0.01}}) as lab:
        client, reader = lab.user("alice"), Reader(lab, "alice")
        client.put("od.csv", FILES["od.csv"])
        client.call("session_close")
        before = state_of(lab, "alice")
        with closing(reader.http):
            job_page = reader.open("/files", path="od.csv").follow("a job").response.url
            eventually(lambda: "succeeded" in reader.open(job_page).text)
        assert "A1" in reader.text
        assert state_of(lab, "alice") == before
