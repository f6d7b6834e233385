"""Versions, deleted files and deleted sessions on the page, without a browser."""

import pytest
from denying_rules import RULES
from page_reader import folder_of

pytestmark = pytest.mark.xdist_group("web-versions")
MARKUP = '<i id="theirs">&amp; µ #?%'
VERSIONS = {"allowance": "5MB"}
TOO_LARGE = b"a" * 6 * 10**6


@pytest.fixture(scope="module")
def gateway(module_rig):
    servers = module_rig.built_in(versions=VERSIONS)
    return module_rig.gateway(servers=servers, acl=RULES, versions=VERSIONS)


def names(reader, table=1):
    return [row[0] for row in reader.rows(table)]


def present(user, **where):
    entries = user.call("file_list", recursive=True, **where)["entries"]
    return [entry["path"] for entry in entries if entry["type"] == "file"]


def test_a_version_is_downloaded_and_restored_as_a_step_and_by_its_user_alone(gateway, visit):
    user, name = gateway.user("ann"), f"{MARKUP}.txt"
    for content in (b"first", b"", b"third"):
        user.put(name, content)
    ann, other = visit("ann").open("/files", path=name), visit("art")
    assert [row[:2] for row in ann.rows()] == [["3", "5 B"], ["2", "0 B"], ["1", "5 B"]]
    assert (ann.rows()[0][3], ann.page.xpath("//i")) == ("current", [])
    assert ann.http.get(ann.link("Download", "replaced in step 3")).content == b""
    first = ann.http.get(link := ann.link("Download", "replaced in step 2"))
    assert first.content == b"first"
    assert first.headers["content-disposition"].startswith("attachment")
    assert first.headers["content-security-policy"].startswith("sandbox")
    assert other.open(link).status == other.open("/files/versions", path=name).status == 404
    assert other.post("/files/restore", path=name, version=1).status == 404
    assert ann.open("/files/version", path=name, version=4).status == 404

    ann.open("/files", path=name).press("Restore", "replaced in step 2")
    assert (user.get(name), names(ann)) == (b"first", ["4", "3", "2", "1"])
    assert user.call("file_read", path=name, history=True)["steps"][0]["tool"] == "file_restore"
    done = {(r["action"], r["outcome"]) for r in gateway.audit() if r["user"] == "ann"}
    assert done >= {("versions/get", "ok"), ("files/restore", "ok")}


def test_a_file_shows_its_latest_versions_and_links_to_all(gateway, visit):
    user = gateway.user("ben")
    for number in range(7):
        user.put("a.txt", str(number))
    ben = visit("ben").open("/files", path="a.txt")
    assert names(ben) == list("76543")
    assert names(ben.follow("All 7 versions")) == list("7654321")
    for tool, word in {"file_versions": "Versions", "file_restore": "Restore"}.items():
        assert word not in visit("ben", [f"no-{tool}"]).open("/files", path="a.txt").texts(
            "//h2|//button"
        )


def test_a_result_is_out_of_date_until_its_input_is_restored(gateway, visit):
    user, cy = gateway.user("cy"), visit("cy")
    user.put("in.txt", "a")
    user.call("upper", path="in.txt", target="out.txt")
    assert "Out of date" not in cy.open("/files", path="out.txt").text
    user.put("in.txt", "b")
    (notice,) = cy.open("/files", path="out.txt").texts("//*[@class='notice wary']")
    assert notice.startswith("Out of date.") and notice.endswith("in.txt (in step 3).")
    cy.follow("in.txt").press("Restore")
    assert "Out of date" not in cy.open("/files", path="out.txt").text


def test_a_deleted_folder_is_one_row_and_comes_back_at_once(gateway, visit):
    user = gateway.user("dee")
    user.put("run/0", b"0")
    user.put(MARKUP, b"note")
    for number in range(1, 250):
        (folder_of(gateway, "dee") / f"run/{number}").write_text(str(number))
    dee = visit("dee").open("/files").press("Delete", "µ").press("Delete", "run")
    assert names(dee.follow("Show deleted files")) == ["run 250 deleted files", MARKUP]
    assert "This file is deleted" in dee.follow(MARKUP).text
    assert "This file is deleted" in dee.open("/files", path=MARKUP).text
    assert not dee.page.xpath("//i")
    assert len(dee.open("/files", path="run").rows()) == 100
    assert len(dee.follow("Next").follow("Next").rows()) == 50
    assert visit("dan").open("/files/deleted").rows() == []

    dee.open("/files/deleted").press("Restore", "run")
    assert (user.call("file_list", path="run")["total"], user.get("run/249")) == (250, b"249")
    dee.open("/files/deleted").press("Restore", "µ")
    assert (user.get(MARKUP), dee.open("/files/deleted").rows()) == (b"note", [])


def test_files_deleted_one_by_one_come_back_at_once(gateway, visit):
    user = gateway.user("eli")
    for name in "abcd":
        user.put(f"d/{name}", name)
    for name in "abc":
        user.call("file_delete", path=f"d/{name}")
    eli = visit("eli").open("/files/deleted")
    assert eli.rows()[0][::3] == ["d 3 deleted files", ""]
    assert not eli.follow("d").page.xpath("//@data-confirm")
    eli.press("Restore 3 files")
    assert present(user) == ["d/a", "d/b", "d/c", "d/d"]


