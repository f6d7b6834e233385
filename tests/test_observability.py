"""Logs, metrics, traces and the audit of real processes: what they hold, and what they must not."""

import contextvars
import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx2
import pytest
from lab import Lab
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families
from workload import Scientist

from labrack_gateway.audit.log import Audit
from labrack_portal.audit_search import Search, search
from labrack_shared.errors import LabrackError
from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.monitoring.logs import current_caller
from labrack_shared.monitoring.tracing import Tracer
from labrack_shared.worker import Worker

pytestmark = pytest.mark.xdist_group("observability")

TRACE, CLIENT_SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
API_KEY = "synthetic-api-key-0123456789"
VALUE = "unpublished-sequence"
NOWHERE = "http://127.0.0.1:9"
# Notes, and refuses, every attempt of a Python process to reach another machine.
WATCH = """
import sys
def watch(event, arguments):
    host = {"socket.getaddrinfo": arguments[0], "socket.gethostbyname": arguments[0]}.get(event) \\
        if event.startswith("socket.get") and arguments else None
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    if host not in (None, "127.0.0.1", "::1", "localhost"):
        with open(%r, "a") as file:
            print(host, file=file)
        raise OSError("Refused by the test")
sys.addaudithook(watch)
"""


@contextmanager
def listener():
    """A test double of a collector, or of a proxy that goes nowhere. It keeps what it is sent."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append((self.path, self.rfile.read(int(self.headers.get("content-length", 0)))))
            self.send_response(200 if self.path == "/v1/traces" else 403)
            self.end_headers()

        do_GET = do_HEAD = do_CONNECT = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", heard
        finally:
            server.shutdown()


def use_every_kind_of_secret(lab):
    """Use each rightly and wrongly, and return them."""
    token, admin_token = lab.token("alice"), lab.token("root", ["admin"])
    alice = lab.user(token=token, session="screen", team="crew")
    root = lab.user(token=admin_token).http
    meta = {"traceparent": f"00-{TRACE}-{CLIENT_SPAN}-01", "tracestate": f"a={VALUE}"}
    arguments = {"path": "a.txt", "content": VALUE}
    lab.portal.call(lambda: alice.client.call_tool("file_write", arguments, meta=meta))
    assert alice.fails("file_read", path=token).code in ("not_found", "invalid_input")
    assert alice.fails(token).code == "not_found"

    code = "from labrack import tools; tools.file_list()"
    assert "a.txt" in alice.call("run_python", code=code)["value"]

    link = alice.call("file_download_link", path="a.txt")["url"]
    worker = alice.http.post("/v1/sessions").json()["worker_token"]
    with httpx2.Client(base_url=lab.url, verify=False) as http:
        assert http.get(link).text == VALUE
        assert http.get(link[:-3]).status_code == http.put(link).status_code == 403
        for shown, status in ((worker, 200), (worker[:-1], 401), (token[:-3], 401)):
            headers = {"authorization": f"Bearer {shown}"}
            assert http.get("/v1/files/a.txt", headers=headers).status_code == status
        assert http.get("/v1/files/a.txt", params={"access_token": token}).status_code == 401
        http.post("/login", data={"token": token})
        cookie = http.cookies["labrack_login"]

    for name, fields in {
        "keyed": {"type": "http", "api_key": {"env": "TOOL_KEY", "query": "key"}},
        "passed": {"type": "mcp", "auth": {"mode": "passthrough"}},
    }.items():
        common = {"name": name, "endpoint": NOWHERE, "description": "Down."}
        common |= {"allowed_groups": ["scientists"]}
        root.post("/v1/admin/tools/register", json=common | fields).raise_for_status()
    assert alice.fails("keyed").code == "unavailable"
    assert "passed" in alice.fails("passed_echo").next_step

    # A fault that nobody foresaw, in a server and in the gateway, for the tracebacks.
    (staging,) = lab.data_dir.glob("sessions/*/staging")
    staging.rmdir()
    assert alice.fails("file_write", path="b.txt", content="").code == "internal_error"
    assert alice.http.put("/v1/files/b.txt", content=b"").status_code == 500
    root.post("/v1/admin/tokens/revoke", json={"token": token}).raise_for_status()
    return root, [token, admin_token, link.rpartition("/")[2], worker, cookie, API_KEY]


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """All that can be seen of a lab in which that has happened."""
    with listener() as (url, heard):
        config = {
            "tracing": {"url": f"{url}/v1/traces"},
            "outbound": {"allowed_hosts": ["127.0.0.1"]},
        }
        with Lab(tmp_path_factory.mktemp("seen"), config, env={"TOOL_KEY": API_KEY}) as lab:
            root, secrets = use_every_kind_of_secret(lab)
            metrics, states = (root.get(path).text for path in ("/metrics", "/v1/admin/tools/list"))
    return SimpleNamespace(
        secrets=secrets,
        metrics=metrics,
        states=states,
        logs=lab.log_file.read_text(),
        audit="".join(file.read_text() for file in lab.data_dir.glob("audit/*")),
        traces=b"".join(body for _, body in heard),
    )


def spans_of(seen):
    def plain(attributes):
        return {attribute.key: attribute.value.string_value for attribute in attributes}

    # Protocol buffers that are joined read as one.
    return [
        (plain(source.resource.attributes)["service.name"], span, plain(span.attributes))
        for source in ExportTraceServiceRequest.FromString(seen.traces).resource_spans
        for scope in source.scope_spans
        for span in scope.spans
    ]


@pytest.mark.parametrize("place", ["logs", "metrics", "traces", "audit", "states"])
def test_no_secret_and_no_value_reaches(seen, place):
    text = str(getattr(seen, place))
    assert "research" in text
    # Pieces, since a secret that is cut short is a leak too. `eyJ` begins any JWT.
    pieces = [secret[-20:-4] for secret in seen.secrets]
    assert [piece for piece in (*pieces, "eyJ", VALUE) if piece in text] == []


def test_log_lines_are_json_with_the_user_and_the_session_ids(seen):
    lines = [json.loads(line) for line in seen.logs.splitlines()]
    faults = {line["process"]: line for line in lines if "traceback" in line}
    assert faults.keys() == {"gateway", "research"}
    ids = Caller(LOCAL_ISSUER, "alice", "alice", (), "screen", "crew").ids
    for line in faults.values():
        assert line.items() >= ids.items()


def test_a_workers_fault_is_logged_likewise(tmp_path, capfd):
    def parse():
        current_caller.set(Caller(LOCAL_ISSUER, "alice"))
        with Worker(tmp_path, 60, 10**9) as worker, pytest.raises(LabrackError):
            worker.run("Parsing", json.loads, s="{")

    contextvars.copy_context().run(parse)
    line = json.loads(capfd.readouterr().err)
    assert (line["user"], line["session_id"]) == ("alice", "default")
    assert "JSONDecodeError" in line["traceback"]


def test_metrics_count_by_tool_and_outcome(seen):
    values = {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(seen.metrics)
        for sample in family.samples
    }
    assert values["labrack_tool_calls_total", "file_write", "ok"] == 1
    assert values["labrack_tool_calls_total", "file_write", "internal_error"] == 1
    assert values["labrack_tool_calls_total", "keyed", "unavailable"] == 1
    assert values["labrack_server_up", "sandbox"] == values["labrack_store_up",] == 1
    assert values["labrack_disk_free_bytes",] > 0


def test_a_trace_runs_from_the_client_through_the_gateway_to_the_server(seen):
    ours = {name: rest for name, *rest in spans_of(seen) if rest[0].trace_id.hex() == TRACE}
    (gateway, attributes), (server, same) = ours["labrack-gateway"], ours["labrack-research"]
    assert gateway.name == server.name == "tools/call file_write"
    assert gateway.parent_span_id.hex() == CLIENT_SPAN
    assert server.parent_span_id == gateway.span_id
    assert attributes == same
    assert (same["labrack.user"], same["labrack.session_id"]) == ("alice", "screen")


def test_a_failed_call_is_a_failed_trace_of_its_own(seen):
    gateway, server = (
        span
        for _, span, attributes in sorted(spans_of(seen), key=lambda found: found[0])
        if (span.name, attributes.get("error.type")) == ("tools/call file_write", "internal_error")
    )
    assert gateway.status.code == server.status.code == server.status.STATUS_CODE_ERROR
    assert (gateway.parent_span_id, server.parent_span_id) == (b"", gateway.span_id)


@pytest.mark.heavy
def test_without_the_setting_the_tracing_sdk_is_not_loaded(tmp_path):
    script = """
