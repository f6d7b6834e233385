"""Unpacking a zip or tar file: regular files only, inside one folder, within the limits."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, BinaryIO

from labrack_hpc.budget import RepositoryBudget
from labrack_shared import InvalidInput, LimitExceeded, OutsideSession, split_path
from labrack_shared.files import CHUNK_BYTES

# zipfile raises RuntimeError for a password or an unknown compression.
DAMAGED = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


def unpack(archive: BinaryIO, name: str, target: Path, budget: RepositoryBudget) -> None:
    target.mkdir()
    size = 0
    try:
        is_zip = archive.read(2) == b"PK" and zipfile.is_zipfile(archive)
        archive.seek(0)
        members = _zip_members(archive, name) if is_zip else _tar_members(archive, name)
        for count, (member, content) in enumerate(members, 1):
            budget.check(files=count)
            if content is None:
                continue
            path = target.joinpath(*split_path(member))
            path.parent.mkdir(parents=True, exist_ok=True)
            with content, path.open("wb") as file:
                while chunk := content.read(CHUNK_BYTES):
                    budget.check(size=(size := size + len(chunk)))
                    file.write(chunk)
    except OutsideSession:
        raise InvalidInput(f"{name} holds a path that leaves it.", "Pack it again.") from None
    except (FileExistsError, IsADirectoryError, NotADirectoryError):
        raise InvalidInput(f"{name} uses one name for a file and a folder.") from None
    except (*DAMAGED, OSError) as error:
        if getattr(error, "errno", None):  # A disk error. Those of gzip and bzip2 have no errno.
            raise
        raise InvalidInput(f"{name} is damaged or encrypted.", "Pack it again.") from None


def _zip_members(archive: BinaryIO, name: str) -> Iterator[tuple[str, IO[bytes] | None]]:
    with zipfile.ZipFile(archive) as zipped:
        for item in zipped.infolist():
            # With other compressions, one read can unpack any amount.
            if item.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InvalidInput(f"{name} has an unusual compression.", "Pack it as tar.gz.")
            path = item.filename.replace("\\", "/")  # As Windows PowerShell writes them.
            yield path, None if path.endswith("/") else zipped.open(item)


def _tar_members(archive: BinaryIO, name: str) -> Iterator[tuple[str, IO[bytes] | None]]:
    with ExitStack() as stack:
        try:
            tar = stack.enter_context(tarfile.open(fileobj=archive, tarinfo=_SmallHeaders))
        except tarfile.ReadError:
            raise InvalidInput(
                f"{name} is not a whole zip or tar archive.",
                "Give a folder, an archive or a git URL.",
            ) from None
        for entry in tar:
            yield entry.name, tar.extractfile(entry) if entry.isfile() else None


class _SmallHeaders(tarfile.TarInfo):
    """tarfile reads long names and extended headers whole, however large they claim to be."""

    def _proc_member(self, tar: tarfile.TarFile) -> object:
        if not self.isfile() and self.size > CHUNK_BYTES:
            raise LimitExceeded("The archive has a header of over a megabyte.", "Pack it again.")
        return super()._proc_member(tar)  # type: ignore[misc]
