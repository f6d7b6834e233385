"""A real Slurm cluster of one node, on loopback, that lives as long as a module's tests."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from labrack_shared.testing import eventually


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.strip()


@contextmanager
def one_node_slurm(monkeypatch):
    with ExitStack() as stack:
        # munge wants a short path that everyone can enter, which pytest's folders are not.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        folder.chmod(0o755)
        (folder / "slurm.conf").write_text(_configuration(folder))
        # A test double of a GPU: Slurm only counts the device, and names it to the job.
        (folder / "gres.conf").write_text("Name=gpu File=/dev/full\n")
        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(os.urandom(128))
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        log = stack.enter_context((folder / "log").open("w"))

        def daemon(name, *arguments):
            program = shutil.which(name) or shutil.which(name, path="/usr/sbin")
            assert program, f"{name} is missing: run scripts/heavy/slurm.sh"
            process = subprocess.Popen([program, *arguments], stdout=log, stderr=log, cwd=folder)
            stack.callback(process.wait, 60)
            stack.callback(process.terminate)

        files = {"key-file": "key", "socket": "munge", "pid-file": "m.pid", "seed-file": "seed"}
        daemon("munged", "--foreground", *(f"--{k}={folder / name}" for k, name in files.items()))
        eventually((folder / "munge").exists)
        daemon("slurmctld", "-D")
        daemon("slurmd", "-D", "-N", "node")
        eventually(lambda: slurm("sinfo", "--noheader", "--format=%t") == "idle", 60)
        try:
            yield
        finally:
            slurm("scancel", f"--user={os.getuid()}")
            eventually(lambda: not slurm("squeue", "--noheader"), 60)


def _configuration(folder):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        ports = a.getsockname()[1], b.getsockname()[1]
    options = {
        "ClusterName": "test",
        "SlurmctldHost": "localhost",
        "SlurmctldPort": ports[0],
        "SlurmdPort": ports[1],
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "SlurmUser": getpass.getuser(),
        "SlurmdUser": getpass.getuser(),
        "AuthInfo": f"socket={folder}/munge",
        "StateSaveLocation": folder / "state",
        "SlurmdSpoolDir": folder / "spool",
        "SlurmctldPidFile": folder / "controller.pid",
        "SlurmdPidFile": folder / "node.pid",
        "ProctrackType": "proctrack/linuxproc",
        "KillWait": 3,
        "MpiDefault": "none",
        "MailProg": "/bin/true",
        "SelectType": "select/cons_tres",
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
        # Slurm takes the node at its word, so the tests do not depend on the machine's size.
        "SlurmdParameters": "config_overrides",
        "NodeName": "node NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000 Gres=gpu:1",
        "GresTypes": "gpu",
    }
    partitions = {"main": "Default=YES", "long": "", "closed": "State=DOWN"}
    lines = [f"{key}={value}" for key, value in options.items()]
    lines += [f"PartitionName={name} Nodes=node {more}" for name, more in partitions.items()]
    return "\n".join([*lines, ""])
