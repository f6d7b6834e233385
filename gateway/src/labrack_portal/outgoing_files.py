"""The bodies of HTTP tools that can hold a session's files: a multipart form, or one file."""

import asyncio
import mimetypes
import os
import posixpath
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager
from fnmatch import fnmatchcase
from typing import Any, BinaryIO

from aiohttp import BytesPayload, ClientError, MultipartWriter, Payload
from aiohttp.abc import AbstractStreamWriter
from pydantic_core import to_json

from labrack_gateway.services import GatewayServices
from labrack_gateway.upstreams.base import Request
from labrack_gateway.upstreams.openapi import BINARY
from labrack_gateway.upstreams.operation import JSON, MULTIPART, Param, Parts, query_pairs
from labrack_portal.access import require
from labrack_shared.errors import (
    Conflict,
    InvalidInput,
    LabrackError,
    LimitExceeded,
    Unavailable,
)
from labrack_shared.files import CHUNK_BYTES
from labrack_shared.paths import normal_path
from labrack_shared.workspace.steps import version_of_status
from labrack_shared.workspace.workspaces import Workspaces

MAX_FILES = 100
"""Each is open until the call ends."""


class FilePayload(Payload):
    """Streams an open file. Unlike aiohttp's own, it can be sent again, as after a 401."""

    def __init__(self, file: BinaryIO, path: str, media_types: str) -> None:
        self.path, self.name = path, posixpath.basename(path)
        super().__init__(file, content_type=_media_type(self.name, media_types))
        self._file, self._status = file, os.fstat(file.fileno())
        self._size = self._status.st_size
        self.has_changed = False

    async def write(self, writer: AbstractStreamWriter) -> None:
        for start in range(0, self._status.st_size, CHUNK_BYTES):
            await writer.write(await asyncio.to_thread(self._read, start))

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        raise TypeError("A file is only streamed.")

    def _read(self, start: int) -> bytes:
        chunk = os.pread(self._file.fileno(), CHUNK_BYTES, start)
        # Breaking off the request keeps the service from storing a mix of two contents.
        if version_of_status(os.fstat(self._file.fileno())) != version_of_status(self._status):
            self.has_changed = True
            raise OSError("The file has changed.")
        return chunk


@asynccontextmanager
async def open_parts(
    gateway: GatewayServices,
    workspaces: Workspaces,
    request: Request,
    media_type: str,
    parts: Parts,
) -> AsyncIterator[Payload]:
    """The body of a call. If it holds files, the call becomes a step with those as its inputs."""
    assert request.principal
    user, sent = request.principal, list[FilePayload]()
    workspace = workspaces.open(
        user.caller, "work", tool=request.tool, arguments=request.params["arguments"], create=False
    )
    workspace.step.called_by = request.called_by

    def open_file(path: str, media_types: str) -> FilePayload:
        require(gateway, user, "download files")
        if len(sent) == MAX_FILES:
            raise LimitExceeded(f"A call sends at most {MAX_FILES} files.")
        file = opened.enter_context(workspace.files.open(path))
        sent.append(FilePayload(file, normal_path(path), media_types))
        return sent[-1]

    failure: LabrackError | None = None
    try:
        with ExitStack() as opened:
            yield await asyncio.to_thread(_body, media_type, parts, open_file)
    except BaseException as error:
        if isinstance(error, ClientError) and (changed := [f for f in sent if f.has_changed]):
            failure = Conflict(
                f"{changed[0].path} changed while it was being sent, so the call was broken off.",
                "Call again once it is complete.",
            )
            raise failure from None
        unanswered = Unavailable("The call ended without the service's answer.")
        failure = error if isinstance(error, LabrackError) else unanswered
        raise
    finally:
        await workspace.step.finish_async(failure.as_json() if failure else None)


def _body(media_type: str, parts: Parts, open_file: Callable[[str, str], FilePayload]) -> Payload:
    if not media_type.startswith(MULTIPART):
        ((param, path),) = parts.items()
        return open_file(path, param.media_types)
    form = MultipartWriter(media_type.removeprefix(MULTIPART).partition(";")[0].strip())
    for param, value in parts.items():
        for name, item in _items(param, value):
            if not name.isprintable():
                raise InvalidInput(f"The name {name!a:.100} holds a control character.")
            part: Payload
            if param.is_file and isinstance(item, str) and item:
                part = file = open_file(item, param.media_types)
                names = {"name": name, "filename": file.name}
            else:
                part, names = _field(param, item), {"name": name}
            # As browsers write them: servers do not undo the escapes that aiohttp would add.
            part.set_content_disposition("form-data", False, "utf-8", **names)
            form.append_payload(part)
    return form


def _items(param: Param, value: Any) -> Iterator[tuple[str, Any]]:
    """The name and value of each part that a field becomes."""
    if param.style and not param.is_file:
        yield from query_pairs(param, value)
    elif isinstance(value, list) and (param.is_file or "json" not in param.media_types):
        yield from ((param.name, item) for item in value if item is not None)
    elif value is not None:
        yield param.name, value


def _field(param: Param, value: Any) -> Payload:
    usual = JSON if isinstance(value, dict | list) else "text/plain; charset=utf-8"
    declared = None if param.is_file else next(iter(_exact(param.media_types)), None)
    content = value.encode() if isinstance(value, str) else to_json(value)
    return BytesPayload(content, content_type=declared or usual)


def _media_type(name: str, media_types: str) -> str:
    """The one that the file's name suggests, unless the service takes only others."""
    guessed, compression = mimetypes.guess_type(f"/{name}")
    guessed = f"application/{compression}" if compression else guessed or BINARY
    if any(fnmatchcase(guessed, allowed.strip()) for allowed in media_types.split(",")):
        return guessed
    exact = _exact(media_types)
    return BINARY if BINARY in exact else next(iter(exact), guessed)


def _exact(media_types: str) -> list[str]:
    return [kind.strip() for kind in media_types.split(",") if kind and "*" not in kind]
