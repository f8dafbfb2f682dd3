"""The example for an ONNX model that came with none: an `.npz` file, or made-up arrays."""

from __future__ import annotations

import math
import re
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .inputs import terms_of
from .measure import Array
from .onnx_files import OnnxFile, check_room, dtype_of
from .results import CannotCompare

# A dimension that the model leaves open gets one of these sizes.
_BATCH = 2
_LENGTH = 16
_IMAGE_SIDE = 64
_RANK_OF_IMAGES = 4
_OPS_THAT_KEEP_INDICES = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")


def declared_shape(value: Any) -> list[int | str]:
    return [
        each.dim_value if each.dim_value > 0 else each.dim_param or "?" for each in value.type.tensor_type.shape.dim
    ]


def _description(value: Any) -> str:
    return f"{value.name}:[{','.join(map(str, declared_shape(value)))}]:{dtype_of(value).name}"


def made_up_examples(model: OnnxFile) -> Iterator[list[Array]]:
    """Seeded inputs, with other sizes each time, since a model need not take every size that it declares."""
    sizes: dict[str, int] = {}
    for value in model.inputs:
        shape = declared_shape(value)
        is_image = len(shape) == _RANK_OF_IMAGES and isinstance(shape[-1], str) and isinstance(shape[-2], str)
        for axis, size in enumerate(shape):
            for symbol in terms_of(_symbol(size, axis)) if isinstance(size, str) else ():
                sizes.setdefault(symbol, _BATCH if axis == 0 else _IMAGE_SIDE if is_image and axis > 1 else _LENGTH)
    yield _made_up(model, sizes)
    for symbol in sizes:
        yield _made_up(model, sizes | {symbol: 1})
    yield _made_up(model, dict.fromkeys(sizes, 1))


def _symbol(size: str, axis: int) -> str:
    return f"axis_{axis}" if size == "?" else size


def _size(size: int | str, axis: int, sizes: Mapping[str, int]) -> int:
    if isinstance(size, int):
        return size
    added = sum(map(int, re.findall(r"\+ ?(\d+)$", size)))
    return added + sum(factor * sizes[symbol] for symbol, factor in terms_of(_symbol(size, axis)).items())


def _made_up(model: OnnxFile, sizes: Mapping[str, int]) -> list[Array]:
    """Floats are from the normal distribution, indices fit the table that they index, and masks hide nothing."""
    generator = np.random.default_rng(0)
    shapes = [[_size(size, axis, sizes) for axis, size in enumerate(declared_shape(each))] for each in model.inputs]
    check_room(f"an input for {model.path}", sum(map(math.prod, shapes)) * 16)
    arrays = []
    for value, shape in zip(model.inputs, shapes, strict=True):
        dtype = dtype_of(value)
        numbers: Array
        if "mask" in value.name.lower() or (dtype.kind != "f" and math.prod(shape) == 1):
            numbers = np.ones(shape)
        elif dtype.kind == "f":
            numbers = generator.standard_normal(shape)
        elif "position" in value.name.lower():
            numbers = np.broadcast_to(np.arange(shape[-1]), shape)
        else:
            numbers = generator.integers(0, 256 if dtype == np.uint8 else _rows_indexed_by(value.name, model), shape)
        arrays.append(np.asarray(numbers).astype(dtype))
    return arrays


def _rows_indexed_by(name: str, model: OnnxFile) -> int:
    """It is 2 if the input indexes no weight, since 0 and 1 are valid nearly everywhere."""
    names, rows = {name}, []
    for node in model.nodes:
        if node.op_type in _OPS_THAT_KEEP_INDICES and node.input[0] in names:
            names.update(node.output)
        elif node.op_type == "Gather" and node.input[1] in names and node.input[0] in model.weights:
            rows += model.weights[node.input[0]].dims[:1]
    return min(rows, default=2)


def load_example(path: str, model: OnnxFile) -> list[Array]:
    """The arrays of an `.npz` file, which must fit the model's inputs by name, shape and dtype."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_room(path, sum(each.file_size for each in archive.infolist()) * 2)
        with np.load(path, allow_pickle=False) as file:
            arrays = {name: np.asarray(file[name]) for name in file}
    except OSError as error:
        raise CannotCompare(f"cannot read {path}: {error.strerror or error}") from None
    except (zipfile.BadZipFile, ValueError, EOFError):
        advice = "write one with numpy.savez(path, NAME=array)"
        raise CannotCompare(f"{path} is not an .npz file of arrays; {advice}") from None

    if arrays.keys() != {value.name for value in model.inputs}:
        takes = ", ".join(map(_description, model.inputs))
        raise CannotCompare(f"{path} has {', '.join(arrays) or 'no arrays'}, but the model takes {takes}")
    for value in model.inputs:
        array = arrays[value.name]
        declared = declared_shape(value)
        fits = not value.type.tensor_type.HasField("shape") or len(declared) == array.ndim
        fits &= all(isinstance(size, str) or size == own for size, own in zip(declared, array.shape, strict=False))
        if not fits or array.dtype != dtype_of(value):
            found = f"[{','.join(map(str, array.shape))}]:{array.dtype.name}"
            raise CannotCompare(f"in {path}, {value.name} is {found}, but the model takes {_description(value)}")
    return [arrays[value.name] for value in model.inputs]
