"""Secret keys, made at first use. `keys/` is the gateway's alone; the servers read `trust/`."""

import secrets
from pathlib import Path

from labrack_shared.storage.records import write_record


def trust_dir(data_dir: Path) -> Path:
    return data_dir / "trust"


def key_bytes(folder: Path, name: str) -> bytes:
    """The 32 random bytes of that name. Processes that race to make them get the same ones."""
    path = folder / f"{name}.key"
    if not path.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_record(path, secrets.token_bytes(32), replace=False)
    return path.read_bytes()
