"""Describes tensors as `name:[1,3]:float32@device`, from their metadata alone."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._settings.grammar import TensorPattern
from .static import IdentityCache, derives_from

_ONNX_DTYPE_NAMES = {"float": "float32", "double": "float64"}
_MAX_CACHED_DTYPES = 256
_numpy_dtype_names: dict[Any, str] = {}
_DESCRIPTION = re.compile(r"(?:([^\s,=\[\](){}]+):)?\[([^\[\]]*)\]:(\w+)")


def _description(name: str | None, shape: Iterable[object] | None, dtype: str, device: str = "cpu") -> str:
    sizes = "..." if shape is None else ",".join(map(str, shape))
    prefix = name + ":" if name else ""
    suffix = "" if device == "cpu" else "@" + device
    return f"{prefix}[{sizes}]:{dtype}{suffix}"


def _describe_numpy(array: Any) -> str:
    base = sys.modules["numpy"].ndarray  # We use its descriptors, since a subclass may override `dtype` and `shape`.
    dtype = base.dtype.__get__(array)
    name = _numpy_dtype_names.get(dtype)
    if name is None:
        name = dtype.name  # This is worth caching, because NumPy works it out in Python each time.
        if len(_numpy_dtype_names) < _MAX_CACHED_DTYPES:
            _numpy_dtype_names[dtype] = name
    return _description(None, base.shape.__get__(array), name)


def _describe_torch(tensor: Any) -> str:
    with sys.modules["torch"]._C.DisableTorchFunction():  # Otherwise subclasses and modes would see each access.
        return _description(None, tensor.shape, str(tensor.dtype).removeprefix("torch."), str(tensor.device))


def _describe_paddle(tensor: Any) -> str:
    name = None if tensor.name.startswith(("generated_tensor_", "eager_tmp")) else tensor.name
    place = str(tensor.place).removeprefix("Place(").removesuffix(")").replace("gpu:", "cuda:")
    return _description(name, tensor.shape, str(tensor.dtype).rpartition(".")[2].lower(), place)


def _onnx_dtype(name: str) -> str:
    return _ONNX_DTYPE_NAMES.get(name.lower(), name.lower())


def _describe_onnx_tensor(tensor: Any) -> str:
    return _description(tensor.name, tensor.dims, _onnx_dtype(tensor.DataType.Name(tensor.data_type)))


def _describe_onnx_value(info: Any) -> str:
    tensor = info.type.tensor_type
    shape = [each.dim_value if each.HasField("dim_value") else each.dim_param or "?" for each in tensor.shape.dim]
    dtype = _onnx_dtype(sys.modules["onnx"].TensorProto.DataType.Name(tensor.elem_type))
    return _description(info.name, shape if tensor.HasField("shape") else None, dtype)


def _describe_onnx_ir(value: Any) -> str:
    return _description(value.name, value.shape, "undefined" if value.dtype is None else _onnx_dtype(value.dtype.name))


# Each row is a module, a class in it, and the function that describes instances of that class.
_DESCRIBERS = (
    ("numpy", "ndarray", _describe_numpy),
    ("torch", "Tensor", _describe_torch),
    ("paddle", "Tensor", _describe_paddle),
    ("onnx", "TensorProto", _describe_onnx_tensor),
    ("onnx", "ValueInfoProto", _describe_onnx_value),
    ("onnx_ir", "Value", _describe_onnx_ir),
    ("onnx_ir._core", "TensorBase", _describe_onnx_ir),
)


def _find_describer(cls: type) -> Callable[[Any], str] | None:
    return next((describe for module, name, describe in _DESCRIBERS if derives_from(cls, module, name)), None)


# Gives the function that describes instances of a class, or None if they are not tensors.
describer_for = IdentityCache(_find_describer).get


def tensors_in(text: str) -> Iterator[tuple[str | None, str, str]]:
    """The name, the text between the brackets and the dtype of each tensor that a recorded value mentions."""
    if "]:" in text:
        for match in _DESCRIPTION.finditer(text):
            yield match[1], match[2], match[3]


def matches(pattern: TensorPattern, name: str | None, sizes: str, dtype: str) -> bool:
    """Whether a tensor, as `tensors_in` gives it, fits the pattern."""
    if pattern.name not in (None, name) or pattern.dtype not in (None, dtype):
        return False
    if pattern.shape is None:
        return True
    shape = sizes.split(",") if sizes else []
    if len(shape) != len(pattern.shape):
        return False
    return all(wanted is None or str(wanted) == size for wanted, size in zip(pattern.shape, shape, strict=True))
