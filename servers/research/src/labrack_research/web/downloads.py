"""Downloading a URL into the session."""

import hashlib
import posixpath
import re
import time
from typing import Any
from urllib.parse import unquote, urlsplit

from labrack_research.net.sites import open_url
from labrack_research.net.transport import read_chunks
from labrack_research.settings import Web
from labrack_shared import Call, Conflict, InvalidInput, normal_path, outbound, shorten, timestamp
from labrack_shared.files import require_in_session

PAGE_ENDINGS = (".html", ".htm", ".xhtml")
PAGE_NOTE = "The site sent a web page. It may be a login or a preview, not the file."
ALGORITHMS = {32: "md5", 64: "sha256"}
# Bare, labelled, or a line of md5sum's with the file's name after it.
CHECKSUM = re.compile(r"(?:(md5|sha-?256)[:= ]+)?([0-9a-f]+)(?: [ *].+)?")


def fetch(call: Call, url: str, path: str | None, checksum: str | None) -> dict[str, Any]:
    outbound.host_of(url)
    algorithm, wanted = _read_checksum(checksum) if checksum else ("", "")
    path, is_named = _destination(call, url, path)
    max_size, seconds = call.settings.files.max_upload, call.settings[Web].fetch_seconds
    md5 = hashlib.md5(usedforsecurity=False)
    with (
        call.files.draft(path) as draft,
        open_url(call, url, {"Accept-Encoding": "identity"}) as (response, host),
    ):
        expected = response.raw.length_remaining
        call.files.quota.require(min(expected or 0, max_size))
        # Some servers send a .gz file with Content-Encoding: gzip. It should stay compressed.
        decode = not path.endswith((".gz", ".tgz", ".bgz"))
        reported = time.monotonic()
        for chunk in read_chunks(call, response, host, max_size, seconds, decode):
            draft.write(chunk)
            if algorithm == "md5":
                md5.update(chunk)
            if time.monotonic() > reported + 1:
                reported = time.monotonic()
                call.progress(f"Downloading {path}", draft.size, expected)
        kind = response.headers.get("Content-Type", "").partition(";")[0].strip()
        is_page = kind == "text/html" and not path.lower().endswith(PAGE_ENDINGS)
        actual = md5.hexdigest() if algorithm == "md5" else draft.sha256
        if wanted and actual != wanted:
            raise InvalidInput(
                f"The checksum does not match, so nothing was saved: the {draft.size:,} bytes from "
                f"{host} have the {algorithm} {actual}, not {wanted}.",
                PAGE_NOTE if is_page else "Check that it is this very file's, and try again.",
            )
        try:
            draft.commit(replace=is_named)
        except Conflict:
            _require_free(call, path)  # Another call has taken the name meanwhile.
            raise
    reply = {"path": path, "size": draft.size, "sha256": draft.sha256}
    reply |= {"content_type": shorten(kind, 100), "url": shorten(response.url, 1000)}
    if wanted:
        reply["verified"] = f"{algorithm}:{wanted}"
    elif is_page:
        reply["note"] = PAGE_NOTE
    return {**reply, "source": host, "fetched_at": timestamp()}


def _read_checksum(checksum: str) -> tuple[str, str]:
    """Its algorithm and its digits."""
    if match := CHECKSUM.fullmatch(checksum.lower()):
        algorithm = ALGORITHMS.get(len(match[2]))
        if algorithm and (match[1] or algorithm).replace("-", "") == algorithm:
            return algorithm, match[2]
    raise InvalidInput(
        f"{shorten(checksum, 100)!r} is not one md5 or sha256.",
        "Give the 32 hex digits of an md5 or the 64 of a sha256, bare or as md5:DIGITS.",
    )


def _destination(call: Call, url: str, path: str | None) -> tuple[str, bool]:
    """The file to write, and whether the caller named it, and so may replace it."""
    require_in_session(given := normal_path(path or ""))
    is_folder = call.files.exists(given) and call.files.stat(given).kind == "folder"
    if path and not (is_folder or path.endswith("/")):
        return given, True
    name = posixpath.basename(unquote(urlsplit(url).path))
    if name in ("", ".", ".."):
        raise InvalidInput("The URL does not end in a file's name.", "Give `path`.")
    named = normal_path(posixpath.join(given, name))
    _require_free(call, named)
    return named, False


def _require_free(call: Call, path: str) -> None:
    if call.files.exists(path):
        next_step = "Give another `path`, or name it as `path` to replace it."
        raise InvalidInput(f"{path} exists already.", next_step)
