"""Uploads in headless Chromium."""

import hashlib
import os

import pytest
from page_driver import answer, drop, log_in
from playwright.sync_api import expect

from labrack_testkit.browser import check_page

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("web-browser")]
LEFT_OUT = "Left out. The file that was here is kept."


@pytest.fixture(scope="module")
def gateway(module_rig):
    return module_rig.gateway(servers=module_rig.built_in(), files={"max_upload": "200MB"})


def test_dropped_files_and_folders_arrive_and_replace_nothing_unasked(gateway, tab, tmp_path):
    (tmp_path / "run 1/lane").mkdir(parents=True)
    (tmp_path / "run 1/lane/reads.fq").write_bytes(b"@r\nAC\n")
    (odd := tmp_path / "<i> 5% µ#?.txt").write_bytes(b"first")
    alice = gateway.user("alice", headers={"x-session-id": "Zoë 酵母".encode()})
    log_in(tab, gateway, "alice", "/sessions")
    tab.get_by_label("Name").fill("Zoë 酵母")
    with tab.expect_navigation():
        tab.get_by_role("button", name="New session").click()
    export = tab.get_by_role("button", name="Export")
    expect(export).to_have_count(0)
    drop(tab, tmp_path / "run 1", odd)
    expect(export).to_be_visible()
    expect(tab.locator(".entry")).to_have_text(["run 1", odd.name])
    assert (alice.get("run 1/lane/reads.fq"), alice.get(odd.name)) == (b"@r\nAC\n", b"first")

    odd.write_bytes(b"second")
    (new := tmp_path / "new").touch()
    tab.once("dialog", lambda question: question.dismiss())
    drop(tab, odd, new)
    expect(tab.locator(".entry")).to_have_count(3)
    assert alice.get(odd.name) == b"first"
    tab.once("dialog", lambda question: question.accept())
    drop(tab, odd)
    expect(tab.locator(".absent")).to_contain_text("Replaced by a later upload")
    assert alice.get(odd.name) == b"second"
    assert tab.locator("i").count() == 0

    with tab.expect_navigation():
        tab.get_by_role("link", name="run 1").click()
    drop(tab, new)
    expect(tab.locator(".entry")).to_have_text(["lane", "new"])


def test_an_upload_link_takes_200_mb_with_progress_and_no_login(gateway, tab, tmp_path):
    bob = gateway.user("bob")
    (large := tmp_path / "large").write_bytes(content := os.urandom(10**6) * 200)
    tab.goto(bob.call("file_upload_link", path="reads/all.bam")["url"])
    drop(tab, large, large)
    expect(tab.locator(".failed")).to_contain_text("This link takes one file.")
    tab.evaluate("""() => {
        window.said = [];
        const note = (changes) => said.push(...changes.map((change) => change.target.textContent));
        new MutationObserver(note).observe(document.body, {childList: true, subtree: true});
    }""")
    tab.locator("[type=file]").set_input_files(large)
    expect(tab.locator(".stored")).to_contain_text("Uploaded, 200 MB")
    assert any(text.endswith(" of 200 MB") for text in tab.evaluate("said"))
    stored = bob.call("file_read", path="reads/all.bam", history=True)
    assert stored["sha256"] == hashlib.sha256(content).hexdigest()
    os.truncate(large, len(content) + 1)
    drop(tab, large)
    expect(tab.locator(".failed").last).to_contain_text("An upload is at most 200 MB.")
    large.unlink()
    bob.call("session_close", delete_files=True)


def test_a_drop_box_asks_before_it_replaces_and_says_which_file_is_there(gateway, tab, tmp_path):
    hal, asked = gateway.user("hal"), []
    (first := tmp_path / "first.csv").write_bytes(b"1")
    (second := tmp_path / "second.csv").write_bytes(b"22")
    rows, there = tab.locator(".uploads span"), tab.locator("#live")
    tab.goto(hal.call("file_upload_link", path="plate.csv")["url"])
    expect(there).to_contain_text("No file of that name")
    answer(tab, asked, yes=False)
    for file in (first, second):  # The second comes while the first may still be on its way.
        tab.locator("[type=file]").set_input_files(file)
    expect(rows).to_have_text([LEFT_OUT, "Uploaded, 1 B"])
    assert asked == ["Already here: plate.csv (1 B). Replace it with second.csv?"]
    assert hal.get("plate.csv") == b"1"

    answer(tab, asked, yes=True)
    drop(tab, second)
    expect(rows).to_have_text([LEFT_OUT, "Replaced by second.csv", "Uploaded, 2 B"])
    expect(there).to_contain_text("is there now: 2 B")
    assert hal.get("plate.csv") == b"22"
    hal.put("plate.csv", b"333")
    expect(rows.last).to_have_text("Changed or deleted since")

    tab.reload()
    expect(there).to_contain_text("is there now: 3 B")
    answer(tab, asked, yes=False)
    drop(tab, first)
    expect(rows).to_have_text([LEFT_OUT])
    assert (len(asked), hal.get("plate.csv")) == (3, b"333")
    hal.call("session_close", delete_files=True)
    expect(tab.locator("#contact")).to_contain_text("This link's session has been deleted.")
    expect(there).to_be_hidden()
    drop(tab, first)
    expect(tab.locator(".failed")).to_contain_text("This link's session has been deleted.")


