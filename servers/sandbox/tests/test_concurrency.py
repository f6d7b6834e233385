"""Tasks and pools of processes in `run_python`, on every backend."""

import pytest
from sandbox_backends import python

POOLS = "import multiprocessing as mp\nfrom concurrent.futures import ProcessPoolExecutor\n"


def test_one_event_loop_serves_every_cell(newcomer):
    code = """
import asyncio
queue = asyncio.Queue()
async def double(): return 2 * await queue.get()
first, second = asyncio.create_task(double()), asyncio.create_task(double())
queue.put_nowait(1)
await first
"""
    assert python(newcomer, code)["value"] == "2"
    assert python(newcomer, "asyncio.run(asyncio.sleep(0, 5))")["value"] == "5"
    python(newcomer, "third = asyncio.create_task(double())")
    python(newcomer, "both = asyncio.gather(second, third)")
    assert (
        python(newcomer, "await queue.put(2); await queue.put(3); await both")["value"] == "[4, 6]"
    )
    code = "n = asyncio.run(asyncio.sleep(0, 5))\nawait asyncio.sleep(0, n)"
    assert python(newcomer, code)["value"] == "5"


def test_settings_outlast_a_cell_that_awaits(newcomer):
    code = """
import asyncio, decimal
decimal.getcontext().prec = 3
task = asyncio.create_task(asyncio.sleep(0))  # No need for asyncio.run(task).
await task
"""
    python(newcomer, code)
    assert python(newcomer, "str(decimal.Decimal(1) / 3)")["value"] == "'0.333'"


def test_a_pool_starts_after_a_reset(newcomer):
    python(newcomer, "%reset -f")
    code = "with mp.get_context('spawn').Pool(1) as pool: n = pool.apply(abs, [-2])\nn"
    assert python(newcomer, POOLS + code)["value"] == "2"


@pytest.mark.parametrize("wait", ["await gate.wait()", "while True: pass"])
def test_an_interrupt_ends_the_cell_but_not_other_tasks(alice, wait):
    code = (
        "import asyncio\ngate, ran = asyncio.Event(), []\ntask = asyncio.create_task(gate.wait())"
    )
    python(alice, code)
    code = f"await asyncio.sleep(0)\n{wait}\nran.append(1)"
    failure = alice.fails("run_python", code=code, timeout_seconds=0.2)
    assert (failure.code, failure.reply["variables_kept"]) == ("timed_out", True)
    reply = python(alice, "gate.set()\nawait task, ran")
    assert (reply["value"], reply["stderr"]) == ("(True, [])", "")


def test_new_processes_run_the_functions_and_classes_of_cells(newcomer):
    code = """
import dataclasses, math, threading
@dataclasses.dataclass
class Well:
    od: float
def start(value):
    global blank
    blank = value
def correct(well): return Well(math.floor(well.od * FACTOR) - blank)
def needs_lock(): return lock.locked()
def needs_much(): return len(much)
FACTOR, blank, lock, much = 2, None, threading.Lock(), bytes(2 << 20)
"""
    python(newcomer, POOLS + code)
    code = """
with mp.get_context("spawn").Pool(1, start, [1]) as pool: first = pool.map(correct, [Well(2)])
with ProcessPoolExecutor(1, mp.get_context("forkserver"), start, [2]) as pool:
    second, size = pool.submit(correct, Well(2)).result(), pool.submit(needs_much).result()
    refusal = pool.submit(needs_lock).exception()
print(refusal)
first == [Well(3)], second, size
"""
    reply = python(newcomer, code, timeout_seconds=20)
    assert reply["value"] == f"(True, Well(od=2), {2 << 20})"
    assert "needs_lock could not be sent to a new process (cannot pickle" in reply["stdout"]


@pytest.mark.parametrize(
    "code",
    [
        "with mp.get_context('spawn').Pool(1) as pool:\n  def late(n): pass\n  pool.map(late, [1])",
        "with mp.Pool(1, lambda: 1 / 0) as pool: list(pool.imap_unordered(abs, [1, 2]))",
    ],
)
def test_a_pool_whose_worker_fails_does_not_hang(alice, code):
    failure = alice.fails("run_python", code=POOLS + code, timeout_seconds=20)
    assert "Define the function before making the pool" in failure.message
