"""What a server is told of a caller's token: how far it reaches, and what ends it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TokenTerms:
    id: str = ""
    issued: float = 0
    """A revocation names one token by its id, or all that a user had at some time."""
    ends: float | None = None
    """None if no expiry ends what it was used for."""
    one_session: bool = False
    """A worker token and running code reach no session but the one that they were made for."""
