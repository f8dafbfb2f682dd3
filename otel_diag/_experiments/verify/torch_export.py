"""Verifies one call of `torch.onnx.export`. It runs the user's model, so it belongs in a process of its own."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import onnx
import torch
from torch.utils._pytree import tree_leaves

from . import pairing
from .blame import naming
from .difference import Array, OutputChange, Tolerances, coarsest, worst_change
from .fx_graph import FxComparison
from .onnx_files import load_model
from .onnx_pair import CHOOSING_OPS, OnnxPair
from .results import CannotCompare, Mismatch, ShowProgress, Verification
from .runtime import MAX_INLINE_WEIGHT_SIZE, Runnable, TooLarge, dtype_of, is_readable
from .torch_values import to_array

_ORIGINAL_NAME = "pkg.torch.onnx.original_node_name"
# Where only the outputs are compared, the rounding of all nodes adds up. A change must be this many times larger.
_MARGIN_FOR_DRIFT = 30


@dataclass
class Example:
    """The user's model, and the inputs that it was exported with."""

    model: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def outputs(self, expected_count: int) -> list[Array]:
        model = self.model.module() if isinstance(self.model, torch.export.ExportedProgram) else self.model
        args, kwargs = torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, (self.args, self.kwargs))
        results = tree_leaves(model(*args, **kwargs))
        tensors = [each for each in results if isinstance(each, torch.Tensor)]
        # An export may have made an output of a plain number too, such as a size.
        with_numbers = [each for each in results if isinstance(each, torch.Tensor | int | float)]
        return list(map(to_array, with_numbers if len(with_numbers) == expected_count else tensors))


@dataclass
class Lowering:
    """What the default exporter made, and how."""

    program: Any  # The ONNXProgram.
    unoptimized: Any  # Its model before the optimiser, or None if that did not run.
    rewrites: Mapping[str, list[str]]  # The rules that fired, by the name of the FX node.
    fx_name_of: Callable[[Mapping[str, str]], str]  # Reads that name from an ONNX node's metadata.


def verify_lowering(example: Example, lowering: Lowering, tolerances: Tolerances, show: ShowProgress) -> Verification:
    """Checks the three steps in turn: the lowering of each node, the optimiser, and the capture."""
    result = Verification()
    exported = lowering.program.exported_program
    given = exported.example_inputs or (example.args, example.kwargs)
    example = Example(example.model, *given)
    fx_inputs = exported._graph_module_flat_inputs(*given)
    placeholders = [node.name for node in exported.graph.nodes if node.op == "placeholder"]
    by_placeholder = dict(zip(placeholders, fx_inputs, strict=True))

    show("running the ONNX model")
    lowered = _runnable(lowering.unoptimized or lowering.program.model)
    inputs = _feeds(lowered, [by_placeholder.get(_fx_name(each)) for each in lowered.inputs])
    try:
        lowered.check_room_for_all_values(inputs)
    except TooLarge as reason:
        final = _runnable(lowering.program.model)
        inputs = _feeds(final, list(inputs.values()))
        _compare_outputs(result, example, final, inputs, tolerances, f"no node can be named, since {reason}")
        return result

    renamed = {each.name: _fx_name(each) for each in lowered.graph.output}
    try:
        values = {renamed.get(name, name): value for name, value in lowered.run(inputs, lowered.producers).items()}
    except CannotCompare as refusal:
        final = _runnable(lowering.program.model)
        return _as_invalid(refusal, final, _feeds(final, list(inputs.values())), lowering.fx_name_of)
    comparison = FxComparison(exported, fx_inputs, values, tolerances)
    comparison.compare(result, show)
    del values
    _name_onnx_ops(result.mismatches, lowered, lowering)
    if not comparison.expected:
        raise CannotCompare("no output is a tensor of a dtype that NumPy has")

    if lowering.unoptimized is not None:
        show("checking the optimiser")
        final = _runnable(lowering.program.model)
        try:
            # The user's names for the inputs and outputs may be those that others had before.
            _verify_optimizer(result, OnnxPair(lowered, final, inputs, tolerances, by_position=True), lowering, show)
        except CannotCompare as reason:
            result.notes.append(f"the optimiser's work was not checked: {reason}")
            with suppress(CannotCompare):
                final_inputs = _feeds(final, list(inputs.values()))
                result.mismatches += _as_invalid(reason, final, final_inputs, lowering.fx_name_of).mismatches
                result.has_compared_outputs = False
    if not comparison.follows_chance:
        show("running the model itself")
        _verify_capture(result, example, comparison, tolerances)
    return result


