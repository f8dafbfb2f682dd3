"""What is recorded on the way from a model to onnxruntime, beyond the answers that tests/cases checks."""

import pytest

from tests.support.answers import Reports, marked_line
from tests.support.programs import named, python_of

pytestmark = pytest.mark.full

EVERY_TORCH = pytest.mark.parametrize("torch", ["torch-2.8", "torch", "torch-2.14"])
MODEL = """
import torch, numpy, onnx, onnxruntime
from torch.export import Dim
class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.conv = torch.nn.Embedding(5, 4), torch.nn.Conv2d(2, 2, 1)
    def helper(self, x):
        return {}  # HERE
    def forward(self, x):
        return self.helper(x)
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = Head()
    def forward(self, x):
        return self.head(x)
model = Model().eval()
"""


def run(shell, expression, script, torch="torch", **options):
    done = shell.traced(MODEL.format(expression) + script, python=python_of(torch), **options)
    assert "otel_diag:" not in done.stderr
    return done


def here(shell):
    return marked_line(shell.folder / "program.py")[0]


def places(groups):
    return [(each["source"], each["lines"][0]["module"]) for each in groups]


@EVERY_TORCH
def test_both_exporters_list_every_blocker_at_its_line(torch, shell):
    script = """
for dynamo in (True, False):
    try: torch.onnx.export(model, (torch.ones(4, 4),), "m.onnx", dynamo=dynamo)
    except Exception: pass
"""
    run(shell, "torch.cummax(x.digamma(), 0).values", script, torch)
    failures = shell.json("summary")["failures"]
    assert [each["op"] for each in failures] == [
        "prims.digamma.default",
        "aten.cummax.default",
        "aten::digamma",
        "aten::cummax",
    ]
    assert {each["kind"] for each in failures} == {"UNSUPPORTED_OPERATOR"}
    assert set(places(failures)) == {(here(shell), "head")}


@EVERY_TORCH
def test_a_fixed_dimension_is_a_warning_of_one_exporter_and_the_failure_of_another(torch, shell):
    script = """
shapes = ({0: Dim("batch"), 1: Dim("width")},)
torch.onnx.export(model, (torch.ones(3, 4),), "m.onnx", dynamo=True, dynamic_shapes=shapes, opset_version=18)
torch.export.export(model, (torch.ones(3, 4),), dynamic_shapes=shapes, strict=True)
"""
    run(shell, "x.relu() + torch.ones(3, 1)", script, torch, code=1)
    summary = shell.json("summary")
    for groups in (summary["warnings"], summary["failures"]):
        assert [each["kind"] for each in groups] == ["DIMENSION_FIXED"]
        assert places(groups) == [(here(shell), "head")]
        assert "batch (axis 0 of x) was asked to be dynamic, but was fixed at 3" in groups[0]["message"]
    spans = shell.latest().spans
    (export,) = named(spans, "torch.onnx.export")
    assert (export.get("diag.attr.output_path"), export.get("diag.attr.opset")) == ("m.onnx", 18)
    assert export.get("diag.dynamic_shapes") == ["dimension batch (axis 0 of x)", "dimension width (axis 1 of x)"]
    assert named(spans, "node aten.relu.default")[0].get("diag.attr.output") == "[3,width]:float32"


def test_a_constraint_that_fixes_nothing_has_the_line_of_its_guard(shell):
    script = 'torch.export.export(model, (torch.ones(3),), dynamic_shapes=({0: Dim("batch", max=64)},))'
    run(shell, "x if x.shape[0] < 10 else -x", script, code=1)
    assert places(shell.json("summary")["failures"]) == [(here(shell), "head")]


def test_a_draft_that_bakes_in_a_branch_is_a_warning(shell):
    run(shell, "x if x.sum() > 0 else -x", "torch.onnx.export(model, (torch.ones(3),), dynamo=True)", "torch-2.8")
    (warning,) = shell.json("summary")["warnings"]
    assert warning["source"] == here(shell)
    assert "only a draft" in warning["message"]


SERVE = """
import numpy, onnxruntime
session = onnxruntime.InferenceSession("{}")
for index in range(6): session.run(None, {{"x": numpy.array([0, index])}})
"""
STRIP = """
proto = onnx.load("m.onnx")
for node in proto.graph.node: node.ClearField("metadata_props")
onnx.save(proto, "slim.onnx")
"""


