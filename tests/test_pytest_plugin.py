import signal
import sys

import pytest

from tests.support.answers import Reports, marked_line
from tests.support.programs import OTEL_DIAG, named

PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "otel_diag._hosts.pytest_plugin", "-W", "error"]
# The plugins that are installed here take longer to load than these tests take to run.
ONLY_NAMED_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
PASSING = """
import subprocess, sys, otel_diag, pytest
from opentelemetry import trace

@otel_diag.traced
def convert(op):
    with otel_diag.node(1, op=op) as node:
        node.log("warning", "approximated")
        raise NotImplementedError(op)

def test_catches():
    with pytest.raises(NotImplementedError): convert("Caught")

def test_expects_a_child_to_fail():
    assert subprocess.call([sys.executable, "-c", "1 / 0"])

def test_sees_no_test_span(diag_spans):
    assert not otel_diag.current() and not trace.get_current_span().is_recording()
    otel_diag.traced(abs)(1)
    (span,) = diag_spans
    assert span.parent is None

def test_configures(tmp_path):
    otel_diag.configure(dir=tmp_path)
    otel_diag.traced(len)("")
    otel_diag.configure()
    assert list(tmp_path.rglob("*.seg"))

@pytest.mark.xfail
def test_expected(): convert("Expected")
"""
FAILING = """
def test_export(): convert("LRN")

def test_numbers():
    assert 1 + 1 == 3  # HERE
"""
MODES = {
    "run": [*OTEL_DIAG, "run", "--", *PYTEST],
    "flag": [*PYTEST, "--otel-diag"],
    "xdist": [*PYTEST, "--otel-diag", "-p", "xdist.plugin", "-n", "2"],
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.quick("run")
def test_a_failing_test_is_a_failure_that_names_it_and_passing_ones_are_left_out(mode, shell):
    path = shell.write(PASSING + FAILING, "test_model.py")
    assert "2 failed, 4 passed, 1 xfailed" in shell.run(*MODES[mode], env=ONLY_NAMED_PLUGINS, code=1).stdout
    reports = Reports(shell)
    failures = {each["test"]: each for each in reports.json["failures"]}
    assert {test: (each["kind"], each["op"], each["count"]) for test, each in failures.items()} == {
        "test_model.py::test_export": ("NotImplementedError", "LRN", 1),
        "test_model.py::test_numbers": ("AssertionError", None, 1),
    }
    assert failures["test_model.py::test_numbers"]["source"] == marked_line(path)[0]
    assert [each["count"] for each in reports.json["warnings"]] == [1]
    assert reports.text.startswith("2 tests failed\n")
    assert [each["errors"] for each in shell.json("runs")] == [2]

    run = shell.latest()
    assert len(run.roots) == 1
    assert sum(bool(span.get("diag.test")) for span in run.spans) == 7
    assert named(run.spans, "abs") == named(run.spans, "len") == []


@pytest.mark.parametrize("mode", ["run", "flag"])
@pytest.mark.full
def test_a_session_that_passes_and_ends_in_an_expected_failure_is_clean(mode, shell):
    shell.write(PASSING, "test_model.py")
    shell.run(*MODES[mode], env=ONLY_NAMED_PLUGINS)
    shell.cli("summary", "--fail-on", "warning")
    assert [each["errors"] for each in shell.json("runs")] == [0]


def test_a_file_that_cannot_be_collected_and_a_broken_fixture_are_failures(shell):
    broken = shell.write("import onnx_simplifier_9  # HERE", "test_a.py")
    fixture = shell.write(
        "import pytest\n@pytest.fixture\ndef model(): 1 / 0  # HERE\ndef test(model): pass", "test_b.py"
    )
    shell.run(*MODES["run"], "--continue-on-collection-errors", env=ONLY_NAMED_PLUGINS, code=1)
    assert [(each["test"], each["source"]) for each in Reports(shell).json["failures"]] == [
        ("test_a.py", marked_line(broken)[0]),
        ("test_b.py::test", marked_line(fixture)[0]),
    ]


def test_failures_that_no_line_of_a_test_raised_are_at_the_test(shell):
    source = """
        import pytest
        @pytest.fixture
        def model():
            yield
            raise OSError("cannot clean up")
        def test_both(model): assert 1 == 2
        def test_missing(weights): pass
        @pytest.mark.xfail(strict=True)
        def test_passes(): pass
    """
    shell.write(source, "test_model.py")
    shell.run(*MODES["run"], env=ONLY_NAMED_PLUGINS, code=1)
    failures = Reports(shell).json["failures"]
    assert [each["source"].rpartition("/")[2] for each in failures] == [f"test_model.py:{n}" for n in (6, 5, 7, 8)]
    assert {each["fate"] for each in failures} == {"failed the test"}
    assert "fixture 'weights' not found" in failures[2]["message"]


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("conftest.py", "import cupy9  # HERE"),
        ("test_a.py", "import pytest\ndef test(): pytest.exit('no GPU')  # HERE"),
    ],
)
@pytest.mark.quick("conftest.py-import cupy9  # HERE")
def test_what_ends_a_session_early_is_given(file, source, shell):
    path = shell.write(source, file)
    shell.run(*MODES["run"], env=ONLY_NAMED_PLUGINS, code=None)
    assert [each["source"] for each in Reports(shell).json["failures"]] == [marked_line(path)[0]]


@pytest.mark.full
def test_the_crash_of_an_xdist_worker_leads(shell):
    shell.write("import ctypes\ndef test_export(): ctypes.string_at(0)", "test_model.py")
    shell.run(*MODES["run"], "-p", "xdist.plugin", "-n", "1", env=ONLY_NAMED_PLUGINS, code=1)
    assert "test_model.py::test_export: SIGSEGV" in Reports(shell).answer


def test_a_segfault_keeps_pytests_dump_and_names_the_test(shell):
    path = shell.write("import ctypes\ndef test_export():\n    ctypes.string_at(0)  # HERE", "test_model.py")
    done = shell.run(*MODES["run"], env=ONLY_NAMED_PLUGINS, code=128 + signal.SIGSEGV)
    assert done.stderr.startswith("Fatal Python error: Segmentation fault\n")
    assert 'test_model.py", line 3 in test_export' in done.stderr
    (work,) = Reports(shell).json["unfinished"]
    assert (work["test"], work["source"]) == ("test_model.py::test_export", marked_line(path)[0])


def test_without_run_or_the_flag_nothing_is_recorded(shell):
    shell.write("def test(): pass", "test_model.py")
    shell.run(*PYTEST, env=ONLY_NAMED_PLUGINS)
    assert not shell.journal.exists()