def _as_invalid(
    refusal: CannotCompare,
    model: Runnable,
    inputs: Mapping[str, Array],
    fx_name_of: Callable[[Mapping[str, str]], str],
) -> Verification:
    """For a model that onnxruntime refuses. That is a failure only if onnx finds fault with the same node.

    Neither will do alone: onnxruntime lacks some kernels, and onnx infers some shapes wrongly.
    """
    words = set(re.findall(r"[^\s()',\"]+", str(refusal)))
    reason = model.reason_why_invalid(inputs) if "NOT_IMPLEMENTED" not in words else None
    named = (node for node in model.graph.node if node.name in words and f"node name: {node.name})" in (reason or ""))
    node = next(named, None)
    if node is None:
        raise refusal
    message = f"the exported model is not valid ONNX: {reason}"
    mismatch = Mismatch(message, fx_name_of(_metadata(node)), is_invalid_model=True)
    return Verification(mismatches=[mismatch], notes=[str(refusal)])


def _fx_name(value: Any) -> str:
    return str(next((each.value for each in value.metadata_props if each.key == _ORIGINAL_NAME), value.name))


def _runnable(model: Any) -> Runnable:
    """An `onnx_ir` model, whose large weights stay the memory of torch's tensors."""
    import onnx_ir

    model = model.clone()
    weights = {}
    for name, value in list(model.graph.initializers.items()):
        tensor = value.const_value
        if tensor.size > MAX_INLINE_WEIGHT_SIZE and is_readable(array := tensor.numpy()):
            weights[name] = array
            del model.graph.initializers[name]
    return Runnable(onnx_ir.to_proto(model), weights)


def _feeds(model: Runnable, values: Sequence[Any]) -> dict[str, Array]:
    """The model's inputs, from a tensor or a number for each."""
    feeds = {}
    for declared, value in zip(model.inputs, values, strict=True):
        array = value if hasattr(value, "__array_interface__") else to_array(value)
        if array is None:
            raise CannotCompare(f"the input {declared.name} is not a tensor of a dtype that NumPy has")
        if array.ndim == 0 and declared.type.tensor_type.shape.dim:
            array = array.reshape(1)
        feeds[declared.name] = array.astype(dtype_of(declared))
    return feeds


def _metadata(node: Any) -> dict[str, str]:
    return {each.key: each.value for each in node.metadata_props}


def _name_onnx_ops(mismatches: list[Mismatch], lowered: Runnable, lowering: Lowering) -> None:
    ops: dict[object, dict[str, None]] = {}
    for node in lowered.graph.node if mismatches else ():
        if node.op_type not in ("Constant", "Cast", "CastLike", "Identity"):
            ops.setdefault(lowering.fx_name_of(_metadata(node)), {})[node.op_type] = None
    for mismatch in mismatches:
        if mismatch.node in ops:
            mismatch.remarks.append(f"it was lowered to {', '.join(ops[mismatch.node])}")


def _verify_optimizer(result: Verification, pair: OnnxPair, lowering: Lowering, show: ShowProgress) -> None:
    if pair.change_of_outputs(however_tiny=True) is None:
        return
    optimized = pair.compare(show)
    result.notes += [f"after the optimiser, {note}" for note in optimized.notes if not note.startswith("random")]
    for mismatch in optimized.mismatches:
        nodes = [pair.first.graph.node[position] for position in mismatch.group]
        rewritten = [node for node in nodes if lowering.fx_name_of(_metadata(node)) in lowering.rewrites]
        if isinstance(mismatch.node, int):
            likeliest = pair.first.graph.node[mismatch.node]
            guilty = likeliest if likeliest in rewritten or not rewritten else rewritten[0]
            mismatch.node = lowering.fx_name_of(_metadata(guilty))
        rules = (rule for node in rewritten for rule in lowering.rewrites[lowering.fx_name_of(_metadata(node))])
        mismatch.rewrites = list(dict.fromkeys(rules))
        culprit = "the optimiser, though with no rewrite rule that was recorded,"
        if mismatch.rewrites:
            culprit = f"the optimiser's rewrite {' or '.join(mismatch.rewrites)}"
        mismatch.stage = "optimiser"
        mismatch.message = f"{culprit} changed the result: {mismatch.message}"
        mismatch.remarks = [each.replace("the second model", "the optimised model") for each in mismatch.remarks]
        result.mismatches.append(mismatch)


