"""One user's small call while another sends the largest requests there are, or larger, without end.

Each load is sent by a process of its own, on two connections, and compared with the idle times just
before and after it. `python benchmarks/large_requests.py keys` runs the loads with such words.
"""

import json
import multiprocessing
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import httpx2
from lab import Lab
from wire import LEGACY, MODERN, Wire

TARGET = 3
SECONDS = 5
PAUSE_SECONDS = 0.01
ROWS = 40_000


def keys(count):
    return {f"k{number}": 1 for number in range(count)}


def genes(count):
    return [f"ENSG{number:011}" for number in range(count)]


def call(tool, version=MODERN, /, **arguments):
    def build(http, lab, token):
        wire = Wire(http, f"{lab.url}/mcp", version, token)
        return "/mcp", *wire.request("tools/call", name=tool, arguments=arguments)

    return build


def from_code(expression):
    return call("run_python", code=f"from labrack import tools; print('got', {expression})")


def post(path, kind, body):
    return lambda http, lab, token: (
        path,
        {"authorization": f"Bearer {token}", "content-type": f"application/{kind}"},
        body.encode(),
    )


def loads():
    """By name: the request, and what every answer to it must say."""
    text, form = "ACGT,12.5,well\n" * 255_000, "x-www-form-urlencoded"
    query = f"SELECT range AS n, range * 2 AS twice, 'well' AS kind FROM range({ROWS})"
    write = "tools.file_write(path='big.csv', content='ACGT,12.5,well\\n' * 240_000)['size']"
    read = f"len(tools.table_query(sql={query!r})['rows'])"
    return {
        "300,000 unknown keys": (call("file_list", **keys(300_000)), "at most 50,000 keys"),
        "49,000 unknown keys": (call("file_list", **keys(49_000)), "Unknown argument"),
        "the same keys, in 2025-11-25": (
            call("file_list", LEGACY, **keys(49_000)),
            "Unknown argument",
        ),
        "the same keys, to tool_call": (call("tool_call", **keys(49_000)), "was unexpected"),
        "250,000 keys inside a text": (
            call("tool_call", name="file_list", arguments=json.dumps(keys(250_000))),
            "at most 50,000 keys",
        ),
        "file_write of 4 MB": (call("file_write", path="big.csv", content=text), str(len(text))),
        "110,000 genes": (
            call("enrichment_run", genes=genes(10_000), background=genes(100_000), gmt="no.gmt"),
            "no.gmt",
        ),
        "99,000 wrong items": (call("gene_get", genes=[[]] * 99_000), "genes.0"),
        "20 MB": (call("file_write", path="big.csv", content=text * 5), "at most 4.2 MB"),
        "16 MB to a route": (
            post("/v1/sessions", "json", json.dumps({"session": "n" * 15_900_000})),
            "error",
        ),
        "a form": (post("/login", form, "token=" + "%41" * 21_000), "token"),
        "4 MB from code": (from_code(write), "got 3600000"),
        f"{ROWS:,} rows to code": (from_code(read), f"got {ROWS}"),
    }


def send_until(stop, answered, port, path, headers, body, expected):
    """With http.client, which costs the sender least."""

    def keep_sending():
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        while not stop.is_set():
            connection.request("POST", path, body, headers)
            answer = connection.getresponse().read().decode()
            assert expected in answer, answer[:500]
            answered.value += 1

    with ThreadPoolExecutor() as pool:
        for sender in [pool.submit(keep_sending) for _ in range(2)]:
            sender.result()


def times_ms(wire, seconds):
    times, end = [], time.monotonic() + seconds
    while (began := time.monotonic()) < end:
        wire.call("file_list")
        times.append(1000 * (time.monotonic() - began))
        time.sleep(PAUSE_SECONDS)
    return times


def p95(times):
    return statistics.quantiles(times, n=20, method="inclusive")[-1]


def main(*words):
    processes, missed = multiprocessing.get_context("spawn"), []
    with (
        tempfile.TemporaryDirectory() as folder,
        Lab(folder) as lab,
        httpx2.Client(verify=False, timeout=60) as http,
    ):
        bob = Wire(http, f"{lab.url}/mcp", MODERN, lab.token("bob"))
        bob.call("file_write", path="note.txt", content="ACGT")
        before = times_ms(bob, 1)
        for number, (name, (build, expected)) in enumerate(loads().items()):
            if words and not any(word in name for word in words):
                continue
            request = build(http, lab, lab.token(f"sender{number}"))
            stop, answered = processes.Event(), processes.Value("i")
            arguments = (stop, answered, lab.port, *request, expected)
            sender = processes.Process(target=send_until, args=arguments, daemon=True)
            sender.start()
            while sender.is_alive() and not answered.value:
                times_ms(bob, 0.1)
            loaded = times_ms(bob, SECONDS)
            stop.set()
            sender.join()
            assert sender.exitcode == 0, name
            after = times_ms(bob, 1)
            idle, before = p95(before + after), after
            ratio = p95(loaded) / idle
            print(
                f"{name}, {answered.value} times: 95th percentile {p95(loaded):.1f} ms, "
                f"idle {idle:.1f}: {ratio:.1f} times (target {TARGET}); "
                f"slowest {max(loaded):.0f} ms",
                flush=True,
            )
            missed += [name] * (ratio > TARGET)
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
