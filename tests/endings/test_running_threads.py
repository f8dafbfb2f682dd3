"""Reading the stacks of threads that are still running must neither change how a process ends nor blame another line."""

import shutil
import signal
import sys

import psutil
import pytest

from otel_diag._settings import handover
from otel_diag._supervisor import child_reports
from otel_diag._supervisor.posix import thread_dumps
from tests.support.answers import WITHOUT_NATIVE, Reports, marked_line
from tests.support.environments import ROOT
from tests.support.programs import OTEL_DIAG, wait_until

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


@pytest.fixture(autouse=True)
def busy_thread(shell):
    shutil.copy(ROOT / "tests" / "programs" / "busy_thread.py", shell.folder)


def test_a_process_with_a_busy_thread_dies_of_sigterm(shell):
    # A call through ctypes lets go of the GIL, so the other thread runs while the signal is handled.
    ending = "ctypes.CDLL(None).kill(os.getpid(), signal.SIGTERM)"
    assert shell.traced(END_BUSY_CHILDREN.format(ending=ending, children=60)).stdout == f"{{{-signal.SIGTERM}}}\n"


@pytest.mark.full
@pytest.mark.parametrize(("otel_diag", "children"), [(OTEL_DIAG, 20), (WITHOUT_NATIVE, 200)], ids=["native", "plain"])
def test_an_abort_beside_two_busy_threads_ends_as_untraced_and_has_its_line(otel_diag, children, shell):
    source = END_BUSY_CHILDREN.format(
        ending="busy_thread.start(); ctypes.CDLL(None).abort()  # HERE", children=children
    )
    assert shell.run(*otel_diag, "run", "--", sys.executable, shell.write(source)).stdout == f"{{{-signal.SIGABRT}}}\n"
    sources = [work["source"] for work in Reports(shell).json["unfinished"]]
    assert sources == [marked_line(shell.folder / "program.py")[0]] * children


def test_without_the_extra_a_crash_in_a_librarys_thread_has_the_line_that_waits_for_it(shell, faulty):
    source = shell.write("import faulty\nfaulty.segfault_in_thread()  # HERE")
    shell.run(*WITHOUT_NATIVE, "run", "--", sys.executable, source, code=139)
    assert Reports(shell).json["ending"]["source"] == marked_line(source)[0]


def test_a_busy_thread_can_be_asked_for_its_stack_again_and_again(shell):
    source = "import busy_thread, os\nbusy_thread.start()\nprint(os.getpid(), flush=True)\ninput()"
    running = shell.start(*OTEL_DIAG, "run", "--", sys.executable, shell.write(source))
    pid = int(running.stdout.readline())
    report_folder = psutil.Process(pid).environ()[handover.FOLDER_VARIABLE]

    for _ in range(100):
        thread_dumps.ask(pid, thread_dumps.thread_to_ask(pid))
    wait_until(lambda: pid in child_reports.thread_dumps(report_folder))
    dump = child_reports.thread_dumps(report_folder)[pid]

    running.communicate("\n")
    assert running.returncode == 0
    assert "in <module>" in dump
    assert "in descend" in dump


@pytest.mark.parametrize("threads", [0, 1])
@pytest.mark.quick("0")
def test_sigterm_says_if_there_were_threads_that_it_does_not_show(threads, shell):
    source = f"""
        import os, threading, time
        for _ in range({threads}): threading.Thread(target=time.sleep, args=[600]).start()
        os.kill(os.getpid(), 15)  # HERE
    """
    shell.traced(source, code=128 + signal.SIGTERM)
    answer = Reports(shell).answer
    assert "# HERE" in answer
    assert ("only the one that got the signal" in answer) == bool(threads)


@pytest.mark.parametrize(
    "hang",
    [
        "busy_thread.start(); convert()",
        pytest.param("ThreadPoolExecutor().submit(convert).result()", marks=pytest.mark.full),
    ],
    ids=["beside a busy thread", "in a thread"],
)
def test_without_the_extra_a_timeout_finds_a_sleep_in_c_and_does_not_end_it(hang, shell):
    source = f"""
        import busy_thread, ctypes, otel_diag
        from concurrent.futures import ThreadPoolExecutor
        def convert():
            with otel_diag.node(3, op="Loop"):
                ctypes.CDLL(None).sleep(600)
        {hang}
        print("went on", flush=True)
    """
    done = shell.run(*WITHOUT_NATIVE, "run", "--timeout", "4s", "--", sys.executable, shell.write(source), code=124)
    (work,) = Reports(shell).json["unfinished"]
    assert (done.stdout, work["node"]["op"]) == ("", "Loop")
    assert ["<module>" in str(thread) for thread in work["threads"]].count(False) == 1
    assert "ctypes.CDLL(None).sleep(600)" in work["stacks"]


@pytest.mark.full
def test_a_crash_that_the_timeout_brings_about_does_not_hide_the_hang(shell):
    source = """
        import os, signal, time
        signal.signal(signal.SIGTERM, lambda *_: os.abort())
        time.sleep(600)  # HERE
    """
    shell.run(*WITHOUT_NATIVE, "run", "--timeout", "3s", "--", sys.executable, shell.write(source), code=124)
    (work,) = Reports(shell).json["unfinished"]
    assert (work["cause"], work["source"]) == ("timed out after 3 s", marked_line(shell.folder / "program.py")[0])


@pytest.mark.parametrize("end_of_dump", ["", "Fatal Python error: Segmentation fault\n\n"])
@pytest.mark.quick("")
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
