"""`otel-diag verify`, on small models and real onnxruntime."""

import os
import pty
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from otel_diag._experiments.verify import onnx_files, runtime
from otel_diag._experiments.verify.difference import Tolerances, measure
from otel_diag._experiments.verify.onnx_pair import OnnxPair
from otel_diag._experiments.verify.results import CannotCompare
from otel_diag._settings.grammar import BadValue, tolerances
from tests.support.programs import OTEL_DIAG

WEIGHT = np.random.default_rng(0).standard_normal((40, 40)).astype(np.float32) / 6


def build(nodes, dtype=np.float32, **constants):
    """Each node is `(op, inputs, output)`, and is named for its output. The last one's is the model's."""
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    constants = {"w": WEIGHT, **constants}
    graph = helper.make_graph(
        [helper.make_node(op, inputs.split(), [output], f"node_{output}") for op, inputs, output in nodes],
        "test",
        [helper.make_tensor_value_info("x", element_type, ["batch", 40])],
        [helper.make_tensor_value_info(nodes[-1][2], element_type, None)],
        [numpy_helper.from_array(np.asarray(value, dtype), name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


CHAIN = [("MatMul", "x w", "a"), ("Mul", "a gain", "b"), ("Tanh", "b", "c"), ("MatMul", "c w", "y")]


def compare(first, second, **given):
    first = runtime.Runnable(first)
    pair = OnnxPair(first, runtime.Runnable(second), onnx_files.made_up_inputs(first), Tolerances(given))
    result = pair.compare(lambda _: None)
    result.guilty = [each.node is not None and first.graph.node[each.node].name for each in result.mismatches]
    return result


@pytest.fixture
def files(shell):
    onnx.save(build(CHAIN, gain=1), shell.folder / "a.onnx")
    onnx.save(build(CHAIN, gain=1.01), shell.folder / "b.onnx")


def test_a_planted_hundredth_is_found_ranked_and_recorded(shell, files):
    page = shell.cli("verify", "a.onnx", "b.onnx", code=1).stdout
    assert "NUMERIC_MISMATCH Mul  node 1" in page and "4 of 4 nodes compared, 1 wrong" in page
    (failure,) = shell.json("summary")["failures"]
    assert (failure["kind"], failure["nodes"][0]["name"]) == ("NUMERIC_MISMATCH", "node_b")
    first = shell.json("verify", "a.onnx", "b.onnx", code=1)["ranking"][0]
    assert (first["name"], first["is_mismatch"], first["error"]) == ("node_b", True, pytest.approx(0.01, rel=1e-3))
    assert "is verified" in shell.cli("verify", "a.onnx", "b.onnx", "--tolerance", "float32=2%").stdout
    stored = b"".join(path.read_bytes() for path in shell.journal.rglob("*") if path.is_file())
    assert WEIGHT.tobytes()[:16] not in stored and str(WEIGHT[0, 0])[:8].encode() not in stored


@pytest.mark.full
def test_progress_is_shown_only_on_a_terminal(shell, files):
    assert shell.cli("verify", "a.onnx", "a.onnx").stderr == ""
    controller, terminal = pty.openpty()
    shell.start(*OTEL_DIAG, "verify", "a.onnx", "a.onnx", stderr=terminal, stdout=subprocess.DEVNULL).wait()
    assert b"otel-diag: comparing the nodes" in os.read(controller, 10_000)


def test_float16_is_no_mismatch_but_an_overflow_is_found_at_its_node_alone():
    assert compare(build(CHAIN, gain=1), build(CHAIN, np.float16, gain=1)).guilty == []
    squared = [("Mul", "x gain", "a"), ("Mul", "a a", "b"), ("Sqrt", "b", "c"), ("MatMul", "c w", "y")]
    result = compare(build(squared, gain=300), build(squared, np.float16, gain=300))
    assert result.guilty == ["node_b"] and "infinity appears" in result.mismatches[0].message


def test_a_node_that_has_vanished_is_blamed_and_not_the_one_after_it():
    first = [("Relu", "x", "a"), ("Add", "a tiny", "b"), ("Div", "a b", "y")]
    assert compare(build(first, tiny=1e-9), build([first[0], ("Div", "a a", "y")])).guilty == ["node_b"]


def test_an_error_counts_in_a_tiny_output_unless_it_was_tiny_at_its_node_too():
    late = [("Mul", "x gain", "a"), ("Mul", "a tiny", "y")]
    assert compare(build(late, gain=1, tiny=1e-8), build(late, gain=2, tiny=1e-8)).guilty == ["node_a"]
    early = [("Mul", "x tiny", "a"), ("Mul", "a gain", "y")]
    result = compare(build(early, gain=1, tiny=1e-8), build(early, gain=2, tiny=1e-8))
    assert result.guilty == [] and "may be rounding: y; the output y changes" in result.notes[0]


def test_no_node_is_guessed_where_only_the_outputs_can_be_paired():
    renamed = [("MatMul", "x w", "d"), ("Mul", "d gain", "e"), ("Tanh", "e", "f"), ("MatMul", "f w", "y")]
    (mismatch,) = compare(build(CHAIN, gain=2), build(renamed, gain=3)).mismatches
    assert mismatch.node is None and "no node can be named" in mismatch.message


def test_errors_that_cancel_or_are_cut_off_are_notes():
    scaled = [("Mul", "x gain", "a"), ("Div", "a gain", "y")]
    clipped = [("Abs", "x", "a"), ("Mul", "a gain", "b"), ("Sign", "b", "y")]
    for nodes in (scaled, clipped):
        result = compare(build(nodes, gain=2), build(nodes, gain=4))
        assert result.guilty == [] and "change no output" in result.notes[0]


def test_random_values_are_noted_and_hide_no_fault():
    nodes = [("RandomNormalLike", "x", "noise"), ("Add", "x noise", "a"), ("Mul", "a gain", "y")]
    healthy = compare(build(nodes, gain=1), build(nodes, gain=1))
    assert (healthy.guilty, healthy.notes) == ([], ["random values were not compared: noise"])
    assert compare(build(nodes, gain=1), build(nodes, gain=1.01)).guilty == ["node_y"]


def test_every_one_of_many_faults_is_named():
    nodes = [("Mul", f"{f'v{n - 1}' if n else 'x'} gain", f"v{n}") for n in range(30)]
    assert compare(build(nodes, gain=1), build(nodes, gain=1.01)).guilty == [f"node_v{n}" for n in range(30)]


def test_a_model_too_large_for_the_memory_has_its_outputs_compared(monkeypatch):
    monkeypatch.setattr(runtime, "available_memory", lambda: 100)
    result = compare(build(CHAIN, gain=1), build(CHAIN, gain=1.01))
    assert (result.compared, result.guilty) == (0, [False]) and "only the outputs were compared" in result.notes[0]


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_quantisation_is_no_mismatch_but_a_wrong_scale_is(form, tmp_path):
    from onnxruntime import quantization

    nodes = [("MatMul", "x w", "a"), ("Relu", "a", "b"), ("MatMul", "b w2", "c"), ("Sigmoid", "c", "y")]
    first, second = tmp_path / "a.onnx", tmp_path / "b.onnx"
    onnx.save(build(nodes, w2=WEIGHT.T), first)

    class Reader(quantization.CalibrationDataReader):
        batches = iter([{"x": np.random.default_rng(1).standard_normal((64, 40)).astype(np.float32)}])

        def get_next(self):
            return next(self.batches, None)

    if form == "dynamic":
        quantization.quantize_dynamic(first, second)
    else:
        quantization.quantize_static(first, second, Reader(), quant_format=quantization.QuantFormat[form])
    healthy = compare(onnx.load(first), onnx.load(second))
    assert healthy.guilty == [] and healthy.compared >= 3
    broken = onnx.load(second)
    (scale,) = [each for each in broken.graph.initializer if each.name == "w2_scale"]
    scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) * np.float32(2), scale.name))
    assert compare(onnx.load(first), broken).guilty == ["node_c"]


