"""Reading the stacks of threads that are still running must neither change how a process ends nor blame another line."""

import shutil
import signal
import sys

import psutil
import pytest

from otel_diag._settings import handover
from otel_diag._supervisor.thread_dumps import ThreadDumps
from tests.support.answers import WITHOUT_NATIVE, Reports, marked_line
from tests.support.environments import ROOT
from tests.support.programs import OTEL_DIAG

# Each child meets the race once, and many lose it if faulthandler reads all threads.
END_BUSY_CHILDREN = """
import busy_thread, ctypes, os, signal, time
def exit_code_of_busy_child():
    if (pid := os.fork()) == 0:
        thread = busy_thread.start()
        time.sleep(0.01)
        {ending}
        thread.join()
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
print({{exit_code_of_busy_child() for _ in range({children})}})
"""
WAITS_FOR_A_THREAD = """
import os, threading, time
def convert():
    while True: time.sleep(0.01); print(os.getpid(), flush=True)  # HERE
thread = threading.Thread(target=convert)
thread.start()
thread.join()
"""


@pytest.fixture(autouse=True)
def busy_thread(shell):
    shutil.copy(ROOT / "tests" / "programs" / "busy_thread.py", shell.folder)


@pytest.mark.parametrize(
    ("ending", "number", "children"),
    [
        ("ctypes.CDLL(None).kill(os.getpid(), signal.SIGTERM)", signal.SIGTERM, 60),
        pytest.param("ctypes.CDLL(None).abort()", signal.SIGABRT, 20, marks=pytest.mark.full),
    ],
    ids=["SIGTERM", "SIGABRT"],
)
def test_a_process_with_a_busy_thread_dies_of_its_own_signal(ending, number, children, shell):
    # A call through ctypes lets go of the GIL, so the other thread runs while the signal is handled.
    done = shell.traced(END_BUSY_CHILDREN.format(ending=ending, children=children))
    assert done.stdout == f"{{{-number}}}\n"


def test_a_busy_thread_can_be_asked_for_its_stack_again_and_again(shell):
    source = "import busy_thread, os\nbusy_thread.start()\nprint(os.getpid(), flush=True)\ninput()"
    running = shell.start(*OTEL_DIAG, "run", "--", sys.executable, shell.write(source))
    pid = int(running.stdout.readline())
    report_folder = psutil.Process(pid).environ()[handover.FOLDER_VARIABLE]

    functions = set()
    for _ in range(100):
        dumps = ThreadDumps(pid, report_folder)
        dumps.ask_main_thread()
        dumps.ask_other_threads()
        functions |= {function for stack in dumps.stacks.values() for _, _, function in stack.frames}

    running.communicate("\n")
    assert running.returncode == 0
    assert {"<module>", "descend"} <= functions


def terminate_while_it_waits_for_a_thread(shell, otel_diag):
    running = shell.start(*otel_diag, "run", "--", sys.executable, shell.write(WAITS_FOR_A_THREAD))
    program = psutil.Process(int(running.stdout.readline()))
    # Each line means that the main thread has had the GIL to itself for a while, in which to reach `join`.
    for _ in range(20):
        running.stdout.readline()
    program.terminate()
    running.communicate()
    assert running.returncode == 128 + signal.SIGTERM
    return Reports(shell)


def test_sigterm_gives_the_line_of_the_thread_that_was_waited_for(shell):
    reports = terminate_while_it_waits_for_a_thread(shell, OTEL_DIAG)
    assert reports.json["ending"]["source"] == marked_line(shell.folder / "program.py")[0]


def test_without_the_extra_sigterm_gives_one_thread_and_says_so(shell):
    answer = terminate_while_it_waits_for_a_thread(shell, WITHOUT_NATIVE).answer
    assert "thread.join()" in answer
    assert "only the thread that got the signal is shown" in answer


def test_without_the_extra_a_timeout_finds_a_sleep_in_c_beside_a_busy_thread(shell):
    source = """
        import busy_thread, ctypes, otel_diag
        busy_thread.start()
        with otel_diag.node(3, op="Loop"):
            ctypes.CDLL(None).sleep(600)  # HERE
    """
    shell.run(*WITHOUT_NATIVE, "run", "--timeout", "4s", "--", sys.executable, shell.write(source), code=124)
    reports = Reports(shell)
    (work,) = reports.json["unfinished"]
    assert (work["node"]["op"], work["running"]) == ("Loop", marked_line(shell.folder / "program.py")[0])
    assert "busy_thread.py" in work["stacks"]


@pytest.mark.parametrize("end_of_dump", ["", "Fatal Python error: Segmentation fault\n\n"])
def test_a_dump_that_broke_off_gives_the_first_signal_and_blames_no_other_thread(end_of_dump, shell):
    dump = (
        "Fatal Python error: Aborted\n\nThread 0x02 (most recent call first):\n"
        f'  File "{shell.folder}/busy_thread.py", line 7 in descend\n  File {end_of_dump}'
    )
    source = f"""
        import os
        from otel_diag._tracing import watcher_link
        os.write(watcher_link._link.descriptor, {dump!r}.encode())
        os._exit(1)
    """
    shell.run(*WITHOUT_NATIVE, "run", "--", sys.executable, shell.write(source), code=1)
    (work,) = Reports(shell).json["unfinished"]
    assert (work["signal"], work["source"]) == ("SIGABRT", None)
    assert "broke off" in work["stack_note"]
