"""What several rewrites use."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor


def constant(compute: Callable[[], Tensor]) -> Tensor:
    """Computes a tensor in a thread that no capture sees, so that the graph gets its values and not its ops."""
    with ThreadPoolExecutor(1) as thread:
        return torch.tensor(thread.submit(lambda: compute().numpy()).result())


def as_floats(x: Tensor) -> Tensor:
    return x if x.is_floating_point() else x.float()


def each_axis(value: Any, count: int) -> list[int]:
    values = [int(each) for each in value] if isinstance(value, list | tuple) else [int(value)]
    return values * count if len(values) == 1 else values


def reduced_axes(x: Tensor, dim: Any) -> list[int]:
    axes = [dim] if type(dim) is int else dim or range(x.dim())
    return sorted(axis % x.dim() for axis in axes)


def one_hot(index: Tensor, count: int) -> Tensor:
    """True where the position along a new last axis is the index."""
    return index.unsqueeze(-1) == torch.arange(count, dtype=index.dtype)


def windows(x: Tensor, kernel: Sequence[int], stride: Sequence[int], dilation: Sequence[int]) -> list[Tensor]:
    """For each element of a kernel, the slice of `x` that it meets along the last axes."""
    found = []
    for offsets in itertools.product(*map(range, kernel)):
        steps = zip(offsets, kernel, stride, dilation, strict=True)
        slices = [slice(at * gap, -(size - 1 - at) * gap or None, step) for at, size, step, gap in steps]
        found.append(x[(..., *slices)])
    return found
