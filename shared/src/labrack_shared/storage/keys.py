"""Secret keys, made at first use."""

import secrets
from pathlib import Path

from labrack_shared.storage.records import write_record


def key_bytes(folder: Path, name: str) -> bytes:
    """The 32 random bytes of that name. Processes that race to make them get the same ones."""
    path = folder / f"{name}.key"
    if not path.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_record(path, secrets.token_bytes(32), replace=False)
    return path.read_bytes()
