"""What the page shows of the real servers' work."""

import pytest
from page_reader import Reader

from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.settings import Settings
from labrack_shared.workspace.workspaces import Workspaces
from labrack_testkit.workbooks import workbook

pytestmark = pytest.mark.xdist_group("lab")


@pytest.fixture
def visit(lab, request):
    """A client and a reader of the page, for a user of the test's own."""
    reader = Reader(lab, request.node.name)
    yield lab.user(request.node.name), reader
    reader.http.close()


def test_a_table_is_previewed_as_the_tools_read_it(visit):
    client, reader = visit
    client.put("od.csv", "well;OD µ\r\nA1;0,25\r\n<i>;1,5\r\n".encode("cp1252"))
    reader.open("/files", path="od.csv")
    assert reader.page.xpath("//th/text()") == ["well", "OD µ"]
    assert reader.rows() == [["A1", "0.25"], ["<i>", "1.5"]]
    assert "2 of 2 rows, 2 columns" in reader.text


def test_a_workbook_has_a_tab_for_each_sheet(visit):
    client, reader = visit
    sheets = {"day 1": [["gene", "ct"], ["ACT1", 18]], "day 2": [["gene", "ct"], ["HSP26", 21]]}
    client.put("qpcr.xlsx", workbook(sheets))
    assert reader.open("/files", path="qpcr.xlsx").follow("day 2").rows() == [["HSP26", "21"]]


def test_a_table_too_wide_for_a_reply_is_shown_whole(visit):
    client, reader = visit
    lines = [",".join(f"{row}{'x' * 300}{column}" for column in range(40)) for row in "hab"]
    client.put("wide.csv", "\n".join(lines))
    assert "40 columns" in reader.open("/files", path="wide.csv").text
    assert [len(row) for row in reader.rows()] == [40, 40]


def test_a_table_that_cannot_be_read_still_has_its_page(visit):
    client, reader = visit
    client.put("broken.parquet", b"PAR1\0\0\0\0")
    reader.open("/files", path="broken.parquet")
    assert (reader.status, reader.texts("//ol//b")) == (200, ["upload"])
    assert "broken.parquet" in reader.texts("//*[@class='notice bad']")[0]


def test_a_table_is_not_previewed_against_the_acl(lab):
    admin = lab.user("page-admin", ["admin"]).http
    client, reader = lab.user("page-denied"), Reader(lab, "page-denied")
    client.put("a.csv", b"a,b\n1,2\n")
    admin.put("/v1/admin/tools/table_preview/acl", json={"allowed_groups": []}).raise_for_status()
    try:
        reader.open("/files", path="a.csv")
    finally:
        admin.delete("/v1/admin/tools/table_preview/acl")
        reader.http.close()
    assert (reader.rows(), reader.texts("//pre")) == ([], ["a,b 1,2"])


def test_history_leads_back_to_the_upload_and_tells_what_has_changed_since(visit):
    def inputs():
        return reader.open("/files", path="double.txt").texts("//dt[.='Read']/following::dd[1]")

    client, reader = visit
    code = "open('double.txt', 'w').write(2 * open('seed.txt').read())  # <i>"
    client.put("seed.txt", b"AC")
    client.result("run_python", code=code)
    assert inputs() == ["seed.txt"]
    assert reader.texts("//ol//b") == ["run_python", "upload"]
    assert reader.texts("//pre") == ["ACAC", " ".join(code.split())]
    client.put("seed.txt", b"AC")
    assert inputs() == ["seed.txt"]
    client.put("seed.txt", b"GT")
    assert inputs() == ["seed.txt (changed since)"]
    client.call("file_delete", path="seed.txt")
    assert inputs() == ["seed.txt (deleted since)"]


def test_looking_adds_no_step_and_opens_no_session(lab, visit, request):
    client, reader = visit
    client.put("od.csv", b"well,od\nA1,0.25\n")
    client.call("session_close")
    caller = Caller(LOCAL_ISSUER, request.node.name)
    session = Workspaces(Settings(data_dir=lab.data_dir)).open(caller, "read").session
    before = session.last_used, list(session.history.steps())
    assert reader.open("/files", path="od.csv").rows() == [["A1", "0.25"]]
    for route in ("/files", "/files/download?path=od.csv", "/jobs"):
        assert reader.open(route).status == 200
    assert reader.open("/sessions").rows()[0][:2] == ["default", "closed"]
    assert (session.last_used, list(session.history.steps())) == before
