"""NumPy versions of the ONNX operators that the example converter knows.

Each takes a node's attributes and the model's opset, and returns the function that computes the node.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Attributes = dict[str, Any]
Kernel = Callable[..., np.ndarray]


class UnsupportedAttribute(Exception):
    pass


def _require(attributes: Attributes, **defaults: object) -> None:
    for name, default in defaults.items():
        if attributes.get(name, default) != default:
            raise UnsupportedAttribute(f"{name}={attributes[name]!r} is not supported")


def _windows(x: np.ndarray, size: list[int], attributes: Attributes, fill: float) -> np.ndarray:
    """Every window of `x`, as [batch, channel, *position, *size]."""
    rank = len(size)
    pads = attributes.get("pads", [0] * 2 * rank)
    strides, dilations = (attributes.get(name, [1] * rank) for name in ("strides", "dilations"))
    padded = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)], constant_values=fill)
    reach = [(length - 1) * dilation + 1 for length, dilation in zip(size, dilations, strict=True)]
    view = sliding_window_view(padded, reach, axis=tuple(range(2, 2 + rank)))
    return view[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]


def _conv(attributes: Attributes, opset: int) -> Kernel:
    _require(attributes, auto_pad=b"NOTSET")
    groups = attributes.get("group", 1)

    def conv(x: np.ndarray, weights: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
        rank = x.ndim - 2
        windows = _windows(x, list(weights.shape[2:]), attributes, 0)
        summed = ([1, *range(2 + rank, 2 + 2 * rank)], list(range(1, 2 + rank)))
        parts = zip(np.split(windows, groups, 1), np.split(weights, groups), strict=True)
        y = np.concatenate([np.tensordot(part, kernel, summed) for part, kernel in parts], -1)
        return np.moveaxis(y if bias is None else y + bias, -1, 1)

    return conv


def _max_pool(attributes: Attributes, opset: int) -> Kernel:
    _require(attributes, auto_pad=b"NOTSET", ceil_mode=0)
    size = attributes["kernel_shape"]
    return lambda x: _windows(x, size, attributes, -np.inf).max(tuple(range(-len(size), 0)))


def _average_pool(attributes: Attributes, opset: int) -> Kernel:
    _require(attributes, auto_pad=b"NOTSET", ceil_mode=0)
    size = attributes["kernel_shape"]

    def total(x: np.ndarray, fill: float) -> np.ndarray:
        return _windows(x, size, attributes, fill).sum(tuple(range(-len(size), 0)))

    return lambda x: total(x, 0) / total(np.ones_like(x), attributes.get("count_include_pad", 0))


def _batch_normalization(attributes: Attributes, opset: int) -> Kernel:
    _require(attributes, training_mode=0)

    def normalise(x: np.ndarray, *statistics: np.ndarray) -> np.ndarray:
        scale, bias, mean, variance = (each.reshape(-1, *[1] * (x.ndim - 2)) for each in statistics)
        return (x - mean) / np.sqrt(variance + attributes.get("epsilon", 1e-5)) * scale + bias

    return normalise


def _gemm(attributes: Attributes, opset: int) -> Kernel:
    def gemm(a: np.ndarray, b: np.ndarray, c: np.ndarray | None = None) -> np.ndarray:
        product = (a.T if attributes.get("transA") else a) @ (b.T if attributes.get("transB") else b)
        return attributes.get("alpha", 1) * product + (0 if c is None else attributes.get("beta", 1) * c)

    return gemm


def _softmax(attributes: Attributes, opset: int) -> Kernel:
    def softmax(x: np.ndarray) -> np.ndarray:
        # Before opset 13 it ran over all axes from the given one on.
        first = attributes.get("axis", -1 if opset >= 13 else 1) % x.ndim
        axes = (first,) if opset >= 13 else tuple(range(first, x.ndim))
        raised = np.exp(x - x.max(axes, keepdims=True))
        return raised / raised.sum(axes, keepdims=True)

    return softmax


def _reshape(attributes: Attributes, opset: int) -> Kernel:
    _require(attributes, allowzero=0)
    return lambda x, shape: x.reshape([size or x.shape[axis] for axis, size in enumerate(shape)])


def _constant(attributes: Attributes, opset: int) -> Kernel:
    if "value" not in attributes:
        raise UnsupportedAttribute(f"{', '.join(attributes)} is not supported")
    return lambda: attributes["value"]


def _constant_of_shape(attributes: Attributes, opset: int) -> Kernel:
    value = attributes.get("value", np.zeros(1, np.float32))
    return lambda shape: np.full(shape, value.item(), value.dtype)


def _plain(kernel: Kernel) -> Callable[[Attributes, int], Kernel]:
    return lambda attributes, opset: kernel


OPERATORS: dict[str, Callable[[Attributes, int], Kernel]] = {
    "Add": _plain(np.add),
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_normalization,
    "Cast": lambda attributes, opset: lambda x: x.astype(attributes["to"]),
    "Concat": lambda attributes, opset: lambda *parts: np.concatenate(parts, attributes["axis"]),
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Conv": _conv,
    "Dropout": _plain(lambda x, *_: x),
    "Flatten": lambda attributes, opset: lambda x: x.reshape(math.prod(x.shape[: attributes.get("axis", 1)]), -1),
    "Gemm": _gemm,
    "GlobalAveragePool": _plain(lambda x: x.mean(tuple(range(2, x.ndim)), keepdims=True)),
    "Identity": _plain(lambda x: x),
    "MatMul": _plain(np.matmul),
    "MaxPool": _max_pool,
    "Mul": _plain(np.multiply),
    "Relu": _plain(lambda x: np.maximum(x, 0)),
    "Reshape": _reshape,
    "Softmax": _softmax,
    "Sub": _plain(np.subtract),
    "Sum": _plain(lambda *terms: reduce(np.add, terms)),
    "Unsqueeze": lambda attributes, opset: lambda x, axes=None: np.expand_dims(x, tuple(attributes.get("axes", axes))),
}
