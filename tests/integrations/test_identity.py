"""A model gets no line, and no result, of another model."""

import json
import shutil
import signal
import sys
import types

import pytest

from otel_diag._graph import fx
from tests.support.answers import Reports, marked_line
from tests.support.environments import ROOT
from tests.support.programs import ON, python_of

EXPORT = """
import torch
class Net(torch.nn.Module):
    def forward(self, ids):
        return torch.arange(4.0)[ids].relu()  # HERE
torch.onnx.export(Net(), (torch.tensor([1]),), "net.onnx", input_names=["ids"], dynamo=False)
"""
SERVE = "import numpy as np, onnxruntime\nonnxruntime.InferenceSession('net.onnx').run(None, {'ids': np.array([9])})"
BUILD_NAMESAKE = """
import gather_fails, onnx
gather_fails.save_model("net.onnx", name="/Gather")
model = onnx.load("net.onnx")
model.graph.node[1].name = "/Relu"
onnx.save(model, "net.onnx")
"""


@pytest.mark.full
def test_another_projects_model_with_the_same_names_gets_none_of_our_lines_but_a_copy_does(shell):
    def run_in(project, python, source, code):
        path = shell.write(source, f"{project}/job.py")
        shell.cli("run", "--", "sh", "-c", f"cd {project} && {python} job.py", code=code)
        return path

    line = marked_line(run_in("a", python_of("torch"), EXPORT, 0))[0]
    (shell.folder / "b").mkdir()
    shutil.copy(ROOT / "tests" / "programs" / "gather_fails.py", shell.folder / "b")
    run_in("b", sys.executable, BUILD_NAMESAKE + SERVE, 1)
    reports = Reports(shell)
    assert "Gather" in reports.answer and "arange" not in json.dumps(reports.json)

    shutil.copy(shell.folder / "a" / "net.onnx", shell.folder / "b")
    run_in("b", sys.executable, SERVE, 1)
    assert Reports(shell).json["failures"][0]["source"] == line


CONVERT = """
import sys, otel_diag
with otel_diag.span("model.onnx", kind="compile", output=sys.argv[1]) as span:
    if sys.argv[2] == "fails": span.fail("no kernel")
"""


@pytest.mark.parametrize(
    ("first", "second", "expected", "code"),
    [
        ("tagger", "ranker", {"tagger/model.onnx": "new", "ranker/model.onnx": "new"}, 1),
        ("out/2026-03-01", "out/2026-03-02", {"model.onnx": "fixed"}, 0),
    ],
)
@pytest.mark.quick("tagger-ranker-expected0-1")
def test_a_zoo_tells_files_of_one_name_apart_but_not_the_nights_of_one_model(first, second, expected, code, shell):
    shell.python(CONVERT, f"{first}/model.onnx", "fails", env=ON)
    shell.python(CONVERT, f"{second}/model.onnx", "works", env=ON)
    zoo = shell.json("zoo", "--fail-on", "error", code=code)
    assert {each["name"]: each["change"] for each in zoo["conversions"]} == expected


def test_the_full_summary_has_a_shared_helpers_line_beside_the_models(shell):
    shell.write("def mask(x): return x.cumsum(0)", "site-packages/zoo/masking_utils.py")
    shell.write("def forward(x): return mask(x)", "site-packages/zoo/models/modeling_detr.py")
    source = """
        import os
        from otel_diag._source.origin import origin_in
        from otel_diag.integrations import toolkit
        files = [os.path.abspath(f"site-packages/zoo/{name}.py") for name in ("models/modeling_detr", "masking_utils")]
        origin = origin_in([(__file__, 1, "<module>"), (files[0], 1, "forward"), (files[1], 1, "mask")])
        with toolkit.node_span(toolkit.ModelNode(3, "cumsum", origin=origin)):
            raise KeyError("cumsum")
    """
    shell.python(source, env=ON, code=1)
    reports = Reports(shell)
    assert "modeling_detr.py:1" in reports.answer and "masking_utils" not in reports.answer
    assert "modeling_detr.py:1" in reports.full_text and "masking_utils.py:1   def mask" in reports.full_text


def test_the_programs_timeout_is_raised_even_if_it_fires_while_we_describe_a_node():
    def time_is_up(number, frame):
        raise TimeoutError

    class SlowNode(types.SimpleNamespace):
        @property
        def all_input_nodes(self):
            signal.raise_signal(signal.SIGALRM)

    previous = signal.signal(signal.SIGALRM, time_is_up)
    try:
        with pytest.raises(TimeoutError):
            fx.describe(SlowNode(), 0)
    finally:
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.full
def test_a_file_that_is_loaded_and_saved_under_a_new_name_keeps_the_helpers_line(shell):
    source = """
        import torch
        def pick(table, ids):
            return table[ids]  # HERE
        class Net(torch.nn.Embedding):
            def forward(self, ids):
                return pick(self.weight, ids).relu()
        torch.onnx.export(Net(300, 4), (torch.tensor([1]),), "first.onnx", input_names=["ids"], dynamo=True)
    """
    shell.traced(source, python=python_of("torch"))
    line = marked_line(shell.folder / "program.py")[0]
    resave = "import onnx\nonnx.save(onnx.load('first.onnx'), 'net.onnx')\n"
    shell.cli("run", "--", sys.executable, shell.write(resave + SERVE.replace("[9]", "[900]"), "serve.py"), code=1)
    (failure,) = Reports(shell).json["failures"]
    assert failure["source"] == line and not any("inferred" in remark for remark in failure["remarks"])
