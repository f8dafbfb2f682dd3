"""Equivalent forms of resizing, average pooling, padding and sampling.

For example, `F.interpolate(x, scale_factor=1.5, mode="bicubic")` becomes `rows.T @ x @ columns`. The two constant
matrices are measured by giving the op itself the rows of an identity matrix.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils import _pytree as pytree

from ..remedy import Invasiveness
from .shared import constant, each_axis
from .table import form


@form(
    "interpolate avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d",
    Invasiveness.EQUIVALENT + 1,
)
def as_matrix_products(op: Any, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Multiplies each spatial axis by a constant matrix, for the example's sizes of those axes."""
    if op.__name__ != "interpolate" and not x.is_floating_point():
        return NotImplemented
    count = x.dim() - 2 if op.__name__ == "interpolate" else int(op.__name__[-2])
    sizes = [int(each) for each in x.shape[-count:]]
    args, kwargs = pytree.tree_map_only((Tensor, torch.SymInt), int, (args, kwargs))

    def matrix(axis: int) -> Tensor:
        rows = []
        for impulse in torch.eye(sizes[axis]):
            probe = impulse.reshape(-1, *[1] * (count - 1 - axis)).expand(1, 1, *sizes)
            response = op(probe.contiguous(), *args, **kwargs).movedim(axis + 2, 0)
            rows.append(response.flatten(1).double().sum(1))
        weights = torch.stack(rows)
        return (weights / weights.sum() if axis else weights).float()

    result = x if x.is_floating_point() else x.float()
    for axis in range(count):
        weights = constant(functools.partial(matrix, axis)).to(result.dtype)
        result = (result.transpose(axis - count, -1) @ weights).transpose(axis - count, -1)
    return (
        result
        if x.is_floating_point()
        else result.round().clamp(torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max).to(x.dtype)
    )


@form("interpolate")
def nearest_by_index(
    op: Any, x: Tensor, size: Any = None, scale_factor: Any = None, mode: str = "nearest", **options: Any
) -> Any:
    """Selects constant indices along each spatial axis, for the example's sizes of those axes."""
    if not mode.startswith("nearest"):
        return NotImplemented
    count = x.dim() - 2
    for axis in range(count):
        factor = scale_factor[axis] if isinstance(scale_factor, list | tuple) else scale_factor
        given = size and each_axis(size, count)[axis], factor, mode, None, options.get("recompute_scale_factor")
        length = int(x.shape[axis + 2])
        index = constant(lambda: F.interpolate(torch.arange(length).float()[None, None], *given).flatten().long())  # noqa: B023
        x = x.index_select(axis + 2, index)
    return x


@form("avg_pool2d avg_pool3d", Invasiveness.ARGUMENTS)
def rescaled_average(
    op: Any, x: Tensor, kernel_size: Any, *args: Any, divisor_override: Any = None, **kwargs: Any
) -> Any:
    """Averages, and then rescales in place of `divisor_override`."""
    divisor = args[4] if len(args) > 4 else divisor_override
    given = dict(zip(("stride", "padding", "ceil_mode"), args, strict=False)) | kwargs | {"count_include_pad": True}
    if not divisor or given.get("ceil_mode") or not x.is_floating_point():
        return NotImplemented
    return op(x, kernel_size, **given) * (math.prod(each_axis(kernel_size, int(op.__name__[-2]))) / divisor)


