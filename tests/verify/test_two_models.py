"""`otel-diag verify`, on small models and real onnxruntime."""

import os
import pty
import re
import subprocess
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import otel_diag
from otel_diag._experiments.verify import command, onnx_files
from otel_diag._experiments.verify.onnx_inputs import load_example
from otel_diag._experiments.verify.onnx_outline import load_outline
from otel_diag._experiments.verify.results import CannotCompare
from otel_diag._report.analysis.scan import scan_run
from otel_diag._report.reading.catalog import Choice
from otel_diag._settings.grammar import BadValue, tolerances
from otel_diag._tracing.state import tracing
from otel_diag.integrations._onnxruntime.driver import Driver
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


def parsed(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    return model


CHAIN = [("MatMul", "x w", "a"), ("Mul", "a gain", "b"), ("Tanh", "b", "c"), ("MatMul", "c w", "y")]


@pytest.fixture
def compare(tmp_path):
    config = otel_diag.configure(dir=str(tmp_path), integrations="none") or tracing.ensure_config()
    numbers = iter(range(100))

    def compare(first, second, inputs=None):
        paths = [str(tmp_path / f"{next(numbers)}.onnx") for _ in range(2)]
        onnx.save(first, paths[0])
        onnx.save(second, paths[1])
        command.compare(*paths, inputs, Driver())
        scan = scan_run(Choice(tracing.output_for(config).run))
        result = scan.verifications[-1]
        failures = [each for each in scan.failures if each.conversion == result.conversion]
        guilty = sorted(each.node.name for each in failures if each.node)
        return SimpleNamespace(verdict=result.verdict, guilty=guilty, result=result, failures=failures)

    return compare


@pytest.fixture
def files(shell):
    onnx.save(build(CHAIN, gain=1), shell.folder / "a.onnx")
    onnx.save(build(CHAIN, gain=1.01), shell.folder / "b.onnx")


def test_an_error_of_many_nodes_lists_the_largest_and_says_when_it_is_close_to_the_tolerance(shell):
    def layers(gain):
        nodes = [("Mul", f"{'x' if n == 0 else f'v{n - 1}'} gain", f"v{n}") for n in range(8)]
        return build(nodes, np.float16, gain=gain)

    onnx.save(layers(1), shell.folder / "a.onnx")
    onnx.save(layers(1.01), shell.folder / "b.onnx")
    shell.cli("verify", "a.onnx", "b.onnx", "--tolerance", "7.5%", code=1)
    page = shell.cli("summary").stdout
    assert "close to the tolerance" in page and "no single node causes it" in page
    assert len(re.findall(r"\n +[\d.]+% in Mul node_v\d", page)) == 3


def test_a_planted_hundredth_is_found_ranked_and_recorded(shell, files):
    page = shell.cli("verify", "a.onnx", "b.onnx", code=1).stdout
    assert page.startswith("b.onnx differs from the original\n  `y` is 0.")
    assert "NUMERIC_MISMATCH in Mul (node 1)" in page and "with it corrected, the outputs match" in page
    report = shell.json("verify", "a.onnx", "b.onnx", code=1)
    assert [(each["name"], each["is_mismatch"]) for each in report["ranking"]] == [("node_b", True)]
    assert report["ranking"][0]["error"] == pytest.approx(0.01, rel=1e-2)
    (failure,) = report["summary"]["failures"]
    assert (failure["certainty"], report["summary"]["conversions"][0]["verdict"]) == ("confirmed", "differs")
    loose = shell.cli("verify", "a.onnx", "b.onnx", "--tolerance", "float32=2%").stdout
    assert loose.startswith("b.onnx matches the original on 6 inputs")
    stored = b"".join(path.read_bytes() for path in shell.journal.rglob("*") if path.is_file())
    assert WEIGHT.tobytes()[:16] not in stored and str(WEIGHT[0, 0])[:8].encode() not in stored


@pytest.mark.full
def test_progress_is_shown_only_on_a_terminal(shell, files):
    assert shell.cli("verify", "a.onnx", "a.onnx").stderr == ""
    controller, terminal = pty.openpty()
    shell.start(*OTEL_DIAG, "verify", "a.onnx", "a.onnx", stderr=terminal, stdout=subprocess.DEVNULL).wait()
    assert b"otel-diag: verifying a.onnx" in os.read(controller, 10_000)


def test_float16_matches_unless_it_overflows(compare):
    assert compare(build(CHAIN, gain=1), build(CHAIN, np.float16, gain=1)).verdict == "matches"
    nodes = [("MatMul", "x w", "a"), ("Mul", "a gain", "b"), ("Mul", "b b", "y")]
    found = compare(build(nodes, gain=300), build(nodes, np.float16, gain=300))
    assert found.guilty == ["node_y"] and "has a new infinity" in found.failures[0].message


def test_a_node_that_has_vanished_is_blamed_and_not_the_one_after_it(compare):
    first = [("Relu", "x", "a"), ("Add", "a tiny", "b"), ("Div", "a b", "y")]
    assert compare(build(first, tiny=1e-9), build([first[0], ("Div", "a a", "y")])).guilty == ["node_b"]


def test_an_error_counts_however_tiny_the_output(compare):
    nodes = [("Mul", "x gain", "a"), ("Mul", "a tiny", "y")]
    assert compare(build(nodes, gain=1, tiny=1e-8), build(nodes, gain=2, tiny=1e-8)).guilty == ["node_a"]


def test_one_change_is_one_node_also_if_the_values_are_numbered_otherwise(compare):
    def layers(first_number, wrong):
        nodes = []
        for layer in range(8):
            before, relu = nodes[-1][2] if nodes else "x", f"relu_{layer + first_number}"
            nodes += [
                ("Relu", before, relu),
                ("Add", f"{relu} {'other' if layer == wrong else 'bias'}", f"add_{layer}"),
            ]
        return build(nodes, bias=0.1, other=0.2)

    assert compare(layers(0, None), layers(1, 5)).guilty == ["node_add_5"]


def test_errors_that_cancel_or_are_cut_off_are_no_failure_and_hide_none(compare):
    scaled = [("Mul", "x gain", "a"), ("Div", "a gain", "b")]
    clipped = [("Abs", "x", "a"), ("Mul", "a gain", "c"), ("Sign", "c", "b")]
    for nodes in (scaled, clipped):
        nodes = [*nodes, ("Add", "b bias", "y")]
        assert compare(build(nodes, gain=2, bias=1), build(nodes, gain=4, bias=1)).verdict == "matches"
        assert compare(build(nodes, gain=2, bias=1), build(nodes, gain=4, bias=1.1)).guilty == ["node_y"]


def test_a_random_output_is_unchecked(compare, shell):
    nodes = [("RandomNormalLike", "x", "noise"), ("Add", "x noise", "y")]
    found = compare(build(nodes), build(nodes))
    assert (found.verdict, found.result.reason) == ("unchecked", "the original gives other values for `y` at each call")


def test_every_one_of_many_faults_is_named(compare):
    nodes = [("Mul", f"{f'v{n - 1}' if n else 'x'} gain", f"v{n}") for n in range(12)]
    assert compare(build(nodes, gain=1), build(nodes, gain=1.01)).guilty == sorted(f"node_v{n}" for n in range(12))


def test_outputs_beyond_the_tolerance_fail_though_no_node_is_to_blame(compare):
    nodes = [("Mul", f"{f'v{n - 1}' if n else 'x'} gain", f"v{n}") for n in range(40)]
    found = compare(build(nodes, gain=1), build(nodes, np.float16, gain=1.002))
    assert (found.verdict, found.guilty, found.result.has_drift) == ("differs", [], True)
    assert found.failures[0].listed("diag.remarks") == ["no single node causes it"]


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_quantisation_matches_but_a_wrong_scale_does_not(form, compare, tmp_path):
    from onnxruntime import quantization

    nodes = [("MatMul", "x w", "a"), ("Relu", "a", "b"), ("MatMul", "b w2", "c"), ("Tanh", "c", "y")]
    first, second = tmp_path / "a.onnx", tmp_path / "b.onnx"
    onnx.save(build(nodes, w2=WEIGHT.T), first)

    class Reader(quantization.CalibrationDataReader):
        batches = iter([{"x": np.random.default_rng(1).random((64, 40)).astype(np.float32)}])

        def get_next(self):
            return next(self.batches, None)

    if form == "dynamic":
        quantization.quantize_dynamic(first, second)
    else:
        quantization.quantize_static(first, second, Reader(), quant_format=quantization.QuantFormat[form])
    assert compare(onnx.load(first), onnx.load(second)).verdict == "matches"
    assert "is quantised, so the other model" in compare(onnx.load(second), onnx.load(first)).result.notes[-1]
    broken = onnx.load(second)
    (scale,) = [each for each in broken.graph.initializer if each.name == "w2_scale"]
    scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) * np.float32(0.3), scale.name))
    assert compare(onnx.load(first), broken).guilty == ["node_c"]


