"""Clients that start a program: `labrack stdio`, and each server alone."""

from contextlib import contextmanager

import pytest
from anyio.from_thread import start_blocking_portal
from lab import BIN, Lab, environment
from mcp import Client, StdioServerParameters

from labrack_shared.testing import ToolUser


class StdioUser(ToolUser):
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def raw(self, tool, /, **arguments):
        return self.portal.call(self.client.call_tool, tool, arguments)

    def names(self):
        return {tool.name for tool in self.portal.call(self.client.list_tools).tools}


@contextmanager
def started(folder, program, *arguments, mode="auto", **variables):
    command = StdioServerParameters(
        command=str(BIN / program), args=list(arguments), cwd=folder, env=environment(**variables)
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(command, mode=mode)) as client,
    ):
        yield StdioUser(portal, client)


@pytest.mark.parametrize(
    ("server", "tool", "arguments", "expected"),
    [
        pytest.param(
            "research", "file_read", {"path": "code/a.py"}, "x = 1", marks=pytest.mark.heavy
        ),
        pytest.param("hpc", "repo_analyze", {"source": "code"}, "Python", marks=pytest.mark.heavy),
        ("sandbox", "run_python", {"code": "open('code/a.py').read()"}, "x = 1"),
    ],
)
def test_a_server_alone_has_its_tools_and_the_common_ones(
    tmp_path, server, tool, arguments, expected
):
    with started(tmp_path, f"labrack-{server}") as user:
        user.call("file_write", path="code/a.py", content="x = 1\n", session="s")
        assert expected in str(user.result(tool, **arguments, session="s"))
        assert user.call("file_list")["entries"] == []
        assert "Name a session" in user.client.instructions
        assert "Tools from code" not in user.client.instructions  # That needs a gateway.


@pytest.mark.heavy
def test_stdio_starts_a_labrack_of_its_own(tmp_path):
    with started(tmp_path, "labrack", "stdio", mode="legacy") as user:
        assert {"blast_search", "repo_analyze", "run_python", "job_list"} <= user.names()
        user.call("file_write", path="a", content="µ")
        assert user.result("run_python", code="open('a').read()")["value"] == "'µ'"


@pytest.mark.xdist_group("lab")
def test_stdio_joins_a_labrack_as_the_tokens_user(lab, tmp_path):
    lab.user("erin").put("hers", b"")
    variables = {"LABRACK_URL": f"{lab.url}/mcp", "LABRACK_TOKEN": lab.token("erin")}
    with started(tmp_path, "labrack", "stdio", **variables) as user:
        assert user.client.protocol_version == "2026-07-28"
        assert "Tools from code" in user.client.instructions
        assert [entry["path"] for entry in user.call("file_list")["entries"]] == ["hers"]


@pytest.mark.heavy
def test_stdio_outlasts_a_restart_of_the_gateway(tmp_path):
    with (
        Lab(tmp_path, command=["labrack-gateway"]) as lab,
        started(
            tmp_path, "labrack", "stdio", "--url", lab.url, "--token", lab.token("a"), mode="legacy"
        ) as user,
    ):
        assert user.names() == set()
        lab.stop()
        lab.start()
        assert user.names() == set()
