"""A conversion is shared by its hooks, keeps no model alive, and knows its artifacts by identity or by content."""

import gc
import shutil
import weakref

import onnx
import pytest

from otel_diag._conversion.onnx_model import load_model
from otel_diag._graph.onnx_graph import graph_digest
from otel_diag._journal import exports
from otel_diag.integrations import toolkit
from otel_diag.integrations._onnx.hooks import FileHooks

pytestmark = pytest.mark.usefixtures("diag_spans")


class Model:
    pass


class Lowering(toolkit.Conversion):
    lasting = ("target",)


def lower(*artifacts, source=None):
    with toolkit.conversion_span("lower", "net", source, conversion := Lowering()) as span:
        for artifact in artifacts:
            span.leads_to(artifact)
    return conversion


def test_hooks_find_the_innermost_running_conversion_of_their_own_class():
    with toolkit.conversion_span("lower", "net", None, outer := Lowering()):
        with toolkit.conversion_span("capture", "net"):
            assert Lowering.current() is outer is not toolkit.Conversion.current()
            with toolkit.unrecorded():
                assert Lowering.current() is None
    assert toolkit.Conversion.current() is None


def test_an_ended_conversion_keeps_its_nodes_and_no_model():
    model, artifact = Model(), Model()
    is_alive = weakref.ref(model)
    gc.disable()
    try:
        with toolkit.conversion_span("lower", "net", model, conversion := Lowering()) as span:
            conversion.graph = model
            conversion.target = "npu"
            conversion.nodes.append(toolkit.ModelNode(3, "Add", output=model))
            span.leads_to(artifact)
        del model
        assert is_alive() is None
    finally:
        gc.enable()
    assert (Lowering.of(artifact).target, Lowering.of(artifact).nodes) == ("npu", [toolkit.ModelNode(3, "Add")])
    is_alive = weakref.ref(conversion)
    del artifact, conversion, span
    assert is_alive() is None


def test_a_later_tools_artifact_leads_back_to_the_earlier_conversion():
    conversion = lower(lowered := Model())
    with toolkit.conversion_span("compile", None, lowered) as span:
        span.leads_to(compiled := Model())
    assert Lowering.of(compiled) is conversion and Lowering.of(Model()) is None


def test_a_file_is_known_by_its_content_and_not_by_its_size_or_its_name(tmp_path):
    path = tmp_path / "model.pte"
    path.write_bytes(b"program A")
    conversion = lower(path)
    copy = shutil.copy(path, tmp_path / "copy.pte")
    path.unlink()
    assert Lowering.of(copy) is Lowering.of(b"program A") is conversion
    path.write_bytes(b"program B!")
    assert Lowering.of(path) is Lowering.of(b"program B") is None


def test_content_that_a_tool_has_written_in_pieces_is_known_as_a_whole():
    content = toolkit.Content()
    content.write(b"program ")
    content.write(b"C")
    conversion = lower(content)
    assert Lowering.of(b"program C") is conversion


def save_model(path, op="Relu"):
    text = f"<ir_version: 9, opset_import: ['' : 18]> net (float[2] x) => (float[2] y) {{ [first] y = {op}(x) }}"
    onnx.save(onnx.parser.parse_model(text.replace("'", '"')), path)
    return path


def test_a_conversion_survives_load_and_save_but_not_an_edit(tmp_path):
    hooks = FileHooks()
    hooks.install()
    try:
        conversion = lower(path := save_model(tmp_path / "a.onnx"))
        model = onnx.load(path)
        model.producer_name = "another tool"
        onnx.save(model, tmp_path / "b.onnx")
        assert (Lowering.of(tmp_path / "b.onnx"), toolkit.file_of(model)) == (conversion, str(path))
        model.graph.node[0].op_type = "Tanh"
        assert Lowering.of(model) is None
    finally:
        hooks.uninstall()


@pytest.mark.parametrize(
    ("op", "project", "expected"), [("Relu", None, True), ("Tanh", None, False), ("Relu", "B", False)]
)
def test_a_graph_that_was_saved_again_in_a_later_run_is_the_exported_one(op, project, expected, tmp_path, monkeypatch):
    digest = graph_digest(onnx.load(save_model(tmp_path / "exported.onnx")))
    export = exports.Export([], [], project=project or exports.this_project(), graph_digest=digest)
    monkeypatch.setattr(exports, "exports_in", lambda folder: iter([export]))
    assert load_model(save_model(tmp_path / "again.onnx", op)).is_exported_file == expected


def test_a_server_that_reads_one_file_again_and_again_keeps_only_its_latest_conversion(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(b"graph")
    conversions = [weakref.ref(lower(path, source=path)) for _ in range(5)]
    assert [each() is not None for each in conversions] == [False] * 4 + [True]
    path.write_bytes(b"another graph")
    assert Lowering.of(path) is None


def test_an_attribute_on_the_failing_line_is_not_taken_for_the_variable_of_that_name():
    model, holder = Model(), Model()
    holder.model = Model()
    with pytest.raises(AttributeError) as caught:
        holder.model.reshape()
    (objects,) = toolkit.objects_in_failed_calls(caught.value)
    assert holder.model in objects and model not in objects
