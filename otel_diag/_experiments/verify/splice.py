"""Runs the first of two ONNX models with some of its nodes taken from the second.

That is the trial for a step which cannot be repeated on a part of the model, such as a quantiser's.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import uses_external_data

from ..._conversion.onnx_model import OnnxModel
from ..._graph.cuts import CuttableGraph, Step
from ..._graph.node import Node
from ..._graph.onnx_graph import graphs_in, inputs_of, with_inferred_shapes
from .measure import Array
from .onnx_files import OnnxFile, session_of, tensors_in
from .pairing import QUANTIZED_SUFFIX, Flow, Pairing, scale_and_zero_point

_SECOND = "second "
_OWN = " as computed"
_ONLY_STORING = ("Cast", "Constant", "DequantizeLinear", "Identity", "QuantizeLinear")
_VIEWS = ("Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_FLOAT16_TO_FLOAT32_LIMIT = np.array(2.0**112, np.float32)  # It takes the largest float16 to the largest float32.
_MAX_STEPS_IN_A_SESSION = 2048
_MAX_STEPS_AT_ONCE = 512
_RUNS_FOR_ALL_STEPS = 8


class _Side:
    """One model. Its large weights are read for each run, so that only those in use take memory."""

    def __init__(self, file: OnnxFile, opset: int) -> None:
        self.file = file
        self.weights = {
            name: each for name, each in file.weights.items() if uses_external_data(each) and _has_numpy_type(each)
        }
        declared = [
            helper.make_tensor_value_info(name, each.data_type, each.dims) for name, each in self.weights.items()
        ]
        inline = [each for name, each in file.weights.items() if name not in self.weights]
        graph = helper.make_graph(file.graph.node, "side", [*file.inputs, *declared], file.graph.output, inline)
        self.proto = helper.make_model(graph, opset_imports=file.proto.opset_import, functions=file.proto.functions)
        self.proto.ir_version = max(file.proto.ir_version, 4)
        for tensor in filter(uses_external_data, tensors_in(self.proto.graph)):
            tensor.raw_data = file.read(tensor).tobytes()
            tensor.data_location = TensorProto.DEFAULT
        if _opset_of(self.proto) != opset:
            self.proto = onnx.version_converter.convert_version(self.proto, opset)
        self.constants = {each.name: each for each in self.proto.graph.initializer}
        self.flow = Flow(self.proto.graph, [each.name for each in file.inputs], self._types(file))

    def weight(self, name: str) -> Array:
        tensor = self.weights[name]
        return self.file.read(tensor).view(helper.tensor_dtype_to_np_dtype(tensor.data_type)).reshape(tensor.dims)

    def _types(self, file: OnnxFile) -> dict[str, int]:
        """Only onnxruntime knows the types of its own ops' results."""
        graph = self.proto.graph
        inner = [name for node in graph.node for name in node.output if name and name not in file.outputs]
        inferred = {
            name: each.type.tensor_type.elem_type for name, each in _declarations(with_inferred_shapes(self.proto))
        }
        if all(inferred.get(name) for name in (*inner, *file.outputs)):
            return inferred
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        session = session_of(self.proto.SerializeToString(), is_optimized=False)
        names = {f"tensor({name.lower()})": number for name, number in TensorProto.DataType.items()}
        return {
            each.name: names[each.type]
            for each in (*session.get_inputs(), *session.get_outputs())
            if each.type in names
        }


