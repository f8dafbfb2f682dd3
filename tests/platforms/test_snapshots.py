"""Helpers without fork, with the real converters: what a snapshot carries, and what it must leave alone."""

import os
import sys

import pytest

from tests.support.cases import all_cases, run_traced, try_fix
from tests.support.programs import python_of

pytestmark = pytest.mark.full
CASES = {case.name: case for case in all_cases("**/*.py")}


@pytest.fixture(autouse=True)
def without_fork(monkeypatch):
    monkeypatch.setenv("OTEL_DIAG_START_METHOD", "spawn")


@pytest.mark.parametrize(
    "name",
    [
        "onnx_own_translation_swaps_the_halves",  # A custom op, and an exported graph.
        "openvino_sharp_softplus_is_blunted",
        "coreml_traced_matmul_takes_a_vector",  # A traced module.
        "runtime_resizes_byte_frame_bicubically",  # Session options.
        "litert_whole_packs_are_counted_after_the_sum",
        "tvm_selu_has_other_constants",
        "compile_whole_frames_keep_their_fractions",
    ],
)
def test_the_answer_is_the_same_as_with_fork(name, shell):
    score, _ = run_traced(CASES[name], shell, python_of(CASES[name].environment))
    assert score.is_right and "not confirmed" not in score.text, score.text
    assert "no trials were possible" not in shell.cli("show", "--json").stdout


def test_a_fix_is_found_and_holds(shell):
    score = try_fix(CASES["torchscript_opset_13_lacks_tril_and_solve"], shell, python_of("torch"))
    assert score.holds and score.is_compared, score.text


MODEL = """
    import os, socket, tempfile, threading, torch
    with open(os.environ["IMPORTS"], "a") as imports:
        imports.write("imported;")
    SETTINGS = {"gain": 1}

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(4, 4))
            self.lock, self.port, self.scratch = threading.Lock(), socket.socket(), tempfile.NamedTemporaryFile()
            self.log = open("model.log", "w")
            self.counts = torch.zeros(4)
            self.view = self.counts[:2]

        def forward(self, x):
            from helpers import shifted
            with self.lock:
                self.log.write("ran;")
            self.view.fill_(1)
            return shifted(torch.nn.functional.silu(self.first(x))) * SETTINGS["gain"] + self.counts.sum()
"""
SCRIPT = """
    import os, random, sys, torch, model
    model.SETTINGS["gain"] = 3
    torch.nn.functional.silu = lambda x: x * x
    torch.manual_seed(0)
    net = model.Net().eval()
    net(torch.ones(2, 4))
    torch.onnx.export(net, (torch.randn(2, 4),), "net.onnx", dynamo=False)
    net.log.close()
    try:
        os.wait()
    except ChildProcessError:
        print(torch.rand(1), open("model.log").read(), os.path.exists(net.scratch.name), "cloudpickle" in sys.modules)
"""


def test_the_copy_has_the_programs_state_and_none_of_its_files_runs_again(shell):
    shell.write(MODEL, "model.py")
    shell.write("import os\nopen(os.environ['IMPORTS'], 'a').write('helper;')\nshifted = lambda x: x + 1", "helpers.py")
    (temporary := shell.folder / "tmp").mkdir()
    imports, python, script = shell.folder / "imports", python_of("torch"), shell.write(SCRIPT)
    plain = shell.run(python, script, env={"IMPORTS": os.devnull})
    traced = shell.lend("run", "--verify", "--", python, script, env={"IMPORTS": imports, "TMPDIR": temporary})
    assert [each["verdict"] for each in shell.json("summary")["verifications"]] == ["matches"], traced.stderr
    assert traced.stdout == plain.stdout and imports.read_text() == "imported;helper;"
    assert [each.name for each in temporary.iterdir() if each.name.startswith("otel-diag")] == []


