"""Expiring signed links to one file, for clients that cannot send a token.

A server signs and the portal verifies. The key opens only users' files, which a server can
already read.
"""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import jwt

from labrack_shared.errors import Forbidden
from labrack_shared.identity import Caller
from labrack_shared.storage.records import key_bytes
from labrack_shared.workspace.layout import DataFolder

Action = Literal["upload", "download"]

ROUTE = "/v1/links"
"""A link is `{public_url}/v1/links/{token}`."""


@dataclass(frozen=True)
class Link:
    action: Action
    path: str
    issuer: str
    subject: str
    session_id: str
    issued: int
    exp: int
    name: str = ""
    groups: Sequence[str] = ()
    """Its maker's, so that the access rules can be applied when the link is used."""

    @property
    def caller(self) -> Caller:
        return Caller(self.issuer, self.subject, self.name, tuple(self.groups), self.session_id)


def new_link(action: Action, path: str, caller: Caller, seconds: int) -> Link:
    now = int(time.time())
    who = (caller.issuer, caller.subject, caller.session_id)
    return Link(action, path, *who, now, now + seconds, caller.name, caller.groups)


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
    return key_bytes(DataFolder(data_dir).trust, "links")
