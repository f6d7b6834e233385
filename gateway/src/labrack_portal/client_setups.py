"""How to connect each MCP client, for the page and for `labrack up`."""

import json
import shlex
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Setup:
    client: str
    where: str
    text: str
    """What to paste there."""


def setups(url: str, token: str | None, labrack: str = "labrack") -> list[Setup]:
    """Without a token, each client logs its user in. `labrack` is the path of that command."""
    # Without the scope, Claude Code keeps the server for the current folder only.
    claude_code = ["claude", "mcp", "add", "--scope", "user", "--transport", "http", "labrack", url]
    server: dict[str, Any] = {"url": url}
    desktop = Setup("Claude Desktop", "under Settings, Connectors", url)
    codex = Setup(
        "Codex", "in a terminal", shlex.join(["codex", "mcp", "add", "labrack", "--url", url])
    )
    if token:
        bearer = f"Bearer {token}"
        claude_code += ["--header", f"Authorization: {bearer}"]
        server["headers"] = {"Authorization": bearer}
        environment = {"LABRACK_URL": url, "LABRACK_TOKEN": token}
        bridge = {"command": labrack, "args": ["stdio"], "env": environment}
        desktop = Setup("Claude Desktop", "in claude_desktop_config.json", _json(bridge))
        # `codex mcp add` takes no header.
        codex = Setup("Codex", "in ~/.codex/config.toml", _codex_toml(url, bearer))
    vs_code = _json({"type": "http", **server}, "servers")
    return [
        Setup("Claude Code", "in a terminal", shlex.join(claude_code)),
        Setup("Cursor", "in ~/.cursor/mcp.json", _json(server)),
        desktop,
        Setup("VS Code", 'in mcp.json (run "MCP: Open User Configuration")', vs_code),
        codex,
    ]


def _json(server: dict[str, Any], key: str = "mcpServers") -> str:
    return json.dumps({key: {"labrack": server}}, indent=2)


def _codex_toml(url: str, bearer: str) -> str:
    return (
        f"[mcp_servers.labrack]\nurl = {_toml_string(url)}\n"
        f"http_headers = {{ Authorization = {_toml_string(bearer)} }}"
    )


def _toml_string(text: str) -> str:
    """A JSON string is one of TOML, but for surrogate pairs and DEL."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
