"""Runs an ONNX model in onnxruntime as it is written, and gives or replaces any of its inner values."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Any

import onnx
from onnx import helper, numpy_helper

from ..._base.memory_usage import available_memory
from .difference import Array
from .results import CannotCompare

# Larger weights are fed like inputs. So they are never copied, and no model meets protobuf's limit of 2 GiB.
MAX_INLINE_WEIGHT_SIZE = 1024
_NUMPY_TYPES = "float double float16 bool int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()  # noqa: SIM905
_READABLE_TYPES = {f"tensor({name})" for name in _NUMPY_TYPES}
_ONLY_FATAL_MESSAGES = 4
# Both sides' values are held at once, and a measurement needs room too.
_COPIES_OF_VALUES = 3
_OWN_SUFFIX = " as computed"
_MAX_REASON_LENGTH = 400


class TooLarge(CannotCompare):
    """The values of all nodes would not fit into the memory. The outputs alone may."""


def is_readable(array: Array) -> bool:
    """Whether onnxruntime takes and gives arrays of this dtype. It does not for bfloat16, or for 8 bits and fewer."""
    return array.dtype.kind in "fiub" and array.dtype.isbuiltin == 1


class Runnable:
    """A ModelProto, whose large weights are kept apart as arrays. It takes the proto over."""

    def __init__(self, proto: Any, weights: Mapping[str, Array] | None = None) -> None:
        self.proto = proto
        self.graph = proto.graph
        self.weights = dict(weights or {})
        for position, tensor in reversed(list(enumerate(self.graph.initializer))):
            if math.prod(tensor.dims) > MAX_INLINE_WEIGHT_SIZE and is_readable(array := numpy_helper.to_array(tensor)):
                self.weights[tensor.name] = array
                del self.graph.initializer[position]
        self.constants = {tensor.name: tensor for tensor in self.graph.initializer}
        stored = self.weights.keys() | self.constants.keys()
        self.inputs = [each for each in self.graph.input if each.name not in stored]
        self.outputs = [each.name for each in self.graph.output]
        self.producers = {
            name: position for position, node in enumerate(self.graph.node) for name in node.output if name
        }

    def run(
        self, inputs: Mapping[str, Array], wanted: Collection[str], replaced: Mapping[str, Array] | None = None
    ) -> dict[str, Array]:
        """The `wanted` values, as far as NumPy can hold them.

        A node whose value is `replaced` still computes its own, which is the one returned. Its consumers get the other.
        """
        replaced = replaced or {}
        feeds = {**self.weights, **inputs, **replaced}
        names = {name + _OWN_SUFFIX if name in replaced else name: name for name in wanted}
        model = self._variant(feeds, replaced)
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        session = _session(model)
        # The variant's inputs are the feeds, so none is missing. onnxruntime's check of that takes quadratic time.
        session._validate_input = lambda feed_names: None
        readable = [each.name for each in session.get_outputs() if each.type in _READABLE_TYPES]
        try:
            values = session.run(readable, feeds) if readable else []
        except Exception as error:
            raise CannotCompare(f"onnxruntime fails to run the model: {_reason(error)}") from None
        return {names[name]: value for name, value in zip(readable, values, strict=True)}

    def check_room_for_all_values(self, inputs: Mapping[str, Array]) -> None:
        available = available_memory()
        if available is None:
            return
        model = self._variant({**self.weights, **inputs}, {})
        try:
            described = onnx.shape_inference.infer_shapes(model, data_prop=True).graph.value_info
        except onnx.shape_inference.InferenceError:
            return  # onnxruntime is about to say what is wrong with it.
        needed = _COPIES_OF_VALUES * sum(map(_size_of, described))
        if needed > available:
            raise TooLarge(f"its values need about {needed >> 20:,} MiB, and {available >> 20:,} MiB are free")

    def reason_why_invalid(self, inputs: Mapping[str, Array]) -> str | None:
        """What onnx's checker says against its types and shapes. A missing kernel is no fault of the model's."""
        try:
            onnx.shape_inference.infer_shapes(
                self._variant({**self.weights, **inputs}, {}), check_type=True, strict_mode=True, data_prop=True
            )
        except onnx.shape_inference.InferenceError as error:
            return str(error).strip().partition("\n")[0]  # The nodes on further lines only lack the first one's result.
        return None

    def _variant(self, feeds: Mapping[str, Array], replaced: Collection[str]) -> Any:
        """A copy without outputs, whose inputs are the feeds."""
        model = onnx.ModelProto()
        model.CopyFrom(self.proto)
        graph = model.graph
        for declarations in (graph.input, graph.output, graph.value_info):
            del declarations[:]
        for name, array in feeds.items():
            element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
            graph.input.append(helper.make_tensor_value_info(name, element_type, array.shape))
        for name in replaced:
            outputs = graph.node[self.producers[name]].output
            outputs[list(outputs).index(name)] = name + _OWN_SUFFIX
        model.ir_version = max(model.ir_version, 4)  # Before that, each weight had to be declared as an input.
        return model


def dtype_of(value_info: Any) -> Any:
    return helper.tensor_dtype_to_np_dtype(value_info.type.tensor_type.elem_type)


def _size_of(value: Any) -> int:
    tensor = value.type.tensor_type
    if not tensor.elem_type:
        return 0
    elements = math.prod(dimension.dim_value or 1 for dimension in tensor.shape.dim)
    return int(elements * helper.tensor_dtype_to_np_dtype(tensor.elem_type).itemsize)


def _session(model: Any) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _ONLY_FATAL_MESSAGES
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise CannotCompare(f"onnxruntime cannot load the model: {_reason(error)}") from None


def _reason(error: Exception) -> str:
    return (
        " ".join(str(error).removeprefix("[ONNXRuntimeError] : ").split())[:_MAX_REASON_LENGTH] or type(error).__name__
    )
