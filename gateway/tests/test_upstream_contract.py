"""What every kind of upstream must do alike, as a user of the gateway sees it.

Each kind is a test double with the same tool. That returns its arguments and its API key, unless
an argument tells it to `fail`, to send text of some `size`, or to `hold` a lock until stopped.
"""

import asyncio
import fcntl
import json
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mcp_types as types
import pytest
import toy_command
from starlette.applications import Starlette
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.routing import Route
from toy_command import SCHEMA, TOOL, complaint, lock
from toy_upstream import Toy

from labrack_shared.testing import eventually

pytestmark = pytest.mark.xdist_group("gateway-upstream-contract")
KEY = "synthetic/key+0123456789"
NAMES = [f"lab{number:02}" for number in range(100)]
API_KEY = {"env": "TOOL_KEY", "header": "X-Key"}
ONE_TOOL = {"description": TOOL["description"], "input_schema": SCHEMA}


async def work(arguments, key, wait_until_stopped):
    if "hold" in arguments:
        with lock(arguments["hold"]):
            await wait_until_stopped()
    if "size" in arguments:
        return {"text": "A" * arguments["size"]}
    return {"arguments": arguments, "key": key}


def mcp_app(dialect):
    async def call(context, params):
        key = context.request.headers["x-key"]
        if "fail" in params.arguments:
            text = types.TextContent(text=complaint(key))
            return types.CallToolResult(content=[text], is_error=True)
        result = await work(params.arguments, key, asyncio.Event().wait)
        return types.CallToolResult(content=[], structured_content=result)

    toy = Toy(dialect=dialect, tools=[TOOL])
    toy.add_request_handler("tools/call", types.CallToolRequestParams, call)
    return toy.app()


def rest_app():
    async def call(request):
        arguments, key = await request.json(), request.headers["x-key"]
        if "fail" in arguments:
            return PlainTextResponse(complaint(key), 422)
        # After the body, the only message left to receive is that the client has gone.
        return JSONResponse(await work(arguments, key, request.receive))

    return Starlette(routes=[Route("/", call, methods=["POST"])])


def openapi_document():
    schema = {"properties": SCHEMA["properties"] | {"fail": {}, "size": {}, "hold": {}}}
    body = {"content": {"application/json": {"schema": schema}}}
    operation = {"operationId": "work", "summary": TOOL["description"], "requestBody": body}
    return {"openapi": "3.1.0", "paths": {"/": {"post": operation}}}


# For each kind: what makes its HTTP server, if it has one, and the fields of its registration.
KINDS = {
    "streamable": (lambda: mcp_app("modern"), {"type": "mcp"}),
    "streamable-session": (lambda: mcp_app("legacy"), {"type": "mcp"}),
    "sse": (lambda: mcp_app("sse"), {"type": "mcp"}),
    "stdio": (None, {"type": "stdio", "args": ["mcp"]}),
    "rest": (rest_app, {"type": "http"} | ONE_TOOL),
    "openapi": (rest_app, {"type": "http", "openapi": openapi_document()}),
    "command": (None, {"type": "stdio", "protocol": "json"} | ONE_TOOL),
}


@dataclass
class Registered:
    name: str
    tool: str
    take_down: Callable[[], None]


class LockFile:
    def __init__(self, path):
        self.path = str(path)

    def wait_until_held(self):
        eventually(lambda: Path(self.path).exists() and Path(self.path).read_text())

    def is_free(self):
        with Path(self.path).open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True


@pytest.fixture(scope="module")
def gateway(module_rig):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOOL_KEY", KEY)
        # Each command has a link of its own to Python, so that one can be taken away.
        links = [shlex.quote(str(module_rig.folder / name)) for name in NAMES]
        yield module_rig.gateway(stdio={"allowed_commands": links}, limits={"max_result": "1MB"})


@pytest.fixture(scope="module")
def alice(gateway):
    return gateway.user()


@pytest.fixture(scope="module")
def register(module_rig, gateway):
    names = iter(NAMES)

    def register(kind, **more):
        name, (app, fields) = next(names), KINDS[kind]
        if app:
            server = module_rig.serve(app())
            endpoint, take_down, more["api_key"] = server.url, server.stop, API_KEY
        else:
            python = module_rig.folder / name
            python.symlink_to(sys.executable)
            endpoint = shlex.join([str(python), "-IS", toy_command.__file__])
            take_down, more["env"] = python.unlink, {"KEY": "TOOL_KEY"}
        assert gateway.register(name, endpoint, **fields, **more)["state"] == "ready"
        return Registered(name, name if "input_schema" in fields else f"{name}_work", take_down)

    return register


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def upstream(register, kind):
    return register(kind)