def test_an_op_without_a_kernel_is_named():
    nodes = [("Tan", "x", "y")]
    with pytest.raises(CannotCompare, match=r"cannot load the model.*Tan"):
        compare(build(nodes, np.float64), build(nodes, np.float64))


@pytest.mark.parametrize("content", [b"", b"not a model at all", b"PK\x03\x04" + bytes(100)])
def test_a_file_that_is_no_model(content, tmp_path):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(CannotCompare, match=r"m\.onnx is not an ONNX model"):
        onnx_files.load_model(str(tmp_path / "m.onnx"))


@pytest.mark.full
def test_external_data_is_loaded_or_named_as_missing(shell, files):
    onnx.save(build(CHAIN, gain=1), shell.folder / "c.onnx", save_as_external_data=True, location="c.data")
    shell.cli("verify", "a.onnx", "c.onnx")
    (shell.folder / "c.data").unlink()
    assert "c.data, which is missing" in shell.cli("verify", "a.onnx", "c.onnx", code=2).stderr
    assert len(shell.json("runs")) == 1


@pytest.mark.parametrize(
    ("arrays", "complaint"),
    [
        ({"image": np.zeros((2, 40), np.float32)}, r"has image, but the model takes x:\[batch,40\]:float32"),
        ({"x": np.zeros((2, 41), np.float32)}, r"x is \[2,41\]:float32, but"),
        ({"x": np.zeros(40, np.float32)}, r"x is \[40\]:float32, but"),
        ({"x": np.zeros((2, 40))}, r"x is \[2,40\]:float64, but"),
        ({"x": np.array([{}])}, "is not an .npz file of arrays"),
    ],
)
def test_inputs_that_do_not_fit(arrays, complaint, tmp_path):
    np.savez(tmp_path / "inputs.npz", **arrays)
    with pytest.raises(CannotCompare, match=complaint):
        onnx_files.load_inputs(str(tmp_path / "inputs.npz"), runtime.Runnable(build(CHAIN, gain=1)))


