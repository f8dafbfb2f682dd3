"""Of several things that went wrong in a run, the report leads with the one that ended it."""

import re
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
@pytest.mark.quick("later")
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
@pytest.mark.quick("0-subprocess")
def test_where_one_process_brings_down_another_the_first_is_the_answer(fault, parent, shell, faulty):
    shell.traced(WORKER.format(fault, parent), code=1)
    assert_leads_with_marked_line(shell)


def test_a_pool_that_waits_for_a_crashed_worker_is_explained_by_the_crash(shell, faulty):
    source = WORKER.format("faulty.segfault()", "multiprocessing.Pool(2).map(work, [1])")
    shell.traced(source, flags=["--timeout", "3s"], code=124)
    assert "SIGSEGV" in assert_leads_with_marked_line(shell).answer


@pytest.mark.parametrize("child", ["'-c', 'import cupy9'", "__file__, 'child'"])
@pytest.mark.parametrize(
    "ending",
    [
        "{}['device']",
        "raise RuntimeError('the accuracy check failed')",
        "pickle.loads(b'')",
        "subprocess.run(['ls', 'no/folder'], check=True)",
    ],
)
@pytest.mark.quick("{}['device']-'-c', 'import cupy9'")
def test_a_child_whose_failure_was_put_up_with_is_not_blamed(child, ending, shell):
    source = f"import pickle, subprocess, sys\nassert not sys.argv[1:]\nsubprocess.call([sys.executable, {child}])\n"
    shell.traced(f"{source}{ending}  # HERE", code=1)
    failures = assert_leads_with_marked_line(shell).json["failures"]
    assert [each["fate"] for each in failures] == ["ended the run", "ended its process"]


def test_a_probe_for_a_package_is_no_failure_of_a_healthy_run_nor_the_cause_of_a_shells(shell):
    probe = f"{sys.executable} -c 'import cupy9'"
    shell.cli("run", "--", "sh", "-c", f"{probe}; true")
    shell.cli("summary", "--fail-on", "warning")
    shell.cli("run", "--", "sh", "-c", f"{probe}; exit 3", code=3)
    assert Reports(shell).answer == "sh exited with code 3, after 1 failure"


def test_a_cause_in_another_process_is_marked_as_inferred(shell):
    shell.cli("run", "--", "sh", "-c", f"{sys.executable} {shell.write('1 / 0')} || exit 3", code=3)
    assert Reports(shell).answer.endswith("then sh exited with code 3, probably for this reason")


PRINTS_AND_GOES_ON = """
import logging, sys, traceback
def main():
    for name in ("optional.cfg", "model.onnx"):
        try: open(name)  # HERE
        except OSError: {}
    return {}
sys.exit(main())
"""


@pytest.mark.parametrize("printing", ["logging.exception('cannot load')", "traceback.print_exc()"])
@pytest.mark.quick("logging.exception('cannot load')")
def test_the_exceptions_that_were_printed_before_a_bad_exit_are_given_the_last_first(printing, shell, http):
    source = PRINTS_AND_GOES_ON.format(printing, 1)
    assert shell.traced(source, env=http.env, code=1).stderr.startswith(shell.python(source, code=1).stderr)
    failure, earlier = Reports(shell).json["failures"]
    assert (failure["source"], failure["ended_run"]) == (marked_line(shell.folder / "program.py")[0], False)
    assert "model.onnx" in failure["message"] and "optional.cfg" in earlier["message"]
    assert "model.onnx" in http.one("run program.py").attributes["diag.error.summary"]


def test_an_exception_that_was_printed_in_a_healthy_run_is_no_failure(shell):
    shell.traced(PRINTS_AND_GOES_ON.format("traceback.print_exc()", 0))
    shell.cli("summary", "--fail-on", "warning")


def test_a_recorded_failure_that_is_printed_too_counts_once(shell):
    source = "import traceback\ntry: load('model.onnx')\nexcept OSError: traceback.print_exc()\nsys.exit(1)"
    shell.traced(CAUGHT + source, code=1)
    assert [each["count"] for each in Reports(shell).json["failures"]] == [1]


def test_an_exit_in_a_handler_is_shown_with_the_exception(shell):
    shell.traced("import sys\ntry: import cupy9\nexcept ImportError:\n    sys.exit(4)", code=4)
    assert re.search(r"which led to SystemExit at \S*program.py:4: exit code 4", Reports(shell).answer)


@pytest.mark.parametrize(
    ("setup", "code"),
    [
        ("threading.Thread(target=threading.Event().wait).start()", 124),
        ("sys.excepthook = lambda *error: (traceback.print_exception(*error), os._exit(5))", 5),
    ],
    ids=["a thread that hangs", "a hook that never returns"],
)
@pytest.mark.quick("a thread that hangs")
def test_a_modules_exception_is_recorded_even_if_python_never_reaches_its_exit(setup, code, shell):
    shell.write(f"import os, sys, threading, traceback\n{setup}\n1 / 0  # HERE")
    shell.cli("run", "--timeout", "2s", "--", sys.executable, "-m", "program", code=code)
    assert_leads_with_marked_line(shell)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python 3.10 puts the frame back")
def test_the_traceback_of_a_pools_task_has_no_frame_of_ours(shell):
    done = shell.traced(
        WORKER.format("1 / 0", "ProcessPoolExecutor(1).submit(work).result()").replace("faulty, ", ""), code=1
    )
    assert "in work" in done.stderr
    assert "otel_diag" not in done.stderr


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
@pytest.mark.quick("sys.exit(0)")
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
@pytest.mark.quick("__enter__()-1")
def test_an_exception_that_ends_a_process_with_a_span_open_is_one_failure(opening, failing, shell):
    shell.traced(f"import otel_diag\n{opening}\n{failing}", code=1)
    reports = Reports(shell)
    assert [(each["count"], each["ended_run"]) for each in reports.json["failures"]] == [(1, True)]
    assert reports.answer.startswith("program.py failed: ZeroDivisionError")
