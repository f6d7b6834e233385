"""Response models that several routes share."""

from typing import Literal

from pydantic import BaseModel

from labrack_gateway.catalog.catalog import Catalog
from labrack_gateway.catalog.listing_cache import ListingState
from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.source import ToolSource
from labrack_shared.formatting import timestamp

State = Literal[ListingState, "unknown"]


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
        cache = catalog.cache_of(source, principal)
        if cache is None:
            return Status(name=source.name, state="per_user")
        failed_at, failure = cache.last_failure or (None, None)
        return Status(
            name=source.name,
            state=cache.state,
            user=cache.principal.caller.name if cache.principal else None,
            error=Problem(**cache.error.as_json()["error"]) if cache.error else None,
            last_error=Problem(**failure.as_json()["error"]) if failure else None,
            last_error_at=timestamp(failed_at) if failed_at else None,
            listed_at=timestamp(cache.listed_at) if cache.listed_at else None,
            tool_count=len(cache.listing.tool_names),
            skipped=cache.listing.skipped,
        )
