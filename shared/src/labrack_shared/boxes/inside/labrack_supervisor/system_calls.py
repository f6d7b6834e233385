"""The seccomp filter: the system calls that code is refused, and those that wait for process 1."""

from __future__ import annotations

import ctypes
import errno
import os
import struct

PR_SET_DUMPABLE, PR_SET_NO_NEW_PRIVS = 4, 38
LOAD, IF_EQUAL, IF_AT_LEAST, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
ALLOW, FAIL = 0x7FFF0000, 0x00050000
NUMBER_AT, ARCHITECTURE_AT, ARGUMENTS_AT = 0, 4, 16
SLICE_NANOSECONDS = 3_100_000
"""Just over the kernel's default, which is at most 3 ms."""

MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}
"""The audit number, and the column of `NUMBERS`."""
NUMBERS = {
    "fallocate": (285, 47),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
    "io_uring_setup": (425, 425),
    "shmget": (29, 194),
    "open": (2, None),
    "creat": (85, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "truncate": (76, 45),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "execve": (59, 221),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "link": (86, None),
    "linkat": (265, 37),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "seccomp": (317, 277),
    "read": (0, 63),
    "futex": (202, 98),
    "poll": (7, None),
    "ppoll": (271, 73),
    "sched_setattr": (314, 274),
    "timer_create": (222, 107),
    "timer_settime": (223, 110),
}
# fallocate takes disk faster than the quota can be watched. Analyses do not need the others, which
# hold or reach what no limit here covers.
REFUSED = (
    *("fallocate", "add_key", "request_key", "keyctl", "bpf", "perf_event_open"),
    *("userfaultfd", "io_uring_setup", "shmget"),
)
TRAPPED = (
    *("open", "creat", "openat", "truncate", "unlink", "unlinkat", "execve"),
    *("rename", "renameat", "renameat2", "link", "linkat", "mknod", "mknodat"),
)

libc = ctypes.CDLL(None, use_errno=True)


def numbers_of(*names: str) -> dict[int, str]:
    """Of those calls that this machine has."""
    if (machine := os.uname().machine) not in MACHINES:
        raise OSError(errno.ENOSYS, f"The sandbox runs on x86_64 and aarch64, not on {machine}")
    numbered = ((NUMBERS[name][MACHINES[machine][1]], name) for name in names)
    return {number: name for number, name in numbered if number is not None}


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def prctl(option: int, value: int) -> None:
    checked(libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def yield_to_others(nice: int) -> None:
    """From Linux 6.12, a thread that wakes need not wait for one with a longer time slice."""
    nice = os.nice(max(0, nice - os.nice(0)))
    attributes = struct.pack("IIQiIQQQ", 48, os.SCHED_OTHER, 0, nice, 0, SLICE_NANOSECONDS, 0, 0)
    (number,) = numbers_of("sched_setattr")
    libc.syscall(ctypes.c_long(number), 0, attributes, 0)


def install_filter(trap: int, flags: int = 0) -> int:
    """`trap` is the action for calls on files. Gives the listener, if `flags` ask for one."""
    instructions = _filter(trap)
    packed = b"".join(struct.pack("HBBI", *fields) for fields in instructions)
    program = ctypes.create_string_buffer(packed)
    header = struct.pack("HP", len(instructions), ctypes.addressof(program))
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    (number,) = numbers_of("seccomp")
    return checked(libc.syscall(*map(ctypes.c_long, (number, 1, flags)), header))


def _filter(trap: int) -> list[tuple[int, int, int, int]]:
    # On "not supported", libraries fall back to plain writes, and to openat.
    refuse, allow = (RETURN, 0, 0, FAIL | errno.EOPNOTSUPP), (RETURN, 0, 0, ALLOW)
    rules = {number: [refuse] for number in numbers_of(*REFUSED)}
    rules.update({n: [(RETURN, 0, 0, FAIL | errno.ENOSYS)] for n in numbers_of("openat2")})
    rules.update({number: [(RETURN, 0, 0, trap)] for number in numbers_of(*TRAPPED)})
    for number, name in numbers_of("open", "openat").items():
        flags_at = ARGUMENTS_AT + 8 * (1 if name == "open" else 2)
        no_content = (IF_ANY_BIT, 0, 1, os.O_DIRECTORY | os.O_PATH)
        rules[number] = [(LOAD, 0, 0, flags_at), no_content, allow, *rules[number]]
    instructions = [
        *((LOAD, 0, 0, ARCHITECTURE_AT), (IF_EQUAL, 1, 0, MACHINES[os.uname().machine][0]), refuse),
        # The same calls by their x32 numbers.
        *((LOAD, 0, 0, NUMBER_AT), (IF_AT_LEAST, 0, 1, 0x40000000), refuse),
    ]
    for number, rule in rules.items():
        instructions += [(IF_EQUAL, 0, len(rule), number), *rule]
    return [*instructions, allow]