def test_going_back_asks_if_it_alters_present_files_and_says_what_stayed_away(gateway, visit):
    user = gateway.user("fay")
    for name in "abc":
        user.put(f"d/{name}", name)
    user.call("file_delete", path="d")
    user.put("d/new", "new")
    fay = visit("fay")
    fay.open("/files/purge", path="d/c").press("Delete for good")
    (question,) = fay.open("/files/deleted", path="d").page.xpath("//@data-confirm")
    assert "1 present file" in question
    assert "“d/c” was not restored" in fay.press("Restore 2 files").text
    assert names(fay) == ["a", "b"]


@pytest.mark.parametrize(("folder", "button"), [("d", "Restore 2 files"), ("", "Restore")])
def test_an_old_page_undoes_no_newer_work(gateway, visit, folder, button):
    user = gateway.user(name := f"flo{folder}")
    for path in ("d/a", "d/b"):
        user.put(path, path)
    user.call("file_delete", path="d")
    flo = visit(name).open("/files/deleted", path=folder)
    user.put("d/new", "new")
    assert "have changed since the page was shown" in flo.press(button).text
    assert present(user) == ["d/new"]


def test_a_folders_button_says_if_it_restores_only_some_of_its_files(gateway, visit):
    user = gateway.user("fox")
    for name in "abc":
        user.put(f"d/{name}", name)
    for path in ("d/a", "d"):
        user.call("file_delete", path=path)
    visit("fox").open("/files/deleted").press("Restore the last 2")
    assert present(user) == ["d/b", "d/c"]


def test_a_name_that_is_not_utf8_leads_to_no_other_file(gateway, visit):
    (user := gateway.user("fry")).put("caf?", "other")
    (folder_of(gateway, "fry") / "caf\udce9").write_text("Latin-1")
    fry = visit("fry").open("/files")
    _, of_latin_1 = fry.page.xpath("//form[button='Delete']/@action")
    assert fry.http.post(of_latin_1).status_code == 404
    assert user.get("caf?") == b"other"


def test_purging_asks_first_and_takes_the_versions_or_the_file_too(gateway, visit):
    gus, hal = gateway.user("gus"), gateway.user("hal")
    for user in (gus, hal):
        user.put("a.txt", "secret")
        user.put("a.txt", "now")
    page = visit("gus").open("/files", path="a.txt").follow("Delete for good")
    assert "1 earlier version, 6 B" in page.text
    assert page.http.post("/files/purge?path=a.txt").status_code == 403  # It names no login.
    assert gus.call("file_versions", path="a.txt")["total"] == 2
    page.press("Delete the versions for good")
    assert (gus.get("a.txt"), gus.call("file_versions", path="a.txt")["total"]) == (b"now", 1)
    page.follow("Delete for good").press("Delete the file for good")
    assert (present(gus), page.follow("Show deleted files").rows()) == ([], [])
    assert hal.call("file_versions", path="a.txt")["total"] == 2


def test_a_refused_deletion_leads_to_deleting_for_good(gateway, visit):
    user = gateway.user("ida")
    user.put("large.bin", TOO_LARGE)
    ida = visit("ida").open("/files").press("Delete")
    assert (ida.status, "versions may take only 5" in ida.text) == (507, True)
    assert present(user) == ["large.bin"]
    assert "No files yet" in ida.press("Delete the file for good").text
    user.put("large.bin", TOO_LARGE)
    assert "left as it is" in ida.follow("Files").press("Delete", "default").text
    assert ida.press("Delete the session for good").rows() == []


def test_the_page_says_when_a_deletion_cannot_be_undone(gateway, visit):
    user = gateway.user("jo")
    user.put("large.bin", TOO_LARGE)
    user.call("upper", path="large.bin", target="result.bin")
    jo = visit("jo").open("/files").press("Delete", "result.bin")
    assert "No version of 'result.bin' could be kept" in jo.text
    assert names(jo) == ["large.bin"]


def test_each_deleted_session_of_a_name_is_restored_or_purged_by_itself(gateway, visit):
    user, kim, other = gateway.user("kim"), visit("kim"), visit("kit")
    for name in ("oldest", "middle", "latest"):
        user.call("file_write", path=name, content=name, session=MARKUP)
        kim.follow("Files").press("Delete", "µ")
    assert (names(kim), kim.page.xpath("//i")) == ([MARKUP] * 3, [])
    assert "of 5 MB for earlier versions" in kim.text and " 0 B of 5 MB" not in kim.text
    latest, _, oldest = kim.page.xpath("//form[button='Restore']/@action")
    middle = kim.page.xpath("//a[.='Delete for good']/@href")[1]
    id_ = oldest.partition("deleted=")[2].partition("&")[0]
    for route in ("/sessions/restore", "/sessions/purge"):
        assert other.post(route, session=MARKUP, deleted=id_).status == 404

    assert len(kim.open(middle).press("Delete the session for good").rows()) == 2
    kim.http.post(oldest).raise_for_status()
    assert present(user, session=MARKUP) == ["oldest"]
    assert "came back as" in kim.http.post(latest).text
    assert present(user, session=f"{MARKUP}-restored") == ["latest"]
    assert kim.http.post(latest).status_code == 404
    assert "Deleted sessions" not in kim.follow("Files").text
