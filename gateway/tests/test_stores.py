"""One contract for both stores, and two gateways on each."""

import asyncio
import sqlite3
import subprocess
from contextlib import closing

import pytest
from gateway_rig import error_of
from page_reader import Reader
from redis import Redis
from toy_upstream import Toy, tool

from labrack_gateway.settings import GatewaySettings
from labrack_gateway.stores import open_store
from labrack_gateway.stores.vault import Vault
from labrack_shared.errors import Unavailable
from labrack_shared.testing import eventually

pytestmark = pytest.mark.anyio


class RedisServer:
    def __init__(self, folder):
        self._folder, self._socket = folder, folder / "s"
        self.url = f"unix://{self._socket}"

    def start(self):
        self._socket.unlink(missing_ok=True)
        options = ["--port", "0", "--unixsocket", self._socket, "--dir", self._folder]
        durable = ["--appendonly", "yes", "--appendfsync", "always"]
        self._process = subprocess.Popen(
            ["redis-server", *options, *durable], stdout=subprocess.DEVNULL
        )
        eventually(self._socket.exists)

    def kill(self):
        self._process.kill()
        self._process.wait()


@pytest.fixture
def redis(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("r"))
    server.start()
    yield server
    server.kill()


@pytest.fixture(params=["sqlite", "redis"])
def backend(request):
    return {"redis_url": request.getfixturevalue("redis").url} if request.param == "redis" else {}


@pytest.fixture
async def stores(backend, tmp_path):
    """Two clients of one store."""
    pair = [open_store(GatewaySettings(data_dir=tmp_path, **backend)) for _ in range(2)]
    yield pair
    for store in pair:
        await store.close()


async def test_values_are_shared_replaced_listed_and_deleted(stores):
    one, other = stores
    for key, value in {
        "a/1": "old",
        "a/µ": "",
        "a*/1": "star",
        "ab": "near",
        "A/1": "case",
    }.items():
        await one.put(key, value)
    await one.put("a/1", "Å\0\n")
    assert await other.items("a/") == {"a/1": "Å\0\n", "a/µ": ""}
    assert await other.items("a*") == {"a*/1": "star"}
    await one.put("a/1", None)
    assert (await other.get("a/1"), await other.get("a/µ")) == (None, "")


async def test_of_many_who_compare_and_set_one_wins(stores):
    attempts = [stores[n % 2].compare_and_set("key", None, str(n)) for n in range(20)]
    won = await asyncio.gather(*attempts)
    store, value = stores[0], str(won.index(True))
    assert (won.count(True), await store.get("key")) == (1, value)
    assert not await store.compare_and_set("key", "", None)
    assert await store.compare_and_set("key", value, "")
    assert not await store.compare_and_set("key", None, "x")
    assert await store.compare_and_set("key", "", None)
    assert await store.get("key") is None


async def test_values_expire(stores):
    store = stores[0]
    await store.put("kept", "x", 600)
    await store.put("put", "x", 0.01)
    await store.compare_and_set("swapped", None, "x", 0.01)
    await asyncio.sleep(0.05)
    assert await store.items("") == {"kept": "x"}
    assert await store.compare_and_set("put", None, "again")


async def test_a_secret_opens_only_with_its_key_and_under_its_name(stores, tmp_path):
    store = stores[0]
    vault = Vault(store, tmp_path)
    assert await vault.compare_and_set("alice", None, "refresh-token")
    assert await vault.get("alice") == "refresh-token"
    assert "refresh-token" not in await store.get("alice")
    await store.put("bob", await store.get("alice"))
    assert await vault.get("bob") is await Vault(store, tmp_path / "other").get("alice") is None


async def test_a_newer_labracks_file_is_not_touched(tmp_path):
    (tmp_path / "gateway").mkdir()
    with closing(sqlite3.connect(tmp_path / "gateway" / "state.sqlite3")) as db:
        db.execute("PRAGMA user_version = 2")
    store = open_store(GatewaySettings(data_dir=tmp_path))
    with pytest.raises(Unavailable, match="newer labrack"):
        await store.put("a", "b")
    await store.close()


