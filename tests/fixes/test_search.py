"""`run --fix` with onnxruntime and an outsider's converter, which need no torch."""

import json
import signal
import sys
import zipfile

import pytest

from tests.support.programs import OTEL_DIAG, wait_until

CONVERTER = """
import ctypes, numpy, os, time
KERNELS = {"Relu": lambda x: x.clip(0), "Neg": lambda x: -x, "Tanh": numpy.tanh, "Abs": abs}
PASSES = ["fold", "drop_signs", "fuse", "reorder"]
class Converted:
    def __init__(self, model, kernels):
        self.graph, self.kernels = model.graph, kernels
    def __call__(self, **values):
        for node in self.graph.node:
            values[node.output[0]] = self.kernels.get(node.op_type, numpy.copy)(values[node.input[0]])
        return [values[each.name] for each in self.graph.output]
def convert(model, fault, skipped=(), fast=False):
    if fault == "slow" and skipped:
        open(os.environ["STARTED"], "w").close()
        while True:
            pass
    is_hit = fault == "hopeless" or (fault != "none" and "drop_signs" not in skipped)
    if is_hit and fault != "differs" and any(node.op_type == "Neg" for node in model.graph.node):
        ctypes.string_at(0) if fault == "crashes" else 1 / 0
    return Converted(model, KERNELS | {"Neg": abs} if is_hit or fast else KERNELS)
"""
INTEGRATION = """
from otel_diag.integrations import Converter, toolkit
class Tiny(Converter):
    target = "tiny"
    def install(self):
        self.wrap_conversion("tiny:convert")
        self.wrap_run("tiny:Converted.__call__")
    def convert(self, graph, inputs, stages):
        import tiny
        return tiny.convert(graph.model(), **stages[0].options)
    def run(self, artifact, inputs):
        return artifact(**inputs)
    def remedies(self, finding):
        import tiny
        # This one converts, and gives wrong numbers.
        lines = ['arguments["fast"] = True', 'arguments["skipped"] = ["drop_signs"]']
        yield toolkit.Remedy("Convert fast.", toolkit.change_of("tiny.convert", "fast", *lines), 1)
        code = toolkit.change_of("tiny.convert", "skip", f'arguments["skipped"] = {toolkit.PARTS}')
        yield toolkit.Remedy(f"Skip {toolkit.PARTS}.", code, parts=[[each] for each in tiny.PASSES])
"""
PROGRAM = """
import numpy, onnx, sys, tiny
text = "g(float[8] x) => (float[8] y) { a = Relu(x)  b = Neg(a)  y = Tanh(b) }"
converted = tiny.convert(onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 18]>' + text), sys.argv[1])
print(converted(x=numpy.full(8, 50, "float32"))[0][0], sys.argv[2:], "otel_diag" in sys.modules, __name__)
"""
FIX = ["--fix", "--integrations=tracing.py:Tiny"]


@pytest.fixture
def tiny(shell):
    shell.write(CONVERTER, "tiny.py")
    shell.write(INTEGRATION, "tracing.py")
    return shell


@pytest.mark.parametrize(("fault", "code"), [("raises", 1), ("differs", 0), ("crashes", 139)])
@pytest.mark.quick("raises")
def test_the_fix_runs_the_unchanged_script_and_is_in_each_report(fault, code, tiny, http):
    done = tiny.traced(PROGRAM, fault, flags=FIX, code=code, env=http.env)
    assert "1. Skip drop_signs." in done.stderr and "matches the unchanged original" in done.stderr
    fixed = tiny.run(sys.executable, "fix.py", "program.py", fault, "a b", env={"PYTHONPATH": ""})
    assert fixed.stdout == "-1.0 ['a b'] False __main__\n"

    summary = tiny.json("summary")
    fix = (summary["first_failure"] or summary["unfinished"][0])["fix"]
    assert [each["description"] for each in fix["changes"]] == ["Skip drop_signs."]
    assert (fix["verdict"], fix["file"]) == ("matches", str(tiny.folder / "fix.py"))
    failed = [each for each in http.spans if each.raw.status.code == 2]
    assert any("Skip drop_signs." in each.attributes.get("diag.fix", "") for each in failed)
    result = json.loads(tiny.cli("sarif").stdout)["runs"][0]["results"][0]
    assert result["properties"]["fix"] == fix and "Fix: Skip drop_signs." in result["message"]["text"]
    tiny.cli("bundle", "-o", "run.zip")
    assert "Skip drop_signs." in zipfile.ZipFile(tiny.folder / "run.zip").read("summary.txt").decode()


@pytest.mark.full
def test_only_the_failed_call_is_changed_and_the_command_repeats_the_programs(tiny):
    loop = PROGRAM.replace("converted = tiny", 'for fault in ("none", "raises", "none"):\n    converted = tiny')
    tiny.write(loop.replace("sys.argv[1])", "fault)"), "inner/program.py")
    tiny.write(CONVERTER.replace("    is_hit =", "    print(len(skipped))\n    is_hit ="), "inner/tiny.py")
    tiny.cli("run", *FIX, "--", "sh", "-c", f"cd inner && {sys.executable} -um program", code=1)
    command = tiny.json("summary")["first_failure"]["fix"]["command"]
    assert command.endswith(f"{sys.executable} -u {tiny.folder}/fix.py -m program")
    assert tiny.run("sh", "-c", command).stdout.split()[:3] == ["0", "1", "0"]
    other = tiny.run(sys.executable, "fix.py", tiny.write(PROGRAM), "none")
    assert "the call of tiny.convert was not found" in other.stderr


