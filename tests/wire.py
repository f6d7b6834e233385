"""The least MCP client, so that a benchmark leaves the cores to what it measures."""

import itertools
import json

MODERN, LEGACY = "2026-07-28", "2025-11-25"
CLIENT = {"name": "benchmark", "version": "1"}


class Wire:
    def __init__(self, http, url, version, token=None):
        self._http, self._url, self._version = http, url, version
        self._numbers = itertools.count(1)
        self._headers = {
            "accept": "application/json, text/event-stream",
            "content-type": "application/json",
        }
        if token:
            self._headers["authorization"] = f"Bearer {token}"
        if version == LEGACY:
            self.ask("initialize", protocolVersion=LEGACY, capabilities={}, clientInfo=CLIENT)
            ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
            http.post(url, json=ready, headers=self._headers).raise_for_status()

    def request(self, method, **params):
        """The headers and the body of a request."""
        headers = self._headers | {"mcp-protocol-version": self._version}
        if self._version == MODERN:
            headers |= {"mcp-method": method, "mcp-name": params.get("name", "")}
            params["_meta"] = params.get("_meta", {}) | {
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": {},
                "io.modelcontextprotocol/clientInfo": CLIENT,
            }
        request = {"jsonrpc": "2.0", "id": next(self._numbers), "method": method, "params": params}
        return headers, json.dumps(request, ensure_ascii=False, separators=(",", ":")).encode()

    def ask(self, method, **params):
        headers, body = self.request(method, **params)
        response = self._http.post(self._url, content=body, headers=headers).raise_for_status()
        if session := response.headers.get("mcp-session-id"):
            self._headers["mcp-session-id"] = session
        return json.loads(response.text.rpartition("data: ")[2])["result"]

    def call(self, tool, /, **arguments):
        """The value of a built-in tool, which must succeed."""
        result = self.ask("tools/call", name=tool, arguments=arguments)
        assert not result.get("isError"), result
        return result["structuredContent"]
