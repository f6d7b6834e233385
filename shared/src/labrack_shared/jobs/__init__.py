"""Jobs: calls that go on after their reply, in their server or in a process of their own."""

from labrack_shared.jobs.backends import JobBackend
from labrack_shared.jobs.request import as_job
from labrack_shared.workspace.jobs import Job, JobRequest

__all__ = ["Job", "JobBackend", "JobRequest", "as_job"]
