#!/usr/bin/env bash
# For the tests of set-up: a real Python 3.10, as Ubuntu 22.04 has; what set-up fetches there, as a
# conda channel and as an installed Python 3.12; the newest Python that labrack accepts; and
# systemd-analyze.
set -euo pipefail

home=.cache/other-systems
command -v systemd-analyze >/dev/null || scripts/apt-install systemd
cmp --silent "$0" "$home/installed-by" && exit 0

rm -rf "$home"
for spec in '3.10.*' '3.12.*' '3.14.* *_cp314'; do
    .venv/bin/python gateway/src/labrack_cli/installers/conda_forge.py "$home/${spec%%.\**}" "python $spec"
done
PYTHONPATH=scripts/heavy .venv/bin/python - "$home/conda-forge" <<'PYTHON'
import asyncio, os, pathlib, sys
from mirror_packages import mirror_channel

asyncio.run(mirror_channel(pathlib.Path(sys.argv[1]), None, ["bubblewrap", "python"], "3.12"))
os._exit(0)
PYTHON
cp "$0" "$home/installed-by"
