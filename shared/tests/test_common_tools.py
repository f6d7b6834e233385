import base64
import json
import os
import uuid
from dataclasses import replace

import jwt
import pytest

from labrack_shared.errors import Forbidden
from labrack_shared.identity import Caller
from labrack_shared.replies import BUDGET
from labrack_shared.testing import eventually
from labrack_shared.workspace import links
from labrack_shared.workspace.workspaces import Workspaces


def test_a_file_is_written_listed_read_and_deleted(alice):
    assert alice.call("file_write", path="a/µ.txt", content="é\r\n") == {
        "path": "a/µ.txt",
        "size": 4,
    }
    assert [(e["path"], e["type"]) for e in alice.call("file_list", recursive=True)["entries"]] == [
        ("a", "folder"),
        ("a/µ.txt", "file"),
    ]
    assert alice.call("file_read", path="a/µ.txt")["content"] == "é\r\n"
    alice.call("file_delete", path="a")
    assert alice.fails("file_read", path="a/µ.txt").code == "not_found"


def test_an_empty_file_is_a_file(alice):
    alice.call("file_write", path="empty", content="")
    assert alice.call("file_read", path="empty") == {"path": "empty", "size": 0, "content": ""}


def pages(user, tool, key, **arguments):
    reply = {"next_offset": 0}
    while "next_offset" in reply:
        reply = user.call(tool, offset=reply["next_offset"], **arguments)
        assert len(json.dumps(reply)) <= BUDGET
        yield reply[key]


def test_pages_add_up_to_the_whole_and_leave_no_files(alice):
    text = '細胞 "quoted"\n' * 2000
    alice.files.save("long.txt", text)
    assert "".join(pages(alice, "file_read", "content", path="long.txt")) == text
    names = [f"sample_{n:03}.fastq" for n in range(300)]
    for name in names:
        (alice.files.root / name).touch()
    listed = [entry["path"] for page in pages(alice, "file_list", "entries") for entry in page]
    assert listed == ["long.txt", *names]


def test_odd_names_and_times_do_not_break_the_list(alice):
    path = os.fsencode(alice.files.root) + b"/caf\xe9"
    open(path, "w").close()
    os.utime(path, (2**40, 2**40))
    assert [entry["path"] for entry in alice.call("file_list")["entries"]] == ["caf?"]


def test_an_image_is_shown(alice):
    png = b"\x89PNG\r\n\x1a\n synthetic"
    alice.files.save("a.png", png)
    assert base64.b64decode(alice.raw("file_read", path="a.png").content[1].data) == png


def test_users_and_sessions_see_nothing_of_each_other(harness, alice):
    alice.call("file_write", path="a", content="x", session="assay")
    assert alice.in_session("assay").call("file_list")["total"] == 1
    assert harness.user("alice", "assay", team="crew").call("file_list")["total"] == 1
    assert alice.call("file_list")["total"] == 0
    bob = harness.user("bob")
    assert bob.call("file_list", session="assay")["total"] == 0
    assert (
        bob.call("file_list", session=alice.in_session("assay").caller.mcp_session_id)["total"] == 0
    )
    assert [s["session_id"] for s in alice.call("session_list")["sessions"]] == ["assay"]


def test_closing_keeps_the_files_unless_asked(harness, alice):
    session = Workspaces(harness.settings).open(alice.caller, "write").session
    alice.files.save("a", "x")
    cache, generation = session.temporary("index"), session.marker.generation()
    alice.call("session_close")
    assert (cache.exists(), session.marker.generation()) == (False, None)
    assert alice.call("file_read", path="a")["content"] == "x"
    assert session.marker.generation() not in (None, generation)

    alice.call("session_close", delete_files=True)
    assert not any(folder.exists() for folder in session.stored_in)
    assert alice.call("session_list")["sessions"] == []


def test_an_idle_session_is_closed_and_keeps_its_files(serve, toy_server):
    harness = serve(toy_server, sessions={"idle_seconds": 0.3})
    alice = harness.user()
    session = Workspaces(harness.settings).open(alice.caller, "write").session
    alice.files.save("a", "x")
    cache = session.temporary("index")
    session.marker.touch()
    eventually(lambda: not cache.exists() and session.marker.generation() is None)
    assert alice.call("file_read", path="a")["content"] == "x"


def test_sessions_are_capped_but_can_still_be_removed(serve, toy_server):
    alice = serve(toy_server, sessions={"max_per_user": 1}).user()
    alice.call("file_write", path="a", content="x")
    assert alice.fails("file_write", path="a", content="x", session="b").code == "limit_exceeded"
    assert alice.call("file_list", session="b")["total"] == 0
    alice.call("session_close", delete_files=True)
    assert alice.call("file_write", path="a", content="x", session="b")["size"] == 1


def test_a_link_names_one_file_for_one_action_until_it_expires(harness, alice):
    data_dir = harness.settings.data_dir
    assert alice.fails("file_download_link", path="missing").code == "not_found"
    assert alice.fails("file_upload_link", path="../x").code == "outside_session"
    token = alice.call("file_upload_link", path="./a.bam")["url"].rpartition("/")[2]
    link = links.verify_link(data_dir, token)
    assert (link.action, link.path) == ("upload", "a.bam")
    assert link.caller.mcp_session_id == alice.caller.mcp_session_id
    with pytest.raises(Forbidden, match="not valid"):
        links.verify_link(data_dir, token[:-5])
    old = links.sign_link(data_dir, replace(link, exp=1))
    with pytest.raises(Forbidden, match="expired"):
        links.verify_link(data_dir, old)


def test_a_link_of_a_user_in_many_groups_is_short_and_names_none(tmp_path):
    groups = tuple(str(uuid.UUID(int=number)) for number in range(200))
    caller = Caller("test", "alice", groups=groups)
    link = links.new_link("download", "a", caller, 2**32, instance="", issued=0, token_id="")
    token = links.sign_link(tmp_path, link)
    assert len(token) < 3000
    assert groups[7] not in str(jwt.decode(token, options={"verify_signature": False}))
    assert links.verify_link(tmp_path, token, ["admin", groups[7]]).caller.groups == (groups[7],)
