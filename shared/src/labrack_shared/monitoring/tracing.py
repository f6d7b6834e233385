"""OpenTelemetry spans of calls. Without `tracing.url`, the SDK is not even imported."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from labrack_shared.identity import Caller
from labrack_shared.version import VERSION

EXPORT_SECONDS = 3
PARENT = "traceparent"
SUCCESSES = ("ok", "input_required")


@dataclass(frozen=True)
class Span:
    span: trace.Span | None = None
    """None while tracing is off."""

    def continue_in(self, meta: dict[str, Any]) -> None:
        """Make the request with this `_meta` a part of the span."""
        if self.span:
            TraceContextTextMapPropagator().inject(meta, trace.set_span_in_context(self.span))

    def end(self, action: str, target: str | None, caller: Caller | None, outcome: str) -> None:
        if self.span is None:
            return
        known = {"action": action, "target": target, "outcome": outcome}
        known |= caller.ids if caller else {}
        self.span.update_name(f"{action} {target}" if target else action)
        self.span.set_attributes({f"labrack.{k}": v for k, v in known.items() if v is not None})
        if outcome not in SUCCESSES:
            self.span.set_attribute("error.type", outcome)
            self.span.set_status(trace.StatusCode.ERROR)
        self.span.end()


class Tracer:
    """Its provider is not the global one: libraries' own spans quote URLs and errors' text."""

    def __init__(self, process: str, url: str | None) -> None:
        self._provider = None
        if url:
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider, export

            name = {"service.name": f"labrack-{process}", "service.version": VERSION}
            self._provider = TracerProvider(resource=Resource.create(name), shutdown_on_exit=False)
            exporter = OTLPSpanExporter(url, timeout=EXPORT_SECONDS)
            self._provider.add_span_processor(export.BatchSpanProcessor(exporter))
            self._tracer = self._provider.get_tracer("labrack", VERSION)

    def begin(self, meta: Mapping[str, Any] | None = None) -> Span:
        """A span, in the trace that a request's `_meta` names, or else in a new one."""
        if self._provider is None:
            return Span()
        # Not `tracestate` or `baggage`, which hold whatever text the client chose.
        parent = TraceContextTextMapPropagator().extract({PARENT: str((meta or {}).get(PARENT))})
        return Span(self._tracer.start_span("call", parent, trace.SpanKind.SERVER))

    def close(self) -> None:
        """Send what is left."""
        if self._provider:
            self._provider.shutdown()