import sys
from labrack_cli.application import build_gateway
from labrack_gateway.settings import GatewaySettings
from labrack_shared.identity import Caller
audit = build_gateway(GatewaySettings()).services.audit
with audit.recording(Caller("a", "b"), "tools/call") as record:
    record.span.continue_in(meta := {})
print(meta, [name for name in sys.modules if name.startswith("opentelemetry.sdk")])
"""
    env = os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": NOWHERE}
    assert (
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env) == b"{} []\n"
    )


def test_a_record_cut_short_by_a_full_disk_spoils_no_other(tmp_path, monkeypatch, caplog):
    def record(tool):
        with audit.recording(Caller(LOCAL_ISSUER, "alice"), "tools/call", tool):
            pass

    audit, write = Audit(tmp_path, Tracer("gateway", None)), os.write
    record("before")
    with monkeypatch.context() as full:
        full.setattr(os, "write", lambda file, data: write(file, data[:40]))
        record("during")
    record("after")
    audit.close()
    assert [found["target"] for found in search(tmp_path, Search()).records] == ["after", "before"]
    assert '"target": "during"' in caplog.text


@pytest.mark.heavy
def test_no_dependency_reports_home(tmp_path):
    """Python's sockets are watched, and native code gets a proxy that notes what it is asked."""
    attempts = tmp_path / "attempts"
    (tmp_path / "watch").mkdir()
    (tmp_path / "watch/sitecustomize.py").write_text(WATCH % str(attempts))
    with listener() as (proxy, heard):
        env = {"PYTHONPATH": str(tmp_path / "watch"), "no_proxy": "127.0.0.1"}
        env |= {"http_proxy": proxy, "https_proxy": proxy, "OTEL_EXPORTER_OTLP_ENDPOINT": proxy}
        env |= {name.upper(): value for name, value in env.items()}
        with Lab(tmp_path, {"documents": {}}, env=env) as lab:
            alice = Scientist(lab, "alice", {})
            vectors = alice.user.result("document_index", paths=["owner.txt"])["vectors"]
            assert alice.user.wait(vectors["job_id"])["state"] == "succeeded"
            for task in ("search", "blast", "query", "python", "pipelines"):
                alice.attempt(task)
    assert (alice.wrong, [attempt.failure for attempt in alice.attempts]) == ([], [None] * 5)
    assert heard == []
    assert not attempts.exists(), attempts.read_text()
