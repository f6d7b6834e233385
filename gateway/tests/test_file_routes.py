import os
import socket

import pytest
from gateway_rig import error_of

from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.testing import eventually
from labrack_shared.workspace import links
from labrack_shared.workspace.workspaces import Workspaces

pytestmark = pytest.mark.xdist_group("gateway-files")
MB = 10**6


@pytest.fixture(scope="module")
def gateway(module_rig):
    return module_rig.gateway(files={"max_upload": "3MB", "quota": "5MB"})


@pytest.fixture
def caller(request):
    return Caller(LOCAL_ISSUER, str(hash(request.node.name)), groups=("scientists",))


@pytest.fixture
def http(gateway, caller):
    return gateway.http(gateway.token(caller.subject))


@pytest.fixture
def session(module_rig, caller):
    return Workspaces(module_rig.settings()).open(caller, "read").session


def link(gateway, caller, action, path, seconds=60):
    return f"{links.ROUTE}/{gateway.link(caller, action, path, seconds)}"


def test_a_file_comes_back_as_it_went_and_only_to_its_user_and_session(gateway, http):
    content, url = os.urandom(2_500_000), "/v1/files/runs/Größe 1%25 %23a.bin"
    assert http.put(url, content=content).json() == {
        "path": "runs/Größe 1% #a.bin",
        "size": len(content),
    }
    assert http.get(url).content == content
    assert http.get(url, headers={"range": "bytes=5-9"}).content == content[5:10]
    assert http.head(url).headers["content-length"] == str(len(content))
    assert http.get(url, headers={"x-session-id": "other"}).status_code == 404
    bob = gateway.http(gateway.token("bob"))
    assert bob.get(url).status_code == bob.delete(url).status_code == 404
    gone = http.delete("/v1/files/runs").json()
    assert (gone["deleted"], gone["undo"].startswith("Deleted 'runs/")) == ("runs", True)
    assert error_of(http.get(url))[:2] == (404, "not_found")


def test_a_page_is_downloaded_and_never_shown(http):
    http.put("/v1/files/figure.svg", content=b"<svg><script>alert(1)</script></svg>")
    headers = http.get("/v1/files/figure.svg").headers
    assert headers["content-type"] == "application/octet-stream"
    assert headers["content-disposition"] == 'attachment; filename="figure.svg"'
    assert headers["content-security-policy"].startswith("sandbox")


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("%2e%2e/x", "outside_session"),
        ("a%2f..%2f..%2fx", "outside_session"),
        ("/x", "outside_session"),
        ("a%0A", "invalid_input"),
        ("a%00b", "invalid_input"),
        ("caf%E9.txt", "invalid_input"),
        ("folder/", "invalid_input"),
        ("", "invalid_input"),
    ],
)
def test_a_bad_path_is_refused_and_changes_nothing(http, session, path, code):
    assert error_of(http.put(f"/v1/files/{path}", content=b"x"))[:2] == (400, code)
    assert not session.exists


def test_a_planted_link_is_not_followed(http, session, tmp_path):
    http.put("/v1/files/a", content=b"")
    (tmp_path / "outside").write_text("private")
    (session.files.root / "leak").symlink_to(tmp_path / "outside")
    assert error_of(http.get("/v1/files/leak"))[1] == "outside_session"


def test_a_refused_upload_leaves_the_old_file(http, session):
    http.put("/v1/files/a", content=b"old")
    for content in (bytes(3 * MB + 1), iter([bytes(MB)] * 4)):
        refusal = error_of(http.put("/v1/files/a", content=content))
        assert refusal == (413, "limit_exceeded", "An upload is at most 3.0 MB.")
    assert error_of(http.put("/v1/files/a", files={"file": b"new"}))[1] == "invalid_input"
    assert (http.get("/v1/files/a").content, list(session.files.staging.iterdir())) == (b"old", [])


def test_an_upload_over_the_quota_is_refused(http):
    http.put("/v1/files/a", content=os.urandom(3 * MB)).raise_for_status()
    assert error_of(http.put("/v1/files/b", content=bytes(3 * MB)))[1] == "quota_exceeded"


def test_an_upload_broken_off_midway_leaves_the_old_file(gateway, http, session):
    http.put("/v1/files/a", content=b"old")
    head = (
        f"PUT /v1/files/a HTTP/1.1\r\nHost: x\r\nContent-Length: {2 * MB}\r\n"
        f"Authorization: {http.headers['authorization']}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", gateway.port)) as connection:
        connection.sendall(head.encode() + bytes(MB + MB // 2))
        eventually(lambda: list(session.files.staging.iterdir()))
    eventually(lambda: gateway.audit()[-1]["outcome"] == "cancelled")
    assert (http.get("/v1/files/a").content, list(session.files.staging.iterdir())) == (b"old", [])


def test_logging_in_gives_no_room_for_files(gateway):
    stranger = gateway.http(gateway.token("stranger", ["payroll"]))
    assert stranger.put("/v1/files/a", content=b"x").status_code == 403


def test_a_link_does_one_thing_for_a_while_without_a_login(gateway, caller, http):
    anybody = gateway.http()
    up, down = (link(gateway, caller, action, "a.txt") for action in ("upload", "download"))
    assert anybody.put(up, content=b"ACGT").json() == {"path": "a.txt", "size": 4}
    assert anybody.get(down).content == http.get("/v1/files/a.txt").content == b"ACGT"
    assert anybody.get(up).status_code == anybody.put(down, content=b"x").status_code == 403
    assert "cut short" in error_of(anybody.get(down[:-4]))[2]
    assert "expired" in error_of(anybody.get(link(gateway, caller, "download", "a.txt", -1)))[2]
    gateway.admin.post("/v1/admin/tokens/revoke", json={"user": caller.subject})
    assert "revoked" in error_of(anybody.get(down))[2]
