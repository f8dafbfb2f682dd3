"""Equivalent forms of normalisations, attention, recurrent layers and losses.

For example, `F.layer_norm(x, (16,))` becomes `(x - mean) * rsqrt(variance + eps)`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ..remedy import Invasiveness
from .shared import one_hot, windows
from .table import form


def standardised(x: Tensor, axes: Sequence[int], eps: float) -> Tensor:
    wide = x if x.dtype == torch.float64 else x.float()
    centred = wide - wide.mean(axes, keepdim=True)
    return (centred / ((centred * centred).mean(axes, keepdim=True) + eps).sqrt()).to(x.dtype)


def scaled(x: Tensor, weight: Any, bias: Any, later_axes: int) -> Tensor:
    result = x if weight is None else x * weight[(..., *[None] * later_axes)]
    return (result if bias is None else result + bias[(..., *[None] * later_axes)]).to(x.dtype)


@form("layer_norm")
def layer_norm(
    op: Any, x: Tensor, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    """Normalises with means and a square root."""
    return scaled(standardised(x, list(range(-len(normalized_shape), 0)), eps), weight, bias, 0)


@form("group_norm")
def group_norm(op: Any, x: Tensor, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Tensor:
    """Normalises with means and a square root."""
    return scaled(
        standardised(x.reshape(x.shape[0], num_groups, -1), [2], eps).reshape(x.shape), weight, bias, x.dim() - 2
    )


@form("batch_norm instance_norm")
def channel_norm(op: Any, x: Tensor, running_mean: Any = None, running_var: Any = None, **options: Any) -> Tensor:
    """Normalises with means and a square root."""
    spatial = list(range(2, x.dim()))
    if options.get("training") or options.get("use_input_stats"):
        x = standardised(x, [0, *spatial] if op.__name__ == "batch_norm" else spatial, options["eps"])
    else:
        x = scaled(
            scaled(x, None, -running_mean, len(spatial)), 1 / (running_var + options["eps"]).sqrt(), None, len(spatial)
        )
    return scaled(x, options["weight"], options["bias"], len(spatial))


@form("rms_norm")
def rms_norm(op: Any, x: Tensor, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Tensor:
    """Normalises with a mean and a square root."""
    mean = (x * x).mean(list(range(-len(normalized_shape), 0)), keepdim=True)
    return scaled(x / (mean + (torch.finfo(x.dtype).eps if eps is None else eps)).sqrt(), weight, None, 0)


@form("normalize")
def normalize(op: Any, x: Tensor, p: float = 2.0, dim: Any = 1, eps: float = 1e-12, out: None = None) -> Tensor:
    """Divides by a norm that is computed from a sum."""
    return x / ((x.abs() ** p).sum(dim, keepdim=True) ** (1 / p)).clamp(min=eps)


@form("local_response_norm")
def local_response_norm(
    op: Any, x: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Sums the squares of the neighbouring channels as slices."""
    squares = F.pad((x * x).movedim(1, -1), (size // 2, (size - 1) // 2))
    return x / (torch.stack(windows(squares, [size], [1], [1])).sum(0) * (alpha / size) + k).movedim(-1, 1) ** beta


@form("scaled_dot_product_attention")
def attention(
    op: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: Any = None,
    enable_gqa: bool = False,
) -> Any:
    """Computes attention from two matrix products. A row that is all masked gives zeros, as in torch."""
    if dropout_p:
        return NotImplemented
    if enable_gqa:
        groups = int(query.shape[-3]) // int(key.shape[-3])
        key, value = (torch.stack([each] * groups, -3).flatten(-4, -3) for each in (key, value))
    scores = query @ key.transpose(-2, -1) * (int(query.shape[-1]) ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = torch.arange(key.shape[-2]).unsqueeze(0) <= torch.arange(query.shape[-2]).unsqueeze(1)
    if attn_mask is None:
        return scores.softmax(-1) @ value
    if attn_mask.dtype != torch.bool:
        scores, attn_mask = scores + attn_mask, attn_mask > -math.inf
    weights = torch.where(attn_mask, scores, torch.finfo(scores.dtype).min).softmax(-1)
    return (weights * attn_mask.to(weights.dtype)) @ value


def recurrent_step(kind: str, x: Tensor, state: list[Tensor], weights: list[Any]) -> list[Tensor]:
    """`weights` are those for the input and the state, their biases, and the projection. Some may be None."""
    given, kept = F.linear(x, weights[0], weights[2]), F.linear(state[0], weights[1], weights[3])
    if kind == "gru":
        (reset, update, new), (kept_reset, kept_update, kept_new) = given.chunk(3, -1), kept.chunk(3, -1)
        new = (new + (reset + kept_reset).sigmoid() * kept_new).tanh()
        return [new + (update + kept_update).sigmoid() * (state[0] - new)]
    if kind != "lstm":
        return [(given + kept).relu() if kind == "rnn_relu" else (given + kept).tanh()]
    admit, forget, new, show = (given + kept).chunk(4, -1)
    cell = forget.sigmoid() * state[1] + admit.sigmoid() * new.tanh()
    hidden = show.sigmoid() * cell.tanh()
    return [hidden if weights[4] is None else F.linear(hidden, weights[4]), cell]


@form("lstm gru rnn_tanh rnn_relu", Invasiveness.WORKAROUND - 1)
def unrolled(op: Any, x: Tensor, start: Any, weights: list[Tensor], *options: Any) -> Any:
    """Unrolls the recurrent layer, for the example's number of steps."""
    has_biases, layers, _, _, is_bidirectional, is_batch_first = options
    start, directions = list(start) if op.__name__ == "lstm" else [start], 1 + is_bidirectional
    count, ends = len(weights) // (layers * directions), []
    steps = [x.select(int(is_batch_first), at) for at in range(int(x.shape[int(is_batch_first)]))]
    for layer in range(layers):
        runs = []
        for number in range(layer * directions, (layer + 1) * directions):
            own, order = weights[number * count : (number + 1) * count], -1 if number % directions else 1
            state, outputs = [each[number] for each in start], []
            for step in steps[::order]:
                state = recurrent_step(
                    op.__name__, step, state, [*own[:2], *[None] * 2 * (not has_biases), *own[2:], None]
                )
                outputs.append(state[0])
            runs.append(outputs[::order])
            ends.append(state)
        steps = [torch.cat(each, -1) for each in zip(*runs, strict=True)]
    return torch.stack(steps, int(is_batch_first)), *map(torch.stack, zip(*ends, strict=True))


@form("cross_entropy nll_loss")
def class_loss(op: Any, x: Tensor, target: Tensor, weight: Any = None, **options: Any) -> Any:
    """Computes the loss as a weighted sum over the classes."""
    if weight is not None:
        return NotImplemented
    axis = min(1, x.dim() - 1)
    logs = (x.log_softmax(axis) if op.__name__ == "cross_entropy" else x).movedim(axis, -1)
    if target.is_floating_point():
        shares, counted = target.movedim(axis, -1), torch.ones_like(logs[..., 0])
    else:
        shares, counted = (
            one_hot(target.int(), logs.shape[-1]).to(x.dtype),
            (target.int() != options["ignore_index"]).to(x.dtype),
        )
    smoothing = options.get("label_smoothing", 0.0)
    losses = -((shares * (1 - smoothing) + smoothing / logs.shape[-1]) * logs).sum(-1) * counted
    return (
        losses
        if options["reduction"] == "none"
        else losses.sum() / (counted.sum() if options["reduction"] == "mean" else 1)
    )
