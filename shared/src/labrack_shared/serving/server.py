"""A labrack server: a package of tools, and the command that serves it."""

import getpass
import json
import os
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import fastmcp
from cyclopts import App, Parameter
from fastmcp import Context, FastMCP
from fastmcp.tools.base import Tool
from fastmcp.utilities.versions import VersionSpec
from starlette.types import ASGIApp

from labrack_shared.errors import LabrackError
from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.monitoring.logs import configure_logging
from labrack_shared.programs import NO_TELEMETRY, Need, Program
from labrack_shared.protocol.assertions import Assertion, AssertionVerifier
from labrack_shared.protocol.guidance import instructions
from labrack_shared.protocol.listening import listen
from labrack_shared.serving import common_tools
from labrack_shared.serving import http as over_http
from labrack_shared.serving.mcp_tool import Identify, McpTool, asserted_by_gateway
from labrack_shared.serving.prompts import example_prompts
from labrack_shared.serving.runtime import Runtime
from labrack_shared.serving.schema import Signature
from labrack_shared.settings import Settings, load_settings
from labrack_shared.settings.parts import settings_of
from labrack_shared.tools import Toolset
from labrack_shared.version import VERSION


class FixedTools(FastMCP):
    """Its tools never change, so a call need not search providers and transforms for one."""

    def __init__(self, name: str, tools: list[McpTool], lifespan: Any) -> None:
        options: dict[str, Any] = {"dereference_schemas": False, "on_duplicate": "error"}
        super().__init__(name, version=VERSION, tools=[*tools], lifespan=lifespan, **options)
        self._by_name = {tool.name: tool for tool in tools}
        self.edges = {tool.name: tool.edge for tool in tools}

    async def get_tool(self, name: str, version: VersionSpec | None = None) -> Tool | None:
        return self._by_name.get(name)


class ToolServer:
    """Serves every module of `tools` that defines a `Toolset` named `mcp`.

    Alone, a server also offers the file, session and job tools. Behind the gateway only the one
    that `hosts_common_tools` does, and that one has the prompts. Its settings are those in
    `labrack_{name}/settings.py`.
    """

    def __init__(self, name: str, tools: ModuleType, *, hosts_common_tools: bool = False) -> None:
        self.name = name
        self.settings_class = settings_of(name)
        self._tools = tools
        self._hosts_common_tools = hosts_common_tools

    def toolset(self, *, alone: bool) -> Toolset:
        toolset = Toolset()
        toolset.include(self._tools)
        if alone or self._hosts_common_tools:
            toolset.include(common_tools)
        return toolset

    def build(self, settings: Settings, identify: Identify, *, alone: bool) -> FixedTools:
        toolset = self.toolset(alone=alone)
        runtime = Runtime(self.name, toolset, settings)
        injectable = Runtime.injectable(toolset)

        @asynccontextmanager
        async def lifespan(_: FastMCP) -> AsyncIterator[None]:
            async with runtime.running():
                yield

        tools = [
            McpTool.of(tool, Signature(tool.function, injectable), runtime, identify)
            for tool in toolset.tools
        ]
        mcp = FixedTools(f"labrack-{self.name}", tools, lifespan)
        if alone:
            mcp.instructions = instructions(lambda tool: tool in mcp.edges, has_gateway=False)
        elif self._hosts_common_tools:
            for prompt in example_prompts(identify):
                mcp.add_prompt(prompt)
        return mcp

    def http_app(self, settings: Settings) -> ASGIApp:
        mcp = self.build(settings, asserted_by_gateway, alone=False)
        verifier = AssertionVerifier(settings.data_dir, self.name)
        app = mcp.http_app(
            over_http.PATH, stateless_http=True, max_request_body_size=over_http.MAX_BODY_BYTES
        )
        return over_http.RequireAssertion(over_http.ToolCalls(app, mcp.edges), verifier)

    def check(self, settings: Settings) -> list[dict[str, Any]]:
        """Each thing that the tools need, what is wrong with it, and which tools need it."""
        needed: dict[Need | Program, list[str]] = {}
        for tool in self.toolset(alone=False).tools:
            for need in tool.needs:
                needed.setdefault(need, []).append(tool.name)
        return [
            {"name": need.name, "problem": need.problem(settings), "tools": tools}
            for need, tools in needed.items()
        ]

    def main(self) -> None:
        app = App(name=f"labrack-{self.name}", version=VERSION, default_command=self._command)
        try:
            app()
        except LabrackError as error:
            sys.exit(str(error))

    def _command(
        self,
        *,
        http: Annotated[bool, Parameter(negative="")] = False,
        host: str | None = None,
        port: int | None = None,
        data_dir: Path | None = None,
        config: Path | None = None,
        check: Annotated[bool, Parameter(negative="")] = False,
        supervised_fd: Annotated[int | None, Parameter(show=False)] = None,
    ) -> None:
        """Run this server alone: over stdio for one local user, or over HTTP behind a gateway.

        Args:
            http: Serve HTTP, to a gateway that shares the data folder.
            host: The address to listen on, with --http.
            port: The port to listen on, with --http.
            data_dir: Where files, sessions, jobs and keys are kept.
            config: The settings file.
            check: Print what the tools need and lack, as JSON, and stop.
            supervised_fd: The listening socket that `labrack up` holds for this server.
        """
        os.environ.update(NO_TELEMETRY)
        fastmcp.settings.telemetry_mode = "off"  # `tracing` makes the spans.
        configure_logging(self.name)
        flags = {"host": host, "port": port, "data_dir": data_dir}
        settings = load_settings(self.settings_class, config, **flags)
        if check:
            print(json.dumps(self.check(settings)))
        elif supervised_fd is not None:
            os.set_inheritable(supervised_fd, False)
            over_http.stop_with_parent()
            over_http.serve(self.http_app(settings), socket.socket(fileno=supervised_fd))
        elif http:
            over_http.serve(self.http_app(settings), listen(settings.host, settings.port))
        else:
            identify = partial(_local_user, settings)
            self.build(settings, identify, alone=True).run("stdio", show_banner=False)


def _local_user(settings: Settings, context: Context, arguments: dict[str, Any]) -> Assertion:
    """On stdio, whoever started the process. The settings are theirs, and so is each lab folder."""
    meta = context.request_context.meta if context.request_context else None
    name = getpass.getuser()
    groups = {group for folder in settings.files.folders for group in folder.allowed_groups}
    user = Caller(LOCAL_ISSUER, name, name, tuple(sorted(groups)))
    return Assertion(user.in_session(arguments, meta))
