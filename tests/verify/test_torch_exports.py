"""`run --verify` on real exports."""

import re
from pathlib import Path

import pytest

from tests.integrations.test_torch import RESNET
from tests.support.programs import python_of

pytestmark = pytest.mark.full

EXPORTS = Path(__file__).with_name("exports.py")
VERIFY = {"flags": ["--verify"]}
POOL = """
import sys, torch
class Pool(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.avg_pool2d(x, 2, divisor_override=3)
torch.manual_seed(0)
x = torch.randn(1, 1, 4, 4)
"""


def test_each_fault_names_exactly_its_node_and_line_and_no_healthy_export_draws_one(shell):
    done = shell.cli("run", "--verify", "--", python_of("torch"), EXPORTS)
    summary = shell.json("summary")
    lines = enumerate(EXPORTS.read_text().splitlines(), 1)
    marks = [(number, *match.groups()) for number, line in lines if (match := re.search(r"# GUILTY (\S+) (\S+)", line))]
    found = [(each["source"], each["op"], each["count"], each["kind"]) for each in summary["failures"]]
    assert found == [(f"{EXPORTS}:{number}", op, 1, "NUMERIC_MISMATCH") for number, _, op in marks]
    assert summary["warnings"] == [] and "wrong_divisor.onnx gives wrong numbers" in done.stderr

    by_name = {each["model"].removesuffix(".onnx"): each for each in summary["verifications"]}
    assert [name for name, each in by_name.items() if each["mismatches"]] == [name for _, name, _ in marks]
    assert [name for name, each in by_name.items() if not each["compared"]] == ["unverified_tangent"]
    expected_notes = {
        "healthy_random": "random results",
        "healthy_ties": "equal elements: topk",
        "healthy_error_that_is_cut_off": "change no output: avg_pool2d",
        "healthy_tiny_logarithm": "may be rounding: log1p",
        "wrong_shape": "an input of the wrong shape",
        "unverified_tangent": "Could not find an implementation for Tan",
    }
    assert all(words in by_name[name]["notes"][0] for name, words in expected_notes.items())
    *lowerings, optimiser = (each["message"] for each in summary["failures"])
    assert all(re.match(".*(no new NaN|the shape is).*its lowering", each) for each in lowerings)
    assert "rewrite add_0_rule" in optimiser and "NaN appears" in optimiser


@pytest.mark.parametrize("torch", ["torch-2.8", "torch-2.14"])
def test_other_releases_of_torch(torch, shell):
    shell.cli("run", "--verify", "--", python_of(torch), EXPORTS, "wrong_divisor", "healthy_tiny")
    summary = shell.json("summary")
    assert [each["op"] for each in summary["failures"]] == ["aten.avg_pool2d.default"]
    assert [bool(each["compared"]) for each in summary["verifications"]] == [True, True]


def test_the_torchscript_exporters_outputs_are_compared_and_no_name_of_an_input_misleads(shell):
    source = """
class Double(torch.nn.Module):
    def forward(self, x, unused):
        return x * 2
torch.onnx.export(Double(), (x, torch.ones(3)), "double.onnx", dynamo=False)
class Sized(torch.nn.Module):
    def forward(self, unused, x):
        return x * 2, x.size(2)
torch.onnx.export(Sized(), (x + 1, x), "sized.onnx", input_names=["mask", "image"], dynamo=False)
class Difference(torch.nn.Module):
    def forward(self, a, b):
        return a - b
torch.onnx.export(Difference().eval(), (x, x + 1), "swapped.onnx", input_names=["b", "a"], dynamo=True)
torch.onnx.export(Pool(), (x,), "pool.onnx", dynamo=False)
"""
    shell.traced(POOL + source, python=python_of("torch"), **VERIFY)
    summary = shell.json("summary")
    assert [(each["outputs"], each["mismatches"]) for each in summary["verifications"]] == [
        (True, 0),
        (True, 0),
        (True, 0),
        (True, 1),
    ]
    (failure,) = summary["failures"]
    assert (failure["kind"], failure["nodes"]) == ("NUMERIC_MISMATCH", [])
    assert "no node can be named with dynamo=False" in failure["message"]
    assert "the failure has no node" in shell.cli("repro", code=1).stderr


def test_an_invalid_model_fails_at_its_node_and_is_not_fixed_by_a_run_that_does_not_verify(shell):
    source = """
        import torch
        class Masks(torch.nn.Module):
            def forward(self, tokens):
                ignored = (tokens == 0) + (tokens == 1)
                return tokens.masked_fill(ignored, 5)
        torch.onnx.export(Masks().eval(), (torch.arange(4),), "masks.onnx")
    """
    done = shell.traced(source, python=python_of("torch"), **VERIFY)
    assert "masks.onnx is an invalid model: INVALID_ONNX_MODEL aten.add.Tensor" in done.stderr
    (failure,) = shell.json("summary")["failures"]
    assert (failure["source"], "tensor(bool)" in failure["message"]) == (f"{shell.folder / 'program.py'}:4", True)
    assert "the same failure came back" in shell.cli("repro").stderr

    verified_run = shell.json("summary")["run"]["id"]
    other = "import otel_diag; otel_diag.configure(verify=True); torch.onnx.export(torch.nn.ReLU(), (torch.ones(1),))"
    shell.traced(source + f"    {other}", python=python_of("torch"))
    changes = {each["name"]: each["change"] for each in shell.json("zoo")["conversions"]}
    assert changes == {"masks.onnx": "unverified", "ReLU": "new"}
    diff = shell.json("diff", verified_run)
    assert (diff["fixed"], [each["kind"] for each in diff["unverified"]]) == ([], ["INVALID_ONNX_MODEL"])


