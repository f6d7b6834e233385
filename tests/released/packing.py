"""Keeping a data folder and a Redis store in git, and bringing them back as a backup would.

git keeps no modes, owners, times or empty folders, so `layout.json` does. SQLite files are kept as
their SQL, and the writing machine's paths as those of a made-up installation.
"""

import json
import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import redis

from labrack_shared.testing import eventually

FORMAT_1 = Path(__file__).parent / "format-1"
CHECKOUT, HOME = "/opt/labrack", "/srv/labrack"
PYTHON, NEXTFLOW = f"{CHECKOUT}/.venv/bin/python", f"{CHECKOUT}/.venv/bin/nextflow"
DATABASES = (".sqlite", ".sqlite3")


def pack_folder(data, target, checkout):
    paths = {sys.executable: PYTHON, shutil.which("nextflow") or NEXTFLOW: NEXTFLOW}
    paths |= {checkout: CHECKOUT, data.parent: HOME}
    layout = {}
    for path in sorted(data.rglob("*")):
        name, status = path.relative_to(data).as_posix(), path.stat()
        # Chroma's folder is a large binary copy of the index's vectors, made again when missing.
        if "/chroma-" in name or name.endswith(("-wal", "-shm")):
            continue
        layout[name] = f"{status.st_mode:o} {status.st_uid} {status.st_mtime_ns}"
        if path.is_file():
            (copy := target / "data" / name).parent.mkdir(parents=True, exist_ok=True)
            if path.suffix in DATABASES:
                Path(f"{copy}.sql").write_text(_as_sql(path))
            else:
                copy.write_bytes(_replaced(path.read_bytes(), paths))
    write_json(target / "layout.json", layout)


def unpack_folder(source, data):
    """The installation is this checkout, as after `git pull`."""
    paths = {PYTHON: sys.executable, CHECKOUT: Path(__file__).parents[2]}
    layout = json.loads((source / "layout.json").read_text())
    data.mkdir(mode=0o700)
    # Backwards, so that a folder gets its time after its content is written.
    for name, facts in reversed(layout.items()):
        path, stored = data / name, source / "data" / name
        mode, owner, modified = facts.split()
        path.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISDIR(int(mode, 8)):
            path.mkdir(exist_ok=True)
        elif path.suffix in DATABASES:
            with closing(sqlite3.connect(path)) as database:
                database.executescript(Path(f"{stored}.sql").read_text())
        else:
            path.write_bytes(_replaced(stored.read_bytes(), paths))
        path.chmod(stat.S_IMODE(int(mode, 8)))
        os.utime(path, ns=(int(modified), int(modified)))
        if os.geteuid() == 0:
            os.chown(path, int(owner), int(owner))


def pack_redis(url, target):
    with redis.from_url(url, decode_responses=True) as client:
        entries = {key: [client.get(key), client.pexpiretime(key)] for key in sorted(client.keys())}
    write_json(target / "redis.json", entries)


@contextmanager
def unpacked_redis(source, folder):
    """The URL of a real Redis that holds the stored keys, each until its own time."""
    socket = folder / "redis.sock"
    command = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(socket.exists)
            with redis.from_url(url := f"unix://{socket}") as client:
                for key, (value, ends) in json.loads((source / "redis.json").read_text()).items():
                    client.set(key, value, pxat=ends if ends > 0 else None)
            yield url
        finally:
            server.terminate()


def write_json(path, content):
    path.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def _as_sql(path):
    def ask(command):
        return subprocess.check_output(["sqlite3", path, command], text=True)

    pragmas = ("journal_mode", "user_version")
    return ask(".dump") + "".join(f"PRAGMA {p} = {ask(f'PRAGMA {p}').strip()};\n" for p in pragmas)


def _replaced(content, paths):
    for old, new in paths.items():
        content = content.replace(os.fsencode(old), os.fsencode(new))
    return content
