"""From a setting or a registration to an upstream, within what the configuration file allows."""

import asyncio
import shlex
import shutil
from dataclasses import replace
from functools import partial

import aiohttp
from yarl import URL

from labrack_gateway.background import Background
from labrack_gateway.principal import Principal
from labrack_gateway.settings import GatewaySettings
from labrack_gateway.stores.vault import Vault
from labrack_gateway.upstreams.arguments import Arguments
from labrack_gateway.upstreams.base import Json, RawListing, Request, Upstream
from labrack_gateway.upstreams.command import CommandUpstream
from labrack_gateway.upstreams.credentials import Asserted, Credentials, Passthrough, Remote
from labrack_gateway.upstreams.mcp.sse import Sse
from labrack_gateway.upstreams.mcp.stdio import Stdio
from labrack_gateway.upstreams.mcp.streamable import Streamable
from labrack_gateway.upstreams.mcp.upstream import Dialect, McpUpstream
from labrack_gateway.upstreams.network import Network
from labrack_gateway.upstreams.oauth import Account, Accounts
from labrack_gateway.upstreams.openapi import operations_of, parse_document
from labrack_gateway.upstreams.process import Command
from labrack_gateway.upstreams.registration import (
    HttpRegistration,
    OverHttp,
    Registration,
    StdioRegistration,
)
from labrack_gateway.upstreams.rest import Operation, RestUpstream
from labrack_gateway.upstreams.secrets import read_secret
from labrack_gateway.upstreams.source import Origin, ToolSource
from labrack_shared.errors import Forbidden, InvalidInput, LabrackError, Unavailable
from labrack_shared.outbound import check_url
from labrack_shared.protocol.assertions import AssertionSigner
from labrack_shared.workspace.layout import DataFolder

STDIO_PROBE_SECONDS = 5
# Built-in servers turn slow work into jobs, so one that takes this much longer is stuck.
BUILT_IN_GRACE_SECONDS = 30


