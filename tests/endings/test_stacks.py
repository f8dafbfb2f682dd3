"""The stacks of crashes and hangs, and what getting them must not cost the program."""

import json
import os
import re
import signal
import sys

import psutil
import pytest

from otel_diag._supervisor import dumps, native_stacks
from tests.support.answers import WITHOUT_NATIVE, Reports, marked_line
from tests.support.programs import OTEL_DIAG, wait_until

CRASH = "import faulty\n{}\nfaulty.segfault()  # HERE"
WAITS_AND_CRASHES = "import faulty, os\nprint(os.getpid(), flush=True)\ninput()\nfaulty.segfault()"
IN_A_NODE = """
import faulty, otel_diag, threading, time
def load_weights(): time.sleep(600)
threading.Thread(target=load_weights, daemon=True).start()
with otel_diag.span("lowering", kind="pass"), otel_diag.node(7, op="Conv", source=__file__ + ":2"):
    faulty.{}()  # HERE
"""


def without_addresses(dump):
    return re.sub("0x[0-9a-f]+", "", dump)


@pytest.mark.parametrize(
    ("fault", "function"),
    [
        ("segfault", "write_through_null"),
        ("hang", "spin_for_ever"),
        ("throw", "reject_layout"),
        ("overflow", "descend"),
    ],
)
@pytest.mark.quick("segfault-write_through_null")
def test_the_native_function_is_named_on_the_unfinished_span(fault, function, shell, http, faulty):
    shell.traced(IN_A_NODE.format(fault), flags=["--timeout", "3s"] if fault == "hang" else [], env=http.env, code=None)
    reports = Reports(shell)
    assert f"in native code {function} (faulty.so)" in reports.answer
    assert "program.py:2 in load_weights" in reports.answer
    assert ("stack overflow" in reports.answer) == (fault == "overflow")
    (work,) = reports.json["unfinished"]
    assert (work["running"], work["running_text"]) == marked_line(shell.folder / "program.py")
    attributes = http.one("node Conv").attributes
    assert attributes["diag.error.summary"].startswith("node 7 Conv at program.py:2: ")
    assert function in attributes["diag.stacks"] and "in load_weights" in attributes["diag.stacks"]


@pytest.mark.parametrize("fault", ["segfault", "hang"])
@pytest.mark.quick("segfault")
def test_without_the_extra_there_is_the_python_stack_and_a_hint(fault, shell, faulty):
    shell.run(
        *WITHOUT_NATIVE, "run", "--timeout", "2s", "--", sys.executable, shell.write(IN_A_NODE.format(fault)), code=None
    )
    answer = Reports(shell).answer
    assert marked_line(shell.folder / "program.py")[1] in answer
    assert "in load_weights" in answer
    has_own_c_stack = fault == "segfault" and sys.version_info >= (3, 14)
    assert ("in native code write_through_null" if has_own_c_stack else "extra `native`") in answer


def test_where_attaching_is_not_allowed_it_says_so(shell, faulty):
    # A process can have only one tracer, and this one has its parent.
    source = CRASH.format("import ctypes; ctypes.CDLL(None).ptrace(0, 0, 0, 0)")
    tracer = f"""
        import ctypes, os, sys
        pid = os.posix_spawn(sys.executable, [sys.executable, {shell.write(source, "model.py")!r}], os.environ)
        while os.WIFSTOPPED(status := os.waitpid(pid, 0)[1]):
            ctypes.CDLL(None).ptrace(7, pid, 0, os.WSTOPSIG(status))
        sys.exit(1)
    """
    shell.traced(tracer, code=1)
    (work,) = Reports(shell).json["unfinished"]
    assert work["source"] == marked_line(shell.folder / "model.py")[0]
    assert "attaching to the process is not allowed" in work["stack_note"]


def test_a_reader_that_takes_too_long_is_given_up(monkeypatch):
    monkeypatch.setattr(native_stacks, "TIME_LIMIT", 0.001)
    assert "took over" in native_stacks.read([os.getpid()])[os.getpid()].problem


