"""Process 1 of a sandbox: it starts the interpreter and is the only one to talk to the server.

Messages are lines of JSON with a `type`. The interpreter has two pipes of its own for them, apart
from its stdout and stderr, so nothing that code prints can be taken for a message. A type that is
not named here is passed on as it is, in either direction.

Code cannot signal process 1 or open its descriptors, and when process 1 exits the kernel kills the
rest. It exits when the server's end closes, so no sandbox outlives its server.
"""

from __future__ import annotations

import codecs
import json
import os
import resource
import select
import signal
import socket
import sys
import time
from contextlib import suppress

from .activity import Activity
from .file_watch import FileWatch
from .memory import HeldMemory
from .pausing import Pause
from .read_only_files import ReadOnlyFiles
from .system_calls import PR_SET_DUMPABLE, prctl, yield_to_others
from .traps import Tracer, enter_trap, trap_of
from .usage import proc_total, processes, unlinked_bytes, work_done

PIPE_BYTES = 1 << 16
MAX_MESSAGE_BYTES = 16 << 20
BUSY_CHECK_SECONDS, IDLE_CHECK_SECONDS, QUIET_CHECK_SECONDS = 0.05, 0.5, 20
REPORTED_BYTES = 1 << 20
SUPERVISOR_TYPES = ("output", "measured", "files", "ended")
ALL_CHILDREN = 0x40000000


def send(**message: object) -> None:
    sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
    sys.stdout.buffer.flush()


def exec_worker(
    folder: str,
    command: list[str],
    rlimits: dict[str, int],
    nice: int,
    parent: socket.socket,
    *channel: int,
) -> None:
    """Put this forked process under the limits, and replace it with the interpreter."""
    try:
        os.setsid()
        yield_to_others(nice)
        os.chdir(folder)
        for name, limit in rlimits.items():
            hard = resource.getrlimit(getattr(resource, name))[1]
            limit = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
            resource.setrlimit(getattr(resource, name), (limit, limit))
        prctl(PR_SET_DUMPABLE, 1)  # Process 1 reads paths from its memory.
        enter_trap(parent)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            # R would not notice a write that failed at the file size limit.
            signal.signal(ignored_by_python, signal.SIG_DFL)
        for descriptor in channel:
            os.set_inheritable(descriptor, True)
        os.execvp(command[0], [*command, *map(str, channel)])
    except OSError as error:
        os.write(2, f"{command[0]}: {error.strerror}\n".encode())
    finally:
        os._exit(127)


