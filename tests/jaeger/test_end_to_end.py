import contextlib
import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from otel_diag._jaeger import api
from otel_diag._report.reading.catalog import all_runs
from tests.support.environments import ROOT
from tests.support.programs import EXAMPLE, ON, convert_models, wait_until
from tests.support.recorded import RecordedRun
from tests.support.searches import END_AS_TOLD
from tests.support.servers import collector_binary, search, trace_of

pytestmark = pytest.mark.full


def whole_trace(ui, run):
    return wait_until(lambda: len(spans := trace_of(ui, run.spans[0].start.trace)) == len(run.spans) and spans)


def scraped_counts(url):
    counts = {}
    for name, labels, count in re.findall(r"^otel_diag_(\w+)_calls_total{(.*)} (\d+)", api.get(url).decode(), re.M):
        labels = dict(re.findall(r'(\w+)="(.*?)"', labels))
        keys = ["diag_outcome"] if name == "conversions" else ["diag_error_op", "diag_error_kind"]
        counts[(name, labels["service_name"], *map(labels.get, keys))] = int(count)
    return counts


@pytest.mark.parametrize("collector", ["the real one", "Jaeger's binary"])
def test_the_demo_takes_both_models_through_the_collector(collector, shell, up):
    ui, _ = up(*(["--collector-binary", collector_binary()] if collector == "the real one" else ["--collector"]))
    out = shell.run(sys.executable, ROOT / "examples" / "demo.py").stdout
    alexnet, resnet = map(RecordedRun, all_runs(str(shell.journal)))
    spans = {span["spanId"]: span for span in whole_trace(ui, resnet)}
    nodes = [span for span in spans.values() if span["attributes"]["diag.kind"] == "node"]
    assert sorted(span["attributes"]["diag.node.id"] for span in nodes) == list(range(415))
    (stage,) = {span["parentSpanId"] for span in nodes}
    assert (spans[stage]["name"], spans[spans[stage]["parentSpanId"]]["name"]) == ("operator_conversion", "global")
    calls = [span for span in spans.values() if span["name"] == "convert_node"]
    assert sorted(span["parentSpanId"] for span in calls) == sorted(span["spanId"] for span in nodes)

    failed = [each["attributes"] for each in whole_trace(ui, alexnet) if each["status"].get("code") == 2]
    assert sorted(each["diag.node.id"] for each in failed if each["diag.kind"] == "node") == [18, 22]
    trace = alexnet.spans[0].start.trace.hex()
    assert search(ui, "convert.py", {"diag.error.code": "UNSUPPORTED_OPERATOR"}) == {trace}
    assert f"{ui}/trace/{trace}?uiFind=" in out and "make down" in out
    nodes = [each for each in failed if each["diag.kind"] == "node"]
    assert {(each["diag.error.op"], each["diag.error.kind"]) for each in nodes} == {("LRN", "UNSUPPORTED_OPERATOR")}

    shell.cli("run", "--", *END_AS_TOLD, "lrn_crashes", code=139)
    state = json.loads((shell.journal / "jaeger" / "state.json").read_text())
    expected = {
        ("conversions", "convert.py", "ok"): 1,
        ("conversions", "convert.py", "failed"): 1,
        ("conversions", "end_as_told.py", "crashed"): 1,
        ("failures", "convert.py", "LRN", "UNSUPPORTED_OPERATOR"): 2,
        ("failures", "end_as_told.py", "LRN", "SIGSEGV"): 1,
    }
    with contextlib.suppress(AssertionError):
        wait_until(lambda: scraped_counts(state["metrics"]) == expected, 30)
    assert scraped_counts(state["metrics"]) == expected
    assert b"otelcol_exporter_sent_spans" in api.get(state["health"])


def test_a_segfault_in_a_step_of_the_example_shows_as_unfinished(shell, up):
    source = f"""
        import ctypes, sys
        sys.path.insert(0, {str(ROOT / "examples")!r})
        import convert
        convert.OPERATORS["LRN"] = lambda *_: ctypes.string_at(0)
        convert.main()
    """
    ui, _ = up()
    assert f"{ui}/trace/" in shell.traced(source, "light:bvlc_alexnet", code=139).stderr
    cut = {span["name"]: span for span in whole_trace(ui, shell.latest()) if span["attributes"].get("diag.unfinished")}
    assert (cut["node LRN"]["attributes"]["diag.node.id"], cut["node LRN"]["attributes"]["diag.exit.signal"]) == (
        18,
        "SIGSEGV",
    )
    assert [event["name"] for event in cut["convert_node"]["events"] if event["attributes"].get("diag.unfinished")] == [
        "select_kernel"
    ]


