"""Loads the files that `otel-diag verify` is given, and makes inputs where there are none."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from ..._base.guard import reraise_signal_exception
from .difference import Array
from .results import CannotCompare
from .runtime import Runnable, dtype_of

# A dimension that the model leaves open gets one of these sizes.
_BATCH = 1
_LENGTH = 16
_IMAGE_SIDE = 64
_RANK_OF_IMAGES = 4


def load_model(path: str) -> Runnable:
    try:
        proto = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise CannotCompare(f"cannot read {path}: {error.strerror}") from None
    except Exception:
        reraise_signal_exception()
        proto = None
    if proto is None or not proto.graph.output or not proto.opset_import:
        raise CannotCompare(f"{path} is not an ONNX model")
    folder = os.path.dirname(os.path.abspath(path))
    for tensor in filter(uses_external_data, proto.graph.initializer):
        data = os.path.join(folder, ExternalDataInfo(tensor).location)
        if not os.path.isfile(data):
            raise CannotCompare(f"{path} keeps its weights in {data}, which is missing")
    try:
        onnx.load_external_data_for_model(proto, folder)
        return Runnable(proto)
    except Exception as error:
        raise CannotCompare(f"the weights of {path} cannot be read: {error}") from None


def _declared_shape(value: Any) -> list[int | str]:
    return [
        each.dim_value if each.dim_value > 0 else each.dim_param or "?" for each in value.type.tensor_type.shape.dim
    ]


def _description(value: Any) -> str:
    return f"{value.name}:[{','.join(map(str, _declared_shape(value)))}]:{dtype_of(value).name}"


def _check_are_tensors(model: Runnable) -> None:
    for value in model.inputs:
        if not value.type.tensor_type.elem_type or dtype_of(value).kind not in "fiub":
            raise CannotCompare(f"the input {value.name} is not a tensor of numbers that NumPy has")


def made_up_inputs(model: Runnable) -> dict[str, Array]:
    """Seeded inputs. Integers are 0 or 1, which is a valid index or token nearly everywhere, and masks hide nothing."""
    _check_are_tensors(model)
    generator = np.random.default_rng(0)
    sizes: dict[str, int] = {}
    inputs = {}
    for value in model.inputs:
        declared = _declared_shape(value)
        shape = []
        for axis, size in enumerate(declared):
            usual = _BATCH if axis == 0 else _IMAGE_SIDE if len(declared) == _RANK_OF_IMAGES else _LENGTH
            shape.append(size if isinstance(size, int) else usual if size == "?" else sizes.setdefault(size, usual))
        dtype = dtype_of(value)
        numbers: Array
        if "mask" in value.name.lower():
            numbers = np.ones(shape)
        else:
            numbers = generator.standard_normal(shape) if dtype.kind == "f" else generator.integers(0, 2, shape)
        inputs[value.name] = np.asarray(numbers).astype(dtype)
    return inputs


def load_inputs(path: str, model: Runnable) -> dict[str, Array]:
    """The arrays of an `.npz` file, which must fit the model's inputs by name, shape and dtype."""
    _check_are_tensors(model)
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
    except OSError as error:
        raise CannotCompare(f"cannot read {path}: {error.strerror or error}") from None
    except Exception:
        raise CannotCompare(
            f"{path} is not an .npz file of arrays; write one with numpy.savez(path, NAME=array)"
        ) from None

    if arrays.keys() != {value.name for value in model.inputs}:
        takes = ", ".join(map(_description, model.inputs))
        raise CannotCompare(f"{path} has {', '.join(arrays) or 'no arrays'}, but the model takes {takes}")
    sizes: dict[str, int] = {}
    for value in model.inputs:
        array = arrays[value.name]
        declared = _declared_shape(value)
        has_shape = value.type.tensor_type.HasField("shape")
        fits = not has_shape or len(declared) == array.ndim
        for size, actual in zip(declared, array.shape, strict=False):
            fits &= size == "?" or actual == (size if isinstance(size, int) else sizes.setdefault(size, actual))
        if not fits or array.dtype != dtype_of(value):
            found = f"[{','.join(map(str, array.shape))}]:{array.dtype.name}"
            raise CannotCompare(f"in {path}, {value.name} is {found}, but the model takes {_description(value)}")
    return {value.name: arrays[value.name] for value in model.inputs}
