"""One contract for both stores, and two gateways on each."""

import asyncio
import sqlite3
import subprocess
from contextlib import closing

import pytest
from gateway_rig import error_of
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
