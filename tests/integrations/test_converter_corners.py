"""The less usual ways to call TVM, OpenVINO and ExecuTorch. Each program tries several, since the imports are slow."""

import re
import textwrap

import pytest

from tests.support.programs import python_of

pytestmark = pytest.mark.full

PRELUDE = """
import contextlib, sys, torch, onnx
from torch import nn
from onnx import helper
attempt = lambda: contextlib.suppress(Exception, SystemExit)
x = torch.ones(2, 4)
value = lambda name, shape, kind=1: helper.make_tensor_value_info(name, kind, shape)
"""


def failures_of(shell, source, *flags):
    """For each conversion, the op, the name and the line's text of each failed node."""
    shell.traced(PRELUDE + textwrap.dedent(source), python=python_of("converters"), flags=flags)
    found = {}
    for group in shell.json("summary")["failures"]:
        for node in group["nodes"] or [{}]:
            found.setdefault(group["conversion"], []).append((node.get("id"), node.get("op"), group["source_text"]))
    return found


def test_tvm(shell):
    source = """
        import tvm
        from tvm.relax.frontend.onnx import from_onnx
        from tvm.relax.frontend.torch import from_exported_program, from_fx
        class Encoder(nn.Module):
            def forward(self, x):
                return x.relu().topk(2, sorted=False)[0]
        class Decoder(nn.Module):
            def forward(self, x):
                return x.relu().topk(2)[0]
        torch.onnx.export(Encoder(), (x,), "encoder.onnx", dynamo=False)
        torch.onnx.export(Decoder(), (x,), "decoder.onnx", dynamo=False)
        with attempt(): from_onnx(onnx.load("encoder.onnx"))

        class Symbolic(nn.Module):
            def __init__(self):
                super().__init__()
                self.soft = nn.Softsign()
            def forward(self, x):
                return self.soft(x).erfinv()
        with attempt(): from_fx(torch.fx.symbolic_trace(Symbolic()), [((2, 4), "float32")])

        class Branching(nn.Module):
            def forward(self, x):
                return torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.erfinv(), (x,))
        with attempt(): from_exported_program(torch.export.export(Branching(), (x,)))

        def model(name, nodes, inputs, outputs, constant):
            graph = helper.make_graph(nodes, name, inputs, outputs, [constant])
            return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)])
        def branch(name, is_sorted):
            node = helper.make_node("TopK", ["x", "k"], [name, name + "i"], sorted=is_sorted)
            return helper.make_graph([node], name, [], [value(name, [2, 2])])
        nodes = [
            helper.make_node("If", ["c"], ["a"], then_branch=branch("t", 0), else_branch=branch("e", 1)),
            helper.make_node("TopK", ["a", "k"], ["y", "yi"]),
        ]
        k = helper.make_tensor("k", 7, [1], [2])
        with attempt(): from_onnx(model("unnamed", nodes, [value("x", [2, 4]), value("c", [], 9)], [value("y", [2, 2])], k))

        modes = ["half_pixel", "half_pixel_symmetric"]
        nodes = [helper.make_node("Resize", ["x", "", "s"], [m], mode="linear", coordinate_transformation_mode=m) for m in modes]
        scales = helper.make_tensor("s", 1, [4], [1, 1, 2, 2])
        module = from_onnx(model("resizes", nodes, [value("x", [1, 1, 2, 2])], [value(m, [1, 1, 4, 4]) for m in modes], scales))
        with attempt(): tvm.compile(module, target="llvm")

        tvm.relax.transform.DeadCodeElimination()(mod=module)
        with attempt(): tvm.transform.PassContext(instruments=tvm.ir.instrument.PassTimingInstrument())
    """
    found = failures_of(shell, source, "--trial-time=60")
    assert [each[1:] for each in found["encoder.onnx"]] == [("TopK", "return x.relu().topk(2, sorted=False)[0]")]
    assert [op for _, op, _ in found["Symbolic"]] == ["soft", "erfinv"]
    assert [op for _, op, _ in found["Branching"]] == ["aten.erfinv.default"]
    assert [each[:2] for each in found["unnamed"] + found["resizes"]] == [(3, "TopK"), (1, "Resize")]
    assert "decoder.onnx" not in found


