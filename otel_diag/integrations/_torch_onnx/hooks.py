"""Traces `torch.onnx.export`: its capture strategies, FX passes and nodes, and the diagnostics of torch 2.0 to 2.7."""

from __future__ import annotations

import inspect
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ... import _schema as schema
from ..._api.decorators import origins
from ..._conversion.onnx_export import OnnxExport
from ..._conversion.onnx_model import path_of
from ..._graph import fx
from ..._values.conversion_names import file_name
from ..._values.printing import printed
from .. import Integration, toolkit
from .._torch_export.capture import Diagnosis, ModelCapture, record_failure
from .._torch_export.dimension_specs import AskedAxis, from_dynamic_axes, from_dynamic_shapes, tensors_among
from ..toolkit import Blocker, Conversion, Function, Origin, ToolSpan
from . import export_record, verification
from .driver import Driver

_EXPORTER = "torch.onnx._internal.exporter"
_FX_PASSES = ("decompose_with_registry", "insert_type_promotion_nodes", "remove_assertion_nodes")


class _Translation(Conversion):
    """The translation of an exported program's nodes to ONNX."""

    failed_call: object = None


class ExportHooks(Integration):
    """Records each export as a span, inside which the paths of tensors start from the model."""

    def install(self) -> None:
        self.wrap("torch.onnx:export", _export)
        if hasattr(self.require("torch.onnx"), "dynamo_export"):
            self.wrap("torch.onnx:dynamo_export", _dynamo_export)


