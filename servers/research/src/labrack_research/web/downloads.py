"""Downloading a URL into the session."""

import hashlib
import posixpath
import time
from typing import Any
from urllib.parse import unquote, urlsplit

from labrack_research.net.sites import open_url
from labrack_research.net.transport import read_chunks
from labrack_research.settings import Web
from labrack_shared import Call, Conflict, InvalidInput, normal_path, outbound, shorten, timestamp
from labrack_shared.files import require_in_session

PAGE_ENDINGS = (".html", ".htm", ".xhtml")


def fetch(call: Call, url: str, path: str | None) -> dict[str, Any]:
    outbound.host_of(url)
    path, is_named = _destination(call, url, path)
    max_size, seconds = call.settings.files.max_upload, call.settings[Web].fetch_seconds
    digest = hashlib.sha256()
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
            digest.update(chunk)
            if time.monotonic() > reported + 1:
                reported = time.monotonic()
                call.progress(f"Downloading {path}", draft.size, expected)
        try:
            draft.commit(replace=is_named)
        except Conflict:
            _require_free(call, path)  # Another call has taken the name meanwhile.
            raise
    kind = response.headers.get("Content-Type", "").partition(";")[0].strip()
    reply = {"path": path, "size": draft.size, "sha256": digest.hexdigest()}
    reply |= {"content_type": shorten(kind, 100), "url": shorten(response.url, 1000)}
    if kind == "text/html" and not path.lower().endswith(PAGE_ENDINGS):
        reply["note"] = "The site sent a web page. It may be a login or a preview, not the file."
    return {**reply, "source": host, "fetched_at": timestamp()}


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