class Splice(CuttableGraph):
    """A step is a node of the first model that has a counterpart, with any nodes before it that have none.

    `inputs` and `outputs` have the second model's names by the first's. `feeds` are for the first.
    """

    def __init__(
        self,
        files: Sequence[OnnxFile],
        inputs: Mapping[str, str],
        outputs: Mapping[str, str],
        feeds: Mapping[str, Array],
    ) -> None:
        opset = max(_opset_of(each.proto) for each in files)
        self._first, self._second = first, second = [_Side(each, opset) for each in files]
        self.described = OnnxModel(files[0].proto, files[0].path)
        self._positions = {name: at for at, node in enumerate(files[0].graph.node) for name in node.output}
        self._names = Pairing.of(first.flow, second.flow, inputs, outputs).names
        self._firsts_names = {other: name for name, other in self._names.items()}
        self._overflowing: set[str] = set()  # These are known once `side_by_side` has run.
        self.inputs = dict(feeds)
        self.outputs = [name for name in outputs if name in self._names]
        self.tensors = {*self._names, *feeds}
        self.steps = []
        for position, node in enumerate(first.flow.nodes):
            if paired := [name for name in node.output if name in self._names]:
                read = first.flow.behind(position, self.tensors)[1]
                for name in paired:
                    seconds = second.flow.behind(second.flow.producers[self._names[name]], self._firsts_names)[1]
                    read |= {self._firsts_names[each] for each in seconds}
                self.steps.append(Step(position, sorted(read), paired, is_view=node.op_type in _VIEWS))

    def describe(self, position: int) -> list[Node]:
        """The node to lead with comes first: one whose op the second model lacks here, or else the last."""
        first, second = self._first.flow, self._second.flow
        step = self.steps[position]
        nodes = [first.nodes[each] for each in first.behind(step.original, self.tensors)[0][::-1]]
        others = second.behind(second.producers[self._names[step.outputs[0]]], self._firsts_names)[0]
        ops = [second.nodes[each].op_type for each in others]
        nodes = [each for each in nodes if each.op_type not in (*_ONLY_STORING, *_VIEWS)] or nodes[:1]
        if "QuantizeLinear" in ops or any(each.startswith("Q") for each in ops):
            nodes.sort(key=lambda each: not any(each.op_type in op for op in ops))
        elif vanished := [each for each in nodes if each.op_type not in ops]:
            nodes = vanished
        remark = f"the converted model has {', '.join(list(dict.fromkeys(ops))[:6])} in its place"
        remarks = [] if ops == [each.op_type for each in nodes] else [remark]
        if not self._overflowing.isdisjoint(step.outputs):
            remarks = ["its result overflows float16, whose largest value is 65,504"]
        positions = [self._positions[each.output[0]] for each in nodes if each.output[0] in self._positions]
        described = [self.described.describe(self.described.nodes[each], each) for each in positions]
        return [
            each._replace(
                remarks=[*remarks, *each.remarks], surroundings=partial(self.described.surroundings, position)
            )
            for position, each in zip(positions, described, strict=True)
        ]

    def spliced_outputs(self, chosen: Collection[int]) -> dict[str, Array]:
        """The outputs, when the second model computes the chosen steps."""
        seconds: set[str] = set()
        for step in (self.steps[position] for position in sorted(chosen)):
            # A node is not to blame for an input that the second model's dtype cannot hold.
            if all(name in seconds or name not in self._overflowing for name in step.inputs):
                seconds.update(step.outputs)
        values = dict(self.inputs)
        for names, needed in self._windows(_MAX_STEPS_IN_A_SESSION):
            values |= self._run({name: name for name in names if name in needed}, values, seconds)
            values = {name: values[name] for name in needed if name in values}
        return {name: values[name] for name in self.outputs}

    def _windows(self, count: int) -> Iterator[tuple[dict[str, int], set[str]]]:
        """The results of each few steps with their positions, and the values that are still needed after those steps.

        Only those are in memory at once, and the time that onnxruntime takes grows faster than a session's nodes.
        """
        last_reader = {name: position for position, step in enumerate(self.steps) for name in step.inputs}
        last_reader |= dict.fromkeys(self.outputs, len(self.steps))
        needed = set(self.inputs)
        for start in range(0, len(self.steps), count):
            end = min(start + count, len(self.steps))
            names = {name: position for position in range(start, end) for name in self.steps[position].outputs}
            needed = {name for name in (*needed, *names) if last_reader.get(name, -1) >= end}
            yield names, needed

    def side_by_side(self) -> Iterator[tuple[int, Array, Array]]:
        """Each step's result in both models, from the same inputs."""
        values = dict(self.inputs)
        for names, needed in self._windows(min(max(len(self.steps) // _RUNS_FOR_ALL_STEPS, 1), _MAX_STEPS_AT_ONCE)):
            values |= self._run({name: name for name in names}, values, ())
            halves = (name for name in names if self._second.flow.types[self._names[name]] == TensorProto.FLOAT16)
            self._overflowing.update(name for name in halves if _exceeds_float16(values[name]))
            try:
                actual = self._run({name: name + _OWN + _OWN for name in names}, values, ())
            except Exception:
                actual = {}  # A pair has different shapes.
            yield from ((names[name], values[name], actual[name]) for name in actual)
            values = {name: values[name] for name in needed}

    def _run(self, wanted: Mapping[str, str], given: Mapping[str, Array], seconds: Collection[str]) -> dict[str, Array]:
        """`wanted` has the values by the keys of the result. The second model computes those in `seconds`."""
        if not wanted:
            return {}
        nodes: dict[str, Any] = {}
        feeds: dict[str, Array] = {}
        constants = []
        pending, seen = list(wanted.values()), set(wanted.values())
        for name in pending:
            side, own = (self._second, name[len(_SECOND) :]) if name.startswith(_SECOND) else (self._first, name)
            if name in given:
                feeds[name] = given[name]
            elif own in side.weights:
                feeds[name] = side.weight(own)
            elif own in side.constants:
                constants.append(TensorProto.FromString(side.constants[own].SerializeToString()))
                constants[-1].name = name
            elif node := self._producer_of(name, side, own, seconds):
                nodes[node.output[0]] = node
                nodes |= self._overflow_of(node)
                read = [each for each in inputs_of(node) if each not in seen]
                seen.update(read)
                pending += read
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
            for name, each in feeds.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in wanted.values()]
        protos = self._first.proto, self._second.proto
        model = onnx.ModelProto(
            graph=helper.make_graph(list(nodes.values())[::-1], "splice", declared, outputs, constants),
            ir_version=max(each.ir_version for each in protos),
            opset_import={each.domain: each for proto in protos for each in proto.opset_import}.values(),
            functions={(each.domain, each.name): each for proto in protos for each in proto.functions}.values(),
        )
        results = session_of(model.SerializeToString(), is_optimized=False).run(list(wanted.values()), feeds)
        return dict(zip(wanted, results, strict=True))

    def _producer_of(self, name: str, side: _Side, own: str, seconds: Collection[str]) -> Any:
        """A paired value that the models store in different ways is computed under a name of its own, and converted."""
        if side is self._second and own in self._firsts_names:
            return self._converted(self._firsts_names[own], name, own, is_for_second=True)
        if name in seconds and self._is_stored_alike(self._names[name]):
            side, own = self._second, self._names[name]
        elif name.endswith(_OWN + _OWN) or name in seconds:
            other = self._names[name.removesuffix(_OWN + _OWN)]
            return self._converted(_SECOND + other + _OWN, name, other, is_for_second=False)
        position = side.flow.producers.get(own.removesuffix(_OWN))
        if position is None:
            return None  # It is a value inside a branch.
        node = onnx.NodeProto.FromString(side.flow.nodes[position].SerializeToString())
        node.name = ""
        if side is self._second:
            inputs, outputs = list(node.input), list(node.output)
            _rename(node)
            for number, each in enumerate(inputs):
                node.input[number] = self._firsts_names[each] if self._is_stored_alike(each) else node.input[number]
            for number, each in enumerate(outputs):
                is_direct = self._is_stored_alike(each) and self._firsts_names[each] in seconds
                node.output[number] = (
                    self._firsts_names[each] if is_direct else node.output[number] + _OWN * (each in self._firsts_names)
                )
        return node

    def _is_stored_alike(self, other: str) -> bool:
        return other in self._firsts_names and self._first.flow.types.get(
            self._firsts_names[other]
        ) == self._second.flow.types.get(other)

    def _overflow_of(self, cast: Any) -> dict[str, Any]:
        """On a CPU, onnxruntime may skip a cast to float16 and back. These nodes make a value overflow all the same."""
        source = cast.input[0].removeprefix(_SECOND).removesuffix(_OWN) if cast.input else ""
        is_to_first = (
            cast.op_type == "Cast" and cast.input[0].endswith(_OWN) and cast.attribute[0].i == TensorProto.FLOAT
        )
        if not is_to_first or self._second.flow.types[source] != TensorProto.FLOAT16:
            return {}
        result, (wide, factor, large) = (
            cast.output[0],
            (f"{cast.output[0]} {each}" for each in ("wide", "factor", "large")),
        )
        cast.output[0] = wide
        return {
            wide: cast,
            factor: helper.make_node(
                "Constant", [], [factor], value=numpy_helper.from_array(_FLOAT16_TO_FLOAT32_LIMIT)
            ),
            large: helper.make_node("Mul", [wide, factor], [large]),
            result: helper.make_node("Div", [large, factor], [result]),
        }

    def _converted(self, source: str, result: str, other: str, *, is_for_second: bool) -> Any:
        """The node that takes a value from the one model's storage to the other's."""
        first_type, second_type = self._first.flow.types[self._firsts_names[other]], self._second.flow.types[other]
        if first_type != second_type and other.endswith(QUANTIZED_SUFFIX):
            op = "QuantizeLinear" if is_for_second else "DequantizeLinear"
            return helper.make_node(op, [source, *(_SECOND + each for each in scale_and_zero_point(other))], [result])
        return helper.make_node("Cast", [source], [result], to=second_type if is_for_second else first_type)


def _declarations(proto: Any) -> Iterator[tuple[str, Any]]:
    return ((each.name, each) for each in (*proto.graph.input, *proto.graph.value_info, *proto.graph.output))


def _exceeds_float16(value: Array) -> bool:
    return bool((np.isfinite(value) & (np.abs(value) > np.finfo(np.float16).max)).any())


def _has_numpy_type(tensor: Any) -> bool:
    dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
    return dtype.kind in "fiub" and dtype.isbuiltin == 1


def _opset_of(proto: Any) -> int:
    return max((each.version for each in proto.opset_import if each.domain in ("", "ai.onnx")), default=1)


def _rename(node: Any) -> None:
    """Gives a node of the second model, and all that is in its branches, names that the first does not have."""
    graphs = [graph for each in node.attribute if each.HasField("g") for graph in graphs_in(each.g)]
    for each in (node, *(inner for graph in graphs for inner in graph.node)):
        for names in (each.input, each.output):
            names[:] = [name and _SECOND + name for name in names]
    for value in (
        each
        for graph in graphs
        for part in (graph.input, graph.output, graph.value_info, graph.initializer)
        for each in part
    ):
        value.name = _SECOND + value.name
