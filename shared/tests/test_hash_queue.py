"""Large files are hashed for users in turn, and nobody's thread waits for that."""

import asyncio
import hashlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from labrack_shared.identity import Caller
from labrack_shared.settings import Settings
from labrack_shared.storage.records import locked
from labrack_shared.workspace.hash_queue import HashQueue
from labrack_shared.workspace.hashes import QUEUED_BYTES
from labrack_shared.workspace.steps import version_of_status
from labrack_shared.workspace.workspaces import Workspaces


def work(name, slices, done, start):
    start.wait()
    for _ in range(slices):
        done.append(name)
        yield 0
    return threading.get_native_id(), os.nice(0)


def test_users_take_turns_and_so_do_a_users_files():
    queue, done, start = HashQueue(1), [], threading.Event()
    files = [("ann", "A", 4), ("ann", "B", 4), ("ann", "c", 1), ("bob", "d", 2)]
    futures = [queue.submit(user, work(name, size, done, start)) for user, name, size in files]
    start.set()
    assert all(future.result()[1] > os.nice(0) for future in futures)
    assert "".join(done) == "AdBdcABABAB"


def test_one_user_gets_one_thread_and_another_user_the_next():
    queue, done, start, at_once = HashQueue(2), [], threading.Event(), threading.Event()
    at_once.set()
    anns = [queue.submit("ann", work("A", 1, done, start))]
    anns.append(queue.submit("ann", work("B", 1, done, at_once)))
    queue.submit("bob", work("c", 2, done, at_once)).result()
    assert done == ["c", "c"]
    start.set()
    assert all(future.result() for future in anns)


def test_a_failure_reaches_only_its_caller():
    def failing():
        yield 0
        raise OSError("unreadable")

    queue, start = HashQueue(1), threading.Event()
    start.set()
    with pytest.raises(OSError, match="unreadable"):
        queue.submit("ann", failing()).result()
    assert queue.submit("ann", work("A", 1, [], start)).result()


def test_calls_that_wait_for_a_hash_hold_no_thread(tmp_path):
    workspaces, caller = Workspaces(Settings(data_dir=tmp_path)), Caller("issuer", "ann")
    session = workspaces.open(caller, "write").session
    session.history.make_folders()
    contents = {"large": b"L" * QUEUED_BYTES, "other": b"O" * QUEUED_BYTES, "small": b"s" * 400_000}
    for path, content in contents.items():
        (session.files.root / path).write_bytes(content)
    version = version_of_status((session.files.root / "large").stat())

    async def read(path):
        async with workspaces.open(caller, "work", tool="file_read") as workspace:
            workspace.files.open(path).close()

    async def read_all():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        with locked(session.folder("history") / "hashes" / version):  # As another process would.
            waiting = asyncio.gather(*(read("large") for _ in range(12)))
            await asyncio.wait_for(asyncio.gather(read("small"), read("other")), 60)
            assert len(session.history.steps()) == 2
        await waiting

    asyncio.run(read_all())
    inputs = [file for step in session.history.steps() for file in step.inputs]
    assert len(inputs) == 14
    assert all(file.sha256 == hashlib.sha256(contents[file.path]).hexdigest() for file in inputs)