def test_values_that_break_jaeger_are_shown(shell, up):
    source = r"""
        import otel_diag
        for value in (2**63, float("nan"), float("inf"), b"\xff", None, [1, "a"], "a\udc80b", "é" * 100_000):
            otel_diag.traced(name="call")(lambda value: value)(value)
    """
    ui, env = up()
    shell.python(source, env=env | {"OTEL_DIAG_MAX_VALUE": "1M"})
    for span in shell.latest().spans:
        assert trace_of(ui, span.start.trace)[0]["attributes"]["diag.arg.value"] == span.attributes["diag.arg.value"]
    assert len(search(ui, "program.py", {})) == 8


def test_open_starts_jaeger_and_the_browser(shell, up):
    from tests.support.servers import jaeger_binary

    browser = shell.write('#!/bin/sh\necho "$1" > opened\n', "browser")
    (shell.folder / "browser").chmod(0o755)
    shell.run(*EXAMPLE, "light:bvlc_alexnet", env=ON, code=1)
    done = shell.cli("open", env={"BROWSER": browser, "PATH": f"{jaeger_binary().parent}:/usr/bin:/bin"})
    assert "started a local Jaeger" in done.stderr and (shell.folder / "opened").read_text() == done.stdout


def test_a_long_list_is_stored(shell, up):
    ui, env = up()
    source = """
        import otel_diag
        from opentelemetry import trace
        with otel_diag.span("root"):
            for item in ("x" * 600, "<" * 600, "\\\\" * 600):
                with otel_diag.span("list"):
                    trace.get_current_span().set_attribute("names", [item] * 128)
    """
    assert shell.python(source, env=env).stderr == ""
    assert len(whole_trace(ui, shell.latest())) == 4


@pytest.mark.parametrize("path", ["direct", "through the real collector", "through Jaeger's binary"])
def test_a_span_that_badger_refuses_holds_up_no_other(path, shell, up):
    flags = {"direct": [], "through the real collector": ["--collector-binary", collector_binary()]}
    ui, env = up(*flags.get(path, ["--collector"]))
    source = """
        import otel_diag
        from otel_diag._record.context import get_current_span
        with otel_diag.span("root"):
            for n in range(3000):
                with otel_diag.span("work"):
                    if n == 1400:
                        get_current_span().set({"text": "x" * 80_000})  # No public function would let this through.
    """
    assert "rejected 1 span" in shell.python(source, env=env | {"OTEL_DIAG_EXIT_TIMEOUT": "30"}).stderr
    trace = shell.latest().spans[0].start.trace
    wait_until(lambda: len(trace_of(ui, trace)) == 3000)


def test_with_variables_only_an_unchanged_script_reaches_jaeger_with_its_node_and_cause(shell, up):
    ui, env = up()
    launcher = shutil.which("opentelemetry-instrument", path=Path(sys.executable).parent)
    script = ROOT / "tests" / "programs" / "gather_fails.py"
    shell.run(launcher, sys.executable, script, env=env | {"OTEL_DIAG_INTEGRATIONS": "auto"}, code=1)
    (trace,) = wait_until(lambda: search(ui, "gather_fails.py", {"diag.error.op": "Gather"}))
    (node,) = (span["attributes"] for span in trace_of(ui, bytes.fromhex(trace)) if span["name"] == "node Gather")
    assert node["diag.node.name"] == "lookup" and "out of data bounds" in node["diag.error.summary"]


def test_named_runs_are_found_by_their_models_and_by_the_names_that_zoo_gives(shell, up):
    ui, _ = up()
    traces = []
    for models in (["a:relu"], ["b:relu"], ["a:relu", "b:LRN"]):
        convert_models(shell, *models, flags=["--name=nightly"])
        traces.append(shell.latest().spans[0].start.trace.hex())

    def found(name):
        return {traces.index(each) for each in search(ui, "convert_models.py", {"diag.conversion": name})}

    assert (found("a"), found("b"), found("nightly"), found("nightly/b")) == ({0, 2}, {1, 2}, {0, 1}, {2})


def test_a_crash_in_a_node_is_found_although_the_shell_exits_with_0(shell, up):
    ui, _ = up()
    path = shell.write("import ctypes, otel_diag\nwith otel_diag.node(3, op='LRN'): ctypes.string_at(0)")
    shell.cli("run", "--", "sh", "-c", f"{sys.executable} {path}; true")
    assert search(ui, "program.py", {"diag.outcome": "crashed"}) == {shell.latest().spans[0].start.trace.hex()}
