"""Cuts an ONNX model. It imports onnx and NumPy, so only a trial's process loads it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .._journal.recipes import Recipe
from .cuts import Cut, CuttableGraph, Plan, Replacements, Step, Values
from .node import Node
from .onnx_graph import graphs_in, inner_nodes, inputs_of, typed_values, with_inferred_shapes
from .onnx_recipes import onnx_recipe

# These make a tensor of any size from a shape, so their results are no shapes.
_FILLING_OPS = ("ConstantOfShape", "Expand", "Range", "Tile", "RandomNormal", "RandomUniform")
_VIEWS = ("Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_UNKNOWN_SIZE = 2
_ONLY_FATAL_MESSAGES = 4


class OnnxGraph(CuttableGraph):
    """`describe_at` takes a position among the nodes of all its graphs. Without `feeds`, the inputs are made up."""

    def __init__(
        self, proto: Any, describe_at: Callable[[int], Node], feeds: Mapping[str, Any] | None, form: str
    ) -> None:
        self.proto = proto
        self.form = form
        self._describe_at = describe_at
        graph = proto.graph
        self.weights = {tensor.name: _with_data(tensor) for tensor in graph.initializer}
        self.declared = {each.name: each for each in graph.input if each.name not in self.weights}
        self.has_real_inputs = feeds is not None
        self.inputs = {name: _made_up(each) for name, each in self.declared.items()} | dict(feeds or {})
        self.outputs = [each.name for each in graph.output]
        known = {*self.weights, *self.declared, *(name for node in graph.node for name in node.output)}
        self.steps = []
        for node in graph.node:
            reads = [name for name in inputs_of(node) if name in known]
            self.steps.append(
                Step(node, reads, list(filter(None, node.output)), node.op_type != "Constant", node.op_type in _VIEWS)
            )
        self.tensors = known - {name for step in self.steps if not step.is_op for name in step.outputs}
        self.tensors -= {name for step in self.steps if _gives_sequence(step.original) for name in step.outputs}
        self.recomputed = sizes = set[str]()
        constants = known - self.tensors | self.weights.keys()
        for step in self.steps:
            op = step.original.op_type
            is_from_sizes = not sizes.isdisjoint(step.inputs) and all(
                each in sizes or each in constants for each in step.inputs
            )
            if op in ("Shape", "Size") or (is_from_sizes and op not in _FILLING_OPS):
                sizes.update(step.outputs)

    @cached_property
    def types(self) -> dict[str, Any]:
        return typed_values(with_inferred_shapes(self.proto)) | typed_values(self.proto)

    @cached_property
    def _all_nodes(self) -> list[Any]:
        return [node for graph in graphs_in(self.proto.graph) for node in graph.node]

    def describe(self, position: int) -> list[Node]:
        node = self.steps[position].original
        inner = [each for each in inner_nodes(node) if each.op_type != "Constant"]
        return [self._describe_at(each) for each in list(map(self._all_nodes.index, inner)) or [position]]

    def run(
        self, steps: list[int], inputs: Values, wanted: Sequence[str], replaced: Replacements | None = None
    ) -> dict[str, Any]:
        computed = [name for name in wanted if name not in inputs]
        values = {name: inputs[name] for name in wanted if name in inputs}
        try:
            import onnxruntime

            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.log_severity_level = _ONLY_FATAL_MESSAGES
            model = self.model_of(
                steps, list(self.declared.values()), [onnx.ValueInfoProto(name=name) for name in computed], {}
            )
            for position, arrays in (replaced or {}).items():
                outputs = model.graph.node[position].output
                outputs[:] = [f"{name} as computed" if name in arrays else name for name in outputs]
                model.graph.node.extend(
                    helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array))
                    for name, array in arrays.items()
                )
            if computed:
                session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
                values |= zip(computed, session.run(computed, dict(inputs)), strict=True)
        except Exception:
            if self.has_real_inputs:
                raise
            # A model that is only loaded or converted needs no real values, and onnxruntime may be unable to give any.
            values |= {name: _made_up(self.types[name]) for name in computed}
        return values

    def model_of(self, steps: list[int], inputs: list[Any], outputs: list[Any], constants: Values) -> Any:
        read = dict.fromkeys(name for position in steps for name in self.steps[position].inputs)
        weights = [self.weights[name] for name in read if name in self.weights]
        weights += [numpy_helper.from_array(value, name) for name, value in constants.items()]
        graph = helper.make_graph(
            [self.steps[position].original for position in steps], "cut", inputs, outputs, weights
        )
        model = self.proto
        return onnx.ModelProto(
            ir_version=max(model.ir_version, 4), opset_import=model.opset_import, functions=model.functions, graph=graph
        )

    def build(self, plan: Plan) -> Cut:
        return _OnnxCut(self, plan)


class _OnnxCut(Cut):
    def __init__(self, source: OnnxGraph, plan: Plan) -> None:
        self._source = source
        self.form = source.form
        self._outputs = plan.outputs
        computed = [name for name in plan.constants if name not in source.weights]
        values = source.values([*plan.inputs, *computed], source.inputs)
        self.inputs = self.run_inputs = {name: values[name] for name in plan.inputs}
        inputs = [
            source.declared.get(name) or _declaration(name, values[name], source.types.get(name))
            for name in plan.inputs
        ]
        outputs = [
            source.types.get(name) or onnx.ValueInfoProto(name=name) for name in plan.outputs if name not in plan.inputs
        ]
        self._proto = source.model_of(plan.steps, inputs, outputs, {name: values[name] for name in computed})
        graph = self._proto.graph
        inner = {name for node in graph.node for name in node.output}.difference(plan.outputs)
        graph.value_info.extend(each for each in source.proto.graph.value_info if each.name in inner)
        for output in graph.output if plan.uses_outputs else ():
            graph.node.append(helper.make_node("Mul", [output.name] * 2, [f"{output.name}_output"]))
            output.name += "_output"
        for declared in inputs:
            if declared.name in plan.outputs:
                graph.node.append(helper.make_node("Identity", [declared.name], [f"{declared.name}_output"]))
                graph.output.add(name=f"{declared.name}_output", type=declared.type)

    def model(self) -> Any:
        if self._source.form == "path":
            onnx.save(self._proto, "cut.onnx")  # A trial runs in a temporary folder.
            return "cut.onnx"
        return self._proto.SerializeToString() if self._source.form == "bytes" else self._proto

    def own_outputs(self, inputs: Any) -> Sequence[Any]:
        values = self._source.values(self._outputs, self._source.inputs)
        return [values[name] for name in self._outputs]

    def recipe(self) -> Recipe | None:
        shapes = {name: value.shape for name, value in self.inputs.items()} if self._source.has_real_inputs else {}
        return onnx_recipe(self._proto, [node for node in self._proto.graph.node if node.op_type != "Constant"], shapes)


def _gives_sequence(node: Any) -> bool:
    return node.op_type in ("SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert", "SplitToSequence")


def _declaration(name: str, value: Any, known: Any) -> Any:
    """An input for an inner value. A dimension that is dynamic in the model stays dynamic."""
    dimensions = list(known.type.tensor_type.shape.dim) if known is not None else []
    shape: list[Any] = list(value.shape)
    if len(dimensions) == len(shape):
        shape = [
            size if each.dim_value == size else each.dim_param or None
            for size, each in zip(shape, dimensions, strict=True)
        ]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)


def _made_up(declared: Any) -> Any:
    tensor = declared.type.tensor_type
    shape = [each.dim_value if each.HasField("dim_value") else _UNKNOWN_SIZE for each in tensor.shape.dim]
    return np.ones(shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type or onnx.TensorProto.FLOAT))


def _with_data(tensor: Any) -> Any:
    """A weight whose data was dropped, or whose file is gone, gets ones, or zeros if it may be an index."""
    has_data = any(field.name.endswith("_data") and field.name != "external_data" for field, _ in tensor.ListFields())
    if has_data or not math.prod(tensor.dims):
        return tensor
    dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
    return numpy_helper.from_array(np.full(tensor.dims, dtype.kind != "i", dtype), tensor.name)