class Factory:
    def __init__(
        self,
        settings: GatewaySettings,
        public_url: str,
        inside: Network,
        outside: Network,
        vault: Vault,
        background: Background,
    ) -> None:
        self.accounts = Accounts(vault, outside, public_url)
        self._public_url = public_url
        self._settings, self._background = settings, background
        self._inside, self._outside = inside, outside
        self._signer = AssertionSigner(settings.data_dir)

    def built_in(self, name: str, url: str) -> ToolSource:
        credentials = Asserted(self._signer, name, self._public_url)
        remote = Remote(name, self._inside, credentials, {}, {})
        dialect = Dialect(partial(Streamable, remote, url, self._background), modern=True)
        idle = self._settings.upstreams.idle_seconds
        upstream = McpUpstream(name, [dialect], self._background, idle, follows_changes=False)
        timeout = self._settings.jobs.after_seconds + BUILT_IN_GRACE_SECONDS
        return ToolSource(name, "built_in", upstream, timeout)

    def external(self, registration: Registration, origin: Origin) -> ToolSource:
        """One that this gateway may not or cannot run is still shown, with the reason."""
        try:
            upstream = self._upstream(registration)
        except LabrackError as error:
            upstream = Unusable(error)
        prefix = registration.prefix
        if prefix is None:
            prefix = "" if registration.is_one_tool else registration.name
        timeout = registration.timeout_seconds or self._settings.limits.timeout_seconds
        per_user = registration.type == "mcp" and registration.auth.mode != "none"
        sees_token = registration.auth.mode == "passthrough"
        return ToolSource(
            registration.name, origin, upstream, timeout, prefix, per_user, sees_token
        )

    async def check(self, registration: Registration) -> None:
        """Refuse a registration that could never work here."""
        self._upstream(registration)
        if isinstance(registration, StdioRegistration):
            program = registration.command[0]
            if "/" in program and not program.startswith("/"):
                raise InvalidInput(
                    f"{program!r} is a relative path, and a command runs in a folder of its own.",
                    "Give its whole path, here and in stdio.allowed_commands.",
                )
            if not shutil.which(program):
                raise InvalidInput(f"There is no program {program!r} on the gateway's machine.")
            return
        allowed = self._settings.outbound.allowed_hosts
        try:
            await asyncio.to_thread(check_url, registration.endpoint, allowed)
        except Unavailable as error:
            raise InvalidInput(error.message, error.next_step) from None
        if isinstance(registration, HttpRegistration):
            try:
                async with asyncio.timeout(self._settings.discovery.timeout_seconds):
                    await self._operations(registration, None)
            except (aiohttp.ClientError, TimeoutError):
                raise InvalidInput("The OpenAPI document cannot be fetched.") from None

    def account(self, registration: OverHttp) -> Account:
        resource = registration.resource if isinstance(registration, HttpRegistration) else None
        url = (resource or registration.endpoint).partition("{")[0]
        return Account(self.accounts, registration.name, url)

    def _upstream(self, registration: Registration) -> Upstream:
        if isinstance(registration, StdioRegistration):
            upstream, variables = self._local(registration), list(registration.env.values())
        else:
            upstream = self._distant(registration)
            variables = [registration.api_key.env] if registration.api_key else []
        upstream.secrets = [self._secret(variable) for variable in variables]
        return upstream

    def _distant(self, registration: OverHttp) -> Upstream:
        remote = self._remote(registration)
        if isinstance(registration, HttpRegistration):
            return RestUpstream(remote, partial(self._operations, registration))
        streamable = partial(Streamable, remote, registration.endpoint, self._background)
        sse = partial(Sse, remote, registration.endpoint, self._background)
        dialects = [Dialect(streamable, True), Dialect(streamable, False), Dialect(sse, False)]
        idle = self._settings.upstreams.idle_seconds
        return McpUpstream(registration.name, dialects, self._background, idle)

    def _local(self, registration: StdioRegistration) -> Upstream:
        name, words, max_bytes = registration.name, registration.command, self._outside.max_bytes
        allowed = map(shlex.split, self._settings.stdio.allowed_commands)
        if not any(words[: len(beginning)] == beginning for beginning in allowed):
            raise Forbidden(
                f"The configuration file does not allow the command {shlex.join(words)!r}.",
                "Add it to stdio.allowed_commands, and restart the gateway.",
            )
        secrets = {own: self._secret(variable) for own, variable in registration.env.items()}
        command = Command(
            name, words, secrets, DataFolder(self._settings.data_dir).stdio_tools / name
        )
        if registration.is_one_tool:
            arguments, text = Arguments(registration.input_schema), registration.description
            return CommandUpstream(command, text, arguments, self._background, max_bytes)
        stdio = partial(Stdio, command, self._background, max_bytes)
        # The last is for a new server that was only slow to start.
        dialects = [
            Dialect(stdio, True, STDIO_PROBE_SECONDS),
            Dialect(stdio, False),
            Dialect(stdio, True),
        ]
        idle = self._settings.upstreams.idle_seconds
        return McpUpstream(name, dialects, self._background, idle, ends_when_stuck=True)

    def _remote(self, registration: OverHttp) -> Remote:
        headers = {name.lower(): value for name, value in registration.headers.items()}
        query = {}
        if key := registration.api_key:
            secret = self._secret(key.env)
            scheme = key.scheme or (None if key.header else "Bearer")
            if key.query:
                query[key.query] = secret
            else:
                header = (key.header or "authorization").lower()
                headers[header] = f"{scheme} {secret}" if scheme else secret
        credentials = Credentials()
        if registration.auth.mode == "passthrough":
            credentials = Passthrough()
        elif registration.auth.mode == "oauth":
            credentials = self.account(registration)
        return Remote(registration.name, self._outside, credentials, headers, query)

    def _secret(self, variable: str) -> str:
        return read_secret(variable, self._settings.upstreams.secret_variables)

    async def _operations(
        self, registration: HttpRegistration, _: Principal | None
    ) -> tuple[list[Operation], list[str]]:
        name, base, document = registration.name, registration.endpoint, registration.openapi
        if document is None:
            text, method = registration.description, registration.method
            return [Operation.single(name, text, method, base, registration.input_schema)], []
        remote = replace(self._remote(registration), credentials=Credentials())
        supplied = [*remote.headers, *remote.query]
        if isinstance(document, str):
            if URL(document).origin() != URL(base).origin():
                remote = replace(remote, headers={}, query={})  # The key is the API's alone.
            async with await remote.request("GET", document, None, {}) as response:
                if not response.ok:
                    raise InvalidInput(
                        f"The OpenAPI document's URL answers HTTP {response.status}."
                    )
                content = await self._outside.read(response)
            document = await asyncio.to_thread(parse_document, content)
        wanted = registration.operations
        return await asyncio.to_thread(operations_of, document, base, wanted, supplied)


class Unusable(Upstream):
    def __init__(self, reason: LabrackError) -> None:
        self._reason = reason

    async def discover_all_tools(self, principal: Principal | None) -> RawListing:
        raise self._reason.with_traceback(None)

    async def call_tool(self, request: Request) -> Json:
        raise self._reason.with_traceback(None)
