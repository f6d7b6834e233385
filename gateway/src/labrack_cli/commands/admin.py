"""`labrack admin`: the admin routes as commands."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

from cyclopts import App, Parameter

from labrack_cli.client import DEFAULT_CLIENT, GatewayClient, raise_for_error
from labrack_cli.terminal import AsJson, local_file_errors, print_table
from labrack_gateway.upstreams.json_or_yaml import read_json_or_yaml
from labrack_shared import InvalidInput, format_bytes

admin = App(name="admin", help="Plug in outside tools, say who may use what, and manage users.")

Groups = Annotated[list[str] | None, Parameter(name="--group")]


@admin.command
def register(
    name: str | None = None,
    endpoint: str | None = None,
    *,
    kind: Annotated[Literal["mcp", "http", "stdio"] | None, Parameter(name="--type")] = None,
    description: str | None = None,
    auth: Literal["none", "passthrough", "oauth"] | None = None,
    groups: Groups = None,
    prefix: str | None = None,
    listing: Literal["auto", "always", "search"] | None = None,
    file: Path | None = None,
    replace: bool = False,
    gateway: GatewayClient = DEFAULT_CLIENT,
) -> None:
    """Plug in an MCP server, an HTTP API or a command.

    Args:
        name: What it is called; its tools appear as NAME_<tool>.
        endpoint: Its URL, or its command.
        kind: What it is. The default is mcp.
        description: What the model reads about a single tool, or a server that it has to search.
        auth: What it is shown of each user. The default is none.
        groups: A group that may use it; repeat for more. The default is admin alone.
        prefix: What its tools' names start with, in place of NAME.
        listing: Whether its tools are in users' lists, or found by search. The default is auto.
        file: A YAML or JSON file with the whole registration; the other options override it.
        replace: Replace a registration of that name whole: no field of it is kept.
    """
    given = {
        "name": name,
        "endpoint": endpoint,
        "type": kind,
        "description": description,
        "auth": auth and {"mode": auth},
        "allowed_groups": groups,
        "prefix": prefix,
        "listing": listing,
    }
    body = {"type": "mcp"} | (_read(file) if file else {})
    body |= {key: value for key, value in given.items() if value is not None}
    server = _ask(gateway, "POST", f"tools/register?replace={replace}", body)
    _show_servers([server])
    _warn(server)


@admin.command(name="list")
def list_tools(*, as_json: AsJson = False, gateway: GatewayClient = DEFAULT_CLIENT) -> None:
    """Show each server's state, and who may use each tool.

    Args:
        as_json: Print the gateway's whole answer.
    """
    overview = _ask(gateway, "GET", "tools/list")
    if as_json:
        print(json.dumps(overview, indent=2))
        return
    rows = [(t["name"], t["server"], _groups(t["allowed_groups"])) for t in overview["tools"]]
    print_table(rows, "Tool", "Server", "Groups")
    print()
    _show_servers(overview["servers"])  # Last, or thousands of tools would scroll them away.


@admin.command
def changes(server: str | None = None, *, gateway: GatewayClient = DEFAULT_CLIENT) -> None:
    """Show what external servers have changed in their tools, the latest last.

    Args:
        server: Only this server's.
    """
    found = _ask(gateway, "GET", f"tools/changes?server={quote(server or '', safe='')}")["changes"]
    for change in reversed(found):
        print("{time}  {server}: {tool} was {change}\n{diff}\n".format(**change))
    if not found:
        print("No tool has changed since it was first listed.")


@admin.command
def remove(name: str, *, gateway: GatewayClient = DEFAULT_CLIENT) -> None:
    """Remove a registration, with its rules and users' tokens for it."""
    answer = _ask(gateway, "DELETE", f"tools/{quote(name, safe='')}")
    print(f"Removed {name}. {answer.get('warning', '')}".strip())


@admin.command
def acl(
    name: str,
    *,
    groups: Groups = None,
    nobody: bool = False,
    unset: bool = False,
    gateway: GatewayClient = DEFAULT_CLIENT,
) -> None:
    """Say who may use a server, a tool, or the tools that match a glob.

    Args:
        name: The server, tool or glob.
        groups: A group that may use it; repeat for more.
        nobody: Let nobody use it.
        unset: Remove its rule, so that the next most specific one decides.
    """
    if bool(groups) + nobody + unset != 1:
        raise InvalidInput("Give --group, --nobody or --unset, and only one of them.")
    route = f"tools/{quote(name, safe='')}/acl"
    if unset:
        _ask(gateway, "DELETE", route)
        print(f"Removed the rule for {name}.")
    else:
        rule = _ask(gateway, "PUT", route, {"allowed_groups": groups or []})
        print(f"{name} is for {_groups(rule['allowed_groups'])}.")
        _warn(rule)


@admin.command
def refresh(
    server: str | None = None, *, user: str | None = None, gateway: GatewayClient = DEFAULT_CLIENT
) -> None:
    """Check the servers, and read their lists of tools again.

    Args:
        server: Only this server's.
        user: Only those that are this user's alone.
    """
    answer = _ask(gateway, "POST", "tools/refresh", {"server": server, "user": user})
    own = [listing for listing in answer["refreshed"] if listing["user"]]
    if user and not own:
        print(f"No list is kept for {user} alone, so none was read again.")
        return
    _show_servers(own if user else [*answer["servers"], *own])


