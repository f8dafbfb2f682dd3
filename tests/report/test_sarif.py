import json
import sys

import pytest

from otel_diag import diagnose_call, diagnose_step, infra
from otel_diag._report import sarif
from otel_diag._report.analysis.scan import scan_run
from otel_diag._report.reading.catalog import Choice
from tests.support.programs import ON
from tests.support.sarif import validate

PROGRAM = """
import os, sys, otel_diag
@otel_diag.step
def check(size): pass
with otel_diag.span("convert") as root:
    root.log("warning", "see [a](b)")
    for index, name in enumerate(sys.argv[1:]):
        with otel_diag.node(index, op="LRN", name=name, module=f"net.{name}", source=f"{os.getcwd()}/my model.py:{index + 3}") as node:
            check(5)
            if name.startswith("bad"): node.fail("unsupported", code="UNSUPPORTED_OPERATOR")
    with otel_diag.node(99): os._exit(0)
"""


def sarif_of(shell, *names):
    (shell.folder / ".git").mkdir(exist_ok=True)
    shell.run(
        "sh", "-c", 'mkdir -p src && cd src && exec "$@"', "sh", sys.executable, shell.write(PROGRAM), *names, env=ON
    )
    shell.cli("sarif", "-o", "out.sarif")
    return json.loads((shell.folder / "out.sarif").read_text())


def test_results_have_rules_steps_lines_and_stable_fingerprints(shell):
    (run,) = sarif_of(shell, "good", "bad1", "bad2")["runs"]
    results = run["results"]
    assert [(each["ruleId"], each["level"]) for each in results] == [("UNSUPPORTED_OPERATOR", "error")] * 2 + [
        ("warning", "warning"),
        ("unfinished", "error"),
    ]
    assert all(run["tool"]["driver"]["rules"][each["ruleIndex"]]["id"] == each["ruleId"] for each in results)
    place = results[0]["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("src/my%20model.py", 4)
    assert results[0]["codeFlows"][0]["threadFlows"][0]["locations"][0]["state"]["size"] == {"text": "5"}
    fingerprints = [each["partialFingerprints"] for each in results]
    assert fingerprints[0] != fingerprints[1]
    assert [
        each["partialFingerprints"] for each in sarif_of(shell, "new", "good", "bad1", "bad2")["runs"][0]["results"]
    ] == fingerprints


def test_it_has_what_github_insists_on(shell):
    (run,) = sarif_of(shell, "bad{0}")["runs"]
    places = [each["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for each in run["results"]]
    assert places == ["src/my%20model.py", "program.py", "program.py"]
    assert all(rule["fullDescription"]["text"] and rule["help"]["text"] for rule in run["tool"]["driver"]["rules"])
    assert "(bad{{0}})" in run["results"][0]["message"]["text"]


def test_paths_stay_those_of_the_repository_when_the_checkout_is_gone(shell):
    with_checkout = sarif_of(shell, "bad")
    (shell.folder / ".git").rmdir()
    assert json.loads(shell.cli("sarif").stdout) == with_checkout


def test_past_githubs_limit_the_foremost_results_are_kept_and_the_others_counted(shell, monkeypatch):
    sarif_of(shell, "bad1", "bad2")
    monkeypatch.setattr(sarif, "MAX_RESULTS", 2)
    (run,) = sarif.report(scan_run(Choice(shell.latest().path))).runs
    assert [each.rule_id for each in run.results] == ["UNSUPPORTED_OPERATOR", "unfinished"]
    assert run.invocations[0].tool_execution_notifications[0].message.text.startswith("2 results left out")


@pytest.mark.full
def test_it_is_valid_and_an_independent_reader_reads_it(shell):
    validate(sarif_of(shell, "bad"))
    assert "error: 2" in shell.run(sys.executable, "-m", "sarif", "summary", "out.sarif").stdout


@pytest.mark.full
def test_the_drop_ins_own_sarif_is_valid():
    engine, rule = infra.DiagnosticEngine(), infra.Rule("R", "r", "t", "short")
    context = engine.create_diagnostic_context("tool", "1")
    step = diagnose_step(lambda: context)(lambda snake_case: context.inflight_diagnostic().record_python_call_stack(0))
    diagnose_call(lambda: context, rule, infra.Level.NOTE)(lambda: step(1))()
    diagnose_call(lambda: context, rule)(abs)(1)
    context.diagnose(rule, infra.Level.ERROR).with_graph(infra.Graph("a", "name")).with_location(
        infra.Location("a b.py", 0)
    )
    log = json.loads(engine.to_json())
    validate(log)
    assert all(part in engine.to_json() for part in ('"$schema"', '"snake_case"', '"name":"name"'))