def test_a_model_that_does_not_load_cannot_run_and_its_node_is_found(compare):
    nodes = [("Abs", "x", "a"), ("Tan", "a", "b"), ("Neg", "b", "y")]
    found = compare(build(nodes), build(nodes, np.float64))
    assert (found.verdict, found.guilty) == ("cannot_run", ["node_b"])
    with pytest.raises(CannotCompare, match=r"cannot load .*Tan"):
        compare(build(nodes, np.float64), build(nodes))


def test_a_size_that_has_been_fixed_cannot_run(compare):
    text = "g(float[n,4] x) => (float[n,4] y) {{ a = Relu(x)  shape = Constant<value_ints=[{}, 4]>()  y = Reshape(a, shape) }}"
    found = compare(parsed(text.format(-1)), parsed(text.format(2)))
    assert found.verdict == "cannot_run" and found.result.reason.startswith("it fails on x of shape [5, 4]")


def test_a_cache_gets_sizes_that_fit_each_other(compare):
    text = """g(float[batch,new] x, float[batch,past] cache, float[batch,"past + new"] mask) => (float[?,?] y) {
        all = Concat<axis=1>(cache, x)  y = Mul(all, mask)
    }"""
    result = compare(parsed(text), parsed(text)).result
    assert (result.verdict, len(result.inputs)) == ("matches", 12)