def test_verifying_leaves_the_program_as_it_was(shell):
    source = """
        import hashlib, os, random, sys, torch
        class Busy(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.norm = torch.nn.BatchNorm1d(4)
                self.register_buffer("calls", torch.zeros(()))
            def forward(self, x):
                print("forward")
                self.calls.add_(1)
                return self.norm(x.mul_(2)) + torch.rand(4) * noisy
        for noisy in (0, 1):
            torch.manual_seed(0), random.seed(0)
            model, x = Busy(), torch.full((3, 4), 0.123456).cumsum(0)
            torch.onnx.export(model.train(bool(noisy)), (x,), "busy.onnx", verbose=False)
            print(x, model.state_dict(), torch.rand(1), random.random(), torch.get_num_threads())
        print("onnxruntime" in sys.modules, hashlib.sha256(open("busy.onnx", "rb").read()).hexdigest())
        print(sorted(set(os.listdir()) - {"state"}))
        sys.exit(3)
    """
    python = python_of("torch")
    verified = shell.traced(source, python=python, code=3, **VERIFY)
    assert verified.stdout == shell.run(python, "program.py", code=3).stdout
    summary = shell.json("summary")
    assert [each["outputs"] for each in summary["verifications"]] == [True, True]
    # The exporter really does write a BatchNorm that is in training as one for inference.
    assert [each["op"] for each in summary["failures"]] == ["aten._native_batch_norm_legit_functional.default"]
    assert len(summary["processes"]) == 1 and "onnxruntime" in summary["run"]["versions"]


def test_a_graph_that_is_not_the_model_is_blamed_on_the_capture(shell):
    source = """
        import torch, otel_diag
        otel_diag.configure(verify=True)
        class TwoFaced(torch.nn.Module):
            def forward(self, x):
                return x * 2 if torch.onnx.is_in_onnx_export() else x * 3
        torch.onnx.export(TwoFaced().eval(), (torch.ones(3),))
    """
    shell.run(python_of("torch"), shell.write(source))
    (failure,) = shell.json("summary")["failures"]
    assert "the captured graph differs from the model itself" in failure["message"]


def test_what_keeps_an_export_from_being_verified_is_a_note(shell):
    source = """
import ctypes, importlib.machinery, io
from otel_diag.integrations._torch_onnx import verification
class Crashes(torch.nn.Module):
    def forward(self, x):
        return x + 1 if torch.onnx.is_in_onnx_export() else ctypes.string_at(0)
torch.onnx.export(Crashes(), (x,), io.BytesIO(), dynamo=False)
verification.find_spec = lambda name: None
torch.onnx.export(Pool(), (x,), io.BytesIO(), dynamo=False)
"""
    done = shell.traced(POOL + source, python=python_of("torch"), **VERIFY)
    assert "the comparison died of SIGSEGV" in done.stderr and "this Python lacks onnxruntime" in done.stderr
    shell.cli("summary", "--fail-on", "warning")


def test_resnet_is_healthy_as_exported_in_float16_and_quantised(shell):
    source = """
import numpy, onnx
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
for layer in model.modules():
    if isinstance(layer, nn.BatchNorm2d):
        layer.running_var.uniform_(0.1, 1), layer.running_mean.normal_(0, 0.1)
torch.onnx.export(model, (torch.randn_like(example),), "resnet.onnx", input_names=["image"], external_data=False)
half = convert_float_to_float16(onnx.load("resnet.onnx"), keep_io_types=True)
onnx.save(half, "half.onnx")
class Reader(quantization.CalibrationDataReader):
    batches = ({"image": torch.randn_like(example).numpy()} for _ in range(4))
    def get_next(self): return next(self.batches, None)
stripped = onnx.load("resnet.onnx")
del stripped.graph.value_info[:]
quantization.quantize_static(stripped, "int8.onnx", Reader())

# The third convolution's result is made large, and scaled back by the fourth.
large = onnx.load("resnet.onnx")
convolutions = [node for node in large.graph.node if node.op_type == "Conv"]
factors = dict.fromkeys(convolutions[1].input[1:], 1e5) | {convolutions[2].input[1]: 1e-5}
for tensor in large.graph.initializer:
    if tensor.name in factors:
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor) * numpy.float32(factors[tensor.name]), tensor.name))
onnx.save(large, "large.onnx")
onnx.save(convert_float_to_float16(large, 6e-8, 65504, keep_io_types=True), "overflow.onnx")
print(convolutions[1].name)
"""
    guilty = shell.traced(RESNET + source, python=python_of("torch"), **VERIFY).stdout.split()[-1]
    summary = shell.json("summary")
    assert (summary["failures"], summary["verifications"][0]["notes"]) == ([], [])
    assert summary["verifications"][0]["compared"] == summary["verifications"][0]["nodes"] > 60
    for other in ("half.onnx", "int8.onnx"):
        assert shell.json("verify", "resnet.onnx", other)["summary"]["verifications"][0]["compared"] > 30
    assert "is quantised, so the other model" in shell.cli("verify", "int8.onnx", "resnet.onnx").stdout
    shell.cli("verify", "half.onnx", "resnet.onnx")
    (failure,) = shell.json("verify", "large.onnx", "overflow.onnx", code=1)["summary"]["failures"]
    assert ([node["name"] for node in failure["nodes"]], "infinity appears" in failure["message"]) == ([guilty], True)
    assert failure["source"].startswith(str(shell.folder / "program.py"))