class _Request:
    """The arguments of one call of `torch.onnx.export`."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.given = dict(zip(("model", "args", "f"), args, strict=False)) | kwargs
        self.model = self.given.get("model")
        self.path = path_of(self.given.get("f"))
        attributes = {"output_path": self.path, "requested_opset": self.given.get("opset_version")}
        self.attributes = {key: value for key, value in attributes.items() if value is not None}

    @property
    def model_name(self) -> str:
        file = self.given.get("f")
        opened_path = path_of(file.name) if isinstance(file, io.BufferedWriter) else None
        return file_name(self.path or opened_path) or type(self.model).__name__

    def example_inputs(self) -> tuple[Any, Any, Any]:
        """The model, with its positional and its keyword inputs."""
        args = self.given.get("args", ())
        args = tuple(args) if isinstance(args, tuple | list) else (args,)
        kwargs = self.given.get("kwargs") or {}
        # torch takes a last dictionary for the keywords, unless those are given too.
        if args and isinstance(args[-1], dict) and not kwargs:
            return self.model, args[:-1], args[-1]
        return self.model, args, kwargs

    def repeatable(self, export: Function) -> Any:
        parameter = inspect.signature(export._function).parameters.get("dynamo")  # type: ignore[attr-defined]
        options = {name: value for name, value in self.given.items() if name not in ("model", "args", "kwargs")}
        options.setdefault("dynamo", parameter and parameter.default)
        _, args, kwargs = self.example_inputs()
        axes = self.given.get("dynamic_axes") or {}
        details = {
            "is_captured_by_tool": options["dynamo"],
            "is_traced": not options["dynamo"],
            "kwargs": kwargs,
            "dynamic_shapes": self.given.get("dynamic_shapes"),
            "dynamic_axes": [axes.get(name, ()) for name in self.given.get("input_names") or ()],
        }
        return toolkit.repeatable(Driver(), "export", self.model, options, args, file=self.path, **details)

    def asked_axes(self) -> list[AskedAxis]:
        if shapes := self.given.get("dynamic_shapes"):
            return from_dynamic_shapes(*self.example_inputs(), shapes)
        if axes := self.given.get("dynamic_axes"):
            return from_dynamic_axes(tensors_among(*self.example_inputs()), self.given.get("input_names") or (), axes)
        return []


def _export(export: Function, /, *args: Any, **kwargs: Any) -> Any:
    request = _Request(args, kwargs)
    with request.repeatable(export) as call:
        return _record_export(request, call, lambda: export(*args, **kwargs))


def _record_export(request: _Request, call: Any, export: Callable[[], Any]) -> Any:
    conversion = OnnxExport(call.original)
    attributes = {"model": type(request.model).__name__, **request.attributes}
    span = toolkit.conversion_span("torch.onnx.export", request.model_name, None, conversion, **attributes)
    if not span:
        return export()
    with span, origins(model=request.model), ModelCapture(request.model, request.asked_axes) as capture:
        span.set_list(schema.DYNAMIC_SHAPES, (each.label for each in capture.asked))
        with toolkit.logging_own_errors("noting an export for a fix"):
            verification.describe_request(call, capture, request.example_inputs())
        with span.explaining(lambda error: _explain_failed_capture(capture, error)):
            program = export()
        # The TorchScript exporter returns nothing, and its own hooks keep its record.
        if hasattr(program, "model"):
            with toolkit.logging_own_errors("recording an export"):
                _record_result(span, request, capture, program)
        if conversion.original is not None:
            with toolkit.logging_own_errors("verifying an export"):
                verification.verify(call, span, capture, request.given, program)
        span.leads_to(request.path)
        return program


def _explain_failed_capture(capture: ModelCapture, error: Exception) -> None:
    """When all its strategies have failed, torch gives the error of the first as the cause."""
    for diagnosis in capture.diagnoses:
        if diagnosis.error is error.__cause__:
            record_failure(diagnosis)


def _record_result(span: ToolSpan, request: _Request, capture: ModelCapture, program: Any) -> None:
    span.set(opset=program.model.opset_imports.get(""))
    capture.warn_of_lost_dimensions()
    lost = capture.every_lost_axis()
    fixed = export_record.fixed_inputs(program, tensors_among(*request.example_inputs()), lost) if lost else ()
    export_record.save(export_record.nodes_of_program(program), fixed, request.path)


def _dynamo_export(export: Function, /, *args: Any, **kwargs: Any) -> Any:
    model = args[0] if args else kwargs.get("model")
    name = type(model).__name__
    with toolkit.conversion_span("torch.onnx.dynamo_export", name, model=name), origins(model=model):
        return export(*args, **kwargs)


class StageHooks(Integration):
    """Records the stages of an export as spans, and each node that is translated to ONNX."""

    def install(self) -> None:
        self.wrap(f"{_EXPORTER}._capture_strategies:CaptureStrategy.__call__", _capture)
        for name in _FX_PASSES:
            self.wrap(f"{_EXPORTER}._fx_passes:{name}", toolkit.stage(name, toolkit.fail_at_fx_node))
        self.wrap(f"{_EXPORTER}._core:_exported_program_to_onnx_program", self._translate_program)
        self.wrap(f"{_EXPORTER}._core:_handle_call_function_node_with_lowering", _lower_node)
        if hasattr(self.require(f"{_EXPORTER}._core"), "_translate_fx_graph"):
            self.wrap(f"{_EXPORTER}._core:_translate_fx_graph", _translate_graph)
        self.wrap(f"{_EXPORTER}._onnx_program:ONNXProgram.optimize", _optimize)
        self.wrap(f"{_EXPORTER}._verification:verify_onnx_program", toolkit.stage("verify", toolkit.fail_at_fx_node))

    def _translate_program(self, translate: Function, program: Any, /, *args: Any, **kwargs: Any) -> Any:
        with toolkit.tool_span("translate"), _Translation() as translation:
            try:
                return translate(program, *args, **kwargs)
            except Exception:
                toolkit.report_blockers(self._blockers(translation, program, kwargs.get("registry")))
                raise

    def _blockers(self, translation: _Translation, program: Any, registry: Any) -> Iterator[Blocker]:
        dispatch = self.require(f"{_EXPORTER}._dispatching:dispatch")
        is_onnx_op = getattr(self.require(f"{_EXPORTER}._core"), "_is_onnx_op", lambda target: False)
        # One call in the model may have become several nodes, and is one thing to change.
        reported_calls = {translation.failed_call}
        # This is the order of the translation, so that each node has the id that it would have got.
        for module in reversed(list(program.graph_module.modules())):
            for fx_node in module.graph.nodes:
                if fx_node.op != "call_function" or fx_node in translation.reached:
                    continue
                node_id = next(translation.ids)
                function, reason = (True, "") if is_onnx_op(fx_node.target) else dispatch(fx_node, registry)
                if function is None and fx.call_of(fx_node) not in reported_calls:
                    reported_calls.add(fx.call_of(fx_node) if fx_node.meta.get("torch_fn") else fx_node)
                    node = fx.describe(fx_node, node_id)
                    yield Blocker(node, f"No ONNX function found for {node.op}. {reason}")


def _optimize(optimize: Function, program: Any, /, *args: Any, **kwargs: Any) -> Any:
    with toolkit.tool_span("optimize") as span, span.explaining(toolkit.fail_at_fx_node):
        return optimize(program, *args, **kwargs)


def _capture(call: Function, strategy: Any, /, *args: Any, **kwargs: Any) -> Any:
    capture = ModelCapture.current()
    with toolkit.tool_span(f"capture {type(strategy).__name__}") as span:
        if capture is not None:
            capture.start_watching()
        with toolkit.attempt():
            result = call(strategy, *args, **kwargs)
        # A strategy does not raise. It returns its exception, which may come with a usable program all the same.
        error = getattr(result, "exception", None)
        if result.exported_program is not None:
            toolkit.note_captured(result.exported_program)
        if error is not None and result.exported_program is not None:
            _warn_of_draft(capture, error)
        elif error is not None:
            span.give_up(error)
            with toolkit.logging_own_errors("explaining a failed capture"):
                if capture is not None:
                    capture.diagnoses.append(capture.diagnose(error))
        return result


def _warn_of_draft(capture: ModelCapture | None, report: Exception) -> None:
    """torch's last resort takes the branches that the example took. An earlier strategy's error says which."""
    first = capture.diagnoses[0] if capture and capture.diagnoses else Diagnosis(report, Origin(), [])
    with toolkit.line_span("draft export", first.origin) as span:
        reason = printed(first.error).partition("\n")[0]
        span.warn(f"only a draft could be captured, which may be wrong for other inputs: {reason}\n{printed(report)}")


def _translate_graph(translate: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Gives the body of a branch or loop a span of its own, because it reuses the main graph's names for values."""
    name = getattr(kwargs.get("graph_like"), "name", None)
    if name in (None, "main_graph"):
        return translate(*args, **kwargs)
    with toolkit.tool_span(f"subgraph {name}", schema.KIND_COMPILE):
        return translate(*args, **kwargs)