@pytest.fixture(scope="module", autouse=True)
def timed_out(register, alice, tmp_path_factory):
    """A call of each kind that passes its time-out. They wait while other tests run."""
    folder, calls = tmp_path_factory.mktemp("locks"), {}
    for kind in KINDS:
        upstream, held = register(kind, timeout_seconds=2), LockFile(folder / kind)
        calls[kind] = upstream, held, alice.start(upstream.tool, hold=held.path)
    return calls


@pytest.fixture
def held(tmp_path):
    return LockFile(tmp_path / "lock")


def error_in(result):
    assert result.is_error
    return result.structured_content["error"]


def test_the_tool_is_listed_with_its_description_and_schema(alice, upstream):
    tool = alice.tools()[upstream.tool]
    assert tool.description == "Weigh in µg."
    assert tool.input_schema["type"] == "object"
    assert tool.input_schema["properties"]["text"] == {"type": "string"}


def test_a_call_carries_any_text_both_ways(alice, upstream):
    text = '5 µg/mL "基因" 🧬\u2028\r\n\\n'
    assert alice.call(upstream.tool, text=text)["arguments"] == {"text": text}


def test_an_error_of_the_tool_is_a_failed_call_in_its_words(alice, upstream):
    result = alice.raw(upstream.tool, fail=True)
    assert result.is_error
    assert complaint("[hidden]") in result.content[0].text
    assert alice.call(upstream.tool, text="next")["arguments"] == {"text": "next"}


def test_its_key_is_in_no_result_error_or_record(gateway, alice, upstream):
    assert alice.call(upstream.tool)["key"] == "[hidden]"
    failure = alice.raw(upstream.tool, fail=True).model_dump()
    assert "0123456789" not in json.dumps([failure, gateway.servers(), gateway.audit()])


def test_an_oversized_reply_is_refused_and_a_large_one_passes(alice, upstream):
    # The gateway reads up to 16 MB before it measures the result, and cuts off a longer reply.
    for size, limit in ((1_100_000, "1.0 MB"), (16_100_000, "16.0 MB")):
        failure = alice.fails(upstream.tool, size=size)
        assert failure.code == "limit_exceeded"
        assert failure.message == f"The result is over the limit of {limit}."
    assert alice.call(upstream.tool, size=400_000) == {"text": "A" * 400_000}


def test_a_slow_call_blocks_no_other_and_can_be_cancelled(alice, upstream, held):
    slow = alice.start(upstream.tool, hold=held.path)
    held.wait_until_held()
    assert alice.call(upstream.tool, text="other")["arguments"] == {"text": "other"}
    assert not held.is_free()
    slow.cancel()
    eventually(held.is_free)


def test_a_time_out_names_the_tool_and_stops_the_work(alice, timed_out, kind):
    upstream, held, call = timed_out[kind]
    error = error_in(call.result(30))
    assert error["code"] == "timed_out"
    assert f"did not answer {upstream.tool} within 2 s" in error["message"]
    eventually(held.is_free)
    assert alice.call(upstream.tool, text="next")["arguments"] == {"text": "next"}


def test_removal_ends_a_call_and_stops_the_work(gateway, alice, register, kind, held):
    upstream = register(kind)
    call = alice.start(upstream.tool, hold=held.path)
    held.wait_until_held()
    gateway.admin.delete(f"/v1/admin/tools/{upstream.name}").raise_for_status()
    error = error_in(call.result(30))
    assert error["code"] == "unavailable"
    assert error["message"] == f"The server {upstream.name} was removed before it answered."
    eventually(held.is_free)


def test_a_dead_upstream_is_unavailable_by_name_and_stays_listed(gateway, alice, register, kind):
    upstream = register(kind)
    upstream.take_down()
    failure = alice.fails(upstream.tool)
    assert (failure.code, upstream.name in failure.message) == ("unavailable", True)
    assert upstream.tool in alice.tools()
    assert gateway.servers()[upstream.name]["last_error"]["code"] == "unavailable"