def test_a_folder_asks_about_a_name_that_is_still_being_uploaded(gateway, tab, tmp_path):
    for folder in ("control", "treated"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "counts.txt").write_text(folder)
    log_in(tab, gateway, "ivy", "/files")
    held, asked = [], []
    tab.route("**/v1/files/**", lambda route: held.append(route), times=1)
    with tab.expect_request("**/v1/files/**"):
        drop(tab, tmp_path / "control/counts.txt")
    answer(tab, asked, yes=True)
    drop(tab, tmp_path / "treated/counts.txt")
    expect(tab.locator(".uploads li")).to_have_count(2)
    assert asked == ["Already here: counts.txt. Replace it?"]
    held[0].continue_()
    expect(tab.locator(".uploads span")).to_have_text(
        ["Replaced by a later upload", "Uploaded, 7 B"]
    )
    assert gateway.user("ivy").get("counts.txt") == b"treated"


def test_a_refused_upload_says_why(gateway, tab, tmp_path):
    gateway.user("cal").put("results/a", b"")
    (tmp_path / "results").touch()
    log_in(tab, gateway, "cal", "/files")
    drop(tab, tmp_path / "results")
    expect(tab.locator(".failed")).to_contain_text("is a folder")


def test_only_files_that_clash_are_asked_about_and_the_rest_is_uploaded(gateway, tab, tmp_path):
    (run := tmp_path / "run/lane").mkdir(parents=True)
    (run / "b.fq").write_bytes(b"new")
    dan, asked, total = gateway.user("dan"), [], tab.locator(".total")
    dan.put("raw/run/lane/a.fq", b"old")
    log_in(tab, gateway, "dan", "/files?path=raw")
    answer(tab, asked, yes=False)
    drop(tab, run.parent)
    expect(total).to_have_text("Uploaded 1 of 1 file, 3 B.")
    assert asked == []

    (run / "b.fq").rename(run / "c.fq")
    (run / "a.fq").write_bytes(b"new")
    tab.get_by_label("Choose a folder").set_input_files(run.parent)
    expect(total).to_have_text("Uploaded 2 of 3 files, 6 B. 1 file left out.")
    assert asked == [
        "Already here: run/lane/a.fq. Replace it? The other 1 file will be uploaded either way."
    ]
    expect(tab.locator(".problems li")).to_have_text([f"run/lane/a.fq{LEFT_OUT}"])
    assert [dan.get(f"raw/run/lane/{name}.fq") for name in "abc"] == [b"old", b"new", b"new"]


def test_a_file_that_appears_while_an_upload_waits_is_not_replaced(gateway, tab, tmp_path):
    (mine := tmp_path / "counts.txt").write_bytes(b"mine")
    eve, held = gateway.user("eve"), []
    log_in(tab, gateway, "eve", "/files")
    tab.route("**/v1/files/**", lambda route: held.append(route), times=1)
    with tab.expect_request("**/v1/files/**"):
        drop(tab, mine)
    eve.put("counts.txt", b"a tool's")
    expect(tab.locator(".entry")).to_have_text(["counts.txt"])
    held[0].continue_()
    expect(tab.locator(".failed")).to_contain_text("exists already")
    assert eve.get("counts.txt") == b"a tool's"


def test_230_files_have_a_total_and_every_failure_is_in_sight(gateway, tab, tmp_path):
    (plate := tmp_path / "plate").mkdir()
    for number in range(230):
        (plate / f"{number:03}.txt").write_bytes(b"0.25")
    large = [f"{number:03}.txt" for number in range(0, 230, 20)]
    for name in large:
        os.truncate(plate / name, 201 * 10**6)
    log_in(tab, gateway, "flo", "/files")
    drop(tab, plate)
    total = "Uploaded 218 of 230 files, 872 B. 12 files failed."
    expect(tab.locator(".total")).to_have_text(total, timeout=200_000)
    expect(tab.locator("#announcements")).to_have_text(total)
    problems = tab.locator(".problems")
    assert problems.locator("b").all_inner_texts() == [f"plate/{name}" for name in large]
    assert problems.evaluate("list => list.scrollHeight <= list.clientHeight")
    assert gateway.user("flo").call("file_list", path="plate")["total"] == 218
    check_page(tab, "uploads")
