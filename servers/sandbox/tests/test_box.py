"""A `BoxSpec` on every backend, with a program that is no interpreter."""

import asyncio
import os
from pathlib import Path

from labrack_shared.boxes.backends import backend_for
from labrack_shared.boxes.backends.contract import BoxSpec, Mount
from labrack_shared.settings import Sandbox

UID = os.geteuid() or 12345
SCRIPT = """
read line; echo "$line $GREETING as $(id -u), process $$"
cat /lab/reference/genome.fa > /work/copy.fa
touch /lab/reference/new 2>/dev/null || echo read-only
echo "hidden: $(ls /lab/reference/private)"
"""


def test_a_box_has_its_program_environment_and_mounts(backend, tmp_path):
    work, reference = tmp_path / "work", tmp_path / "reference"
    work.mkdir()
    (reference / "private").mkdir(parents=True)
    (reference / "private" / "key").write_text("secret")
    (reference / "genome.fa").write_text("ACGT")
    for folder in (work, reference):
        os.chown(folder, UID, -1)
    spec = BoxSpec(
        name="test",
        program=["/bin/sh", "-c", SCRIPT],
        environment={"GREETING": "there", "PATH": "/usr/bin:/bin"},
        mounts=[
            Mount(work, Path("/work"), writable=True),
            Mount(reference, Path("/lab/reference")),
        ],
        hidden=[reference / "private"],
        uid=UID,
        max_tmp=10**6,
        max_memory=10**8,
        max_processes=16,
        cpus=1,
    )

    async def output():
        box = await backend_for(Sandbox(**backend)).start(spec)
        try:
            box.writer.write(b"hello\n")
            return await box.reader.read()
        finally:
            await box.destroy()

    lines = asyncio.run(output()).decode().splitlines()
    assert lines == [f"hello there as {UID}, process 1", "read-only", "hidden: "]
    assert (work / "copy.fa").read_text() == "ACGT"