def test_openvino(shell):
    source = """
        import openvino
        from openvino.tools.ovc.main import main
        pads = helper.make_tensor("pads", 7, [4], [0, 1, 0, 1])
        nodes = [helper.make_node("Pad", ["x", "pads"], ["y"], "pad", mode="wrap")]
        graph = helper.make_graph(nodes, "graph", [value("x", [2, 4])], [value("y", [2, 6])], [pads])
        for name in ("listed.onnx", "command.onnx"):
            onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)]), name)
        with attempt(): openvino.convert_model(["listed.onnx"])
        class Correlation(nn.Module):
            def forward(self, image, kernels):
                return nn.functional.conv2d(image.relu(), kernels, groups=2)
        converted = openvino.convert_model(Correlation(), example_input=(torch.ones(1, 2, 4, 4), torch.ones(2, 1, 3, 3)))
        with attempt(): openvino.compile_model(converted, "CPU")
        for name in ("out.xml", "junk.onnx"):
            with open(name, "w") as file: file.write("no model")
        for words in (["--output_model", "out.xml", "command.onnx"], ["junk.onnx"]):
            sys.argv[1:] = words
            assert main() == 1
    """
    found = failures_of(shell, source)
    ops = {name: [op for _, op, _ in nodes] for name, nodes in found.items()}
    assert ops == {
        "listed.onnx": ["Pad"],
        "Correlation": ["aten::_convolution"],
        "command.onnx": ["Pad"],
        "junk.onnx": [None],
    }


def test_executorch(shell):
    source = """
        from executorch.exir import to_edge
        from executorch.exir.pass_base import ExportPass
        class Complex(nn.Module):
            def forward(self, x):
                first = x.abs()
                return first + (x * 2).abs()
        with attempt(): to_edge(torch.export.export(Complex(), (x.to(torch.complex64),)))
        class Careless(ExportPass):
            def call(self, module):
                for node in list(module.graph.nodes)[:-1]: pass
                open("no-such-file")
        with attempt(): to_edge(torch.export.export(nn.Sigmoid(), (x,))).transform([Careless()])
    """
    found = failures_of(shell, source)
    assert {text for _, _, text in found["Complex"]} >= {"first = x.abs()", "return first + (x * 2).abs()"}
    assert "inferred from a variable of your own pass" in shell.cli("summary", "--full").stdout


def test_quantising_is_one_conversion_and_a_graph_that_fails_as_it_runs_names_its_node(shell):
    source = """
        import threading
        from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
        from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
        class Lookup(nn.Module):
            def forward(self, x, rows):
                picked = x.index_select(0, rows)
                return picked + picked
        rows = torch.tensor([0, 1])
        quantiser = xnnpack.XNNPACKQuantizer().set_global(xnnpack.get_symmetric_quantization_config())
        prepared = prepare_pt2e(torch.export.export(Lookup(), (x, rows)).module(), quantiser)
        calibration = threading.Thread(target=prepared, args=(x, rows + 5))
        calibration.start(), calibration.join()
        prepared(x, rows)
        torch.export.export(convert_pt2e(prepared), (x, rows))
    """
    assert failures_of(shell, source) == {None: [(1, "aten.index_select.default", "picked = x.index_select(0, rows)")]}
    assert [each["name"] for each in shell.json("summary")["conversions"]] == ["Lookup"]


def test_a_pass_that_fails_on_two_nodes_names_the_lines_of_both(shell):
    source = """
        from torchao.quantization.pt2e.quantize_pt2e import prepare_pt2e
        class Fused(nn.Module):
            def __init__(self):
                super().__init__()
                self.conv = nn.Conv2d(1, 1, 1)
                self.norm = nn.BatchNorm2d(1, track_running_stats=False)
            def forward(self, x):
                x = self.conv(x)
                return self.norm(x)
        with attempt(): prepare_pt2e(torch.export.export(Fused().eval(), (torch.ones(2, 1, 2, 2),)).module(), None)
    """
    assert failures_of(shell, source) == {"Fused": [(1, "aten.conv2d.default", "x = self.conv(x)")]}
    _, partner = shell.json("summary")["failures"][0]["remarks"]
    assert re.fullmatch(r"aten.batch_norm.default at \S+program.py:\d+   return self.norm\(x\)", partner)


