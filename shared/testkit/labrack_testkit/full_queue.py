"""Keeping a user's jobs queued, on a server with `jobs.max_running` at 1."""

from collections.abc import Iterator
from contextlib import contextmanager

from labrack_shared.serving import ToolServer
from labrack_shared.testing.harness import Harness, User
from labrack_testkit import toy_job


@contextmanager
def full_queue(user: User) -> Iterator[None]:
    """The user's one place is taken, by the toy job of another server."""
    with Harness(ToolServer("toy", toy_job), data_dir=user.harness.settings.data_dir) as other:
        occupier = other.user(user.caller.subject, "occupier")
        job_id = occupier.call("start")["job_id"]
        try:
            yield
        finally:
            occupier.call("job_cancel", job_id=job_id)
