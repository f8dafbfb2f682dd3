"""The arguments with which onnxruntime's quantisers and the float16 converters lose less.

For example, `quantize_dynamic` gets `per_channel=True`, and `convert_float_to_float16` gets the nodes that overflow as
its `node_block_list`.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from ..._codec import replace
from ..._experiments.fixes.remedy import PARTS, Fault, Invasiveness, Remedy, change_of, with_options

_OPS_WITH_WEIGHTS = ("Conv", "ConvTranspose", "Gather", "Gemm", "MatMul", "LSTM", "Attention")
_NOT_COMPUTING = ("Constant", "ConstantOfShape", "Shape")
_WIDER = Invasiveness.OTHER_TOOL


def remedies(fault: Fault) -> Iterator[Remedy]:
    return (replace(each, is_for_precision=True) for each in _remedies(fault))


def _remedies(fault: Fault) -> Iterator[Remedy]:
    function, options = fault.stages[0]
    name = function.removesuffix(".__init__").rpartition(".")[2]
    if not fault.onnx_file:
        return
    if name in ("quantize_static", "quantize_dynamic"):
        groups = _groups_in(fault.onnx_file, None if name == "quantize_static" else _OPS_WITH_WEIGHTS)
        if not options.get("per_channel"):
            yield with_options(function, {"per_channel": "True"})
        if not options.get("reduce_range"):  # On x86 without VNNI, products of full bytes saturate.
            yield with_options(function, {"reduce_range": "True"})
        ops = sorted({op for op, _ in groups if op in _OPS_WITH_WEIGHTS})
        if name == "quantize_static" and ops and not options.get("op_types_to_quantize"):
            yield with_options(function, {"op_types_to_quantize": repr(ops)})
        if name == "quantize_static" and "MatMul" in ops:
            extra = '{**(arguments.get("extra_options") or {}), "MatMulConstBOnly": True}'
            code = change_of(function, "skip_products_of_activations", f'arguments["extra_options"] = {extra}')
            yield Remedy(f'Pass extra_options={{"MatMulConstBOnly": True}} to {function}.', code)
        yield _excluding(function, "nodes_to_exclude", groups)
        if name == "quantize_static":
            wide = with_options(function, {"activation_type": "QuantType.QInt16"}, _WIDER)
            yield replace(wide, code=f"from onnxruntime.quantization import QuantType\n\n{wide.code}")
    elif name == "MatMulNBitsQuantizer":
        if options.get("algo_config") is None:
            if options.get("block_size", 128) > 32:
                yield with_options(function, {"block_size": "32"})
            if options.get("is_symmetric"):
                yield with_options(function, {"is_symmetric": "False"})
            yield with_options(function, {"bits": "8"}, _WIDER)
        yield _excluding(function, "nodes_to_exclude", _groups_in(fault.onnx_file, ("MatMul", "Gather")))
    elif name == "convert_float_to_float16":
        if function.startswith("onnxconverter_common") and "max_finite_val" not in options:
            yield with_options(function, {"max_finite_val": "65504.0"})
        if not options.get("keep_io_types", "OnnxModel" in function):
            yield with_options(function, {"keep_io_types": "True"}, _WIDER, "and feed the model float32")
        yield _excluding(function, "node_block_list", _groups_in(fault.onnx_file, None))


def _excluding(function: str, argument: str, groups: list[tuple[str, list[str]]]) -> Remedy:
    line = f'arguments["{argument}"] = [*(arguments.get("{argument}") or ()), *nodes]'
    return Remedy(
        f"Leave {PARTS} at full precision, with `{argument}` of {function.removesuffix('.__init__')}.",
        change_of(function, "leave_at_full_precision", f"nodes = {PARTS}", line),
        parts=[names for _, names in groups],
    )


def _groups_in(path: str, ops: tuple[str, ...] | None) -> list[tuple[str, list[str]]]:
    """The nodes that are alike but for their layer, with their op. Those with the fewest weights come first."""
    from ..._experiments.verify.onnx_files import onnx_file

    file = onnx_file(path)
    groups: dict[tuple[str, str, tuple[int, ...]], list[str]] = {}
    for node in file.nodes:
        if node.name and node.op_type not in _NOT_COMPUTING and (ops is None or node.op_type in ops):
            place = next((each.value for each in node.metadata_props if each.key == "namespace"), node.name)
            shapes = (tuple(file.weights[each].dims) for each in node.input if each in file.weights)
            key = node.op_type, re.sub(r"_?\d+", "", place), max(shapes, key=math.prod, default=())
            groups.setdefault(key, []).append(node.name)
    ordered = sorted(groups.items(), key=lambda group: math.prod(group[0][2]) * len(group[1]) * (len(group[0][2]) > 1))
    return [(op, names) for (op, _, _), names in ordered]
