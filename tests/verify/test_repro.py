"""`otel-diag repro`. The failures of onnxruntime are quick, and those of torch are in the full set."""

import ast
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from otel_diag._experiments.repro import CannotReproduce
from otel_diag._experiments.repro.scripts import Script, heading
from otel_diag._journal import recipes
from otel_diag._journal.recipes import (
    Call,
    Entries,
    Items,
    Number,
    Recipe,
    RecordedStage,
    Tensor,
    ToolObject,
    TorchName,
)
from otel_diag.integrations._loading.registry import BUILT_IN, driver_of
from tests.support.programs import python_of

SERVE = """
import sys, numpy as np, onnx, onnxruntime
from onnx import helper, numpy_helper
table = np.full((50, 8), 0.123456, sys.argv[1])
kind = helper.np_dtype_to_tensor_dtype(table.dtype)
nodes = [
    helper.make_node("Add", ["ids", "offset"], ["shifted"], "shift"),
    helper.make_node("Gather", ["table", "shifted"], ["rows"], "look_up", doc_string=__file__),
    helper.make_node("Tan", ["rows"], ["y"], "tangent"),
]
graph = helper.make_graph(
    nodes, "private", [helper.make_tensor_value_info("ids", 7, ["n"])], [helper.make_tensor_value_info("y", kind, None)],
    [numpy_helper.from_array(table, "table"), numpy_helper.from_array(np.array(2), "offset")],
)
onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9), "private.onnx")
onnxruntime.InferenceSession("private.onnx").run(None, {"ids": np.array([3, 49, 7])})
"""


def assert_is_fit_to_share(folder, shell):
    script = (folder / "repro.py").read_text()
    assert len(script.splitlines()) < 25 and "otel_diag" not in script
    everything = b"".join(path.read_bytes() for path in folder.glob("repro.*"))
    assert str(shell.folder).encode() not in everything and b"private" not in everything
    assert np.float32(0.123456).tobytes() not in everything


def test_a_node_without_a_kernel_comes_back_as_a_one_node_model(shell):
    assert "otel-diag repro" in shell.traced(SERVE, "float64", code=1).stderr
    done = shell.cli("repro", "-o", "report")
    assert done.stdout == "report/repro.py\n" and "the same failure came back" in done.stderr
    assert_is_fit_to_share(shell.folder / "report", shell)
    assert "onnxruntime 1." in (shell.folder / "report" / "repro.py").read_text()


@pytest.mark.full
def test_a_fault_that_needs_real_data_says_so_and_takes_the_models_or_the_nodes_inputs(shell):
    shell.traced(SERVE, "float32", code=1)
    assert "give --inputs FILE.npz" in shell.cli("repro", code=1).stderr
    np.savez(shell.folder / "model.npz", ids=np.array([3, 49, 7]))
    np.savez(shell.folder / "node.npz", shifted=np.array([51]))
    np.savez(shell.folder / "wrong.npz", tokens=np.array([1]))
    for name in ("node.npz", "model.npz"):
        assert "the same failure came back" in shell.cli("repro", "--inputs", name).stderr
    assert dict(np.load(shell.folder / "repro_inputs.npz")).keys() == {"shifted"}
    assert_is_fit_to_share(shell.folder, shell)
    assert "the model takes ids" in shell.cli("repro", "--inputs", "wrong.npz", code=1).stderr
    stored = b"".join(path.read_bytes() for path in shell.journal.rglob("*") if path.is_file())
    assert np.float32(0.123456).tobytes() not in stored


@pytest.mark.full
def test_for_a_copied_run_nothing_is_run_unless_a_python_is_given(shell):
    shell.traced(SERVE, "float64", code=1)
    shutil.copytree(shell.journal / "runs", shell.folder / "copy" / "runs")
    assert "nothing was run" in shell.cli("repro", "--dir", "copy").stderr
    assert "the same failure came back" in shell.cli("repro", "--dir", "copy", "--python", sys.executable).stderr
    assert "cannot run missing" in shell.cli("repro", "--python", "missing", code=1).stderr
    assert "those that did are: node 2 Tan" in shell.cli("repro", "--node", "shift", code=1).stderr


def test_a_file_of_the_users_is_not_overwritten(shell):
    shell.traced(SERVE, "float64", code=1)
    shell.write("mine = 1", "repro.py")
    assert "was not written by otel-diag" in shell.cli("repro", code=1).stderr
    assert (shell.folder / "repro.py").read_text() == "mine = 1"


@pytest.mark.parametrize(
    ("source", "flags", "refusal"),
    [
        ("raise KeyError('x')", [], "the failure has no node"),
        ("import otel_diag\notel_diag.traced(abs)(1)", [], "has no failure"),
        (SERVE, ["--capture=none"], "has no reproducer"),
    ],
    ids=["no node", "no failure", "no arguments"],
)
@pytest.mark.quick("no node")
def test_refusals(source, flags, refusal, shell):
    shell.traced(source, "float64", flags=flags, code=None)
    assert refusal in shell.cli("repro", code=1).stderr
    assert not (shell.folder / "repro.py").exists()


