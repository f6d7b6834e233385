"""The steps of `labrack setup`.

Those that are scripts import nothing of labrack's, since make and the images run them before it is
installed.
"""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent


def setup_command() -> str:
    """With its folder if need be: after `make up`, this labrack is not on PATH."""
    own = Path(sys.executable).with_name("labrack")
    is_off_path = own.exists() and shutil.which("labrack") != str(own)
    return shlex.join([str(own) if is_off_path else "labrack", "setup"])


def run_script(name: str, *arguments: str) -> bool:
    """Whether it succeeded. If not, it has said why."""
    return not subprocess.run(["/bin/sh", FOLDER / name, *arguments]).returncode
