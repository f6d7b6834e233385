"""The gateway beside fastmcp's stock proxy: CPU for one call, memory, and a second replica's lag.

The gateway checks a JWT and an ACL and writes its audit; the proxy does none of that. The proxy is
tuned with a CA file of one certificate, since it loads that file for every call.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import certifi
import httpx2
import psutil
from lab import Lab, environment, free_port
from wire import LEGACY, MODERN, Wire

from labrack_shared.programs import NO_TELEMETRY
from labrack_shared.testing import eventually

ROUNDS = 5
CALLS = 400
MANY = 1000
TARGETS = {MODERN: 0.2, LEGACY: 0.5}
missed = []


def serve_upstream(port, count):
    """An SDK server with an echo tool and others like it, which counts what it is sent."""
    import mcp_types as types
    import uvicorn
    from mcp.server.lowlevel import Server
    from starlette.responses import JSONResponse
    from starlette.routing import Route

    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    names = ["echo", *(f"tool_{number}" for number in range(1, count))]
    tools = [
        types.Tool(name=n, description="Says it back. " * 10, input_schema=schema) for n in names
    ]
    methods = []

    async def list_tools(context, params):
        return types.ListToolsResult(tools=tools)

    async def call(context, params):
        return types.CallToolResult(content=[types.TextContent(text=params.arguments["text"])])

    async def note(context, call_next):
        methods.append(context.method)
        return await call_next(context)

    server = Server(
        "echo", on_list_tools=list_tools, on_call_tool=call, get_tool_input_schema=lambda _: schema
    )
    server.middleware.append(note)
    counter = Route("/count", lambda _: JSONResponse(len(methods)))
    app = server.streamable_http_app(custom_starlette_routes=[counter])
    uvicorn.run(app, port=port, log_level="error")


def serve_proxy(port, upstream_port):
    import uvicorn
    from fastmcp.server import create_proxy

    proxy = create_proxy(f"http://127.0.0.1:{upstream_port}/mcp")
    uvicorn.run(proxy.http_app("/mcp"), port=port, log_level="error")


def report(what, figure, target):
    print(f"{what}: {figure:.3g} (target {target})")
    if figure > target:
        missed.append(what.strip())


def echo(wire):
    result = wire.ask("tools/call", name="echo", arguments={"text": "ACGT"})
    assert result["content"][0]["text"] == "ACGT", result


def cpu_ms(process, work, times):
    before = sum(psutil.Process(process.pid).cpu_times()[:2])
    for _ in range(times):
        work()
    return 1000 * (sum(psutil.Process(process.pid).cpu_times()[:2]) - before) / times


def resident_mb(process):
    return psutil.Process(process.pid).memory_info().rss / 10**6


def start(stack, command, port, env=None):
    process = stack.enter_context(subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL))
    stack.callback(process.kill)

    def listens():
        return any(c.laddr.port == port for c in psutil.Process(process.pid).net_connections())

    eventually(listens, 120)
    return process


def start_role(stack, role, argument, env=None):
    port = free_port()
    command = [sys.executable, "-P", __file__, role, str(port), str(argument)]
    return start(stack, command, port, env), port


def start_gateway(stack, folder, **config):
    config |= {"outbound": {"allowed_hosts": ["127.0.0.1"]}, "limits": {"calls_per_minute": 10**6}}
    return stack.enter_context(Lab(folder, config, command=["labrack-gateway"]))


def register(http, lab, name, port, **fields):
    body = {"name": name, "type": "mcp", "endpoint": f"http://127.0.0.1:{port}/mcp"}
    http.post(
        f"{lab.url}/v1/admin/tools/register",
        json=body | {"allowed_groups": ["scientists"]} | fields,
        headers={"authorization": f"Bearer {lab.token('root', ['admin'])}"},
    ).raise_for_status()


def compare(stack, folder, http):
    labs, ports = {}, {}
    for count in (1, MANY):
        _, ports[count] = start_role(stack, "upstream", count)
        labs[count] = start_gateway(stack, folder / str(count))
        register(http, labs[count], "echoes", ports[count], prefix="", listing="always")
    end = "-----END CERTIFICATE-----\n"
    (folder / "one.pem").write_text(certifi.contents().partition(end)[0] + end)
    (folder / "none").mkdir()
    tuned = {"SSL_CERT_FILE": str(folder / "one.pem"), "SSL_CERT_DIR": str(folder / "none")}
    proxy, port = start_role(stack, "proxy", ports[1], environment(**tuned, **NO_TELEMETRY))

    for version in (MODERN, LEGACY):
        rivals = {"proxy": (proxy, Wire(http, f"http://127.0.0.1:{port}/mcp", version))}
        for count, lab in labs.items():
            rivals[count] = lab.process, Wire(http, f"{lab.url}/mcp", version, lab.token("alice"))
        costs = {name: [] for name in rivals}
        for _ in range(1 + ROUNDS):
            for name, (process, wire) in rivals.items():
                calls = CALLS // (4 if name == "proxy" else 1)
                costs[name].append(cpu_ms(process, partial(echo, wire), calls))
        # The first round only warms.
        cost = {name: statistics.median(rounds[1:]) for name, rounds in costs.items()}
        print(f"client of {version}: fastmcp's proxy, 1 tool: {cost['proxy']:.1f} ms of CPU a call")
        for count in labs:
            what = f"  gateway, {count} tools: {cost[count]:.2f} ms, which is of it"
            report(what, cost[count] / cost["proxy"], TARGETS[version])

    process, wire = rivals[MANY]
    counter = f"http://127.0.0.1:{ports[MANY]}/count"
    before = http.get(counter).json()
    assert len(wire.ask("tools/list")["tools"]) == MANY
    listing = cpu_ms(process, lambda: wire.ask("tools/list"), 20)
    sent = http.get(counter).json() - before
    report(f"tools/list of {MANY} tools: {listing:.0f} ms of CPU; requests upstream", sent, 0)
    report(f"MB of memory with {MANY} tools", resident_mb(process), 150)
    return ports[1]


def replicate(stack, folder, http, upstream_port):
    port = free_port()
    options = ["--bind", "127.0.0.1", "--port", str(port), "--dir", folder, "--save", ""]
    start(stack, ["redis-server", *options], port)
    url = f"redis://127.0.0.1:{port}"
    first, second = (start_gateway(stack, folder / name, redis_url=url) for name in "ab")
    wire = Wire(http, f"{second.url}/mcp", MODERN, second.token("alice"))
    lags = []
    for count in range(1, 11):
        began = time.monotonic()
        register(http, first, f"server{count}", upstream_port)
        eventually(lambda count=count: len(wire.ask("tools/list")["tools"]) == count)
        lags.append(time.monotonic() - began)
    report("seconds for a registration to reach a second replica, at most", max(lags), 2)


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        http = stack.enter_context(httpx2.Client(verify=False, timeout=60))
        replicate(stack, folder, http, compare(stack, folder, http))
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    if sys.argv[1:]:
        {"upstream": serve_upstream, "proxy": serve_proxy}[sys.argv[1]](*map(int, sys.argv[2:]))
    else:
        main()