@pytest.mark.parametrize(
    ("setup", "env"),
    [
        ("", {"PYTHONFAULTHANDLER": "1"}),
        ("import faulthandler; print(faulthandler.is_enabled(), flush=True); faulthandler.enable()", {}),
        ("import faulthandler; faulthandler.enable(1, all_threads=False)", {}),
        ("import faulthandler; print(faulthandler.disable(), flush=True)", {"PYTHONFAULTHANDLER": "1"}),
        ("import os; os.dup2(1, 2)", {"PYTHONFAULTHANDLER": "1"}),
        ("import os, sys\nif os.fork(): os.wait(); os.kill(os.getpid(), 9)", {"PYTHONFAULTHANDLER": "1"}),
    ],
    ids=["variable", "enabled", "own file", "disabled", "redirected", "forked"],
)
@pytest.mark.quick("variable")
def test_the_programs_own_dump_is_as_untraced_and_we_have_ours(setup, env, shell, faulty):
    untraced = shell.python(CRASH.format(setup), env=env, code=None)
    traced = shell.traced(CRASH.format(setup), env=env, code=128 - untraced.returncode)
    for stream in ("stdout", "stderr"):
        own_output = getattr(traced, stream).partition("\nprogram.py ")[0]
        assert without_addresses(own_output) == without_addresses(getattr(untraced, stream))
    assert marked_line(shell.folder / "program.py")[0] in [each["source"] for each in Reports(shell).json["unfinished"]]


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGKILL], ids=lambda number: number.name)
@pytest.mark.quick("SIGSTOP")
def test_a_dying_child_is_not_held_by_a_run_that_is_stopped_or_killed(number, shell, faulty):
    command = [*OTEL_DIAG, "run", "--", sys.executable, shell.write(WAITS_AND_CRASHES)]
    running = shell.start(*command, env={"PYTHONFAULTHANDLER": "1"})
    child = psutil.Process(int(running.stdout.readline()))
    helpers = [each for each in psutil.Process(running.pid).children() if each != child]
    running.send_signal(number)
    print(file=running.stdin, flush=True)
    assert running.stderr.readline() == "Fatal Python error: Segmentation fault\n"
    wait_until(lambda: has_ended(child))
    running.kill()
    wait_until(lambda: all(map(has_ended, helpers)))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_program_with_its_own_sigterm_handler_cleans_up_and_still_gives_its_stack(shell):
    source = """
        import signal, sys, time
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("cleaned up")))
        time.sleep(600)  # HERE
    """
    done = shell.run(*WITHOUT_NATIVE, "run", "--timeout", "2s", "--", sys.executable, shell.write(source), code=124)
    assert done.stdout == "cleaned up\n"
    assert Reports(shell).json["ending"]["source"] == marked_line(shell.folder / "program.py")[0]


def test_the_dump_lands_in_no_file_of_a_program_that_closes_all_descriptors(shell, faulty):
    setup = "import os; os.closerange(3, 4096); files = [open(f'{n}.out', 'w') for n in range(50)]"
    shell.traced(CRASH.format(setup), code=128 + signal.SIGSEGV)
    assert {path.read_text() for path in shell.folder.glob("*.out")} == {""}
    assert "SIGSEGV" in Reports(shell).answer


@pytest.mark.parametrize(
    ("command", "native"), [([*OTEL_DIAG, "show", "--follow"], True), ([*WITHOUT_NATIVE, "show", "--stacks"], False)]
)
@pytest.mark.quick("command0-True")
def test_follow_says_where_a_live_run_is(command, native, shell, faulty):
    path = shell.write("import faulty\nprint(flush=True)\nfaulty.hang()  # HERE")
    running = shell.start(*OTEL_DIAG, "run", "--", sys.executable, path)
    running.stdout.readline()
    follower = shell.start(*command, "--json")
    (stack,) = wait_until(lambda: json.loads(follower.stdout.readline())["stacks"])
    running.terminate()
    assert (stack["source"], stack["source_text"]) == marked_line(path)
    assert ("spin_for_ever" in str(stack["threads"])) == native
    assert follower.wait() == 0


def test_a_dump_is_read_with_its_escaped_names_and_the_c_stack_of_python_3_14():
    dump = """Fatal Python error: Floating-point exception

Thread 0x02 [loader] (most recent call first):
  <no Python frame>

Current thread 0x01 [python] (most recent call first):
  File "/mod\\xe8le/\\u6a21.py", line 7 in forward
  File "/export.py", line ??? in <module>

Current thread's C stack trace (most recent call first):
  Binary file "/env/bin/python", at _Py_DumpStack+0x4a [0x55]
  Binary file "/lib/libc.so.6", at +0x3c050 [0x7f]
  Binary file "/ops.so", at divide+0xc [0x7f]
  Binary file "/env/bin/python", at _PyEval_EvalFrameDefault+0x1 [0x55]
"""
    main, loader = dumps.threads_in(dump)
    assert dumps.fatal_signal(dump) == "SIGFPE"
    assert main.frames == [("/export.py", 0, "<module>"), ("/modèle/模.py", 7, "forward")]
    assert [frame.function for frame in main.native] == ["divide"]
    assert (main.is_active, loader.is_active, loader.name) == (True, False, "loader")
