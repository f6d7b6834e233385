"""Users are served in turn, and one user's work holds up nobody else's."""

import asyncio
import threading
from contextlib import contextmanager

import pytest

from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.monitoring.logs import current_caller
from labrack_shared.queues import FairQueue, UserThreads


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


class Holders:
    """Tasks named such as `a1`, of the user `a`, that each hold a place until told."""

    def __init__(self, queue):
        self.queue, self.served, self.tasks = queue, [], {}

    async def arrive(self, names):
        async def hold(name):
            async with self.queue.turn(name[0]):
                self.served.append(name)
                await asyncio.Event().wait()

        self.tasks |= {name: asyncio.create_task(hold(name)) for name in names.split()}
        await settle()

    async def leave(self, names):
        for name in names.split():
            self.tasks[name].cancel()
        await settle()


def test_users_take_turns_whoever_came_first():
    async def scenario():
        holders = Holders(FairQueue(1))
        await holders.arrive("a1 a2 a3 a4 b1 b2 c1")
        for _ in range(6):
            await holders.leave(holders.served[-1])
        return holders.served

    assert asyncio.run(scenario()) == ["a1", "a2", "b1", "c1", "a3", "b2", "a4"]


def test_half_the_places_are_kept_for_those_who_have_none():
    async def scenario():
        holders = Holders(FairQueue(6, per_user=2))
        await holders.arrive("a1 a2 a3 b1 b2 c1 d1 e1 f1")
        return holders.served

    assert asyncio.run(scenario()) == ["a1", "a2", "b1", "c1", "d1", "e1"]


@pytest.mark.parametrize("leaving", ["b1 a1", "a1 b1"])
def test_a_cancelled_wait_costs_no_place_even_as_its_turn_comes(leaving):
    async def scenario():
        holders = Holders(FairQueue(1))
        await holders.arrive("a1 b1 c1")
        for name in leaving.split():
            holders.tasks[name].cancel()
            await asyncio.sleep(0)
        await settle()
        return holders.served[-1], [holders.queue.held_by(user) for user in "abc"]

    assert asyncio.run(scenario()) == ("c1", [0, 0, 1])


def test_only_a_wait_is_told_of():
    told = []

    @contextmanager
    def telling(name):
        told.append(name)
        yield

    async def scenario():
        queue = FairQueue(1)

        async def use(name):
            async with queue.turn(name, telling(name)):
                await settle()

        await asyncio.gather(use("first"), use("second"))

    asyncio.run(scenario())
    assert told == ["second"]


def test_work_in_a_thread_waits_only_for_that_of_the_same_user():
    begun, release = [], threading.Event()

    def block(number):
        begun.append(number)
        assert release.wait(30)
        return number

    async def as_user(name, *work):
        current_caller.set(Caller(LOCAL_ISSUER, name, name))
        return await asyncio.to_thread(*work)

    async def scenario():
        asyncio.get_running_loop().set_default_executor(UserThreads(per_user=2))
        many = asyncio.gather(*(as_user("alice", block, number) for number in range(50)))
        while len(begun) < 2:
            await asyncio.sleep(0.01)
        assert await as_user("bob", len, "ACGT") == 4
        with pytest.raises(ValueError, match="ACGT"):
            await as_user("bob", int, "ACGT")
        assert sorted(begun) == [0, 1]
        release.set()
        assert await many == list(range(50))

    asyncio.run(scenario())
