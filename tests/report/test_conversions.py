"""Each conversion has a name and an outcome, in its spans and in every report."""

import json
import sys

import pytest

from otel_diag._report.analysis.listing import list_run
from otel_diag._report.analysis.scan import scan_run
from otel_diag._report.reading.catalog import Choice
from otel_diag._source.headline import error_summary
from otel_diag._values.conversion_names import model_in_command
from tests.support.programs import ON, convert_models, named


def outcomes(run):
    """From a whole scan, which the quick listing must agree with."""
    conversions = scan_run(Choice(run)).conversions
    assert list_run(run).conversions == conversions
    return {each.name: each.outcome for each in conversions}


def test_failures_name_their_model_in_spans_and_reports(shell, http):
    run = convert_models(shell, "a:LRN", "b:odd", "a:relu,LRN", flags=[], env=http.env)
    assert outcomes(run) == {"a": "failed", "b": "ok", "a no. 2": "failed"}
    tags = [(each.attributes["diag.conversion"], each.attributes["diag.outcome"]) for each in http.named("a")]
    assert tags == [("a", "failed"), ("a no. 2", "failed")]
    failed = http.named("node LRN")[1].attributes
    assert (failed["diag.conversion"], failed["diag.error.op"]) == ("a no. 2", "LRN")
    assert http.one("run convert_models.py (a, b and 1 more)").attributes["diag.outcome"] == "failed"

    summary = shell.json("summary")
    assert [each["conversion"] for each in (*summary["failures"], *summary["warnings"])] == ["a", "a no. 2", "b"]
    assert "LRN (node 1) of a no. 2" in shell.cli("summary").stdout
    assert "2 failed, 1 ok" in shell.cli("runs").stdout


@pytest.mark.parametrize(
    ("op", "flags", "outcome"),
    [
        ("relu", [], "ok"),
        ("crash", [], "crashed"),
        ("hang", ["--timeout=3s"], "timed_out"),
        ("interrupt", [], "interrupted"),
    ],
)
@pytest.mark.quick("relu-flags0-ok")
def test_each_ending_is_the_outcome_of_the_conversion_and_of_the_run(op, flags, outcome, shell):
    assert outcomes(convert_models(shell, f"net:{op}", flags=flags, code=None)) == {"net": outcome}
    root, conversion, node = shell.latest().spans
    assert (root.name, root.get("diag.outcome")) == ("run convert_models.py (net)", outcome)
    assert conversion.get("diag.outcome") == outcome
    assert (node.get("diag.conversion"), node.get("diag.error.op")) == ((None, None) if op == "relu" else ("net", op))


def test_a_runs_name_is_that_of_its_conversion_or_the_prefix_of_several(shell):
    assert outcomes(convert_models(shell, "a:LRN", flags=["--name=bert"])) == {"bert": "failed"}
    assert [span.get("diag.conversion") for span in shell.latest().spans] == [None, "a", "a"]
    assert outcomes(convert_models(shell, "a:LRN", "b:relu", flags=["--name=bert"])) == {
        "bert/a": "failed",
        "bert/b": "ok",
    }
    assert shell.latest().roots[0].name == "run convert_models.py (bert)"
    assert "expected a name" in shell.cli("run", "--name", " ", "--", "true", code=2).stderr


def test_a_workers_conversion_is_part_of_the_one_that_submitted_it(shell):
    source = """
        import multiprocessing, otel_diag
        def part(fails):
            with otel_diag.span("part", kind="compile") as span:
                if fails: span.fail("no")
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                with otel_diag.span("whole", kind="compile"):
                    pool.apply(part, [True])
                pool.apply(part, [False])
    """
    shell.python(source, env=ON)
    assert outcomes(shell.latest().path) == {"whole": "failed", "part": "ok"}
    assert [span.get("diag.conversion") for span in named(shell.latest().spans, "part")] == ["whole", "part"]


def test_the_drop_in_contexts_are_conversions(diag_spans, monkeypatch):
    from otel_diag import infra, logger

    monkeypatch.setattr(sys, "orig_argv", ["python", "convert.py"])
    with logger.loggingContext(logger.BasicLoggingContext.GLOBAL), infra.DiagnosticContext("inner", "1"):
        pass
    sys.orig_argv.append("models/net.onnx")
    with pytest.raises(ValueError, match="bad"), infra.DiagnosticContext("tool", "1"):
        raise ValueError("bad")
    tags = [tuple(map(span.attributes.get, ("diag.conversion", "diag.outcome"))) for span in diag_spans]
    assert set(tags) == {("convert.py", "ok"), (None, None), ("net.onnx", "failed")}