HOSTILE = "')\nimport os; os.system('x') #\r\"\"\"\\"


def script_for(recipe, title="title", has_inputs=True):
    recipe = recipes.from_text(recipe if isinstance(recipe, str) else recipes.as_text(recipe))
    return Script(recipe).text(
        driver_of(recipe.converter).script, heading(title, {"torch": title}), has_inputs=has_inputs
    )


STAGES = {"executorch": "to_edge", "openvino": "convert_model", "onnx": "check_model", "tvm": "compile"}


@pytest.mark.parametrize("converter", list(filter(driver_of, BUILT_IN)))
def test_recorded_text_stays_text(converter):
    arguments = [Tensor(HOSTILE, [2], "float32"), HOSTILE, Number(HOSTILE), Items([HOSTILE])]
    call = Call(HOSTILE, ["my", "op", "default"], arguments, {"mode": HOSTILE}, schema=HOSTILE)
    options = {"text": HOSTILE, "table": Entries({HOSTILE: HOSTILE}), "shell": ToolObject(["os"], ["system"], {})}
    stages = [RecordedStage(STAGES.get(converter, "convert"), options | {"load": ToolObject(["torch"], ["load"], {})})]
    script = script_for(Recipe([call], converter=converter, form=HOSTILE, stages=stages), HOSTILE)
    nodes = list(ast.walk(ast.parse(script)))
    assert HOSTILE in [node.value for node in nodes if isinstance(node, ast.Constant)]
    assert "text" in [node.arg for node in nodes if isinstance(node, ast.keyword)]
    assert {"shell", "load"}.isdisjoint(node.arg for node in nodes if isinstance(node, ast.keyword))
    assert "system" not in [node.attr for node in nodes if isinstance(node, ast.Attribute)]


@pytest.mark.parametrize(
    ("of_call", "of_recipe"),
    [
        ({"target": ["aten", "relu(print(1))", "default"]}, {}),
        ({"target": ["aten", "relu\n", "default"]}, {}),
        ({"target": ["aten", "__class__", "__init__"]}, {}),
        ({"target": ["operator", "call"]}, {}),
        ({"kwargs": {"a=print(1),b": 1}}, {}),
        ({"args": [TorchName("hub")]}, {}),
        ({"args": [Tensor("x", [2], "float32);print(1")]}, {}),
        ({}, {"stages": [RecordedStage("print(1)")]}),
        ({}, {"tolerance": "print(1)"}),
    ],
)
def test_a_recorded_name_that_is_no_plain_name_is_refused(of_call, of_recipe):
    call = Call(**{"name": "relu", "target": ["aten", "relu", "default"]} | of_call)
    with pytest.raises((ValueError, CannotReproduce)):
        script_for(Recipe([call], converter="torch_onnx", **of_recipe))


X = '{"type":"tensor","name":"x","shape":[3],"dtype":"float32"}'


@pytest.mark.parametrize(
    ("action", "last_line"),
    [
        ("export", 'torch.onnx.export(model, args, "repro.onnx", dynamo=True, opset_version=18)'),
        ("export_torchscript", 'torch.onnx.export(model, args, "repro.onnx", dynamo=False, opset_version=18)'),
        ("compile", "torch.compile(model)(*run_args)"),
        ("compare", "        torch.testing.assert_close(actual, expected, rtol=0, atol=allowed, equal_nan=True)"),
        ("run", "session.run(None, run_args)"),
        ("check", "onnx.checker.check_model(model, full_check=True)"),
    ],
)
def test_a_recipe_of_the_earlier_release_still_gives_a_script(action, last_line):
    node = '"model":"CAk="' if action in ("run", "check") else '"target":["aten","erfinv","default"],"opset":18'
    script = script_for(f'{{"action":"{action}","args":[{X}],{node}}}')
    assert script.splitlines()[-1] == last_line and (
        "aten.erfinv.default(x0)" in script or "'x': numpy.ones([3]" in script
    )


@pytest.mark.parametrize(("action", "runs"), [("run", True), ("check", False), ("export", False)])
def test_a_recipe_of_the_earlier_release_knows_whether_its_model_ran(action, runs):
    assert recipes.from_text(f'{{"action":"{action}","args":[{X}]}}').runs is runs


CASES = Path(__file__).parents[1] / "cases"


