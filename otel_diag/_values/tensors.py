"""Describes tensors as `name:[1,3]:float32@device`, from their metadata alone."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._settings.grammar import TensorPattern
from .static import IdentityCache, derives_from

_ONNX_NAMES = {"float": "float32", "double": "float64"}
_numpy_names: dict[Any, str] = {}
_DESCRIBED = re.compile(r"(?:([^\s,=\[\](){}]+):)?\[([^\[\]]*)\]:(\w+)")


def _spell(name: str | None, shape: Iterable[object] | None, dtype: str, device: str = "cpu") -> str:
    sizes = "..." if shape is None else ",".join(map(str, shape))
    return f"{name + ':' if name else ''}[{sizes}]:{dtype}{'' if device == 'cpu' else '@' + device}"


def _numpy(array: Any) -> str:
    base = sys.modules["numpy"].ndarray  # A subclass may override both attributes.
    dtype = base.dtype.__get__(array)
    name = _numpy_names.get(dtype)
    if name is None:
        name = dtype.name  # NumPy works this out in Python each time.
        if len(_numpy_names) < 256:
            _numpy_names[dtype] = name
    return _spell(None, base.shape.__get__(array), name)


def _torch(tensor: Any) -> str:
    with sys.modules["torch"]._C.DisableTorchFunction():  # Subclasses and modes would see each access.
        return _spell(None, tensor.shape, str(tensor.dtype).removeprefix("torch."), str(tensor.device))


def _paddle(tensor: Any) -> str:
    name = None if tensor.name.startswith(("generated_tensor_", "eager_tmp")) else tensor.name
    place = str(tensor.place).removeprefix("Place(").removesuffix(")").replace("gpu:", "cuda:")
    return _spell(name, tensor.shape, str(tensor.dtype).rpartition(".")[2].lower(), place)


def _onnx_dtype(name: str) -> str:
    return _ONNX_NAMES.get(name.lower(), name.lower())


def _onnx_tensor(tensor: Any) -> str:
    return _spell(tensor.name, tensor.dims, _onnx_dtype(tensor.DataType.Name(tensor.data_type)))


def _onnx_value(info: Any) -> str:
    tensor = info.type.tensor_type
    shape = [each.dim_value if each.HasField("dim_value") else each.dim_param or "?" for each in tensor.shape.dim]
    dtype = _onnx_dtype(sys.modules["onnx"].TensorProto.DataType.Name(tensor.elem_type))
    return _spell(info.name, shape if tensor.HasField("shape") else None, dtype)


def _onnx_ir(value: Any) -> str:
    return _spell(value.name, value.shape, "undefined" if value.dtype is None else _onnx_dtype(value.dtype.name))


_KINDS = (
    ("numpy", "ndarray", _numpy),
    ("torch", "Tensor", _torch),
    ("paddle", "Tensor", _paddle),
    ("onnx", "TensorProto", _onnx_tensor),
    ("onnx", "ValueInfoProto", _onnx_value),
    ("onnx_ir", "Value", _onnx_ir),
    ("onnx_ir._core", "TensorBase", _onnx_ir),
)


def _find_describer(cls: type) -> Callable[[Any], str] | None:
    return next((describe for module, name, describe in _KINDS if derives_from(cls, module, name)), None)


describer_for = IdentityCache(_find_describer).get


def tensors_in(text: str) -> Iterator[tuple[str | None, str, str]]:
    """The name, sizes and dtype of each tensor that a recorded value mentions."""
    if "]:" in text:
        for match in _DESCRIBED.finditer(text):
            yield match[1], match[2], match[3]


def matches(pattern: TensorPattern, name: str | None, sizes: str, dtype: str) -> bool:
    shape = sizes.split(",") if sizes else []
    return (
        pattern.name in (None, name)
        and pattern.dtype in (None, dtype)
        and (
            pattern.shape is None
            or (
                len(shape) == len(pattern.shape)
                and all(want is None or str(want) == have for want, have in zip(pattern.shape, shape, strict=True))
            )
        )
    )
