import pytest

from otel_diag._report.reading.span_facts import is_node
from tests.support.answers import marked_line
from tests.support.programs import ON, named, python_of

pytestmark = pytest.mark.full

RESNET = """
import torch
from torch import nn
class Block(nn.Module):
    def __init__(self, inputs, width):
        super().__init__()
        stride = width // inputs
        self.body = nn.Sequential(nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU(),
                                  nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width))
        self.skip = nn.Sequential(nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width)) if stride > 1 else nn.Identity()
    def forward(self, x):
        return (self.body(x) + self.skip(x)).relu()
torch.manual_seed(0)
widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
model = nn.Sequential(nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(3, 2, 1),
                      *map(Block, widths, widths[1:]), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)).eval()
example = torch.zeros(1, 3, 224, 224)
"""
DISTILBERT = """
import torch, transformers
torch.manual_seed(0)
model = transformers.DistilBertModel(transformers.DistilBertConfig(n_layers=2, dim=64, n_heads=2, hidden_dim=128)).eval()
example = torch.ones(1, 8, dtype=torch.long)
"""
EXPORT = """
import hashlib
program = torch.onnx.export(model, (example,), verbose=False)
print(hashlib.sha256(program.model_proto.SerializeToString()).hexdigest())
print(*(node.name for node in program.exported_program.graph.nodes if node.op == "call_function"))
"""
FAILING = """import torch
class Head(torch.nn.Module):
    def forward(self, x):
        {}
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.proj, self.head = torch.nn.Linear(4, 4), Head()
    def forward(self, x):
        return self.head(self.proj(x).relu())
torch.onnx.export(Model().eval(), (torch.ones(4, 4),), verbose=False)
"""
EIGH = FAILING.format("return torch.linalg.eigh(x)[0]")


@pytest.mark.parametrize("model", [RESNET, DISTILBERT], ids=["resnet18", "distilbert"])
def test_every_lowered_node_gets_a_span_and_the_model_is_the_same(model, shell):
    python, env = python_of("torch"), {"PYTHONHASHSEED": "0"}
    done = shell.traced(model + EXPORT, python=python, env=env)
    assert done.stdout == shell.run(python, shell.folder / "program.py", env=env).stdout
    assert "otel_diag:" not in done.stderr
    run = shell.latest()
    nodes = list(filter(is_node, run.spans))
    assert [node.get("diag.node.name") for node in nodes] == done.stdout.splitlines()[-1].split()
    assert sum(bool(node.get("diag.node.module") and node.links) for node in nodes) > len(nodes) // 2
    assert not any(span.status for span in run.spans)
    stages = [each["name"] for each in shell.json("summary")["stages"]]
    assert stages[1:] == [
        "decompose_with_registry",
        "insert_type_promotion_nodes",
        "remove_assertion_nodes",
        "translate",
        "ConvertVersionPass",
        "optimize",
    ]
    passes = list(run.descendants(named(run.spans, "optimize")[0]))
    assert {span.get("diag.attr.modified") for span in passes} == {True, False}
    if model is RESNET:  # Its batch normalisations are folded by rules; none applies to the other.
        assert any(event.attributes["diag.arg.rule"] for span in passes for event in span.events)


def test_an_op_without_a_lowering_is_the_one_origin_with_its_module_and_line(shell):
    done = shell.traced(EIGH, python=python_of("torch"), code=1)
    summary = shell.json("summary")
    (failure,) = summary["failures"]
    (node,) = failure["nodes"]
    assert (failure["count"], failure["ended_run"], "eigh" in node["op"]) == (1, True, True)
    assert (node["module"], node["source"]) == ("head", f"{shell.folder / 'program.py'}:4")
    assert summary["first_failure"]["producers"][0]["node"]["op"] == "aten.relu.default"
    assert "in head at program.py:4" in done.stderr


def test_a_data_dependent_branch_fails_at_the_capture_with_its_line(shell):
    shell.traced(FAILING.format("return x if x.sum() > 0 else -x"), python=python_of("torch"), code=1)
    failures = shell.json("summary")["failures"]
    assert failures[0]["ended_run"]
    assert [(each["span"], each["count"], each["source"], each["lines"][0]["module"]) for each in failures] == [
        ("capture", 1, f"{shell.folder / 'program.py'}:4", "head")
    ]