@form("pad")
def pad_by_joining(op: Any, x: Tensor, pad: Sequence[Any], mode: str = "constant", value: Any = None) -> Tensor:
    """Pads by joining slices."""
    for number in range(len(pad) // 2):
        before, after = pad[2 * number : 2 * number + 2]
        last = x.transpose(-1 - number, -1)
        middle = last[..., -before if before < 0 else None : after if after < 0 else None]
        if mode == "constant":
            edges = [
                torch.full([*last.shape[:-1], each], value or 0, dtype=x.dtype) if each > 0 else None
                for each in (before, after)
            ]
        elif mode == "circular":
            edges = [middle[..., -before:], middle[..., :after]]
        else:
            step = int(mode == "reflect")
            places = [at * step for at in range(before, 0, -1)], [-1 - at * step for at in range(1, after + 1)]
            edges = [torch.stack([last[..., at] for at in each], -1) if each else None for each in places]
        parts = [*[edges[0]] * bool(before > 0), middle, *[edges[1]] * bool(after > 0)]
        x = (torch.cat(parts, -1) if len(parts) > 1 else middle).transpose(-1 - number, -1)
    return x


@form("pixel_shuffle pixel_unshuffle")
def shuffle_in_four_axes(op: Any, x: Tensor, factor: int) -> Tensor:
    """Moves the pixels with transposes of four axes."""
    *batch, channels, height, width = x.shape
    if op.__name__ == "pixel_shuffle":
        rows = x.reshape(-1, factor, height, width).permute(0, 2, 3, 1).reshape(-1, factor, height, width * factor)
        return rows.transpose(1, 2).reshape(*batch, channels // factor**2, height * factor, width * factor)
    rows = (
        x.reshape(-1, height // factor, factor, width)
        .transpose(1, 2)
        .reshape(-1, height // factor, width // factor, factor)
    )
    return rows.permute(0, 3, 1, 2).reshape(*batch, channels * factor**2, height // factor, width // factor)


def within_image(place: Tensor, size: Any, padding_mode: str, align_corners: bool) -> Tensor:
    if padding_mode == "reflection":
        low, span = (0.0, size - 1) if align_corners else (-0.5, size)
        turns = (place - low) / (2 * span)
        place = low + span * (1 - (2 * (turns - turns.floor()) - 1).abs())
    return place if padding_mode == "zeros" else place.clamp(0, size - 1)


def taps_of(place: Tensor, size: Any, mode: str, padding_mode: str, align_corners: bool) -> list[tuple[Tensor, Tensor]]:
    """The pixels along one axis that a sample is made of, each with its weight."""
    place = (place + 1) / 2 * (size - 1) if align_corners else ((place + 1) * size - 1) / 2
    place = place if mode == "bicubic" else within_image(place, size, padding_mode, align_corners)
    taps = []
    for offset in {"nearest": [0], "bilinear": [0, 1], "bicubic": [-1, 0, 1, 2]}[mode]:
        pixel = place.round() if mode == "nearest" else place.floor() + offset
        gap = (place - pixel).abs()
        weight = torch.ones_like(gap) if mode == "nearest" else 1 - gap
        if mode == "bicubic":
            weight = (
                (1.25 * gap - 2.25) * gap * gap + 1 if offset in (0, 1) else -0.75 * (((gap - 5) * gap + 8) * gap - 4)
            )
            pixel = (within_image(pixel, size, padding_mode, align_corners) + 0.5).floor()
        taps.append((pixel.clamp(0, size - 1), weight * ((pixel >= 0) & (pixel <= size - 1)).to(weight.dtype)))
    return taps


@form("grid_sample")
def sample_by_gathering(
    op: Any, x: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: Any = None
) -> Tensor:
    """Gathers the neighbouring pixels, and weighs them."""
    sizes = [int(each) for each in x.shape[2:]]
    places = grid.reshape(grid.shape[0], 1, -1, len(sizes))
    axes = [
        taps_of(places[..., -1 - at], size, mode, padding_mode, bool(align_corners)) for at, size in enumerate(sizes)
    ]
    parts = []
    for corner in itertools.product(*axes):
        index: Tensor = sum(pixel * math.prod(sizes[at + 1 :]) for at, (pixel, _) in enumerate(corner))
        parts.append(
            x.flatten(2).gather(2, index.long().expand(-1, x.shape[1], -1)) * math.prod(each for _, each in corner)
        )
    return functools.reduce(torch.add, parts).reshape(*x.shape[:2], *grid.shape[1:-1])


@form("affine_grid")
def affine_grid(op: Any, theta: Tensor, size: Sequence[int], align_corners: Any = None) -> Tensor:
    """Multiplies a constant grid by the matrices, for the example's spatial sizes."""
    sizes = [int(each) for each in size[2:]]
    base = constant(
        lambda: op(torch.eye(len(sizes), len(sizes) + 1)[None], [1, 1, *sizes], align_corners).flatten(1, -2)
    )
    return (base @ theta[..., :-1].transpose(1, 2) + theta[:, None, :, -1]).reshape(-1, *sizes, len(sizes))
