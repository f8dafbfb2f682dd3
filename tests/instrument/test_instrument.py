import asyncio
import inspect

import pytest

import otel_diag
from tests.instrument import sample
from tests.support.programs import ON, named, python_of

CLASSES = [sample, sample.Tensor, sample.Options, sample.Base]


def snapshot():
    return [dict(vars(each)) for each in CLASSES]


def test_each_kind_is_kept_and_undo_restores_everything(diag_spans):
    before = snapshot()
    with otel_diag.instrument(sample) as handle:
        imported, tensor = sample.read, sample.Tensor.empty()
        assert (sample.read("a b"), sample.Tensor(5).ones(2).size, tensor.scale(2), tensor.inherited(1)) == (
            ["a", "b"],
            2,
            0,
            1,
        )
        assert (list(sample.count(2)), asyncio.run(sample.fetch(1)), sample.Options.default().level) == ([0, 1], 1, 0)
        assert sample.read is sample.parse and sample.Tensor.to_int is sample.Tensor.int
        assert inspect.isasyncgenfunction(sample.stream) and inspect.isgeneratorfunction(sample.count)
        once = snapshot()
        assert otel_diag.instrument(sample) is handle and snapshot() == once
        assert otel_diag.instrument(sample.Tensor).wrapped == []
    names = ["Tensor.empty", "parse", "Tensor.ones", "_scale", "Base.inherited", "count", "fetch", "Options.default"]
    assert [span.name for span in diag_spans] == names
    reasons = [
        handle.skipped[name] for name in ("_hidden", "join", "Tensor.size", "Tensor.inherited", "Tensor.__add__")
    ]
    assert reasons == ["private", "imported", "a property", "inherited", "private"]
    assert (snapshot(), imported("a"), len(diag_spans)) == (before, ["a"], len(names))


def test_properties_inherited_and_private_members_when_asked(diag_spans, caplog):
    before = snapshot()
    include = ["size", "inh*", "__add__", "nothing*", "resize"]
    with otel_diag.instrument(sample.Tensor, include, exclude="res*", properties=True, inherited=True) as handle:
        assert (sample.Tensor(1) + sample.Tensor(2)).size == sample.Tensor().inherited(3)
    assert sorted(handle.wrapped) == ["__add__", "inherited", "size"] and len(diag_spans) == 3
    assert snapshot() == before and caplog.text.count("matches nothing") == 1 and "'nothing*'" in caplog.text


def test_what_cannot_be_wrapped_is_listed():
    with otel_diag.instrument(dict) as handle:
        assert (handle.wrapped, handle.skipped["get"]) == ([], "not a Python function")
    with pytest.raises(TypeError, match="module or a class"):
        otel_diag.instrument("json")


@pytest.mark.parametrize("supervised", [False, True])
@pytest.mark.quick("False")
def test_the_variable_instruments_modules_as_they_are_imported(supervised, shell, http):
    shell.write("def lower(n): return n\nclass Graph:\n    def add(self): pass", "tool/passes.py")
    shell.write("class Other:\n    def add(self): pass\ndef left(): pass", "other.py")
    source = """
        import sys, otel_diag
        otel_diag.traced(abs)(1)
        assert "tool" not in sys.modules
        from tool.passes import Graph, lower
        import other
        lower(1), Graph().add(), other.Other().add(), other.left()
        print(type(other.__loader__).__name__)
    """
    env = http.env | {"OTEL_DIAG_INSTRUMENT": "tool.*, other:Oth*, absent, requests.*"}
    done = (shell.traced if supervised else shell.python)(source, env=env)
    assert [span.name for span in http.spans if span.name != "run program.py"] == [
        "abs",
        "lower",
        "Graph.add",
        "Other.add",
    ] and len(http.spans) == 4 + supervised
    assert (
        done.stdout == "SourceFileLoader\n"
        and "'absent' matched no module" in done.stderr
        and "tool.*" not in done.stderr
    )


REAL = """
import otel_diag
def check(target, work):
    classes = [target, *(each for each in vars(target).values() if isinstance(each, type))]
    expected, before = work(), [dict(vars(each)) for each in classes]
    with otel_diag.instrument(target) as handle, otel_diag.span("work"):
        assert len(handle.wrapped) > 20 and work() == expected
    for old, each in zip(before, classes):
        assert all(vars(each)[name] is value for name, value in old.items())
        assert not any(callable(value) for name, value in vars(each).items() if name not in old)
"""
WORK = {
    "paddle": """
from onnx import helper
check(helper, lambda: helper.make_model(helper.make_graph([helper.make_node("Relu", ["x"], ["y"], a=1)], "g", [], [])).SerializeToString())
import paddle
x = paddle.to_tensor([[1.0, -2.0]], stop_gradient=False)
def work():
    y = (x.abs().reshape([2]) * 2).sum()
    y.backward()
    grad = x.grad.tolist()
    x.clear_gradient()
    return y.item(), grad, x.astype("int32").tolist(), str(x), isinstance(x, paddle.Tensor)
check(paddle.Tensor, work)
""",
    "torch": """
import copy, torch
def work():
    torch.manual_seed(0)
    model = copy.deepcopy(torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU())).eval().to(torch.float64)
    model.load_state_dict(model.state_dict())
    x = torch.ones(2, dtype=torch.float64)
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    return model(x).tolist(), compiled(x).tolist(), [name for name, _ in model.named_parameters()], repr(model)
check(torch.nn.Module, work)
""",
}


@pytest.mark.full
@pytest.mark.parametrize("name", WORK)
def test_real_libraries_behave_as_before(name, shell):
    assert "otel_diag:" not in shell.run(python_of(name), shell.write(REAL + WORK[name]), env=ON).stderr
    run = shell.latest()
    assert all(len(run.children(span)) > 2 for span in named(run.spans, "work"))


def test_a_function_that_a_package_re_exports_still_pickles(shell):
    shell.write("from .sub import double", "tool/__init__.py")
    shell.write("def double(n): return 2 * n\ndef is_default(f=double): return f is double", "tool/sub.py")
    done = shell.traced(
        "import pickle, tool\nprint(pickle.loads(pickle.dumps(tool.double))(2), tool.sub.is_default())",
        flags=["--instrument", "tool"],
    )
    assert done.stdout == "4 True\n" and len(named(shell.latest().spans, "double")) == 1


def test_dropping_a_pattern_leaves_what_another_or_the_program_asked_for():
    plain = sample.read
    otel_diag.configure(instrument=[sample.__name__, "*.sample"])
    otel_diag.configure(instrument=sample.__name__)
    assert sample.read is not plain
    with otel_diag.instrument(sample):
        otel_diag.configure()
        assert sample.read is not plain
    assert sample.read is plain


@pytest.mark.parametrize(
    ("pattern", "hint"), [("__main__", "need a decorator"), ("json.JSONDecoder", "json:JSONDecoder")]
)
@pytest.mark.quick("__main__-need a decorator")
def test_a_pattern_that_cannot_match_gets_a_hint(pattern, hint, shell):
    assert hint in shell.traced("import json\ndef f(): pass\nf()", flags=["--instrument", pattern]).stderr