def test_without_a_fix_it_says_what_was_tried_and_writes_nothing(tiny):
    done = tiny.traced(PROGRAM, "hopeless", flags=FIX, code=1)
    assert "No fix: no remedy made the conversion work" in done.stderr and "tried: Convert fast." in done.stderr
    assert not (tiny.folder / "fix.py").exists() and tiny.json("summary")["first_failure"]["fix"] is None


@pytest.mark.parametrize("fault", ["none", "raises"])
@pytest.mark.quick("raises")
def test_plain_run_suggests_the_search_only_after_a_failure(fault, tiny):
    done = tiny.traced(PROGRAM, fault, flags=FIX[1:], code=None)
    suggestion = f"To search for a fix: otel-diag run --fix {FIX[1]} -- {sys.executable} {tiny.folder}/program.py"
    assert (done.stderr.splitlines()[-1] == f"{suggestion} {fault}") == (fault != "none")


@pytest.mark.full
def test_only_our_own_unedited_file_is_replaced(tiny):
    folder = tiny.folder / "out" / "new"
    for _ in range(2):
        tiny.traced(PROGRAM, "raises", flags=[*FIX, "-o", folder], code=1)
        assert [each.name for each in folder.iterdir()] == ["fix.py"]
    edited = (folder / "fix.py").read_text().replace("import os", "import os  # mine")
    (folder / "fix.py").write_text(edited)
    assert "so the fix is in fix_2.py" in tiny.traced(PROGRAM, "raises", flags=[*FIX, "-o", folder], code=1).stderr
    assert (folder / "fix.py").read_text() == edited
    tiny.run(sys.executable, folder / "fix_2.py", "-m", "program", "raises")


@pytest.mark.full
@pytest.mark.parametrize("stop", ["--trial-time", "Ctrl-C", "SIGTERM"])
def test_a_search_that_is_stopped_still_gives_the_report(stop, tiny):
    limit, started = "10s" if stop == "--trial-time" else "10m", tiny.folder / "started"
    command = ["run", *FIX, "--trial-time", limit, "--", sys.executable, tiny.write(PROGRAM), "slow"]
    process = tiny.start(*OTEL_DIAG, *command, env={"STARTED": started})
    wait_until(started.exists)
    if stop != "--trial-time":
        process.send_signal(signal.SIGINT if stop == "Ctrl-C" else signal.SIGTERM)
    assert f"No fix: {stop} stopped the search" in process.communicate(timeout=60)[1]
    assert process.returncode == (-signal.SIGTERM if stop == "SIGTERM" else 1)
    assert not (tiny.folder / "fix.py").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", "out"], "it needs --fix"),
        (["--fix", "--trial-time=0"], "--fix needs trials"),
        (["--fix", "-o", "program.py/out"], "is not a writable folder"),
    ],
)
def test_bad_flags_are_refused_before_the_command_runs(flags, message, shell):
    done = shell.traced("print('ran')", flags=flags, code=2)
    assert message in done.stderr and not done.stdout


QUANTISER = r"""
import numpy, onnx, onnxruntime, os
from onnx import helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic
random = numpy.random.default_rng(0)
weights = [random.normal(0, 1 / 8, (64, 64)).astype("float32") for _ in range(6)]
# One feature is 10,000 times as large as the others between two layers, so int8 loses the others there.
weights[2][:, 0] *= 1e4
weights[3][0] /= 1e4
names = [f"layer {letter}\"')\nimport os; os.abort()  # noqa" for letter in "abcdef"]
nodes = [helper.make_node("MatMul", [f"x{at}", f"w{at}"], [f"x{at + 1}"], name) for at, name in enumerate(names)]
first, last = ([helper.make_tensor_value_info(name, 1, [4, 64])] for name in ("x0", "x6"))
tensors = [numpy_helper.from_array(each, f"w{at}") for at, each in enumerate(weights)]
graph = helper.make_graph(nodes, "g", first, last, tensors)
onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)]), "float.onnx")
quantize_dynamic("float.onnx", "int8.onnx")
x = {"x0": random.normal(0, 1, (4, 64)).astype("float32")}
expected, actual = (onnxruntime.InferenceSession(each).run(None, x)[0] for each in ("float.onnx", "int8.onnx"))
os.remove("float.onnx")
kept = [each.name[6] for each in onnx.load("int8.onnx").graph.node if each.op_type == "MatMul"]
print(numpy.linalg.norm(actual - expected) / numpy.linalg.norm(expected) < 0.1, *kept)
"""


@pytest.mark.full
def test_an_input_beyond_the_calibration_data_blames_no_node(shell):
    source = QUANTISER.partition("quantize_dynamic(")[0].replace("1e4", "1").replace("_dynamic", "_static")
    source += """
class Reader:
    batches = iter(random.normal(0, 0.01, (8, 4, 64)).astype("float32"))
    def get_next(self):
        return next(({"x0": each} for each in self.batches), None)
quantize_static("float.onnx", "int8.onnx", Reader())
onnxruntime.InferenceSession("int8.onnx").run(None, {"x0": random.normal(0, 1, (4, 64)).astype("float32")})
"""
    assert "the first calibration batches have only -0.0" in shell.traced(source, flags=["--verify"]).stderr
    assert shell.json("summary")["first_failure"]["node"] is None


def test_few_nodes_are_left_at_full_precision_and_their_names_stay_text(shell):
    done = shell.traced(QUANTISER, flags=["--fix"])
    assert done.stdout == "False\n"
    before, after = shell.json("summary")["first_failure"]["fix"]["measured"][1:]
    assert all("% off" in each and "kB" in each and "ms for a run" in each for each in (before, after))
    assert shell.run(sys.executable, "fix.py", "program.py").stdout == "True c d\n"
