"""Has OpenVINO's models verified: as converted, as saved, and in the program's first runs."""

from __future__ import annotations

import inspect
import os
import weakref
from typing import Any, NamedTuple

from ..._conversion.onnx_model import version_of
from ..._conversion.original import DynamicAxis
from .. import toolkit
from .._loading.driver import tensors_of
from .._onnx import derived
from ..toolkit import Function, ToolSpan
from .driver import precision_of_run


class _Verified(NamedTuple):
    artifact: Any
    ops: list[str] | None = None  # Those of a model, which the program can still change in place.
    precision: str = ""  # That of a compiled model.


# OpenVINO's objects are known by their ids, since they take `hash` from the native object. Files go by their versions.
_verified: dict[object, _Verified] = {}
_latest: list[Any] = []


def _remember(holder: Any, verified: _Verified) -> None:
    _verified[id(holder)] = verified
    weakref.finalize(holder, _verified.pop, id(holder), None).atexit = False


def _ops_of(model: Any) -> list[str] | None:
    return [each.get_type_name() for each in model.get_ordered_ops()] if hasattr(model, "get_ordered_ops") else None


def _known(model: Any) -> _Verified | None:
    """None also for a model that the program has changed, as by adding its preprocessing."""
    found = _verified.get(version_of(os.fsdecode(model)) if isinstance(model, str | os.PathLike) else id(model))
    if found and found.ops is not None and found.ops != _ops_of(model):
        found.artifact.add_note("the program changed it after the conversion, and that form was not checked")
        return None
    return found


def verify_converted(call: Any, span: ToolSpan, model: Any, *, has_declared_shapes: bool = False) -> None:
    """A traced model's dimensions are all dynamic unless the program declares them, which then says nothing."""
    if original := call.original:
        if original.example and original.example.kwargs and original.program is None:
            # OpenVINO puts the inputs in the order of the model's parameters.
            order = list(inspect.signature(original.example.model.forward).parameters)
            named = original.example.kwargs.items()
            original.example.kwargs = dict(sorted(named, key=lambda each: [*order, each[0]].index(each[0])))
        tensors = tensors_of((original.example.args, original.example.kwargs)) if original.example else ()
        if original.example and has_declared_shapes and not original.example.kwargs:
            original.example.axes = [
                DynamicAxis(tensor, axis, None, size.min_length, size.max_length if size.max_length > 0 else None)
                for tensor, port in zip(tensors, model.inputs, strict=False)
                for axis, size in enumerate(port.partial_shape if port.partial_shape.rank.is_static else ())
                if size.is_dynamic and axis < len(tensor.shape)
            ]
        original.is_in_training = False if original.program is None else None
        original.inputs_file = derived.example_file_for(original.model)
    is_compiled = _ops_of(model) is None
    if artifact := call.verify(original.model if original and is_compiled else model, span):
        _latest[:] = [artifact]
        _remember(model, _Verified(artifact, _ops_of(model), precision_of_run(model) if is_compiled else ""))


def verify_saved(model: Any, path: Any) -> None:
    """`save_model` stores the weights as float16 by default."""
    known = _known(model)
    if parent := known.artifact if known else next(iter(_latest), None):
        path = os.path.abspath(path)
        artifact = parent.derived(os.path.basename(path), "save_model", path=path)
        artifact.judge(
            "" if known else "it is not a model as the conversion gave it, but one that was changed or made since"
        )
        _verified[version_of(path)] = _Verified(artifact)


def note_loaded(call: Any, span: ToolSpan, source: Any, result: Any, *, is_new: bool) -> None:
    if is_new:
        verify_converted(call, span, result)
    elif known := _known(source):
        ops = _ops_of(result)
        _remember(result, _Verified(known.artifact, ops, precision_of_run(result) if ops is None else ""))


def pass_on(compiled: Any, request: Any) -> None:
    if known := _verified.get(id(compiled)):
        _remember(request, known)


def infer(run: Function, request: Any, /, *args: Any, **kwargs: Any) -> Any:
    outputs = run(request, *args, **kwargs)
    if known := _verified.get(id(request)):
        with toolkit.logging_own_errors("verifying a run"):
            inputs = known.artifact.copy_of_inputs([each.data for each in request.input_tensors])
            known.artifact.check_run(inputs, list(outputs.values()), known.precision)
    return outputs
