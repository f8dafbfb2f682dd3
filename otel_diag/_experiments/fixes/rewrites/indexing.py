"""Equivalent forms of reading and writing by index, from `index_select`, comparisons and `where`.

For example, `x.index_add(0, rows, source)` becomes `x + one_hot(rows).T @ source`.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from ..remedy import Invasiveness
from .shared import one_hot
from .table import form


def not_negative(index: Tensor, size: Any) -> Tensor:
    return torch.where(index < 0, index + size, index)


@form("embedding")
def embedding(op: Any, ids: Tensor, weight: Tensor, *_: Any, max_norm: Any = None, **__: Any) -> Any:
    """Selects rows of the table in float32."""
    if max_norm is not None:
        return NotImplemented
    return weight.float().index_select(0, ids.flatten().long()).reshape(*ids.shape, -1).to(weight.dtype)


@form("embedding_bag")
def embedding_bag(op: Any, ids: Tensor, weight: Tensor, offsets: Any = None, **options: Any) -> Any:
    """Looks each id up, and reduces under a mask."""
    if options.get("max_norm") is not None:
        return NotImplemented
    rows = weight.index_select(0, ids.flatten()).reshape(*ids.shape, -1)
    if options.get("per_sample_weights") is not None:
        rows = rows * options["per_sample_weights"].unsqueeze(-1)
    is_in_bag = ids != (-1 if options.get("padding_idx") is None else options["padding_idx"] % weight.shape[0])
    if ids.dim() == 1:
        bags = (torch.arange(ids.shape[0]).unsqueeze(1) >= offsets).float().sum(1) - 1
        is_in_bag = is_in_bag & one_hot(bags, offsets.shape[0] - int(options["include_last_offset"])).transpose(0, 1)
    shares = is_in_bag.to(rows.dtype).unsqueeze(-1)
    if options["mode"] == "max":
        return torch.where(shares > 0, rows, torch.finfo(rows.dtype).min).amax(1) * shares.amax(1)
    return (rows * shares).sum(1) / (shares.sum(1).clamp(min=1) if options["mode"] == "mean" else 1)


def cut_to(x: Tensor, index: Tensor, whole_axis: int | None) -> Tensor:
    return x[tuple(slice(None if axis == whole_axis else size) for axis, size in enumerate(index.shape))]


@form("gather", Invasiveness.ARGUMENTS)
def gather_from_a_slice(op: Any, x: Tensor, dim: int, index: Tensor) -> Tensor:
    """Slices the input to the shape of the index first."""
    return op(cut_to(x, index, dim % x.dim()), dim, index.long())


@form("gather take_along_dim")
def gather_by_comparing(op: Any, x: Tensor, dim: Any, index: Any) -> Tensor:
    """Picks the elements by comparing each index with each position."""
    dim, index = (dim, index) if op.__name__ == "gather" else (index, dim)
    last = (cut_to(x, index, dim % x.dim()) if op.__name__ == "gather" else x).movedim(dim, -1)
    is_picked = one_hot(not_negative(index, last.shape[-1]).movedim(dim, -1), last.shape[-1])
    return (
        torch.where(is_picked, last.unsqueeze(-2), torch.zeros((), dtype=x.dtype)).sum(-1).to(x.dtype).movedim(-1, dim)
    )


def written(last: Tensor, hits: Tensor, values: Tensor, reduce: str | None, include_self: bool = True) -> Tensor:
    """Writes along the last axis. `hits` has an axis for the values, and then one for the positions."""
    dtype, values = last.dtype, values.unsqueeze(-1)
    last, values = (each if each.dtype in (torch.float32, torch.float64) else each.float() for each in (last, values))
    count = hits.float().sum(-2)
    if reduce is None:  # The last of several writes to one position counts.
        order = torch.arange(1, hits.shape[-2] + 1, dtype=torch.float32).unsqueeze(1) * hits.float()
        hits, include_self = hits & (order == order.amax(-2, keepdim=True)), False
    if reduce in ("amax", "amin"):
        sign = 1 if reduce == "amax" else -1
        new = torch.where(hits, values * sign, -math.inf).amax(-2)
        new = (torch.maximum(new, last * sign) if include_self else new) * sign
    else:
        new = torch.where(hits, values, 0.0).sum(-2) + (last if include_self else 0)
        new = new / (count + include_self).clamp(min=1) if reduce == "mean" else new
        new = new.floor() if reduce == "mean" and not dtype.is_floating_point else new
    return torch.where(count > 0, new, last).to(dtype)


@form("scatter scatter_add scatter_reduce scatter_ scatter_add_ scatter_reduce_")
def scatter(
    op: Any,
    x: Tensor,
    dim: int,
    index: Tensor,
    src: Any = None,
    reduce: Any = None,
    *,
    include_self: bool = True,
    value: Any = None,
) -> Any:
    """Writes by comparing each index with each position."""
    if reduce in ("prod", "multiply"):
        return NotImplemented
    src = value if src is None else src
    values = cut_to(src, index, None) if torch.is_tensor(src) else torch.full_like(index, src, dtype=x.dtype)
    hits = one_hot(index.movedim(dim, -1), x.shape[dim])
    reduce = "sum" if "add" in op.__name__ else reduce
    result = written(x.movedim(dim, -1), hits, values.movedim(dim, -1), reduce, include_self).movedim(-1, dim)
    return x.copy_(result) if op.__name__.endswith("_") else result


@form("index_add index_add_")
def index_add(op: Any, x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1) -> Tensor:
    """Adds a product with a one-hot matrix."""
    wide = x.dtype if x.dtype == torch.float64 else torch.float32
    hits = one_hot(index.reshape(-1), x.shape[dim]).to(wide)
    added = (source.to(wide).movedim(dim, -1).unsqueeze(-2) @ hits).squeeze(-2).movedim(-1, dim)
    result = x + (added * alpha).to(x.dtype)
    return x.copy_(result) if op.__name__.endswith("_") else result


@form("index_copy index_fill index_reduce index_copy_ index_fill_")
def write_slices(
    op: Any, x: Tensor, dim: int, index: Tensor, value: Any, reduce: Any = None, *, include_self: bool = True
) -> Any:
    """Writes by comparing each index with each position."""
    if reduce == "prod":
        return NotImplemented
    hits = one_hot(not_negative(index, x.shape[dim]), x.shape[dim])
    values = torch.as_tensor(value, dtype=x.dtype).reshape(1) if "fill" in op.__name__ else value.movedim(dim, -1)
    result = written(x.movedim(dim, -1), hits, values, reduce, include_self).movedim(-1, dim)
    return x.copy_(result) if op.__name__.endswith("_") else result


def as_one_index(x: Tensor, key: Any) -> Any:
    """For a key of whole slices and index tensors: their axes, one index over those axes, and where its axes go."""
    key = list(key) if isinstance(key, tuple) else [key]
    if ellipses := [at for at, each in enumerate(key) if each is ...]:
        key[ellipses[0] : ellipses[0] + 1] = [slice(None)] * (x.dim() - len(key) + 1)
    key = [torch.tensor(each) if isinstance(each, list) else each for each in key]
    axes = [at for at, each in enumerate(key) if not (isinstance(each, slice) and each == slice(None))]
    if not axes or not all(torch.is_tensor(key[at]) and key[at].dtype != torch.bool for at in axes):
        return None
    index = not_negative(key[axes[0]], x.shape[axes[0]])
    for axis in axes[1:]:
        index = index * x.shape[axis] + not_negative(key[axis], x.shape[axis])
    return axes, index.long(), axes[0] if axes[-1] - axes[0] < len(axes) else 0


@form("__getitem__", Invasiveness.LAYOUT)
def without_whole_slices(op: Any, x: Tensor, key: Any) -> Any:
    """Leaves out a slice that takes the whole tensor."""
    parts = [each for each in (key if isinstance(key, tuple) else [key]) if each is not ...]
    sizes = x.shape[x.dim() - len(parts) :] if isinstance(key, tuple) and key[0] is ... else x.shape
    for part, size in zip(parts, sizes, strict=False):
        is_from_start = isinstance(part, slice) and type(part.start or 0) is int and not part.start and not part.step
        if not (
            is_from_start and (part.stop is None or part.stop is size or (type(size) is int and part.stop >= size))
        ):
            return NotImplemented
    return NotImplemented if isinstance(key, tuple) and any(each is ... for each in key[1:-1]) else x


@form("__getitem__")
def select_by_one_index(op: Any, x: Tensor, key: Any) -> Any:
    """Merges the indexed axes, and selects along that one axis."""
    if (found := as_one_index(x, key)) is None:
        return NotImplemented
    axes, index, place = found
    rows = x.movedim(axes, list(range(len(axes)))).flatten(0, len(axes) - 1)
    result = rows.index_select(0, index.flatten()).reshape(*index.shape, *rows.shape[1:])
    return result.movedim(list(range(index.dim())), list(range(place, place + index.dim())))


def assigned(x: Tensor, key: Any, value: Any, accumulate: bool = False) -> Any:
    value = value.to(x.dtype) if torch.is_tensor(value) else torch.tensor(value, dtype=x.dtype)
    if torch.is_tensor(key) and key.dtype == torch.bool and value.dim() <= x.dim() - key.dim():
        mask = key[(..., *[None] * (x.dim() - key.dim()))]
        return (mask & value) | (~mask & x) if x.dtype == torch.bool else torch.where(mask, value, x)
    if (found := as_one_index(x, key)) is None:
        return NotImplemented
    axes, index, place = found
    ends, others = list(range(-len(axes), 0)), [size for axis, size in enumerate(x.shape) if axis not in axes]
    moved = x.movedim(axes, ends)
    values = value.expand(*others[:place], *index.shape, *others[place:]).reshape(*others[:place], -1, *others[place:])
    last = moved.reshape(*others, -1)
    result = written(
        last, one_hot(index.flatten(), last.shape[-1]), values.movedim(place, -1), "sum" if accumulate else None
    )
    return result.reshape(moved.shape).movedim(ends, axes)


@form("__setitem__")
def assign_with_where(op: Any, x: Tensor, key: Any, value: Any) -> Any:
    """Computes the whole new tensor with `where`, and copies it in."""
    if (result := assigned(x, key, value)) is NotImplemented:
        return NotImplemented
    x.copy_(result)
    return None


@form("index_put index_put_")
def index_put(op: Any, x: Tensor, indices: Any, values: Tensor, accumulate: bool = False) -> Any:
    """Writes by comparing each index with each position."""
    result = assigned(x, tuple(indices), values, accumulate)
    return x.copy_(result) if op.__name__.endswith("_") and result is not NotImplemented else result


@form("masked_select __getitem__")
def select_by_positions(op: Any, x: Tensor, mask: Any) -> Any:
    """Selects the positions at which the mask is true."""
    if not (torch.is_tensor(mask) and mask.dtype == torch.bool):
        return NotImplemented
    mask = mask.expand_as(x) if op.__name__ == "masked_select" else mask
    return x.flatten(0, mask.dim() - 1).index_select(0, mask.flatten().nonzero().reshape(-1))


@form("masked_scatter")
def masked_scatter(op: Any, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Selects from the source by the running count of the mask."""
    mask = mask.expand_as(x)
    index = (mask.flatten().float().cumsum(0) - 1).relu().long()
    return torch.where(mask, source.flatten().index_select(0, index).reshape(x.shape), x)
