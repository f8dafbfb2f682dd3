"""Each tracer, set up to record the same facts to one loopback address and to send nothing anywhere else."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def facts(function: Function, kind: str) -> dict[str, Any]:
    code = function.__code__
    return {
        "diag.kind": kind,
        "code.function.name": f"{function.__module__}.{function.__qualname__}",
        "code.file.path": code.co_filename,
        "code.line.number": code.co_firstlineno,
    }


def shown(value: Any) -> Any:
    return value if type(value) is int else f"{list(value.shape)}:{value.dtype}"


class Untraced:
    """`call` and `step` wrap a function of three arguments. `node` records a node with one message."""

    spans_per_step = 0

    def __init__(self, url: str) -> None: ...

    def call(self, function: Function) -> Function:
        @functools.wraps(function)
        def passing(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        return passing

    def step(self, function: Function) -> Function:
        raise NotImplementedError

    def node(self, index: int) -> None:
        raise NotImplementedError

    def root(self) -> Any:
        return contextlib.nullcontext()

    def flush(self) -> None: ...


class Ours(Untraced):
    def __init__(self, url: str) -> None:
        import otel_diag
        from otel_diag import logger

        self.call, self.step, self.logger = otel_diag.traced, otel_diag.step, logger
        self.root, self.flush = lambda: otel_diag.span("root"), lambda: otel_diag.flush(120)

    def node(self, index: int) -> None:
        with self.logger.loggingContext(self.logger.NodeLoggingContext(index)):
            self.logger.i("converted")


class Diagnostics(Untraced):
    def __init__(self, url: str) -> None:
        from otel_diag import flush, infra, span

        self.use(infra, infra.decorator)
        self.span, self.flush = lambda: span("root"), lambda: flush(120)

    def use(self, infra: Any, decorator: Any) -> None:
        self.context, self.span = infra.DiagnosticContext("bench", "1"), contextlib.nullcontext
        self.call = decorator.diagnose_call(lambda: self.context, infra.Rule("R", "rule", ""))
        self.step = decorator.diagnose_step(lambda: self.context)

    def root(self) -> Any:
        self.context.diagnostics.clear()
        return self.span()


class TorchOriginal(Diagnostics):
    def __init__(self, url: str) -> None:
        from torch.onnx._internal.diagnostics import infra
        from torch.onnx._internal.diagnostics.infra import decorator

        self.use(infra, decorator)


class NxpOriginal(Untraced):
    def __init__(self, url: str) -> None:
        from executorch.backends.nxp.backend.ir import logger

        self.logger = logger

    def call(self, function: Function) -> Function:
        raise NotImplementedError

    node = Ours.node


def sdk_provider(url: str) -> Any:
    from opentelemetry.sdk.trace import SpanLimits, TracerProvider

    provider = TracerProvider(span_limits=SpanLimits(max_events=10_000))
    provider.add_span_processor(batch_processor(url))
    return provider


def batch_processor(url: str) -> Any:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    return BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces"), max_queue_size=100_000)


class Hosted(Ours):
    def __init__(self, url: str) -> None:
        from opentelemetry import trace

        trace.set_tracer_provider(sdk_provider(url))
        super().__init__(url)


class ByHand(Untraced):
    """What a careful user writes with a tracer whose spans take attributes and events."""

    def start(self, name: str, attributes: dict[str, Any]) -> Any:
        raise NotImplementedError

    def event(self, name: str, attributes: dict[str, Any]) -> None:
        with self.start(name, attributes):  # For those that have no events.
            pass

    def root(self) -> Any:
        return self.start("root", {})

    def call(self, function: Function) -> Function:
        name, static, start = function.__qualname__, facts(function, "call"), self.start

        def traced(a: Any, b: float, c: str) -> Any:
            with start(name, {**static, "diag.arg.a": shown(a), "diag.arg.b": b, "diag.arg.c": c}) as span:
                result = function(a, b, c)
                span.set_attribute("diag.return", result)
                return result

        return traced

    def step(self, function: Function) -> Function:
        name, static = function.__qualname__, facts(function, "step")

        def stepped(a: Any, b: float, c: str) -> Any:
            result = function(a, b, c)
            self.event(name, {**static, "diag.arg.a": a, "diag.arg.b": b, "diag.arg.c": c, "diag.return": result})
            return result

        return stepped

    def node(self, index: int) -> None:
        with self.start("node", {"diag.kind": "node", "diag.node.id": index, "diag.context.path": f"node_{index}"}):
            self.event("log", {"diag.log.level": "info", "diag.log.message": "converted"})


class Sdk(ByHand):
    def __init__(self, url: str) -> None:
        from opentelemetry import trace

        provider = sdk_provider(url)
        begin, self.flush = provider.get_tracer("bench").start_as_current_span, provider.force_flush
        self.start = lambda name, attributes: begin(name, attributes=attributes)
        self.event = lambda name, attributes: trace.get_current_span().add_event(name, attributes)


class Logfire(Sdk):
    def __init__(self, url: str) -> None:
        import logfire
        from opentelemetry import trace

        os.environ["OTEL_SPAN_EVENT_COUNT_LIMIT"] = "10000"
        processors = [batch_processor(url)]
        logfire.configure(
            send_to_logfire=False,
            console=False,
            metrics=False,
            inspect_arguments=False,
            additional_span_processors=processors,
        )
        self.flush = logfire.force_flush
        self.start = lambda name, attributes: logfire.span(name, **attributes)
        self.event = lambda name, attributes: trace.get_current_span().add_event(name, attributes)


class Ddtrace(ByHand):
    spans_per_step = 1

    def __init__(self, url: str) -> None:
        off = (
            "INSTRUMENTATION_TELEMETRY",
            "REMOTE_CONFIGURATION",
            "CRASHTRACKING",
            "TRACE_STATS_COMPUTATION",
            "CODE_ORIGIN_FOR_SPANS",
        )
        os.environ.update(
            {f"DD_{name}_ENABLED": "false" for name in off},
            DD_TRACE_AGENT_URL=url,
            DD_DOGSTATSD_URL=url.replace("http", "udp"),
        )
        from ddtrace.trace import tracer

        self.tracer, self.flush = tracer, tracer.flush

    def start(self, name: str, attributes: dict[str, Any]) -> Any:
        span = self.tracer.trace(name)
        span.set_tags(attributes)
        return span

    def call(self, function: Function) -> Function:
        name, static, trace = function.__qualname__, facts(function, "call"), self.tracer.trace

        def traced(a: Any, b: float, c: str) -> Any:
            with trace(name) as span:
                span.set_tags({**static, "diag.arg.a": shown(a), "diag.arg.b": b, "diag.arg.c": c})
                result = function(a, b, c)
                span.set_tag("diag.return", result)
                return result

        return traced


class Sentry(ByHand):
    spans_per_step = 1

    def __init__(self, url: str) -> None:
        import sentry_sdk

        quiet = {"default_integrations": False, "auto_session_tracking": False, "send_client_reports": False}
        sentry_sdk.init(
            url.replace("//", "//key@") + "/1", traces_sample_rate=1.0, enable_backpressure_handling=False, **quiet
        )
        self.start = lambda name, attributes: sentry_sdk.start_span(name=name, attributes=attributes)
        self.flush = lambda: sentry_sdk.flush(60)
        self.new_trace = sentry_sdk.new_trace

    def root(self) -> Any:
        self.new_trace()  # It buffers each trace's spans apart, and drops them past 2,000.
        return super().root()


class Viztracer(Untraced):
    """It needs no decorator, since it records every call of a Python function. It keeps them in memory."""

    def __init__(self, url: str) -> None:
        from viztracer import VizTracer

        self.tracer = VizTracer(log_func_args=True, log_func_retval=True, ignore_c_function=True, verbose=0)
        self.tracer.start()

    def call(self, function: Function) -> Function:
        return function
