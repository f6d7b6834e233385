"""What several routes answer with."""

from typing import Literal

from pydantic import BaseModel

from labrack_gateway.catalog.catalog import Catalog
from labrack_gateway.catalog.listing import TOOLS
from labrack_gateway.catalog.listing_cache import State
from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.source import ToolSource
from labrack_shared.formatting import timestamp


class Problem(BaseModel):
    code: str
    message: str
    next_step: str


class Failure(BaseModel):
    error: Problem


class Status(BaseModel):
    name: str
    state: State | Literal["per_user"]
    """`per_user`: it lists for each user, and cannot for this login."""
    user: str | None = None
    """Whose listing this is, if not everybody's."""
    error: Problem | None = None
    last_error: Problem | None = None
    """Its latest failure, which stays here after it has recovered."""
    last_error_at: str | None = None
    listed_at: str | None = None
    tool_count: int = 0
    """After a failure, the tools of the last good listing are still offered."""
    skipped: list[str] = []
    """What it offers that had to be left out, and why."""

    @staticmethod
    def of(catalog: Catalog, source: ToolSource, principal: Principal | None) -> "Status":
        shelf = catalog.shelf(source, principal)
        if shelf is None:
            return Status(name=source.name, state="per_user")
        failed_at, failure = shelf.last_failure or (None, None)
        return Status(
            name=source.name,
            state=shelf.state,
            user=shelf.principal.caller.name if shelf.principal else None,
            error=Problem(**shelf.error.as_json()["error"]) if shelf.error else None,
            last_error=Problem(**failure.as_json()["error"]) if failure else None,
            last_error_at=timestamp(failed_at) if failed_at else None,
            listed_at=timestamp(shelf.listed_at) if shelf.listed_at else None,
            tool_count=sum(item.kind is TOOLS for item in shelf.listing.items),
            skipped=shelf.listing.skipped,
        )
