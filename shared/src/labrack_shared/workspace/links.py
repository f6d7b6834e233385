"""Expiring signed links to one file, for clients that cannot send a token.

A server signs and the gateway verifies. The key opens only users' files, which a server can
already read.
"""

import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import jwt

from labrack_shared.errors import Forbidden
from labrack_shared.identity import Caller
from labrack_shared.storage.keys import key_bytes, trust_dir

ROUTE = "/v1/links"
"""A link is `{public_url}/v1/links/{token}`."""


@dataclass(frozen=True)
class Link:
    action: Literal["upload", "download"]
    path: str
    issuer: str
    subject: str
    session_id: str
    issued: int
    exp: int

    @property
    def caller(self) -> Caller:
        return Caller(self.issuer, self.subject, session_id=self.session_id)


def new_link(
    action: Literal["upload", "download"], path: str, caller: Caller, seconds: int
) -> Link:
    now = int(time.time())
    return Link(action, path, caller.issuer, caller.subject, caller.session_id, now, now + seconds)


def sign_link(data_dir: Path, link: Link) -> str:
    return jwt.encode(asdict(link), _key(data_dir), "HS256")


def verify_link(data_dir: Path, token: str) -> Link:
    again = "Ask for a new one with file_upload_link or file_download_link."
    try:
        return Link(**jwt.decode(token, _key(data_dir), ["HS256"]))
    except jwt.ExpiredSignatureError:
        raise Forbidden("This link has expired.", again) from None
    except jwt.InvalidTokenError:
        raise Forbidden("This link is not valid; it may have been cut short.", again) from None


def _key(data_dir: Path) -> bytes:
    return key_bytes(trust_dir(data_dir), "links")
