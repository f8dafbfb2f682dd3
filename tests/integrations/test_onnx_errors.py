"""The node that onnx's errors are about is found in models that no exporter made."""

import pytest
from onnx import helper

from otel_diag._conversion.onnx_model import OnnxModel
from otel_diag._graph.onnx_graph import shortened_names
from otel_diag._journal import exports
from tests.support.answers import Reports

MODEL = """
import onnx
model = onnx.parser.parse_model('''
    <ir_version: 9, opset_import: ["" : 18]>
    net (float[2, 3] x, float[4, 5] w) => (float[2, 5] z) {{ [first] y = Relu(x)  [second] z = {} }}
''')
"""


@pytest.mark.parametrize(
    ("node", "call", "op", "inputs"),
    [
        ("MatMul(y, w)", "onnx.checker.check_model(model, full_check=True)", "MatMul", 2),
        ("MatMul(y, w)", "onnx.shape_inference.infer_shapes(model, strict_mode=True)", "MatMul", 2),
        ("Relu <alpha = 1.0> (y)", "onnx.save(model, 'm.onnx'); onnx.checker.check_model('m.onnx')", "Relu", 1),
        ("Relu(y, w)", "onnx.checker.check_model(model.SerializeToString())", "Relu", 2),
        ("Mish(y)", "onnx.version_converter.convert_version(model, 17)", "Mish", 1),
    ],
)
@pytest.mark.full
def test_the_node_is_named_with_its_inputs(node, call, op, inputs, shell):
    shell.traced(MODEL.format(node) + call, code=1)
    (failure,) = Reports(shell).json["failures"]
    assert (failure["op"], failure["nodes"][0]["name"], failure["source"]) == (op, "second", None)
    assert failure["input_types"] == ["y:[2,3]:float32", "w:[4,5]:float32"][:inputs]
    assert "FAILED" in shell.cli("show", "--node", "second").stdout


def test_a_file_that_is_no_model_is_a_failure_at_the_users_line(shell):
    shell.write("not a model", "m.onnx")
    shell.traced("import onnx\nonnx.checker.check_model('m.onnx')", code=1)
    (failure,) = Reports(shell).json["failures"]
    assert (failure["nodes"], failure["source"]) == ([], f"{shell.folder}/program.py:2")


@pytest.mark.parametrize(
    ("printed", "name"),
    [
        ("relu_1_nchwc", "relu_1"),
        ("fused relu_1", "relu_1"),
        ("node_matmul/MatMulScaleFusion/", "node_matmul"),
        ("relu_7_nchwc", ""),
        ("n0", ""),
    ],
)
def test_a_fused_nodes_name_leads_to_its_own_part_and_to_no_namesake(printed, name):
    assert next((each for each in shortened_names(printed) if each in ("relu", "relu_1", "node_matmul")), "") == name


@pytest.mark.parametrize("damage", [b"", b"[1]", b'{"nodes": [["a", "Relu", "y", 3]], "origins": []}'])
def test_a_damaged_record_of_an_export_is_passed_over(damage, tmp_path):
    export = exports.Export([exports.ExportedNode("a", "Relu", "y", 0)], [exports.Origin("head")])
    exports.save(str(tmp_path), export)
    (tmp_path / "exports" / "f.json").write_bytes(damage)
    assert list(exports.exports_of(str(tmp_path))) == [export]


def test_a_model_takes_its_lines_from_the_export_that_fits_best_and_none_from_a_small_namesake(monkeypatch):
    def export(*names):
        nodes = [exports.ExportedNode(name, "Relu", name, 0) for name in names]
        return exports.Export(nodes, [exports.Origin()], project=exports.this_project())

    def export_of(names):
        graph = helper.make_graph([helper.make_node("Relu", ["x"], [name], name) for name in names], "graph", [], [])
        return OnnxModel(helper.make_model(graph)).export

    newest_first = [export("a"), export(*"abcx"), export(*"abcd")]
    monkeypatch.setattr(exports, "exports_in", lambda folder: iter(newest_first))
    assert (export_of("abcd"), export_of("amnop")) == (newest_first[2], None)
