import shutil
import time
from pathlib import Path

import pytest

from otel_diag._report.analysis.scan import scan_run
from otel_diag._report.reading.catalog import Choice
from otel_diag._report.zoo.data import ZooCollector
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


def test_a_long_op_keeps_the_columns_in_line_and_an_endless_one_does_not_widen_them(shell):
    source = """
        import sys, otel_diag
        for number, op in enumerate(sys.argv[1:]):
            with otel_diag.span(f"model-{number}", kind="compile"), otel_diag.node(0, op=op) as node:
                node.fail("no", code="UNSUPPORTED_OPERATOR")
    """
    long_op = "aten.linalg_matrix_exp.default"
    shell.python(source, "LRN", long_op, "z" * 90, env={"OTEL_DIAG_ENABLED": "true"})
    lines = shell.cli("zoo").stdout.splitlines()
    header_at = next(number for number, line in enumerate(lines) if "would unblock" in line)
    header, short_row, long_row = lines[header_at : header_at + 3]
    assert header.index("conversions") == short_row.index("model-0") == long_row.index("model-1")
    assert long_row.endswith(f"{long_op}  model-1")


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
@pytest.mark.quick("UNSUPPORTED_NODE-UNSUPPORTED_OPERATOR")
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


@pytest.mark.parametrize(
    ("before", "after", "changes"),
    [
        ("a:relu", "a:LRN b:relu", {"net/a": "newly_failing", "net/b": "new"}),
        ("a:LRN", "a:LRN b:relu", {"net/a": None, "net/b": "new"}),
        ("a:LRN b:relu", "a:LRN", {"net": None, "net/b": "new"}),
        ("a:relu b:relu", "a:LRN", {"net": "newly_failing", "net/b": "new"}),
        ("tmp1:relu", "tmp2:LRN", {"net": "newly_failing"}),
    ],
)
@pytest.mark.quick("a:relu-a:LRN b:relu-changes0")
def test_a_named_runs_model_is_followed_when_the_number_of_conversions_changes(before, after, changes, shell):
    runs = [convert_models(shell, *models.split(), flags=["--name=net"]) for models in (before, after)]
    assert {each.name: each.change for each in zoo_of(*runs).conversions} == changes


def test_two_missing_modules_are_two_causes_and_a_scripts_verdict_is_none(shell):
    source = """
        import contextlib, otel_diag
        for name in ("absent_a", "absent_b"):
            with contextlib.suppress(ImportError), otel_diag.span(name, kind="compile"):
                __import__(name)
        raise RuntimeError("2 models failed")
    """
    shell.python(source, env={"OTEL_DIAG_ENABLED": "true"}, code=1)
    assert [each.conversions for each in zoo_of(shell.latest().path).causes] == [["absent_a"], ["absent_b"]]


@pytest.mark.full
def test_a_bad_bundle_in_an_artifact_hides_no_other(shell):
    for name in "ab":
        shell.cli("bundle", convert_models(shell, f"{name}:relu"), "-o", f"artifacts/{name}.zip")
    shell.write("extended attributes", "artifacts/__MACOSX/._a.zip")
    shell.cli("zoo", "artifacts", "--fail-on=error")
    assert "is a folder of zips" in shell.cli("summary", "./artifacts", code=2).stderr
    whole = shutil.make_archive(shell.folder / "whole", "zip", shell.folder / "artifacts")
    assert "holds 2 runs, and this is the latest" in shell.cli("summary", whole).stderr

    shell.write("half a download", "artifacts/0.zip")
    done = shell.cli("zoo", shutil.make_archive(shell.folder / "night", "zip", shell.folder / "artifacts"), code=2)
    assert "0.zip in " in done.stderr and "2 ok" in done.stdout


def test_a_run_that_has_lost_its_failure_does_not_pass_the_gate(shell):
    convert_models(shell, "a:relu")
    segment = max(Path(convert_models(shell, "b:LRN")).glob("*/*.seg"))
    segment.write_bytes(segment.read_bytes()[:100])
    assert segment.name in shell.cli("zoo", "--fail-on=error", code=2).stderr