def _lower_node(lower: Function, /, *args: Any, **kwargs: Any) -> Any:
    translation = _Translation.current()
    if translation is None or not toolkit.current_span():
        return lower(*args, **kwargs)
    fx_node = args[1] if len(args) > 1 else kwargs["node"]
    node = fx.describe(fx_node, next(translation.ids))
    translation.reached.add(fx_node)
    if (export := OnnxExport.current()) is not None:
        export.origins[fx_node.name, fx_node.meta.get("stack_trace", "")] = node.origin

    def explain(error: Exception) -> None:
        if type(error).__name__ == "DispatchError":
            translation.failed_call = fx.call_of(fx_node) if fx_node.meta.get("torch_fn") else None
            span.fail(error, toolkit.UNSUPPORTED_OPERATOR, exception=error)

    with toolkit.node_span(node) as span, span.explaining(explain):
        return lower(*args, **kwargs)


class DiagnosticHooks(Integration):
    """Records each of torch's own diagnostics as a span for as long as it is in flight."""

    def install(self) -> None:
        context_class = "torch.onnx._internal.diagnostics.infra:DiagnosticContext"
        self.wrap(f"{context_class}.add_inflight_diagnostic", _add_inflight_diagnostic)


@contextmanager
def _add_inflight_diagnostic(add: Function, context: Any, diagnostic: Any) -> Iterator[Any]:
    # This is imported here, because torch 2.8 and later never reach this hook.
    from ...infra._recording import record_as_span

    with add(context, diagnostic) as held, record_as_span(diagnostic):
        yield held
