"""Cuts a failed node out of an ONNX model, for `otel-diag repro`. Weights become inputs, and no metadata goes along."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from .._base.guard import reraise_signal_exception
from .._journal.recipes import Action, Argument, Recipe, Tensor, without_path
from .onnx_graph import graphs_in, typed_values

# A constant of this many elements is a shape, some axes or the like. A larger one may be a weight.
_MAX_ELEMENTS = 16
# Only these take floats as settings. For any other op, even a few floats may have been learnt.
_OPS_WITH_FLOAT_SETTINGS = ("Resize", "Upsample", "Clip", "Pow", "Range", "Pad", "Dropout")
_UNKNOWN_SIZE = 2


def onnx_recipe(proto: Any, node: Any, action: Action, fed_shapes: Mapping[str, Any]) -> Recipe | None:
    """None for a node that holds graphs or weights of its own, or whose inputs' types are not known."""
    try:
        if all(map(_is_small, node.attribute)):
            return _cut_out(proto, node, action, fed_shapes)
    except Exception:  # The model is faulty, after all.
        reraise_signal_exception()
    return None


def _is_small(attribute: Any) -> bool:
    has_parts = attribute.HasField("g") or attribute.graphs or attribute.tensors or attribute.HasField("sparse_tensor")
    sizes = (len(attribute.floats), len(attribute.ints), len(attribute.strings), math.prod(attribute.t.dims))
    return not has_parts and max(sizes) <= _MAX_ELEMENTS


def _cut_out(proto: Any, node: Any, action: Action, fed_shapes: Mapping[str, Any]) -> Recipe:
    import onnx
    from onnx import helper

    typed = _types_for(proto, fed_shapes)
    constants = _constants(proto)
    kept = []
    inputs = []
    tensors: list[Argument] = []
    for name in dict.fromkeys(filter(None, node.input)):
        if name in constants and _is_setting(constants[name], node):
            kept.append(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(constants[name]), name))
            continue
        element_type, sizes = _type_and_sizes(constants.get(name) or typed[name])
        # A size that is left open lets the failure come at the run, as it did, and not when the model is loaded.
        inputs.append(helper.make_tensor_value_info(name, element_type, None if fed_shapes else sizes))
        tensors.append(Tensor(name, sizes, helper.tensor_dtype_to_np_dtype(element_type).name))

    alone = helper.make_node(node.op_type, node.input, node.output, node.name, domain=node.domain)
    alone.attribute.extend(node.attribute)
    for attribute in alone.attribute:
        _remove_private_parts(attribute, node)
    outputs = [_declared_output(name, typed, inputs, action) for name in filter(None, node.output)]
    graph = helper.make_graph([alone], "repro", inputs, outputs, kept)
    small = onnx.ModelProto(ir_version=max(proto.ir_version, 4), opset_import=proto.opset_import, graph=graph)
    return Recipe(action, tensors, model=small.SerializeToString())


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
    may_be_setting = tensor.data_type in (tensor.INT64, tensor.BOOL) or node.op_type in _OPS_WITH_FLOAT_SETTINGS
    return may_be_setting and math.prod(tensor.dims) <= _MAX_ELEMENTS and tensor.data_location != tensor.EXTERNAL


def _type_and_sizes(value: Any) -> tuple[int, list[int]]:
    """Of a TensorProto or a ValueInfoProto."""
    if hasattr(value, "dims"):
        return value.data_type, list(value.dims)
    tensor = value.type.tensor_type
    return tensor.elem_type, [
        each.dim_value if each.HasField("dim_value") else _UNKNOWN_SIZE for each in tensor.shape.dim
    ]


def _declared_output(name: str, typed: Mapping[str, Any], inputs: list[Any], action: Action) -> Any:
    import onnx

    if name in typed:
        element_type, sizes = _type_and_sizes(typed[name])
    elif action == "check":  # The checker insists on a type, before it comes to the node.
        element_type, sizes = _type_and_sizes(inputs[0])
    else:
        return onnx.ValueInfoProto(name=name)
    return onnx.helper.make_tensor_value_info(name, element_type, sizes if action == "check" else None)
