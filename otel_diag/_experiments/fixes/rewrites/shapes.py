"""Equivalent forms of the ops that make, split, join and rearrange tensors.

For example, `x.new_ones(3, 4)` becomes `torch.ones(3, 4, dtype=x.dtype)`.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from ..remedy import Invasiveness
from .shared import constant, each_axis, one_hot
from .table import form


@form("new_ones new_zeros new_full new_empty", Invasiveness.ARGUMENTS)
def made_without_the_tensor(op: Any, x: Tensor, *args: Any, dtype: Any = None, **kwargs: Any) -> Tensor:
    """Makes the tensor with torch's own function."""
    return getattr(torch, op.__name__.removeprefix("new_").replace("empty", "zeros"))(
        *args, dtype=dtype or x.dtype, **kwargs
    )


@form("squeeze", Invasiveness.ARGUMENTS)
def axis_by_axis(op: Any, x: Tensor, *dims: Any, dim: Any = None) -> Tensor:
    """Names each axis that has size 1 in the example, and drops one after another."""
    named = pytree.tree_leaves(dims if dim is None else dim)
    for axis in sorted(
        (each % x.dim() for each in (named if dims or dim is not None else range(x.dim()))), reverse=True
    ):
        x = x.select(axis, 0) if int(x.shape[axis]) == 1 else x
    return x


@form("cat concat concatenate stack", Invasiveness.ARGUMENTS)
def of_like_parts(op: Any, tensors: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
    """Leaves out the empty parts, and casts the others to one dtype."""
    dtype = functools.reduce(torch.promote_types, (each.dtype for each in tensors))
    parts = [each.to(dtype) for each in tensors if 0 not in map(int, each.shape)]
    is_changed = len(parts) < len(tensors) or any(each.dtype != dtype for each in tensors)
    return op(parts, *args, **kwargs) if parts and is_changed else NotImplemented


@form("split split_with_sizes chunk tensor_split")
def as_slices(op: Any, x: Tensor, parts: Any, dim: int = 0) -> Any:
    """Slices each part out, for the example's length of that axis."""
    length, parts = int(x.shape[dim]), pytree.tree_map(int, parts)
    with ThreadPoolExecutor(1) as thread:  # No capture sees this thread.
        sizes = thread.submit(lambda: [len(each) for each in op(torch.zeros(length), parts)]).result()
    return tuple(x.narrow(dim, end - size, size) for size, end in zip(sizes, itertools.accumulate(sizes), strict=True))


@form("unbind")
def unbind(op: Any, x: Tensor, dim: int = 0) -> Any:
    """Selects each part, for the example's length of that axis."""
    return tuple(x.select(dim, at) for at in range(int(x.shape[dim])))


@form("roll")
def roll(op: Any, x: Tensor, shifts: Any, dims: Any = None) -> Tensor:
    """Joins two slices, for the example's length of that axis."""
    result = x.flatten() if dims is None else x
    for shift, axis in zip(each_axis(shifts, 1), each_axis(dims or 0, 1), strict=True):
        length = int(result.shape[axis])
        if kept := -shift % length:
            result = torch.cat([result.narrow(axis, kept, length - kept), result.narrow(axis, 0, kept)], axis)
    return result.reshape(x.shape)


@form("flip")
def flip(op: Any, x: Tensor, *axes: Any, dims: Any = ()) -> Tensor:
    """Selects the indices in reverse."""
    for axis in pytree.tree_leaves((axes, dims)):
        x = x.index_select(axis, x.shape[axis] - 1 - torch.arange(x.shape[axis]))
    return x


@form("channel_shuffle")
def channel_shuffle(op: Any, x: Tensor, groups: int) -> Tensor:
    """Selects the channels in their new order."""
    channels = int(x.shape[1])
    return x.index_select(1, constant(lambda: torch.arange(channels).reshape(groups, -1).t().flatten()))


@form("tril triu")
def triangle(op: Any, x: Tensor, diagonal: int = 0) -> Tensor:
    """Masks by comparing the positions."""
    offsets = torch.arange(x.shape[-1]).unsqueeze(0) - torch.arange(x.shape[-2]).unsqueeze(1)
    is_kept = offsets <= diagonal if op.__name__ == "tril" else offsets >= diagonal
    return x & is_kept if x.dtype == torch.bool else torch.where(is_kept, x, torch.zeros_like(x))


@form("eye")
def eye(op: Any, n: int, m: Any = None, *, dtype: Any = torch.float32, device: Any = None) -> Tensor:
    """Compares the positions."""
    return one_hot(torch.arange(n), n if m is None else m).to(dtype or torch.float32)


@form(
    "diagonal diag diag_embed rot90 repeat tile repeat_interleave unfold pad __getitem__",
    Invasiveness.WORKAROUND - 1,
)
def by_constant_indices(op: Any, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Selects the elements by a constant list of indices, for the example's shape."""
    if any(map(torch.is_tensor, pytree.tree_leaves((args, kwargs)))) or kwargs.get("value"):
        return NotImplemented
    shape = [int(each) for each in x.shape]
    index = constant(lambda: op(torch.arange(1, math.prod(shape) + 1).double().reshape(shape), *args, **kwargs).long())
    values = torch.cat([torch.zeros(1, dtype=x.dtype), x.flatten()])
    return values.index_select(0, index.flatten()).reshape([int(each) for each in index.shape])


@form("repeat_interleave")
def repeat_interleave(op: Any, x: Tensor, repeats: Any, dim: Any = None, *, output_size: Any = None) -> Any:
    """Selects the indices that the repeats lead to."""
    x, dim = (x.flatten(), 0) if dim is None else (x, dim % x.dim())
    if isinstance(repeats, int):
        return torch.stack([x] * repeats, dim + 1).flatten(dim, dim + 1)
    ends = repeats.float().cumsum(0)
    places = torch.arange(repeats.sum() if output_size is None else output_size).float()
    return x.index_select(dim, (places.unsqueeze(1) >= ends).float().sum(1).long())


@form("one_hot")
def one_hot_by_comparing(op: Any, x: Tensor, num_classes: int = -1) -> Any:
    """Compares each index with each class."""
    return one_hot(x, num_classes).long() if num_classes > 0 else NotImplemented