@pytest.mark.parametrize("content", [b"", b"not a model at all", b"PK\x03\x04" + bytes(100)])
def test_a_file_that_is_no_model(content, tmp_path):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(CannotCompare, match=r"m\.onnx is not an ONNX model"):
        onnx_files.OnnxFile(str(tmp_path / "m.onnx"))


def test_an_outline_is_the_model_with_its_large_weights_left_in_the_file(tmp_path):
    model = build(CHAIN, gain=2)
    onnx.save(model, path := tmp_path / "m.onnx")
    outline = load_outline(str(path))
    assert outline.ByteSize() < 1000 < model.ByteSize() and outline.graph.node == model.graph.node
    assert onnx_files.OnnxFile(str(path)).read(outline.graph.initializer[0]).tobytes() == WEIGHT.tobytes()
    for size in range(0, model.ByteSize() - 10, 97):
        path.write_bytes(model.SerializeToString()[:size])
        with pytest.raises(CannotCompare, match="is not an ONNX model"):
            onnx_files.OnnxFile(str(path))


def test_what_does_not_fit_into_the_memory_is_refused_before_it_is_loaded(monkeypatch, tmp_path):
    onnx.save(build(CHAIN, gain=1), path := str(tmp_path / "m.onnx"))
    model = onnx_files.OnnxFile(path)
    np.savez_compressed(inputs := str(tmp_path / "inputs.npz"), x=np.zeros((1 << 15, 40), np.float32))
    monkeypatch.setattr(onnx_files.system, "available_memory", lambda: 3 << 20)
    with pytest.raises(CannotCompare, match=r"inputs\.npz needs about 10 MiB of memory, and 3 MiB are free"):
        load_example(inputs, model)
    monkeypatch.setattr(onnx_files.system, "available_memory", lambda: 100)
    with pytest.raises(CannotCompare, match=r"m\.onnx needs about"):
        onnx_files.OnnxFile(path)


