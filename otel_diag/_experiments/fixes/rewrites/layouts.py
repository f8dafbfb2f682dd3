"""Rewrites that change how the tensors of a call are laid out, and not what is computed.

For example, `frame.index_select(1, order)` on a channels-last frame becomes the same call on `frame.contiguous()`.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from ..remedy import Invasiveness
from .table import form


@form("view", Invasiveness.LAYOUT)
def view_of_a_copy(op: Any, x: Tensor, *shape: Any) -> Any:
    """Views a contiguous copy, which can take any shape."""
    return (
        NotImplemented
        if isinstance(shape[0], torch.dtype)
        else x.clone(memory_format=torch.contiguous_format).view(*shape)
    )


@form("", Invasiveness.LAYOUT)
def on_contiguous_inputs(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Makes the inputs contiguous first."""
    if all(each.is_contiguous() for each in pytree.tree_leaves(args) if torch.is_tensor(each)):
        return NotImplemented
    return op(*pytree.tree_map_only(Tensor, lambda each: each.contiguous(), args), **kwargs)


@form(
    "conv1d conv2d conv3d conv_transpose1d conv_transpose2d max_pool1d max_pool2d avg_pool1d avg_pool2d "
    "adaptive_avg_pool2d adaptive_max_pool2d fold unfold pixel_shuffle pixel_unshuffle pad",
    Invasiveness.LAYOUT,
)
def with_a_batch_axis(op: Any, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Gives the input a batch axis, and takes it off the result."""
    if op is Tensor.unfold or x.dim() != (
        2 if op.__name__ == "fold" or op.__name__.endswith("1d") else 4 if "3d" in op.__name__ else 3
    ):
        return NotImplemented
    return op(x.unsqueeze(0), *args, **kwargs).squeeze(0)


@form("pad pixel_shuffle pixel_unshuffle softmax log_softmax linear tril triu", Invasiveness.LAYOUT)
def with_four_axes(op: Any, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Merges the leading axes, so that the op sees four."""
    if x.dim() <= 4:
        return NotImplemented
    result = op(x.flatten(0, -4), *args, **kwargs)
    return result.reshape(*x.shape[:-3], *result.shape[1:])


@form("prelu group_norm instance_norm", Invasiveness.LAYOUT)
def as_an_image(op: Any, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Gives the input the four axes of an image."""
    if x.dim() == 4:
        return NotImplemented
    return op(x.reshape(x.shape[0], x.shape[1], -1, 1), *args, **kwargs).reshape(x.shape)


@form("", Invasiveness.LAYOUT)
def on_vectors(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Gives each scalar tensor an axis of size 1."""
    if not any(torch.is_tensor(each) and each.dim() == 0 for each in args):
        return NotImplemented
    result = op(*(each.reshape(1) if torch.is_tensor(each) and each.dim() == 0 else each for each in args), **kwargs)
    return result.reshape(()) if all(each.dim() == 0 for each in args if torch.is_tensor(each)) else result


@form("", Invasiveness.WORKAROUND)
def on_a_copy(op: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    """Copies the input first, which parts the op from the one before it."""
    if not torch.is_tensor(x) or op.__name__ == "__setitem__":
        return NotImplemented
    return op(torch.stack([x, x])[0].contiguous(), *args, **kwargs)


@form("", Invasiveness.WORKAROUND)
def with_fixed_shapes(op: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    """Fixes the shapes of the inputs after the first at those of the example."""
    if not any(torch.is_tensor(each) and each.dim() for each in args):
        return NotImplemented
    return op(x, *pytree.tree_map_only(Tensor, lambda each: each.reshape(*map(int, each.shape)), args), **kwargs)
