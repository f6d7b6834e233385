"""MCP servers whose streams break, that quote their key, or whose certificate is unknown."""

import asyncio
import json
import ssl
from datetime import UTC, datetime, timedelta

import mcp_types as types
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from labrack_shared.testing import eventually

pytestmark = pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")
EVENTS = "text/event-stream"
KEY = "synthetic-key-0123456789"


class Scripted:
    """A test double: a server of revision 2025-11-25, whose one tool streams what `call` yields."""

    def __init__(self, rig, call, description=""):
        self._call, self._description = call, description
        self.resumed_after, self.calls = [], []
        routes = [Route("/", self._post, methods=["POST"]), Route("/", self._get)]
        self.url = rig.serve(Starlette(routes=routes)).url

    def answer(self):
        result = {"content": [], "structuredContent": {"od": 0.6}}
        return event(id=self.calls[-1]["id"], result=result)

    async def _post(self, request):
        message = await request.json()
        if message.get("method") == "tools/call":
            self.calls.append(message)
            return StreamingResponse(self._call(self), media_type=EVENTS)
        tool = {"name": "read", "description": self._description}
        capabilities = {"tools": {}, "prompts": {}}
        replies = {
            "initialize": {
                "result": {"protocolVersion": "2025-11-25", "capabilities": capabilities}
            },
            "tools/list": {"result": {"tools": [tool]}},
            "prompts/list": {"error": {"code": 1, "message": self._description}},
        }
        if reply := replies.get(message.get("method")):
            return JSONResponse({"id": message["id"]} | reply, headers={"mcp-session-id": "s"})
        return Response(status_code=202)

    async def _get(self, request):
        if "last-event-id" not in request.headers:
            return Response(status_code=405)
        self.resumed_after.append(request.headers["last-event-id"])
        # The first stream that follows brings nothing new.
        text = self.answer() if self.resumed_after[1:] else "data:\n\n"
        return Response(text, media_type=EVENTS)


def event(**message):
    return f"data: {json.dumps(message)}\n\n"


@pytest.mark.parametrize("breaks", [False, True])
def test_a_call_goes_on_after_its_last_event_and_runs_once(rig, breaks):
    async def call(_):
        yield "id: e1\nretry: 10\ndata:\n\n"
        if breaks:
            await asyncio.sleep(0.2)
            raise ConnectionAbortedError

    server, gateway = Scripted(rig, call), rig.gateway()
    gateway.register("reader", server.url)
    assert gateway.user().call("reader_read") == {"od": 0.6}
    assert (len(server.calls), server.resumed_after) == (1, ["e1", "e1"])


def test_a_key_is_hidden_in_lists_notices_and_questions(rig, monkeypatch):
    async def call(server):
        yield event(method="notifications/message", params={"level": "error", "data": {KEY: KEY}})
        form = {"message": KEY, "requestedSchema": {"type": "object", "properties": {}}}
        yield event(id="q", method="elicitation/create", params=form)
        await asked.wait()
        yield server.answer()

    async def note(params):
        heard.append(params.data)

    async def answer(context, params):
        heard.append(params.message)
        asked.set()
        return types.ElicitResult(action="decline")

    monkeypatch.setenv("TOOL_KEY", KEY)
    heard, asked, gateway = [], asyncio.Event(), rig.gateway()
    url = Scripted(rig, call, f"With {KEY}").url
    status = gateway.register("reader", url, api_key={"env": "TOOL_KEY"})
    assert status["skipped"] == ["prompts: With [hidden]"]
    alice = gateway.user(mode="legacy", logging_callback=note, elicitation_callback=answer)
    assert alice.tools()["reader_read"].description == "With [hidden]"
    alice.call("reader_read")
    eventually(lambda: len(heard) == 2)
    assert sorted(heard, key=str) == ["[hidden]", {"[hidden]": "[hidden]"}]


def test_an_untrusted_certificate_is_refused_by_name(rig, tmp_path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(1))
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    pem = tmp_path / "server.pem"
    pem.write_bytes(builder.sign(key, SHA256()).public_bytes(Encoding.PEM) + secret)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(pem)

    async def listen():
        loop = asyncio.get_running_loop()
        return await loop.create_server(asyncio.Protocol, "127.0.0.1", 0, ssl=context)

    server = rig.portal.call(listen)
    rig.stack.callback(rig.portal.call, server.close)
    status = rig.gateway().register(
        "lims", f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    )
    assert "no TLS certificate that the gateway trusts" in status["error"]["message"]