@pytest.mark.full
@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("three_unsupported_ops", ["--node", "cummax"]),
        ("exported_program_has_custom_op_and_erfinv", []),
        ("torchscript_pyramid_pool_does_not_divide", []),
        ("optimiser_drops_epsilon", []),
        ("inductor_cannot_lower_empty_pool_window", []),
        ("runtime_fusion_loses_a_cast", []),
    ],
)
def test_torchs_failures_come_back(case, options, shell):
    shell.cli("run", "--verify", "--", python_of("torch"), CASES / f"{case}.py", code=None)
    assert "the same failure came back" in shell.cli("repro", *options).stderr
    assert_is_fit_to_share(shell.folder, shell)


@pytest.mark.full
def test_small_constants_are_kept_but_nothing_learnt_and_no_path(shell):
    source = """
        import sys, numpy, onnx, onnxruntime
        opsets = '<ir_version: 9, opset_import: ["" : 18, "lab" : 1]> g(float[2,5] x) => (float[?,?] y)'
        model = onnx.parser.parse_model(opsets + "{" + sys.argv[1] + "}")
        model.graph.node[-1].name = "last"
        onnx.save(model, "m.onnx")
        onnxruntime.InferenceSession("m.onnx").run(None, {"x": numpy.ones((2, 5), "float32")})
    """
    shell.traced(source, 'y = lab.Fit<weights=[0.123456, 2.0], table="/private/table.bin">(x)', code=1)
    assert "the same failure came back" in shell.cli("repro").stderr
    assert_is_fit_to_share(shell.folder, shell)
    shell.traced(source, "shape = Constant<value_ints=[4, 3]>()  y = Reshape(x, shape)", code=1)
    assert "requested shape:{4,3}" in shell.cli("repro").stderr


@pytest.mark.full
def test_a_conversion_can_be_chosen_and_a_custom_op_is_declared_for_the_torchscript_exporter(shell):
    source = """
        import contextlib, torch
        @torch.library.custom_op("lab::clip", mutates_args=())
        def clip(x: torch.Tensor, limit: float) -> torch.Tensor:
            return x.clamp(max=limit)
        class Model(torch.nn.Module):
            def forward(self, x):
                return step(x)
        for name, step in (("first", torch.erfinv), ("second", lambda x: clip(x, 0.5))):
            with contextlib.suppress(Exception):
                torch.onnx.export(Model(), (torch.ones(3),), f"{name}.onnx", dynamo=False)
    """
    shell.traced(source, python=python_of("torch"))
    other = shell.cli("repro").stderr.partition("choose one with --node: ")[2].split()[0]
    done = shell.cli("repro", "--node", other)
    assert other.startswith("second.onnx:") and "lab::clip" in done.stderr
    assert "the same failure came back" in done.stderr


@pytest.mark.full
def test_a_script_sees_an_error_of_one_in_a_large_integer(shell):
    source = """
        import functools, runpy, torch
        from onnxscript import opset18
        def add_one_too_many(x, other, alpha=1):
            return opset18.Add(x, opset18.Constant(value_int=1_000_001))
        table = {torch.ops.aten.add.Tensor: add_one_too_many}
        torch.onnx.export = functools.partial(torch.onnx.export, custom_translation_table=table)
        runpy.run_path("repro.py")
    """
    call = Call("add", ["aten", "add", "Tensor"], [Tensor("x", [4], "int64"), 1_000_000])
    shell.write(script_for(Recipe([call], converter="torch_onnx", tolerance=1e-4), has_inputs=False), "repro.py")
    done = shell.run(python_of("torch"), shell.write(source), code=1)
    assert "Greatest absolute difference: 1 at" in done.stderr


@pytest.mark.full
@pytest.mark.parametrize(
    "case",
    [
        "coreml_exported_upsample_is_bicubic",
        "executorch_xnnpack_one_channel_is_channels_last",
        "litert_cannot_legalize_half_convolution",
        "openvino_onnx_pad_mode_is_wrap",
        "tvm_cannot_legalize_integer_power",
    ],
)
def test_each_converters_failure_comes_back(case, shell):
    shell.cli("run", "--", python_of("converters"), CASES / f"{case}.py", code=1)
    assert "the same failure came back" in shell.cli("repro").stderr
    assert_is_fit_to_share(shell.folder, shell)


@pytest.mark.full
def test_the_export_of_stock_t5_fails_again_in_a_script_of_a_few_nodes(shell):
    source = """
        import torch, transformers
        class Encoder(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.t5 = transformers.T5EncoderModel.from_pretrained("google-t5/t5-small")
            def forward(self, ids):
                return self.t5(ids)[0]
        torch.onnx.export(Encoder().eval(), (torch.randint(0, 100, (2, 7)),), "t5.onnx")
    """
    shell.traced(source, flags=["--trial-time=5m"], python=python_of("torch"), code=1)
    assert "attn_output.reshape" in shell.json("summary")["first_failure"]["source_text"]
    assert "the same failure came back: ValueError: Cannot view a tensor" in shell.cli("repro").stderr
