import pytest

from tests.integrations.test_torch import DECORATED
from tests.support.programs import ON, named, python_of

pytestmark = pytest.mark.full

PRELUDE = """import paddle
from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache
from paddle.jit.sot.symbolic.compile_cache import CompileSIRCache
def static(function): return paddle.jit.to_static(function, full_graph=False, backend=None)
"""
COUNT = "\nprint(OpcodeExecutorCache().translate_count, len(CompileSIRCache().cache))"


def trace(shell, source):
    python = python_of("paddle")
    done = shell.traced(PRELUDE + source + COUNT, python=python)
    assert "otel_diag:" not in done.stderr and done.stdout == shell.run(python, "program.py").stdout
    return shell.latest().spans


def test_each_recompile_names_its_cause_and_the_graphs_are_as_many(shell):
    source = """
def scale(x, cfg): return x * 2 if cfg["depth"] == "deep" else x + 1
scale = static(scale)
for shape, depth in (([2], "deep"), ([2], "deep"), ([2, 3], "deep"), ([2, 3], "flat")):
    print(scale(paddle.ones(shape), {"depth": depth}).sum().item())
"""
    spans = trace(shell, source)
    assert len(named(spans, "compile scale")) == 1
    assert [span.get("diag.attr.failed_guard") for span in named(spans, "recompile scale")] == [
        "x.shape",
        "cfg['depth']",
    ]


def test_graph_breaks_have_their_reason_and_line_and_the_fall_to_eager_is_told_once(shell):
    source = """def helper(x):
    return x + x.numpy().sum()
def branch(x):
    y = helper(x * 2) + 1
    if y.sum() > 0:
        y = y * 2
    return y
static(branch)(paddle.ones([2]))
def many(x, name): return x + len(name)
many = static(many)
for n in range(24): many(paddle.ones([2]), str(n))
"""
    spans = trace(shell, source)
    breaks = {
        span.get("diag.source").rpartition(":")[2]: span.get("diag.attr.reason") for span in named(spans, "graph break")
    }
    assert set(breaks) == {"6", "9"} and "numpy" in breaks["6"].lower() and "branch depends" in breaks["9"]
    assert len(named(spans, "fall to eager many")) == 1


def test_decorated_functions_compile_whole(shell):
    source = """
def graphs(decorate):
    before = len(CompileSIRCache().cache), OpcodeExecutorCache().translate_count
    names = {}
    exec(f"def inner(x): return x * {before[1] + 2}\\ndef outer(x): return inner(x + 1) + 1", names)
    names["inner"] = decorate(names["inner"])
    compiled = static(decorate(names["outer"]))
    for module in ("colorsys", "this"):
        compiled(paddle.ones([2]))
        sys.modules[module + str(before)] = sys
    return len(CompileSIRCache().cache) - before[0], OpcodeExecutorCache().translate_count - before[1]
import sys
print([graphs(each) for each in (lambda function: function, *DECORATORS)])
layer = paddle.nn.Sequential(paddle.nn.Linear(2, 2), paddle.nn.LayerList([paddle.nn.Linear(2, 2)]))
with otel_diag.origins(model=layer):
    assert otel_diag.paths_of(layer[1][0].bias) == ["model[1][0].bias"]
otel_diag.traced(name="call")(lambda x: None)(paddle.ones([1, 3]))
"""
    done = shell.run(python_of("paddle"), shell.write(PRELUDE + DECORATED + source), env=ON | {"MIN_GRAPH_SIZE": 0})
    assert done.stdout == f"{[(1, 1)] * 5}\n" and "otel_diag:" not in done.stderr
    assert shell.latest().spans[0].attributes["diag.arg.x"] == "[1,3]:float32"
