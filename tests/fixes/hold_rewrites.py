"""Holds each rewrite to the op that it replaces, on the seeded sample inputs of torch's own operator tests.

It prints, as JSON, how often each form applied and where one gave another result than the op.
"""

import collections
import itertools
import json
import sys
import warnings

import torch
from torch.nn import functional as F
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from otel_diag._experiments.fixes.calls import results_of
from otel_diag._experiments.fixes.rewrites.table import all_rewrites, rewrites_for

MAX_SAMPLES = 24
NAMES = {name for each in all_rewrites() for name in each.names} | {"halve", "halve.default"}
applied = collections.Counter({each.form.__name__: 0 for each in all_rewrites()})
wrong = collections.defaultdict(list)


def copied(values):
    return pytree.tree_map_only(torch.Tensor, lambda each: each.detach().clone(), values)


def describe(values):
    def brief(each):
        return f"{str(each.dtype)[6:]}{list(each.shape)}"

    return str(pytree.tree_map_only(torch.Tensor, brief, values))


def is_beyond_its_promise(form, name, args, kwargs, expected):
    if name == "bincount":
        return len(expected[0]) > kwargs["minlength"]  # Its description has this condition.
    if form in ("integers_in_float32", "on_float32_inputs"):  # One is for ops that give floats, and one for the others.
        return expected[0].is_floating_point() == (form == "integers_in_float32")
    return name == "new_empty" or (name == "argsort" and not args[0].is_floating_point())


def hold(form, function, args, kwargs, expected):
    """A form may decline a call, or raise. The search for a fix then leaves it out."""
    own_args, own_kwargs = copied((args, kwargs))
    try:
        result = form(function, *own_args, **own_kwargs)
    except Exception:
        return
    if result is NotImplemented:
        return
    name = function.__name__
    actual = results_of(name, own_args, result)
    if is_beyond_its_promise(form.__name__, name, args, kwargs, expected):
        return
    if name in ("topk", "kthvalue", "median", "sort") and len(actual) == 2 and not args[0].is_floating_point():
        actual, expected = actual[:1], expected[:1]  # torch does not say which of equal values it takes.
    applied[form.__name__] += 1
    sizes = [
        float(each.abs().nan_to_num(0, 0, 0).max()) for each in expected if each.is_floating_point() and each.numel()
    ]
    try:
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4 * max([1e-2, *sizes]), equal_nan=True)
    except AssertionError as error:
        wrong[form.__name__].append(f"{function.__name__}{describe((args, kwargs))}: {str(error)[:90]}")


class Holding(torch.overrides.TorchFunctionMode):
    """Sees each call as `fix.py` does."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        before = copied((args, kwargs)) if name in NAMES else None
        result = function(*args, **kwargs)
        if before and (expected := results_of(name, args, result)):
            for rewrite in rewrites_for(name):
                if rewrite.names or rewrite.form in general:
                    hold(rewrite.form, function, *before, expected)
        return result


def is_usual(sample):
    """The forms are not for scalars or empty tensors."""
    return not torch.is_tensor(sample.input) or (sample.input.dim() and 0 < sample.input.numel() < 2000)


@torch.library.custom_op("tests::halve", mutates_args=())
def halve(x: torch.Tensor) -> torch.Tensor:
    return x / 2


def further_calls():
    """Those for which torch has no samples."""
    x, rows, mask = torch.randn(3, 4, 5), torch.tensor([2, 0]), torch.randn(3, 4) > 0
    for layer in (torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN):
        for layers, both, first, bias in itertools.product((1, 2), *[(False, True)] * 3):
            layer(5, 6, layers, bidirectional=both, batch_first=first, bias=bias)(x)
    torch.nn.LSTM(5, 6, proj_size=3)(x)
    for key in (rows, (slice(None), rows), (rows, rows), (..., rows), (rows, slice(None), -rows), mask):
        x[key]
        x.clone()[key] = 2.5
    x.clone()[rows] = torch.randn(2, 4, 5)
    torch.randint(0, 256, (9,)) & 13, torch.randint(0, 256, (9,)) >> 3, torch.randint(0, 256, (9,)) << 2
    x.transpose(0, 1).softmax(1), x.double().tanh() + 1, x.sum(1, dtype=torch.float64), x * torch.tensor(2.0)
    x.index_select(0, rows.int()), F.embedding(rows.int(), x[0]), torch.eye(3, dtype=torch.bool)
    torch.cat([x, x.long()]), torch.add(x, x, alpha=2), torch.arange(6).exp2(), x.view(12, 5)
    F.pixel_unshuffle(F.pixel_shuffle(torch.randn(2, 8, 3, 5), 2), 2), x.gather(2, x.argsort().int())
    torch.linalg.cholesky(x @ x.mT + torch.eye(4)), F.affine_grid(x[:, :2, :3], [3, 1, 4, 5], align_corners=False)
    halve(x), torch.ops.tests.halve(x)
    x[:], x[..., :5], x[:, :9], x[..., :4], x[:3, ..., :4], x[:, ::2], x[1:]
    torch.where(x > 0, x, 0), torch.where(x > 0, 1, 2.5), x.where(x > 0, 1.0), x**2.5, x.long() % 2
    x.topk(2, sorted=False).values.sort(), (x * 9).int().cumsum(1), (x * 9).long().amax(1)
    F.fold(torch.randn(2, 12, 12), (4, 5), 2), F.fold(torch.randn(8, 9), (6, 7), 2, padding=1, stride=3)


warnings.simplefilter("ignore")
torch.manual_seed(int(sys.argv[1]))
# The forms for any op are held on a few ops here, and on the model's own calls by each search.
general = []
for info in op_db:
    if {info.name.rpartition(".")[2], info.name.replace(".", "_"), getattr(info.op, "__name__", "")} & NAMES:
        for dtype in {torch.float32, torch.int64, torch.bool} & set(info.supported_dtypes("cpu")):
            samples = list(filter(is_usual, info.sample_inputs("cpu", dtype)))
            for sample in samples[:: 1 + len(samples) // MAX_SAMPLES]:
                with Holding():
                    info.op(sample.input, *sample.args, **sample.kwargs)
general = [each.form for each in all_rewrites() if not each.names]
with torch.no_grad(), Holding():
    further_calls()
print(json.dumps({"applied": applied, "wrong": wrong}))
