"""Who is calling, and in which session."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

from labrack_shared.errors import InvalidInput

DEFAULT_SESSION = "default"
SESSION_ARGUMENT = "session"
SESSION_META = "io.labrack/session_id"
SESSION_HEADER = "x-session-id"
TEAM_META = "io.labrack/multi_agent_session_id"
TEAM_HEADER = "x-multi-agent-session-id"
MAX_NAME_LENGTH = 100
MAX_HANDLE_LENGTH = 64
ADDRESS = re.compile(rf"@([^/]{{1,{MAX_HANDLE_LENGTH}}})/(.+)")
"""How a member names a shared session: by its owner's handle and its name."""
JOB_ID = re.compile(r"job_[0-9a-f]{12}")

LOCAL_ISSUER = "labrack"
"""The issuer of local tokens, and of the one user of a server on stdio."""
OPERATOR_GROUP = "labrack-operator"
"""Of whoever runs `labrack up` or `labrack stdio`. The folders of `--folder` are for it alone."""


Role = Literal["reader", "writer", "owner"]
ROLES: tuple[Role, ...] = ("reader", "writer", "owner")
"""Each may do all that those before it may."""


@dataclass(frozen=True)
class Membership:
    """A caller's place in another's session. It ends when none of its shares gives that role."""

    session: str
    """The session's `mcp_session_id`."""
    user_id: str
    role: Role
    shares: tuple[str, ...]
    """Their ids. A share that is given again has a new one, so nothing that has ended revives."""

    @classmethod
    def from_json(cls, fields: Mapping[str, Any] | None) -> Self | None:
        return replace(cls(**fields), shares=tuple(fields["shares"])) if fields else None


@dataclass(frozen=True)
class Caller:
    """A verified user at work in one session."""

    issuer: str
    subject: str
    name: str = ""
    """What people call the user. For display only: `issuer` and `subject` identify."""
    groups: tuple[str, ...] = ()
    session_id: str = DEFAULT_SESSION
    multi_agent_session_id: str | None = None
    membership: Membership | None = None
    """Set once `session_id` has been found to name a session that is shared with the user."""

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`, after a trip through JSON."""
        membership = Membership.from_json(fields.get("membership"))
        return cls(**{**fields, "groups": tuple(fields["groups"]), "membership": membership})

    @cached_property
    def user_id(self) -> str:
        return _digest(self.issuer, self.subject)

    @cached_property
    def mcp_session_id(self) -> str:
        """The id of the user's own session of that name. No caller can name another's."""
        return _digest(self.issuer, self.subject, self.session_id)

    @property
    def role(self) -> Role:
        """In the session. Ask it of a workspace's caller, for whom that has been looked up."""
        return self.membership.role if self.membership else "owner"

    @property
    def ids(self) -> dict[str, str | None]:
        """The user and the three session ids, for logs and audit records."""
        return {
            "user": self.name or self.subject,
            "session_id": self.session_id,
            "mcp_session_id": self.mcp_session_id,
            "multi_agent_session_id": self.multi_agent_session_id,
        }

    def in_session(
        self,
        arguments: dict[str, Any] | None = None,
        meta: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Self:
        """The same user in the session that a request names, or in this one if it names none.

        The `session` argument is removed from `arguments`: no tool sees it.
        """
        meta, headers = meta or {}, headers or {}
        argument = arguments.pop(SESSION_ARGUMENT, None) if arguments else None
        session = _name(argument, meta.get(SESSION_META), _header(headers, SESSION_HEADER))
        team = _name(meta.get(TEAM_META), _header(headers, TEAM_HEADER))
        if session is None and team is None:
            return self
        session, team = session or self.session_id, team or self.multi_agent_session_id
        membership = self.membership if session == self.session_id else None
        return replace(self, session_id=session, multi_agent_session_id=team, membership=membership)


def includes(role: Role, other: Role) -> bool:
    return ROLES.index(role) >= ROLES.index(other)


def group_name(group: str) -> str:
    """Keycloak may give a group's full path: `/admin` is `admin`, and `/lab/admin` is not."""
    return group.removeprefix("/")


def _digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _header(headers: Mapping[str, str], key: str) -> str:
    # ASGI reads header bytes as Latin-1, while curl and the command line send UTF-8.
    return headers.get(key, "").encode("latin-1").decode(errors="surrogateescape")


def _name(*candidates: object) -> str | None:
    for candidate in candidates:
        if candidate is None:
            continue
        name = str(candidate).strip()
        is_text = type(candidate) in (str, int) and name.isprintable()
        address = ADDRESS.fullmatch(name)
        if not is_text or len(address[2] if address else name) > MAX_NAME_LENGTH:
            raise InvalidInput(
                f"A session's name is printable text of at most {MAX_NAME_LENGTH} characters."
            )
        if name:
            return name
    return None