def _verify_capture(result: Verification, example: Example, comparison: FxComparison, tolerances: Tolerances) -> None:
    """The graph has been decomposed already, and so need not do what the model does."""
    try:
        change = _change_from_model(example, comparison.expected, tolerances, comparison.precision)
    except CannotCompare as reason:
        result.notes.append(f"the captured graph was not compared with the model itself: {reason}")
        return
    if change and change.difference.is_exact_type:
        result.notes.append(f"the captured graph differs from the model, perhaps only by a tie: {change.text()}")
    elif change:
        message = "the captured graph differs from the model itself, so no node can be named"
        result.mismatches.append(change.as_mismatch(message, "capture"))


def _change_from_model(
    example: Example, outputs: Mapping[str, Array], tolerances: Tolerances, precision: str | None
) -> OutputChange | None:
    """How `outputs` differ from those of the user's model, which are taken in the same order."""

    def run_model() -> dict[str, Array]:
        try:
            arrays = example.outputs(len(outputs))
        except Exception as error:
            raise CannotCompare(f"the model raised {type(error).__name__}: {error}") from None
        if len(arrays) != len(outputs):
            raise CannotCompare(f"the model gives {len(arrays)} tensors, and the export {len(outputs)}")
        return {name: copy.copy(array) for name, array in zip(outputs, arrays, strict=True) if array is not None}

    expected = run_model()
    change = worst_change(expected, outputs, tolerances.times(_MARGIN_FOR_DRIFT), precision)
    if change and worst_change(expected, run_model(), tolerances, precision):
        raise CannotCompare("the model gives other results at each call, by chance or from its state")
    return change


def _compare_outputs(
    result: Verification,
    example: Example,
    model: Runnable,
    inputs: Mapping[str, Array],
    tolerances: Tolerances,
    why: str,
) -> None:
    """`why` says why no node can be named."""
    if pairing.random_values(model, ()):
        raise CannotCompare(f"the model draws random numbers, and {why}")
    outputs = model.run(inputs, model.outputs)
    precision = coarsest(pairing.precisions(model, {}).values())
    change = _change_from_model(example, outputs, tolerances, precision)
    result.has_compared_outputs = True
    result.notes.append(f"only the outputs were compared: {why}")
    choosing = sorted({node.op_type for node in model.graph.node}.intersection(CHOOSING_OPS))
    if change and change.difference.is_exact_type and choosing:
        result.notes.append(f"{change.text()}, perhaps only by a tie in {naming(choosing)}")
    elif change:
        result.mismatches.append(change.as_mismatch(why))


def verify_torchscript_file(
    example: Example,
    file: str | bytes,
    leaves: Sequence[Any],
    input_names: Sequence[str],
    tolerances: Tolerances,
    show: ShowProgress,
) -> Verification:
    """For `dynamo=False`. `leaves` are the example's tensors and numbers, in the order of the model's parameters."""
    show("running the ONNX model")
    model = load_model(file) if isinstance(file, str) else Runnable(onnx.load_from_string(file))
    result = Verification()
    inputs = _feeds(model, _used_leaves(model, leaves, input_names))
    try:
        _compare_outputs(result, example, model, inputs, tolerances, "no node can be named with dynamo=False")
    except CannotCompare as refusal:
        return _as_invalid(refusal, model, inputs, lambda _: "")
    return result


def _used_leaves(model: Runnable, leaves: Sequence[Any], input_names: Sequence[str]) -> Sequence[Any]:
    """This exporter leaves out an input that is not used, and does not say which."""
    if len(leaves) == len(model.inputs):
        return leaves
    used = []
    leaves = [torch.tensor(leaf) if isinstance(leaf, int | float) else leaf for leaf in leaves]
    by_name = dict(zip(input_names, leaves, strict=False))
    for declared in model.inputs:
        if declared.name in by_name:
            used.append(by_name[declared.name])
            continue
        sizes = [each.dim_value for each in declared.type.tensor_type.shape.dim]
        arrays = ((leaf, to_array(leaf)) for leaf in leaves)
        fitting = [leaf for leaf, array in arrays if array is not None and _fits(array, sizes, dtype_of(declared))]
        if len(fitting) != 1:
            raise CannotCompare(f"it is not clear which of the example's inputs is {declared.name}")
        used += fitting
    return used


def _fits(array: Array, sizes: list[int], dtype: Any) -> bool:
    has_rank = array.ndim == len(sizes)
    return (
        has_rank
        and array.dtype == dtype
        and all(size in (0, own) for size, own in zip(sizes, array.shape, strict=True))
    )