def test_the_old_exporters_diagnostics_each_get_a_span(shell):
    source = """
from torch.onnx._internal.diagnostics import infra
class Counting(list):
    count = 0
    def append(self, diagnostic):
        Counting.count += 1
        super().append(diagnostic)
def counted(self, name, value): object.__setattr__(self, name, Counting() if name == "_inflight_diagnostics" else value)
infra.DiagnosticContext.__setattr__ = counted
class Net(nn.Module):  # This exporter cannot take a Sequential as the whole model.
    def __init__(self):
        super().__init__()
        self.layers = model
    def forward(self, x): return self.layers(x)
torch.onnx.dynamo_export(Net().eval(), example)
print(Counting.count)
"""
    done = shell.traced(RESNET + source, python=python_of("torch-2.5"))
    assert "otel_diag:" not in done.stderr
    assert sum(bool(span.get("diag.rule.id")) for span in shell.latest().spans) == int(done.stdout.split()[-1]) > 500


def test_torch_2_0s_diagnostics_too(shell):
    source = """
        from torch.onnx._internal.diagnostics import infra
        from torch.onnx._internal.diagnostics.infra import decorator
        context = infra.DiagnosticContext("c", "1")
        @decorator.diagnose_call(lambda: context, infra.Rule("R", "rule", ""), infra.Level.NOTE)
        def work(password): pass
        work("hunter2")
    """
    shell.traced(source, python=python_of("torch-2.0"))
    (span,) = named(shell.latest().spans, "rule")
    assert (span.get("diag.level"), span.get("diag.message"), span.get("diag.details")) == ("note", "work", None)


DECORATED = """
import otel_diag
from otel_diag import diagnose_call, diagnose_step, infra
context = infra.DiagnosticContext("c", "1")
DECORATORS = [otel_diag.traced, otel_diag.step, diagnose_call(lambda: context, infra.Rule("r", "r", "")), diagnose_step(lambda: context)]
"""


@pytest.mark.parametrize("name", ["torch", "torch-2.5"])
@pytest.mark.parametrize("env", [{}, ON], ids=["off", "on"])
def test_decorated_functions_compile_whole(name, env, shell):
    source = """
import torch
graphs, x = [], torch.ones(2)
for number, decorate in enumerate(DECORATORS * 3):
    exec(f"def inner(x): return x * {number}\\ndef outer(x): return inner(x) + 1")
    inner = decorate(inner)
    compiled = torch.compile(decorate(outer), fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    assert compiled(x).tolist() == compiled(x).tolist() == [number + 1] * 2
assert len(graphs) == 12
for decorate in DECORATORS:
    class Model(torch.nn.Module):
        @decorate
        def forward(self, x): return inner(x)
    for strict in (True, False):
        assert torch.export.export(Model(), (x,), strict=strict).module()(x).tolist() == [11, 11]
"""
    assert "otel_diag:" not in shell.run(python_of(name), shell.write(DECORATED + source), env=env).stderr


def test_tensors_and_paths_through_modules(shell):
    source = """
        import torch, otel_diag
        from torch import nn
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = nn.ModuleList(nn.Linear(2, 2) for _ in range(4))
                self.heads = nn.ModuleDict({"a": nn.Sequential(nn.ReLU(), nn.Linear(2, 2))})
                self.extra = nn.ParameterList([self.layers[3].weight])
                self.heads["a"][1].weight = self.layers[3].weight
        model = Model()
        with otel_diag.origins(model=model):
            paths = otel_diag.paths_of(model.layers[3].weight)
        assert sorted(paths) == ["model.extra[0]", "model.heads['a'][1].weight", "model.layers[3].weight"], paths
        assert all(eval(path) is model.layers[3].weight for path in paths)
        otel_diag.traced(name="call")(lambda a, b: None)(model.layers[0].bias, torch.empty(10**6, 10**6, device="meta", dtype=torch.half))
    """
    shell.run(python_of("torch"), shell.write(source), env=ON)
    attributes = shell.latest().spans[0].attributes
    assert (attributes["diag.arg.a"], attributes["diag.arg.b"]) == ("[2]:float32", "[1000000,1000000]:float16@meta")


IN_A_DATA_LOADER = """
import torch
class Images(torch.utils.data.Dataset):
    def __len__(self): return 4
    def __getitem__(self, index): return open(f"no/{index}.jpg")  # HERE
list(torch.utils.data.DataLoader(Images(), num_workers=1))
"""
IN_A_CLICK_COMMAND = """
import click
@click.command()
def main(): raise click.ClickException("unsupported architecture")  # HERE
main()
"""


@pytest.mark.parametrize("source", [IN_A_DATA_LOADER, IN_A_CLICK_COMMAND], ids=["data loader", "click"])
def test_an_exception_that_a_library_passes_on_keeps_its_line(source, shell):
    path = shell.write(source)
    shell.cli("run", "--", python_of("torch"), path, code=1)
    assert shell.json("summary")["ending"]["source"] == marked_line(path)[0]
