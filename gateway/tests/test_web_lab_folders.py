"""Lab folders on the page, by the file routes and by links."""

import os

import pytest
from gateway_rig import error_of

pytestmark = pytest.mark.xdist_group("web-lab-folders")
SEQ = ("scientists", "seq")
READS = b"@r1\nACGT\n+\nIIII\n"


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    disk = tmp_path_factory.mktemp("seq")
    (disk / "run 1").mkdir()
    (disk / "run 1/a.fq").write_bytes(READS)
    return disk


@pytest.fixture(scope="module")
def gateway(module_rig, disk):
    files = {"folders": [{"name": "seq", "path": disk, "allowed_groups": ["seq"]}]}
    return module_rig.gateway(servers=module_rig.built_in(files=files), files=files)


def test_a_lab_folder_is_browsed_and_downloaded_and_offers_no_change(gateway, visit):
    sessions = set(os.listdir(gateway.data_dir / "sessions"))
    ann = visit("ann", SEQ)
    assert ann.open("/files").link("/lab/seq") == ann.follow("Files").link("/lab/seq")
    assert ann.follow("/lab/seq").follow("run 1").rows()[0][:2] == ["a.fq", "16 B"]
    controls = "//main//button | //main//input | //main//a[contains(@class, 'button')]"
    assert ann.texts(controls) == ["Copy", "Download"]
    assert ann.follow("a.fq").texts("//pre") == ["/lab/seq/run 1/a.fq", "@r1 ACGT + IIII"]
    assert ann.texts(f"{controls} | //h2") == ["Download", "Copy"]
    assert ann.http.get(ann.link("Download")).content == READS
    assert ann.texts("//nav[@class='crumbs']/a") == ["Sessions", "Lab folders", "seq", "run 1"]
    assert [row[0] for row in ann.follow("Lab folders").rows()] == ["seq"]
    path = "/lab/seq/run 1/a.fq"
    for route, status in (("/files/delete", 403), ("/files/purge", 403)):
        assert ann.post(route, path=path).status == status
    for route in ("/files/versions", "/files/deleted"):
        assert "keeps no versions" in ann.open(route, path=path).text
    http = gateway.http(gateway.token("ann", SEQ))
    assert error_of(http.put(f"/v1/files/{path}"))[2] == "Lab folders are read-only."
    assert set(os.listdir(gateway.data_dir / "sessions")) == sessions


def test_a_long_lab_folder_comes_in_pages(disk, visit):
    (disk / "many").mkdir()
    for number in range(202):
        (disk / f"many/{number:03}").touch()
    bea = visit("bea", SEQ).open("/files", path="/lab/seq/many")
    assert (len(bea.rows()), "1 to 200 of 202" in bea.text) == (200, True)
    assert [row[0] for row in bea.follow("Next").rows()] == ["200", "201"]


def test_the_route_and_links_give_a_file_however_its_first_slash_arrives(gateway):
    cal = gateway.user("cal", SEQ)
    urls = [f"/v1/files/{slash}lab/seq/run%201/a.fq" for slash in ("/", "%2F", "")]
    link = cal.call("file_download_link", path="/lab/seq/run 1/a.fq")["url"]
    for url in (*urls, link):
        part = cal.http.get(url, headers={"range": "bytes=4-7"})
        assert (part.status_code, part.content) == (206, b"ACGT")
    cal.put("lab/seq/run 1/a.fq", b"own")
    assert [cal.http.get(url).content for url in urls] == [READS, READS, b"own"]


def test_without_the_group_it_is_as_if_there_were_no_such_folder(gateway, visit):
    dan, http = visit("dan"), gateway.http(gateway.token("dan"))
    assert "Lab folders" not in dan.open("/files").text + dan.open("/sessions").text
    assert dan.open("/files", path="/lab").status == 404

    def answers(name):
        path = f"lab/{name}/run 1/a.fq"
        routes = ("/files", "/files/download", "/files/versions", "/files/deleted", "/files/purge")
        found = [dan.open(route, path=f"/{path}").response for route in routes]
        found += [http.get(f"/v1/files/{slash}{path}") for slash in ("/", "")]
        return [(each.status_code, each.text.replace(name, "NAME")) for each in found]

    assert answers("seq") == answers("nope")


def test_a_history_says_what_became_of_a_lab_file_only_to_those_who_may_read_it(
    gateway, disk, visit
):
    (disk / "in.txt").write_text("abc")
    eve, flo, path = gateway.user("eve", SEQ), visit("flo"), "/lab/seq/in.txt"
    eve.call("upper", path=path, target="out.txt")
    shared = eve.call("session_share", member="user:flo", role="reader")["address"]
    owner, there = visit("eve", SEQ), {"session": shared, "path": "out.txt"}
    assert owner.open("/files", **there).follow(path).texts("//pre") == [path, "abc"]
    for change, do in (("changed", lambda f: f.write_text("other")), ("deleted", os.unlink)):
        do(disk / "in.txt")
        assert f"{path} ({change} since)" in owner.open("/files", **there).text
        assert flo.open("/files", **there).texts("//dd/div[not(a)]") == [path]
        assert "Out of date" not in flo.text