def test_changes_reach_a_second_replica_and_outlive_both(rig, backend):
    toy, settings = Toy(tools=["echo", "steps"]), backend | {"discovery": {"ttl_seconds": 0}}
    url = rig.serve(toy.app()).url
    first, second = rig.gateway(**settings), rig.gateway(**settings)
    alice, bob = second.user("alice"), second.http(second.token("bob"))
    first.register("toy", url)
    first.register("passing", url)
    assert second.try_to_register("toy", url).status_code == 409
    eventually(lambda: len(alice.tools()) == 4)
    toy.tools.append(tool("late"))
    first.allow("toy_steps", "admin")
    first.admin.delete("/v1/admin/tools/passing")
    first.admin.post("/v1/admin/tokens/revoke", json={"user": "bob"})
    first.refresh(server="toy")
    eventually(lambda: list(alice.tools()) == ["toy_echo", "toy_late"])
    assert bob.get("/v1/connections").status_code == 401
    first.stop()
    second.stop()
    restarted = rig.gateway(**settings).user("alice")
    assert list(eventually(restarted.tools)) == ["toy_echo", "toy_late"]


def test_calls_go_on_while_redis_is_down(rig, redis):
    url = rig.serve(Toy().app()).url
    gateway = rig.gateway(redis_url=redis.url)
    gateway.register("toy", url)
    redis.kill()
    assert gateway.user().call("toy_echo")["tool"] == "echo"
    assert "Redis is unavailable" in error_of(gateway.try_to_register("other", url))[2]
    # One that has never read the ACLs and the revocations lets nobody in.
    late = rig.gateway(redis_url=redis.url, ready=False)
    assert late.admin.post("/mcp").status_code == late.admin.get("/readyz").status_code == 503
    redis.start()
    eventually(lambda: late.admin.get("/readyz").status_code == 200)
    gateway.register("other", url)
    assert late.user().call("toy_echo")["tool"] == "echo"


@pytest.mark.heavy
def test_a_forms_outcome_is_told_whatever_becomes_of_redis(rig, redis):
    settings = {"redis_url": redis.url, "servers": rig.built_in()}
    gateway, replica = rig.gateway(**settings), rig.gateway(**settings).browser()
    alice, store = Reader(gateway, "alice"), Redis.from_url(redis.url)
    files = gateway.http(gateway.token("alice"))
    replica.cookies.update(dict(alice.http.cookies))
    for name in ("a.txt", "b.txt"):
        files.put(f"/v1/files/{name}", content=b"a").raise_for_status()

    def send(route, fields=None, **query):
        headers = {"referer": f"{gateway.url}/sessions/members"}
        query["login"] = alice.login
        sent = alice.http.post(
            route, params=query, data=fields, headers=headers, follow_redirects=False
        )
        return sent.headers["location"].removeprefix(gateway.url)

    onward = [send("/sessions/share", {"form": "share", "member": "TYPED"}) for _ in range(3)]
    (key,) = store.keys("*outcome*")
    assert 0 < store.ttl(key) <= 120 and b"TYPED" not in store.get(key)
    assert ["TYPED" in replica.get(each).text for each in onward] == [False, False, True]
    assert not store.keys("*outcome*")

    waiting = send("/sessions/describe", {"description": "Yeast"})
    store.config_set("min-replicas-to-write", 1)  # It refuses writes, as when its disk is full.
    assert "The description is saved." in replica.get(waiting).text
    assert "“a.txt” is deleted." in replica.get(send("/files/delete", path="a.txt")).text
    refused = send("/sessions/share", {"form": "share", "member": "é" * 9000, "role": "reader"})
    assert len(refused) < 4000 and "has seen no user" in replica.get(refused).text
    other = gateway.browser().get(refused, headers=files.headers)
    assert (other.status_code, "has seen no user" in other.text) == (200, False)

    redis.kill()
    assert alice.post("/files/delete", path="b.txt").status == 503
    assert "Redis is unavailable" in alice.text
    files.delete("/v1/files/b.txt").raise_for_status()
    files.post("/v1/purge/files", json={"path": "b.txt"}).raise_for_status()
    alice.http.close()
