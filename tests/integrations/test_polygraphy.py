from pathlib import Path

import onnx
import pytest
from onnx import helper

from tests.support.programs import named, python_of

pytestmark = pytest.mark.full


@pytest.fixture
def polygraphy(shell):
    for op in ("Relu", "Neg"):
        x, y = (helper.make_tensor_value_info(name, 1, [1, 4]) for name in ("x", "scores"))
        graph = helper.make_graph([helper.make_node(op, ["x"], ["scores"])], "g", [x], [y])
        onnx.save(
            helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9),
            shell.folder / f"{op}.onnx",
        )
    python = Path(python_of("paddle"))
    return lambda *words, code=0: shell.cli(
        "run", "--", python, python.with_name("polygraphy"), "run", *words, "--onnxrt", code=code
    )


@pytest.mark.parametrize("flags", [[], ["--use-subprocess", "--sequential-runners"]])
def test_a_passing_run_is_one_trace_with_no_failed_span(flags, polygraphy, shell):
    assert "otel_diag:" not in polygraphy("Relu.onnx", *flags).stderr
    run = shell.latest()
    assert len({span.start.trace for span in run.spans}) == len(run.roots) == 1 and not any(
        span.status for span in run.spans
    )
    assert {"SessionFromOnnx", "OnnxrtRunner.activate", "Comparator.run"} <= {span.name for span in run.spans}
    (infer,) = named(run.spans, "OnnxrtRunner.infer")
    assert (infer.process.pid != named(run.spans, "Comparator.run")[0].process.pid) == bool(flags)
    logged = "\n".join(event.attributes["diag.log.message"] for span in run.spans for event in span.events)
    assert "PASSED" in logged and "Activating" in logged and "Inference Output" in logged


def test_a_mismatch_is_a_failed_span_that_names_the_output(polygraphy, shell):
    polygraphy("Relu.onnx", "--save-outputs", "relu.json")
    polygraphy("Neg.onnx", "--load-outputs", "relu.json", code=1)
    assert [(each["kind"], each["message"]) for each in shell.json("summary")["failures"]] == [
        ("ACCURACY_MISMATCH", "output scores does not match")
    ]


def test_its_log_still_names_the_callers_line(shell):
    source = "from polygraphy.logger import G_LOGGER\nG_LOGGER.line_info = True\nG_LOGGER.info('a')\nG_LOGGER.log(lambda: 'b', 30)"
    traced = shell.traced(source, python=python_of("paddle")).stdout
    assert traced == shell.run(python_of("paddle"), shell.folder / "program.py").stdout and "program.py:3" in traced


def test_an_uncaught_error_is_the_one_that_ended_the_run(shell):
    python = python_of("paddle")
    shell.cli(
        "run", "--", python, python.replace("/bin/python", "/bin/polygraphy"), "run", "missing.onnx", "--onnxrt", code=1
    )
    assert [each["ended_run"] for each in shell.json("summary")["failures"]] == [True]
