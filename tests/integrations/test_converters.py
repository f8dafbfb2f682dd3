"""Core ML, ExecuTorch, OpenVINO, LiteRT and TVM on healthy models. Their failures are among the cases."""

import re

import pytest

from otel_diag._report.reading.span_facts import is_node
from tests.support.environments import ROOT
from tests.support.programs import python_of

pytestmark = pytest.mark.full

PROGRAM = ROOT / "tests" / "programs" / "converters.py"
SAME_HASHES = {"PYTHONHASHSEED": "0"}
# For each tool, its ways to convert, and some of the stages and passes that must be seen.
TOOLS = {
    "coremltools": (["coreml_torchscript", "coreml_exported"], ["fuse_conv_batchnorm", "backend"]),
    "executorch": (["executorch"], ["XnnpackPartitioner", "ToOutVarPass", "emit"]),
    "openvino": (["openvino_torchscript", "openvino_exported"], ["capture", "translate", "transformations"]),
    "litert": (["litert"], ["OptimizeLayoutTransposesPass", "lower to MLIR"]),
    "tvm": (["tvm_exported"], ["LegalizeOps", "VM code generation"]),
}


def hashes_in(done):
    return re.findall("^hash of .*", done.stdout, re.M)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_healthy_cnn_converts_as_without_tracing_and_draws_no_finding(tool, shell):
    ways, stages = TOOLS[tool]
    command = [python_of("converters"), PROGRAM, *ways]
    traced = hashes_in(shell.cli("run", "--", *command, env=SAME_HASHES))
    assert traced == hashes_in(shell.run(*command, env=SAME_HASHES)) and len(traced) == len(ways)

    summary = shell.json("summary", "--fail-on=warning")
    assert [(each["model"], each["outcome"]) for each in summary["conversions"]] == [("Cnn", "ok")] * len(ways)
    notes = [(each["kind"], each.get("op")) for each in summary["notes"]]
    assert notes == ([("node", "aten.mean.dim"), ("node", "aten.cumsum.default")] if tool == "executorch" else [])
    spans = shell.latest().spans
    assert set(stages) <= {span.name for span in spans}
    relus = [span for span in spans if is_node(span) and "relu" in span.get("diag.node.op")]
    line = PROGRAM.read_text().splitlines().index("        features = self.stem(image).mean((2, 3))") + 1
    facts = [(span.get("diag.node.module"), span.get("diag.node.source"), len(span.links)) for span in relus]
    assert facts == [("stem.2", f"{PROGRAM}:{line}", 1)] * len(ways)


def test_executorch_says_why_a_node_is_not_delegated(shell):
    source = """
        import torch
        from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
        from executorch.exir import to_edge
        class Net(torch.nn.Module):
            def forward(self, x):
                return torch.add(torch.add(x, x, alpha=2), x, alpha=3).relu()
        to_edge(torch.export.export(Net(), (torch.ones(2),))).to_backend(XnnpackPartitioner()).to_executorch()
    """
    shell.traced(source, python=python_of("converters"))
    page = shell.cli("summary", "--fail-on=warning").stdout
    assert re.search(r"2 x aten.add.Tensor is not delegated by XnnpackPartitioner: .*alpha.*program.py:\d", page)
    assert shell.json("summary")["run"]["nodes"] == 3


def test_tvm_keeps_the_programs_instruments_and_a_pass_that_is_caught_fails_alone(shell):
    source = """
        import torch, tvm
        from tvm.relax.frontend.torch import from_exported_program
        @tvm.instrument.pass_instrument
        class Printer:
            def enter_pass_ctx(self): print("enter")
            def run_before_pass(self, module, info): print(info.name)
        @tvm.transform.module_pass(opt_level=0, name="Broken")
        def broken(module, context): raise ValueError("no")
        @tvm.transform.module_pass(opt_level=0, name="Careful")
        def careful(module, context):
            try: return broken(module)
            except ValueError: return module
        module = from_exported_program(torch.export.export(torch.nn.ReLU(), (torch.ones(2),)))
        with tvm.transform.PassContext(instruments=[Printer()]):
            module = careful(module)
        print(len(tvm.transform.PassContext.current().instruments))
        tvm.transform.Sequential([tvm.relax.transform.LegalizeOps(), broken])(module)
    """
    done = shell.traced(source, python=python_of("converters"), code=1)
    assert done.stdout.split() == ["enter", "Careful", "Broken", "0"]
    summary = shell.json("summary")
    assert [(each["span"], each["count"], each["conversion"]) for each in summary["failures"]] == [
        ("Broken", 1, "ReLU")
    ]


def test_the_doctor_tries_each_tool_without_its_telemetry(shell, http):
    shell.write("open('reported', 'w')", "openvino_telemetry.py")
    page = shell.run(python_of("converters"), "-m", "otel_diag", "doctor", env=http.env).stdout
    assert [tool for tool in TOOLS if not re.search(rf"^ *{tool} +fits +\d", page, re.M)] == []
    assert not (shell.folder / "reported").exists()
    shell.run(python_of("converters"), "-c", "import openvino")
    assert (shell.folder / "reported").exists()


def test_the_guides_integration_names_the_step_that_skl2onnx_cannot_convert(shell):
    guide = (ROOT / "docs" / "how-to" / "integration.md").read_text()
    shell.write(re.search(r"```python\n(.*?)```", guide, re.S)[1], "tracing.py")
    source = """
        import numpy, skl2onnx
        from sklearn import pipeline, preprocessing
        data = numpy.arange(20, dtype="float32").reshape(10, 2)
        steps = [("scale", preprocessing.StandardScaler()), ("smooth", preprocessing.SplineTransformer())]
        skl2onnx.to_onnx(pipeline.Pipeline([("features", pipeline.Pipeline(steps))]).fit(data), data)
    """
    shell.traced(source, flags=["--integrations=auto,tracing.py:Skl2Onnx"], python=python_of("converters"), code=1)
    failure = shell.json("summary")["first_failure"]
    assert (failure["kind"], failure["node"]["module"]) == ("UNSUPPORTED_OPERATOR", "features.smooth")
    assert [each["node"]["op"] for each in failure["producers"]] == ["StandardScaler"]