@pytest.mark.parametrize(
    ("dynamo", "file", "name", "is_inferred"),
    [(False, "m.onnx", "/head/table/Gather", False), (True, "slim.onnx", "node_embedding", True)],
)
def test_a_later_run_leads_back_to_the_line_as_it_was(dynamo, file, name, is_inferred, shell):
    export = f"torch.onnx.export(model, (torch.tensor([0, 1]),), 'm.onnx', input_names=['x'], dynamo={dynamo})"
    run(shell, "self.table(x)", export + STRIP)
    location, text = marked_line(shell.folder / "program.py")
    assert "embedding" in shell.cli("show", "--node", name).stdout

    shell.traced(SERVE.format(file), python=python_of("torch"), code=1)  # This replaces the model's file.
    (failure,) = shell.json("summary")["failures"]
    assert (failure["op"], failure["source"], failure["source_text"]) == ("Gather", location, text)
    assert failure["input_types"] == ["head.table.weight:[5,4]:float32", "x:[2]:int64"]
    assert any("inferred" in remark for remark in failure["remarks"]) == is_inferred
    assert "FAILED" in shell.cli("show", "--node", name).stdout
    spans = shell.latest().spans
    assert len(named(spans, "InferenceSession.run")) == 1
    assert [span.get("diag.attr.runs") for span in named(spans, "InferenceSession runs")] == [5]


def test_a_file_from_elsewhere_has_its_line_in_its_metadata_and_a_fused_node_is_found(shell):
    script = """
torch.onnx.export(model, (torch.ones(1, 2, 4, 4),), "m.onnx", input_names=["x"])
proto = onnx.load("m.onnx")
proto.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "channels"
onnx.save(proto, "m.onnx")
"""
    source = MODEL.format("None").replace("self.helper(x)", "self.conv(x).relu()")
    shell.run(python_of("torch"), shell.write(source + script))
    serve = "import numpy, onnxruntime\nonnxruntime.InferenceSession('m.onnx').run(None, {'x': numpy.ones((1, 3, 4, 4), 'f')})"
    shell.traced(serve, python=python_of("torch"), code=1)
    (failure,) = shell.json("summary")["failures"]
    assert (failure["op"], failure["source_text"]) == ("Conv", "return self.conv(x).relu()")
    assert "the run was fed x:[1,3,4,4]:float32" in failure["remarks"]


def test_a_rewrite_has_its_name_and_line_whatever_is_captured(shell):
    run(shell, "(x + 0.0).relu()", "torch.onnx.export(model, (torch.ones(3),))", flags=["--capture", "none"])
    events = [event.attributes for span in shell.latest().spans for event in span.events if event.name == "rewrite"]
    assert [(each["diag.arg.rule"], each["diag.source"]) for each in events] == [("add_0_rule", here(shell))]


def test_a_failed_conversion_of_the_opset_is_found_though_its_log_is_silenced(shell):
    script = "import logging\nlogging.disable()\ntorch.onnx.export(model, (torch.ones(3),), opset_version=17)"
    done = run(shell, "torch.nn.functional.mish(x)", script)
    assert done.stderr.count("No Previous Version of Mish") == 1  # That is in the summary which `run` prints.
    assert places(shell.json("summary")["warnings"]) == [(here(shell), "head")]


def test_wrong_numbers_that_verify_finds_are_one_failure(shell):
    script = "torch.onnx.export(model, (torch.ones(1, 1, 4, 4),), verify=True)"
    run(shell, "torch.nn.functional.avg_pool2d(x, 2, divisor_override=3)", script)
    assert [(each["kind"], each["count"]) for each in shell.json("summary")["failures"]] == [("NUMERIC_MISMATCH", 1)]


def test_static_quantisation_has_its_calibration_and_its_nodes(shell):
    script = """
from onnxruntime import quantization
torch.onnx.export(model, (torch.ones(1, 2, 4, 4),), "m.onnx", input_names=["x"])
class Reader(quantization.CalibrationDataReader):
    feeds = iter([{"x": numpy.ones((1, 2, 4, 4), "f")}])
    def get_next(self): return next(self.feeds, None)
quantization.quantize_static("m.onnx", "q.onnx", Reader())
"""
    run(shell, "self.conv(x)", script)
    recorded = shell.latest()
    inside = list(recorded.descendants(named(recorded.spans, "quantize_static")[0]))
    assert len(named(inside, "calibrate")) == 1
    assert [span.get("diag.node.source") for span in named(inside, "node Conv")] == [here(shell)]
    assert not Reports(shell).json["failed"]


@EVERY_TORCH
def test_compile_makes_the_same_graphs_and_warns_only_of_the_break_and_the_second_recompile(torch, shell):
    script = """
graphs = []
compiled = torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph)
for size in (2, 3, 4): compiled(torch.ones(size))
torch.compile(lambda x: x.sin(), backend="eager")(torch.ones(2))
twice = torch.compile(lambda x: x.cos(), backend="eager")
twice(torch.ones(2)), twice(torch.ones(3)), twice(torch.ones(3).double())
print(len(graphs))
"""
    done = run(shell, "x + 1 if x.sum() > 0 else x", script, torch)
    assert done.stdout == shell.run(python_of(torch), shell.folder / "program.py").stdout
    graph_break, recompile = shell.json("summary")["warnings"]
    assert (graph_break["count"], graph_break["source"]) == (1, here(shell))
    assert (recompile["count"], "dtype mismatch" in recompile["message"]) == (1, True)
    spans = shell.latest().spans
    assert named(spans, "compile forward")
    assert named(spans, "backend_compile")


