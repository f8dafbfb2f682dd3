import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.support.environments import ROOT
from tests.support.programs import EXAMPLE


@pytest.fixture
def convert(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    yield __import__("convert").convert
    del sys.modules["convert"], sys.modules["numpy_ops"]


def test_it_computes_what_the_reference_evaluator_does(convert, tmp_path):
    chance, node = np.random.default_rng(0), helper.make_node
    shapes = {"w": (6, 2, 3, 3), "b": (6,), "scale": (6,), "mean": (6,), "fc": (5, 12), "fb": (5,)}
    weights = {name: chance.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    weights |= {"variance": np.abs(weights["mean"]) + 1, "shape": np.array([0, -1])}
    nodes = [
        node("Conv", ["x", "w", "b"], ["c"], group=2, pads=[1, 0, 1, 2], strides=[2, 1], dilations=[1, 2]),
        node("BatchNormalization", ["c", "scale", "b", "mean", "variance"], ["n"]),
        node("Relu", ["n"], ["r"]),
        node("MaxPool", ["n"], ["m"], kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
        node("AveragePool", ["r"], ["a"], kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
        node("Sum", ["m", "a", "c"], ["s"]),
        node("Concat", ["s", "r"], ["j"], axis=1),
        node("GlobalAveragePool", ["j"], ["g"]),
        node("Reshape", ["g", "shape"], ["f"]),
        node("Gemm", ["f", "fc", "fb"], ["l"], transB=1, alpha=0.1),
        node("Softmax", ["l"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, 1, shape) for name, shape in (("x", [2, 4, 9, 9]), ("y", [2, 5])))
    graph = helper.make_graph(
        nodes, "small", [x], [y], [numpy_helper.from_array(array, name) for name, array in weights.items()]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, tmp_path / "small.onnx")
    image = chance.normal(size=(2, 4, 9, 9)).astype(np.float32)
    function, failures = convert(tmp_path / "small.onnx")
    assert failures == []
    np.testing.assert_allclose(function(x=image)[0], ReferenceEvaluator(model).run(None, {"x": image})[0], rtol=1e-4)


def test_resnet_converts_and_alexnet_reports_both_lrn_nodes(shell):
    assert "converted 415 of 415" in shell.run(*EXAMPLE, "light:resnet50").stdout
    out = shell.run(*EXAMPLE, "light:bvlc_alexnet", code=1).stdout
    assert "node 18: UNSUPPORTED_OPERATOR\n  node 22: UNSUPPORTED_OPERATOR" in out


@pytest.mark.parametrize("content", [b"", b"plain text\n", None])
@pytest.mark.quick("")
def test_a_file_that_is_no_model_gets_a_clear_error(content, shell):
    if content is not None:
        (shell.folder / "m.onnx").write_bytes(content)
    (line,) = shell.run(*EXAMPLE, "m.onnx", code=1).stderr.splitlines()
    assert ("cannot read m.onnx" if content is None else "m.onnx is not a valid ONNX model") in line


@pytest.mark.full
def test_without_any_jaeger_the_demo_says_why_and_shows_the_spans(shell):
    done = shell.run(sys.executable, ROOT / "examples" / "demo.py", env={"PATH": "", "XDG_CACHE_HOME": shell.folder})
    assert all(reason in done.stderr for reason in ("no `jaeger` on PATH", "downloads are off", "go is not on PATH"))
    assert "node 18 LRN (n2)" in done.stdout and "FAILED UNSUPPORTED_OPERATOR" in done.stdout


def test_the_demo_gives_help_without_starting(shell):
    assert shell.run(sys.executable, ROOT / "examples" / "demo.py", "--help").stdout.startswith("usage: demo.py")
    assert not (shell.folder / "state").exists()
