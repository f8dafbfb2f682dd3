"""Traces `torch.onnx.export`: its capture strategies, FX passes and nodes, and the diagnostics of torch 2.0 to 2.7."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .. import _schema as schema
from .._hooks.wrappers import Function
from .._native import current, origins, span
from .._values.places import frames_in
from .._values.stacks import frames_along
from . import Integration
from ._fx import fx_node_span, model_lines

_EXPORTER = "torch.onnx._internal.exporter"
_FX_PASSES = ("decompose_with_registry", "insert_type_promotion_nodes", "remove_assertion_nodes")

# This gives each node its id in the trace. Every translation counts from 0, in its own thread or task.
_node_numbers: ContextVar[Iterator[int]] = ContextVar("otel_diag.torch_onnx", default=itertools.count())  # noqa: B039


class _TorchOnnx(Integration):
    """The base of this integration's parts."""

    supported = "torch 2.13, and the diagnostics of torch 2.0 to 2.7"


class ExportHooks(_TorchOnnx):
    """Records each export as a span, inside which the paths of tensors start from the model."""

    def install(self) -> None:
        self.wrap("torch.onnx:export", _export_hook("torch.onnx.export"))
        if hasattr(self.require("torch.onnx"), "dynamo_export"):
            self.wrap("torch.onnx:dynamo_export", _export_hook("torch.onnx.dynamo_export"))


def _export_hook(name: str) -> Function:
    def around(export: Function, /, *args: Any, **kwargs: Any) -> Any:
        model = args[0] if args else kwargs.get("model")
        with span(name, kind=schema.KIND_COMPILE, model=type(model).__name__), origins(model=model):
            return export(*args, **kwargs)

    return around


class StageHooks(_TorchOnnx):
    """Records the stages of an export as spans, and each node that is translated to ONNX."""

    def install(self) -> None:
        self.wrap(f"{_EXPORTER}._capture_strategies:CaptureStrategy.__call__", _capture)
        for name in _FX_PASSES:
            self.wrap(f"{_EXPORTER}._fx_passes:{name}", _stage_hook(name))
        self.wrap(f"{_EXPORTER}._core:_exported_program_to_onnx_program", _translate_program)
        self.wrap(f"{_EXPORTER}._core:_handle_call_function_node_with_lowering", _lower_node)
        if hasattr(self.require(f"{_EXPORTER}._core"), "_translate_fx_graph"):
            self.wrap(f"{_EXPORTER}._core:_translate_fx_graph", _translate_graph)
        self.wrap(f"{_EXPORTER}._onnx_program:ONNXProgram.optimize", _stage_hook("optimize"))


def _stage_hook(name: str) -> Function:
    def around(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        with span(name, kind=schema.KIND_PASS):
            return original(*args, **kwargs)

    return around


def _capture(call: Function, strategy: Any, /, *args: Any, **kwargs: Any) -> Any:
    with span(f"capture {type(strategy).__name__}", kind=schema.KIND_PASS) as handle:
        result = call(strategy, *args, **kwargs)
        # A strategy does not raise. It returns its exception, which may come with a usable program all the same.
        error = getattr(result, "exception", None)
        if handle and error is not None:
            if result.exported_program is not None:
                handle.log("warning", error)
                return result
            # Dynamo does not run the model, so it names the line in its message and not in the traceback.
            _, _, user_traceback = str(error).partition("from user code:")
            source, caller = model_lines(frames_in(user_traceback) or frames_along(error.__traceback__))
            if source:
                handle.set(**{schema.SOURCE: source}, **caller)
            handle.fail(error, exception=error)
        return result


def _translate_program(translate: Function, /, *args: Any, **kwargs: Any) -> Any:
    token = _node_numbers.set(itertools.count())
    try:
        with span("translate", kind=schema.KIND_PASS):
            return translate(*args, **kwargs)
    finally:
        _node_numbers.reset(token)


def _translate_graph(translate: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Gives the body of a branch or loop a span of its own, because it reuses the main graph's names for values."""
    name = getattr(kwargs.get("graph_like"), "name", None)
    if name in (None, "main_graph"):
        return translate(*args, **kwargs)
    with span(f"subgraph {name}", kind=schema.KIND_COMPILE):
        return translate(*args, **kwargs)


def _lower_node(lower: Function, /, *args: Any, **kwargs: Any) -> Any:
    if not current():
        return lower(*args, **kwargs)
    fx_node = args[1] if len(args) > 1 else kwargs.get("node")
    with fx_node_span(fx_node, next(_node_numbers.get())):
        return lower(*args, **kwargs)


class DiagnosticHooks(_TorchOnnx):
    """Records each of torch's own diagnostics as a span for as long as it is in flight."""

    def install(self) -> None:
        context_class = "torch.onnx._internal.diagnostics.infra:DiagnosticContext"
        self.wrap(f"{context_class}.add_inflight_diagnostic", _add_inflight_diagnostic)


@contextmanager
def _add_inflight_diagnostic(add: Function, context: Any, diagnostic: Any) -> Iterator[Any]:
    # This is imported here, because torch 2.8 and later never reach this hook.
    from ..infra._recording import record_as_span

    with add(context, diagnostic) as held, record_as_span(diagnostic):
        yield held
