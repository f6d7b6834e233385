"""labrack's own small files, which several processes read and write."""

import fcntl
import itertools
import json
import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from labrack_shared.errors import Unavailable

log = logging.getLogger(__name__)

FORMAT = 1


def write_record(
    path: Path, content: bytes | dict[str, Any], *, replace: bool = True, sync: bool = True
) -> bool:
    """Write a file whole or not at all, readable by its owner alone. A dict is stored as JSON.

    With `replace=False` the first writer wins, and the others get False.
    """
    if isinstance(content, dict):
        content = json.dumps({"format": FORMAT, **content}).encode()
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if sync:
                os.fsync(descriptor)
        (os.replace if replace else os.link)(draft, path)
    except FileExistsError:
        return False
    finally:
        Path(draft).unlink(missing_ok=True)
    return True


def read_record(path: Path) -> dict[str, Any] | None:
    """What `write_record` stored as JSON, or None where there is no such file."""
    try:
        with open(path, "rb", buffering=0) as file:  # Every call reads some: a buffer doubles that.
            record: dict[str, Any] = json.loads(file.readall())
    except FileNotFoundError:
        return None
    if record.pop("format") > FORMAT:
        raise Unavailable(f"{path.name} was written by a newer labrack.", "Upgrade labrack.")
    return record


def append_lines(path: str, lines: bytes) -> None:
    """Add to a file of JSON lines. Unlike SQLite, that is safe from several hosts."""
    with open(path, "a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        size = os.fstat(file.fileno()).st_size
        is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" + lines if is_torn else lines)


def size_of_file(path: str) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0


def read_lines(path: str, offset: int = 0) -> tuple[list[dict[str, Any]], int]:
    """The records that `append_lines` has finished from an offset on, and where they end."""
    records = []
    with suppress(FileNotFoundError), open(path, "rb") as file:
        file.seek(offset)
        for line in itertools.takewhile(lambda line: line.endswith(b"\n"), file):
            offset += len(line)
            if record := parse_line(line, path):
                records.append(record)
    return records, offset


def parse_line(line: bytes, path: str | Path) -> dict[str, Any] | None:
    """The record on a line of the file at `path`. None if a crash has cut it short."""
    try:
        record: dict[str, Any] = json.loads(line)
    except ValueError:
        log.warning("A line of %s is cut short", path)
        return None
    if record["format"] > FORMAT:
        raise Unavailable("A newer labrack wrote this history.", "Upgrade labrack.")
    return record


@contextmanager
def locked(path: Path, *, busy: Exception | None = None) -> Iterator[None]:
    """Hold a lock against other threads and processes. With `busy`, raise that rather than wait."""
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (fcntl.LOCK_NB if busy else 0))
        except BlockingIOError as error:
            raise busy or error from None
        yield


def key_bytes(folder: Path, name: str) -> bytes:
    """A secret key, made at first use. Processes that race to make it get the same one."""
    path = folder / f"{name}.key"
    if not path.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_record(path, secrets.token_bytes(32), replace=False)
    return path.read_bytes()
