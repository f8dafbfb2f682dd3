"""Equivalent forms of convolutions and of max pooling.

For example, `F.conv1d(x, weight, padding="same")` becomes `F.conv1d(F.pad(x, (1, 1)), weight)`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ..remedy import Invasiveness
from .shared import constant, each_axis, windows
from .table import form


def padded(x: Tensor, before: Sequence[int], after: Sequence[int], value: float = 0.0) -> Tensor:
    """Pads the last axes. A negative amount cuts."""
    for axis, first, last in zip(range(-len(before), 0), before, after, strict=True):
        if min(first, last) < 0:
            x = x[(..., slice(max(-first, 0), min(last, 0) or None), *[slice(None)] * (-axis - 1))]
    amounts = [max(amount, 0) for pair in zip(before[::-1], after[::-1], strict=True) for amount in pair]
    return F.pad(x, amounts, value=value) if any(amounts) else x


def padded_for(x: Tensor, weight: Tensor, padding: Any, dilation: Any) -> Tensor:
    count = weight.dim() - 2
    if padding != "same":
        amounts = each_axis(0 if padding == "valid" else padding, count)
        return padded(x, amounts, amounts)
    totals = [(int(size) - 1) * gap for size, gap in zip(weight.shape[2:], each_axis(dilation, count), strict=True)]
    return padded(x, [each // 2 for each in totals], [each - each // 2 for each in totals])


@form("conv1d conv2d conv3d", Invasiveness.ARGUMENTS)
def padded_first(
    op: Any,
    x: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    """Pads in a step of its own."""
    if not isinstance(padding, str):
        return NotImplemented
    return op(padded_for(x, weight, padding, dilation), weight, bias, stride, 0, dilation, groups)


@form("conv1d")
def as_conv2d(
    op: Any,
    x: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """Convolves an image of one row."""
    rows = padded_for(x, weight, padding, dilation).unsqueeze(-2)
    stride, dilation = ([1, *each_axis(each, 1)] for each in (stride, dilation))
    return F.conv2d(rows, weight.unsqueeze(2), bias, stride, 0, dilation, groups).squeeze(-2)


@form("conv3d")
def frame_by_frame(
    op: Any,
    x: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """Sums a 2D convolution for each frame of the kernel."""
    stride, dilation = each_axis(stride, 3), each_axis(dilation, 3)
    total = 0
    clips = windows(padded_for(x, weight, padding, dilation), [int(weight.shape[2]), 1, 1], [stride[0], 1, 1], dilation)
    for at, clip in enumerate(clips):
        frames = clip.transpose(1, 2).flatten(0, 1)
        total = total + F.conv2d(frames, weight[:, :, at], None if at else bias, stride[1:], 0, dilation[1:], groups)
    result: Tensor = total
    return result.reshape(x.shape[0], -1, *result.shape[1:]).transpose(1, 2)


@form("conv1d conv2d conv3d", Invasiveness.WORKAROUND - 1)
def convolution_as_product(
    op: Any,
    x: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    """Convolves as a matrix product of shifted slices, which takes memory for each element of the kernel."""
    if x.dim() != weight.dim():
        return NotImplemented
    count = weight.dim() - 2
    kernel = each_axis(weight.shape[2:], count)
    slices = windows(
        padded_for(x, weight, padding, dilation), kernel, each_axis(stride, count), each_axis(dilation, count)
    )
    columns = torch.stack([each.flatten(2) for each in slices], 2).reshape(
        x.shape[0], groups, int(weight[0].numel()), -1
    )
    result = (weight.reshape(1, groups, int(weight.shape[0]) // groups, -1) @ columns).flatten(1, 2)
    return (result if bias is None else result + bias.unsqueeze(1)).reshape(x.shape[0], -1, *slices[0].shape[2:])


@form("conv_transpose1d conv_transpose2d conv_transpose3d", Invasiveness.ARGUMENTS)
def cropped_afterwards(
    op: Any,
    x: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Any:
    """Crops and pads the result in a step of its own."""
    count = weight.dim() - 2
    before, extra = [-each for each in each_axis(padding, count)], each_axis(output_padding, count)
    if not any(before + extra):
        return NotImplemented
    result = padded(
        op(x, weight, None, stride, 0, 0, groups, dilation), before, list(map(sum, zip(before, extra, strict=True)))
    )
    return result if bias is None else result + bias.reshape(-1, *[1] * count)


def spread_out(x: Tensor, stride: Sequence[int]) -> Tensor:
    """Puts zeros between the elements of the last axes."""
    for axis, step in zip(range(-len(stride), 0), stride, strict=True):
        if step > 1:
            last = x.movedim(axis, -1)
            gaps = F.pad(last.reshape(-1, last.shape[-1], 1), (0, step - 1)).reshape(*last.shape[:-1], -1)
            x = gaps[..., : 1 - step].movedim(-1, axis)
    return x


@form("conv_transpose1d conv_transpose2d conv_transpose3d")
def as_a_convolution(
    op: Any,
    x: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    """Puts zeros between the input's elements, and convolves with the flipped kernel."""
    count = weight.dim() - 2
    kernel, dilation = each_axis(weight.shape[2:], count), each_axis(dilation, count)
    before = [
        (size - 1) * gap - cut for size, gap, cut in zip(kernel, dilation, each_axis(padding, count), strict=True)
    ]
    after = list(map(sum, zip(before, each_axis(output_padding, count), strict=True)))
    flipped = weight.flatten(2).flip(2).reshape(groups, int(weight.shape[0]) // groups, int(weight.shape[1]), -1)
    flipped = flipped.transpose(1, 2).reshape(-1, int(weight.shape[0]) // groups, *kernel)
    convolve = getattr(F, f"conv{count}d")
    return convolve(
        padded(spread_out(x, each_axis(stride, count)), before, after), flipped, bias, 1, 0, dilation, groups
    )


@form("max_pool1d max_pool2d max_pool3d avg_pool1d avg_pool2d avg_pool3d", Invasiveness.ARGUMENTS)
def with_a_size_for_each_axis(
    op: Any, x: Tensor, kernel_size: Any, stride: Any = None, *args: Any, **kwargs: Any
) -> Any:
    """Gives the kernel's size and the stride for each axis."""
    count = int(op.__name__[-2])
    if all(isinstance(each, list | tuple) and len(each) == count for each in (kernel_size, stride)):
        return NotImplemented
    return op(x, each_axis(kernel_size, count), each_axis(stride or kernel_size, count), *args, **kwargs)


@form("max_pool1d max_pool2d max_pool3d max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices")
def maximum_of_slices(
    op: Any,
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Takes the maximum of shifted slices."""
    count = int(op.__name__[8])
    kernel, stride, padding, dilation = (
        each_axis(each, count) for each in (kernel_size, stride or kernel_size, padding, dilation)
    )
    after = list(padding)
    for axis in range(count if ceil_mode else 0):
        size = int(x.shape[axis - count]) + padding[axis]
        room = size + padding[axis] - (kernel[axis] - 1) * dilation[axis] - 1
        after[axis] += -room % stride[axis] * (room + -room % stride[axis] < size)
    best, *others = windows(padded(x, padding, after, torch.finfo(x.dtype).min), kernel, stride, dilation)
    if not op.__name__.endswith("indices"):
        return functools.reduce(torch.maximum, others, best)
    positions = torch.arange(math.prod(x.shape[-count:]), dtype=torch.float32).reshape(1, *x.shape[-count:])
    place, *places = windows(padded(positions, padding, after), kernel, stride, dilation)
    for other, other_place in zip(others, places, strict=True):
        best, place = torch.maximum(best, other), torch.where(other > best, other_place, place)
    return best, place.expand_as(best).long()


@form("adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d")
def maximum_of_bins(op: Any, x: Tensor, output_size: Any, return_indices: bool = False) -> Tensor:
    """Takes the maximum of each bin, axis by axis."""
    count = int(op.__name__[-2])
    for axis, bins in zip(range(-count, 0), each_axis(output_size, count), strict=True):
        size = int(x.shape[axis]) if bins > 1 else 0
        limits = [(at * size // bins, -(-(at + 1) * size // bins)) for at in range(bins)]
        parts = [x.narrow(axis, start, end - start) for start, end in limits] if size else [x]
        x = torch.cat([each.amax(axis, keepdim=True) for each in parts], axis)
    return x


@form("unfold")
def unfold(
    op: Any, x: Tensor, kernel_size: Any, *args: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    """Stacks shifted slices."""
    if args:  # This is the method, which takes an axis, a size and a step.
        slices = windows(x.movedim(kernel_size, -1), [args[0]], [args[1]], [1])
        return torch.stack([each.movedim(-1, kernel_size) for each in slices], -1)
    amounts = each_axis(padding, 2)
    slices = windows(padded(x, amounts, amounts), *(each_axis(each, 2) for each in (kernel_size, stride, dilation)))
    return torch.stack([each.flatten(-2) for each in slices], -2).flatten(-3, -2)


@form("fold")
def fold(
    op: Any, x: Tensor, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    """Adds the blocks up with a transposed convolution."""
    size, kernel, gap, cut, step = (
        each_axis(each, 2) for each in (output_size, kernel_size, dilation, padding, stride)
    )
    rooms = [size[at] + 2 * cut[at] - gap[at] * (kernel[at] - 1) - 1 for at in (0, 1)]
    blocks = x.reshape(-1, math.prod(kernel), *(rooms[at] // step[at] + 1 for at in (0, 1)))
    weight = constant(lambda: torch.eye(math.prod(kernel)).reshape(-1, 1, *kernel)).to(x.dtype)
    image = F.conv_transpose2d(blocks, weight, None, step, 0, 0, 1, gap)
    image = padded(image, [-each for each in cut], [rooms[at] % step[at] - cut[at] for at in (0, 1)])
    return image.reshape(*x.shape[:-2], -1, *size)