EXPORTS = """
    import functools, threading, torch, transformers
    torch.manual_seed(0)
    mode = threading.local()
    mode.gain = 2
    torch.nn.functional.mish = torch.nn.functional.silu

    @functools.cache
    def projection():
        return torch.randn(4, 4)

    class Cached(torch.nn.Module):
        def forward(self, x):
            return x @ projection()

    class Stateful(torch.nn.Module):
        def __getstate__(self):
            raise SystemExit("the program's own hook was called")

        def forward(self, x):
            return torch.nn.functional.mish(x) * getattr(mode, "gain", 1)

    projection()
    for dynamo in (False, True):
        for model in (Cached(), Stateful()):
            torch.onnx.export(model.eval(), (torch.randn(2, 4),), f"{type(model).__name__}_{dynamo}.onnx", dynamo=dynamo)
    sizes = dict(vocab_size=50, hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8)
    bert = transformers.BertModel(transformers.BertConfig(**sizes, output_hidden_states=True)).eval()
    torch.onnx.export(bert, (torch.randint(50, (1, 6)),), "bert.onnx", dynamo=True)
"""


def test_a_right_model_is_never_called_wrong_for_state_that_the_copy_lacks(shell):
    shell.lend("run", "--verify", "--", python_of("torch"), shell.write(EXPORTS))
    verdicts = [each["verdict"] for each in shell.json("summary")["verifications"]]
    assert sorted(verdicts) == ["matches"] * 3 + ["unchecked"] * 2 and "may lack state" in shell.cli("summary").stdout


def test_an_artifact_that_cannot_be_copied_is_unchecked_and_not_called_broken(shell):
    tool = """
        import socket
        class Program:
            def __init__(self): self.device = socket.socket()
            def run(self, inputs): return list(inputs.values())
        def build(path): return Program()
    """
    hooks = """
        from otel_diag.integrations import Converter
        class Tool(Converter):
            target = "tool"
            def install(self):
                self.wrap_conversion("tool:build")
                self.wrap_run("tool:Program.run")
            def convert(self, graph, inputs, stages): raise NotImplementedError
            def run(self, artifact, inputs): return artifact.run(inputs)
    """
    script = """
        import onnx, onnx.parser, tool
        onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]> g (float[2] x) => (float[2] y) { y = Identity(x) }'), "m.onnx")
        tool.build("m.onnx")
    """
    shell.write(tool, "tool.py")
    shell.write(hooks, "hooks.py")
    shell.traced(script, python=sys.executable, flags=["--verify", "--integrations", "hooks.py:Tool"])
    (verification,) = shell.json("summary")["verifications"]
    assert verification["verdict"] == "unchecked" and "socket.socket cannot be copied" in verification["reason"]


def test_a_core_ml_model_is_copied_with_its_weights(shell):
    """Only macOS can run the copy."""
    source = """
        import io, coremltools, torch
        from otel_diag._experiments.snapshot.pickler import Pickler, pickle
        from otel_diag.integrations._coremltools.driver import Driver
        traced = torch.jit.trace(torch.nn.Linear(64, 64).eval(), torch.ones(1, 64))
        model = coremltools.convert(traced, inputs=[coremltools.TensorType(shape=(1, 64))], compute_units=coremltools.ComputeUnit.CPU_ONLY)
        Pickler(file := io.BytesIO()).dump_whole(Driver()._portable(model, [], None))
        copy = pickle.loads(file.getvalue())
        weights = [open(each.weights_dir + "/weight.bin", "rb").read() for each in (model, copy)]
        assert (copy.get_spec(), copy.compute_unit, weights[1]) == (model.get_spec(), model.compute_unit, weights[0])
    """
    shell.run(python_of("converters"), shell.write(source))


def test_a_helper_that_cannot_load_its_snapshot_costs_only_the_fix(shell):
    source = """
        import torch
        torch.library.define("own::twice", "(Tensor x) -> Tensor")
        torch.library.impl("own::twice", "CPU", lambda x: x * 2)
        class Net(torch.nn.Module):
            twice = torch.ops.own.twice.default
            def forward(self, x):
                return self.twice(x)
        torch.onnx.export(Net(), (torch.ones(2),), "net.onnx", dynamo=False)
    """
    done = shell.lend("run", "--fix", "--", python_of("torch"), shell.write(source), code=1)
    assert "program.py:7" in done.stderr and "No fix: the helper process did not get the model" in done.stderr
