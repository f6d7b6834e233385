"""Each client's settings, read by the shell or the parser that they are written for."""

import json
import subprocess
import tomllib

import pytest

from labrack_portal.client_setups import setups

URL = "https://lab.example.org/a b/'\"\\$HOME;`id`&µ\U0001f9ea\x7f/mcp"


def words(command):
    printed = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {command}"], encoding="utf-8")
    return printed.splitlines()


@pytest.mark.parametrize("token", [None, "a'b\"c\\d $e"])
def test_values_reach_each_client_unchanged(token):
    text = {setup.client: setup.text for setup in setups(URL, token, "/my lab/labrack")}
    headers = {"Authorization": f"Bearer {token}"}
    server = {"url": URL, "headers": headers} if token else {"url": URL}

    add = ["claude", "mcp", "add", "--scope", "user", "--transport", "http", "labrack", URL]
    header = ["--header", f"Authorization: Bearer {token}"] if token else []
    assert words(text["Claude Code"]) == add + header
    assert json.loads(text["Cursor"]) == {"mcpServers": {"labrack": server}}
    assert json.loads(text["VS Code"]) == {"servers": {"labrack": {"type": "http", **server}}}
    if token:
        codex = {"url": URL, "http_headers": headers}
        assert tomllib.loads(text["Codex"]) == {"mcp_servers": {"labrack": codex}}
        bridge = json.loads(text["Claude Desktop"])["mcpServers"]["labrack"]
        assert bridge["env"] == {"LABRACK_URL": URL, "LABRACK_TOKEN": token}
    else:
        assert words(text["Codex"]) == ["codex", "mcp", "add", "labrack", "--url", URL]
        assert text["Claude Desktop"] == URL
