"""Many small exports, most with one known fault. Each model's name says what `run --verify` must find in it."""

import sys

import torch
from onnxscript import opset18 as op
from torch import nn
from torch.nn import functional


class Model(nn.Module):
    """Puts healthy nodes before and behind the one that a case is about."""

    def __init__(self, middle):
        super().__init__()
        self.first = nn.Linear(6, 6)
        self.middle = middle

    def forward(self, x):
        return (self.middle(self.first(x)) * 2).tanh()


def wrong_divisor(x):
    return functional.avg_pool2d(x, 2, divisor_override=3)  # GUILTY wrong_divisor aten.avg_pool2d.default


def wrong_mean(x):
    groups = torch.arange(6).expand_as(x) // 3
    return x.scatter_reduce(3, groups, x.exp(), "mean", include_self=False)  # GUILTY wrong_mean aten.scatter_reduce.two


def wrong_angle(x):
    return torch.atan2(x.relu(), -x.exp()) / 10  # GUILTY wrong_angle aten.atan2.default


def wrong_attention(x):
    mask = torch.ones(6, 6).tril(-1) > 0
    attend = functional.scaled_dot_product_attention
    return attend(x, x, x, mask)  # GUILTY wrong_attention aten.scaled_dot_product_attention.default


def wrong_by_a_hundredth(x):
    hidden = x.cos()
    hidden = functional.silu(hidden)  # GUILTY wrong_by_a_hundredth aten.silu.default
    return hidden.sin()


def wrong_beside_a_mask(x):
    masked = torch.add(torch.full((6, 6), -1e9).triu(1), x)
    masked = functional.leaky_relu(masked, 0.9)  # GUILTY wrong_beside_a_mask aten.leaky_relu.default
    return masked.softmax(-1)


def wrong_then_tiny(x):
    pooled = functional.avg_pool2d(x, 2, divisor_override=6)  # GUILTY wrong_then_tiny aten.avg_pool2d.default
    return pooled * 1e-7


def wrong_shape(x):
    clipped = functional.hardswish(x)  # GUILTY wrong_shape aten.hardswish.default
    return clipped.exp().chunk(2, 1)[0].mean(-1)


def wrong_epsilon_in_some_rows(x):
    hidden = (x - 0.7).relu()
    total = hidden.sum(-1, keepdim=True) + 1e-9  # GUILTY wrong_epsilon_in_some_rows aten.add.Tensor
    return hidden / total


def wrong_tiny_logarithm_scaled_up(x):
    tiny = x.abs() * 1e-8
    logarithm = tiny.log1p()  # GUILTY wrong_tiny_logarithm_scaled_up aten.log1p.default
    return logarithm * 1e8


def healthy_sum_that_cancels(x):
    wide = x.repeat(1, 1, 1, 100)
    return (wide - wide.mean(-1, keepdim=True)).sum(-1) * 100


def healthy_product_that_cancels(x):
    wide = x.repeat(1, 1, 1, 100)
    return (wide - wide.mean(-1, keepdim=True)) @ torch.ones(600, 4) / 600


def unchecked_random(x):
    return functional.dropout(x + torch.randn_like(x), 0.5, training=True) * torch.rand_like(x)


def healthy_ties(x):
    _, indices = (x * 0).topk(3)
    pooled, places = functional.max_pool2d((x > 0).float(), 2, return_indices=True)
    return x.gather(-1, indices).sum() + (x * 0).sort(descending=True).indices + pooled.sum() + places.sum() / 1000


def healthy_tiny_logarithm(x):
    return (x.abs() * 1e-8).log1p()


def healthy_error_that_is_cut_off(x):
    return x + (wrong_divisor(x.abs()) >= 0).float().mean()


def healthy_complex(x):
    return torch.view_as_real(torch.fft.rfft(x))


def healthy_branch_and_split(x):
    left, right = x.chunk(2, -1)
    return torch.cond(x.sum() > 0, lambda a, b: a * b, lambda a, b: a - b, (left.clone(), right.clone()))


def refused_tangent(x):
    return x.double().tan().float()  # GUILTY refused_tangent aten.tan.default


def silu_off_by_a_hundredth(x):
    return op.Mul(x, op.Sigmoid(op.Mul(x, op.CastLike(1.01, x))))


def leaky_relu_that_halves_positives(x, negative_slope: float = 0.01):
    return op.Where(op.Less(x, 0.0), op.Mul(x, negative_slope), op.Mul(x, 0.5))


def hardswish_that_repeats_its_rows(x):
    return op.Concat(x, x, axis=3)


def main():
    for name, middle in list(globals().items()):
        if name.startswith(tuple(sys.argv[1:]) or ("wrong_", "healthy_", "unchecked_", "refused_")):
            torch.manual_seed(0)
            model = Model(middle).eval()
            table = {torch.ops.aten.silu.default: silu_off_by_a_hundredth}
            table[torch.ops.aten.leaky_relu.default] = leaky_relu_that_halves_positives
            table[torch.ops.aten.hardswish.default] = hardswish_that_repeats_its_rows
            example = torch.randn(1, 2, 6, 6)
            options = {"input_names": ["image"], "output_names": ["result"], "dynamo": True, "verbose": False}
            torch.onnx.export(model, (example,), f"{name}.onnx", custom_translation_table=table, **options)


if __name__ == "__main__":
    main()