@pytest.mark.parametrize(
    ("command", "model"),
    [
        ("c.py -o out.tflite dir/in.onnx", "in.onnx"),
        ("c.py --input=a.pt2 --output=b.pte", "a.pt2"),
        ("c.py a.onnx b.onnx", None),
    ],
)
def test_a_command_line_names_a_model_only_if_there_is_no_doubt(command, model):
    assert model_in_command(command.split()) == model


def changes(shell, before, after, code):
    diff = shell.json("diff", convert_models(shell, *before), convert_models(shell, *after), code=code)
    return [[each["conversion"] for each in diff[section]] for section in ("fixed", "new_failures")]


def test_diff_pairs_by_name_and_so_sees_a_swap(shell):
    assert changes(shell, ["a:relu,LRN", "b:relu,tanh"], ["b:relu,LRN", "a:relu,tanh"], 1) == [["a"], ["b"]]


def test_diff_pairs_the_rest_in_order_only_if_they_are_equally_many(shell):
    assert changes(shell, ["x:LRN", "a:relu", "y:relu"], ["a:relu", "p:LRN", "q:relu"], 0) == [[], []]
    assert changes(shell, ["x:LRN"], ["p:LRN", "q:relu"], 1) == [[], ["p"]]


def test_diff_says_which_models_it_paired_only_by_their_order(shell):
    before = convert_models(shell, "a:relu", "x:LRN")
    assert "x -> p" in shell.cli("diff", before, convert_models(shell, "a:relu", "p:LRN")).stdout


def test_a_number_gives_way_to_a_model_of_that_name(shell):
    assert list(outcomes(convert_models(shell, "g:relu", "g:relu", "g no. 2:relu"))) == ["g", "g no. 3", "g no. 2"]


def test_diff_sees_through_a_span_that_was_added_to_give_a_name(shell):
    source = """
        import contextlib, sys, otel_diag
        from otel_diag.logger import BasicLoggingContext, loggingContext
        with otel_diag.span("net", kind="compile") if sys.argv[1:] else contextlib.nullcontext():
            with loggingContext(BasicLoggingContext.GLOBAL), otel_diag.node(0, op="LRN") as node:
                node.fail("no")
    """
    shell.python(source, env=ON)
    before = shell.latest().id
    shell.python(source, "named", env=ON)
    assert "No differences" in shell.cli("diff", before).stdout


def test_sarif_names_the_model_and_leaves_githubs_own_fingerprint_to_github(shell):
    def result_for(*models):
        (result,) = json.loads(shell.cli("sarif", convert_models(shell, *models)).stdout)["runs"][0]["results"]
        return result

    first, second = result_for("a:LRN", "b:relu"), result_for("a:relu", "b:LRN")
    assert second["message"]["text"].startswith("b: node 0 LRN") and second["properties"]["conversion"] == "b"
    assert list(first["partialFingerprints"]) == ["otelDiag/v1"]


def test_below_a_shell_a_crash_has_its_signal_a_sound_duration_and_one_service(shell, http):
    program = shell.write(
        "import ctypes, time, otel_diag\nwith otel_diag.node(1): time.sleep(0.1); ctypes.string_at(0)"
    )
    shell.cli(
        "run", "--", "bash", shell.write(f"{sys.executable} {program}\nexit $?", "job.sh"), env=http.env, code=139
    )
    assert {span.resource["service.name"] for span in http.spans} == {"job.sh"}
    root, node = shell.latest().spans
    assert (root.get("diag.outcome"), node.get("diag.exit.signal")) == ("crashed", "SIGSEGV")
    assert node.start.time + 10**8 <= node.end <= root.end


def test_runs_without_a_model_are_told_apart_by_their_arguments(shell, http):
    for model in ("tagger", "ranker"):
        shell.traced("import sys", "--model", model, env=http.env)
    assert [span.name for span in http.spans] == ["run program.py --model tagger", "run program.py --model ranker"]


def test_a_long_file_name_does_not_push_the_size_of_an_error_off_the_first_line():
    source = "/models/modeling_conditional_detr_with_deformable_attention.py:1204"
    line = error_summary(12, "aten.scatter_reduce.two", source, "an error of up to 0.57", "NUMERIC_MISMATCH")
    assert "0.57" in line[:60] and "attention.py:1204" in line
