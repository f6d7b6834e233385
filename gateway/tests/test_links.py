"""A link ends with the token that asked for it, and with its session."""

import time
from datetime import datetime
from types import SimpleNamespace

import jwt
import pytest
from gateway_rig import error_of
from lxml import html
from test_authentication import ProviderDouble

from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.storage.records import key_bytes, read_record, write_record
from labrack_shared.testing import eventually
from labrack_shared.workspace.layout import DataFolder
from labrack_shared.workspace.workspaces import Workspaces

pytestmark = pytest.mark.xdist_group("gateway-links")
REVOKED = "The token that made this link has been revoked."
DELETED = "This link's session has been deleted."
EXPIRED = "This link has expired."


@pytest.fixture(scope="module")
def provider(module_rig):
    return ProviderDouble(module_rig)


@pytest.fixture(scope="module")
def gateway(module_rig, provider):
    oidc = {"issuer": provider.issuer, "local_tokens": True}
    return module_rig.gateway(servers=module_rig.built_in(), oidc=oidc)


@pytest.fixture
def name(gateway, request):
    """A user of the test's own, who has the file a.txt."""
    name = str(hash(request.node.name))
    gateway.http(gateway.token(name)).put("/v1/files/a.txt", content=b"old").raise_for_status()
    return name


@pytest.fixture
def session(module_rig, name):
    return Workspaces(module_rig.settings()).open(Caller(LOCAL_ISSUER, name), "read").session


def links_of(call):
    up, down = (call(f"file_{way}_link", path="a.txt") for way in ("upload", "download"))
    expiry = datetime.fromisoformat(down["expires_at"]).timestamp()
    return SimpleNamespace(up=up["url"], down=down["url"], expiry=expiry)


def works(gateway, links):
    http = gateway.http()
    return http.put(links.up, content=b"old").is_success and http.get(links.down).content == b"old"


def refusal(gateway, links):
    """What an upload, a download and the drop box all say."""
    http = gateway.http()
    ((status, _, message),) = {
        error_of(http.put(links.up, content=b"new")),
        error_of(http.get(links.down)),
    }
    assert status == 403
    assert message in html.fromstring(gateway.browser().get(links.up).text).text_content()
    return message


def worker_token(gateway, token, **wanted):
    return gateway.http(token).post("/v1/sessions", json=wanted).json()["worker_token"]


def revoke(gateway, **which):
    gateway.admin.post("/v1/admin/tokens/revoke", json=which).raise_for_status()


def test_revoking_a_token_ends_its_links_and_its_workers_and_no_others(gateway, name):
    leaked, other = gateway.token(name), gateway.token(name)
    tokens = (leaked, worker_token(gateway, leaked), other)
    own, workers, others = (links_of(gateway.user(token=token).call) for token in tokens)
    assert all(works(gateway, links) for links in (own, workers))
    revoke(gateway, token=leaked)
    assert refusal(gateway, own) == refusal(gateway, workers) == REVOKED
    assert gateway.http().get(others.down).content == b"old"


def test_a_token_issued_just_after_a_revocation_makes_good_links(gateway, name):
    before = links_of(gateway.user(name).call)
    revoke(gateway, user=name)
    assert works(gateway, links_of(gateway.user(name).call))
    assert refusal(gateway, before) == REVOKED


def test_a_link_says_that_it_expires_with_a_local_or_worker_token_and_does(gateway, provider, name):
    gateway.user(token=provider.token(sub=name)).put("a.txt", b"old")
    for seconds in (100, 7200):
        token = gateway.token(name, seconds=seconds)
        end = jwt.decode(token, options={"verify_signature": False})["exp"]
        links = links_of(gateway.user(token=token).call)
        assert links.expiry == end if seconds == 100 else links.expiry <= time.time() + 900
    for parent in (gateway.token(name), provider.token(sub=name)):
        opened = gateway.http(parent).post("/v1/sessions", json={"ttl_seconds": 100}).json()
        links = links_of(gateway.user(token=opened["worker_token"]).call)
        assert links.expiry <= datetime.fromisoformat(opened["expires_at"]).timestamp()
        assert works(gateway, links)


