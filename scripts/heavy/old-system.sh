#!/usr/bin/env bash
# For the tests of set-up: a real Python 3.10, as Ubuntu 22.04 has, a conda channel with what set-up
# fetches there, and systemd-analyze.
set -euo pipefail

home=.cache/old-system
command -v systemd-analyze >/dev/null || scripts/apt-install systemd
cmp --silent "$0" "$home/installed-by" && exit 0

rm -rf "$home"
.venv/bin/python gateway/src/labrack_cli/installers/conda_forge.py "$home/python" 'python 3.10.*'
PYTHONPATH=scripts/heavy .venv/bin/python - "$home/conda-forge" <<'PYTHON'
import asyncio, os, pathlib, sys
from mirror_packages import mirror_channel

asyncio.run(mirror_channel(pathlib.Path(sys.argv[1]), None, ["bubblewrap", "python"], "3.12"))
os._exit(0)
PYTHON
cp "$0" "$home/installed-by"
