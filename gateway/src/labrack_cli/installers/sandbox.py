"""Making bubblewrap work where the system's is too old, or AppArmor stops it."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from labrack_cli.installers import FOLDER, setup_command
from labrack_shared.boxes.backends import bubblewrap

PROFILE = FOLDER / "labrack-bwrap"
INSTALLED_PROFILE = Path("/etc/apparmor.d") / PROFILE.name
PROFILED_PROGRAM = "/usr/bin/bwrap"
"""Only root can replace it. A profile for a user's file would exempt whatever they put there."""
NOBODY = 65534
QUESTION = f"""\
This system lets a program make user namespaces only if it has an AppArmor profile, and the sandbox
needs them. This profile allows them for {PROFILED_PROGRAM}, whoever runs it. So every local user
could reach the parts of the kernel that the restriction guards. Code in the sandbox still cannot.

{{profile}}
Install it as {INSTALLED_PROFILE}? [y/N] """


def provide_bubblewrap() -> bool:
    if (found := bubblewrap.find_bwrap()) and not bubblewrap.is_too_old(found):
        return True
    prefix = bubblewrap.OWN_BWRAP.parent.parent
    lack = f"{found} is too old" if found else "There is no bubblewrap"
    print(f"{lack}. Installing conda-forge's in {prefix}", file=sys.stderr)
    command = [sys.executable, "-P", str(FOLDER / "conda_forge.py"), str(prefix), "bubblewrap>=0.8"]
    return not subprocess.run(command).returncode


def allow_user_namespaces(agreed: bool) -> bool:
    bwrap = bubblewrap.find_bwrap()
    if not bwrap or not bubblewrap.is_restricted() or _makes_namespaces(bwrap):
        return True
    if os.path.realpath(bwrap) != os.path.realpath(PROFILED_PROGRAM):
        return _refuse(f"AppArmor stops {bwrap}. Put the system's bubblewrap first on PATH.")
    steps = [
        ["install", "-m", "644", str(PROFILE), str(INSTALLED_PROFILE)],
        ["apparmor_parser", "--replace", str(INSTALLED_PROFILE)],
    ]
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    is_possible = not sudo or shutil.which("sudo")
    if is_possible and (agreed or _agrees()) and all(_succeeds(sudo + step) for step in steps):
        return _makes_namespaces(bwrap) or _refuse("With the profile, bubblewrap still fails.")
    return _refuse(
        "bubblewrap will run nothing until it has its AppArmor profile. To install that, "
        f"run `{setup_command()} --apparmor-profile`, or as root:\n"
        + "\n".join(f"  {shlex.join(step)}" for step in steps)
    )


def _makes_namespaces(bwrap: str) -> bool:
    """As an ordinary user, since root is not restricted and a box is never root's."""
    command = [bwrap, "--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "/bin/true"]
    user = NOBODY if os.geteuid() == 0 else None
    try:
        return not subprocess.run(command, user=user, cwd="/", capture_output=True).returncode
    except OSError:
        return False


def _agrees() -> bool:
    """With no terminal there is nobody to ask, and what a pipe holds is no answer."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    print(QUESTION.format(profile=PROFILE.read_text()), end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _succeeds(command: list[str]) -> bool:
    # After a plain `su`, root's PATH lacks the sbin folders.
    path = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
    try:
        return not subprocess.run(command, env=os.environ | {"PATH": path}).returncode
    except OSError as error:
        return _refuse(f"{command[0]}: {error.strerror}")


def _refuse(reason: str) -> bool:
    print(reason, file=sys.stderr)
    return False
