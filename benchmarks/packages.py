"""How soon a package that the lab has installed before is ready in another user's session.

It installs from PyPI and conda-forge, and needs about 3 GB of disk.
"""

import statistics
import tempfile
import time

from benchmark_targets import finish, report
from lab import Lab

PACKAGES = {
    "pypi:lifelines": ("run_python", {"code": "import lifelines"}),
    "pypi:scanpy": ("run_python", {"code": "import scanpy"}),
    "pypi:snakemake": ("run_shell", {"command": "snakemake --version"}),
    "conda:jq": ("run_shell", {"command": "jq --version"}),
    "conda:r-drc": ("run_r", {"code": "library(drc)"}),
}
OTHER_USERS = 3
TARGET_SECONDS = 5


def install_and_use(user, package):
    """The seconds that each takes."""
    tool, arguments = PACKAGES[package]
    began = time.perf_counter()
    user.result("package_install", packages=[package], session=package)
    installed = time.perf_counter()
    assert not user.result(tool, **arguments, session=package).get("exit_code")
    return installed - began, time.perf_counter() - installed


def main():
    config = {"packages": {"channels": ["conda-forge"]}}
    with tempfile.TemporaryDirectory() as folder, Lab(folder, config) as lab:
        users = [lab.user(f"user{number}") for number in range(1 + OTHER_USERS)]
        for package in PACKAGES:
            (first, _), *others = (install_and_use(user, package) for user in users)
            again, use = map(statistics.median, zip(*others, strict=True))
            report(
                f"{package:16} first {first:5.1f} s   again {again:4.1f} s ({again / first:.2f} of "
                f"the first; target {TARGET_SECONDS} s)   first use {use:4.1f} s",
                again <= TARGET_SECONDS,
            )


if __name__ == "__main__":
    main()
    finish()
