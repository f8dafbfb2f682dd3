import json
import re
from pathlib import Path
from urllib.parse import unquote

import pytest

from otel_diag.infra.formatter import snake_case_to_camel_case
from tests.support.programs import ON, named, python_of

pytestmark = pytest.mark.full
SCENARIOS = Path(__file__).with_name("scenarios.py")
WRAPPER_FRAME = re.compile(r'File \\"[^"]*(decorator|wrappers)\.py\\", line \d+, in \w+\\n    [^\\]*\\n( +\^+\\n)?')


def observe(shell, side, env=None):
    out = shell.run(python_of("torch-2.0"), SCENARIOS, side, 120, env=env).stdout
    return json.loads(WRAPPER_FRAME.sub("<the decorator's frame>", out))


def as_the_original_writes_it(value):
    """Undoes the corrections to SARIF that docs/how-to/torch-diagnostics.md lists."""
    if isinstance(value, list):
        return [as_the_original_writes_it(item) for item in value]
    if not isinstance(value, dict):
        return value
    value = {key: as_the_original_writes_it(item) for key, item in value.items()}
    if "state" in value:
        value["state"] = {snake_case_to_camel_case(name): text["text"] for name, text in value["state"].items()}
    if value.get("codeFlows") == []:
        value["codeFlows"] = [{"threadFlows": [{"locations": []}]}]
    if "name" in value.get("properties", ()):
        value["properties"] = {}
    if "uri" in value:
        value["uri"] = unquote(value["uri"])
    return value


def comparable(log):
    (run,) = log["runs"]
    run["tool"]["driver"]["rules"].sort(key=lambda rule: rule["id"])
    for result in run["results"]:
        result["properties"]["tags"] = sorted(set(result["properties"]["tags"]))
    return log["version"], run["results"], {key: run["tool"]["driver"][key] for key in ("name", "version", "rules")}


def without_defaults(value):
    """The original's generated classes also write out SARIF's default values."""
    defaults = {"importance": "important", "rank": -1.0}
    if isinstance(value, dict):
        return {
            key: without_defaults(item) for key, item in value.items() if key not in defaults or defaults[key] != item
        }
    return [without_defaults(item) for item in value] if isinstance(value, list | tuple) else value


def test_the_same_scenarios_give_the_same_results_with_tracing_off_and_on(shell):
    original = observe(shell, "original")
    assert sum(len(each["diagnostics"]) for each in original["generated"]) > 500
    for env in ({}, ON):
        ours = observe(shell, "ours", env)
        assert ours["fixed"] == original["fixed"]
        for mine, theirs in zip(ours["generated"], original["generated"], strict=True):
            assert [mine[key] for key in ("seen", "diagnostics", "printed")] == [
                theirs[key] for key in ("seen", "diagnostics", "printed")
            ]
            assert without_defaults(comparable(as_the_original_writes_it(mine["sarif"]))) == without_defaults(
                comparable(theirs["sarif"])
            )
    assert len(shell.latest().spans) > 400


def test_torchs_own_objects_are_accepted(shell):
    source = """
        import json, torch
        from torch.onnx._internal.diagnostics import infra as theirs, ExportDiagnostic
        from otel_diag import diagnose_call, diagnose_step, infra as ours
        for contexts in (theirs, ours):
            for parts, options in ((theirs, {"diagnostic_type": ExportDiagnostic}), (theirs, {}), (ours, {})):
                engine = contexts.DiagnosticEngine()
                context = engine.create_diagnostic_context("c", "1")
                @diagnose_step(lambda: context)
                def step(x): return x
                @diagnose_call(lambda: context, parts.Rule("r", "r", "t"), parts.Level.NOTE, **options)
                def call(x): return 1 / len(step(x))
                call(torch.zeros(2, 3))
                try: call("")
                except ZeroDivisionError: pass
                engine.pretty_print(True)
                results = json.loads(engine.to_json())["runs"][0]["results"]
                assert [each["level"] for each in results] == ["note", "warning"]
                assert [len(each.thread_flow_locations) for each in context.diagnostics] == [1, 1]
                assert context.diagnostics[0].locations[0].message == "call"
    """
    assert "otel_diag:" not in shell.run(python_of("torch-2.0"), shell.write(source), env=ON).stderr
    spans = named(shell.latest().spans, "call")
    assert [(span.get("diag.level"), span.events[0].name) for span in spans] == [
        ("note", "step"),
        ("warning", "step"),
    ] * 6
    assert spans[0].attributes["diag.arg.x"] == "[2,3]:float32"
