"""`run --verify` on real exports to ONNX, and on traces."""

import json
import re
from pathlib import Path

import pytest

from tests.support.programs import named, python_of

pytestmark = pytest.mark.full

EXPORTS = Path(__file__).with_name("exports.py")
CAPTURES = Path(__file__).with_name("captures.py")
VERIFY = {"flags": ["--verify"]}
POOL = """
import sys, torch
class Pool(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.avg_pool2d(x, 2, divisor_override=3)
torch.manual_seed(0)
x = torch.randn(1, 1, 4, 4)
"""


def marks_in(script):
    lines = enumerate(script.read_text().splitlines(), 1)
    return [
        (f"{script}:{number}", *match[1].split())
        for number, line in lines
        if (match := re.search(r"# GUILTY (.*)", line))
    ]


def verdicts_in(summary):
    return {each["model"].removesuffix(".onnx"): each["verdict"] for each in summary["verifications"]}


def test_each_fault_names_exactly_its_node_and_line_and_no_healthy_export_draws_one(shell):
    done = shell.cli("run", "--verify", "--", python_of("torch"), EXPORTS)
    summary = shell.json("summary")
    found = [(each["source"], each["op"], each["certainty"], len(each["nodes"])) for each in summary["failures"]]
    assert found == [(source, op, "confirmed", 1) for source, _, op in marks_in(EXPORTS)]
    by_prefix = {"wrong": "differs", "healthy": "matches", "unchecked": "unchecked", "refused": "cannot_run"}
    verdicts = verdicts_in(summary)
    assert len(verdicts) > 15 and verdicts == {name: by_prefix[name.partition("_")[0]] for name in verdicts}
    assert [each["kind"] for each in summary["warnings"]] == ["UNCHECKED"]
    assert "\nrefused_tangent.onnx cannot run\n" in done.stderr
    (optimiser,) = [each for each in summary["failures"] if each["op"] == "aten.add.Tensor"]
    assert "has a new NaN" in optimiser["message"] and "optimize=False" in optimiser["remarks"][-2]
    assert "add_0_rule" in optimiser["remarks"][-1]


@pytest.mark.parametrize("torch", ["torch-2.8", "torch-2.14"])
def test_other_releases_of_torch(torch, shell):
    shell.cli("run", "--verify", "--", python_of(torch), EXPORTS, "wrong_divisor", "healthy_tiny")
    summary = shell.json("summary")
    assert [each["op"] for each in summary["failures"]] == ["aten.avg_pool2d.default"]
    assert list(verdicts_in(summary).values()) == ["differs", "matches"]


def test_a_fault_of_the_capture_is_found_at_its_line_and_a_harmless_warning_is_a_note(shell):
    shell.cli("run", "--verify", "--", python_of("torch"), CAPTURES)
    summary = shell.json("summary")
    marks = marks_in(CAPTURES)
    assert [(each["source"], each["nodes"]) for each in summary["failures"]] == [(source, []) for source, _ in marks]
    assert all(word in each["remarks"][0] for each, (_, word) in zip(summary["failures"], marks, strict=True))
    healthy = {name: verdict for name, verdict in verdicts_in(summary).items() if "healthy" in name.lower()}
    assert len(healthy) == 7 and set(healthy.values()) == {"matches"}
    (rare,) = summary["warnings"]
    assert rare["source_text"] == "if x.abs().max() > 1000:"
    notes = [note for each in summary["verifications"] for note in each["notes"]]
    assert "2 TracerWarnings are harmless on these inputs" in notes