def test_a_node_that_the_tracer_adds_has_the_line_of_the_op_that_it_serves(shell):
    source = """
        import openvino
        class Flat(nn.Module):
            def forward(self, x):
                return x.view(x.size(0) * 2, -1)
        openvino.convert_model(Flat(), example_input=x)
    """
    assert failures_of(shell, source) == {}
    sources = {span.get("diag.node.op"): span.get("diag.node.source") for span in shell.latest().spans}
    assert sources["aten::Int"] == sources["aten::view"] is not None


def test_a_file_from_elsewhere_that_fails_as_it_runs_is_not_blamed_on_a_model_that_was_converted_here(shell):
    prepare = """
        import openvino
        from executorch.exir import to_edge
        from executorch.runtime import Runtime
        class Lookup(nn.Module):
            def __init__(self, rows):
                super().__init__()
                self.table = nn.Embedding(rows, 4)
            def forward(self, ids):
                return self.table(ids).view(2, 2, 2)
        ids = torch.tensor([0, 1])
        def convert(rows):
            program = to_edge(torch.export.export(Lookup(rows), (ids,))).to_executorch()
            return program.buffer, openvino.convert_model(Lookup(rows), example_input=ids)
    """
    save = """
        program, model = convert(2)
        with open("other.pte", "wb") as file: file.write(program)
        openvino.save_model(model, "other.xml")
    """
    run = """
        convert(100)
        with attempt(): Runtime.get().load_program("other.pte").load_method("forward").execute([ids + 5])
        assert sys.stderr is sys.__stderr__
        openvino.Core().read_model("other.xml").reshape([3])
    """
    shell.run(python_of("converters"), shell.write(PRELUDE + textwrap.dedent(prepare + save)))
    done = shell.traced(PRELUDE + textwrap.dedent(prepare + run), python=python_of("converters"), code=1)
    reshape, execute = shell.json("summary")["failures"]
    assert (reshape["nodes"], "aten::view/Reshape" in reshape["message"]) == ([], True)
    assert (execute["op"], execute["source"], "weight.size(0) 2" in execute["message"]) == (
        "aten::embedding.out",
        None,
        True,
    )
    assert re.search(r"^\[op_embedding.cpp:\d+\] Check failed", done.stderr, re.M)


def test_a_model_that_fails_as_it_runs_is_known_by_its_content_among_others_of_the_same_size(shell):
    source = """
        import os, shutil, threading, numpy, openvino
        from executorch.exir import to_edge
        from executorch.runtime import Runtime
        class First(nn.Embedding):
            def forward(self, ids):
                return super().forward(ids).view(2, 2, 2)  # first
        class Second(nn.Embedding):
            def forward(self, ids):
                return super().forward(ids).view(2, 2, 2)  # second
        ids = torch.tensor([0, 1])
        models = [First(2, 4), Second(2, 4)]
        for name, model in zip("ab", models):
            to_edge(torch.export.export(model, (ids,))).to_executorch().save(f"{name}.pte")
        assert os.path.getsize("a.pte") == os.path.getsize("b.pte")
        with attempt(): Runtime.get().load_program(shutil.copy("a.pte", "c.pte")).load_method("forward").execute([ids + 5])

        first, second = (openvino.compile_model(openvino.convert_model(each, example_input=ids), "CPU") for each in models)
        request = second.create_infer_request()
        openvino.AsyncInferQueue(first, 1)
        thread = threading.Thread(target=request.infer, args=[numpy.array([0, 1, 1])])
        thread.start(), thread.join()
    """
    found = [(op, text.rpartition("# ")[2]) for _, op, text in failures_of(shell, source)[None]]
    assert found == [("aten.embedding.out", "first"), ("aten::view", "second")]


def test_literts_interpreter_leads_back_from_a_copy_of_the_file(shell):
    source = """
        import shutil, threading, litert_torch
        from ai_edge_litert.interpreter import Interpreter
        class Crop(nn.Module):
            def forward(self, image):
                return nn.functional.pad(image.relu(), (0, -1, 0, -1), mode="reflect")
        litert_torch.convert(Crop().eval(), (torch.ones(1, 2, 4, 4),)).export("crop.tflite")
        interpreter = Interpreter(model_path=shutil.copy("crop.tflite", "copy.tflite"))
        thread = threading.Thread(target=interpreter.allocate_tensors)
        thread.start(), thread.join()
    """
    ((_, _, text),) = failures_of(shell, source, "--trial-time=60")[None]
    assert "functional.pad" in text
