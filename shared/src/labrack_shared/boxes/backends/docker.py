"""Boxes that are containers of a Docker engine on the same machine."""

import asyncio
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import docker
import psutil
from docker.errors import DockerException, ImageNotFound
from docker.types import LogConfig, Mount

from labrack_shared.boxes.backends import contract
from labrack_shared.boxes.backends.contract import MAX_LINE_BYTES, Box, BoxSpec
from labrack_shared.capacity.work import OOM_SCORE
from labrack_shared.errors import Unavailable

LABEL = "io.labrack.sandbox"
FRAME_HEADER = struct.Struct(">4xI")
# The container's limit kills. With this margin, a process meets its rlimit first and survives.
SPARE_MEMORY = 128 << 20
# gVisor's own threads count toward the container's processes.
SPARE_RUNTIME_THREADS = 256
USER_CPU_SHARES = 256
"""For all of one user's busy containers together. Other containers have 1024."""


class Docker:
    name = "Docker"
    runs_host_programs = False
    makes_links = False

    def __init__(self, url: str | None, image: str, runtime: str | None) -> None:
        self._url, self._image, self._runtime = url, image, runtime
        self._is_gvisor = "runsc" in (runtime or "")
        # Linux counts them for each uid, over all containers. gVisor has a kernel for each box.
        self.counts_processes_by_box = self._is_gvisor

    async def start(self, spec: BoxSpec) -> Box:
        container, connection = await asyncio.to_thread(self._launch, spec)
        frames, writer = await asyncio.open_connection(sock=connection)
        reader = asyncio.StreamReader(MAX_LINE_BYTES)
        unframing = asyncio.create_task(_unframe(frames, reader))

        async def destroy() -> None:
            await asyncio.to_thread(self._remove, container)
            writer.transport.abort()
            await unframing

        return Box(reader, writer, destroy, set_weight=partial(self._set_weight, container))

    def advice(self, problem: str) -> str:
        return (
            "Start a Docker engine on this machine that labrack's user may use and that can mount "
            "the data folder, or correct sandbox.docker_url. The image needs Python 3.9 or later. "
            "See docs/hosting/sandbox.md."
        )

    def _connect(self) -> docker.DockerClient:
        return docker.DockerClient(self._url) if self._url else docker.from_env()

    def _launch(self, spec: BoxSpec) -> tuple[str, socket.socket]:
        try:
            with closing(self._connect()) as client:
                container = self._create(client, spec)
                try:
                    streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                    attached = client.api.attach_socket(container, streams)
                    # The SDK keeps the reply that the socket came from open, and so the socket.
                    with closing(attached._response):
                        client.api.start(container)
                        return container, socket.socket(fileno=os.dup(attached.fileno()))
                except BaseException:
                    self._remove(container)
                    raise
        except ImageNotFound:
            raise Unavailable(
                f"The engine has no image {self._image}.",
                f"Build it: docker build -t {self._image} deploy/sandbox",
            ) from None
        except (DockerException, OSError) as error:
            raise Unavailable(f"Docker did not start a container: {error}") from None

    def _create(self, client: docker.DockerClient, spec: BoxSpec) -> str:
        memory = spec.max_memory + spec.max_tmp + SPARE_MEMORY
        mounts = {m.target: m for m in (*_submounts(spec), *spec.mounts)}.values()
        binds = [Mount(str(m.target), str(m.source), "bind", not m.writable) for m in mounts]
        masks = dict.fromkeys(map(str, spec.masks(spec.mounts)), "ro,mode=755")
        host = client.api.create_host_config(
            mounts=binds,
            # As under bubblewrap, so that code can read the lab folders that labrack can.
            group_add=list(map(str, os.getgroups())) if os.geteuid() else None,
            devices=list(map(str, spec.devices)),
            tmpfs={"/tmp": f"size={spec.max_tmp},mode=1777,exec", **masks},
            shm_size=spec.max_tmp,
            network_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            init=False,
            mem_limit=memory,
            memswap_limit=memory,
            pids_limit=spec.max_processes + self._is_gvisor * SPARE_RUNTIME_THREADS,
            cpu_period=100_000,
            cpu_quota=100_000 * spec.cpus,
            cpu_shares=USER_CPU_SHARES,
            oom_score_adj=OOM_SCORE,
            runtime=self._runtime,
            log_config=LogConfig(type="none"),
            auto_remove=True,
        )
        user = f"{os.geteuid()}:{os.getegid()}" if os.geteuid() else f"{spec.uid}:{spec.uid}"
        created = client.api.create_container(
            self._image,
            entrypoint=list(spec.program),
            environment=dict(spec.environment),
            user=user,
            hostname="sandbox",
            # With `detach` off, the program's stdin closes when our socket does, even in a crash.
            stdin_open=True,
            detach=False,
            labels={LABEL: spec.name},
            host_config=host,
            use_config_proxy=False,
        )
        return str(created["Id"])

    def _set_weight(self, container: str, weight: float) -> None:
        with suppress(DockerException, OSError), closing(self._connect()) as client:
            shares = max(2, round(weight * USER_CPU_SHARES))  # The kernel's least.
            client.api.update_container(container, cpu_shares=shares)

    def _remove(self, container: str) -> None:
        # It may be gone already, or the engine may be; closing its stdin also ends it.
        with suppress(DockerException, OSError), closing(self._connect()) as client:
            client.api.remove_container(container, force=True, v=True)


def _submounts(spec: BoxSpec) -> Iterator[contract.Mount]:
    """Before version 25, Docker leaves writable what is mounted within a read-only mount."""
    points = {Path(disk.mountpoint) for disk in psutil.disk_partitions(all=True)}
    for mount in (mount for mount in spec.mounts if not mount.writable):
        source = Path(os.path.realpath(mount.source))
        hidden = [path for path in spec.hidden if path.is_relative_to(source)]
        for point in (point for point in points if source in point.parents):
            if not any(map(point.is_relative_to, hidden)) and os.path.exists(point):
                yield contract.Mount(point, mount.target / point.relative_to(source))


async def _unframe(frames: asyncio.StreamReader, reader: asyncio.StreamReader) -> None:
    """The engine sends stdout and stderr in frames, which the SDK reads only by blocking."""
    with suppress(asyncio.IncompleteReadError, OSError):
        while True:
            (size,) = FRAME_HEADER.unpack(await frames.readexactly(FRAME_HEADER.size))
            reader.feed_data(await frames.readexactly(size))
    reader.feed_eof()
