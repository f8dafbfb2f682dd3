"""Has each `torch.onnx.export` compared with its source once it has succeeded."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._base.own_imports import own_imports
from ..._conversion.onnx_model import path_of
from ..._conversion.original import Original
from ..._source.tracebacks import is_ours
from ..._tracing import versions
from .._onnx import derived
from .._torch_export.capture import ModelCapture
from .._torch_export.dimension_specs import named_inputs
from ..toolkit import ToolSpan
from .driver import IS_LOADED
from .remedies import DYNAMIC_AXES, INPUT_NAMES, IS_RESULT_UNUSED


def describe_request(call: Any, capture: ModelCapture, example: tuple[Any, Any, Any]) -> None:
    """Notes what the remedies need to know of an export, which may be about to fail."""
    if not (call and call._replay.job and call.original and call.original.example):
        return
    options, original = call._replay.stages[0].options, call.original
    original.example.axes = [each.as_declared() for each in capture.asked]
    if not options["dynamo"]:
        _note_training_mode(original, options)
    options[IS_RESULT_UNUSED] = _is_result_unused()
    if options["dynamo"] and not hasattr(example[0], "graph_signature"):
        inputs = named_inputs(*example)
        if all(map(sys.modules["torch"].is_tensor, inputs.values())):
            names = options[INPUT_NAMES] = list(options.get("input_names") or inputs)
            pairs = [(name, tensor) for name, tensor in zip(names, inputs.values(), strict=False)]
            axes = {
                name: {each.axis: each.name or f"{name}_{each.axis}" for each in capture.asked if each.tensor is tensor}
                for name, tensor in pairs
            }
            options[DYNAMIC_AXES] = {name: each for name, each in axes.items() if each}


def _note_training_mode(original: Original, options: Mapping[str, Any]) -> None:
    """The TorchScript exporter sets the model's mode for the length of the export."""
    if (mode := getattr(options.get("training"), "name", "EVAL")) != "PRESERVE":
        original.is_in_training = mode == "TRAINING"


def _is_result_unused() -> bool:
    """Only the default exporter returns a result, so the other can stand in only for a call that is a statement."""
    with own_imports:
        import dis

    frame = sys._getframe()
    while is_ours(frame.f_code.co_filename) and frame.f_back is not None:
        frame = frame.f_back
    later = (each.opname for each in dis.get_instructions(frame.f_code) if each.offset > frame.f_lasti)
    return next((name for name in later if name != "CALL"), "") == "POP_TOP"


def verify(call: Any, span: ToolSpan, capture: ModelCapture, options: dict[str, Any], program: Any) -> None:
    """`options` are the export's arguments, and `program` is its result, which only the default exporter has."""
    original: Original = call.original
    if getattr(program, "exported_program", None) is not None:
        _describe_program(original, program, capture)
    else:
        _note_training_mode(original, options)
    if original.example is not None:
        original.example.axes = [each.as_declared() for each in capture.asked]
    if (
        call._replay.job
        and original.onnx_inputs
        and sorted(original.onnx_inputs.values()) == list(range(len(original.onnx_inputs)))
    ):
        call._replay.stages[0].options[INPUT_NAMES] = sorted(original.onnx_inputs, key=original.onnx_inputs.__getitem__)
    versions.record_installed("onnxruntime")
    call._replay.stages[0].options[IS_LOADED] = True
    file = options.get("f")
    if isinstance(file, io.BufferedWriter):
        file.flush()  # The program would close it later.
        file = file.name
    path = path_of(file) and os.path.abspath(file)  # type: ignore[arg-type]
    content = file.getvalue() if isinstance(file, io.BytesIO) else None
    if artifact := call.verify(content or program, span, os.path.basename(path or "") or None, path=path or ""):
        derived.note_export(artifact, content, program)


def _describe_program(original: Original, program: Any, capture: ModelCapture) -> None:
    exported = original.program = original.program or program.exported_program
    if original.example is not None and exported.example_inputs is not None:
        args, kwargs = exported.example_inputs
        original.example = replace(original.example, args=args, kwargs=kwargs)
    original.fixed_axes = [(each.message, each.origin) for each in capture.every_lost_axis()]
    torch = sys.modules["torch"]
    leaves = torch.utils._pytree.tree_leaves(exported.example_inputs)
    values = [each for each in leaves if isinstance(each, torch.Tensor | int | float)]
    names = [value.name for value in program.model.graph.inputs if value.name not in program.model.graph.initializers]
    # The file has no input for a number that is a constant in the graph.
    constants = [spec for spec in exported.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]
    kinds = [
        type(spec.arg).__name__
        for spec, leaf in zip(constants, leaves, strict=False)
        if isinstance(leaf, torch.Tensor | int | float)
    ]
    positions = [position for position, kind in enumerate(kinds) if kind != "ConstantArgument"]
    original.onnx_inputs = dict(
        zip(names, positions if len(positions) == len(names) else range(len(values)), strict=False)
    )