@admin.command
def revoke(
    user: str | None = None, *, stdin: bool = False, gateway: GatewayClient = DEFAULT_CLIENT
) -> None:
    """End local tokens.

    Args:
        user: End every token that this user has now.
        stdin: End only the token that is piped in.
    """
    if bool(user) == stdin:
        raise InvalidInput("Name a user, or pipe in a token with --stdin.")
    which = {"token": sys.stdin.read().strip()} if stdin else {"user": user}
    answer = _ask(gateway, "POST", "tokens/revoke", which)
    print(f"Revoked {'one token' if stdin else 'every local token'} of {answer['user']}.")
    _warn(answer)


@admin.command
def users(*, gateway: GatewayClient = DEFAULT_CLIENT) -> None:
    """Show everybody who has data here, and how much."""
    _show_users(_ask(gateway, "GET", "users")["users"])


@admin.command
def transfer(user: str, to: str, *, gateway: GatewayClient = DEFAULT_CLIENT) -> None:
    """Pass a user's sessions to another: all, or the one that --session names.

    The work in them is stopped first. If it is cut short, run it again.

    Args:
        user: Their name, subject or id.
        to: The recipient's name or id.
    """
    body = {"to": to, "session": gateway.session}
    answer = _ask(gateway, "POST", f"users/{quote(user, safe='')}/transfer", body)
    if not (sessions := answer["sessions"]):
        print(f"{answer['user']} has no sessions left to pass on.")
        return
    rows = [
        (s["was"] + " (deleted)" * s["deleted"], s["session_id"], s["address"] or "")
        for s in sessions
    ]
    print_table(rows, "Session", "Now named", "Address for members")
    print(f"Passed to {answer['to']}. Jobs cancelled: {answer['cancelled_jobs']}.")


@admin.command
def remove_user(
    user: str,
    *,
    yes: bool = False,
    delete_shared: bool = False,
    gateway: GatewayClient = DEFAULT_CLIENT,
) -> None:
    """End a user's logins, jobs and shares, and purge their files, versions and accounts.

    Args:
        user: Their name, subject or id.
        yes: Do it. Without this, only show whom it would remove.
        delete_shared: Do it even if some of their sessions have members, who lose those.
    """
    if not yes:
        _show_users(_ask(gateway, "GET", f"users?user={quote(user, safe='')}")["users"])
        raise InvalidInput("Nothing was removed.", "Add --yes to delete that data for good.")
    answer = _ask(gateway, "DELETE", f"users/{quote(user, safe='')}?delete_shared={delete_shared}")
    _show_users([answer["removed"]])
    print(f"Removed. Jobs cancelled: {answer['cancelled_jobs']}.")


def _ask(gateway: GatewayClient, method: str, route: str, body: object = None) -> Any:
    content = None if body is None else json.dumps(body)
    headers = {"content-type": "application/json"}
    with gateway.http() as http:
        response = http.request(method, f"/v1/admin/{route}", content=content, headers=headers)
        return raise_for_error(response).json()


def _warn(answer: dict[str, Any]) -> None:
    for warning in answer.get("warnings", []):
        print(f"Warning: {warning}", file=sys.stderr)


def _read(file: Path) -> dict[str, Any]:
    with local_file_errors(file):
        fields = read_json_or_yaml(file.read_bytes(), str(file))
    if not isinstance(fields, dict):
        raise InvalidInput(f"{file} must hold one registration, as `key: value` lines.")
    return fields


def _groups(groups: list[str]) -> str:
    return ", ".join(groups) or "nobody"


def _show_servers(servers: list[dict[str, Any]]) -> None:
    rows = []
    for server in servers:
        name = f"{server['name']} ({server['user']})" if server["user"] else server["name"]
        notes = [f"{e['message']} {e['next_step']}" for e in [server["error"]] if e]
        if summary := server.get("summary"):
            notes.insert(0, f"{summary} {server['state_at'] or ''}".strip())
        if (last := server["last_error"]) not in (None, server["error"]):
            notes.append(f"Last error, {server['last_error_at']}: {last['message']}")
        notes += [f"It has just failed at the gateway {at}." for at in server.get("failing_at", [])]
        notes += [f"Skipped {reason}" for reason in server["skipped"]]
        for change in server.get("changes", [])[:1]:
            notes.append(f"Its tools changed at {change['time']}: see `labrack admin changes`.")
        count = server["tool_count"] if server["listed_at"] else "-"
        rows.append((name, server["state"], count, "\n".join(notes)))
    print_table(rows, "Server", "State", "Tools", "")


def _show_users(people: list[dict[str, Any]]) -> None:
    rows = []
    for person in people:
        present = person["sessions"], format_bytes(person["used_bytes"])
        kept = person["deleted_sessions"], format_bytes(person["versions_bytes"])
        rows.append((person["name"], *present, *kept, person["shared_sessions"], person["user_id"]))
    print_table(rows, "User", "Sessions", "Disk", "Deleted", "Versions", "Shared", "Id")
