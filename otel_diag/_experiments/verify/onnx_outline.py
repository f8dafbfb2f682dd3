"""Reads an ONNX file's graph and leaves its weights on the disk. `onnx.load` would hold each weight twice."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import onnx

_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER
_MAX_INLINE_BYTES = 4096
_VARINT, _WITH_LENGTH = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}  # By protobuf's wire type.


class _Field(NamedTuple):
    number: int
    start: int
    content: int  # Where its value begins.
    end: int


def load_outline(path: str) -> Any:
    """A ModelProto whose large weights are external data, in the file itself. Raises ValueError if it is damaged."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        model = onnx.ModelProto()
        for field in _fields(data, 0, len(data)):
            if field.number != _GRAPH:
                model.MergeFromString(data[field.start : field.end])
                continue
            for part in _fields(data, field.content, field.end):
                if part.number == _INITIALIZER and part.end - part.content > _MAX_INLINE_BYTES:
                    _read_weight(data, part, os.path.basename(path), model.graph.initializer.add())
                else:
                    model.graph.MergeFromString(data[part.start : part.end])
    return model


def _read_weight(data: mmap.mmap, weight: _Field, location: str, tensor: Any) -> None:
    fields = list(_fields(data, weight.content, weight.end))
    tensor.MergeFromString(b"".join(data[each.start : each.end] for each in fields if each.number != _RAW_DATA))
    for field in (each for each in fields if each.number == _RAW_DATA):
        tensor.data_location = onnx.TensorProto.EXTERNAL
        del tensor.external_data[:]
        for key, value in (("location", location), ("offset", field.content), ("length", field.end - field.content)):
            tensor.external_data.add(key=key, value=str(value))


def _fields(data: mmap.mmap, position: int, end: int) -> Iterator[_Field]:
    while position < end:
        start = position
        key, position = _varint(data, position)
        if key & 7 == _VARINT:
            size = _varint(data, position)[1] - position
        elif key & 7 == _WITH_LENGTH:
            size, position = _varint(data, position)
        else:
            size = _FIXED_SIZES.get(key & 7, end)
        if position + size > end:
            raise ValueError("a field is longer than its message")
        yield _Field(key >> 3, start, position, position + size)
        position += size


def _varint(data: mmap.mmap, position: int) -> tuple[int, int]:
    """The number, and the position behind it."""
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, position + count + 1
    raise ValueError("a number has no end")
