"""Holding a system call until process 1 has seen it: by a seccomp listener, or else by ptrace.

A listener is faster, and leaves debuggers working. gVisor has none, and a process can have only
one, which WSL and some container runtimes take for themselves.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import signal
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from .system_calls import checked, install_filter, libc

NOTIFY, TRACE = 0x7FC00000, 0x7FF00000
NEW_LISTENER, WAIT_KILLABLE = 0x8, 0x20
RECEIVE, SEND, SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
CONTINUE = SYNC_WAKE_UP = 1
NOTIFICATION, RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")

CONT, GETREGSET, SETREGSET, SEIZE, LISTEN = 7, 0x4204, 0x4205, 0x4206, 0x4208
FOLLOW_CHILDREN_AND_SECCOMP = 0x2 | 0x4 | 0x8 | 0x80
EVENT_SECCOMP, EVENT_STOP = 7, 128
REGISTERS = {"x86_64": (15, 14, 13, 12, 7, 9), "aarch64": (8, 0, 1, 2, 3, 4)}
"""Where the number and the first five arguments are, among the general registers."""


class Held(NamedTuple):
    """A system call that waits."""

    id: int
    thread: int
    number: int
    arguments: Sequence[int]


def enter_trap(parent: socket.socket) -> None:
    """In the interpreter's process, before it starts."""
    # Without the second flag, of Linux 5.19, a signal can make a waiting call fail.
    for flags in (NEW_LISTENER | WAIT_KILLABLE, NEW_LISTENER):
        with suppress(OSError):
            listener = install_filter(NOTIFY, flags)
            # Not send_fds, which in Python 3.14 imports a module: nobody could answer that open.
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))
            parent.sendmsg([b"."], [rights])
            return
    parent.send(b".")
    parent.recv(1)
    install_filter(TRACE)


def trap_of(worker: int, child: socket.socket) -> Listener | Tracer:
    _, listeners, _, _ = socket.recv_fds(child, 1, 1)
    if listeners:
        return Listener(listeners[0])
    tracer = Tracer(worker)
    with suppress(BrokenPipeError):
        child.send(b".")
    return tracer


class Listener:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        with suppress(OSError):  # From Linux 6.6, the two processes take turns on one core.
            fcntl.ioctl(descriptor, SET_FLAGS, SYNC_WAKE_UP)

    def receive(self) -> Held | None:
        notification = bytearray(NOTIFICATION.size)
        try:
            fcntl.ioctl(self.descriptor, RECEIVE, notification)
        except OSError:
            return None  # A signal has ended it.
        fields = NOTIFICATION.unpack(notification)
        return Held(fields[0], fields[1], fields[3], fields[6:])

    def stopped(self, thread: int, status: int) -> Held | None:
        return None

    def release(self, held: Held, error: int = 0) -> None:
        response = bytearray(RESPONSE.pack(held.id, 0, -error, 0 if error else CONTINUE))
        try:
            fcntl.ioctl(self.descriptor, SEND, response)
        except OSError as failure:
            if failure.errno != errno.ENOENT:
                raise


class Tracer:
    """Its descriptor only tells that there is something to wait for."""

    def __init__(self, worker: int) -> None:
        self.descriptor, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        self._places = REGISTERS[os.uname().machine]
        self._registers = (ctypes.c_uint64 * 34)()
        checked(_ptrace(SEIZE, worker, 0, FOLLOW_CHILDREN_AND_SECCOMP))

    def receive(self) -> Held | None:
        os.read(self.descriptor, 4096)
        return None

    def stopped(self, thread: int, status: int) -> Held | None:
        event, number = status >> 16, os.WSTOPSIG(status)
        if event == EVENT_SECCOMP and self._transfer(GETREGSET, thread):
            number, *arguments = (self._registers[place] for place in self._places)
            return Held(thread, thread, number, arguments)
        is_suspended = event == EVENT_STOP and number != signal.SIGTRAP
        _ptrace(LISTEN if is_suspended else CONT, thread, 0, 0 if event else number)
        return None

    def release(self, held: Held, error: int = 0) -> None:
        """To refuse a call it takes its path away, so the error is always EFAULT."""
        if error and self._transfer(GETREGSET, held.thread):
            for place in self._places[1:3]:
                self._registers[place] = 0
            self._transfer(SETREGSET, held.thread)
        _ptrace(CONT, held.thread, 0, 0)

    def _transfer(self, request: int, thread: int) -> bool:
        registers = self._registers
        vector = (ctypes.c_uint64 * 2)(ctypes.addressof(registers), ctypes.sizeof(registers))
        return _ptrace(request, thread, 1, ctypes.addressof(vector)) == 0


def _ptrace(*arguments: int) -> int:
    return int(libc.ptrace(*map(ctypes.c_long, arguments)))
