"""Reads ONNX graphs, as protos or in `onnx_ir`: their nodes, their types, and the lines in their metadata."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from .._base.guard import reraise_signal_exception
from .._codec import replace
from .._source.locations import frames_in, location_of
from .._source.origin import Origin, origin_in
from .._values.static import derives_from
from .._values.tensors import describer_for

_STACK_TRACE = "pkg.torch.onnx.stack_trace"
_NAMESPACE = "namespace"
_PRINTED_LINE = re.compile(r'File "([^"]+)", line (\d+).*\n +(?!File ")(.*)')
_MAX_KEPT_ELEMENTS = 1024
_DATA_FIELDS = ("raw_data", "float_data", "double_data", "int32_data", "int64_data", "uint64_data", "string_data")


def graphs_in(graph: Any) -> Iterator[Any]:
    """A GraphProto, and the bodies of its branches and loops."""
    yield graph
    for attribute in (each for node in graph.node for each in node.attribute):
        for subgraph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield from graphs_in(subgraph)


def inner_nodes(node: Any) -> Iterator[Any]:
    """The nodes of a node's branches or of its loop."""
    for attribute in node.attribute:
        for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield from graph.node


def inputs_of(node: Any) -> Iterator[str]:
    """The names that a node reads, also from inside its branches and loops."""
    yield from filter(None, node.input)
    for inner in inner_nodes(node):
        yield from inputs_of(inner)


def graph_digest(proto: Any) -> str:
    """A hash of a model without the values of its weights, which `onnx.save` may move into or out of the file."""
    graph = proto.graph
    digest = hashlib.sha256(repr([(each.name, each.data_type, *each.dims) for each in graph.initializer]).encode())
    for value in (*graph.input, *graph.output):
        digest.update(value.SerializeToString())
    for node in graph.node:
        may_hold_weights = node.op_type in ("Constant", "If", "Loop", "Scan")
        digest.update(
            repr((node.name, *node.input, *node.output)).encode() if may_hold_weights else node.SerializeToString()
        )
    return digest.hexdigest()


def origin_in_metadata(metadata: Mapping[str, str]) -> Origin:
    """The line in the stack that torch's exporter leaves on each node, with the text that the line had then."""
    stack = metadata.get(_STACK_TRACE, "")
    # The namespace has `path: class` for each module, and last the FX node's name and op.
    modules = [part.partition(": ")[0] for part in metadata.get(_NAMESPACE, "").split("/")[:-1]]
    module = modules[-1] if modules and not modules[-1].startswith("_empty_nn_module") else None
    origin = origin_in(frames_in(stack), module or None)
    texts = {location_of((file, int(line), "")): text.strip() for file, line, text in _PRINTED_LINE.findall(stack)}
    source_text = texts.get(origin.source or "", origin.source_text)
    return replace(origin, source_text=source_text, caller_text=texts.get(origin.caller or ""))


def fx_node_in_metadata(metadata: Mapping[str, str]) -> tuple[str, str]:
    """The name and the stack of the FX node from which an ONNX node was lowered."""
    return metadata.get(_NAMESPACE, "").rpartition("/")[2].partition(": ")[0], metadata.get(_STACK_TRACE, "")


def is_ir_node(value: object) -> bool:
    return derives_from(type(value), "onnx_ir", "Node") or derives_from(type(value), "onnx_ir._core", "Node")


def describe_value(value: Any) -> str:
    describe = describer_for(type(value))
    return describe(value) if describe else str(value.name)


class ValueTypes:
    """The shapes and dtypes of a model's values. Shapes are inferred only once a value turns out to lack its own."""

    def __init__(self, proto: Any) -> None:
        self._proto = proto
        self._known = _described_values(proto)
        self._has_inferred = False

    def of(self, names: Collection[str]) -> dict[str, str]:
        """Describes those of the values that have a type, each with its name."""
        if not self._has_inferred and not all(name in self._known for name in names if name):
            self._known = _described_values(with_inferred_shapes(self._proto)) | self._known
            self._has_inferred = True
        return {name: self._known[name] for name in names if name in self._known}

    def of_inputs(self, node: Any) -> list[str]:
        types = self.of(node.input)
        return [types.get(name, name) for name in node.input if name]


def _described_values(proto: Any) -> dict[str, str]:
    """Only text is kept, since any part of an inferred model would keep its copy of the weights alive."""
    return {name: describe_value(value) for name, value in typed_values(proto).items()}


def typed_values(proto: Any) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for graph in graphs_in(proto.graph):
        infos = (*graph.input, *graph.output, *graph.value_info)
        values |= {info.name: info for info in infos if info.type.tensor_type.elem_type}
        values |= {tensor.name: tensor for tensor in graph.initializer}
    return values


def with_inferred_shapes(proto: Any) -> Any:
    import onnx

    try:
        return onnx.shape_inference.infer_shapes(proto)
    except Exception:
        reraise_signal_exception()
        return proto  # A faulty model may have no shapes to infer.


def drop_weights(proto: Any) -> Any:
    """Empties a model's large tensors, and returns a copy, since protobuf frees a message's memory only as a whole."""
    for graph in graphs_in(proto.graph):
        constants = (attribute.t for node in graph.node for attribute in node.attribute if attribute.HasField("t"))
        for tensor in (*graph.initializer, *constants):
            if math.prod(tensor.dims) > _MAX_KEPT_ELEMENTS:
                for field in _DATA_FIELDS:
                    tensor.ClearField(field)
    return type(proto).FromString(proto.SerializeToString())


def shortened_names(name: str) -> list[str]:
    """The names from which a tool may have made this one, longest first, as `relu` for `relu_nchwc` or `fused relu`."""
    name = name.removeprefix("fused ")
    return [name[: cut.start()] for cut in re.finditer(r"[_/ ](?!\d)|$", name) if cut.start()][::-1]
