"""An outsider's converter gets verdicts from `convert` and `run` alone."""

import pytest

from otel_diag._journal.verdicts import Verification

CONVERTER = """
import ctypes, numpy, sys
KERNELS = {"Relu": lambda x: x.clip(0), "Neg": lambda x: -x, "Tanh": numpy.tanh, "Abs": abs}
KERNELS["Neg"] = eval("lambda x: " + sys.argv[1])
class Converted:
    def __init__(self, model):
        self.graph = model.graph
    def __call__(self, **values):
        for node in self.graph.node:
            values[node.output[0]] = KERNELS.get(node.op_type, numpy.copy)(values[node.input[0]])
        return [values[each.name] for each in self.graph.output]
def convert(model):
    return Converted(model)
"""
INTEGRATION = """
from otel_diag.integrations import Converter
class Tiny(Converter):
    target = "tiny"
    def install(self):
        self.wrap_conversion("tiny:convert")
        self.wrap_run("tiny:Converted.__call__")
    def convert(self, graph, inputs, stages):
        import tiny
        return tiny.convert(graph.model())
    def run(self, artifact, inputs):
        return artifact(**inputs)
"""
PROGRAM = """
import numpy, onnx, sys, tiny
text = "g(float[8] x) => (float[8] y) { a = Relu(x)  b = Neg(a)  c = Abs(b)  y = Tanh(b) }"
converted = tiny.convert(onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 18]>' + text))
if "ctypes" not in sys.argv[1]:
    converted(x=numpy.full(8, 50, "float32"))
"""


@pytest.mark.parametrize(
    ("kernel", "verdict", "last_input"),
    [
        ("-x", "matches", "an input from the script"),
        ("x", "differs", "made-up inputs"),
        ("numpy.where(x > 40, x, -x)", "differs", "an input from the script"),
        ("ctypes.string_at(0)", "cannot_run", None),
    ],
)
def test_a_wrong_kernel_is_found_at_its_node(kernel, verdict, last_input, shell):
    shell.write(CONVERTER, "tiny.py")
    shell.write(INTEGRATION, "tracing.py")
    shell.traced(PROGRAM, kernel, flags=["--verify", "--integrations=tracing.py:Tiny"])
    summary = shell.json("summary")
    (result,) = summary["verifications"]
    assert (result["verdict"], [None, *result["inputs"]][-1]) == (verdict, last_input)
    found = [(each["op"], each["certainty"]) for each in summary["failures"]]
    assert found == [("Neg", "confirmed")] * (verdict != "matches")


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [
        ({"outputs": True, "has_drift": False, "mismatches": 0}, "matches"),
        ({"outputs": True, "has_drift": False, "mismatches": 2}, "differs"),
        ({"outputs": True, "has_drift": True, "mismatches": 0}, "differs"),
        ({"outputs": False, "has_drift": False, "mismatches": 0}, "unchecked"),
    ],
)
def test_a_note_of_release_0_2_has_a_verdict_and_keeps_its_facts(counts, verdict):
    details = {"span": "0a", "conversion_span": "0b", "model": "net.onnx", "compared": 3, "nodes": 4, "notes": ["ties"]}
    result = Verification.from_details(details | counts)
    assert (result.verdict, result.compared, result.nodes, result.notes) == (verdict, 3, 4, ["ties"])
