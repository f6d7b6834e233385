"""Usage: conda_forge.py PREFIX SPEC

Installs a package of conda-forge's, for a system whose own is unfit. It needs only py-rattler and
Python 3.10. As for conda, CONDA_CHANNEL_ALIAS may name a mirror's folder of channels.
"""

import asyncio
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from rattler import Gateway, VirtualPackage, install, solve


async def install_package(prefix: Path, spec: str) -> None:
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS")
    channel = f"{mirror.rstrip('/')}/conda-forge" if mirror else "conda-forge"
    with TemporaryDirectory() as folder:
        cache = Path(folder)
        gateway, machine = Gateway(cache_dir=cache), VirtualPackage.detect()
        records = await solve([channel], [spec], gateway=gateway, virtual_packages=machine)
        await install(records, prefix, cache, execute_link_scripts=False, show_progress=False)


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(install_package(Path(sys.argv[1]).absolute(), sys.argv[2]))
    except Exception as error:  # noqa: BLE001 - rattler's errors have no common base
        print(f"conda-forge did not provide {sys.argv[2]}: {error}", file=sys.stderr, flush=True)
        status = 1
    os._exit(status)  # rattler's threads can crash a Python that is shutting down.
