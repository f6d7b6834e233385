"""A preview that takes long, and a reader's jobs."""

import os

import pytest
import slow_server

from labrack_shared.serving import ToolServer

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("web-slow-previews")]


@pytest.fixture
def gateway(rig, tmp_path_factory):
    (disk := tmp_path_factory.mktemp("seq")).joinpath("od.csv").write_text("well,od")
    folders = [{"name": "seq", "path": disk, "allowed_groups": ["scientists"]}]
    settings = {"files": {"folders": folders}, "jobs": {"after_seconds": 1.5}}
    server = ToolServer("slow", slow_server, hosts_common_tools=True)
    app = server.http_app(server.settings_class(data_dir=rig.data_dir, **settings))
    return rig.gateway(servers={"slow": f"{rig.serve(app).url}/mcp"}, **settings)


def test_looking_starts_no_job_for_a_reader_a_lab_file_or_a_document_and_readers_cancel_theirs(
    gateway, visit
):
    client, rita, olga = gateway.user("olga"), visit("rita"), visit("olga")
    client.put("od.csv", b"well,od")
    shared = client.call("session_share", member="user:rita", role="reader")["address"]
    rita.open("/files", session=shared, path="od.csv")
    for page in (rita, olga.open("/files", path="/lab/seq/od.csv")):
        assert "takes too long" in page.text
        assert page.texts("//pre")[-1] == "well,od"
    client.put("a.md", b"# Title")
    assert "takes too long" in olga.open("/files", path="a.md").text
    assert rita.follow("Jobs").rows() == olga.follow("Jobs").rows() == []
    assert len(os.listdir(gateway.data_dir / "sessions")) == 1

    job_id = gateway.user("rita").call("table_preview", path="od.csv", session=shared)["job_id"]
    assert rita.follow("Jobs").follow("table_preview").texts("//main//button") == ["Cancel"]
    assert olga.open("/jobs/job", job=job_id).status == 404
    rita.open("/jobs/job", session=shared, job=job_id).press("Cancel")
    assert rita.texts("//h1") == ["table_preview cancelled"]
