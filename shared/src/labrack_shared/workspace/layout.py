"""What the data folder holds. Stored data depends on these names: see `storage.records.FORMAT`."""

import os
from pathlib import Path

ENVIRONMENT, RUNNING = "environment", "running.lock"
"""In a session's own folder."""


class DataFolder:
    """The paths in `settings.data_dir`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.uploaded_files = root / "uploaded_files"
        """`{mcp_session_id}/`: the user's files, and the only folder that a sandbox sees."""
        self.sessions = root / "sessions"
        """`{mcp_session_id}/`: labrack's own data about a session."""
        self.versions = root / "versions"
        """`{user_id}/{sha256}`: what the user's files held before they were changed or deleted."""
        self.deleted_sessions = root / "deleted_sessions"
        """`{user_id}/{nanoseconds}.{mcp_session_id}/`: sessions that can be brought back."""
        self.users = root / "users"
        """`{user_id}/{mcp_session_id}`: which sessions a user has."""
        self.usage = root / "usage"
        """`{user_id}.*`: the running figure of each user's disk use. It is made anew if missing."""
        self.unmeasured = root / "unmeasured"
        """`{user_id}`: whose sessions have changed since they were measured."""
        self.people = root / "people"
        """`{user_id}.json`: the name and groups of each user who has been seen."""
        self.handles = root / "handles"
        """`{handle}`: whom the `@alice` in a shared session's address stands for."""
        self.shares = root / "shares"
        """`{member}/{mcp_session_id}`: which sessions are shared with a user or a group."""
        self.scratch = root / "scratch"
        """The private folders of calls whose session does not exist."""
        self.open_sessions = root / "open_sessions"
        """`{mcp_session_id}`: which sessions are open, and when each was last used."""
        self.active_jobs = root / "active_jobs"
        """`{server}.{user_id}.{mcp_session_id}.{job_id}`: the unfinished jobs."""
        self.unaudited_jobs = root / "unaudited_jobs"
        """`{mcp_session_id}.{job_id}`: the jobs whose end the audit has yet to record."""
        self.in_use = root / "in_use"
        """`{machine}.{pid}.{token}`: the memory and CPU that a process's work for users takes."""
        self.keys = root / "keys"
        """The gateway's secret keys, which no server reads."""
        self.trust = root / "trust"
        """The keys that the servers need: the gateway's public one, and that of links."""
        self.audit = root / "audit"
        """`{day}.jsonl`: the gateway's audit records."""
        self.gateway_store = root / "gateway" / "state.sqlite3"
        """Registrations, rules and connected accounts, where there is no Redis."""
        self.stdio_tools = root / "gateway" / "tools"
        """`{name}/`: the working folder of each registered command."""
        self.running_url = root / "running.url"
        """The address of the labrack that runs on this folder, locked while it does."""

    def make(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)

    def server_folder(self, name: str) -> Path:
        """A folder for what a server keeps for all its users, such as fetched pipelines."""
        folder = self.root / name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder


def names_in(folder: Path) -> list[str]:
    """The entries of one of the indexes."""
    try:
        return [name for name in os.listdir(folder) if not name.startswith(".")]
    except FileNotFoundError:
        return []