class Supervisor:
    def __init__(
        self,
        folder: str,
        writable: str,
        lab: dict[str, list[str] | None],
        shared: dict[str, str],
        command: list[str],
        rlimits: dict[str, int],
        nice: int,
        max_memory: int,
        max_processes: int,
        max_output: int,
    ) -> None:
        self.max_output, self.printed = max_output, 0
        self.max_memory, self.max_processes = max_memory, max_processes
        self.disk_device, self.tmp_device = os.stat(writable).st_dev, os.stat("/tmp").st_dev
        with suppress(OSError):
            if not os.access(writable, os.X_OK):
                os.chmod(writable, 0o755)  # Earlier code removed the folder's permissions.
        self.busy = True
        self.hit_process_limit = self.left_zombies = False
        self.pause, self.memory = Pause(), HeldMemory()
        self.work_done: list[bytes] = []
        self.reported: tuple[int, object] = (0, None)
        child, parent = socket.socketpair()
        requests, self.requests = os.pipe()
        self.replies, replies = os.pipe()
        stdout, stderr = os.pipe(), os.pipe()
        self.worker = os.fork()
        if not self.worker:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(stdout[1], 1)
            os.dup2(stderr[1], 2)
            exec_worker(folder, command, rlimits, nice, parent, requests, replies)
        parent.close()
        self.activity = Activity(self.worker)
        with child:
            self.trap = trap_of(self.worker, child)
        self.files = FileWatch(writable, ReadOnlyFiles(lab, shared), self.worker, self.trap, send)
        for descriptor in (requests, replies, stdout[1], stderr[1]):
            os.close(descriptor)
        os.set_blocking(self.requests, False)
        self.outputs = {stdout[0]: "stdout", stderr[0]: "stderr"}
        decoder = codecs.getincrementaldecoder("utf-8")
        self.decoders = {source: decoder("replace") for source in self.outputs}
        self.incoming = {0: bytearray(), self.replies: bytearray()}
        self.unsent = bytearray()

    @property
    def interval(self) -> float:
        """Between two checks."""
        if self.activity.state == "quiet":
            return QUIET_CHECK_SECONDS
        is_busy = (self.busy or self.files.is_active) and not self.pause.is_on
        return BUSY_CHECK_SECONDS if is_busy else IDLE_CHECK_SECONDS

    def serve(self) -> None:
        last_check, trap = 0.0, self.trap.descriptor
        while True:
            # Between calls, what background processes print waits in its pipe for the next reply.
            sources = [trap, *self.incoming, *(self.outputs if self.busy else ())]
            sinks = [self.requests] if self.unsent else []
            alarms = self.activity.alarms
            readable, writable, _ = select.select([*sources, *alarms], sinks, [], self.interval)
            if readable or self.files.needs_checks:
                self.activity.note()
            interval = self.interval
            if writable:
                with suppress(BrokenPipeError):
                    del self.unsent[: os.write(self.requests, self.unsent)]
            for source in sorted(readable, key=self.incoming.__contains__):
                if source == trap:
                    self.receive_system_calls(sources, until=last_check + interval)
                elif source in self.incoming:
                    self.read_messages(source)
                elif source in self.outputs:
                    self.forward_output(source)
            if alarms or time.monotonic() - last_check >= interval:
                self.pause.renew()
                self.reap()
                self.files.check()
                self.check_usage()
                last_check = time.monotonic()

    def end(self, reason: str, status: int = 0) -> None:
        self.files.flush()
        send(type="ended", reason=reason, status=status)
        os._exit(0)

    def receive_system_calls(self, sources: list[int], until: float) -> None:
        """A loop of its own, since code that opens many files waits for each turn of it."""
        waiting = select.poll()
        for source in sources:
            waiting.register(source, select.POLLIN)
        only_calls = [(self.trap.descriptor, select.POLLIN)]
        while held := self.trap.receive():
            self.files.see(held)
            if self.unsent or time.monotonic() > until or waiting.poll(1) != only_calls:
                return
        if isinstance(self.trap, Tracer):
            self.reap()

    def read_messages(self, source: int) -> None:
        data = os.read(source, PIPE_BYTES)
        if not data and source == 0:
            os._exit(0)
        if not data:
            # The worker is exiting, or has closed its channel and is of no more use.
            time.sleep(BUSY_CHECK_SECONDS)
            self.reap()
            self.drain()
            self.end("channel")
        self.incoming[source] += data
        if source != 0 and len(self.incoming[source]) > MAX_MESSAGE_BYTES:
            self.end("channel")
        if b"\n" in data:
            *lines, self.incoming[source] = self.incoming[source].split(b"\n")
            for line in lines:
                (self.from_server if source == 0 else self.from_worker)(bytes(line))

    def from_server(self, line: bytes) -> None:
        message = json.loads(line)
        if message["type"] == "run":
            self.busy = True
            message["reap"], self.left_zombies = self.left_zombies, False
            self.files.begin(message.pop("step"))
        if message["type"] == "go_on":
            self.files.answer(message["number"], message["error"])
        elif message["type"] == "interrupt":
            with suppress(ProcessLookupError):
                os.killpg(self.worker, signal.SIGINT)
            self.pause.end()
            self.files.interrupt()
        elif message["type"] == "pause":
            if self.busy:
                self.pause.begin()
        elif message["type"] == "resume":
            self.pause.end()
        elif message["type"] == "measure":
            self.memory.due_at = 0
            self.check_usage()
        else:
            self.unsent += json.dumps(message).encode() + b"\n"
        if len(self.unsent) > self.max_memory // 4:
            self.end("memory")  # Tools' replies have piled up, because the code does not read them.

    def from_worker(self, line: bytes) -> None:
        try:
            message = json.loads(line)
            if message["type"] in SUPERVISOR_TYPES or not self.busy:
                self.end("channel")
        except (ValueError, TypeError, KeyError):
            self.end("channel")
        if message["type"] in ("ready", "done"):
            self.pause.end()  # The code came to its end just before it was paused.
            self.drain()
            self.busy, self.printed = False, 0
            self.enforce_process_limit()
            message.update(hit_process_limit=self.hit_process_limit, files=self.files.end())
            self.hit_process_limit = False
        self.files.flush()
        send(**message)

    def forward_output(self, source: int) -> None:
        data = os.read(source, PIPE_BYTES)
        # Output past the limit is dropped here, so that the server need not parse it.
        if self.printed <= self.max_output and (text := self.decoders[source].decode(data)):
            self.printed += len(data)
            send(type="output", stream=self.outputs[source], text=text)
        if not data:
            del self.outputs[source]

    def drain(self) -> None:
        """One read empties a pipe. A loop would never end if a process kept printing."""
        for source in select.select(list(self.outputs), [], [], 0)[0]:
            self.forward_output(source)

    def reap(self) -> None:
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG | ALL_CHILDREN)
            if pid and os.WIFSTOPPED(status):
                if held := self.trap.stopped(pid, status):
                    self.files.see(held)
                    return signal.raise_signal(signal.SIGCHLD)  # The rest, after other work.
            elif pid == self.worker:
                self.drain()
                self.end("exit", os.waitstatus_to_exitcode(status))
            if not pid:
                return None

    def check_usage(self) -> None:
        """Apply to the sum of all processes the limits that the kernel applies to each one."""
        pids = processes()
        if not self.busy:
            self.work_done = work_done(pids)
        unlinked = unlinked_bytes(pids)
        on_disk = unlinked.pop(self.disk_device, 0)
        elsewhere = (size for device, size in unlinked.items() if device not in self.memory.devices)
        self.activity.update(pids)
        self.report(self.memory.measure(pids) + sum(elsewhere), on_disk)
        self.memory.restore_oom_scores(pids)
        unlinked.pop(self.tmp_device, 0)  # /tmp has a limit of its own.
        room = self.max_memory - sum(unlinked.values())  # The others are held in memory.
        resident = {pid: proc_total(pid, "status", b"RssAnon:", b"RssShmem:") for pid in pids}
        if 1024 * sum(resident.values()) > room:
            # Forked processes share pages. Counting each once is slow, so it comes second.
            shares = (
                proc_total(pid, "smaps_rollup", b"Pss_Anon:", b"Pss_Shmem:") or size
                for pid, size in resident.items()
            )
            if 1024 * sum(shares) > room:
                self.end("memory")
        if not self.busy:
            self.enforce_process_limit()

    def report(self, memory: int, unlinked: int) -> None:
        """Also whenever something has run between calls, since it may have written."""
        state, has_writers = self.activity.state, self.files.may_have_writers
        rest = unlinked, state, has_writers, self.work_done
        if abs(memory - self.reported[0]) > REPORTED_BYTES or rest != self.reported[1]:
            self.reported = memory, rest
            usage = {"memory": memory, "unlinked": unlinked}
            send(type="measured", **usage, activity=state, has_writers=has_writers)

    def enforce_process_limit(self) -> None:
        """If the process limit is all but used up, kill everything except the interpreter."""
        pids = processes()
        tasks = sum(proc_total(pid, "status", b"Threads:") for pid in pids)
        if tasks < self.max_processes - 4:
            return
        if sum(bool(proc_total(pid, "status", b"VmRSS:")) for pid in pids) < 2:
            return  # There are only the interpreter's own threads, and zombies.
        # Stopped all at once, they cannot fork faster than they are killed.
        os.kill(-1, signal.SIGSTOP)
        for pid in map(int, processes()):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT if pid == self.worker else signal.SIGKILL)
        self.hit_process_limit = self.left_zombies = True


def main() -> None:
    if os.getpid() != 1:
        sys.exit("The sandbox has no process namespace of its own.")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Process 1 gets only the signals that it handles.
    prctl(PR_SET_DUMPABLE, 0)
    Supervisor(**json.loads(sys.stdin.buffer.readline())).serve()
