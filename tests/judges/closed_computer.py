"""A user's computer for real clients: an empty home, no variables and no route out. Needs root."""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from judges.outside_programs import installed

CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1


class ClosedComputer(ExitStack):
    """Its network namespace has only loopback, where `ports` lead to the test's own servers."""

    def __init__(self, home, ports):
        super().__init__()
        self.home = home
        # A namespace belongs to a thread, and to the sockets and processes that the thread makes.
        self._inside = self.enter_context(ThreadPoolExecutor(1, initializer=_leave_network))
        assert [name for _, name in self.call(socket.if_nameindex)] == ["lo"]
        for port in ports:
            listener = self.enter_context(self.call(socket.create_server, ("127.0.0.1", port)))
            self.callback(listener.shutdown, socket.SHUT_RDWR)
            _in_background(_forward, listener, port)
        (programs := home / "bin").mkdir()
        (programs / "node").symlink_to(installed("node/bin/node"))
        modules = installed("judges/node_modules")
        (programs / "codex").symlink_to(modules / ".bin/codex")
        # npm's own `claude` is put in place by an install script, which is not run.
        (programs / "claude").symlink_to(next(modules.glob("@anthropic-ai/claude-code-*/claude")))
        self.environment = {"HOME": str(home), "PATH": f"{programs}:/usr/bin:/bin"}

    def call(self, function, *arguments, **options):
        return self._inside.submit(function, *arguments, **options).result()

    def start(self, command, cwd=None, **options):
        """A shell command, which ends with this computer or after four minutes."""
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **options}
        process = self.call(
            subprocess.Popen,
            ["timeout", "240", "sh", "-c", command],
            cwd=cwd or self.home,
            env=self.environment,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )
        self.enter_context(process)
        self.callback(process.terminate)
        return process

    def run(self, command, cwd=None):
        process = self.start(command, cwd)
        printed, _ = process.communicate()
        assert process.returncode == 0, printed
        return printed


def _leave_network():
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET):
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def _in_background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _forward(listener, port):
    with suppress(OSError):
        while True:
            _in_background(_join, listener.accept()[0], port)


def _join(client, port):
    with client, suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
        replies = _in_background(_copy, server, client)
        _copy(client, server)
        replies.join()


def _copy(source, target):
    with suppress(OSError):
        while chunk := source.recv(65536):
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)
