import shlex
import sys
from contextlib import ExitStack

import pytest
from judges.keycloak_server import ADMIN_ONLY, running_keycloak
from judges.makers_sites import MakersSites
from judges.outside_programs import python_of, server_everything, serving
from lab import Lab


@pytest.fixture(scope="session")
def sites(tmp_path_factory):
    with MakersSites(tmp_path_factory.mktemp("sites")) as double:
        yield double


@pytest.fixture(scope="session")
def keycloak(tmp_path_factory, sites):
    with running_keycloak(tmp_path_factory.mktemp("keycloak"), sites) as server:
        yield server


@pytest.fixture(scope="session")
def lab_with_login(keycloak, tmp_path_factory):
    keycloak.add_user("alice", "scientists")
    keycloak.add_user("bob", "admin")
    config = {
        "oidc": {"issuer": keycloak.issuer, "audience": "labrack"},
        "acl": [{"tool": ADMIN_ONLY, "allowed_groups": ["admin"]}],
    }
    with Lab(tmp_path_factory.mktemp("lab"), config) as running:
        yield running


@pytest.fixture(scope="session")
def conformance_upstream():
    with serving(sys.executable, "conformance_upstream.py") as url:
        yield url


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """In place of the usual lab, one that may reach and run the outside servers."""
    config = {
        "outbound": {"allowed_hosts": ["127.0.0.1"]},
        "stdio": {"allowed_commands": [server_everything(), shlex.quote(python_of("mcp1"))]},
    }
    with Lab(tmp_path_factory.mktemp("lab"), config) as running:
        yield running


@pytest.fixture(scope="session")
def admin(lab):
    return lab.user("root", ["admin"]).http


@pytest.fixture
def register(admin):
    """Registers an upstream for scientists, until the test ends."""
    with ExitStack() as stack:

        def add(name, **fields):
            body = {"name": name, "description": name, "allowed_groups": ["scientists"], **fields}
            reply = admin.post("/v1/admin/tools/register", json=body)
            assert reply.is_success, reply.text
            stack.callback(admin.delete, f"/v1/admin/tools/{name}")

        yield add