def test_each_step_gets_a_verdict_and_the_one_that_spoils_the_model_is_named(shell):
    source = """
        import torch, onnx, onnxruntime, onnxslim
        torch.manual_seed(0)
        from onnxconverter_common import float16
        from onnxruntime.quantization import quantize_dynamic
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.first, self.second = torch.nn.Linear(16, 16), torch.nn.Linear(16, 16)
                self.first.weight.data[0, 0], self.second.weight.data[:, 0] = 1000, 0
            def forward(self, unused, x):
                hidden = self.first(x).tanh()  # GUILTY
                return self.second(hidden)
        x = torch.randn(4, 8, 16)
        torch.onnx.export(Net(), (x + 1, x), "net.onnx", input_names=["unused", "x"], dynamo=False)
        onnxslim.slim("net.onnx", "net.onnx")
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = "optimized.onnx"
        onnxruntime.InferenceSession("net.onnx", options)
        half = float16.convert_float_to_float16(onnx.load("net.onnx"))
        onnxruntime.InferenceSession(half.SerializeToString()).run(None, {"x": x.half().numpy() / 2})
        quantize_dynamic("net.onnx", "int8.onnx")
        onnxslim.slim("int8.onnx", "int8.slim.onnx")
        stranger = onnx.load_from_string(open("net.onnx", "rb").read())
        next(each for each in stranger.graph.node if each.op_type == "Tanh").op_type = "Sigmoid"
        onnx.save(stranger, "stranger.onnx")
        quantize_dynamic("net.onnx", "net.onnx", per_channel=True, reduce_range=True)  # For x86 without VNNI.
    """
    shell.traced(source, python=python_of("torch"), **VERIFY)
    summary = shell.json("summary")
    assert [(each["model"], each["verdict"], each["step"]) for each in summary["verifications"]] == [
        ("net.onnx", "matches", "onnxslim.slim"),
        ("optimized.onnx", "matches", "onnxruntime's optimiser"),
        ("net.onnx after convert_float_to_float16", "matches", "convert_float_to_float16"),
        ("int8.onnx", "differs", "quantize_dynamic"),
        ("int8.slim.onnx", "differs", "onnxslim.slim"),
        ("stranger.onnx", "unchecked", ""),
        ("net.onnx", "matches", "quantize_dynamic"),
    ]
    _, _, half, int8, slimmed, *_ = summary["verifications"]
    assert half["inputs"][-1] == "an input from the script" and "per_channel=True" in int8["notes"][0]
    assert int8["reason"] == "quantize_dynamic introduced the error; net.onnx did not have it"
    assert slimmed["reason"] == "the error was already in int8.onnx"
    assert [each["source_text"] for each in summary["failures"]] == ["hidden = self.first(x).tanh()  # GUILTY", None]


def test_every_report_carries_the_verdict_and_to_stop_matching_is_a_regression(shell):
    source = """
        import sys, torch
        class Masks(torch.nn.Module):
            def forward(self, tokens):
                ignored = (tokens == 0) | (tokens == 1)
                if sys.argv[1] == "invalid":
                    ignored = (tokens == 0) + (tokens == 1)
                return tokens.masked_fill(ignored, 5) + (torch.rand(4) if sys.argv[1] == "random" else 0)
        torch.onnx.export(Masks().eval(), (torch.arange(4),), "masks.onnx")
    """

    def night(kind, **options):
        done = shell.traced(source, kind, python=python_of("torch"), **options)
        (conversion,) = shell.json("zoo")["conversions"]
        return done.stderr, shell.json("summary")["run"]["id"], (conversion["verdict"], conversion["change"])

    _, good, state = night("good", **VERIFY)
    assert state == ("matches", "new")
    assert night("random", **VERIFY)[2] == ("unchecked", "no_longer_verified")
    shell.cli("zoo", "--fail-on", "regression", code=1)
    shell.cli("summary", "--fail-on", "warning", code=1)
    assert shell.json("diff", good, code=1)["verdicts"] == [
        {"name": "masks.onnx", "before": "matches", "after": "unchecked"}
    ]

    page, invalid, state = night("invalid", **VERIFY)
    assert state == ("cannot_run", "newly_failing") and "INVALID_ONNX_MODEL in aten.add.Tensor" in page
    (failure,) = shell.json("summary")["failures"]
    assert (failure["source"], "tensor(bool)" in failure["message"]) == (f"{shell.folder / 'program.py'}:6", True)
    assert "the same failure came back" in shell.cli("repro").stderr
    (sarif,) = json.loads(shell.cli("sarif").stdout)["runs"]
    assert (
        sarif["results"][0]["properties"]["verdict"] == sarif["properties"]["conversions"][0]["verdict"] == "cannot_run"
    )
    spans = shell.latest().spans
    assert [each.get("diag.verdict") for each in (spans[0], *named(spans, "verify numbers"))] == ["cannot_run"] * 2

    assert night("invalid")[2] == (None, "unverified")
    diff = shell.json("diff", invalid)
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
                print("forward", file=open("log", "a"))
                print("forward")
                self.calls.add_(1)
                return self.norm(x.mul_(2))
        for is_training in (False, True):
            torch.manual_seed(0), random.seed(0)
            model, x = Busy(), torch.full((3, 4), 0.123456).cumsum(0)
            torch.onnx.export(model.train(is_training), (x,), "busy.onnx", verbose=False)
            print(x, model.state_dict(), torch.rand(1), random.random(), torch.get_num_threads())
        print("onnxruntime" in sys.modules, hashlib.sha256(open("busy.onnx", "rb").read()).hexdigest())
        print(sorted(set(os.listdir()) - {"state"}), open("log").read())
        os.remove("log")
        sys.exit(3)
    """
    python, temporary = python_of("torch"), shell.folder / "state" / "tmp"
    temporary.mkdir(parents=True)
    verified = shell.traced(source, python=python, code=3, env={"TMPDIR": temporary}, **VERIFY)
    assert not list(temporary.glob("otel-diag*"))
    assert verified.stdout == shell.run(python, "program.py", code=3, env={"TMPDIR": temporary}).stdout
    summary = shell.json("summary")
    assert [each["verdict"] for each in summary["verifications"]] == ["matches", "differs"]
    # The exporter really does write a BatchNorm that is in training as one for inference.
    assert ["batch_norm" in each["op"] for each in summary["failures"] if each["op"]] == [True]
    assert len(summary["processes"]) == 1 and "onnxruntime" in summary["run"]["versions"]


def test_without_run_and_without_trials_there_is_still_a_verdict(shell):
    source = (
        "import otel_diag\notel_diag.configure(verify=True, trial_time=0)\ntorch.onnx.export(Pool(), (x,), dynamo=True)"
    )
    shell.run(python_of("torch"), shell.write(POOL + source))
    summary = shell.json("summary")
    assert (list(verdicts_in(summary).values()), summary["failures"][0]["nodes"]) == (["differs"], [])


def test_what_keeps_an_export_from_being_verified_is_a_warning(shell):
    source = """
