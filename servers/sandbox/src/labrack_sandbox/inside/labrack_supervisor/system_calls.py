"""The system calls that code is refused, on every backend."""

from __future__ import annotations

import ctypes
import errno
import os
import struct

PR_SET_DUMPABLE, PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 4, 22, 38

# For each machine: its audit number, then fallocate, which takes disk faster than the quota can be
# watched, then add_key, request_key, keyctl, bpf, perf_event_open, userfaultfd, io_uring_setup and
# shmget, which analyses do not need and which hold or reach what no limit here covers.
REFUSED_CALLS = {
    "x86_64": (0xC000003E, 285, 248, 249, 250, 321, 298, 323, 425, 29),
    "aarch64": (0xC00000B7, 47, 217, 218, 219, 280, 241, 282, 425, 194),
}


def prctl(option: int, value: int, pointer: bytes | None = None) -> None:
    zero = ctypes.c_ulong(0)
    if ctypes.CDLL(None, use_errno=True).prctl(option, ctypes.c_ulong(value), pointer, zero, zero):
        raise OSError(ctypes.get_errno(), f"prctl({option}) failed")


def refuse_system_calls() -> None:
    """Install a seccomp filter. On "not supported", libraries fall back to plain writes."""
    if os.uname().machine not in REFUSED_CALLS:
        return
    architecture, *calls = REFUSED_CALLS[os.uname().machine]
    load, if_equal, if_at_least, return_ = 0x20, 0x15, 0x35, 0x06
    instructions = [
        (load, 0, 0, 4),
        (if_equal, 0, len(calls) + 3, architecture),
        (load, 0, 0, 0),
        (if_at_least, len(calls) + 1, 0, 0x40000000),  # The same calls by their x32 numbers.
        *((if_equal, len(calls) - index, 0, call) for index, call in enumerate(calls)),
        (return_, 0, 0, 0x7FFF0000),
        (return_, 0, 0, 0x00050000 | errno.EOPNOTSUPP),
    ]
    packed = b"".join(struct.pack("HBBI", *fields) for fields in instructions)
    program = ctypes.create_string_buffer(packed)
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    prctl(PR_SET_SECCOMP, 2, struct.pack("HP", len(instructions), ctypes.addressof(program)))