@pytest.mark.full
def test_external_data_is_loaded_or_named_as_missing(shell, files):
    onnx.save(build(CHAIN, gain=1.01), shell.folder / "c.onnx", save_as_external_data=True, location="c.data")
    assert "NUMERIC_MISMATCH in Mul" in shell.cli("verify", "a.onnx", "c.onnx", code=1).stdout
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
def test_inputs_that_do_not_fit(arrays, complaint, compare, tmp_path):
    np.savez(tmp_path / "inputs.npz", **arrays)
    with pytest.raises(CannotCompare, match=complaint):
        compare(build(CHAIN, gain=1), build(CHAIN, gain=1), str(tmp_path / "inputs.npz"))


def test_given_inputs_come_first_and_a_constant_one_hides_no_fault(compare, tmp_path):
    np.savez(inputs := str(tmp_path / "zeros.npz"), x=np.zeros((3, 40), np.float32))
    found = compare(build(CHAIN, gain=1), build(CHAIN, gain=1.01), inputs)
    assert (found.result.inputs, found.guilty) == (["the example", "varied data"], ["node_b"])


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


@pytest.mark.parametrize(
    "choice", ["y = ArgMax<axis=1>(c)", "v, y = TopK(c, k)", "b = Greater(c, zero) y = Cast<to=7>(b)"]
)
def test_a_choice_that_float16_makes_otherwise_is_no_mismatch(choice, compare):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    def model():
        weight = np.random.default_rng(0).standard_normal((32, 400)).astype(np.float32)
        text = f"g(float[2000,32] x) => (int64[?,?] y) {{ c = MatMul(x, w) {choice} }}"
        return parsed(text, w=weight, k=np.array([100]), zero=np.array(0.3, np.float32))

    assert compare(model(), convert_float_to_float16(model(), keep_io_types=True)).verdict == "matches"


def test_an_output_that_was_not_compared_or_shows_nothing_is_named(compare):
    text = """g(float[4] x) => (float[4] y, seq(float[4]) all, float[4] nan) {
        y = Relu(x)  all = SequenceConstruct(x)  zero = Sub(x, x)  nan = Div(zero, zero)
    }"""
    notes = compare(parsed(text), parsed(text)).result.notes
    assert "these outputs are no tensors or have only NaN, and were not compared: all, nan" in notes


def test_a_model_that_has_lost_an_output_is_not_compared(compare):
    both = parsed("g(float[4] x) => (float[4] y, float[4] z) { y = Relu(x)  z = Neg(x) }")
    with pytest.raises(CannotCompare, match="it has other outputs than the original: y"):
        compare(both, parsed("g(float[4] x) => (float[4] y) { y = Relu(x) }"))


@pytest.mark.parametrize("scale", [1, 300])
def test_a_file_that_is_quantised_in_place_is_compared_with_what_it_was(scale, shell):
    weight = WEIGHT.copy()
    weight[0, 0] *= scale * 10 - 9
    onnx.save(build([("MatMul", "x w", "a"), ("Tanh", "a", "y")], w=weight), shell.folder / "m.onnx")
    shell.traced(
        "from onnxruntime import quantization as q\nq.quantize_dynamic('m.onnx', 'm.onnx')", flags=["--verify"]
    )
    (result,) = shell.json("summary")["verifications"]
    assert result["verdict"] == ("matches" if scale == 1 else "differs") and result["errors"][0]["error"] > 1e-3
