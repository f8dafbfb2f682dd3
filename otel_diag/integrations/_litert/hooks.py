"""Traces litert-torch: its FX passes, the lowering of each node to MLIR, and the native passes that follow."""

from __future__ import annotations

import operator
import sys
from collections import deque
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

from .. import Integration, toolkit
from ..toolkit import Function
from .errors import Lowered, explain_failed_run, explain_native_error

_CONVERT = "litert_torch._convert"
_BACKEND = "litert_torch.backend"
_WEIGHT = "tensor_lowering_placeholder"


class _Conversion:
    """What the hooks of one conversion share."""

    def __init__(self) -> None:
        self.lowered: list[Lowered] = []
        self.ids: dict[Any, int] = {}  # Those of the graph that is being lowered.
        self.may_export_again = False


_conversion: ContextVar[_Conversion | None] = ContextVar("otel_diag.litert", default=None)
# A model is only serialised when it is written, and that may fail at a node too.
_conversion_of_model: WeakKeyDictionary[Any, _Conversion] = WeakKeyDictionary()
# An interpreter that has read a model's file knows nothing of the model.
_recent: deque[_Conversion] = deque(maxlen=4)


class ConvertHooks(Integration):
    """Records each conversion with its stages."""

    supported = "litert-torch 0.10"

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

    def explain_uncaught(self, error: Exception) -> None:
        model_class = sys.modules["litert_torch.model"].LiteRTModel
        models = [each for each in toolkit.variables_in(error, "self") if isinstance(each, model_class)]
        own = next((_conversion_of_model[each] for each in models if each in _conversion_of_model), None)
        lowered = own.lowered if own else [each for conversion in _recent for each in conversion.lowered]
        explain_failed_run(error, lowered, is_same_model=own is not None)


def _convert(convert: Function, signatures: Any, /, *args: Any, **kwargs: Any) -> Any:
    module = signatures[0].module if signatures else None
    span = toolkit.conversion_span("litert_torch.convert", toolkit.model_name(module) if signatures else None, module)
    conversion = _Conversion()
    conversion.may_export_again = kwargs.get("strict_export") == "auto"
    token = _conversion.set(conversion if span else None)
    try:
        with span, span.explaining(_fail_at_place_in_error):
            model = convert(signatures, *args, **kwargs)
    finally:
        _conversion.reset(token)
        conversion.ids = {}
    span.leads_to(model)
    _conversion_of_model[model] = conversion
    _recent.appendleft(conversion)
    return model


def _write(write: Function, model: Any, /, *args: Any, **kwargs: Any) -> Any:
    if model not in _conversion_of_model:
        return write(model, *args, **kwargs)
    token = _conversion.set(_conversion_of_model[model])
    try:
        with toolkit.conversion_span("export", None, model) as span, span.explaining(_fail_at_place_in_error):
            span.leads_to(model)
            return write(model, *args, **kwargs)
    finally:
        _conversion.reset(token)


def _export(export: Function, /, *args: Any, **kwargs: Any) -> Any:
    conversion = _conversion.get()
    if conversion is None or not conversion.may_export_again or kwargs.get("strict"):
        return export(*args, **kwargs)
    with toolkit.attempt():
        return export(*args, **kwargs)


def _lower_node(run: Function, interpreter: Any, fx_node: Any, /) -> Any:
    conversion = _conversion.get()
    if conversion is None or fx_node.op != "call_function" or fx_node.target.__name__ == _WEIGHT:
        return run(interpreter, fx_node)
    if fx_node not in conversion.ids:
        conversion.ids = toolkit.fx_calls(fx_node.graph)
    node = toolkit.describe_fx_node(fx_node, conversion.ids[fx_node])
    debuginfo = sys.modules[f"{_BACKEND}.debuginfo"]
    file, line = debuginfo.build_mlir_file_debuginfo(fx_node)
    sizes = getattr(fx_node.meta.get("val"), "shape", ())
    shape = [str(size) if type(size) is int else "?" for size in sizes]
    scope = (debuginfo.build_mlir_debuginfo(fx_node) or "").removesuffix(";")
    first_name = debuginfo.build_nodename_debuginfo(fx_node) or ""
    conversion.lowered.append(Lowered(node.detached(), f"{file}:{line}", scope, first_name, shape))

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
    if conversion := _conversion.get():
        explain_native_error(error, conversion.lowered)
