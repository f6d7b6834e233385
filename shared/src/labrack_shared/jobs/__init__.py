"""Durable jobs: work whose process and record outlive the server that started them."""

from labrack_shared.jobs.backends import JobBackend
from labrack_shared.workspace.jobs import Job, JobRequest, as_job, find_job

__all__ = ["Job", "JobBackend", "JobRequest", "as_job", "find_job"]
