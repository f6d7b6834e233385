"""`labrack setup`."""

import subprocess
import sys
from pathlib import Path

from labrack_cli.installers import run_script
from labrack_cli.installers.sandbox import allow_user_namespaces, provide_bubblewrap
from labrack_shared.errors import Unavailable
from labrack_shared.programs import find_program

PACKAGES = {"blastp": "ncbi-blast+", "git": "git", "tesseract": "tesseract-ocr"}
"""Each program with its Debian package."""
SANDBOX_PACKAGES = {
    "bwrap": "bubblewrap",
    "mafft": "mafft",
    "FastTree": "fasttree",
    "samtools": "samtools",
}
R_PACKAGES = ("r-base-core", "r-cran-jsonlite", "r-cran-ggplot2")
FONT_FOLDERS = (Path("/usr/share/fonts"), Path("/usr/local/share/fonts"))


def setup(*, apparmor_profile: bool = False, without_nextflow: bool = False) -> None:
    """Install the programs that the tools run: BLAST+, R, bubblewrap, Nextflow and others.

    It installs only what is missing, and says so before it uses sudo. It ends with status 1 if a
    step failed.

    Args:
        apparmor_profile: Do not ask before installing the profile that Ubuntu 24.04 needs.
        without_nextflow: Leave out Nextflow, and Java with it.
    """
    missing = _missing_packages()
    done = {"the system's packages": not missing or run_script("apt-install", *missing)}
    if sys.platform == "linux":
        done["the sandbox"] = provide_bubblewrap() and allow_user_namespaces(apparmor_profile)
    if not without_nextflow:
        done["Nextflow"] = run_script("install-nextflow", sys.prefix)
    if failed := [step for step, succeeded in done.items() if not succeeded]:
        raise Unavailable(
            f"Not set up: {', '.join(failed)}.",
            "labrack starts all the same, and `labrack doctor` says which tools are affected.",
        )


def _missing_packages() -> list[str]:
    is_linux = sys.platform == "linux"
    wanted = PACKAGES | (SANDBOX_PACKAGES if is_linux else {"docker": "docker"})
    missing = [package for program, package in wanted.items() if not find_program(program)]
    if is_linux and not _has_r():
        missing += R_PACKAGES
    # For Chinese, Japanese and Korean labels in figures.
    if is_linux and not any(any(folder.rglob("wqy-microhei*")) for folder in FONT_FOLDERS):
        missing.append("fonts-wqy-microhei")
    return missing


def _has_r() -> bool:
    """With its libraries, as the sandbox finds them: not those in a home folder."""
    rscript = find_program("Rscript")
    check = "invisible(lapply(c('jsonlite', 'ggplot2'), find.package))"
    options = ["--vanilla", "--default-packages=NULL", "-e", check]
    bare = {"PATH": "/usr/bin:/bin", "HOME": "/nonexistent"}
    return bool(
        rscript
        and not subprocess.run([rscript, *options], env=bare, capture_output=True).returncode
    )
