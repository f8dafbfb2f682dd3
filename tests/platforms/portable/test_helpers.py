"""Trials, `--verify` and `--fix`, whose helper gets its model from a snapshot wherever it is no fork."""

import json

CONVERTER = """
from otel_diag.integrations import Converter

class Tool(Converter):
    target = "tool"
    def install(self):
        self.wrap_conversion("tool:build")
    def convert(self, graph, inputs, stages):
        import tool
        return tool.build(graph.model(), **stages[0].options)
"""
TOOL = """
import faulthandler, onnx
REFUSED = []
def build(path, how, log=None):
    if any(node.op_type in REFUSED for node in onnx.load(path).graph.node):
        faulthandler._sigsegv() if how == "crash" else {}["lowering"]
"""
BUILDS = """
    import sys, models, tool
    with open("ran.txt", "a") as log:
        print("once", end="", file=log, flush=True)
        tool.REFUSED.append("Erf")
        models.save("net.onnx", ("a", "Relu"), ("b", "Tanh"), ("guilty", "Erf"), ("d", "Neg"), ("e", "Abs"))
        tool.build("net.onnx", sys.argv[1], log)
"""


def confirmed_node(user, how):
    user.write(CONVERTER, "hooks.py")
    user.write(TOOL, "tool.py")
    user.traced(BUILDS, how, flags=["--integrations", "hooks.py:Tool", "--trial-time", "2m"], code=None)
    summary = user.summary()
    finding = summary["first_failure"] or summary["unfinished"][0]
    assert (user.folder / "ran.txt").read_text() == "once"
    return finding["certainty"], finding["node"]["name"]


def test_trials_find_the_node_of_an_exception_with_the_scripts_own_state(user):
    assert confirmed_node(user, "raise") == ("confirmed", "guilty")


def test_trials_find_the_node_of_a_crash(user):
    assert confirmed_node(user, "crash") == ("confirmed", "guilty")


def test_verify_compares_two_files(user):
    source = """
        import numpy as np, models
        for path, bias in ("first.onnx", 1), ("second.onnx", 2):
            models.save(path, ("act", "Tanh"), ("shift", "Add", "bias"), ("out", "Neg"), bias=np.float32(bias))
    """
    user.run(user.python, user.write(source))
    assert "shift" in user.cli("verify", "first.onnx", str(user.folder / "second.onnx"), code=1).stdout
    user.cli("verify", "first.onnx", "first.onnx")


QUANTISES = """
    import os, numpy as np, models
    from onnxruntime.quantization import quantize_dynamic
    weight = np.random.default_rng(0).normal(size=(6, 6)).astype("float32")
    weight[:, 0] *= 1000
    models.save("net.onnx", ("act", "Tanh"), ("project", "MatMul", "weight"), weight=weight)
    quantize_dynamic("net.onnx", "small.onnx", reduce_range=True)
    os.remove("net.onnx")
"""


def test_a_wrong_model_differs_and_its_fix_can_be_pasted(user):
    done = user.traced(QUANTISES, flags=["--fix"])
    summary = user.summary()
    assert [each["verdict"] for each in summary["verifications"]] == ["differs"], done.stderr
    assert summary["first_failure"]["node"]["name"] == "project" and "untraced" not in done.stderr

    command = summary["first_failure"]["fix"]["command"]
    assert command in done.stderr
    user.run(command, shell=True)
    user.cli("run", "--verify", "--", user.python, "fix.py", "convert.py")
    assert {each["verdict"] for each in user.summary()["verifications"]} == {"matches"}, json.dumps(user.summary())
