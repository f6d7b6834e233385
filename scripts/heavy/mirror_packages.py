"""Usage: mirror_packages.py FOLDER DATE CONDA_SPEC...

Fills FOLDER/index with the packages of FOLDER/pylock.toml, and FOLDER/channel with conda-forge's
solution for the specs on that date. Only the files for this machine and this Python are taken.
"""

import asyncio
import hashlib
import os
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import urlopen

from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename
from rattler import Gateway, RepoDataRecord, VirtualPackage, solve
from rattler.index import index_fs

from labrack_testkit.package_sources import add_to_index


def download(url: str, sha256: str) -> bytes:
    with urlopen(url, timeout=300) as reply:
        content: bytes = reply.read()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise SystemExit(f"{url} does not have the listed checksum.")
    return content


def mirror_index(folder: Path) -> None:
    tags = set(sys_tags())

    def name_of(file: dict[str, Any]) -> str:
        return str(file["url"]).rpartition("/")[2]

    for package in tomllib.loads((folder / "pylock.toml").read_text())["packages"]:
        wheels = package.get("wheels", [])
        usable = [wheel for wheel in wheels if parse_wheel_filename(name_of(wheel))[3] & tags]
        for file in usable or [package["sdist"]]:
            content = download(file["url"], file["hashes"]["sha256"])
            add_to_index(folder / "index", (name_of(file), content))


async def mirror_channel(
    channel: Path, as_of: datetime | None, specs: list[str], python: str
) -> None:
    with TemporaryDirectory() as cache:
        records = await solve(
            ["conda-forge"],
            specs,
            gateway=Gateway(cache_dir=Path(cache)),
            virtual_packages=VirtualPackage.detect(),
            constraints=[f"python {python}.*"],
            exclude_newer=as_of,
        )

    def copy(record: RepoDataRecord) -> None:
        assert record.sha256
        (channel / record.subdir).mkdir(parents=True, exist_ok=True)
        content = download(record.url, record.sha256.hex())
        (channel / record.subdir / record.file_name).write_bytes(content)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(copy, records))
    await index_fs(channel, write_shards=False, write_zst=False)


if __name__ == "__main__":
    home, date, *conda_specs = sys.argv[1:]
    mirror_index(Path(home).resolve())
    day = datetime.fromisoformat(date).replace(tzinfo=UTC)
    python = "{}.{}".format(*sys.version_info)
    asyncio.run(mirror_channel(Path(home, "channel"), day, conda_specs, python))
    os._exit(0)  # rattler's threads can crash a Python that is shutting down.
