"""Sandboxes that are containers of a Docker engine on the same machine."""

import asyncio
import os
import socket
import struct
from contextlib import closing, suppress
from pathlib import Path

import docker
from docker.errors import DockerException, ImageNotFound
from docker.types import LogConfig, Mount

from labrack_sandbox.backends.contract import BOOTSTRAP, MAX_LINE_BYTES, Box, Language
from labrack_shared.errors import Unavailable
from labrack_shared.paths import SANDBOX_MOUNT
from labrack_shared.settings import Settings

LABEL = "io.labrack.sandbox"
FRAME_HEADER = struct.Struct(">4xI")
# The container's limit is the last resort. Within it, code gets a MemoryError and lives on.
SPARE_MEMORY = 128 << 20
# gVisor's own threads count toward the container's processes.
SPARE_RUNTIME_THREADS = 256


class Docker:
    name = "Docker"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._limits = settings.sandbox

    async def start(self, language: Language, folder: Path) -> Box:
        python = self._limits.python or "python3"
        container, connection = await asyncio.to_thread(self._launch, python, folder)
        frames, writer = await asyncio.open_connection(sock=connection)
        reader = asyncio.StreamReader(MAX_LINE_BYTES)
        unframing = asyncio.create_task(_unframe(frames, reader))

        async def destroy() -> None:
            await asyncio.to_thread(self._remove, container)
            writer.transport.abort()
            await unframing

        program = python if language == "python" else self._limits.rscript
        # A kernel counts this limit for each uid, over all containers; gVisor's is the sandbox's.
        rlimits = {"RLIMIT_NPROC": self._limits.max_processes} if self._has_own_kernel else {}
        return Box(reader, writer, destroy, program, rlimits)

    def advice(self, problem: str) -> str:
        return (
            "Start a Docker engine on this machine that labrack's user may use and that can mount "
            "the data folder, or correct sandbox.docker_url. The image needs Python 3.9 or later. "
            "See docs/hosting/sandbox.md."
        )

    @property
    def _has_own_kernel(self) -> bool:
        return "runsc" in (self._limits.docker_runtime or "")

    def _connect(self) -> docker.DockerClient:
        url = self._limits.docker_url
        return docker.DockerClient(url) if url else docker.from_env()

    def _launch(self, python: str, folder: Path) -> tuple[str, socket.socket]:
        try:
            with closing(self._connect()) as client:
                container = self._create(client, python, folder)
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
            image = self._limits.docker_image
            raise Unavailable(
                f"The engine has no image {image}.",
                f"Build it: docker build -t {image} deploy/sandbox",
            ) from None
        except (DockerException, OSError) as error:
            raise Unavailable(f"Docker did not start a container: {error}") from None

    def _create(self, client: docker.DockerClient, python: str, folder: Path) -> str:
        limits, uid = self._limits, self._settings.files.uid
        memory = limits.max_memory + limits.max_tmp + SPARE_MEMORY
        shown = [Mount(str(path), str(path), "bind", True) for path in limits.read_only_paths]
        data = self._settings.data_dir.resolve()
        hidden = {
            str(path / data.relative_to(path.resolve())): "ro"
            for path in limits.read_only_paths
            if data.is_relative_to(path.resolve())
        }
        host = client.api.create_host_config(
            mounts=[Mount(SANDBOX_MOUNT, str(folder), "bind"), *shown],
            tmpfs={"/tmp": f"size={int(limits.max_tmp)},mode=1777,exec", **hidden},
            shm_size=int(limits.max_tmp),
            network_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            init=False,
            mem_limit=memory,
            memswap_limit=memory,
            pids_limit=limits.max_processes + self._has_own_kernel * SPARE_RUNTIME_THREADS,
            cpu_period=100_000,
            cpu_quota=100_000 * limits.cpus,
            runtime=limits.docker_runtime,
            log_config=LogConfig(type="none"),
            auto_remove=True,
        )
        created = client.api.create_container(
            limits.docker_image,
            entrypoint=[python, *BOOTSTRAP],
            user=f"{uid}:{uid}" if os.geteuid() == 0 else f"{os.geteuid()}:{os.getegid()}",
            hostname="sandbox",
            # With `detach` off, stdin closes when we let go of it, and the supervisor then exits.
            stdin_open=True,
            detach=False,
            labels={LABEL: folder.name},
            host_config=host,
            use_config_proxy=False,
        )
        return str(created["Id"])

    def _remove(self, container: str) -> None:
        # It may be gone already, or the engine may be; closing its stdin also ends it.
        with suppress(DockerException, OSError), closing(self._connect()) as client:
            client.api.remove_container(container, force=True, v=True)


async def _unframe(frames: asyncio.StreamReader, reader: asyncio.StreamReader) -> None:
    """The engine sends stdout and stderr in frames, which the SDK reads only by blocking."""
    with suppress(asyncio.IncompleteReadError, OSError):
        while True:
            (size,) = FRAME_HEADER.unpack(await frames.readexactly(FRAME_HEADER.size))
            reader.feed_data(await frames.readexactly(size))
    reader.feed_eof()
