"""Equivalent forms of sorting and of choosing by rank.

For example, `x.kthvalue(5, 1)` becomes the last of `x.topk(5, 1, largest=False)`.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from ..remedy import Invasiveness
from .table import form


@form("topk", Invasiveness.ARGUMENTS)
def sorted_topk(op: Any, *args: Any, sorted: bool = True, **kwargs: Any) -> Any:
    """Asks for a sorted result."""
    return NotImplemented if sorted else op(*args, **kwargs)


@form("kthvalue")
def kthvalue(op: Any, x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    """Takes the last of the k smallest values."""
    pair = [each.narrow(dim, k - 1, 1) for each in x.topk(k, dim, largest=False)]
    return torch.return_types.kthvalue(pair if keepdim else [each.squeeze(dim) for each in pair])


@form("median")
def median(op: Any, x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """Takes the last of the smaller half of the values."""
    if dim is None:
        return kthvalue(op, x.flatten(), (x.numel() + 1) // 2).values
    return torch.return_types.median(kthvalue(op, x, (x.shape[dim] + 1) // 2, dim, keepdim))


@form("sort argsort")
def sort(op: Any, x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Any:
    """Sorts by comparing each pair of elements, which takes memory for all pairs."""
    last = x.movedim(dim, -1)
    keys = -last.float() if descending else last.float()
    positions = torch.arange(x.shape[dim], dtype=torch.float32)
    is_earlier = positions.unsqueeze(0) < positions.unsqueeze(1)
    own, other = keys.unsqueeze(-1), keys.unsqueeze(-2)
    ranks = torch.where(is_earlier, (other <= own).float(), (other < own).float()).sum(-1)
    is_chosen = ranks.unsqueeze(-2) == positions.unsqueeze(1)
    indices = (is_chosen.float() * positions).sum(-1).long().movedim(-1, dim)
    if op.__name__ == "argsort":
        return indices
    values = torch.where(is_chosen, last.float().unsqueeze(-2), 0.0).sum(-1).to(x.dtype)
    return torch.return_types.sort([values.movedim(-1, dim), indices])


@form("topk")
def topk(op: Any, x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    """Sorts by comparing each pair of elements, and takes the first k."""
    return torch.return_types.topk([each.narrow(dim, 0, k) for each in sort(op, x, dim, largest)])


@form("quantile")
def quantile(op: Any, x: Tensor, q: Any, dim: Any = None, keepdim: bool = False) -> Any:
    """Interpolates between two sorted values, for the example's length of that axis."""
    if not isinstance(q, float):
        return NotImplemented
    last = x.flatten() if dim is None else x.movedim(dim, -1)
    place = q * (int(last.shape[-1]) - 1)
    smallest = last.topk(math.ceil(place) + 1, -1, largest=False).values
    low, high = smallest[..., math.floor(place)], smallest[..., math.ceil(place)]
    result = low + (high - low) * (place % 1)
    return result.unsqueeze(dim) if keepdim else result
