"""`labrack setup`."""

import subprocess
import sys
from pathlib import Path

from labrack_cli.installers import run_script
from labrack_cli.installers.sandbox import allow_user_namespaces, provide_bubblewrap
from labrack_cli.options import DEFAULT_INSTALLATION, Installation
from labrack_shared.boxes import stack
from labrack_shared.boxes.backends import backend_for
from labrack_shared.boxes.backends.contract import SYSTEM_PATH
from labrack_shared.errors import Unavailable
from labrack_shared.programs import find_program

PACKAGES = {"blastp": "ncbi-blast+", "git": "git", "tesseract": "tesseract-ocr"}
"""Each program with its Debian package."""
SANDBOX_PACKAGES = {"mafft": "mafft", "FastTree": "fasttree", "samtools": "samtools"}
R_PACKAGES = ("r-base-core", "r-cran-jsonlite", "r-cran-ggplot2")
FONT_FOLDERS = (Path("/usr/share/fonts"), Path("/usr/local/share/fonts"))


def setup(
    *,
    apparmor_profile: bool = False,
    without_nextflow: bool = False,
    installation: Installation = DEFAULT_INSTALLATION,
) -> None:
    """Install the programs that the tools run: BLAST+, R, bubblewrap, Nextflow and others.

    It installs only what is missing, and says so before it uses sudo. It ends with status 1 if a
    step failed.

    Args:
        apparmor_profile: Do not ask before installing the profile that Ubuntu 24.04 needs.
        without_nextflow: Leave out Nextflow, and Java with it.
    """
    settings = installation.settings()
    is_linux = sys.platform == "linux"
    runs_code_here = is_linux and backend_for(settings.sandbox).runs_host_programs
    # Pipelines use it too, to keep the lab's folders read-only.
    needs_bubblewrap = is_linux and (runs_code_here or settings.files.folders or apparmor_profile)
    wanted = PACKAGES | ({"bwrap": "bubblewrap"} if is_linux else {"docker": "docker"})
    missing = [package for program, package in wanted.items() if not find_program(program)]
    if runs_code_here:
        missing += _missing_from_sandbox(settings.sandbox.rscript)
    done = {"the system's packages": not missing or run_script("apt-install", *missing)}
    if R_PACKAGES[0] in missing:
        done["R"] = _check_r(settings.sandbox.rscript)
    if needs_bubblewrap:
        done["bubblewrap"] = provide_bubblewrap() and allow_user_namespaces(apparmor_profile)
    if not without_nextflow:
        done["Nextflow"] = run_script("install-nextflow", sys.prefix)
    if failed := [step for step, succeeded in done.items() if not succeeded]:
        raise Unavailable(
            f"Not set up: {', '.join(failed)}.",
            "labrack starts all the same, and `labrack doctor` says which tools are affected.",
        )


def _missing_from_sandbox(rscript: str) -> list[str]:
    missing = [name for tool, name in SANDBOX_PACKAGES.items() if not stack.has_program(tool)]
    if not _has_r(find_program(rscript)):
        missing += R_PACKAGES
    # For Chinese, Japanese and Korean labels in figures.
    if not any(any(folder.rglob("wqy-microhei*")) for folder in FONT_FOLDERS):
        missing.append("fonts-wqy-microhei")
    return missing


def _check_r(rscript: str) -> bool:
    """The system's packages do not help another R that comes before the system's."""
    found = find_program(rscript)
    if _has_r(found):
        return True
    print(
        f"The sandbox's R, {found or rscript}, is missing or lacks jsonlite or ggplot2. Install "
        "them in its own library, or name another R in the setting sandbox.rscript, such as "
        "/usr/bin/Rscript.",
        file=sys.stderr,
    )
    return False


def _has_r(rscript: str | None) -> bool:
    """With its libraries, as the sandbox finds them: not those in a home folder."""
    check = "invisible(lapply(c('jsonlite', 'ggplot2'), find.package))"
    options = ["--vanilla", "--default-packages=NULL", "-e", check]
    bare = {"PATH": SYSTEM_PATH, "HOME": "/nonexistent"}
    return bool(
        rscript
        and not subprocess.run([rscript, *options], env=bare, capture_output=True).returncode
    )