UNCHANGED = """
import hashlib, pickle, warnings
from onnxruntime import quantization
print(pickle.loads(pickle.dumps(quantization.quantize_dynamic)) is quantization.quantize_dynamic)
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    torch.onnx.export(model, (torch.ones(3),), "m.onnx", dynamo=False, verbose=True, input_names=["x"])
    torch.onnx.export(model, (torch.ones(3),), dynamo=True, input_names=["x"], dynamic_axes={"x": {0: "n"}})
print(sorted({(each.filename, each.lineno) for each in caught}), hashlib.sha256(open("m.onnx", "rb").read()).hexdigest())
graphs = []
@torch.compile(backend=lambda graph, _: graphs.append(graph) or graph)
def serve(x):
    return torch.from_numpy(onnxruntime.InferenceSession("m.onnx").run(None, {"x": (x + 1).numpy()})[0]) * 2
print([serve(torch.ones(3)).tolist() for _ in range(3)], len(graphs))
try: serve(torch.ones(5))
except Exception as error: print(error)
"""


@EVERY_TORCH
def test_warnings_bytes_pickles_and_compiled_callers_are_as_untraced(torch, shell):
    traced = run(shell, "x.relu()", UNCHANGED, torch)
    assert traced.stdout == shell.run(python_of(torch), shell.folder / "program.py").stdout
    assert shell.json("summary")["failures"] == []


def test_the_record_of_a_file_that_was_written_again_is_not_trusted(shell):
    export = "torch.onnx.export(model, (torch.tensor([0, 1]),), 'm.onnx', input_names=['x'])"
    source = MODEL.format("None").replace("self.helper(x)", "self.table(x)") + export
    shell.traced(source, python=python_of("torch"))
    shell.run(python_of("torch"), shell.write("# One line more.\n" + source.lstrip()))
    shell.traced(SERVE.format("m.onnx"), python=python_of("torch"), code=1)
    assert shell.json("summary")["failures"][0]["source"] == f"{shell.folder}/program.py:11"


HUB_MODELS = {
    "minilm": """
model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
inputs = {"input_ids": torch.randint(30000, (2, 8)), "attention_mask": (torch.arange(8) < torch.tensor([[8], [5]])).long()}
shapes = dict.fromkeys(inputs, {0: "batch", 1: "seq"})
""",
    "distilgpt2": """
model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", use_cache=False)
inputs, shapes = {"input_ids": torch.randint(50000, (2, 8))}, None
""",
    "whisper": """
model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
inputs, shapes = {"input_features": torch.randn(2, 80, 3000)}, {"input_features": {0: "batch"}}
""",
}
HUB_EXPORT = "import torch, transformers\ntorch.manual_seed(0)\n{}\ntorch.onnx.export(model.eval(), (), kwargs=inputs, dynamic_shapes=shapes)"


@pytest.mark.parametrize("name", HUB_MODELS)
def test_a_real_model_draws_no_finding_and_no_line_of_torchs(name, shell):
    shell.traced(HUB_EXPORT.format(HUB_MODELS[name]), python=python_of("torch"), flags=["--verify"])
    (verification,) = shell.json("summary", "--fail-on", "warning")["verifications"]
    assert (verification["verdict"], verification["notes"]) == ("matches", []) and len(verification["inputs"]) >= 3
    nodes = [span for span in shell.latest().spans if span.get("diag.node.op")]
    sources = {span.get("diag.node.source") for span in nodes} - {None}
    assert len(sources) > 10
    assert [source for source in sources if "/transformers/" not in source] == []
    assert [span for span in nodes if "_empty_nn_module" in str(span.get("diag.node.module"))] == []
    if name == "minilm":
        assert "[batch,seq,384]:float32" in {span.get("diag.attr.output") for span in nodes}


def test_whispers_frames_are_fixed_in_its_own_code(shell):
    source = HUB_EXPORT.format(HUB_MODELS["whisper"].replace('{0: "batch"}', '{2: "frames"}'))
    shell.traced(source, python=python_of("torch"), code=1)
    (failure,) = shell.json("summary")["failures"]
    assert (failure["kind"], "frames" in failure["message"]) == ("DIMENSION_FIXED", True)
    assert "modeling_whisper.py" in failure["source"]
    assert "input_features.shape[-1]" in failure["source_text"]
    assert "program.py" in failure["caller"]
