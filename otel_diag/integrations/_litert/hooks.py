"""Traces litert-torch: its FX passes, the lowering of each node to MLIR, and the native passes that follow."""

from __future__ import annotations

import operator
import sys
from contextlib import nullcontext
from typing import Any

from .. import toolkit
from ..toolkit import Function
from . import errors
from .driver import Driver

_CONVERT = "litert_torch._convert"
_BACKEND = "litert_torch.backend"
_WEIGHT = "tensor_lowering_placeholder"


class _Conversion(toolkit.Conversion):
    """One call of `litert_torch.convert`. Its `nodes` are those that have been lowered to MLIR."""

    def __init__(self, *, may_export_again: bool) -> None:
        super().__init__()
        self.may_export_again = may_export_again
        self.fx_ids: dict[Any, int] = {}  # The ids in the graph that is being lowered.

    def explain(self, error: Exception) -> None:
        toolkit.fail_at_clues(error, errors.clues_in_native_error(str(error)), self.nodes)


class ConvertHooks(Driver):
    """Records each conversion with its stages."""

    def install(self) -> None:
        self.wrap(f"{_CONVERT}.core:convert_signatures", _convert)
        with self.part("a capture that is tried twice"):
            self.wrap("torch.export:export", _export)
        with self.part("the FX passes"):
            self.wrap("litert_torch.fx_infra:run_passes", toolkit.stage("FX passes", toolkit.fail_at_fx_node))
            self.wrap("litert_torch.fx_infra.pass_base:ExportedProgramPassBase.__call__", toolkit.fx_pass)
        with self.part("the nodes"):
            lower = toolkit.stage("lower to MLIR", toolkit.fail_at_fx_node)
            self.wrap(f"{_BACKEND}.export:exported_program_to_mlir", lower)
            self.wrap(f"{_BACKEND}.export:LoweringInterpreter.run_node", _lower_node)
        with self.part("the converter's passes"):
            convert = toolkit.stage("MLIR to flatbuffer", _fail_at_place_in_error)
            self.wrap(f"{_CONVERT}.litert_converter:exported_programs_to_flatbuffer", convert)
        with self.part("the writing of the file"):
            self.wrap("litert_torch.model:LiteRTModel.export", _write)
            self.wrap("litert_torch.model:LiteRTModel.model_content", _serialize)
        with self.part("which model an interpreter runs"):
            self.wrap("ai_edge_litert.interpreter:Interpreter.__init__", _create_interpreter)
            self.wrap_run("litert_torch.model:LiteRTModel.__call__")

    def explain_uncaught(self, error: Exception) -> None:
        if artifact := next(filter(_Conversion.of, toolkit.variables_in(error, "self")), None):
            toolkit.repeatable_run(artifact).failed(error)


def _convert(convert: Function, signatures: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not signatures:
        return convert(signatures, *args, **kwargs)
    first = signatures[0]
    module = first.module
    conversion = _Conversion(may_export_again=kwargs.get("strict_export") == "auto")
    name = toolkit.model_name(module)
    defaults = getattr(convert, "__kwdefaults__", None) or {}
    options = {name: value for name, value in kwargs.items() if value is not defaults.get(name)}
    details = {"is_captured_by_tool": True, "kwargs": first.kwargs, "dynamic_shapes": first.dynamic_shapes}
    with (
        toolkit.repeatable(Driver(), "convert", module, options, first.args, **details) as call,
        toolkit.conversion_span("litert_torch.convert", name, module, conversion) as span,
        span.explaining(conversion.explain),
    ):
        model = convert(signatures, *args, **kwargs)
    span.leads_to(model)
    if (artifact := call.verify(model, span)) and len(signatures) > 1:
        artifact.add_note(f"only the first of its {len(signatures)} signatures was checked")
        artifact.runs.are_skipped = True
    return model


def _write(write: Function, model: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A model is serialised only when it is written, and that may fail at a node too."""
    conversion = _Conversion.of(model)
    if conversion is None:
        return write(model, *args, **kwargs)
    with (
        toolkit.repeatable(Driver(), "export", model),
        toolkit.conversion_span("export", None, model) as span,
        span.explaining(conversion.explain),
    ):
        span.leads_to(model)
        result = write(model, *args, **kwargs)
    span.leads_to(args[0] if args else kwargs["path"])
    return result


def _serialize(serialize: Function, model: Any, /) -> Any:
    content = serialize(model)
    toolkit.pass_on(model, content)
    return content


def _create_interpreter(create: Function, interpreter: Any, /, *args: Any, **kwargs: Any) -> None:
    given = dict(zip(("model_path", "model_content"), args, strict=False)) | kwargs
    toolkit.pass_on(given.get("model_path") or given.get("model_content"), interpreter)
    create(interpreter, *args, **kwargs)


def _export(export: Function, /, *args: Any, **kwargs: Any) -> Any:
    conversion = _Conversion.current()
    is_attempt = conversion is not None and conversion.may_export_again and not kwargs.get("strict")
    with toolkit.attempt() if is_attempt else nullcontext():
        program = export(*args, **kwargs)
    if conversion is not None:
        toolkit.note_captured(program)
    return program


def _lower_node(run: Function, interpreter: Any, fx_node: Any, /) -> Any:
    conversion = _Conversion.current()
    if conversion is None or fx_node.op != "call_function" or fx_node.target.__name__ == _WEIGHT:
        return run(interpreter, fx_node)
    if fx_node not in conversion.fx_ids:
        conversion.fx_ids = toolkit.fx_calls(fx_node.graph)
    node = toolkit.describe_fx_node(fx_node, conversion.fx_ids[fx_node])
    debuginfo = sys.modules[f"{_BACKEND}.debuginfo"]
    file, line = debuginfo.build_mlir_file_debuginfo(fx_node)
    # MLIR keeps the last line of the node's stack.
    conversion.nodes.append(node._replace(aliases=[f"{file}:{line}"]))

    def explain(error: Exception) -> None:
        if _lacks_lowering(fx_node):
            span.fail(f"Lowering not found: {fx_node.target}", toolkit.UNSUPPORTED_OPERATOR, exception=error)

    try:
        with toolkit.node_span(node) as span, span.explaining(explain):
            return run(interpreter, fx_node)
    except Exception:
        toolkit.report_blockers(toolkit.fx_blockers(fx_node.graph, _lacks_lowering, besides=fx_node))
        raise


def _lacks_lowering(fx_node: Any) -> str | None:
    target = fx_node.target
    is_getitem = target is operator.getitem
    if is_getitem or sys.modules[f"{_BACKEND}.lowerings"].lookup(target) is not None:
        return None
    return f"Lowering not found: {target}"


def _fail_at_place_in_error(error: Exception) -> None:
    if conversion := _Conversion.current():
        conversion.explain(error)