import ctypes, io
from otel_diag._experiments.verify import worker
class Crashes(torch.nn.Module):
    def forward(self, x):
        return x + 1 if torch.onnx.is_in_onnx_export() else ctypes.string_at(0)
torch.onnx.export(Crashes(), (x,), io.BytesIO(), dynamo=False)
worker.find_spec = lambda name: None
torch.onnx.export(Pool(), (x,), io.BytesIO(), dynamo=False)
"""
    done = shell.traced(POOL + source, python=python_of("torch"), **VERIFY)
    assert "the comparison died of SIGSEGV" in done.stderr and "this Python lacks onnxruntime" in done.stderr
    shell.cli("summary", "--fail-on", "error")
    shell.cli("summary", "--fail-on", "warning", code=1)


def test_no_wrong_model_keeps_a_good_verdict_and_no_deliberate_change_fails(shell):
    source = """
        import contextlib, torch, onnx, onnxruntime, onnxslim
        from torch import nn
        torch.manual_seed(0)
        x = torch.randn(2, 1, 12, 12)
        def export(model, name, *args, **options):
            torch.onnx.export(model, args or (x,), name, input_names=["x"], dynamo=False, **options)
        def negated(name):
            model = onnx.load(name)
            weight = max(model.graph.initializer, key=lambda each: len(each.raw_data))
            weight.raw_data = (-onnx.numpy_helper.to_array(weight)).tobytes()
            return model
        class Peaks(nn.Conv2d):
            def forward(self, x):
                heat = super().forward(x).sigmoid()
                return heat * (nn.functional.max_pool2d(heat, 3, 1, 1) == heat)
        export(Peaks(1, 2, 3), "peaks.onnx", dynamic_axes={"x": {0: "batch"}})
        onnx.save(negated("peaks.onnx"), "negated.onnx")
        onnxslim.slim("peaks.onnx", "fixed.onnx", input_shapes=["x:3,1,12,12"])

        class Table(nn.Module):
            def forward(self, x):
                return x + torch.arange(100.0)[: x.shape[0]] if x.shape[0] <= 100 else x
        export(Table(), "table.onnx", torch.randn(4), dynamic_axes={"x": {0: "length"}})
        with contextlib.suppress(Exception):
            onnxruntime.InferenceSession("table.onnx").run(None, {"x": torch.randn(200).numpy()})

        export(nn.Conv2d(1, 2, 3), "rewritten.onnx")
        content = negated("rewritten.onnx").SerializeToString()
        with open("rewritten.onnx", "wb") as file:
            file.write(content)

        shared = nn.Embedding(50, 8, max_norm=1).share_memory()
        ids = torch.tensor([[3, 9], [7, 1]])
        traced = torch.jit.trace(shared, ids, check_trace=False)
        shared.load_state_dict(nn.Embedding(50, 8).state_dict())
        traced(ids + 1)

        def wrong_backend(graph, _):
            for node in graph.graph.nodes:
                node.target = "cos" if node.target == "sin" else node.target
            graph.recompile()
            return graph.forward
        torch.compile(lambda x: x.sin(), backend=wrong_backend)(x)
    """
    shell.traced(source, python=python_of("torch"), **VERIFY)
    assert [(each["model"], each["verdict"]) for each in shell.json("summary")["verifications"]] == [
        ("peaks.onnx", "matches"),
        ("negated.onnx", "differs"),
        ("fixed.onnx", "matches"),
        ("table.onnx", "cannot_run"),
        ("rewritten.onnx", "matches"),
        ("the trace of Embedding", "matches"),
        ("the compiled <lambda>", "differs"),
        ("rewritten.onnx", "unchecked"),
    ]
