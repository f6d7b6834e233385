"""Test doubles that start at once: a plain JSON command and, given `mcp`, an old MCP server."""

import fcntl
import json
import os
import subprocess
import sys
from pathlib import Path

SCHEMA = {
    "type": "object",
    "properties": {"text": {"type": "string"}},
    "additionalProperties": True,
}
TOOL = {"name": "work", "description": "Weigh in µg.", "inputSchema": SCHEMA}


def complaint(key):
    return f"No plate for the key {key}, at 4 °C"


def lock(path):
    """Lock a file until it is closed, so that a test can see whether the work goes on."""
    file = Path(path).open("w")  # noqa: SIM115 - the caller closes it
    fcntl.flock(file, fcntl.LOCK_EX)
    print("locked", file=file, flush=True)
    return file


def start_child(stdin=subprocess.DEVNULL):
    return subprocess.Popen(["sleep", "300"], stdin=stdin)


def hold(path):
    """Leave the lock with a child, which only a signal to the whole group would reach."""
    with lock(path) as file:
        return start_child(file)


def work(arguments):
    if "stdout" in arguments:
        os.write(1, bytes.fromhex(arguments["stdout"]))
        os.write(2, bytes.fromhex(arguments.get("stderr", "")))
        os._exit(arguments.get("status", 0))
    if "status" in arguments:
        print(f"No licence for {os.environ.get('KEY')}", file=sys.stderr, flush=True)
        print("." * arguments.get("dots", 0), end="", file=sys.stderr, flush=True)
        os._exit(arguments["status"])
    if "size" in arguments:
        return {"text": "A" * arguments["size"]}
    return {
        "arguments": arguments,
        "key": os.environ.get("KEY"),
        "pids": [os.getpid(), start_child().pid],
        "words": sys.argv[1:],
        "names": list(os.environ),
    }


def serve():
    held = {}
    for line in sys.stdin:
        message = json.loads(line)
        method, params = message["method"], message.get("params", {})
        arguments = params.get("arguments", {})
        if method == "initialize":
            result = {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}}
        elif method == "tools/list":
            result = {"tools": [TOOL]}
        elif method == "notifications/cancelled":
            held.pop(params["requestId"]).kill()
            continue
        elif "hold" in arguments:
            held[message["id"]] = hold(arguments["hold"])
            continue
        elif "fail" in arguments:
            text = complaint(os.environ["KEY"])
            result = {"content": [{"type": "text", "text": text}], "isError": True}
        elif method == "tools/call":
            result = {"content": [], "structuredContent": work(arguments)}
        elif "id" in message:
            sys.exit("An unknown method, which is the end of some old servers")
        else:
            continue
        reply({"jsonrpc": "2.0", "id": message["id"], "result": result})


def run_once():
    arguments = json.load(sys.stdin)
    if "hold" in arguments:
        hold(arguments["hold"]).wait()
    if "fail" in arguments:
        sys.exit(complaint(os.environ["KEY"]))
    reply(work(arguments))


def reply(message):
    print(json.dumps(message, ensure_ascii=False), flush=True)


if __name__ == "__main__":
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8")
    serve() if sys.argv[1:] == ["mcp"] else run_once()
