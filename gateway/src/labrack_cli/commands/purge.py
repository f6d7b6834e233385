"""`labrack purge`."""

import sys
from typing import Any

from labrack_cli.client import DEFAULT_CLIENT, GatewayClient, raise_for_error
from labrack_shared import InvalidInput, normal_path
from labrack_shared.errors import Cancelled
from labrack_shared.files import require_in_session
from labrack_shared.identity import DEFAULT_SESSION


def purge(
    path: str | None = None,
    /,
    *,
    versions_only: bool = False,
    whole_session: bool = False,
    deleted_session: bool = False,
    yes: bool = False,
    gateway: GatewayClient = DEFAULT_CLIENT,
) -> None:
    """Delete a file, a folder or a session for good, with all its versions.

    Args:
        path: A file or folder of the session, whether it exists or is deleted.
        versions_only: Leave the files that exist. With the path `.`, for the whole session.
        whole_session: Purge the session that --session names, and cancel its jobs.
        deleted_session: Purge every deleted session that --session names.
        yes: Do not ask first.
    """
    if (path is not None) + whole_session + deleted_session != 1:
        raise InvalidInput(
            "Say what to purge.", "Give one of PATH, --whole-session and --deleted-session."
        )
    if path is not None:
        _purge_files(gateway, normal_path(path), versions_only, yes)
    elif versions_only:
        raise InvalidInput("--versions-only needs a PATH.", "Give `.` for the whole session.")
    else:
        _purge_session(gateway, deleted_session, yes)


def _purge_files(gateway: GatewayClient, path: str, versions_only: bool, yes: bool) -> None:
    require_in_session(path)  # Before asking.
    if not path and not versions_only:
        raise InvalidInput("Name a file or a folder.", "Or use --whole-session or --versions-only.")
    what = f"the earlier versions of {path or '.'!r}" if versions_only else f"{path!r}"
    session = (gateway.session or "").strip() or DEFAULT_SESSION
    if not yes:
        _confirm(f"{what} in the session {session!r}")
    done = _post(gateway, "files", {"path": path, "versions_only": versions_only})
    versions = f"{done['versions']:,} earlier version{'' if done['versions'] == 1 else 's'}"
    gone = f"{path!r} and {versions}" if done["deleted"] else f"{versions} of {path or '.'!r}"
    print(f"Purged {gone}.")


def _purge_session(gateway: GatewayClient, deleted: bool, yes: bool) -> None:
    if not (name := (gateway.session or "").strip()):
        raise InvalidInput("Name the session.", "Add --session NAME.")
    what = f"every deleted session named {name!r}" if deleted else f"the session {name!r}"
    if not yes:
        _confirm(f"{what}, with its files, versions, history and jobs,")
    done = _post(gateway, "session", {"session_id": name, "deleted": deleted})
    count = (
        f"Sessions: {done['sessions']}" if deleted else f"Jobs cancelled: {done['cancelled_jobs']}"
    )
    print(f"Purged {what}. {count}.")
    if left := done["deleted_sessions_left"]:
        print(f"Deleted sessions of that name are still kept: {left}. Use --deleted-session.")


def _confirm(what: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise InvalidInput(
            "Nothing was purged: there is no terminal on which to ask.",
            f"Add --yes to delete {what} for good.",
        )
    print(f"Delete {what} for good? This cannot be undone. [y/N] ", end="", file=sys.stderr)
    sys.stderr.flush()
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Cancelled("Nothing was purged.", "Answer y to go ahead.")


def _post(gateway: GatewayClient, route: str, body: dict[str, Any]) -> Any:
    with gateway.http() as http:
        return raise_for_error(http.post(f"/v1/purge/{route}", json=body)).json()
