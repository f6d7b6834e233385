"""A hundred users' slow calls, all under way in one gateway."""

import asyncio
import json
import resource

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from lab import BIN, Lab
from wire import MODERN, Wire

USERS, CALLS_EACH = 100, 8


@pytest.mark.heavy
def test_no_call_waits_for_a_connection_under_the_usual_limit_of_open_files(tmp_path):
    """The service answers only once every call has reached it."""
    everyone = asyncio.Barrier(USERS * CALLS_EACH)

    async def meet(_):
        await everyone.wait()
        return web.json_response({"met": True})

    async def call(http, url, token):
        headers, body = Wire(None, url, MODERN, token).request("tools/call", name="meet")
        async with http.post(url, data=body, headers=headers) as response:
            answer = (await response.text()).rpartition("data: ")[2]
        return json.loads(answer)["result"]["structuredContent"]

    async def main(lab):
        service = web.Application()
        service.router.add_post("/", meet)
        pool = aiohttp.TCPConnector(limit=0)
        async with TestServer(service) as server, aiohttp.ClientSession(connector=pool) as http:
            tool = {"name": "meet", "type": "http", "description": "Waits for the others."}
            tool |= {"endpoint": str(server.make_url("/")), "allowed_groups": ["scientists"]}
            admin = {"authorization": f"Bearer {lab.token('root', ['admin'])}"}
            route = f"{lab.url}/v1/admin/tools/register"
            async with http.post(route, json=tool, headers=admin) as registered:
                assert registered.status == 201, await registered.text()
            tokens = [lab.token(f"user{number}") for number in range(USERS)] * CALLS_EACH
            return await asyncio.gather(*(call(http, f"{lab.url}/mcp", each) for each in tokens))

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 4096), limits[1]))
    command = ["/bin/sh", "-c", 'ulimit -Sn 1024; exec "$0" "$@"', str(BIN / "labrack-gateway")]
    with Lab(tmp_path, {"outbound": {"allowed_hosts": ["127.0.0.1"]}}, command=command) as lab:
        assert asyncio.run(main(lab)) == [{"met": True}] * USERS * CALLS_EACH
