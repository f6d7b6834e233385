"""Expiring signed links to one file, for clients that cannot send a token.

A server signs and the portal verifies. The key opens only users' files, which a server can
already read.
"""

import base64
import hmac
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import jwt

from labrack_shared.errors import Forbidden
from labrack_shared.identity import Caller, Membership
from labrack_shared.storage.records import key_bytes
from labrack_shared.workspace.layout import DataFolder

Action = Literal["upload", "download"]

ROUTE = "/v1/links"
"""A link is `{public_url}/v1/links/{token}`."""
ASK_AGAIN = "Ask for a new one with file_upload_link or file_download_link."


@dataclass(frozen=True)
class Link:
    action: Action
    path: str
    issuer: str
    subject: str
    session_id: str
    issued: float
    """When its maker's token was issued."""
    exp: int
    name: str = ""
    groups: Sequence[str] = ()
    """Its maker's, so that the access rules can be applied when the link is used."""
    token_id: str = ""
    instance: str = ""
    """Its session's, so that it opens no later session of the same name."""
    membership: Membership | None = None

    @property
    def caller(self) -> Caller:
        who = (self.issuer, self.subject, self.name, tuple(self.groups))
        return Caller(*who, self.session_id, membership=self.membership)


def new_link(
    action: Action,
    path: str,
    caller: Caller,
    expires: float,
    *,
    instance: str,
    issued: float,
    token_id: str,
) -> Link:
    who = (caller.issuer, caller.subject, caller.session_id)
    maker = (caller.name, caller.groups, token_id)
    return Link(action, path, *who, issued, int(expires), *maker, instance, caller.membership)


def sign_link(data_dir: Path, link: Link) -> str:
    """The token names groups by short digests: there may be hundreds, and links get passed on."""
    key = _key(data_dir)
    digests = "".join(_digest(key, group) for group in link.groups)
    return jwt.encode(asdict(link) | {"groups": digests}, key, "HS256")


def verify_link(data_dir: Path, token: str, known_groups: Iterable[str] = ()) -> Link:
    """The link, with those of `known_groups` that it names.

    One that was signed before links named groups has them all.
    """
    key = _key(data_dir)
    try:
        claims = jwt.decode(token, key, ["HS256"])
    except jwt.ExpiredSignatureError:
        raise Forbidden("This link has expired.", ASK_AGAIN) from None
    except jwt.InvalidTokenError:
        raise Forbidden("This link is not valid; it may have been cut short.", ASK_AGAIN) from None
    named = claims.pop("groups", None)
    groups = [group for group in known_groups if named is None or _digest(key, group) in named]
    membership = Membership.from_json(claims.pop("membership", None))
    return Link(**claims, groups=groups, membership=membership)


def _digest(key: bytes, group: str) -> str:
    return base64.b64encode(hmac.digest(key, f"group {group}".encode(), "sha256")[:6]).decode()


def _key(data_dir: Path) -> bytes:
    return key_bytes(DataFolder(data_dir).trust, "links")
