"""Of several things that went wrong in a run, the report leads with the one that ended it."""

import sys

import pytest

from tests.support.answers import Reports, marked_line
from tests.support.programs import ON

CAUGHT = """
import otel_diag, sys
@otel_diag.traced
def load(path): return open(path)
"""
WORKER = """
import faulty, multiprocessing, subprocess, sys
from concurrent.futures import ProcessPoolExecutor
def work(*_):
    {}  # HERE
if sys.argv[1:]: work()
elif __name__ == "__main__":
    {}
"""
START_PROCESS = "worker = multiprocessing.Process(target=work); worker.start(); worker.join()"


def assert_leads_with_marked_line(shell):
    reports = Reports(shell)
    location, text = marked_line(shell.folder / "program.py")
    assert reports.json["ending"]["source"] == location
    assert text in reports.answer
    return reports


@pytest.mark.parametrize(
    "ending",
    [
        "try: load('optional.cfg')\nexcept OSError: pass\nopen('model.onnx')  # HERE",
        "try: load('model.onnx')\nexcept OSError: pass\nopen('model.onnx')  # HERE",
        "try: load('optional.cfg')\nexcept OSError:\n    open('model.onnx')  # HERE",
        "try: load('optional.cfg')\nexcept OSError: pass\nsys.exit(1)  # HERE",
    ],
    ids=["later", "with the same text", "in the handler", "an exit"],
)
def test_a_failure_that_was_caught_is_not_blamed(ending, shell, http):
    shell.traced(CAUGHT + ending, env=http.env, code=1)
    reports = assert_leads_with_marked_line(shell)
    assert [each["fate"] for each in reports.json["failures"] if each["span"] == "load"] == ["caught"]
    line = reports.json["ending"]["source"].rpartition("/")[2]
    assert http.one("run program.py").attributes["diag.error.summary"].startswith(line)


def test_standalone_mode_records_the_ending_once_something_has_been_recorded(shell, http):
    shell.python(CAUGHT + "open('model.onnx')", env=http.env, code=1)
    assert (shell.json("runs"), http.spans) == ([], [])
    shell.python(CAUGHT + "load(__file__)\nopen('model.onnx')  # HERE", env=http.env, code=1)
    assert_leads_with_marked_line(shell)
    assert "model.onnx" in http.one("uncaught FileNotFoundError").attributes["diag.error.summary"]


@pytest.mark.parametrize(
    ("fault", "parent"),
    [
        ("1 / 0", "subprocess.run([sys.executable, __file__, 'child'], check=True)"),
        ("1 / 0", "sys.exit(subprocess.call([sys.executable, __file__, 'child']))"),
        ("1 / 0", f"{START_PROCESS}; assert worker.exitcode == 0"),
        ("1 / 0", "ProcessPoolExecutor(2).submit(work).result()"),
        ("faulty.segfault()", "ProcessPoolExecutor(2).submit(work).result()"),
        ("faulty.segfault()", f"{START_PROCESS}; raise RuntimeError('a worker died')"),
    ],
)
def test_where_one_process_brings_down_another_the_first_is_the_answer(fault, parent, shell, faulty):
    shell.traced(WORKER.format(fault, parent), code=1)
    assert_leads_with_marked_line(shell)


def test_a_pool_that_waits_for_a_crashed_worker_is_explained_by_the_crash(shell, faulty):
    source = WORKER.format("faulty.segfault()", "multiprocessing.Pool(2).map(work, [1])")
    shell.traced(source, flags=["--timeout", "3s"], code=124)
    assert "SIGSEGV" in assert_leads_with_marked_line(shell).answer


def test_a_child_whose_failure_was_put_up_with_is_not_blamed(shell):
    source = "import subprocess, sys\nsubprocess.call([sys.executable, '-c', 'import cupy9'])\n{}['device']  # HERE"
    shell.traced(source, code=1)
    failures = assert_leads_with_marked_line(shell).json["failures"]
    assert [each["fate"] for each in failures] == ["ended the run", "ended its process"]


def test_a_thread_that_dies_is_a_failure_but_did_not_end_the_run(shell):
    source = """
        import threading
        threading.excepthook = lambda arguments: print("mine", arguments.exc_type.__name__)
        threading.Thread(target=lambda: 1 / 0).start()  # HERE
    """
    assert shell.traced(source).stdout == "mine ZeroDivisionError\n"
    (failure,) = Reports(shell).json["failures"]
    assert (failure["fate"], failure["source"]) == ("ended its thread", marked_line(shell.folder / "program.py")[0])


def test_an_exception_that_the_program_merely_stored_ended_nothing(shell):
    source = (
        CAUGHT
        + "load(__file__)\ndef run_test():\n try: 1 / 0\n except Exception: sys.last_type, sys.last_value, sys.last_traceback = sys.exc_info()\nrun_test()"
    )
    shell.python(source, env=ON)
    assert (shell.json("runs")[0]["outcome"], Reports(shell).json["failed"]) == ("finished", False)


@pytest.mark.parametrize(
    "ending", ["sys.exit(0)", "sys.exit()", "try: sys.exit('no')\nexcept SystemExit as e: kept = e"]
)
def test_a_clean_exit_is_no_failure(ending, shell):
    assert "nothing was recorded" in shell.traced(f"import sys\n{ending}").stderr


def test_workers_that_a_pool_terminates_are_no_failure(shell):
    source = (
        "import multiprocessing\nif __name__ == '__main__':\n with multiprocessing.Pool(2) as pool: pool.map(abs, [1])"
    )
    shell.cli("run", "--", "sh", "-c", f"{sys.executable} {shell.write(source)}; exit 1", code=1)
    assert Reports(shell).json["unfinished"] == []


@pytest.mark.parametrize("failing", ["1 / 0", "otel_diag.traced(lambda: 1 / 0)()"])
@pytest.mark.parametrize(
    "opening",
    [
        "block = otel_diag.span('convert'); block.__enter__()",
        "from otel_diag._tracing.api import ensure_process_span; ensure_process_span('tool')",
    ],
)
def test_an_exception_that_ends_a_process_with_a_span_open_is_one_failure(opening, failing, shell):
    shell.traced(f"import otel_diag\n{opening}\n{failing}", code=1)
    reports = Reports(shell)
    assert [(each["count"], each["ended_run"]) for each in reports.json["failures"]] == [(1, True)]
    assert reports.answer.startswith("program.py failed: ZeroDivisionError")
