"""`torch.onnx.export`: capture strategies, FX passes and nodes; on torch 2.0 to 2.7, torch's own diagnostics."""

from __future__ import annotations

import itertools
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .. import _schema as schema
from .._hooks.wrappers import Function
from .._native import current, origins, span
from . import Integration
from ._fx import frames_in, fx_node_span, model_line

_EXPORTER = "torch.onnx._internal.exporter"
_PASSES = ("decompose_with_registry", "insert_type_promotion_nodes", "remove_assertion_nodes")
_node_numbers: ContextVar[Iterator[int]] = ContextVar("otel_diag.torch_onnx", default=itertools.count())  # noqa: B039


class _TorchOnnx(Integration):
    supported = "torch 2.13, and the diagnostics of torch 2.0 to 2.7"


class Export(_TorchOnnx):
    def install(self) -> None:
        self.wrap("torch.onnx:export", _conversion("torch.onnx.export"))
        if hasattr(self.require("torch.onnx"), "dynamo_export"):
            self.wrap("torch.onnx:dynamo_export", _conversion("torch.onnx.dynamo_export"))


def _conversion(name: str) -> Function:
    def around(export: Function, /, *args: Any, **kwargs: Any) -> Any:
        model = args[0] if args else kwargs.get("model")
        with span(name, kind="compile", model=type(model).__name__), origins(model=model):
            return export(*args, **kwargs)

    return around


class Exporter(_TorchOnnx):
    def install(self) -> None:
        self.wrap(f"{_EXPORTER}._capture_strategies:CaptureStrategy.__call__", _capture)
        for name in _PASSES:
            self.wrap(f"{_EXPORTER}._fx_passes:{name}", _stage(name))
        self.wrap(f"{_EXPORTER}._core:_exported_program_to_onnx_program", _translate)
        self.wrap(f"{_EXPORTER}._core:_handle_call_function_node_with_lowering", _lower)
        if hasattr(self.require(f"{_EXPORTER}._core"), "_translate_fx_graph"):
            self.wrap(f"{_EXPORTER}._core:_translate_fx_graph", _graph)
        self.wrap(f"{_EXPORTER}._onnx_program:ONNXProgram.optimize", _stage("optimize"))


def _stage(name: str) -> Function:
    def around(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        with span(name, kind="pass"):
            return original(*args, **kwargs)

    return around


def _capture(call: Function, strategy: Any, /, *args: Any, **kwargs: Any) -> Any:
    with span(f"capture {type(strategy).__name__}", kind="pass") as handle:
        result = call(strategy, *args, **kwargs)
        error = getattr(result, "exception", None)  # A strategy returns its failure.
        if handle and error is not None:
            if result.exported_program is not None:
                handle.log("warning", error)
                return result
            if source := _failing_line(error):
                handle.set(**{schema.SOURCE: source})
            handle.fail(error, exception=error)
        return result


def _failing_line(error: BaseException) -> str | None:
    # Dynamo does not run the model, so it names the line in its message and not in the traceback.
    ran = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return model_line(ran) or model_line(frames_in(str(error).partition("from user code:")[2]))


def _translate(translate: Function, /, *args: Any, **kwargs: Any) -> Any:
    token = _node_numbers.set(itertools.count())
    try:
        with span("translate", kind="pass"):
            return translate(*args, **kwargs)
    finally:
        _node_numbers.reset(token)


def _graph(translate: Function, /, *args: Any, **kwargs: Any) -> Any:
    """A branch or loop body is translated on its own, and uses the same names as the main graph."""
    name = getattr(kwargs.get("graph_like"), "name", None)
    if name in (None, "main_graph"):
        return translate(*args, **kwargs)
    with span(f"subgraph {name}", kind="compile"):
        return translate(*args, **kwargs)


def _lower(lower: Function, /, *args: Any, **kwargs: Any) -> Any:
    if not current():
        return lower(*args, **kwargs)
    with fx_node_span(args[1] if len(args) > 1 else kwargs.get("node"), next(_node_numbers.get())):
        return lower(*args, **kwargs)


class Diagnostics(_TorchOnnx):
    def install(self) -> None:
        self.wrap("torch.onnx._internal.diagnostics.infra:DiagnosticContext.add_inflight_diagnostic", _in_flight)


@contextmanager
def _in_flight(add: Function, context: Any, diagnostic: Any) -> Iterator[Any]:
    from ..infra._tracing import span_of  # Torch 2.8 and later have no diagnostics, and need not import it.

    with add(context, diagnostic) as held, span_of(diagnostic):
        yield held
