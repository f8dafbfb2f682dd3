"""Cuts failed nodes out of an ONNX model, for `otel-diag repro`. No weights and no metadata go along."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from .._base.guard import reraise_signal_exception
from .._journal.recipes import Recipe, Tensor, without_path
from .onnx_graph import graphs_in, typed_values

# A constant of this many elements is a shape, some axes or the like. A larger one may be a weight.
_MAX_ELEMENTS = 16
# Only these take floats as settings. For any other op, even a few floats may have been learnt.
_OPS_WITH_FLOAT_SETTINGS = ("Resize", "Upsample", "Clip", "Pow", "Range", "Pad", "Dropout")
_UNKNOWN_SIZE = 2


def onnx_recipe(proto: Any, nodes: Sequence[Any], fed_shapes: Mapping[str, Any]) -> Recipe | None:
    """None if a node holds graphs or weights of its own, or if the types of its inputs are not known."""
    try:
        if all(_is_small(attribute) for node in nodes for attribute in node.attribute):
            return _cut_out(proto, nodes, fed_shapes)
    except Exception:  # The model is faulty, after all.
        reraise_signal_exception()
    return None


def _is_small(attribute: Any) -> bool:
    has_parts = attribute.HasField("g") or attribute.graphs or attribute.tensors or attribute.HasField("sparse_tensor")
    sizes = (len(attribute.floats), len(attribute.ints), len(attribute.strings), math.prod(attribute.t.dims))
    return not has_parts and max(sizes) <= _MAX_ELEMENTS


def _cut_out(proto: Any, nodes: Sequence[Any], fed_shapes: Mapping[str, Any]) -> Recipe:
    import onnx
    from onnx import helper

    typed = _types_for(proto, fed_shapes)
    constants = _constants(proto)
    given = [name for node in nodes for name in node.output if name]
    readers = {name: node for node in nodes for name in node.input if name}
    graph = helper.make_graph([], "repro", [], [])
    tensors = []
    for name, node in readers.items():
        if name in constants and _is_setting(constants[name], node):
            graph.initializer.append(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(constants[name]), name))
        elif name not in given:
            element_type, sizes = _type_and_sizes(constants.get(name) or typed[name])
            dtype = helper.tensor_dtype_to_np_dtype(element_type).name
            tensors.append(Tensor(name, sizes, dtype, is_weight=name in constants))
            if name not in constants:
                # A size that is left open lets the failure come at the run, as it did, and not at loading.
                shape = [None] * len(sizes) if fed_shapes else _declared_sizes(typed[name])
                graph.input.append(helper.make_tensor_value_info(name, element_type, shape))

    for node in nodes:
        copy = graph.node.add(
            op_type=node.op_type, input=node.input, output=node.output, name=node.name, domain=node.domain
        )
        copy.attribute.extend(node.attribute)
        for attribute in copy.attribute:
            _remove_private_parts(attribute, node)
    model_outputs = {each.name for each in proto.graph.output}
    for name in (each for each in given if each not in readers or each in model_outputs):
        # The checker insists on a type and a rank, before it comes to the node.
        element_type, sizes = _type_and_sizes(typed[name]) if name in typed else (0, [])
        graph.output.append(
            helper.make_tensor_value_info(name, element_type, [None] * len(sizes))
            if element_type
            else onnx.ValueInfoProto(name=name)
        )
    small = onnx.ModelProto(ir_version=max(proto.ir_version, 4), opset_import=proto.opset_import, graph=graph)
    return Recipe(model=small.SerializeToString(), inputs=tensors)


def _declared_sizes(value: Any) -> list[int | None]:
    return [each.dim_value if each.HasField("dim_value") else None for each in value.type.tensor_type.shape.dim]


def _remove_private_parts(attribute: Any, node: Any) -> None:
    """Some ops keep what they have learnt in their attributes, as those of scikit-learn's models do."""
    import onnx

    attribute.ClearField("doc_string")
    if node.op_type not in _OPS_WITH_FLOAT_SETTINGS:
        attribute.floats[:] = [1.0] * len(attribute.floats)
    if attribute.HasField("t") and not _is_setting(attribute.t, node):
        ones = onnx.numpy_helper.to_array(attribute.t).copy()
        ones.fill(1)
        attribute.t.CopyFrom(onnx.numpy_helper.from_array(ones))
    if attribute.HasField("s"):
        attribute.s = without_path(attribute.s.decode(errors="replace")).encode()
    attribute.strings[:] = [without_path(each.decode(errors="replace")).encode() for each in attribute.strings]


def _types_for(proto: Any, fed_shapes: Mapping[str, Any]) -> dict[str, Any]:
    """The type and shape of each value, with the sizes that a run was fed if there was one."""
    import onnx

    fed = onnx.ModelProto()
    fed.CopyFrom(proto)
    for value in fed.graph.input:
        if value.name in fed_shapes:
            value.CopyFrom(
                onnx.helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, fed_shapes[value.name])
            )
    if fed_shapes:
        for value in (*fed.graph.value_info, *fed.graph.output):
            value.type.tensor_type.ClearField("shape")
    try:
        inferred = typed_values(onnx.shape_inference.infer_shapes(fed, data_prop=True))
    except onnx.shape_inference.InferenceError:
        return typed_values(proto)
    # Where inference has lost even the rank, the file's own shape says more.
    with_rank = {
        name: each
        for name, each in inferred.items()
        if hasattr(each, "dims") or each.type.tensor_type.HasField("shape")
    }
    return inferred | typed_values(proto) | with_rank


def _constants(proto: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for graph in graphs_in(proto.graph):
        found |= {tensor.name: tensor for tensor in graph.initializer}
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute and (tensor := _tensor_in(node.attribute[0])):
                found[node.output[0]] = tensor
    return found


def _tensor_in(attribute: Any) -> Any:
    """A Constant's value as a TensorProto, or None if it is text or sparse."""
    import numpy
    import onnx

    dtype = {"value_int": "int64", "value_float": "float32"}.get(attribute.name.removesuffix("s"))
    if dtype is None:
        return attribute.t if attribute.HasField("t") else None
    return onnx.numpy_helper.from_array(numpy.array(onnx.helper.get_attribute_value(attribute), dtype))


def _is_setting(tensor: Any, node: Any) -> bool:
    """A 0 or a 1 has not been learnt either, and an optimiser may look for one."""
    import onnx

    if math.prod(tensor.dims) > _MAX_ELEMENTS or tensor.data_location == tensor.EXTERNAL:
        return False
    may_be_setting = tensor.data_type in (tensor.INT64, tensor.BOOL) or node.op_type in _OPS_WITH_FLOAT_SETTINGS
    return may_be_setting or set(onnx.numpy_helper.to_array(tensor).flat) <= {0, 1}


def _type_and_sizes(value: Any) -> tuple[int, list[int]]:
    """Of a TensorProto or a ValueInfoProto."""
    if hasattr(value, "dims"):
        return value.data_type, list(value.dims)
    tensor = value.type.tensor_type
    return tensor.elem_type, [
        each.dim_value if each.HasField("dim_value") else _UNKNOWN_SIZE for each in tensor.shape.dim
    ]
