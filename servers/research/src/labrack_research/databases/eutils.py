"""NCBI's E-utilities: the client that its tools share."""

import re
from contextlib import AbstractContextManager
from typing import Any

from requests import Response

from labrack_research.net.service import Service, connect
from labrack_research.settings import Eutils, Services
from labrack_shared import Call, Unavailable, shorten, without_empty
from labrack_shared.sequences import Kind

BATCH = 200
SUMMARY_BATCH = 100
"""As many ids as an address holds with room to spare."""
DATABASES: dict[Kind, str] = {"protein": "protein", "nucleotide": "nuccore"}
UNKNOWN_ID = re.compile(r"Invalid uid|Otherdb|cannot get document summary|Empty id list")
"""The errors of esummary that are about an id, and no failure of NCBI's."""


def connect_eutils(call: Call, cached: bool = True) -> AbstractContextManager[Service]:
    """NCBI counts all requests together, and the rate limit goes by this one name."""
    return connect(call, "NCBI E-utilities", call.settings[Eutils], cached=cached)


def contact(call: Call) -> dict[str, str]:
    """What NCBI asks to have with each request."""
    return without_empty({"tool": "labrack", "email": call.settings[Services].email})


def ask(service: Service, utility: str, **asked: str | int) -> Response:
    return service.request(f"/{utility}.fcgi", params=asked | contact(service.call))


def efetch(
    service: Service, kind: Kind, asked: dict[str, Any], uncached: bool = False
) -> str | None:
    """Sequence records as text. None if NCBI refuses, as it does an unknown id or a bad range."""
    asked = asked | {"db": DATABASES[kind], "retmode": "text"} | contact(service.call)
    reply = service.request("/efetch.fcgi", data=asked, accept=[400], uncached=uncached)
    return reply.content.decode(errors="replace") if reply.status_code == 200 else None


def reported_error(service: Service, text: str) -> Unavailable:
    """For an error that came with status 200, which must not stay in the cache."""
    service.uncache_last()
    said = shorten(" ".join(text.split()), 200)
    return Unavailable(f"{service.name} reported an error: {said}", "Try again later.")
