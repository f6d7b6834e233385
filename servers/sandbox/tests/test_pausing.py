"""Pausing an interpreter's running code, on every backend."""

import asyncio
import uuid
from contextlib import asynccontextmanager

import psutil
import pytest

from labrack_shared.boxes.interpreter import Interpreter
from labrack_shared.boxes.probes import probe_folder
from labrack_shared.errors import Cancelled, TimedOut
from labrack_shared.settings import Settings
from labrack_shared.testing import eventually

pytestmark = pytest.mark.anyio
WAIT = """
import os, subprocess, time
subprocess.Popen(["sleep", "{seconds}"], start_new_session=True)
while not os.path.exists("go"):
    time.sleep(0.01)
"""


@asynccontextmanager
async def paused(backend, tmp_path, limit):
    """An interpreter, its paused cell, a child of that, and the file that lets the cell end."""
    settings = Settings(data_dir=tmp_path / "data", sandbox=backend)
    seconds = f"120.{uuid.uuid4().int % 10**9}"

    def find():
        found = psutil.process_iter(["cmdline"])
        return next((p for p in found if p.info["cmdline"] == ["sleep", seconds]), None)

    with probe_folder(settings) as folder:
        interpreter = await Interpreter.start("python", folder, settings)
        try:
            interpreter.pause()  # Between cells, this does nothing.
            cell = asyncio.create_task(interpreter.run(WAIT.format(seconds=seconds), limit))
            child = await asyncio.to_thread(eventually, find)
            interpreter.pause()
            for process in (child, child.parent()):
                await until(process, psutil.STATUS_STOPPED)
            yield interpreter, cell, child, folder / "go"
        finally:
            await interpreter.end(Cancelled("The test is over."))


async def until(process, status):
    await asyncio.to_thread(eventually, lambda: process.status() == status)


@pytest.mark.heavy
async def test_paused_time_does_not_count_toward_the_time_limit(backend, tmp_path):
    async with paused(backend, tmp_path, limit=3) as (interpreter, cell, child, go):
        go.touch()
        await asyncio.sleep(3.1)
        assert not cell.done()
        interpreter.resume()
        run = await cell
        assert run.done and not run.done.error and not run.stop_reason
        await until(child, psutil.STATUS_SLEEPING)
        run = await interpreter.run("time.sleep(60)", 0.05)
        assert isinstance(run.stop_reason, TimedOut)


async def test_paused_code_can_be_cancelled_and_keeps_its_variables(backend, tmp_path):
    async with paused(backend, tmp_path, limit=60) as (interpreter, cell, child, _):
        cell.cancel()
        assert isinstance((await cell).stop_reason, Cancelled)
        await until(child, psutil.STATUS_SLEEPING)
        assert (await interpreter.run("time.__name__", 60)).done.value == "'time'"


async def test_a_paused_interpreter_can_be_ended(backend, tmp_path):
    async with paused(backend, tmp_path, limit=60) as (interpreter, cell, child, _):
        await interpreter.end(why := Cancelled("Enough."))
        assert (await cell).stop_reason is why
        await asyncio.to_thread(eventually, lambda: not child.is_running())
