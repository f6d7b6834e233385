"""An upstream's health as the admin routes, the page and the commands all give it."""

from labrack_gateway.principal import Principal
from labrack_gateway.routes.models import Status
from labrack_gateway.upstreams.registration import StdioRegistration
from labrack_portal.health import Watch
from labrack_portal.health_records import Basis
from labrack_portal.services import PortalServices
from labrack_shared.formatting import timestamp

SUMMARIES = {
    ("ready", "call"): "It answered a call.",
    ("ready", "listing"): "It listed its tools.",
    ("ready", "check"): "Its address answered a check, which calls no tool.",
    ("failed", "call"): "A call failed.",
    ("failed", "listing"): "Listing its tools failed.",
    ("failed", "check"): "A check failed.",
    ("pending", None): "It has been asked, and has not answered yet.",
    ("unknown", "call"): "A call failed, perhaps through no fault of the upstream's.",
    ("unknown", "listing"): "Listing its tools failed for one user.",
    ("unknown", "check"): "It takes connections. A firewall may be keeping checks out.",
    ("unknown", None): "It has not been reached yet.",
}
PROGRAM_IS_THERE = "Its program is there. A check does not run it."


class UpstreamState(Status):
    """An upstream's health, by the latest call, listing or check at any replica.

    Its state is `ready`, `failed`, `pending` (asked, with no answer yet) or `unknown`.
    """

    state_at: str | None = None
    """The time of what the state rests on."""
    basis: Basis | None = None
    """What it rests on. A `check` shows only that the address answers, or the program is there."""
    summary: str = ""
    """The same in words."""
    failing_at: list[str] = []
    """Other replicas whose own last attempt, within a minute, failed."""
    per_user: bool = False
    """Whether it lists for each user. The tools counted, and any `error` beside `ready`, are then
    those of `user`."""


def state_of(portal: PortalServices, watch: Watch, user: Principal | None) -> UpstreamState:
    source, record = watch.source, watch.record
    listed = Status.of(portal.catalog, source, user)
    shown = UpstreamState(**dict(listed) | {"state": "unknown"}, per_user=source.per_user)
    shown.last_error = shown.last_error_at = None  # A user's own is none of the server's.
    if failure := record.last_failure:
        shown.last_error, shown.last_error_at = failure.error, timestamp(failure.time)
    if seen := record.latest:
        shown.state, shown.basis = seen.state, seen.basis
        shown.state_at = timestamp(seen.time)
        if seen.state != "ready" or not source.per_user:
            shown.error = None if seen.state == "ready" else seen.error
    is_awaited = watch.checking and not (seen and seen.time > watch.checked_at)
    is_unlisted = listed.state == "pending" and not source.per_user
    if shown.state != "failed" and (is_awaited or is_unlisted):
        shown.state, shown.state_at, shown.basis = "pending", None, None
    shown.summary = SUMMARIES[shown.state, shown.basis]
    is_command = isinstance(watch.registration, StdioRegistration)
    if is_command and (shown.state, shown.basis) == ("ready", "check"):
        shown.summary = PROGRAM_IS_THERE
    if shown.state != "failed":
        shown.failing_at = sorted(record.failing().keys() - {portal.health.replica})
    return shown
