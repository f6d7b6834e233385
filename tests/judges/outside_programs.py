"""Other people's programs, which the scripts in scripts/heavy install under .cache."""

import os
import shlex
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from labrack_shared.protocol.listening import listen

HERE = Path(__file__).parent
ROOT = HERE.parent.parent


def installed(path, script="judges.sh"):
    found = ROOT / ".cache" / path
    assert found.exists(), f"{found} is missing. Run scripts/heavy/{script}."
    return found


def node_program(name):
    return [str(installed("node/bin/node")), str(installed(f"judges/node_modules/.bin/{name}"))]


def inspector(url, home, *options):
    """The arguments of a process in which Inspector lists tools, and keeps nothing."""
    quiet = {"MCP_INSPECTOR_SECRET_STORE": "memory", "MCP_AUTO_OPEN_ENABLED": "false"}
    return {
        "args": [*node_program("mcp-inspector"), "--cli", url, "--method", "tools/list", *options],
        "env": os.environ | quiet | {"HOME": str(home)},
    }


def server_everything():
    return shlex.join(node_program("mcp-server-everything"))


def python_of(environment):
    return str(installed(f"judges/{environment}/bin/python"))


def run(args, **options):
    return subprocess.run(args, capture_output=True, text=True, timeout=240, **options)


@contextmanager
def serving(python, script):
    """Run a server from this folder on a loopback socket made here, and yield its address."""
    with listen("127.0.0.1", 0) as listener:
        descriptor, port = listener.fileno(), listener.getsockname()[1]
        process = subprocess.Popen([python, HERE / script, str(descriptor)], pass_fds=[descriptor])
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=120) as probe:
            probe.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert probe.recv(1), f"{script} did not start"
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()
