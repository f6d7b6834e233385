"""The default store: one file, which gateways on one machine can share."""

import asyncio
import math
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from labrack_shared.errors import Unavailable
from labrack_shared.monitoring.logs import current_caller
from labrack_shared.queues import FairQueue

FORMAT = 1
T = TypeVar("T")


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, "store")
        self._turns = FairQueue(1)
        self._connection: sqlite3.Connection | None = None

    async def get(self, key: str) -> str | None:
        return await self._run(lambda db: _select(db, key))

    async def put(self, key: str, value: str | None, ttl: float | None = None) -> None:
        await self._run(lambda db: _write(db, key, value, ttl))

    async def compare_and_set(
        self, key: str, expected: str | None, value: str | None, ttl: float | None = None
    ) -> bool:
        def swap(db: sqlite3.Connection) -> bool:
            db.execute("BEGIN IMMEDIATE")
            if matches := _select(db, key) == expected:
                _write(db, key, value, ttl)
            return matches

        return await self._run(swap)

    async def items(self, prefix: str) -> dict[str, str]:
        query = "SELECT key, value FROM entries WHERE key BETWEEN ? AND ? AND expires > ?"
        bounds = (prefix, f"{prefix}\U0010ffff", time.time())
        return await self._run(lambda db: dict(db.execute(query, bounds)))

    async def close(self) -> None:
        if self._connection:
            await asyncio.wrap_future(self._thread.submit(self._connection.close))
        self._thread.shutdown()

    async def _run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def transaction() -> T:
            self._connection = self._connection or self._connect()
            with self._connection:
                return work(self._connection)

        try:
            async with self._turns.turn(caller.user_id if (caller := current_caller.get()) else ""):
                return await asyncio.wrap_future(self._thread.submit(transaction))
        except (sqlite3.Error, OSError) as error:
            raise Unavailable(f"The gateway's SQLite store failed: {error}.") from None

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        db = sqlite3.connect(self._path)
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version == FORMAT:
            return db  # With no write, so that it also opens on a full disk.
        if version > FORMAT:
            db.close()
            message = f"{self._path.name} was written by a newer labrack."
            raise Unavailable(message, "Upgrade labrack.")
        db.executescript(f"""
            BEGIN IMMEDIATE;
            CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value TEXT, expires REAL);
            CREATE INDEX IF NOT EXISTS by_expiry ON entries (expires);
            PRAGMA user_version = {FORMAT};
            COMMIT;
        """)
        return db


def _select(db: sqlite3.Connection, key: str) -> str | None:
    query = "SELECT value FROM entries WHERE key = ? AND expires > ?"
    row = db.execute(query, (key, time.time())).fetchone()
    return str(row[0]) if row else None


def _write(db: sqlite3.Connection, key: str, value: str | None, ttl: float | None) -> None:
    db.execute("DELETE FROM entries WHERE key = ? OR expires <= ?", (key, time.time()))
    if value is not None:
        expires = math.inf if ttl is None else time.time() + ttl
        db.execute("INSERT INTO entries VALUES (?, ?, ?)", (key, value, expires))
