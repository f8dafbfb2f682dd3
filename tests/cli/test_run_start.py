"""`run` starts its command before it has opened its own journal."""

import os
import sys

import pytest

from otel_diag._settings import handover
from tests.support.programs import named

# This is the command line, with something done before it makes the root or the watcher.
HINDERED_RUN = """
import os, sys, time
from otel_diag._cli import main
from otel_diag._supervisor.posix.watcher import Watcher
from otel_diag._supervisor.root_span import RootSpan
made = {made}
make = made.__init__
def hindered(*arguments, **options):
    {hindrance}
    make(*arguments, **options)
made.__init__ = hindered
os.environ["SUPERVISOR"] = str(os.getpid())
sys.exit(main())
"""


def run_hindered(shell, made, hindrance, source, **options):
    program = HINDERED_RUN.format(made=made, hindrance=hindrance)
    return shell.run(sys.executable, "-c", program, "run", "--", sys.executable, shell.write(source), **options)


def test_the_root_is_on_disk_before_the_first_span_however_slow_run_is(shell, http):
    source = """
        import os, signal, sys, otel_diag
        with otel_diag.span("first"):
            print("is sending:", "otel_diag._shipping.over_http" in sys.modules, flush=True)
            os.kill(os.getppid(), signal.SIGKILL)
    """
    done = run_hindered(shell, "RootSpan", "time.sleep(1.5)", source, env=http.env, code=-9)
    root, first = shell.latest().spans
    assert (root.name, first.parent_id, done.stdout) == ("run program.py", root.start.span, "is sending: False\n")
    assert root.start.time < first.start.time


def test_a_crash_before_the_watcher_has_started_has_its_line(shell):
    source = "import ctypes\nctypes.string_at(0)"
    done = run_hindered(shell, "Watcher", "time.sleep(1.5)", source, code=139)
    assert "program.py:2" in done.stderr
    root, crashed = shell.latest().spans
    assert root.start.time < crashed.start.time


@pytest.mark.full
def test_the_programs_own_dump_is_printed_if_run_is_killed_before_the_watcher_has_started(shell):
    source = """
        import ctypes, os, time
        while os.getppid() == int(os.environ["SUPERVISOR"]): time.sleep(0.01)
        ctypes.string_at(0)
    """
    hindrance = "time.sleep(1); os.kill(os.getpid(), 9)"
    done = run_hindered(shell, "Watcher", hindrance, source, env={"PYTHONFAULTHANDLER": "1"}, code=-9)
    assert done.stderr.startswith("Fatal Python error: Segmentation fault")


def test_the_command_runs_and_records_if_the_root_cannot_be_opened(shell):
    source = "import otel_diag\nwith otel_diag.span('work'): pass\nraise SystemExit(3)"
    done = run_hindered(shell, "RootSpan", "raise MemoryError", source, code=3)
    assert done.stderr == "otel-diag: cannot trace the command: MemoryError\n"
    assert len(named(shell.latest().spans, "work")) == 1


def test_no_process_waits_for_a_run_that_was_killed_long_ago(tmp_path, monkeypatch):
    pauses = []
    monkeypatch.setenv(handover.FOLDER_VARIABLE, str(tmp_path))
    with handover.root_pending(str(tmp_path)):
        (marker,) = tmp_path.iterdir()
        monkeypatch.setattr(handover.unpatched.time, "sleep", lambda _: pauses.append(os.utime(marker, (0, 0))))
        handover.wait_for_root()
        handover.wait_for_root()
    assert len(pauses) == 1
