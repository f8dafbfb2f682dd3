import shutil
import time

import pytest

from otel_diag._report.catalog import Choice
from otel_diag._report.scan import scan_run
from otel_diag._report.zoo import ZooCollector
from tests.support.programs import convert_models


def zoo_of(*runs, since=0):
    collector = ZooCollector()
    for run in runs:
        collector.take(scan_run(Choice(run)))
    return collector.zoo(since)


def states(zoo):
    return {each.name: (each.outcome, each.change) for each in zoo.conversions}


def test_causes_are_ranked_by_the_models_that_they_block(shell):
    convert_models(shell, "a:QR", "b:QR,LRN", "c:LRN,LRN", "d:LRN", "e:relu", "f:odd")
    zoo = shell.json("zoo")
    ranked = [(each["op"], each["blocks"], each["unblocks"], each["conversions"]) for each in zoo["causes"]]
    assert (list(zoo), ranked) == (
        ["conversions", "causes"],
        [("LRN", 3, 2, ["b", "c", "d"]), ("QR", 2, 1, ["a", "b"])],
    )
    assert "6 conversions: 4 failed, 2 ok" in shell.cli("zoo", "--fail-on=error", code=1).stdout
    assert "| 3 | 2 | `UNSUPPORTED_OPERATOR LRN` | `b, c, d` |" in shell.cli("zoo", "--markdown").stdout


def test_the_latest_run_counts_in_any_order_and_is_compared_with_the_one_before(shell):
    first = convert_models(shell, "a:LRN", "b:relu", "c:QR", "gone:relu")
    between = time.time_ns()
    second = convert_models(shell, "a:relu", "b:LRN", "c:QR", "d:QR")
    expected = {"a": ("ok", "fixed"), "b": ("failed", "newly_failing"), "c": ("failed", None), "d": ("failed", "new")}
    assert states(zoo_of(second, first, second)) == expected | {"gone": ("ok", "new")}
    assert states(zoo_of(first, second, since=between)) == expected
    assert "b: node 0 LRN" in shell.cli("zoo", "--since=1d", "--fail-on=regression", code=1).stdout
    shell.cli("zoo", second, "--fail-on=regression")


def test_a_script_that_fails_outside_its_conversion_is_not_passed_over(shell):
    named = {"flags": ["--name=bert"], "code": None}
    runs = [
        convert_models(shell, *models, **named) for models in (["a:relu"], ["a:relu", "raise:late"], ["raise:early"])
    ]
    assert states(zoo_of(*runs[:2])) == {"bert": ("failed", "newly_failing")}
    assert [each.name for each in zoo_of(*runs).causes] == ["ValueError: early"]
    unnamed = convert_models(shell, "a:relu", "raise:late", code=1)
    assert states(zoo_of(unnamed)) == {"a": ("ok", "new"), "convert_models.py a:relu raise:late": ("failed", "new")}


@pytest.mark.parametrize(
    ("code", "kind"), [("UNSUPPORTED_NODE", "UNSUPPORTED_OPERATOR"), ("ACCURACY_MISMATCH", "NUMERIC_MISMATCH")]
)
def test_the_codes_of_released_integrations_are_grouped_with_the_common_ones(code, kind, shell):
    source = """
        import sys, otel_diag
        for code in sys.argv[1:]:
            with otel_diag.span(code, kind="compile"), otel_diag.node(0, op="LRN") as node:
                node.fail("no", code=code)
    """
    shell.python(source, code, kind, env={"OTEL_DIAG_ENABLED": "true"})
    assert [(each.kind, each.blocks) for each in zoo_of(shell.latest().path).causes] == [(kind, 2)]


def test_folders_and_bundles_are_read_together_and_a_bad_one_hides_no_other(shell):
    shell.cli("bundle", convert_models(shell, "a:relu"), "-o", "artifacts/night/a.zip")
    shutil.copytree(convert_models(shell, "a:LRN"), shell.folder / "artifacts" / "unzipped")
    assert [each["change"] for each in shell.json("zoo", "artifacts")["conversions"]] == ["newly_failing"]
    shell.write("half a download", "artifacts/b.zip")
    done = shell.cli("zoo", "artifacts", code=2)
    assert "b.zip is damaged" in done.stderr and "1 failed" in done.stdout and "different commands" in done.stderr


def test_a_gate_does_not_pass_for_want_of_runs(shell):
    assert "there are no runs" in shell.cli("zoo", "--fail-on=error", code=2).stderr
    convert_models(shell, "a:odd")
    shell.cli("zoo", "--fail-on=warning", code=1)
    assert "no conversions in that time" in shell.cli("zoo", "--since=1ms", "--fail-on=error", code=2).stderr