def test_given_inputs_are_used(shell, files):
    np.savez(shell.folder / "zeros.npz", x=np.zeros((3, 40), np.float32))
    assert "made up" not in shell.cli("verify", "a.onnx", "b.onnx", "--inputs", "zeros.npz").stdout


@pytest.mark.parametrize(
    ("text", "shares"),
    [("1e-3", {"": 0.001}), ("1 %", {"": 0.01}), ("FP16 = 5%, int8=0.3", {"float16": 0.05, "quantised": 0.3})],
)
def test_how_tolerances_are_written(text, shares):
    assert tolerances(text) == shares


@pytest.mark.parametrize("text", ["-1", "loose", "float12=1", "float16=", "1e999"])
def test_tolerances_that_are_not_valid(text):
    with pytest.raises(BadValue):
        tolerances(text)


def test_a_masks_huge_numbers_hide_no_error():
    expected = np.array([np.finfo(np.float32).min, 1, np.nan, np.inf], np.float32)
    difference = measure(expected, expected * np.float32([1, 1.5, 1, 1]))
    assert (difference.share, difference.specials) == (0.5, "")


def parsed(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    return model


@pytest.mark.parametrize("mask", [-1e4, -1e9, np.finfo(np.float32).min])
def test_a_mask_does_not_hide_an_error_in_the_other_elements(mask):
    masked = np.where(np.arange(40) > 30, mask, 0)
    nodes = [("MatMul", "x w", "a"), ("Add", "mask a", "b"), ("Softmax", "b", "y")]
    wrong = [nodes[0], ("Sub", "mask a", "b"), nodes[2]]
    assert compare(build(nodes, mask=masked), build(wrong, mask=masked)).guilty == ["node_b"]


@pytest.mark.parametrize(
    "choice", ["y = ArgMax<axis=1>(c)", "v, y = TopK(c, k)", "b = Greater(c, zero) y = Cast<to=7>(b)"]
)
def test_a_choice_that_float16_makes_otherwise_is_no_mismatch(choice):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    def model():
        weight = np.random.default_rng(0).standard_normal((32, 400)).astype(np.float32)
        text = f"g(float[2000,32] x) => (int64[?,?] y) {{ c = MatMul(x, w) {choice} }}"
        return parsed(text, w=weight, k=np.array([100]), zero=np.array(0.3, np.float32))

    result = compare(model(), convert_float_to_float16(model(), keep_io_types=True))
    assert result.mismatches == []


def test_an_output_that_shows_nothing_gets_a_note():
    text = """g(float[4] x) => (float[4] y, seq(float[4]) all, float[4] nan) {
        y = Relu(x)  all = SequenceConstruct(x)  zero = Sub(x, x)  nan = Div(zero, zero)
    }"""
    unreadable, all_nan = compare(parsed(text), parsed(text)).notes
    assert unreadable.endswith("were not compared: all") and "the output nan is all NaN" in all_nan
    first, second = (parsed(f"g(float[4] x) => (float[4] y) {{ y = {op}(x) }}") for op in ("Relu", "RandomNormalLike"))
    assert not compare(first, second).has_compared_outputs
