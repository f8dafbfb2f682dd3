"""Reads an ONNX file without its weights, and runs it in onnxruntime."""

from __future__ import annotations

import gc
import math
import os
import re
import shutil
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any
from weakref import WeakSet

import numpy as np
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from ..._conversion.onnx_model import version_of
from ..._graph.onnx_graph import graphs_in
from ..._platform import system
from .onnx_outline import load_outline
from .results import APPROXIMATE, QUANTIZED, CannotCompare, coarsest

_QUANTIZED_OP = re.compile(r"(De|Dynamic)?[Qq]uantize|QLinear|QGemm|QAttention|.*(NBits|Bnb4|Integer|Quantized)")
_PRECISIONS = {TensorProto.FLOAT16: "float16", TensorProto.BFLOAT16: "bfloat16"}
ONLY_FATAL_MESSAGES = 4
_MEMORY_FOR_A_BYTE = 1.25  # onnxruntime holds the weights, and a packed copy of each while it loads.

_sessions: WeakSet[Any] = WeakSet()


class OnnxFile:
    """Making one raises CannotCompare if the file is no model, or would not fit into the memory."""

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            proto = load_outline(path)
        except OSError as error:
            raise CannotCompare(f"cannot read {path}: {error.strerror}") from None
        except (DecodeError, ValueError):
            proto = None
        if proto is None or not proto.graph.output or not proto.opset_import:
            raise CannotCompare(f"{path} is not an ONNX model")
        self.proto = proto
        self.graph = self.proto.graph
        self.weights = {each.name: each for each in self.graph.initializer}
        self.inputs = [each for each in self.graph.input if each.name not in self.weights]
        self.outputs = [each.name for each in self.graph.output]
        for data in self.data_files:
            if not os.path.isfile(data):
                raise CannotCompare(f"{path} keeps its weights in {data}, which is missing")
        check_room(path, int(sum(map(os.path.getsize, {os.path.abspath(path), *self.data_files})) * _MEMORY_FOR_A_BYTE))

    @cached_property
    def nodes(self) -> list[Any]:
        return [node for graph in (*graphs_in(self.graph), *self.proto.functions) for node in graph.node]

    @cached_property
    def data_files(self) -> set[str]:
        locations = {ExternalDataInfo(each).location for each in tensors_in(self.graph) if uses_external_data(each)}
        return {os.path.join(os.path.dirname(os.path.abspath(self.path)), each) for each in locations}

    def read(self, tensor: Any) -> Any:
        """The bytes of a weight that is external data."""
        place = ExternalDataInfo(tensor)
        path = os.path.join(os.path.dirname(os.path.abspath(self.path)), place.location)
        size = math.prod(tensor.dims) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        return np.fromfile(path, np.uint8, place.length or size, offset=place.offset or 0)

    def copy_into(self, folder: str) -> str:
        own_folder = os.path.dirname(os.path.abspath(self.path))
        for data in self.data_files - {os.path.abspath(self.path)}:
            relative = os.path.relpath(data, own_folder)
            if not relative.startswith(os.pardir):
                os.makedirs(os.path.dirname(os.path.join(folder, relative)), exist_ok=True)
                shutil.copyfile(data, os.path.join(folder, relative))
        return shutil.copy(self.path, folder)

    @cached_property
    def precision(self) -> str:
        """The coarsest that the model computes or stores anything in."""
        if any(_QUANTIZED_OP.match(node.op_type) for node in self.nodes):
            return QUANTIZED
        casts = (
            each.i for node in self.nodes if node.op_type == "Cast" for each in node.attribute if each.name == "to"
        )
        declared = {each.type.tensor_type.elem_type for each in (*self.inputs, *self.graph.output)}
        types = {*casts, *declared, *(each.data_type for each in tensors_in(self.graph))}
        if TensorProto.DOUBLE in types and TensorProto.FLOAT not in types and types.isdisjoint(_PRECISIONS):
            return "float64"
        return coarsest(*map(_PRECISIONS.get, types))

    def precision_beside(self, exact_functions: int) -> str:
        """An optimiser may trade exact functions for approximations, of which the original has only this many."""
        return coarsest(self.precision, APPROXIMATE if self.approximations > exact_functions else None)

    @cached_property
    def approximations(self) -> int:
        def is_approximate(node: Any) -> bool:
            is_declared = any(each.name == "approximate" and each.s != b"none" for each in node.attribute)
            return is_declared or node.op_type in ("FastGelu", "GemmFastGelu")

        return sum(map(is_approximate, self.nodes))

    def calibrated_ranges(self) -> dict[str, tuple[float, float]]:
        """The values that a statically quantised model can take for each input."""
        ranges = {}
        names = {each.name for each in self.inputs}
        for node in self.graph.node:
            if node.op_type == "QuantizeLinear" and node.input[0] in names and len(node.input) == 3:
                tensors: list[Any] = [self.weights.get(name) for name in node.input[1:]]
                if all(each and math.prod(each.dims) == 1 and not uses_external_data(each) for each in tensors):
                    scale, zero = (numpy_helper.to_array(each).ravel()[0] for each in tensors)
                    if zero.dtype.kind in "iu":
                        limits = np.iinfo(zero.dtype)
                        ranges[node.input[0]] = tuple(
                            (each - int(zero)) * float(scale) for each in (limits.min, limits.max)
                        )
        return ranges  # type: ignore[return-value]


def tensors_in(main_graph: Any) -> Iterator[Any]:
    for graph in graphs_in(main_graph):
        yield from graph.initializer
        yield from (each.t for node in graph.node for each in node.attribute if each.HasField("t"))


def onnx_file(path: str) -> OnnxFile:
    return _read_once(path, version_of(path))


@lru_cache(maxsize=3)
def _read_once(path: str, _version: object) -> OnnxFile:
    return OnnxFile(path)


def session_of(model: str | bytes, *, is_optimized: bool = True, disabled: Any = ()) -> Any:
    """A session with the defaults of a user's, on the CPU."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    if not is_optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = ONLY_FATAL_MESSAGES
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"], disabled_optimizers=set(disabled))
    # The native code names a missing input too, and this check takes quadratic time.
    session._validate_input = lambda feed_names: None
    _sessions.add(session)
    return session


def has_open_data() -> bool:
    """Whether a session may still have a file of weights mapped."""
    gc.collect()
    paths = {each._model_path for each in _sessions if each._model_path and os.path.exists(each._model_path)}
    return any(onnx_file(path).data_files - {os.path.abspath(path)} for path in paths)


def dtype_of(value_info: Any) -> Any:
    tensor = value_info.type.tensor_type
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type) if tensor.elem_type else None
    if dtype is None or dtype.kind not in "fiub" or dtype.isbuiltin != 1:
        raise CannotCompare(f"the input {value_info.name} is not a tensor of numbers that NumPy has")
    return dtype


def check_room(what: str, size: int) -> None:
    available = system.available_memory()
    if available is not None and size > available:
        raise CannotCompare(f"{what} needs about {size >> 20:,} MiB of memory, and {available >> 20:,} MiB are free")
