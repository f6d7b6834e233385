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
    claude_code = ["claude", "mcp", "add", "--transport", "http", "labrack", url]
    cursor: dict[str, Any] = {"url": url}
    desktop = Setup("Claude Desktop", "under Settings, Connectors", url)
    if token:
        claude_code += ["--header", f"Authorization: Bearer {token}"]
        cursor["headers"] = {"Authorization": f"Bearer {token}"}
        environment = {"LABRACK_URL": url, "LABRACK_TOKEN": token}
        bridge = {"command": labrack, "args": ["stdio"], "env": environment}
        desktop = Setup("Claude Desktop", "in claude_desktop_config.json", _settings(bridge))
    in_terminal = Setup("Claude Code", "in a terminal", shlex.join(claude_code))
    return [in_terminal, Setup("Cursor", "in ~/.cursor/mcp.json", _settings(cursor)), desktop]


def _settings(server: dict[str, Any]) -> str:
    return json.dumps({"mcpServers": {"labrack": server}}, indent=2)
