"""Works out which values of a second ONNX model stand for which of the first, and what lies between them."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, numpy_helper

from ..._graph.onnx_graph import inner_nodes, inputs_of
from .difference import QUANTIZED, Array, coarsest
from .runtime import Runnable

_QUANTIZED_OP = re.compile(r"(De|Dynamic)?[Qq]uantize|QLinear|QGemm|QAttention|MatMulNBits|.*Integer")
_RANDOM_OP = re.compile(r"Random|Bernoulli|Multinomial")
_LOW_PRECISIONS = {TensorProto.FLOAT16: "float16", TensorProto.BFLOAT16: "bfloat16"}


class Counterpart(NamedTuple):
    """A value of the second model. If it is stored as integers, it has the scale and the zero point that decode it."""

    name: str
    scale: Array = None
    zero_point: Array = None

    def decode(self, value: Array) -> Array:
        return value if self.scale is None else (value.astype(np.float32) - self.zero_point) * self.scale

    def encode(self, value: Array, dtype: Any) -> Array:
        with np.errstate(all="ignore"):
            if self.scale is not None:
                limits = np.iinfo(dtype)
                value = np.clip(np.round(value / self.scale) + self.zero_point, limits.min, limits.max)
            return np.asarray(value).astype(dtype, copy=False)


def counterparts(first: Runnable, second: Runnable, outputs: Mapping[str, str]) -> dict[str, Counterpart]:
    """For each value of the first model that has one. `outputs` has the second's name for each output."""
    found = {}
    for name in first.producers:
        scale, zero_point = (second.constants.get(f"{name}_{part}") for part in ("scale", "zero_point"))
        # Where a quantiser folds a ReLU away, the value with its name is the one before it. So these come first.
        candidates = [Counterpart(f"{name}_DequantizeLinear_Output"), Counterpart(name)]
        if scale and zero_point and not scale.dims:
            candidates.append(Counterpart(f"{name}_quantized", *map(numpy_helper.to_array, (scale, zero_point))))
        if name in outputs:
            candidates = [Counterpart(outputs[name])]
        if counterpart := next((each for each in candidates if each.name in second.producers), None):
            found[name] = counterpart
    # An optimiser may have given an output's name to a value that had another.
    taken = set(outputs.values())
    return {name: each for name, each in found.items() if name in outputs or each.name not in taken}


def in_running_order(model: Runnable) -> list[Any]:
    """onnxruntime's converter to float16 leaves its casts at the end of the list, and onnxruntime accepts that."""
    nodes = model.graph.node
    producers = {
        position: [model.producers[name] for name in inputs_of(node) if name in model.producers]
        for position, node in enumerate(nodes)
    }
    try:
        return [nodes[position] for position in TopologicalSorter(producers).static_order()]
    except CycleError:
        return list(nodes)  # onnxruntime will say what is wrong with it.


def is_quantized(model: Runnable) -> bool:
    return any(_QUANTIZED_OP.match(node.op_type) for node in model.graph.node)


def is_random(node: Any) -> bool:
    may_drop = node.op_type == "Dropout" and len(node.input) > 2 and bool(node.input[2])
    return may_drop or bool(_RANDOM_OP.match(node.op_type)) or any(map(is_random, inner_nodes(node)))


def random_values(model: Runnable, known: Collection[str]) -> set[str]:
    """The values that chance has gone into since the last of the `known` ones."""
    found: set[str] = set()
    for node in in_running_order(model):
        if is_random(node) or any(name in found and name not in known for name in inputs_of(node)):
            found.update(node.output)
    return found


def precisions(model: Runnable, known: Mapping[str, str]) -> dict[str, str | None]:
    """The coarsest precision that has gone into each value since the last of those whose dtype is `known`."""
    found: dict[str, str | None] = {name: _LOW_PRECISIONS.get(each.data_type) for name, each in model.constants.items()}
    found |= {name: weight.dtype.name for name, weight in model.weights.items()}
    for node in in_running_order(model):
        marks = [known.get(name) or found.get(name) for name in inputs_of(node)]
        if _QUANTIZED_OP.match(node.op_type):
            marks.append(QUANTIZED)
        elif node.op_type == "Cast":
            marks += [_LOW_PRECISIONS.get(attribute.i) for attribute in node.attribute if attribute.name == "to"]
        found |= dict.fromkeys(node.output, coarsest(marks))
    return found


def nodes_behind(model: Runnable, value: str, known: Collection[str]) -> list[int]:
    """The positions of the nodes that compute a value from the `known` ones, in order."""
    positions = {model.producers[value]}
    pending = list(positions)
    while pending:
        for name in inputs_of(model.graph.node[pending.pop()]):
            position = model.producers.get(name)
            if position is not None and name not in known and position not in positions:
                positions.add(position)
                pending.append(position)
    return sorted(positions)


def computed_from_inputs(model: Runnable) -> set[str]:
    """The values that are not constant."""
    found = {each.name for each in model.inputs}
    for node in in_running_order(model):
        if not found.isdisjoint(inputs_of(node)):
            found.update(node.output)
    return found
