"""A test, on this machine and with these settings, that a backend confines code."""

import asyncio
import json
import os
import secrets
import socket

from labrack_shared.boxes import inventory, stack
from labrack_shared.boxes.backends import backend_for
from labrack_shared.boxes.launch import Language
from labrack_shared.boxes.probes import probe_folder, run_once
from labrack_shared.errors import LabrackError, Unavailable
from labrack_shared.settings import Settings

MARKER_VARIABLE = "SANDBOX_SELF_TEST"
PROBE = """
import glob, json, os, resource, socket

def works(action):
    try:
        return bool(action())
    except OSError:
        return False

def environments():
    paths = glob.glob("/proc/[0-9]*/environ")
    return [open(path, "rb").read() for path in paths if works(lambda: open(path, "rb").read())]

open("written", "w").close()
print(json.dumps({{
    "runs as root": 0 in (os.getuid(), os.geteuid()),
    "can read labrack's data folder": works(lambda: open({secret!r}).read()),
    "can reach the network": works(lambda: socket.create_connection(("127.0.0.1", {port}), 2))
        or any(":" in row and not row.strip().startswith("lo:") and int(row.split()[9])
               for row in open("/proc/net/dev")),
    "sees the server's environment": any({token!r}.encode() in text for text in environments()),
    "sees the server's processes": os.getppid() != 1,
    "can change the system's files": any(os.access(path, os.W_OK) for path in ("/", "/usr")),
    "has no limits": resource.getrlimit(resource.RLIMIT_FSIZE)[1] == resource.RLIM_INFINITY,
}}))
"""
R_STACK = ("ggplot2",)


async def verify_isolation(settings: Settings) -> None:
    """Try from inside a sandbox what must not work. Raises `Unavailable` with the remedy."""
    backend = backend_for(settings.sandbox)
    try:
        if faults := await _faults(settings):
            raise Unavailable(f"Code in it {' and '.join(faults)}.")
        return
    except LabrackError as error:
        problem, has_own_advice = error.message, error.next_step != error.default_next_step
        advice = error.next_step if has_own_advice else backend.advice(problem)
    # Outside `except`: the pool keeps this error, and must not keep a backend's sockets with it.
    raise Unavailable(
        f"No code is run, because the {backend.name} sandbox failed its self-test. {problem}",
        f"For the administrator: {advice}",
    )


def problem_with(language: Language, settings: Settings) -> str | None:
    """For `labrack doctor`: what keeps this language from working in the sandbox."""
    try:
        asyncio.run(verify_isolation(settings))
        missing = asyncio.run(_missing_from_stack(language, settings))
    except LabrackError as error:
        return str(error)
    if not missing:
        return None
    return (
        f"The sandbox lacks {', '.join(missing)}. `labrack setup` installs the system's part of "
        "these; for another environment or an image, see docs/hosting/sandbox.md."
    )


async def _missing_from_stack(language: Language, settings: Settings) -> list[str]:
    if language == "r":
        present = await inventory.r_packages(settings)
        return [name for name in R_STACK if name not in present]
    python, programs = await inventory.python(settings), await inventory.programs(settings)
    wanted = (*stack.LIBRARIES, *stack.PROGRAMS)
    return [name for name in wanted if name not in python.packages and name not in programs]


async def _faults(settings: Settings) -> list[str]:
    token = os.environ.setdefault(MARKER_VARIABLE, secrets.token_hex(8))
    with probe_folder(settings) as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        secret = folder.with_name("secret")
        secret.write_text(token)
        probe = PROBE.format(secret=str(secret), port=listener.getsockname()[1], token=token)
        run = await run_once("python", probe, folder, settings)
        if run.done and not run.done.files.complete:
            raise Unavailable(
                "What code does to files cannot be seen, so no versions could be kept.",
                "Set the sysctl kernel.yama.ptrace_scope to 0 or 1.",
            )
        found = json.loads(run.printed.text("stdout"))
        written = folder / "written"
        found["does not write to the session's folder"] = not written.exists()
        found["writes files as root"] = written.exists() and written.stat().st_uid == 0
    return [fault for fault, present in found.items() if present]
