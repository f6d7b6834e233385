"""OpenTelemetry spans of calls. Without `tracing.url`, the SDK is not even imported."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from labrack_shared.identity import Caller
from labrack_shared.settings.common import Tracing
from labrack_shared.version import VERSION

if TYPE_CHECKING:
    from opentelemetry import trace

EXPORT_SECONDS = 3
PARENT = "traceparent"
SUCCESSES = ("ok", "input_required")


class Span:
    """This one records nothing."""

    def continue_in(self, meta: dict[str, Any]) -> None:
        """Make the request with this `_meta` a part of the span."""

    def end(self, action: str, target: str | None, caller: Caller | None, outcome: str) -> None:
        pass


class Tracer:
    def begin(self, meta: Mapping[str, Any] | None = None) -> Span:
        """A span, in the trace that a request's `_meta` names, or else in a new one."""
        return Span()

    def close(self) -> None:
        """Send what is left."""


def open_tracer(settings: Tracing, process: str) -> Tracer:
    return _ExportingTracer(settings, process) if settings.url else Tracer()


class _ExportingTracer(Tracer):
    """Its provider is not the global one: libraries' own spans quote URLs and errors' text."""

    def __init__(self, settings: Tracing, process: str) -> None:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        service = {"service.name": f"labrack-{process}", "service.version": VERSION}
        self._provider = TracerProvider(resource=Resource.create(service), shutdown_on_exit=False)
        exporter = OTLPSpanExporter(settings.url, timeout=EXPORT_SECONDS)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("labrack", VERSION)

    def begin(self, meta: Mapping[str, Any] | None = None) -> Span:
        from opentelemetry.trace import SpanKind
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        # Not `tracestate` or `baggage`, which hold whatever text the client chose.
        parent = TraceContextTextMapPropagator().extract({PARENT: str((meta or {}).get(PARENT))})
        return _RecordedSpan(self._tracer.start_span("call", parent, SpanKind.SERVER))

    def close(self) -> None:
        self._provider.shutdown()


class _RecordedSpan(Span):
    def __init__(self, span: "trace.Span") -> None:
        self._span = span

    def continue_in(self, meta: dict[str, Any]) -> None:
        from opentelemetry.trace import set_span_in_context
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(meta, set_span_in_context(self._span))

    def end(self, action: str, target: str | None, caller: Caller | None, outcome: str) -> None:
        from opentelemetry.trace import StatusCode

        known = {"action": action, "target": target, "outcome": outcome}
        known |= caller.ids if caller else {}
        self._span.update_name(f"{action} {target}" if target else action)
        self._span.set_attributes({f"labrack.{k}": v for k, v in known.items() if v is not None})
        if outcome not in SUCCESSES:
            self._span.set_attribute("error.type", outcome)
            self._span.set_status(StatusCode.ERROR)
        self._span.end()