@pytest.mark.heavy
def test_a_workers_link_ends_when_the_worker_token_does(gateway, name):
    links = links_of(
        gateway.user(token=worker_token(gateway, gateway.token(name), ttl_seconds=5)).call
    )
    eventually(lambda: gateway.http().get(links.down).is_error)
    assert refusal(gateway, links) == EXPIRED


def test_a_link_outlasts_a_providers_access_token_but_not_its_user(gateway, provider):
    end = time.time() + 60
    token = provider.token(sub="u-2", preferred_username="una", exp=end, iat=int(time.time()))
    (una := gateway.user(token=token)).put("a.txt", b"old")
    links = links_of(una.call)
    assert links.expiry > end + 600
    gateway.admin.delete("/v1/admin/users/una").raise_for_status()
    assert refusal(gateway, links) == REVOKED


def test_a_link_survives_closing_but_neither_revives_a_session_nor_opens_its_namesake(
    gateway, name, session
):
    user = gateway.user(name)
    links = links_of(user.call)
    user.call("session_close")
    assert works(gateway, links)
    user.call("session_close", delete_files=True)
    assert refusal(gateway, links) == DELETED
    assert not session.exists
    user.put("a.txt", b"another project's")
    assert refusal(gateway, links) == DELETED
    assert user.get("a.txt") == b"another project's"


def upload_during(gateway, session, url, event):
    def body():
        yield b"half"
        eventually(lambda: list(session.files.staging.iterdir()))
        event()
        yield b" and half"

    return error_of(gateway.http().put(url, content=body()))


def test_an_upload_under_way_ends_with_its_token_or_session(gateway, name, session):
    token, user = gateway.token(name), gateway.user(name)
    url = links_of(gateway.user(token=token).call).up
    assert upload_during(gateway, session, url, lambda: revoke(gateway, token=token))[2] == REVOKED
    assert user.get("a.txt") == b"old"
    url, delete = links_of(user.call).up, lambda: user.call("session_close", delete_files=True)
    assert upload_during(gateway, session, url, delete)[2] == DELETED
    assert not session.exists


def test_the_drop_box_replaces_only_the_file_that_it_showed(gateway, name, session):
    user = gateway.user(name)
    url = links_of(user.call).up

    def as_shown():
        box = html.fromstring(gateway.browser().get(url).text)
        return f"{url}?replaces={box.get_element_by_id('live').get('data-tag')}"

    shown = as_shown()
    assert gateway.http().put(shown, content=b"first").is_success
    assert error_of(gateway.http().put(shown, content=b"second"))[1] == "conflict"
    assert user.get("a.txt") == b"first"
    refused = upload_during(gateway, session, as_shown(), lambda: user.put("a.txt", b"a tool's"))
    assert (refused[1], user.get("a.txt")) == ("conflict", b"a tool's")
    stored = gateway.http().put(url, content=b"by curl").json()
    assert stored.pop("undo").startswith("Replaced 'a.txt'.")
    assert stored == {"path": "a.txt", "size": 7}


def test_a_link_of_the_release_works_until_a_rule_allows_nobody_or_its_session_goes(rig):
    gateway = rig.gateway(servers=rig.built_in(), acl=[{"server": "toy", "allowed_groups": ["a"]}])
    alice, data = gateway.user("alice", ["a"]), DataFolder(gateway.data_dir)
    alice.put("a.txt", b"old")
    (record,) = data.sessions.glob("*/session.json")
    write_record(record, {k: v for k, v in read_record(record).items() if k != "instance"})
    who = {"issuer": LOCAL_ISSUER, "subject": "alice", "session_id": "default"}
    claims = who | {"path": "a.txt", "issued": int(time.time()), "exp": int(time.time()) + 900}
    up, down = (
        "/v1/links/" + jwt.encode(claims | {"action": way}, key_bytes(data.trust, "links"), "HS256")
        for way in ("upload", "download")
    )
    links = SimpleNamespace(up=up, down=down)
    assert works(gateway, links)
    gateway.allow("file_write")
    assert gateway.http().put(up, content=b"new").status_code == 403
    alice.call("session_close", delete_files=True)
    assert refusal(gateway, links) == DELETED
