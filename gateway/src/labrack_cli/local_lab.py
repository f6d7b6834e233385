"""How commands find the `labrack up` that is using a data folder, and log in to it."""

import fcntl
import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from labrack_gateway.auth.local import LocalTokens
from labrack_shared import Caller, Conflict, DataFolder
from labrack_shared.identity import LOCAL_ISSUER, OPERATOR_GROUP
from labrack_shared.storage.full_disk import unless_full

DAY = 24 * 3600
TOKEN_DAYS = 90


@contextmanager
def claim_data_folder(data_dir: Path, url: str) -> Iterator[None]:
    """A crash leaves the file but frees the lock, so `running_url` checks the lock."""
    DataFolder(data_dir).make()
    with DataFolder(data_dir).running_url.open("a+") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            raise Conflict(
                f"labrack is already running on {data_dir}, at {running_url(data_dir)}.",
                "Stop that one, or pass another --data-dir.",
            ) from None
        file.truncate(0)
        # Start even on a full disk, so that users can delete files. Commands then need --url.
        with unless_full():
            os.write(file.fileno(), url.encode())
        yield


def running_url(data_dir: Path) -> str | None:
    record = DataFolder(data_dir).running_url
    with suppress(FileNotFoundError, PermissionError), record.open() as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return file.read()
    return None


def owner() -> Caller:
    """Whoever runs this command. They can read the keys, so they are an admin."""
    return Caller(LOCAL_ISSUER, getpass.getuser(), groups=("scientists", "admin", OPERATOR_GROUP))


def owner_token(data_dir: Path) -> str:
    user = owner()
    return LocalTokens(data_dir).issue(user.subject, user.groups, TOKEN_DAYS * DAY)
